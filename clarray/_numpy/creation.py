"""Making arrays. Constants and ranges take no memory until something needs them stored.

`device` is dealt with by the decorator `creates`.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.exchange import from_pyopencl, is_pyopencl_array
from clarray._core.indexing.index_arrays import within
from clarray._core.interop.boundary import created, is_called_by_user
from clarray._core.interop.device import DeviceLike, creates, placement_of
from clarray._core.support import precision
from clarray._core.support.namespace import unguarded
from clarray._core.values.handle import trimmed_to_fit
from clarray._core.values.loans import apart_from_loans
from clarray._core.values.operands import (
    ArrayLike,
    ShapeLike,
    is_read_only_file,
    node_of,
    requested,
    shape_of,
    stored_as,
)
from clarray._core.values.orders import in_order
from clarray._core.values.orders import wants_fortran as wants_fortran
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import FLOAT64, INT64, DType

__all__ = [
    "arange", "array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "astype", "copy", "empty",
    "empty_like", "eye", "full", "full_like", "identity", "linspace", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def _check_like(like: ArrayLike) -> None:
    if like is not None and not isinstance(like, Array):
        raise TypeError(f"clarray makes only its own arrays, so `like` cannot be a {type(like).__name__}")


def _dtype(dtype: DTypeLike | None) -> DType | None:
    return None if dtype is None else requested(dtype)


@creates
def array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 64,
    device: DeviceLike = None,
    like: ArrayLike = None,
) -> Array:
    """A new array on the device with these values.

    `device` says on which. Strings, dates, records and objects give a NumPy array, as a host fallback.
    """
    _check_like(like)
    if type(object) is not Array and is_pyopencl_array(object):
        object = from_pyopencl(object)
    wanted, fortran = _dtype(dtype), wants_fortran(order, object)
    if isinstance(object, Array) and not copy and not object._is_scalar and object.ndim <= ndmax:
        letter = (order or "K").upper()
        if (letter in "KA" or object.flags[letter]) and (wanted is None or wanted == object.dtype):
            return object if object.ndim >= ndmin else object[(None,) * (ndmin - object.ndim)]
    if copy is False and not (isinstance(object, Array) and object._is_scalar):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    node = node_of(object, wanted)
    if isinstance(object, Array):
        node = apart_from_loans(node)
    if copy:
        node = runtime.apart_from_files(node)
    if max(len(node.shape), ndmin) > ndmax:
        raise ValueError(f"the requested array would have more than ndmax={ndmax} dimensions")
    result = in_order(Array, graph.reshape(node, (1,) * (ndmin - len(node.shape)) + node.shape), fortran)
    result._writeable = (
        bool(copy) or type(object) is Array or not is_read_only_file(object) or np.asarray(object).dtype != result.dtype
    )
    return result


def asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: ArrayLike = None,
) -> Array:
    """`a` as an `Array`, which is `a` itself if it already is one of that type and order.

    Unlike in NumPy, the result never shares memory with a NumPy array: host data is copied now, and `copy=False` is an
    error for it. Only a large read-only memory map is read later, when it is needed. A large HDF5, Zarr or Dask
    array is copied piece by piece, within the memory limits.
    """
    if type(a) is Array and dtype is order is device is like is None and not copy and not a._is_scalar:
        return a
    if not is_called_by_user():
        return array(a, dtype, copy=copy, order=order, like=like, device=device)
    options = {"copy": copy, "order": order, "like": like}
    result: Array = created(unguarded.array, np.asarray, "numpy.asarray", (a, dtype), options, device)
    return result


@creates
def asanyarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: ArrayLike = None,
) -> Array:
    """`asarray`, except that a masked array or a matrix stays what it is."""
    return asarray(a, dtype, order, copy=copy, like=like)


@creates
def ascontiguousarray(
    a: ArrayLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None, like: ArrayLike = None
) -> Array:
    """`asarray` in C order, with at least one dimension."""
    return array(a, dtype, copy=None, order="C", ndmin=1, like=like)


@creates
def asfortranarray(
    a: ArrayLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None, like: ArrayLike = None
) -> Array:
    """`asarray` in Fortran order, with at least one dimension."""
    return array(a, dtype, copy=None, order="F", ndmin=1, like=like)


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Array:
    """An independent array with the same values.

    Nothing is copied until one of the two is written to.
    """
    return array(a, order=order)


@creates
def astype(
    x: ArrayLike,
    dtype: DTypeLike,
    /,
    order: str = "K",
    casting: Any = "unsafe",
    *,
    copy: bool = True,
    device: DeviceLike = None,
) -> Array:
    """The values converted to another type.

    The conversion is computed inside the kernel that uses it. NaN and numbers out of range give no warning.
    """
    x, dtype = x if isinstance(x, Array) else asarray(x), requested(dtype)
    if casting == "same_value":
        cast = Array(graph.cast(x._read(), dtype))
        if not (((cast == x) & (Array(graph.cast(cast._read(), x.dtype)) == x)) | ((cast != cast) & (x != x))).all():
            raise ValueError(f"could not cast 'same_value' {x.dtype} to {dtype}")
    elif not dtypes.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"Cannot cast array data from {x.dtype!r} to {dtype!r} according to the rule {casting!r}")
    if x._is_scalar:
        return x if not copy and dtype == x.dtype else Array(node_of(x, dtype))
    if dtype == x.dtype:
        return array(x, copy=copy or None, order=order)
    # Another type makes a new array anyway, and one of a huge mapped file must go on streaming.
    return in_order(Array, apart_from_loans(node_of(x, dtype)), wants_fortran(order, x))


@creates
def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: ArrayLike = None,
) -> Array:
    """An array of this shape with `fill_value` everywhere.

    It takes no memory until something needs it stored.
    """
    _check_like(like)
    return _full(shape, fill_value, dtype, order)


def _full(shape: ShapeLike, fill_value: ArrayLike, dtype: DTypeLike | None, order: str) -> Array:
    if type(fill_value) in (float, complex) and dtype is not None and np.dtype(dtype).kind in "iu":
        fill_value = np.asarray(fill_value)  # cast as an array is, so that NaN is a warning
    shape, value = shape_of(shape), node_of(fill_value, _dtype(dtype))
    graph.check_size(shape, value.dtype)
    return in_order(Array, graph.broadcast(trimmed_to_fit(value, shape), shape), wants_fortran(order))


def _constant(shape: ShapeLike, value: int, dtype: DTypeLike | None, order: str) -> Array:
    shape, dtype = shape_of(shape), requested(dtype)
    graph.check_size(shape, dtype)
    return in_order(Array, graph.full(shape, value, dtype), wants_fortran(order))


@creates
def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: ArrayLike = None,
) -> Array:
    """An array of this shape with 0 everywhere.

    It takes no memory until something needs it stored.
    """
    _check_like(like)
    return _constant(shape, 0, dtype, order)


@creates
def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: ArrayLike = None,
) -> Array:
    """An array of this shape with 1 everywhere.

    It takes no memory until something needs it stored.
    """
    _check_like(like)
    return _constant(shape, 1, dtype, order)


@creates
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """`full`, with the shape, type and device of `a`."""
    return _like(a, fill_value, dtype, order, shape)


def _like(a: ArrayLike, fill_value: ArrayLike, dtype: DTypeLike | None, order: str, shape: ShapeLike | None) -> Array:
    model = a if isinstance(a, Array | np.ndarray) else asarray(a)
    order = "F" if wants_fortran(order, model) else "C"
    dtype = model.dtype if dtype is None else dtype
    result = _full(model.shape if shape is None else shape, fill_value, dtype, order)
    if isinstance(a, Array):
        placements.settle(result._root._value, placements.destination.get() or placement_of(a))
    return result


@creates
def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """`zeros`, with the shape, type and device of `a`."""
    return _like(a, 0, dtype, order, shape)


@creates
def ones_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """`ones`, with the shape, type and device of `a`."""
    return _like(a, 1, dtype, order, shape)


@creates
def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: ArrayLike = None,
) -> Array:
    """An array of this shape, to be filled later.

    Unlike NumPy's it holds zeros, which cost nothing until they are read, and keep every run the same.
    """
    _check_like(like)
    return _constant(shape, 0, dtype, order)


@creates
def empty_like(
    prototype: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """`empty`, with the shape, type and device of `prototype`.

    Unlike NumPy's it holds zeros.
    """
    return _like(prototype, 0, dtype, order, shape)


def _type_of(number: Any) -> DType:
    return stored_as(np.asarray(number).dtype)


def _number(value: Any) -> Any:
    return np.asarray(value)[()] if isinstance(value, Array | np.ndarray) else value


@creates
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
    like: ArrayLike = None,
) -> Array:
    """The numbers from `start` in steps of `step`, up to but without `stop`.

    It takes no memory until something needs it stored.
    """
    _check_like(like)
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    bounds = (0, start, step) if stop is None else (0 if start is None else start, stop, step)
    start, stop, step = (1 if each is None else _number(each) for each in bounds)
    asked = np.result_type(INT64, *map(_type_of, (start, stop, step))) if dtype is None else np.dtype(dtype)
    kind = requested(asked)
    if step == 0:
        raise ZeroDivisionError("the step of arange cannot be zero")
    if all(isinstance(each, int | np.integer) for each in (start, stop, step)):
        start, stop, step = int(start), int(stop), int(step)
        count = max(-((start - stop) // step), 0)
    elif math.isfinite(length := (stop - start) / step):
        count = max(math.ceil(length), 0)
    else:
        raise ValueError("arange: cannot compute length")
    graph.check_size((count,), kind)
    if kind.kind == "b":
        return array(np.arange(start, stop, step, dtype=kind))
    # As NumPy does: the step is the difference of the first two values in the result's type.
    first, second = (np.array(start + step * min(index, max(count - 1, 0)), kind) for index in (0, 1))
    work = dtypes.FLOAT32 if kind == dtypes.FLOAT16 else kind
    values = graph.cast(graph.iota(count), work)
    if first != 0 or second != 1:
        # Single precision in place of double would make that difference far too coarse.
        difference = np.subtract(second, first, dtype=work) if kind == asked else step
        values = graph.call("multiply", values, graph.scalar(difference, work))
        values = graph.call("add", values, graph.scalar(first, work))
    if kind == INT64 and count and all(type(each) is int for each in (start, stop, step)) and abs(stop) < 2**62:
        ends = (start, start + step * (count - 1))
        within(values, max(max(ends) + 1, -min(ends)))
    return Array(graph.cast(values, kind))


@creates
@precision.exact_for_integers
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    """`num` numbers at equal distances from `start` to `stop`.

    It takes no memory until something needs it stored.
    """
    if (num := operator.index(num)) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    ends = [each if isinstance(each, Array) or np.isscalar(each) else asarray(each) for each in (start, stop)]
    work = dtypes.checked(np.result_type(*(getattr(each, "dtype", each) for each in ends), 1.0))
    first, last = (asarray(each, work) for each in ends)
    intervals, delta = num - bool(endpoint), last - first
    index = arange(num).reshape(num, *(1,) * delta.ndim)
    step = delta / intervals if intervals > 0 else asarray(np.nan)
    values = index.astype(work) * (step if intervals > 0 else delta) + first
    if endpoint and num > 1:
        values = Array(graph.apply(elementwise.where(work), (index == intervals)._read(), last._read(), values._read()))
    if dtype is not None:
        values = (Array(graph.call("floor", values._read())) if np.dtype(dtype).kind in "iu" else values).astype(dtype)
    order = list(range(1, values.ndim))
    order.insert(np.lib.array_utils.normalize_axis_index(axis, values.ndim), 0)
    values = values.transpose(order) if axis else values
    return (values, step) if retstep else values


@creates
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = FLOAT64,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: ArrayLike = None,
) -> Array:
    """A matrix of zeros, with ones on the diagonal that lies `k` places above the main one.

    It takes no memory until something needs it stored.
    """
    _check_like(like)
    shape, dtype = shape_of((N, N if M is None else M)), requested(dtype)
    graph.check_size(shape, dtype)
    k = min(max(operator.index(k), -shape[0]), shape[1])
    diagonal = graph.call("add", graph.positions(shape, 0), graph.scalar(k, INT64))
    return in_order(
        Array, graph.cast(graph.call("equal", diagonal, graph.positions(shape, 1)), dtype), wants_fortran(order)
    )


@creates
def identity(n: int, dtype: DTypeLike | None = None, *, device: DeviceLike = None, like: ArrayLike = None) -> Array:
    """The square matrix with ones on its diagonal and zeros elsewhere.

    It takes no memory until something needs it stored.
    """
    return eye(n, dtype=dtype, like=like)
