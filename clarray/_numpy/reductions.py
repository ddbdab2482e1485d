"""Reductions. Whatever expression feeds one is computed inside its kernel."""

import builtins
import math
from typing import Any

from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.index_arrays import within
from clarray._core.operands import ArrayLike, Axes, axes_of, node_of
from clarray._core.results import deliver
from clarray._numpy import elementwise, ufuncs, views
from clarray.backends import errors
from clarray.ops import dtypes, graph
from clarray.ops.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, DType
from clarray.ops.layout import dense

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min", "prod", "ptp", "std",
    "sum", "trace", "var",
]  # fmt: skip


def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return ufuncs.add.reduce(a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return ufuncs.multiply.reduce(a, axis, dtype, out, keepdims, initial, where)


def max(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return ufuncs.maximum.reduce(a, axis, None, out, keepdims, initial, where)


def min(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    return ufuncs.minimum.reduce(a, axis, None, out, keepdims, initial, where)


amax, amin = max, min


def all(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: ArrayLike = True) -> Array:
    return ufuncs.logical_and.reduce(a, axis, BOOL, out, keepdims, None, where)


def any(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: ArrayLike = True) -> Array:
    return ufuncs.logical_or.reduce(a, axis, BOOL, out, keepdims, None, where)


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return sum(Array(node_of(a, BOOL)), axis, keepdims=keepdims)


def ptp(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    a = Array(node_of(a))
    return ufuncs.subtract(max(a, axis, keepdims=keepdims), min(a, axis, keepdims=keepdims), out=out)


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Array:
    return sum(views.diagonal(a, offset, axis1, axis2), -1, dtype, out)


def _mean_types(given: DType, asked: DTypeLike | None) -> tuple[DType, DType]:
    """The type to add in, and that of the result."""
    result = dtypes.checked(asked) if asked is not None else FLOAT64 if given.kind in "biu" else given
    return FLOAT32 if result == FLOAT16 else result, result


def _count(a: Array, axis: Axes, keepdims: bool, where: ArrayLike, dtype: DType) -> Any:
    if where is True:
        return math.prod(a.shape[each] for each in axes_of(axis, a.ndim))
    return sum(views.broadcast_to(where, a.shape), axis, keepdims=keepdims).astype(dtypes.real_part(dtype))


def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    a = Array(node_of(a))
    work, result = _mean_types(a.dtype, dtype)
    count = _count(a, axis, keepdims, where, work)
    if where is True and count == 0:
        errors.warn("Mean of empty slice", RuntimeWarning)
    total = sum(a, axis, work, keepdims=keepdims, where=where)
    return deliver(node_of(total / count, result), out, "mean", "unsafe")


def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """Two passes, so that a large mean costs no accuracy."""
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    a, ddof = Array(node_of(a)), float(ddof if correction is None else correction)
    work, result = _mean_types(a.dtype, dtype)
    if mean is None:
        mean = sum(a, axis, work, keepdims=True, where=where) / _count(a, axis, True, where, work)
    work, result = dtypes.real_part(work), result if dtype is not None else dtypes.real_part(result)
    freedom = _count(a, axis, keepdims, where, work) - ddof
    if where is True and freedom <= 0:
        errors.warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
    freedom = builtins.max(freedom, 0) if where is True else ufuncs.maximum(freedom, 0)
    total = sum(squared_magnitude(a - mean), axis, work, keepdims=keepdims, where=where)
    return deliver(node_of(total / freedom, result), out, "var", "unsafe")


def squared_magnitude(a: Array) -> Array:
    return ufuncs.square(a.real) + ufuncs.square(a.imag) if a.dtype.kind == "c" else ufuncs.square(a)


def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    variance = var(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction)
    return deliver(node_of(ufuncs.sqrt(variance), variance.dtype), out, "std", "unsafe")


def _first_extreme(name: str, a: ArrayLike, axis: int | None, out: Any, keepdims: bool) -> Array:
    """Find the extreme, then the first place that holds it. A NaN is the extreme of both kinds."""
    a = Array(node_of(a))
    if isinstance(axis, tuple):
        raise TypeError("'tuple' object cannot be interpreted as an integer")
    axes = () if not a.shape and axis in (0, -1) else axes_of(axis, a.ndim)
    count = math.prod(a.shape[each] for each in axes)
    if count == 0:
        raise ValueError(f"attempt to get {name} of an empty sequence")
    is_extreme = (a == (max if name == "argmax" else min)(a, axes, keepdims=True)) | ufuncs.isnan(a)
    shape = tuple(extent if each in axes else 1 for each, extent in enumerate(a.shape))
    places = Array(graph.read(graph.iota(count), dense(shape)))
    candidates = elementwise.where(is_extreme, places, count)
    return deliver(within(graph.reduce("minimum", candidates._read(), axes, keepdims), count), out, name)


def argmax(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _first_extreme("argmax", a, axis, out, keepdims)


def argmin(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _first_extreme("argmin", a, axis, out, keepdims)
