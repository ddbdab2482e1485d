"""Copies with slices put in or taken out."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.interop.device import follows
from clarray._core.values.operands import ArrayLike, Axes, axes_of
from clarray._numpy.creation import arange, array, asarray, empty, ones
from clarray._numpy.elementwise import where
from clarray._numpy.joining import along, concatenate
from clarray._numpy.sorting import argsort
from clarray._numpy.views import moveaxis, ravel
from clarray.ops.ir.dtypes import BOOL, INT64

__all__ = ["delete", "insert", "trim_zeros"]


def _with_axis(arr: ArrayLike, axis: int | None) -> tuple[Array, int]:
    a = ravel(arr) if axis is None else asarray(arr)
    return a, normalize_axis_index(axis or 0, a.ndim)


def _places(obj: Any) -> Any:
    """Indices as an array, on the side where they already are."""
    if isinstance(obj, Array | np.ndarray):
        return obj
    places = np.asarray(obj)
    return places if places.size else places.astype(INT64)


def _within(index: int, axis: int, length: int, last: int) -> int:
    if not -length <= operator.index(index) <= last:
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")
    return index + length * (index < 0)


@follows
def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    """A copy without the slices that `obj` names along `axis`."""
    a, axis = _with_axis(arr, axis)
    length = a.shape[axis]
    if not isinstance(obj, slice):
        obj = _places(obj)
        if obj.dtype.kind == "b" and obj.shape != (length,):
            raise ValueError(
                f"boolean array argument obj to delete must be one dimensional and match the axis length of {length}"
            )
        if obj.size == 1 and obj.dtype.kind in "iu":
            index = _within(obj.item(), axis, length, length - 1)
            obj = slice(index, index + 1)
    if isinstance(obj, slice) and abs((span := range(length)[obj]).step) == 1:
        start, stop = (min(span[0], span[-1]), max(span[0], span[-1]) + 1) if span else (0, 0)
        return concatenate((along(a, axis, 0, start), along(a, axis, stop)), axis)
    is_kept = ones(length, BOOL)
    is_kept[obj] = False
    return a[(*(slice(None),) * axis, is_kept)]


@follows
def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """A copy with `values` put in before the positions `obj` along `axis`."""
    a, axis = _with_axis(arr, axis)
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    places = np.arange(*obj.indices(length)) if isinstance(obj, slice) else _places(obj)
    if places.dtype.kind == "b":
        if places.ndim != 1:
            raise ValueError("boolean array argument obj to insert must be one dimensional")
        (places,) = places.nonzero()
    if places.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    if places.size == 1:
        index, new = _within(places.item(), axis, length, length), array(values, a.dtype, copy=None, ndmin=a.ndim)
        new = new if places.ndim else moveaxis(new, 0, axis)
        middle = empty((*before, new.shape[axis], *after), a.dtype)
        middle[...] = new
        return concatenate((along(a, axis, 0, index), middle, along(a, axis, index)), axis)
    if places.dtype.kind not in "iu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    for extreme in (places.min(), places.max()) if places.size else ():
        _within(int(extreme), axis, length, length)
    places = asarray(places, INT64)
    places = where(places < 0, places + length, places)
    places[argsort(places, stable=True)] += arange(len(places))  # each moves those behind it
    is_old = ones(length + len(places), BOOL)
    is_old[places] = False
    result, leading = empty((*before, len(is_old), *after), a.dtype), (slice(None),) * axis
    result[(*leading, places)] = values
    result[(*leading, is_old)] = a
    return result


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Axes = None) -> Array:
    """A view without the zeros at the front ("f"), the back ("b"), or both.

    The result's size depends on the values, so learning it waits for the device.
    """
    if (trim := trim.lower()) not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    result = a = asarray(filt)
    for each in axes_of(axis, a.ndim):
        length, others = a.shape[each], tuple(other for other in range(a.ndim) if other != each)
        is_used, places = (a != 0).any(others), arange(length)
        start = int(where(is_used, places, length).min(initial=length)) if "f" in trim else 0
        stop = int(where(is_used, places + 1, 0).max(initial=0)) if "b" in trim else length
        result = along(result, each, start, stop)
    return result
