"""Write api.md from the signatures and docstrings of the names that clarray has and NumPy lacks."""

import importlib
import inspect
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

import clarray as ca
import clarray.distributed

PAGE = Path(__file__).with_suffix(".md")
SCIPY = {
    "linalg": "[linear algebra](linear-algebra.md)",
    "sparse": "[sparse](sparse.md)",
    "sparse.linalg": "[sparse](sparse.md)",
}


def _signature(function):
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return str(inspect.Signature(parameters))


def _row(name, member):
    is_called = inspect.isfunction(member) or (inspect.isclass(member) and _is_built_by_users(member))
    summary = " ".join((member.__doc__ or "").partition("\n\n")[0].split())
    return f"| `{name}{_signature(member) if is_called else ''}` | {summary.replace('|', '&#124;')} |"


def _is_built_by_users(kind):
    return kind.__module__.startswith("clarray.distributed")


def _table(title, note, members):
    rows = [_row(name, members[name]) for name in sorted(members, key=str.lower)]
    return ["", f"## {title}", "", note, "", "| name | meaning |", "| --- | --- |", *rows]


def _members(module, beyond=None):
    public = {name: each for name, each in vars(module).items() if name in dir(module) and not name.startswith("_")}
    return {
        name: each
        for name, each in public.items()
        if callable(each) and not each.__module__.startswith(("numpy", "clarray._numpy")) and not hasattr(beyond, name)
    }


def _attributes(title, thing):
    """One line for an object that a function returns."""
    kind, names = type(thing), [name for name in dir(thing) if not name.startswith("_")]
    methods = {name: each for name in names if inspect.isfunction(each := getattr(kind, name, None))}
    listed = (f"`{name}{_signature(methods[name])}`" if name in methods else f"`{name}`" for name in names)
    return f"| {title} | {', '.join(listed)} |"


def _borrowed(name, note):
    """The names of a module of SciPy's that run on the device. SciPy's manual has their arguments."""
    module = importlib.import_module(f"clarray.scipy.{name}")
    own = [key for key, each in vars(module).items() if callable(each) and not key.startswith("_")]
    listed = ", ".join(f"`{key}`" for key in sorted(own, key=str.lower))
    return ["", f"## `clarray.scipy.{name}`", "", f"As in `scipy.{name}`: {listed}. See {note}."]


def page():
    with ca.config(device="numpy"):
        plan = ca.explain(ca.ones(1))
    lines = [
        "# API",
        "",
        "These are the names that clarray adds to NumPy's, which [coverage.md](coverage.md) lists.",
        "`python docs/api.py` writes this page from the code. Names that start with an underscore, and all of",
        "`clarray.ops` and `clarray.backends`, are private.",
        *_table(
            "`clarray`",
            "See [laziness](laziness.md), [options](options.md), [jit](jit.md) and [vectorize](vectorize.md).",
            _members(ca, np) | {"vectorize": ca.vectorize},
        ),
        "",
        "| result of | attributes |",
        "| --- | --- |",
        _attributes("`devices()`, each", ca.devices()[0]),
        _attributes("`explain()`", plan),
        _attributes("`profile()`", ca.profile()),
        *_table("`clarray.linalg`", "All of `numpy.linalg`, and these from SciPy.", _members(ca.linalg, np.linalg)),
        *_table("`clarray.blas`", "See [linear algebra](linear-algebra.md#clarrayblas).", _members(ca.blas)),
        *_table("`clarray.special`", "As in `scipy.special`.", _members(ca.special)),
        *_table(
            "`clarray.dropin`",
            f"With NumPy arrays in and out: {', '.join(f'`{name}`' for name in ca.dropin.__all__ if name != 'patch')}.",
            {"patch": ca.dropin.patch},
        ),
        *(line for name, note in SCIPY.items() for line in _borrowed(name, note)),
        *_table("`clarray.distributed`", "See [Dask](dask.md).", _members(clarray.distributed)),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
