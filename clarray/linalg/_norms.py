"""Norms and condition numbers. All but those from singular values are plain reductions, so they fuse."""

import operator
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, Axes, axes_of, node_of
from clarray._numpy import reductions, ufuncs
from clarray._numpy.conversions import as_result
from clarray._numpy.creation import eye, ones_like
from clarray._numpy.elementwise import where
from clarray._numpy.joining import stack
from clarray._numpy.reductions import squared_magnitude
from clarray._numpy.views import expand_dims, moveaxis
from clarray.linalg._determinants import slogdet
from clarray.linalg._inputs import check_matrices, check_square, store_if_large, working_type
from clarray.linalg._precision import needs_double, widened
from clarray.linalg._solve import inv
from clarray.linalg._svd import svdvals
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT64

__all__ = ["cond", "matrix_norm", "norm", "vector_norm"]


def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis, or a matrix norm over two."""
    a = _inexact(x)
    if axis is None and ord is None:
        return _euclidean(a, axes_of(None, a.ndim), keepdims)
    if axis is None:
        axis = tuple(range(a.ndim))
    elif not isinstance(axis, tuple):
        try:
            axis = (operator.index(axis),)  # type: ignore[arg-type]
        except TypeError:
            raise TypeError("'axis' must be None, an integer or a tuple of integers") from None
    if len(axis) == 1:
        return _of_vectors(a, ord, axes_of(axis, a.ndim), keepdims)
    if len(axis) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    (rows,), (columns,) = (axes_of(each, a.ndim) for each in axis)
    if rows == columns:
        raise ValueError("Duplicate axes given.")
    result = _of_matrices(a, ord, rows, columns)
    return result if keepdims else as_result(result.squeeze((rows, columns)))


def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """The norm of the elements along any axes, taken as one vector."""
    a = _inexact(x)
    return _of_vectors(a, ord, axes_of(axis, a.ndim), keepdims)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of each matrix in a stack."""
    return norm(x, ord, (-2, -1), keepdims)


def cond(x: ArrayLike, p: Any = None) -> Array:
    """The condition number of each matrix in the norm `p`. That of a singular matrix is infinite or huge.

    One that is too large for single precision to measure is worked again in double, if the device has it.
    """
    a = Array(node_of(x))
    if 0 in a.shape[-2:] and a.ndim >= 2:
        raise LinAlgError("cond is not defined on empty arrays")
    if p is None or p in (2, -2):
        check_matrices(a._read())
        ratio = _spectral_condition(a.astype(working_type(a._read())), p)
    else:
        check_square(a._read())
        ratio = _condition_by_inverse(a.astype(working_type(a._read())), p)
    return as_result(where(ufuncs.isnan(ratio) & ~ufuncs.isnan(a).any((-2, -1)), np.inf, ratio))


def _spectral_condition(a: Array, p: Any) -> Array:
    """A matrix with an infinity counts as zeros, which gives NaN."""
    store_if_large(a._read())
    values = svdvals(where(ufuncs.isinf(a).any((-2, -1), keepdims=True), 0, a))
    if needs_double(a, values, 0):
        return _spectral_condition(widened(a), p).astype(values.dtype)
    ratio: Array = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return ratio


def _condition_by_inverse(a: Array, p: Any) -> Array:
    ratio: Array = _norm_of_inverse(a, p) * matrix_norm(a, ord=p)
    # The ratio stands in for that of the largest and the smallest singular value.
    if needs_double(a, stack([ones_like(ratio), 1 / ratio], -1), 0):
        return _condition_by_inverse(widened(a), p).astype(ratio.dtype)
    return ratio


def _norm_of_inverse(a: Array, ord: Any) -> Array:
    try:
        return matrix_norm(inv(a), ord=ord)
    except LinAlgError:  # `inv` refuses a whole stack for one singular matrix
        is_singular = slogdet(a).sign == 0
        regular = where(is_singular[..., None, None], eye(a.shape[-1], dtype=a.dtype), a)
        return where(is_singular, np.inf, matrix_norm(inv(regular), ord=ord))


def _inexact(x: ArrayLike) -> Array:
    a = Array(node_of(x))
    return a if a.dtype.kind in "fc" else a.astype(FLOAT64)


def _euclidean(a: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    return ufuncs.sqrt(reductions.sum(squared_magnitude(a), axes, keepdims=keepdims))


def _largest(sizes: Array, axes: int | tuple[int, ...], keepdims: bool) -> Array:
    return reductions.max(sizes, axes, keepdims=keepdims, initial=None if sizes.size else 0)


def _of_vectors(a: Array, ord: Any, axes: tuple[int, ...], keepdims: bool) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord is None or ord == 2:
        return _euclidean(a, axes, keepdims)
    if ord == np.inf:
        return _largest(abs(a), axes, keepdims)
    if ord == -np.inf:
        return reductions.min(abs(a), axes, keepdims=keepdims)
    if ord == 0:
        return reductions.sum((a != 0).astype(dtypes.real_part(a.dtype)), axes, keepdims=keepdims)
    if ord == 1:
        return reductions.sum(abs(a), axes, keepdims=keepdims)
    return reductions.sum(abs(a) ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


def _of_matrices(a: Array, ord: Any, rows: int, columns: int) -> Array:
    """The two axes are kept."""
    if ord in (None, "fro", "f"):
        return _euclidean(a, (rows, columns), True)
    if ord in (1, -1, np.inf, -np.inf):
        along, across = (rows, columns) if abs(ord) == 1 else (columns, rows)
        sums = reductions.sum(abs(a), along, keepdims=True)
        return _largest(sums, across, True) if ord > 0 else reductions.min(sums, across, keepdims=True)
    if ord not in (2, -2, "nuc"):
        raise ValueError("Invalid norm order for matrices.")
    values = svdvals(moveaxis(a, (rows, columns), (-2, -1)))
    result = values.sum(-1) if ord == "nuc" else _largest(values, -1, False) if ord == 2 else values.min(-1)
    return expand_dims(result, (rows, columns))
