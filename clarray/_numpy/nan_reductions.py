"""Reductions that skip NaN. They are lazy, so a slice of nothing but NaN gives NaN without NumPy's warning."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.values.operands import ArrayLike, Axes, node_of
from clarray._numpy import elementwise, reductions, ufuncs
from clarray._numpy.creation import asarray
from clarray._numpy.scans import cumprod, cumsum

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod", "nanstd", "nansum",
    "nanvar",
]  # fmt: skip


def _replaced(a: ArrayLike, value: float) -> Array:
    a = asarray(a)
    return elementwise.where(ufuncs.isnan(a), value, a) if a.dtype.kind in "fc" else a


def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """`sum`, in which a NaN counts as 0.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return reductions.sum(_replaced(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """`prod`, in which a NaN counts as 1.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return reductions.prod(_replaced(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Array:
    """`cumsum`, in which a NaN counts as 0.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return cumsum(_replaced(a, 0), axis, dtype, out)


def nancumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Array:
    """`cumprod`, in which a NaN counts as 1.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return cumprod(_replaced(a, 1), axis, dtype, out)


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """`min` of the elements that are not NaN.

    A line of nothing but NaN gives NaN without NumPy's warning.
    """
    return ufuncs.fmin.reduce(a, axis, None, out, keepdims, initial, where)


def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """`max` of the elements that are not NaN.

    A line of nothing but NaN gives NaN without NumPy's warning.
    """
    return ufuncs.fmax.reduce(a, axis, None, out, keepdims, initial, where)


def _searchable(a: ArrayLike, axis: int | None, loser: float) -> Array:
    """Checked at the call, since no index can stand for a slice of NaN."""
    a = asarray(a)
    if a.dtype.kind in "fc" and a.size and ufuncs.isnan(a).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return _replaced(a, loser)


def nanargmin(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """`argmin` of the elements that are not NaN.

    The call waits for the device, to refuse a line of nothing but NaN.
    """
    return reductions.argmin(_searchable(a, axis, np.inf), axis, out, keepdims=keepdims)


def nanargmax(a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    """`argmax` of the elements that are not NaN.

    The call waits for the device, to refuse a line of nothing but NaN.
    """
    return reductions.argmax(_searchable(a, axis, -np.inf), axis, out, keepdims=keepdims)


def _counted(a: Array, dtype: DTypeLike | None, out: Any, where: ArrayLike) -> ArrayLike:
    """Which elements count."""
    if a.dtype.kind not in "fc":
        return where
    for name, given in (("dtype", dtype), ("out", getattr(out, "dtype", None))):
        if given is not None and np.dtype(given).kind not in "fc":
            raise TypeError(f"If a is inexact, then {name} must be inexact")
    return ~ufuncs.isnan(a) if where is True else ~ufuncs.isnan(a) & where


def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """`mean` of the elements that are not NaN.

    A line of nothing but NaN gives NaN without NumPy's warning. The terms are combined in another order than in NumPy,
    so the last bits may differ.
    """
    a = asarray(a)
    return reductions.mean(a, axis, dtype, out, keepdims, where=_counted(a, dtype, out, where))


def nanvar(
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
    """`var` of the elements that are not NaN.

    A line of nothing but NaN gives NaN without NumPy's warning. The terms are combined in another order than in NumPy,
    so the last bits may differ.
    """
    a = asarray(a)
    where = _counted(a, dtype, out, where)
    variance = reductions.var(a, axis, dtype, None, ddof, keepdims, where=where, mean=mean, correction=correction)
    if a.dtype.kind in "fc" and (lost := ddof or correction):
        variance = elementwise.where(reductions.sum(where, axis, keepdims=keepdims) > lost, variance, np.nan)
    return deliver(variance._read(), out, "nanvar", "unsafe")


def nanstd(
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
    """`std` of the elements that are not NaN.

    A line of nothing but NaN gives NaN without NumPy's warning. The terms are combined in another order than in NumPy,
    so the last bits may differ.
    """
    variance = nanvar(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    return deliver(node_of(ufuncs.sqrt(variance), variance.dtype), out, "nanstd", "unsafe")
