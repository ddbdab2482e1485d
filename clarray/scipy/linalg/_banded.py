"""Systems whose matrices are given by their diagonals."""

import operator
from math import prod

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import zeros
from clarray._numpy.elementwise import where
from clarray._numpy.joining import concatenate
from clarray._numpy.padding import pad
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.linalg._factors import diagonal_of
from clarray.linalg._inputs import all_finite, check_finite_values
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT64, HostArray
from clarray.ops.ir.tiling import spans
from clarray.ops.linalg.banded import FAILED, REORDERED, BandedSolve
from clarray.ops.linalg.lu import LuFactor, TriangularSolve
from clarray.ops.linalg.solves import exchanged, solve_node
from clarray.scipy.linalg._inputs import operands, with_stack

__all__ = ["solve_banded"]

# Of the bands that one work-item eliminates. It keeps a window of about lower * width entries, for which a GPU has
# little room. A CPU has it on a thread's stack, which may be as small as 512 KiB.
_WIDEST_ON_A_GPU, _WIDEST_ON_A_CPU, _MOST_WINDOW_BYTES = 16, 256, 1 << 18
_MOST_ROUNDINGS = 64  # by which an equation may be unmet, in an answer from another order than LAPACK's
_PANEL = 256  # columns of a wider band that are factored at a time


def solve_banded(
    l_and_u: tuple[ArrayLike, ArrayLike],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The x for which `a @ x == b`, where `ab[u + i - j, j] == a[i, j]`, over stacks that broadcast.

    `a` has l diagonals below the main one and u above. Only a 1-D `b` is a vector, so give a stack of vectors as
    `b[..., None]`. It is solved now, with partial pivoting, and a singular matrix raises `LinAlgError` here.
    """
    lower, upper = map(np.asarray, l_and_u)
    given = (Array(node_of(each)) for each in (ab, b))
    inexact = (each if each.dtype.kind in "fc" else each.astype(dtypes.checked(FLOAT64)) for each in given)
    diagonals, right = operands(*inexact, check_finite=False)
    columns = right[:, None] if right.ndim == 1 else right
    if diagonals.ndim < 2 or columns.ndim < 2 or diagonals.shape[-1] != columns.shape[-2]:
        raise ValueError(f"shapes of ab and b are not compatible: {diagonals.shape} and {right.shape}")
    if (lower < 0).any() or (upper < 0).any() or (lower + upper + 1 != diagonals.shape[-2]).any():
        raise ValueError(
            f"invalid values for the number of lower and upper diagonals: l ({lower}) and u ({upper}) must not be "
            f"negative, and l+u+1 ({lower + upper + 1}) must equal ab.shape[-2] ({diagonals.shape[-2]})"
        )
    if lower.ndim or upper.ndim:
        x = _solved_in_bands(np.broadcast_arrays(lower, upper)[0], diagonals, columns, check_finite)
    else:
        x = solved_in_band(operator.index(lower), operator.index(upper), diagonals, columns, check_finite)
    return x[..., 0] if right.ndim == 1 else x


def _solved_in_bands(lowers: HostArray, diagonals: Array, b: Array, check_finite: bool) -> Array:
    """For a stack whose matrices differ in how many of their diagonals lie below the main one."""
    stack = np.broadcast_shapes(lowers.shape, diagonals.shape[:-2], b.shape[:-2])
    x, width = zeros((*stack, *b.shape[-2:]), b.dtype), diagonals.shape[-2] - 1
    for lower in map(operator.index, np.unique(lowers)):
        chosen = np.nonzero(np.broadcast_to(lowers == lower, stack))
        own, right = (with_stack(each, stack)[chosen] for each in (diagonals, b))
        x[chosen] = solved_in_band(lower, width - lower, own, right, check_finite)
    return x


def solved_in_band(lower: int, upper: int, diagonals: Array, b: Array, check_finite: bool = False) -> Array:
    """For valid arguments of one type, of which b is (..., n, k)."""
    stack, (n, k) = np.broadcast_shapes(diagonals.shape[:-2], b.shape[:-2]), b.shape[-2:]
    unchecked = (node_of(diagonals), node_of(b)) if check_finite else ()
    if 0 in (*stack, n, k):
        check_finite_values(*unchecked)
        return zeros((*stack, n, k), b.dtype)
    diagonals = diagonals[..., max(upper - n + 1, 0) : upper + min(lower, n - 1) + 1, :]  # the rest lie outside
    lower, upper = min(lower, n - 1), min(upper, n - 1)
    a, b = (with_stack(each, stack).reshape(prod(stack), *each.shape[-2:]) for each in (diagonals, b))
    if lower == upper == 0:
        x, flag = b / a.mT, ~a.all()
    elif _is_narrow(lower, upper, a, b):
        x, flag = _eliminated(lower, upper, a, b, may_reorder=True)
    else:
        x, flag = _solved_in_panels(lower, upper, a, b)
    # The inputs are checked after the solve, so that one wait for the device serves both.
    status = int(where(all_finite(*unchecked), flag, flag | np.int32(FAILED)) if unchecked else flag)
    if status & FAILED:
        check_finite_values(*unchecked)
    if status & REORDERED:
        x, status = _confirmed(lower, upper, a, b, x, status)
    if status & FAILED:
        raise LinAlgError("singular matrix")
    return x.reshape(*stack, n, k)


def _is_narrow(lower: int, upper: int, a: Array, b: Array) -> bool:
    """Whether a work-item should take each right-hand side of each system."""
    width = lower + upper
    if placements.backend_of(node_of(a), node_of(b)).info.kind != "cpu":
        return width <= _WIDEST_ON_A_GPU
    window = (lower + 1) * (width + 2)
    # Each right-hand side repeats the elimination. Panels share it, but cost more to start and to substitute with.
    is_wasteful = window > 2 * _PANEL and window * b.shape[-1] > 2 * _PANEL**2
    return width <= _WIDEST_ON_A_CPU and window * b.itemsize <= _MOST_WINDOW_BYTES and not is_wasteful


def _eliminated(lower: int, upper: int, a: Array, b: Array, may_reorder: bool) -> tuple[Array, Array]:
    x, status = runtime.call(BandedSolve(lower, upper, may_reorder), node_of(a), node_of(b))
    return Array(x), Array(status)


def _confirmed(lower: int, upper: int, a: Array, b: Array, x: Array, status: int) -> tuple[Array, int]:
    """An x from another order than LAPACK's if it is accurate, or one correction makes it so. Else LAPACK's x.

    Such an order loses digits where the unknowns differ much in scale.
    """
    if not status & FAILED:
        residual, is_small = _residual(upper, a, b, x)
        if not is_small:
            x = x + _eliminated(lower, upper, a, residual, may_reorder=True)[0]
            evaluate(x)
            _, is_small = _residual(upper, a, b, x)
        if is_small:
            return x, status
    x, flag = _eliminated(lower, upper, a, b, may_reorder=False)
    return x, int(flag)


def _residual(upper: int, a: Array, b: Array, x: Array) -> tuple[Array, bool]:
    """b - A x, and whether each entry is within rounding of the terms of its own equation."""
    n, limits = b.shape[-2], np.finfo(b.dtype)
    least = limits.smallest_normal / limits.eps  # smaller numbers may have lost digits to underflow
    residual, size = b, abs(b) + least
    for row in range(a.shape[-2]):
        before, after = max(row - upper, 0), max(upper - row, 0)  # the equations that this diagonal does not reach
        entries, unknowns = (
            pad(each[:, after : n - before], ((0, 0), (before, after), (0, 0))) for each in (a[:, row, :, None], x)
        )
        residual, size = residual - entries * unknowns, size + abs(entries) * (abs(unknowns) + least)
    return residual, bool((abs(residual) < _MOST_ROUNDINGS * limits.eps * size).all())


def _solved_in_panels(lower: int, upper: int, diagonals: Array, b: Array) -> tuple[Array, Array]:
    """Blocked LU in a dense window that moves down a wide band. Gives x, and whether a pivot was zero."""
    (systems, n, k), width = b.shape, lower + upper
    kept, carried, has_failed = [], None, zeros((), bool)
    for own in spans(range(n), _PANEL):
        rows, columns = (range(own.start, min(own.stop + reach, n)) for reach in (lower, width))
        window = concatenate([_dense_part(upper, diagonals, rows, columns), b[:, rows.start : rows.stop]], -1)
        if carried is not None:
            _, height, length = carried.shape
            window[:, :height, : length - k], window[:, :height, -k:] = carried[..., :-k], carried[..., -k:]
        lu, pivots, _ = runtime.call(LuFactor(), node_of(window[..., : len(own)]))
        square, below = node_of(Array(lu)[:, : len(own)]), Array(lu)[:, len(own) :]
        rest = Array(exchanged(node_of(window[..., len(own) :]), pivots))
        beside = Array(solve_node(TriangularSolve(lower=True, unit=True), node_of(rest[:, : len(own)]), square))
        carried, has_failed = rest[:, len(own) :] - below @ beside, has_failed | ~diagonal_of(square).all()
        runtime.evaluate([node_of(each) for each in (beside, carried, has_failed)])
        kept.append((square, beside))
    parts, known = [], zeros((systems, 0, k), b.dtype)
    for square, beside in reversed(kept):
        right = beside[..., -k:] - beside[..., :-k] @ known
        parts.append(Array(solve_node(TriangularSolve(lower=False, unit=False), node_of(right), square)))
        known = concatenate([parts[-1], known], 1)[:, :width]
        runtime.evaluate([node_of(parts[-1]), node_of(known)])
    return concatenate(parts[::-1], 1), has_failed


def _dense_part(upper: int, diagonals: Array, rows: range, columns: range) -> Array:
    """These rows and columns, which start at the same place, of each matrix."""
    (systems, count, _), length = diagonals.shape, len(columns)
    # Read with rows that are one entry shorter, each column of the matrix starts one place later than the last.
    padded = zeros((systems, length, count + length), diagonals.dtype)
    padded[..., :count] = diagonals[..., columns.start : columns.stop].mT
    skewed = padded.reshape(systems, -1)[:, :-length].reshape(systems, length, -1)
    return skewed[..., upper : upper + len(rows)].mT
