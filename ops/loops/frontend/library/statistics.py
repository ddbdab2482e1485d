"""More of NumPy that Numba's users call inside their loops, written as they would write it. It is inlined."""

from functools import partial
from typing import Any

import numpy as np

from clarray.ops.loops.frontend.library.table import FUNCTIONS, inlined_as, known_as
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import ARRAYS, Value


@inlined_as("unique")
def unique(ar: Any) -> Any:
    ordered = np.sort(ar.ravel())
    is_new = np.ones(len(ordered), np.bool_)
    is_new[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])  # NaNs come last, and count as one
    return ordered[is_new]


@inlined_as("nanvar")
def nanvar(a: Any) -> Any:
    return a[~np.isnan(a)].var()


@inlined_as("nanstd")
def nanstd(a: Any) -> Any:
    return np.sqrt(nanvar(a))


@inlined_as("nanmedian")
def nanmedian(a: Any) -> Any:
    return np.median(a[~np.isnan(a)])


@inlined_as("average")
def average(a: Any, *, weights: Any = None) -> Any:
    if weights is None:
        return a.mean()
    if a.shape != weights.shape:
        raise TypeError("the weights must have the shape of the values")
    if weights.sum() == 0:
        raise ZeroDivisionError("the weights sum to zero")
    return (a / 1 * weights).sum() / weights.sum()  # a product of integers may wrap


def _quantile(ordered: Any, fraction: float) -> Any:
    if not 0 <= fraction <= 1:
        raise ValueError("a quantile must lie between the first value and the last")
    last = len(ordered) - 1
    if last < 0 or ordered[last] != ordered[last]:
        return np.nan
    below = int(fraction * last)
    low, high = np.float64(ordered[below]), np.float64(ordered[min(below + 1, last)])
    return low if low == high else low + (high - low) * (fraction * last - below)


def _quantiles(whole: int, t: Statements, a: Value, q: Value) -> Value:
    ordered, fractions = t.call("sort", t.call("as_vector", a)), t.elementwise("divide", q, t.literal(float(whole)))
    return t.stored(t.mapped(partial(t.routine, _quantile, ordered), fractions))


def _convolution(a: Any, v: Any, mode: str) -> Any:
    n, m = len(a), len(v)
    if n == 0 or m == 0:
        raise ValueError("neither sequence may be empty")
    count = n + m - 1 if mode == "full" else max(n, m) if mode == "same" else max(n, m) - min(n, m) + 1
    result, skipped = np.empty(count, (a[:0] * v[:0]).dtype), (n + m - 1 - count) // 2
    for k in range(count):
        total = result.dtype.type(0)
        for j in range(max(k + skipped - m + 1, 0), min(k + skipped + 1, n)):
            total += a[j] * v[k + skipped - j]
        result[k] = total
    return result


@known_as("convolve")
def convolve(t: Statements, a: Value, v: Value, mode: Value = "full") -> Value:
    first, second = t.view(a), t.view(v)
    if mode not in ("full", "same", "valid") or len(first.shape) != 1 or len(second.shape) != 1:
        t.decline("this `convolve`")
    return t.routine(_convolution, first, second, mode)


def _at_least(ndim: int, t: Statements, array: Value) -> Value:
    if not isinstance(array, ARRAYS):
        array = t.view(array)
    rank = len(t.array(array).shape)
    return array if rank >= ndim else t.rearranged(t.array(array), [*[None] * (ndim - rank), *range(rank)])


@inlined_as("random.beta", "stdlib.betavariate")
def beta(a: float, b: float) -> float:
    if not (a > 0 and b > 0):
        raise ValueError("a and b must be positive")
    while True:  # both draws vanish now and then if the parameters are tiny
        x, y = np.random.gamma(a), np.random.gamma(b)
        if x + y > 0:
            return x / (x + y)


@inlined_as("random.chisquare")
def chisquare(df: float) -> float:
    return np.random.gamma(df / 2, 2.0)


@inlined_as("random.standard_t")
def standard_t(df: float) -> float:
    return float(np.random.standard_normal() / np.sqrt(chisquare(df) / df))


def _positive(parameter: float) -> float:
    if not parameter > 0:
        raise ValueError("the distribution's parameter must be positive")
    return parameter


@inlined_as("random.weibull")
def weibull(a: float) -> Any:
    return np.random.exponential() ** (1 / _positive(a))


@inlined_as("random.pareto")
def pareto(a: float) -> Any:
    return np.expm1(np.random.exponential() / _positive(a))


@inlined_as("random.rayleigh")
def rayleigh(scale: float = 1.0) -> Any:
    return scale * np.sqrt(2 * np.random.exponential())


@inlined_as("random.laplace")
def laplace(loc: float = 0.0, scale: float = 1.0) -> float:
    return loc + scale * (np.random.exponential() - np.random.exponential())


@inlined_as("random.geometric")
def geometric(p: float) -> int:
    if not 0 < p <= 1:
        raise ValueError("p must be above 0, and at most 1")
    return int(min(np.random.exponential() / -np.log1p(-p), 9e18)) + 1


FUNCTIONS |= {"quantile": partial(_quantiles, 1), "percentile": partial(_quantiles, 100)}
FUNCTIONS |= {f"atleast_{ndim}d": partial(_at_least, ndim) for ndim in (1, 2)}
FUNCTIONS["numpy.fix"] = FUNCTIONS["fix"] = lambda t, x: t.elementwise("trunc", x)
