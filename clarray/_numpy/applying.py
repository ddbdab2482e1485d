"""Calling the user's functions on parts of an array. They get clarray arrays, so their work is recorded too."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, ShapeLike, shape_of
from clarray._numpy.creation import asarray, full, zeros_like
from clarray._numpy.joining import stack
from clarray._numpy.views import expand_dims, moveaxis, ndim
from clarray.ops.ir.dtypes import BOOL

__all__ = ["apply_along_axis", "apply_over_axes", "piecewise"]


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any) -> Array:
    """Call `func1d` on each line along `axis`, and join the results.

    The function gets clarray arrays, one line at a time. That is slow for many lines: prefer a function that takes
    `axis`.
    """
    arr = asarray(arr)
    axis = normalize_axis_index(axis, arr.ndim)
    lines = moveaxis(arr, axis, -1)
    if 0 in (outer := lines.shape[:-1]):
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = [asarray(func1d(lines[index], *args, **kwargs), copy=True) for index in np.ndindex(outer)]
    inner, dtype = results[0].shape, results[0].dtype
    joined = stack([full(inner, each, dtype) for each in results]).reshape(outer + inner)
    return moveaxis(joined, range(len(outer), joined.ndim), range(axis, axis + len(inner)))


def apply_over_axes(func: Callable[[Array, int], Any], a: ArrayLike, axes: ShapeLike) -> Array:
    """Call `func(a, axis)` for one axis after another, keeping the number of dimensions."""
    value = asarray(a)
    for each in shape_of(axes):
        axis = normalize_axis_index(each, value.ndim)
        result = asarray(func(value, axis))
        if result.ndim not in (value.ndim, value.ndim - 1):
            raise ValueError("function is not returning an array of the correct shape")
        value = result if result.ndim == value.ndim else expand_dims(result, axis)
    return value


def piecewise(x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    """Each element passed through the function, or replaced by the constant, whose condition it meets.

    A function gets only the elements that its condition selects. Counting those waits for the device, which `where` and
    `select` do not.
    """
    x = asarray(x)
    is_single = not isinstance(condlist, list | tuple) and not ndim(condlist)
    is_single = is_single or (bool(x.shape) and not ndim(condlist[0]))
    conditions = [asarray(each, BOOL) for each in ([condlist] if is_single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~reduce(operator.or_, conditions))
    elif len(funclist) != len(conditions):
        count = len(conditions)
        raise ValueError(f"with {count} condition(s), either {count} or {count + 1} functions are expected")
    result = zeros_like(x)
    for condition, function in zip(conditions, funclist, strict=True):
        if not callable(function):
            result[condition] = function
        elif (chosen := x[condition]).size:
            result[condition] = function(chosen, *args, **kw)
    return result
