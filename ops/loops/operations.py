"""Operations on numbers that loops need beside NumPy's ufuncs, and computing any operation on the host."""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import BOOL, INT64, DType
from clarray.ops.ir.elementwise import DIVISION, Map
from clarray.ops.ir.primitives import neutral_element
from clarray.ops.loops.operands import HIGHEST, MODERATE, UINT64


def _on_integers(label: str, function: Callable[..., int], count: int, code: str, cost: int = 1) -> Map:
    return Map(label, lambda *numbers: function(*map(int, numbers)), (INT64,) * count, INT64, code, cost)


# For a dividend of at least zero and a positive divisor. They may be moved to where that does not hold.
QUOTIENT = _on_integers("quotient", lambda a, b: a // max(b, 1), 2, "(ulong){0} / (ulong)GREATER({1}, 1)", DIVISION)
REST = _on_integers("rest", lambda a, b: a % max(b, 1), 2, "(ulong){0} % (ulong)GREATER({1}, 1)", DIVISION)
# For a positive divisor. Periodic boundaries seldom need the division.
MODULO = _on_integers(
    "modulo", lambda a, b: a % max(b, 1), 2, "(ulong){0} < (ulong){1} ? {0} : remainder_{t}({0}, {1})", DIVISION
)
DISTANCE = _on_integers(
    "distance",
    lambda start, stop: min(max(stop - start, 0), HIGHEST),
    2,
    "{1} > {0} ? (long)LESSER((ulong){1} - (ulong){0}, (ulong)LONG_MAX) : 0",
)
WRAPPED = _on_integers("wrapped", lambda index, extent: index + extent * (index < 0), 2, "{0} < 0 ? {0} + {1} : {0}")
NONZERO = Map("nonzero", bool, (BOOL,), BOOL, "{0} != 0", cost=0)
EXCESS = Map(
    "excess",
    lambda a, b: int(a) * int(b) > MODERATE,
    (INT64, INT64),
    BOOL,
    f"(float){{0}} * (float){{1}} > {float(MODERATE).hex()}f",
)
HIGH_WORD = Map(
    "high word", lambda a, b: int(a) * int(b) >> 64, (UINT64, UINT64), UINT64, "mul_hi((ulong){0}, (ulong){1})"
)


def ufunc(name: str, *operands: DType) -> Map:
    return elementwise.loop(name, *operands)


@cache
def larger(dtype: DType) -> Map:
    """Python's `max`, which keeps the first unless the second is larger."""
    return Map("max", lambda a, b: b if b > a else a, (dtype, dtype), dtype, "{1} > {0} ? {1} : {0}")


@cache
def smaller(dtype: DType) -> Map:
    return Map("min", lambda a, b: b if b < a else a, (dtype, dtype), dtype, "{1} < {0} ? {1} : {0}")


@cache
def first(dtype: DType) -> Map:
    return Map("first", lambda a, _: a, (dtype, dtype), dtype, "{0}")


@cache
def truncated(dtype: DType, whole: DType) -> Map:
    """A real number as an int32 or int64. One that does not fit gives the lowest, as in NumPy and Numba on x86.

    C leaves that undefined, and a check of it could then vanish.
    """
    name, bits = ("long", 63) if whole == INT64 else ("int", 31)

    def on_host(x: Any) -> int:
        return int(x) if abs(float(x)) < 2**bits else -(2**bits)

    return Map("int", on_host, (dtype,), whole, f"fabs({{0}}) < 0x1p{bits}f ? ({name}){{0}} : {name.upper()}_MIN")


@cache
def bits_of(dtype: DType) -> Map:
    """An integer that equal real numbers share, so -0.0 has that of 0.0."""
    name, real = ("long", np.float64) if dtype.itemsize == 8 else ("int", np.float32)
    return Map("bits", lambda x: real(x + 0).view(f"i{real().itemsize}"), (dtype,), INT64, f"as_{name}({{0}} + 0)")


@cache
def ranking(dtype: DType, is_nan_highest: bool) -> tuple[Map, Map]:
    """From floats to integers of the same order, and back. The bits of a negative float count the wrong way."""
    whole = np.dtype(f"i{dtype.itemsize}")
    real, name, top = ("double", "long", "LONG_MAX") if whole == INT64 else ("float", "int", "INT_MAX")
    highest = np.iinfo(whole).max

    def turned(bits: Any) -> Any:
        return bits ^ whole.type(highest * (bits < 0))

    def rank(x: Any) -> Any:
        return turned(x.view(whole)) if x == x else highest if is_nan_highest else ~highest

    for_nan = top if is_nan_highest else f"~{top}"
    code = f"{{0}} != {{0}} ? {for_nan} : as_{name}({{0}}) ^ (as_{name}({{0}}) < 0 ? {top} : 0)"
    back = f"as_{real}(({name})({{0}} ^ ({{0}} < 0 ? {top} : 0)))"
    return (
        Map("rank", rank, (dtype,), whole, code),
        Map("unrank", lambda bits: turned(bits).view(dtype), (whole,), dtype, back),
    )


@cache
def integer_power(dtype: DType) -> Map:
    code = "integer_power_{t}({0}, {1})"
    return Map("power", lambda x, n: x ** dtype.type(n), (dtype, INT64), dtype, code, DIVISION, "python_real")


def neutral(op: Map) -> Any:
    """What leaves any value as it is when `op` combines it into that."""
    if op.ufunc is np.add and op.dtype.kind == "f":
        return -0.0
    if op.ufunc is None:
        return neutral_element(ufunc("minimum" if op is smaller(op.dtype) else "maximum", *op.operands))
    return neutral_element(op)


def converted(value: Any, dtype: DType) -> Any:
    """A NumPy scalar, as a kernel would convert it."""
    if type(value) is dtype.type:
        return value
    if isinstance(value, int) and dtype.kind in "iu":
        value = np.uint64(value % 2**64)
    return np.asarray(value if dtype.kind in "cb" else value.real).astype(dtype)[()]


def evaluate(op: Map, values: Sequence[Any]) -> Any:
    """The caller has NumPy ignore floating-point errors."""
    if op.ufunc is np.power and op.dtype.kind == "i" and values[1] < 0:
        return op.dtype.type(1)  # as the kernels' helper gives, where NumPy raises
    function = operator.pow if op.ufunc is np.power and op.dtype.kind == "f" else op.function  # which takes no sqrt
    return converted(function(*map(converted, values, op.operands)), op.dtype)
