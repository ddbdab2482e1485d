"""Diagonals, triangles and other patterned matrices. The patterns are computed inside the kernels that use them."""

import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import target_of
from clarray._core.interop.device import creates
from clarray._core.values.operands import ArrayLike, node_of, shape_of
from clarray._numpy import views
from clarray._numpy.coordinates import nonzero
from clarray._numpy.creation import arange, asarray, eye, ones, zeros
from clarray._numpy.elementwise import where
from clarray._numpy.joining import concatenate
from clarray._numpy.scans import cumprod
from clarray._numpy.selecting import repeated
from clarray._numpy.views import broadcast_to, diagonal, ravel
from clarray.backends.runtime import exclusive
from clarray.ops.ir import dtypes, graph, structure
from clarray.ops.ir.dtypes import BOOL, FLOAT64, INT64
from clarray.ops.ir.layout import Layout

__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "fill_diagonal", "mask_indices", "tri", "tril",
    "tril_indices", "tril_indices_from", "triu", "triu_indices", "triu_indices_from", "vander",
]  # fmt: skip


@creates
def tri(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = FLOAT64, *, like: ArrayLike = None
) -> Array:
    """A matrix with ones up to the diagonal `k` places above the main one, and zeros beyond.

    It takes no memory until something needs it stored.
    """
    rows, columns = (max(extent, 0) for extent in shape_of((N, N if M is None else M)))
    graph.check_size((rows, columns), dtypes.checked(dtype))
    k = min(max(operator.index(k), -rows), columns)
    return (arange(rows, like=like)[:, None] + k >= arange(columns)).astype(dtype, copy=False)


def _triangle(m: ArrayLike, k: int, lower: bool) -> Array:
    m = asarray(m)
    if not m.shape:
        raise TypeError("tril and triu need an array of at least one dimension")
    is_below, zero = tri(m.shape[-2:][0], m.shape[-1], k if lower else k - 1, BOOL), m.dtype.type(0)
    node = (where(is_below, m, zero) if lower else where(is_below, zero, m))._read()
    return Array(structure.mark_triangular(node, lower=lower) if (k <= 0 if lower else k >= 0) else node)


def tril(m: ArrayLike, k: int = 0) -> Array:
    """A copy with zeros above the diagonal `k`.

    clarray remembers a triangular result, so `linalg.solve` need not factor it.
    """
    return _triangle(m, operator.index(k), lower=True)


def triu(m: ArrayLike, k: int = 0) -> Array:
    """A copy with zeros below the diagonal `k`.

    clarray remembers a triangular result, so `linalg.solve` need not factor it.
    """
    return _triangle(m, operator.index(k), lower=False)


def diag(v: ArrayLike, k: int = 0) -> Array:
    """For a vector, a matrix with it on the diagonal `k`. For a matrix, a read-only view of that diagonal."""
    v, k = asarray(v), operator.index(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    v = concatenate((v, zeros(abs(k), v.dtype)))
    return where(eye(len(v), k=k, dtype=BOOL), v[:, None] if k > 0 else v, v.dtype.type(0))


def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """A matrix with all elements of `v` on the diagonal `k`, and zeros elsewhere."""
    return diag(ravel(v), k)


def _check_cubic(a: Array) -> None:
    if len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")


@exclusive
def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    """Write `val` along the main diagonal of `a`, in place."""
    a = target_of(a, "the first argument of fill_diagonal")
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if a.ndim > 2:
        _check_cubic(a)
    values, (offset, shape, strides) = node_of(val, a.dtype), a._where()
    if not values.size or not a.size:
        return
    width, step = shape[-1], sum(strides)
    count = -(-a.size // (width + 1)) if wrap and a.ndim == 2 else min(shape)
    values = repeated(values, count) if values.shape else values
    if count <= width:
        a._view(Layout(offset, (count,), (step,)))._write(values)
        return
    # A tall matrix that wraps has several diagonals, with a spare row after each.
    items, (repeats, rest), period = broadcast_to(Array(values), count), divmod(count, width), (width + 1) * strides[0]
    a._view(Layout(offset, (repeats, width), (period, step)))[...] = items[: count - rest].reshape(repeats, width)
    a._view(Layout(offset + repeats * period, (rest,), (step,)))[...] = items[count - rest :]


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """A matrix whose columns are `N` powers of `x`, the highest first unless `increasing`."""
    if (x := asarray(x)).ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    x, count = x.astype(np.promote_types(x.dtype, INT64)), len(x) if N is None else operator.index(N)
    graph.check_size((len(x), count), x.dtype)
    powers = cumprod(where(arange(count) == 0, 1, x[:, None]), 1, x.dtype)
    return powers if increasing else powers[:, ::-1].copy()


@creates
def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The index that selects the main diagonal of an array with `ndim` axes of length `n`."""
    return (arange(n),) * ndim


def diag_indices_from(arr: ArrayLike) -> tuple[Array, ...]:
    """`diag_indices` for the shape of `arr`."""
    if (arr := asarray(arr)).ndim < 2:
        raise ValueError("input array must be at least 2-d")
    _check_cubic(arr)
    return diag_indices(len(arr), arr.ndim)


@creates
def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and columns of the elements on and below the diagonal `k` of an `n` by `m` matrix."""
    return nonzero(tri(n, m, k, BOOL))


@creates
def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and columns of the elements on and above the diagonal `k` of an `n` by `m` matrix."""
    return nonzero(~tri(n, m, k - 1, BOOL))


def _matrix_shape(arr: ArrayLike) -> tuple[int, ...]:
    if len(shape := views.shape(arr)) != 2:
        raise ValueError("input array must be 2-d")
    return shape


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """`tril_indices` for the shape of `arr`."""
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """`triu_indices` for the shape of `arr`."""
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)


def mask_indices(n: int, mask_func: Callable[[Array, int], ArrayLike], k: int = 0) -> tuple[Array, ...]:
    """The rows and columns that a function such as `triu` keeps of an `n` by `n` matrix."""
    return nonzero(mask_func(ones((n, n), INT64), k))
