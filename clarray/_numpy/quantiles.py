"""Medians and quantiles. `overwrite_input` is a permission, which is never used."""

import math
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.interop.device import follows
from clarray._core.support.namespace import unguarded
from clarray._core.values.operands import ArrayLike, Axes, axes_of, node_of
from clarray._numpy import creation, reductions, sorting, ufuncs, views
from clarray._numpy.elementwise import where
from clarray._numpy.joining import concatenate
from clarray._numpy.quantile_methods import METHODS, ranks_for
from clarray._numpy.scans import cumsum
from clarray._numpy.sorting import gathered
from clarray.backends.support import errors
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, HostArray, Shape
from clarray.ops.library.ranks import selected

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]


def _as_rows(a: Array, axes: tuple[int, ...]) -> Array:
    """The array with `axes` joined into one at the end."""
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    outer = [a.shape[k] for k in kept]
    if kept and axes == tuple(range(len(axes))):
        outer = [math.prod(outer)]  # a transposed matrix, which unlike a stack of them is read with no copy
    return a.transpose((*kept, *axes)).reshape(*outer, math.prod(a.shape[k] for k in axes))


def _reduced_shape(a: Array, axes: tuple[int, ...], keepdims: bool) -> Shape:
    return tuple(1 if k in axes else extent for k, extent in enumerate(a.shape) if keepdims or k not in axes)


def order_statistics(rows: Array, ranks: ArrayLike) -> Array:
    """The values that would have these places in each sorted row. Rows have ranks of their own, or share them."""
    places = Array(node_of(ranks))
    if (found := selected(rows._read(), places._read())) is not None:
        return Array(found)
    return gathered(sorting.sort(rows), places[(None,) * (rows.ndim - places.ndim)])


def _count_numbers(rows: Array) -> Array:
    counts = reductions.count_nonzero(~ufuncs.isnan(rows), -1, keepdims=True)
    if not counts.all():
        errors.warn("All-NaN slice encountered", RuntimeWarning)
    return counts


def _without_nan(rows: Array, skips_nan: bool) -> tuple[Array, bool]:
    """The rows, and whether they may still hold NaNs to skip. A lone row can simply lose its own."""
    if not skips_nan or rows.dtype.kind not in "fc":
        return rows, False
    if rows.ndim == 1 and (numbers := rows[~ufuncs.isnan(rows)]).size:
        return numbers, False
    return rows, True


def _spoiled_by(largest: Array, result: Array) -> Array:
    """A NaN sorts last, and makes every quantile of its row NaN."""
    return where(ufuncs.isnan(largest), largest, result) if largest.dtype.kind in "fc" else result


def _median(a: ArrayLike, axis: Axes, out: Any, keepdims: bool, skips_nan: bool) -> Array:
    a = Array(node_of(a))
    axes = axes_of(axis, a.ndim)
    if a.size == 0:
        return reductions.mean(a, axes, out=out, keepdims=keepdims)
    rows, skips_nan = _without_nan(_as_rows(a, axes), skips_nan)
    if skips_nan:
        counts = _count_numbers(rows)
        picked = order_statistics(rows, ufuncs.maximum(counts - np.array([1, 0]), 0) // 2)
        lower, upper = picked[..., :1], picked[..., 1:]
        total = (lower.astype(FLOAT32) if a.dtype == FLOAT16 else lower) + upper
        result = where(counts % 2, lower, (total / 2).astype(a.dtype))
    else:
        n = rows.shape[-1]
        picked = order_statistics(rows, np.array([*range((n - 1) // 2, n // 2 + 1), n - 1]))
        result = _spoiled_by(picked[..., -1], picked[..., :-1].mean(-1))
    return deliver(result.reshape(_reduced_shape(a, axes, keepdims))._read(), out, "median", "unsafe")


def median(
    a: ArrayLike, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """The middle value in sorted order, or the mean of the middle two.

    `overwrite_input` never changes the input.
    """
    return _median(a, axis, out, keepdims, skips_nan=False)


def nanmedian(
    a: ArrayLike, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """`median` of the elements that are not NaN.

    `overwrite_input` never changes the input. The call waits for the device, to count the NaNs.
    """
    return _median(a, axis, out, keepdims, skips_nan=True)


def _between(lower: Array, upper: Array, share: Any, is_weak: bool) -> Array:
    """Measured from the nearer end, so that both ends are exact. A weak share takes the values' precision."""
    gap = upper - lower
    dtype = dtypes.promoted(gap.dtype, 0.5) if is_weak else dtypes.checked(share.dtype)
    forward, back = (Array(node_of(each, dtype)) for each in (share, 1 - share))
    return where(share >= 0.5, upper - gap * back, lower + gap * forward)


def _of_all(rows: Array, q: HostArray, method: str, is_weak: bool) -> Array:
    n, count = rows.shape[-1], len(q)
    lower, upper, share = ranks_for(np, method, n, q)
    picked = order_statistics(rows, np.concatenate([lower, *([] if share is None else [upper]), [n - 1]]))
    result = picked[..., :count]
    if share is not None:
        result = _between(result, picked[..., count:-1], share, is_weak)
    return _spoiled_by(picked[..., -1:], result)


def _of_numbers(rows: Array, q: HostArray, method: str, is_weak: bool) -> Array:
    lower, upper, share = ranks_for(unguarded, method, _count_numbers(rows), Array(node_of(q)))
    if share is None:
        return order_statistics(rows, lower)
    picked = order_statistics(rows, concatenate([lower, upper], -1))
    return _between(picked[..., : len(q)], picked[..., len(q) :], share, is_weak)


def _weights_as_rows(weights: ArrayLike, a: Array, axis: Axes) -> Array:
    given, axes = Array(node_of(weights)), axes_of(axis, a.ndim)
    if given.shape == a.shape:
        rows = _as_rows(given, axes)
    elif axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    elif given.shape != tuple(a.shape[k] for k in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    else:
        rows = views.broadcast_to(given.reshape(-1), _as_rows(a, axes).shape)
    if (given < 0).any():
        raise ValueError("Weights must be non-negative.")
    return rows


def _weighted(rows: Array, weights: Array, q: HostArray, skips_nan: bool) -> Array:
    """The first value at which the weights so far reach the share `q` of all, and are more than none."""
    rows, order = sorting.sorted_with_order(rows)
    weights = gathered(weights, order)
    counts: Any = rows.shape[-1]
    if skips_nan:
        counts, weights = _count_numbers(rows), where(ufuncs.isnan(rows), 0, weights)
    running = cumsum(weights, -1, FLOAT64)
    shares = running / running[..., -1:]
    if (ufuncs.isnan(shares[..., -1:]) & (counts > 0)).any():
        raise ValueError("Weights included NaN, inf or were all zero.")
    shares = shares.astype(q.dtype) if q.dtype.kind == "f" else shares
    shares = where(shares == 0, -1, shares)
    if rows.ndim == 1:
        ranks = sorting.searchsorted(shares, q)
    else:
        ranks = reductions.count_nonzero(shares[..., None, :] < q[:, None], -1)
    result = gathered(rows, ufuncs.maximum(ufuncs.minimum(ranks, counts - 1), 0))
    return result if skips_nan else _spoiled_by(rows[..., -1:], result)


def _quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes,
    out: Any,
    method: str,
    keepdims: bool,
    weights: ArrayLike,
    *,
    in_percent: bool,
    skips_nan: bool,
) -> Array:
    a, shares = Array(node_of(a)), np.asarray(q)
    if a.dtype.kind == "c":
        raise TypeError("a must be an array of real numbers")
    shape, shares = shares.shape, shares.ravel() / 100 if in_percent else shares.ravel()
    shares = shares if shares.dtype.kind == "f" else shares.astype(np.int64, casting="same_kind")
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(
            "Percentiles must be in the range [0, 100]" if in_percent else "Quantiles must be in the range [0, 1]"
        )
    if method not in METHODS:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {', '.join(METHODS)}")
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")

    axes = axes_of(axis, a.ndim)
    rows = _as_rows(a, axes)
    if rows.shape[-1] == 0:
        if not skips_nan:
            raise IndexError("cannot take a quantile along an axis of size 0")
        errors.warn("Mean of empty slice", RuntimeWarning)
        result = creation.full((*rows.shape[:-1], len(shares)), np.nan, np.result_type(a.dtype, np.nan))
    elif weights is not None:
        result = _weighted(rows, _weights_as_rows(weights, a, axis), shares, skips_nan)
    else:
        rows, skips_nan = _without_nan(rows, skips_nan)
        compute = _of_numbers if skips_nan else _of_all
        result = compute(rows, shares, method, type(q) in (int, float))
    result = views.moveaxis(result, -1, 0).reshape(shape + _reduced_shape(a, axes, keepdims))
    return deliver(result._read(), out, "quantile")


@follows
def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """The value below which the share `q` of the elements lies, for `q` from 0 to 1.

    `overwrite_input` never changes the input.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights, in_percent=False, skips_nan=False)


@follows
def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`quantile`, with `q` from 0 to 100.

    `overwrite_input` never changes the input.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights, in_percent=True, skips_nan=False)


@follows
def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`quantile` of the elements that are not NaN.

    `overwrite_input` never changes the input. The call waits for the device, to count the NaNs.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights, in_percent=False, skips_nan=True)


@follows
def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike = None,
) -> Array:
    """`percentile` of the elements that are not NaN.

    `overwrite_input` never changes the input. The call waits for the device, to count the NaNs.
    """
    return _quantile(a, q, axis, out, method, keepdims, weights, in_percent=True, skips_nan=True)
