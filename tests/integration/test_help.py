"""Each public function has help of its own, which ends in a link to its namesake's page."""

import importlib
import inspect
import pkgutil
import re

import numpy as np
import pytest
from support import output_of

import clarray as ca

MODULES = ["", ".blas", ".emath", ".fft", ".lib.stride_tricks", ".linalg", ".random", ".special"]
MODULES += [".scipy.linalg", ".scipy.sparse", ".scipy.sparse.linalg"]


def functions_of(space):
    """clarray's own, not those that it lends from NumPy."""
    if inspect.isclass(space):
        members = dict(inspect.getmembers(space))
    else:
        members = {name: vars(space).get(name) for name in getattr(space, "__all__", vars(space))}
    return {
        name: each
        for name, each in members.items()
        if name[0] != "_" and (inspect.isfunction(each) or inspect.ismethod(each) or isinstance(each, ca.ufunc))
        if each.__module__.startswith("clarray")
    }


@pytest.mark.parametrize(
    "space",
    [*(importlib.import_module(f"clarray{name}") for name in MODULES), ca.random.Generator, ca.random.RandomState],
    ids=lambda space: space.__name__,
)
def test_help_has_its_own_summary_and_a_link(space):
    assert functions_of(space)
    for name, function in functions_of(space).items():
        assert function.__doc__, name
        summary = " ".join(function.__doc__.partition("\n\n")[0].split())
        assert summary.endswith("."), name
        if space is ca and not hasattr(np, name):
            continue
        assert function.__doc__.count("https://") == 1, name
        page = re.search(r"\nFull reference: https://\S+/([\w.]+)\.html$", function.__doc__)[1]
        if page not in ("linalg.blas", "generator"):
            namesake = pkgutil.resolve_name(page)
            assert page.endswith(f".{function.__name__}"), name
            assert summary not in " ".join((namesake.__doc__ or "").split()), name


@pytest.mark.parametrize("kind", [ca.Array, ca.ufunc])
def test_methods_have_help(kind):
    assert [name for name, method in functions_of(kind).items() if not method.__doc__] == []


def test_a_fallback_says_that_it_is_one():
    assert ca.roots.__doc__.startswith("A host fallback")


def test_python_may_drop_docstrings():
    assert output_of("import clarray; print(clarray.sort.__doc__)", PYTHONOPTIMIZE="2") == "None"
