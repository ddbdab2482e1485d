"""What the tests of `vectorize` share."""

import linecache
import math
import types

import numpy as np


def plain(function, *arrays):
    """The function's own results, for Python's numbers."""
    rows = zip(*(each.ravel().tolist() for each in np.broadcast_arrays(*arrays)), strict=True)
    return np.array([function(*row) for row in rows]).reshape(np.broadcast_shapes(*map(np.shape, arrays)))


def without_source(function):
    code = function.__code__.replace(co_filename="<unknown>")
    return types.FunctionType(code, function.__globals__, argdefs=function.__defaults__)


def from_cell(text, name="<cell>"):
    """Run text as a notebook does, which keeps it in the line cache."""
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    namespace = {"__name__": "__main__", "math": math, "np": np}
    exec(compile(text, name, "exec"), namespace)
    return namespace["f"]


def collatz(n):
    """It never ends for zero."""
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps
