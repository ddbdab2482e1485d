"""Where a histogram's bins begin and end. The device summarises the data, and the host spaces the edges."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._core.support.namespace import unguarded
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.quantiles import quantile
from clarray._numpy.views import ndim
from clarray.backends.support import errors
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import HostArray

Limits = tuple[Any, Any]


def _extremes(a: Array) -> HostArray:
    low, high = a.min(), a.max()
    evaluate(low, high)
    return np.array([np.asarray(low), np.asarray(high)])


def _distance(low: Any, high: Any) -> Any:
    """`high - low`, which may not fit an integer type."""
    return int(high) - int(low) if np.result_type(low, high).kind in "iu" else high - low


def _number(a: Array) -> Any:
    return np.asarray(a)[()]


def outer_edges(a: Array, limits: Any) -> Limits:
    """The given limits, or else those of the data, moved apart if they are equal."""
    if limits is not None:
        low, high = (_number(each) if isinstance(each, Array) else each for each in limits)
        if low > high:
            raise ValueError("max must be larger than min in range parameter.")
    else:
        low, high = _extremes(a) if a.size else (0, 1)
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"{'autodetected' if limits is None else 'supplied'} range of [{low}, {high}] is not finite")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def given_edges(bins: ArrayLike, name: str = "bins") -> Array:
    edges = Array(node_of(bins))
    if edges.ndim != 1:
        raise ValueError(f"`{name}` must be 1d, when an array")
    if (edges[:-1] > edges[1:]).any():
        raise ValueError(f"`{name}` must increase monotonically, when an array")
    return edges


def bin_count(bins: Any, name: str = "bins") -> int:
    try:
        count = operator.index(bins)
    except TypeError:
        raise TypeError(f"`{name}` must be an integer, a string, or an array") from None
    if count < 1:
        raise ValueError(f"`{name}` must be positive, when an integer")
    return count


def edges_for(a: Array, bins: Any, limits: Any) -> Array | HostArray:
    """The edges that `histogram` takes `bins` and `range` to mean. Those that it spaces itself are on the host."""
    if isinstance(bins, str):
        if bins not in _WIDTHS:
            raise ValueError(f"{bins!r} is not a valid estimator for `bins`")
        low, high = outer_edges(a, limits)
        count = _estimated_count(a if limits is None else a[(a >= low) & (a <= high)], bins, (low, high))
    elif ndim(bins) == 0:
        count = bin_count(bins)
        low, high = outer_edges(a, limits)
    else:
        return given_edges(bins)
    dtype = np.result_type(low, high, a.dtype)
    edges = np.linspace(low, high, count + 1, dtype=dtypes.checked(float if dtype.kind in "iu" else dtype))
    if (edges[:-1] >= edges[1:]).any():
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges


def _estimated_count(a: Array, rule: str, limits: Limits) -> int:
    width = _WIDTHS[rule](a, _distance(*_extremes(a)), limits) if a.size else 0
    if not width:
        return 1
    return int(np.ceil(_distance(*limits) / (max(width, 1) if a.dtype.kind in "iu" else width)))


def _sturges(a: Array, spread: Any, limits: Limits) -> Any:
    return spread / (np.log2(a.size) + 1)


def _square_root(a: Array, spread: Any, limits: Limits) -> Any:
    return spread / np.sqrt(a.size)


def _rice(a: Array, spread: Any, limits: Limits) -> Any:
    return spread / (2 * a.size ** (1 / 3))


def _scott(a: Array, spread: Any, limits: Limits) -> Any:
    return (24 * math.sqrt(math.pi) / a.size) ** (1 / 3) * _number(a.std())


def _freedman_diaconis(a: Array, spread: Any, limits: Limits) -> Any:
    lower, upper = np.asarray(quantile(a, [0.25, 0.75]))
    return 2 * (upper - lower) * a.size ** (-1 / 3)


def _automatic(a: Array, spread: Any, limits: Limits) -> Any:
    robust = max(_freedman_diaconis(a, spread, limits), _square_root(a, spread, limits) / 2)
    return min(robust, _sturges(a, spread, limits))


def _doane(a: Array, spread: Any, limits: Limits) -> Any:
    n, deviation = a.size, a.std()
    if n <= 2 or not deviation > 0:
        return 0
    skewness = _number((((a - a.mean()) / deviation) ** 3).mean())
    error = np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return spread / (1 + np.log2(n) + np.log2(1 + abs(skewness) / error))


def _stone(a: Array, spread: Any, limits: Limits) -> Any:
    """The width with the least error by leave-one-out cross-validation."""
    n = a.size
    if n <= 1 or spread == 0:
        return 0

    def error(count: int) -> Any:
        shares = np.asarray(unguarded.histogram(a, count, limits)[0]) / n
        return (2 - (n + 1) * (shares @ shares)) / (spread / count)

    most = max(100, math.isqrt(n))
    best = min(range(1, most + 1), key=error)
    if best == most:
        errors.warn("The number of bins estimated may be suboptimal.", RuntimeWarning)
    return spread / best


_WIDTHS: dict[str, Callable[[Array, Any, Limits], Any]] = {
    "auto": _automatic,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": _rice,
    "scott": _scott,
    "sqrt": _square_root,
    "stone": _stone,
    "sturges": _sturges,
}
