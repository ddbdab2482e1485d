"""Elementwise functions that are not ufuncs."""

import operator
import sys
from typing import Any, overload

import numpy as np

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.interop.labelled import respects_labels
from clarray._core.support import precision
from clarray._core.values.operands import ArrayLike, node_of, promoted
from clarray._numpy import ufuncs
from clarray._numpy.conversions import from_parts
from clarray._numpy.coordinates import nonzero
from clarray._numpy.creation import asarray
from clarray.ops.ir import dtypes, elementwise, graph

__all__ = ["around", "clip", "imag", "real", "round", "where"]


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Array: ...
def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Array | tuple[Array, ...]:
    """`x` where the condition holds and `y` elsewhere. With the condition alone, `nonzero`.

    A Python integer that the result's type cannot hold is an error, where NumPy wraps it round.
    """
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("either both or neither of x and y should be given")
    chosen, other = promoted(x, y)
    return Array(graph.apply(elementwise.where(chosen.dtype), node_of(condition), chosen, other))._as_true_array()


@respects_labels
def clip(
    a: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    out: Any = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
    **options: Any,
) -> Array:
    """Each element raised to the lower bound and lowered to the upper one. The options are those of ufuncs."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    result = Array(node_of(a))
    low, high = a_min if min is None else min, a_max if max is None else max
    if result.dtype.kind in "iu":  # a Python integer beyond the type's range bounds nothing
        limits = np.iinfo(result.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if result.dtype.kind == "f" and not options and all(isinstance(each, int | float) for each in (low, high)):
        # Between two numbers, NumPy keeps the sign of a zero. A tie goes to the second operand.
        return deliver(ufuncs.minimum(high, ufuncs.maximum(low, result))._read(), out, "clip")
    result = result if low is None else ufuncs.maximum(result, low)
    if options:  # the minimum with itself serves only to apply them
        return ufuncs.minimum(result, result if high is None else high, out=out, **options)
    result = result if high is None else ufuncs.minimum(result, high)
    return deliver(result._read(), out, "clip")


@respects_labels
def round(a: ArrayLike, decimals: int = 0, out: Any = None) -> Array:
    """Each element rounded to `decimals` places. A tie goes to the even neighbour."""
    a, decimals = Array(node_of(a)), operator.index(decimals)
    scale = 10.0 ** abs(decimals) if abs(decimals) <= sys.float_info.max_10_exp else np.inf
    if a.dtype.kind in "iu" and decimals >= 0:
        result = a
    elif a.dtype.kind == "c" and decimals:
        result = from_parts(round(a.real, decimals), round(a.imag, decimals))
    elif decimals == 0:
        result = ufuncs.rint(a)
    else:
        with precision.double_if(a.dtype.kind in "iu" or dtypes.is_double(a.dtype)):
            rounded = ufuncs.rint(a * scale) / scale if decimals > 0 else ufuncs.rint(a / scale) * scale
            result = rounded.astype(a.dtype)
    return deliver(result._read(), out, "round")


around = round


def _component(part: str, val: ArrayLike) -> Array:
    a = val if isinstance(val, Array) else Array(node_of(val)) if np.isscalar(val) else asarray(val)
    if a.dtype.kind == "c":
        return Array(a._component(part)._read()) if a._is_scalar else a._component(part)
    if part == "real":
        return a
    zeros = Array(graph.full(a.shape, 0, a.dtype))
    zeros._writeable = False
    return zeros


def real(val: ArrayLike) -> Array:
    """The real parts, as a view that can be written to."""
    return _component("real", val)


def imag(val: ArrayLike) -> Array:
    """The imaginary parts, as a view that can be written to. Those of a real array are read-only zeros."""
    return _component("imag", val)
