"""Running a script plainly and under accel, and comparing all that it leaves behind."""

import contextlib
import io
import itertools
import linecache
import textwrap
import traceback
import types
import warnings
from typing import NamedTuple

import numpy as np

from clarray.accel import rewriting, sites

PRELUDE = """import numpy as np
rng = np.random.default_rng(0)
a, b, v = rng.random((12, 12)), rng.random((12, 12)) + 1, rng.random(12)
"""
_numbers = itertools.count()


class Outcome(NamedTuple):
    variables: dict
    printed: str
    warnings: list
    error: tuple | None
    regions: list  # the first and last line of each, counted without the prelude
    reasons: dict


def run(text, is_accelerated, prelude=PRELUDE):
    source, name = prelude + textwrap.dedent(text).lstrip("\n"), f"<script {next(_numbers)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    code = rewriting.compile_source(source.encode(), name) if is_accelerated else compile(source, name, "exec")
    variables, error, skipped = {"__name__": "script"}, None, prelude.count("\n")
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(code, variables)
        except Exception as raised:
            frames = traceback.extract_tb(raised.__traceback__)[1:]
            error = type(raised), str(raised), [(each.name, each.lineno, each.colno) for each in frames]
    own = [each for each in sites.every_site if each.filename == name]
    regions = [(each.node.lineno - skipped, each.on_device.last_line - skipped) for each in own if each.on_device.runs]
    reasons = {each.node.lineno - skipped: each.on_host.reason for each in own if type(each) is sites.Statement}
    given = [(each.category, str(each.message), each.lineno) for each in caught]
    return Outcome(variables, printed.getvalue(), given, error, sorted(regions), reasons)


def assert_same(got, expected, where=""):
    assert type(got).__name__ == type(expected).__name__, where
    if isinstance(expected, np.ndarray | np.generic | float | complex):
        assert np.array_equal(np.ma.getmask(got), np.ma.getmask(expected)), where
        got, expected = np.asarray(got), np.asarray(expected)
        for flag in ("c_contiguous", "f_contiguous", "writeable"):
            assert getattr(got.flags, flag) == getattr(expected.flags, flag), (where, flag)
        if expected.dtype.kind not in "fc":
            np.testing.assert_array_equal(got, expected, where, strict=True)
            return
        tolerance = 2000 * np.finfo(expected.dtype).eps
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(got, expected, tolerance, tolerance * scale, err_msg=where, strict=True)
    elif isinstance(expected, dict):
        assert got.keys() == expected.keys(), where
        for key in expected.keys() - {"__builtins__", "__warningregistry__"}:
            assert_same(got[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, list | tuple):
        for index, pair in enumerate(zip(got, expected, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    elif isinstance(expected, int | str):
        assert got == expected, where
    elif isinstance(expected, types.SimpleNamespace) or type(expected).__module__ == "script":
        assert_same(getattr(got, "__dict__", None), getattr(expected, "__dict__", None), where)


def _aliases(variables):
    arrays = sorted((name, value) for name, value in variables.items() if isinstance(value, np.ndarray))
    return [(p, q, x is y) for (p, x), (q, y) in itertools.combinations(arrays, 2) if np.shares_memory(x, y)]


def check(text, prelude=PRELUDE):
    expected, got = run(text, False, prelude), run(text, True, prelude)
    assert (got.error, got.printed, got.warnings) == (expected.error, expected.printed, expected.warnings)
    assert_same(got.variables, expected.variables, text[:40])
    assert _aliases(got.variables) == _aliases(expected.variables)
    assert not sites._left
    return got
