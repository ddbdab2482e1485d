"""For the tests of loops that keep Python's and NumPy's meaning."""

import copy
import dataclasses
import linecache
import random
import warnings

import numpy as np

import clarray as ca
from clarray._jit.loops import Loops


def defined(text, name="program"):
    """A function whose source Python can find."""
    file = f"<exact {hash(text)}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), scope := {"__name__": "program"})
    return scope[name]


def _outcome(function, values):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*values), values
        except Exception as error:
            return (type(error), str(error)), values


def assert_alike(got, expected):
    """The same types, and the same values but for rounding."""
    assert type(got) is type(expected), (got, expected)
    if isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, np.ndarray | np.generic | ca.Array | float | complex):
        got, expected = np.asarray(got), np.asarray(expected)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "fc":
            np.testing.assert_allclose(got, expected, rtol=(rounding := 500 * np.finfo(got.dtype).eps), atol=rounding)
        else:
            np.testing.assert_array_equal(got, expected)
    elif isinstance(expected, ca.random.Generator):
        assert got.__getstate__()["position"] == expected.__getstate__()["position"]
    elif callable(expected):
        pass
    elif dataclasses.is_dataclass(expected):
        assert_alike(list(vars(got).items()), list(vars(expected).items()))
    elif isinstance(expected, dict):
        assert_alike(list(got.items()), list(expected.items()))
    else:
        assert got == expected


def compare(function, *values):
    """Compile all its loops that can be, and compare results, errors and arguments. Gives why any stayed in Python."""
    loops = Loops(function, lambda *_: None, is_choosy=False)
    assert_alike(*(_outcome(each, copy.deepcopy(values)) for each in (loops.function(function), function)))
    verdicts = [verdict for *_, verdict in loops.report()]
    assert verdicts
    return [each for each in verdicts if each.startswith("in Python")]


_TYPES = ("f8", "f4", "i8", "i4", "u1", "?")


def mixed_program(seed):
    """Text and arguments of a loop over numbers of all types, Python's and NumPy's, which may well fail."""
    rng = random.Random(seed)
    pick = lambda *choices: rng.choice(choices)  # noqa: E731

    def value(depth):
        if not depth:
            return pick("s", "s", "t", "i", "a[i]", "a[i]", "b[i]", "b[i - 1]", "k", "2", "0.5", "True", "100", "-3")
        x, y = value(depth - 1), value(rng.randrange(depth))
        operators = [f"({x} {op} {y})" for op in ("+", "+", "-", "*", "*", "/", "//", "%", "<", "==", "and")]
        calls = [f"{name}({x}, {y})" for name in ("max", "min", "np.maximum")]
        calls += [f"{name}({x})" for name in ("abs", "int", "float", "math.floor", "math.sqrt", "-", "np.int32")]
        return pick(*operators, *operators, *calls, f"({x}) ** 2", f"({x} if b[i] else {y})", f"(not {x})", x, x)

    def statement():
        name = pick("s", "s", "t", "u")
        plain = pick(f"{name} = {value(2)}", f"{name} = {value(1)}", f"s += {value(1)}", f"a[i] = {value(1)}")
        return pick(plain, plain, f"if {value(0)} > {value(0)}: {plain}")

    body = "".join(f"\n        {statement()}" for _ in range(3))
    start = f"s, t = {pick('0', '1', '0.0', '0.25', 'a[0]', 'False')}, {pick('1', '2.0', 'b[1]', '2**40')}"
    result = "s, t" + ", u" * ("u =" in body)
    head = "import math, numpy as np\ndef program(a, b, n, k):"
    text = f"{head}\n    {start}\n    for i in range(n):{body}\n    return {result}\n"
    a, b = (np.random.default_rng(seed + k).integers(0, 6, 4).astype(pick(*_TYPES)) for k in range(2))
    return text, (a, b, pick(0, 1, 3, 4, 4, 4, 5), pick(3, 0, 1.5, np.float32(2), np.int32(7)))
