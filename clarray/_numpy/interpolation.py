"""Piecewise linear interpolation."""

from typing import Any

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike
from clarray._numpy import ufuncs
from clarray._numpy.conversions import as_result, from_parts
from clarray._numpy.creation import asarray, astype
from clarray._numpy.elementwise import where
from clarray._numpy.joining import concatenate, stack, unstack
from clarray._numpy.selecting import take
from clarray._numpy.sorting import argsort, searchsorted
from clarray.ops.ir.dtypes import COMPLEX128, FLOAT64

__all__ = ["interp"]


def _between(x: Array, xp: Array, fp: Array, segment: Array) -> Array:
    """The line over each point's segment. Where that gives NaN from one end, the other is tried."""
    ends = [end for each in (xp, fp) for end in (each, concatenate((each[1:], each[-1:])))]
    x0, x1, f0, f1 = unstack(take(stack(ends, 1), segment, 0, mode="clip"), axis=-1)
    slope = (f1 - f0) / (x1 - x0)
    value = slope * (x - x0) + f0
    value = where(ufuncs.isnan(value), slope * (x - x1) + f1, value)
    return where((x == x0) | (ufuncs.isnan(value) & (f0 == f1) & (x == x)), f0, value)


def interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: ArrayLike = None, right: ArrayLike = None, period: Any = None
) -> Array:
    """The values at `x` of the straight lines through the points (`xp`, `fp`), where `xp` rises."""
    x, xp, fp = astype(x, FLOAT64, casting="same_kind"), astype(xp, FLOAT64, casting="same_kind"), asarray(fp)
    fp = fp.astype(COMPLEX128 if fp.dtype.kind == "c" else FLOAT64)
    if xp.ndim != 1 or fp.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length")
    if not len(xp):
        if x.size:
            raise ValueError("array of sample points is empty")
        return x.astype(fp.dtype)
    if period is not None:
        if (period := abs(float(period))) == 0:
            raise ValueError("period must be a non-zero value")
        x, order, left, right = x % period, argsort(xp % period), None, None
        xp, fp = (take(each, order, mode="clip") for each in (xp % period, fp))
        xp, fp = concatenate((xp[-1:] - period, xp, xp[:1] + period)), concatenate((fp[-1:], fp, fp[:1]))
    segment = searchsorted(xp, x, "right") - 1
    if len(xp) == 1:
        values = fp[0]
    elif fp.dtype.kind == "c":
        values = from_parts(*(_between(x, xp, part, segment) for part in (fp.real, fp.imag)))
    else:
        values = _between(x, xp, fp, segment)
    below, above = (fp[end] if given is None else asarray(given, fp.dtype) for end, given in ((0, left), (-1, right)))
    return as_result(where(x > xp[-1], above, where(x < xp[0], below, values)))
