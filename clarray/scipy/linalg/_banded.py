"""Systems whose matrices are given by their diagonals."""

import operator
from math import prod

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import zeros
from clarray._numpy.joining import concatenate
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.linalg._factors import diagonal_of
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT64, HostArray
from clarray.ops.ir.tiling import spans
from clarray.ops.linalg.banded import BandedSolve
from clarray.ops.linalg.lu import LuFactor, TriangularSolve
from clarray.ops.linalg.solves import exchanged, solve_node
from clarray.scipy.linalg._inputs import operands, with_stack

__all__ = ["solve_banded"]

# Of the bands that one work-item eliminates. It keeps about width² entries, for which a GPU has little room.
_WIDEST_ON_A_GPU, _WIDEST_ON_A_CPU = 16, 96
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
    diagonals, right = operands(*inexact, check_finite=check_finite)
    columns = right[:, None] if right.ndim == 1 else right
    if diagonals.ndim < 2 or columns.ndim < 2 or diagonals.shape[-1] != columns.shape[-2]:
        raise ValueError(f"shapes of ab and b are not compatible: {diagonals.shape} and {right.shape}")
    if (lower < 0).any() or (upper < 0).any() or (lower + upper + 1 != diagonals.shape[-2]).any():
        raise ValueError(
            f"invalid values for the number of lower and upper diagonals: l ({lower}) and u ({upper}) must not be "
            f"negative, and l+u+1 ({lower + upper + 1}) must equal ab.shape[-2] ({diagonals.shape[-2]})"
        )
    if lower.ndim or upper.ndim:
        x = _solved_in_bands(np.broadcast_arrays(lower, upper)[0], diagonals, columns)
    else:
        x = solved_in_band(operator.index(lower), operator.index(upper), diagonals, columns)
    return x[..., 0] if right.ndim == 1 else x


def _solved_in_bands(lowers: HostArray, diagonals: Array, b: Array) -> Array:
    """For a stack whose matrices differ in how many of their diagonals lie below the main one."""
    stack = np.broadcast_shapes(lowers.shape, diagonals.shape[:-2], b.shape[:-2])
    x, width = zeros((*stack, *b.shape[-2:]), b.dtype), diagonals.shape[-2] - 1
    for lower in map(operator.index, np.unique(lowers)):
        chosen = np.nonzero(np.broadcast_to(lowers == lower, stack))
        x[chosen] = solved_in_band(lower, width - lower, *(with_stack(each, stack)[chosen] for each in (diagonals, b)))
    return x


def solved_in_band(lower: int, upper: int, diagonals: Array, b: Array) -> Array:
    """For valid arguments of one type, of which b is (..., n, k)."""
    stack, (n, k) = np.broadcast_shapes(diagonals.shape[:-2], b.shape[:-2]), b.shape[-2:]
    if 0 in (*stack, n, k):
        return zeros((*stack, n, k), b.dtype)
    diagonals = diagonals[..., max(upper - n + 1, 0) : upper + min(lower, n - 1) + 1, :]  # the rest lie outside
    lower, upper = min(lower, n - 1), min(upper, n - 1)
    if lower == upper == 0:
        x, is_singular = b / diagonals.mT, not diagonals.all()
    else:
        a, b = (with_stack(each, stack).reshape(prod(stack), *each.shape[-2:]) for each in (diagonals, b))
        is_cpu = placements.backend_of(node_of(a), node_of(b)).info.kind == "cpu"
        if lower + upper <= (_WIDEST_ON_A_CPU if is_cpu else _WIDEST_ON_A_GPU):
            x, has_failed = map(Array, runtime.call(BandedSolve(lower, upper), node_of(a), node_of(b)))
        else:
            x, has_failed = _solved_in_panels(lower, upper, a, b)
        x, is_singular = x.reshape(*stack, n, k), bool(has_failed)
    if is_singular:
        raise LinAlgError("singular matrix")
    return x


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
        lu, pivots = runtime.call(LuFactor(), node_of(window[..., : len(own)]))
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
