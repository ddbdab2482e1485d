"""Reductions. Whatever expression feeds one is computed inside its kernel."""

import builtins
import math
from typing import Any

from numpy.typing import DTypeLike

from clarray._core.array import Array, selections
from clarray._core.array.results import deliver
from clarray._core.array.selections import Terms
from clarray._core.indexing.index_arrays import within
from clarray._core.interop.labelled import respects_labels
from clarray._core.support import precision
from clarray._core.ufuncs import reduction
from clarray._core.values.operands import ArrayLike, Axes, axes_of, node_of
from clarray._numpy import ufuncs, views
from clarray.backends.support import errors
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType, Shape

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min", "prod", "ptp", "std",
    "sum", "trace", "var",
]  # fmt: skip


@respects_labels
def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The total of the elements, or of each line along `axis`.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return reduction.reduce_array("add", a, axis, dtype, out, keepdims, initial, where)


@respects_labels
def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """All elements multiplied together, or those of each line along `axis`.

    The terms are combined in another order than in NumPy, so the last bits may differ. The result may be finite where
    NumPy's overflows on the way.
    """
    return reduction.reduce_array("multiply", a, axis, dtype, out, keepdims, initial, where)


@respects_labels
def max(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The largest element, or that of each line along `axis`. A NaN wins."""
    return reduction.reduce_array("maximum", a, axis, None, out, keepdims, initial, where)


@respects_labels
def min(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The smallest element, or that of each line along `axis`. A NaN wins."""
    return reduction.reduce_array("minimum", a, axis, None, out, keepdims, initial, where)


amax, amin = max, min


@respects_labels
def all(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: ArrayLike = True) -> Array:
    """Whether no element is false or zero, in the whole array or along `axis`."""
    return reduction.reduce_array("logical_and", a, axis, BOOL, out, keepdims, None, where)


@respects_labels
def any(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: ArrayLike = True) -> Array:
    """Whether some element is true or not zero, in the whole array or along `axis`."""
    return reduction.reduce_array("logical_or", a, axis, BOOL, out, keepdims, None, where)


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are true or not zero.

    The count is always a clarray array, so it can stay on the device.
    """
    return sum(Array(node_of(a, BOOL)), axis, keepdims=keepdims)


def ptp(a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    """The largest element less the smallest, in the whole array or along `axis`."""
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
    """The total of a diagonal: the main one, or that `offset` places above it.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return sum(views.diagonal(a, offset, axis1, axis2), -1, dtype, out)


def _mean_types(given: DType, asked: DTypeLike | None) -> tuple[DType, DType]:
    """The type to add in, and that of the result."""
    result = given if asked is None and given.kind in "fc" else dtypes.checked(FLOAT64 if asked is None else asked)
    return FLOAT32 if result == FLOAT16 else result, result


def _total(terms: Terms, axes: tuple[int, ...], dtype: DType, keepdims: bool, where: ArrayLike) -> Array:
    return Array(reduction.reduce("add", terms, dtype, axes, keepdims, None, where))


def _count(shape: Shape, axes: tuple[int, ...], dtype: DType, keepdims: bool, where: ArrayLike) -> Any:
    if where is True:
        return float(math.prod([shape[axis] for axis in axes]))
    return sum(views.broadcast_to(where, shape), axes, keepdims=keepdims).astype(dtypes.real_part(dtype))


@respects_labels
def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """The sum of the elements over their number, in the whole array or along `axis`.

    The terms are combined in another order than in NumPy, so the last bits may differ. A line that `where` leaves empty
    gives NaN with no warning.
    """
    terms, rank = selections.terms_of(a)
    axes, (work, result) = axes_of(axis, rank), _mean_types(terms.dtype, dtype)
    count = _count(terms.shape, axes, work, keepdims, where)
    if where is True and count == 0:
        errors.warn("Mean of empty slice", RuntimeWarning)
    total = _total(terms, axes, work, keepdims, where)
    if result.kind in "iu":
        with precision.double_if(True):
            return deliver(node_of(total / count, result), out, "mean", "unsafe")
    return deliver(node_of(total / count, result), out, "mean", "unsafe")


@respects_labels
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
    """The mean squared distance from the mean, with `ddof` taken off the count.

    It takes two passes, so a large mean costs no accuracy. The terms are combined in another order than in NumPy, so
    the last bits may differ.
    """
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    node, ddof = node_of(a), float(ddof if correction is None else correction)
    axes, (work, result) = axes_of(axis, len(node.shape)), _mean_types(node.dtype, dtype)
    if mean is None:
        mean = _total(node, axes, work, True, where) / _count(node.shape, axes, work, True, where)
    work, result = dtypes.real_part(work), result if dtype is not None else dtypes.real_part(result)
    freedom = _count(node.shape, axes, work, keepdims, where) - ddof
    if where is True and freedom <= 0:
        errors.warn("Degrees of freedom <= 0 for slice", RuntimeWarning)
    freedom = builtins.max(freedom, 0.0) if where is True else ufuncs.maximum(freedom, 0)
    total = _total(squared_magnitude(Array(node) - mean)._read(), axes, work, keepdims, where)
    return deliver(node_of(total / freedom, result), out, "var", "unsafe")


def squared_magnitude(a: Array) -> Array:
    return ufuncs.square(a.real) + ufuncs.square(a.imag) if a.dtype.kind == "c" else ufuncs.square(a)


@respects_labels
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
    """The square root of `var`.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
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
    node = a._read()
    extreme = graph.reduce("maximum" if name == "argmax" else "minimum", node, axes, keepdims=True)
    is_extreme = graph.call("equal", node, extreme)
    if a.dtype.kind in "fc":
        is_extreme = graph.call("logical_or", is_extreme, graph.call("isnan", node))
    shape = tuple(extent if each in axes else 1 for each, extent in enumerate(a.shape))
    places = graph.reshape(graph.iota(count), shape)
    candidates = graph.apply(elementwise.where(INT64), is_extreme, places, graph.scalar(count, INT64))
    return deliver(within(graph.reduce("minimum", candidates, axes, keepdims), count), out, name)


@respects_labels
def argmax(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """Where the largest element first occurs. A NaN counts as the largest."""
    return _first_extreme("argmax", a, axis, out, keepdims)


@respects_labels
def argmin(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """Where the smallest element first occurs. A NaN counts as the smallest."""
    return _first_extreme("argmin", a, axis, out, keepdims)
