"""Released names and parameters stay. Run this file to add new ones to the list."""

import importlib
import inspect
from pathlib import Path

import clarray as ca

LIST = Path(__file__).with_name("public_api.txt")
MODULES = ["", ".blas", ".distributed", ".dropin", ".fft", ".linalg", ".random", ".special"]
MODULES += [".scipy.linalg", ".scipy.sparse", ".scipy.sparse.linalg"]


def parameters_of(value):
    if not inspect.isfunction(value):
        return []
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":"}
    parameters = inspect.signature(value).parameters.values()
    return [marks.get(each.kind.name, "") + each.name + "?" * (each.default is not each.empty) for each in parameters]


def public_api():
    """clarray's own names, each with its parameters: `:` marks one that is keyword-only and `?` an optional one."""
    spaces = {f"clarray{name}": importlib.import_module(f"clarray{name}") for name in MODULES}
    classes = {"Array": ca.Array, "Plan": ca.Plan, "Profile": type(ca.profile()), "Generator": ca.random.Generator}
    found = {}
    for prefix, module in spaces.items():
        for name in set(getattr(module, "__all__", vars(module))) & vars(module).keys():
            origin = getattr(inspect.unwrap(vars(module)[name]), "__module__", "")
            if not name.startswith("_") and origin.startswith("clarray"):
                found[f"{prefix}.{name}"] = parameters_of(vars(module)[name])
    for prefix, kind in classes.items():
        found |= {
            f"{prefix}.{name}": parameters_of(value) for name, value in inspect.getmembers(kind) if name[0] != "_"
        }
    return found


def test_released_calls_still_work():
    now = public_api()
    for name, *released in map(str.split, LIST.read_text().splitlines()):
        assert name in now
        positional = [each for each in released if each[0] not in ":*"]
        assert now[name][: len(positional)] == positional, name
        assert set(released) <= set(now[name]), name
        assert all(each.endswith("?") or each[0] == "*" for each in set(now[name]) - set(released)), name


if __name__ == "__main__":
    LIST.write_text("".join(" ".join([name, *each]) + "\n" for name, each in sorted(public_api().items())))
