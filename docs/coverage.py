"""Write coverage.md by comparing clarray's names with those of the installed NumPy."""

import ast
import inspect
import sys
import textwrap
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import clarray as ca

PAGE = Path(__file__).with_suffix(".md")
NUMPY = ".".join(np.__version__.split(".")[:2])
KINDS = ("device", "no device work", "fallback", "absent")
_PLATFORM_TYPES = {"float96", "float128", "complex192", "complex256"}
_HOST_MODULES = ("clarray._numpy.constants", "clarray._numpy.host_io")


def _always_runs_on_host(function):
    """Whether a call of a fallback stands in the function's body, outside any branch."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function) or not function.__module__.startswith("clarray"):
        return False
    body = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    simple = [line for line in getattr(body, "body", []) if isinstance(line, ast.Return | ast.Assign | ast.AnnAssign)]
    calls = [node for line in simple for node in ast.walk(line) if isinstance(node, ast.Call)]
    return any(ast.unparse(call.func).endswith("_on_host") for call in calls)


def _kind(name, ours, theirs):
    if not hasattr(ours, name):
        return "absent"
    member = getattr(ours, name)
    if ours is ca and name in sys.modules["clarray._numpy.constants"].LENT:
        return "no device work"
    if ours is ca.random:
        member = getattr(ca.random.Generator, name, member)
    if (inspect.ismodule(ours) and name not in vars(ours)) or _always_runs_on_host(member):
        return "fallback"
    if ours is ca and name == "polynomial":
        return "fallback"
    is_helper = ours is ca and (name == "testing" or any(name in sys.modules[each].__all__ for each in _HOST_MODULES))
    return "no device work" if is_helper or member is getattr(theirs, name) else "device"


def _sorted_names(ours, theirs):
    names = {name for name in getattr(theirs, "__all__", dir(theirs)) if not name.startswith("_")} - _PLATFORM_TYPES
    kinds = {name: _kind(name, ours, theirs) for name in sorted(names, key=lambda name: (name.lower(), name))}
    return {kind: [name for name in kinds if kinds[name] == kind] for kind in KINDS}


def page():
    parts = {
        "numpy": _sorted_names(ca, np),
        "numpy.ndarray": _sorted_names(ca.Array, np.ndarray),
        "numpy.linalg": _sorted_names(ca.linalg, np.linalg),
        "numpy.fft": _sorted_names(ca.fft, np.fft),
        "numpy.random": _sorted_names(ca.random, np.random),
        "numpy.random.Generator": _sorted_names(ca.random.Generator, np.random.Generator),
    }
    lines = [
        "# Coverage",
        "",
        f"The public names of NumPy {NUMPY}. `python docs/coverage.py` writes this page from the code.",
        "",
        "- **device**: clarray's own, on device arrays. One stage of `eig` and `eigvals` is a fallback.",
        "- **no device work**: types, constants, helpers that read no data, and text and file formats.",
        "- **fallback**: runs in NumPy on the host, with a `HostFallbackWarning`.",
        "- **absent**: an `AttributeError`.",
        "",
        f"| namespace | {' | '.join(KINDS)} |",
        "| --- |" + " ---: |" * len(KINDS),
        *(f"| `{part}` | {' | '.join(str(len(kinds[kind])) for kind in KINDS)} |" for part, kinds in parts.items()),
    ]
    for kind in ("fallback", "absent", "device"):
        lines += ["", f"## {kind.capitalize()}", "", "| namespace | names |", "| --- | --- |"]
        lines += [f"| `{part}` | `{'`, `'.join(kinds[kind])}` |" for part, kinds in parts.items() if kinds[kind]]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
