"""LU factorisation with partial pivoting, and the solves that use it. All work on stacks of matrices."""

from dataclasses import dataclass
from math import prod

import numpy as np

from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.primitives import CustomCall, flops_per_multiply_add
from clarray.ops.linalg import singularity


@dataclass(frozen=True, slots=True)
class LuFactor(CustomCall):
    """A (..., m, n) with m >= n gives L and U packed in one matrix, int32 pivots (..., n), and `is_regular` (...).

    Step j exchanged rows j and pivots[j]. A singular matrix leaves a zero on the diagonal if rounding allows,
    or if `ops/linalg/singularity.py` finds it. The others are regular.
    """

    name = "lu_factor"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        lu = np.array(inputs[0], order="C")
        n = lu.shape[-1]
        stack = lu.reshape(-1, *lu.shape[-2:])
        pivots = np.empty((len(stack), n), np.int32)
        _factor_columns(stack, pivots, 0, n)
        if singularity.is_tested(lu.shape):
            singularity.zero_false_pivots(inputs[0].reshape(stack.shape), stack)
        return lu, pivots.reshape(*lu.shape[:-2], n), np.asarray(lu.diagonal(0, -2, -1).all(axis=-1))

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        *stack, m, n = shapes[0]
        return flops_per_multiply_add(dtype) * prod(stack) * n * n * (3 * m - n) // 6


@dataclass(frozen=True, slots=True)
class LuSolve(CustomCall):
    """The factors and pivots of `LuFactor` and B (..., n, k), with equal leading axes, give the X of A X = B."""

    name = "lu_solve"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        lu, pivots, b = inputs
        (x,) = ExchangeRows().on_host(pivots, b)
        _substitute(lu, x, lower=True, unit=True)
        _substitute(lu, x, lower=False, unit=False)
        return (x,)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        return flops_per_multiply_add(dtype) * prod(shapes[0]) * shapes[2][-1]


@dataclass(frozen=True, slots=True)
class ExchangeRows(CustomCall):
    """The pivots of `LuFactor` and B (..., m, k), with equal leading axes, give B with those rows exchanged."""

    name = "exchange_rows"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        pivots, x = inputs[0], np.array(inputs[1], order="C")
        stack = x.reshape(-1, *x.shape[-2:])
        for row, others in enumerate(pivots.reshape(len(stack), -1).T):
            _exchange_rows(stack, row, others)
        return (x,)


@dataclass(frozen=True, slots=True)
class Eliminate(CustomCall):
    """A (n, n) and B (n, k) give the X of A X = B and whether A is regular. The factors are not kept."""

    name = "solve"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        lu, pivots, is_regular = LuFactor().on_host(inputs[0])
        return *LuSolve().on_host(lu, pivots, inputs[1]), is_regular

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        a, b = shapes
        return LuFactor().count_flops((a,), dtype) + LuSolve().count_flops((a, a[1:], b), dtype)


@dataclass(frozen=True, slots=True)
class TriangularSolve(CustomCall):
    """T (..., n, n) and B (..., n, k) give the X of T X = B. Only T's triangle is read."""

    name = "triangular_solve"
    lower: bool
    unit: bool  # the diagonal counts as ones

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        x = np.array(inputs[1], order="C")
        _substitute(inputs[0], x, self.lower, self.unit)
        return (x,)

    def count_flops(self, shapes: tuple[Shape, ...], dtype: DType) -> int:
        return flops_per_multiply_add(dtype) * prod(shapes[0]) * shapes[1][-1] // 2


def _exchange_rows(stack: HostArray, row: int, others: HostArray) -> None:
    each = np.arange(len(stack))
    stack[each, others], stack[:, row] = stack[:, row].copy(), stack[each, others]


def _factor_columns(a: HostArray, pivots: HostArray, start: int, stop: int) -> None:
    if stop - start == 1:
        column = a[:, start:, start]
        pivots[:, start] = start + (abs(column.real) + abs(column.imag)).argmax(axis=1)
        _exchange_rows(a, start, pivots[:, start])
        column[:, 1:] /= np.where(column[:, :1] == 0, 1, column[:, :1])
        return
    middle = (start + stop) // 2
    left, right = slice(start, middle), slice(middle, stop)
    _factor_columns(a, pivots, start, middle)
    _substitute(a[:, left, left], a[:, left, right], lower=True, unit=True)
    a[:, middle:, right] -= a[:, middle:, left] @ a[:, left, right]
    _factor_columns(a, pivots, middle, stop)


def _substitute(t: HostArray, x: HostArray, lower: bool, unit: bool) -> None:
    n = t.shape[-1]
    if n == 1:
        if not unit:
            x /= t
        return
    first, second = (slice(n // 2), slice(n // 2, n))[:: 1 if lower else -1]
    _substitute(t[..., first, first], x[..., first, :], lower, unit)
    x[..., second, :] -= t[..., second, first] @ x[..., first, :]
    _substitute(t[..., second, second], x[..., second, :], lower, unit)
