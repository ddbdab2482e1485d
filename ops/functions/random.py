"""Random values as elementwise functions of a key and a position, so that no order of evaluation shows.

Each function takes the same steps as its namesake in the kernel library's `random.cl`, which explains them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np

from clarray.ops.functions.special import in_scipy
from clarray.ops.ir.dtypes import FLOAT32, FLOAT64, INT64, DType, HostArray
from clarray.ops.ir.elementwise import TRANSCENDENTAL, Map

UINT64 = np.dtype(np.uint64)
_WORD = 0xFFFFFFFF
_PHILOX_COST = 3 * TRANSCENDENTAL
_REJECTION_COST = 12 * TRANSCENDENTAL


def philox(key: Any, position: Any, attempt: Any = 0) -> tuple[HostArray, HostArray]:
    """The 128 bits for the counter (position, attempt)."""
    key, position, attempt = (np.asarray(each).astype(UINT64) for each in (key, position, attempt))
    k0, k1, c0, c1, c2, c3 = (word for each in (key, position, attempt) for word in (each & _WORD, each >> 32))
    for _ in range(10):
        p0, p1 = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (p1 >> 32) ^ c1 ^ k0, p1 & _WORD, (p0 >> 32) ^ c3 ^ k1, p0 & _WORD
        k0, k1 = (k0 + 0x9E3779B9) & _WORD, (k1 + 0xBB67AE85) & _WORD
    return c1 << 32 | c0, c3 << 32 | c2


def _fraction(bits: HostArray, dtype: DType) -> Any:
    """Strictly between 0 and 1."""
    if dtype == FLOAT32:
        return np.minimum(bits >> 33 | 1, 0x7FFFFF80).astype(dtype) * 2.0**-31
    return (bits >> 11 | 1) * 2.0**-53


def _until_accepted(trial: Callable[..., tuple[Any, Any]], dtype: DType, *operands: HostArray) -> HostArray:
    """Repeat `trial(attempt, *operands)`, which gives values and which of them to keep, on the rest."""
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    flat = [np.broadcast_to(each, shape).ravel() for each in operands]
    result, pending, attempt = np.empty(flat[0].size, dtype), np.arange(flat[0].size), 0
    while pending.size:
        values, accepted = trial(attempt, *(each[pending] for each in flat))
        result[pending[accepted]] = values[accepted]
        pending, attempt = pending[~accepted], attempt + 1
    return result.reshape(shape)


def _high_word(a: Any, b: Any) -> Any:
    middle = (a >> 32) * (b & _WORD) + ((a & _WORD) * (b & _WORD) >> 32)
    return (a >> 32) * (b >> 32) + (middle >> 32) + ((a & _WORD) * (b >> 32) + (middle & _WORD) >> 32)


def _integer_up_to(first: Any, second: Any, largest: Any) -> Any:
    count = largest + 1
    low = first * count
    return np.where(count == 0, first, _high_word(first, count) + (low + _high_word(second, count) < low))


def _gamma_trial(attempt: int, shape: Any, key: Any, position: Any) -> tuple[Any, Any]:
    d = shape - 1 / 3
    radius, angle = (_fraction(bits, shape.dtype) for bits in philox(key, position, 2 * attempt))
    x = np.sqrt(-2 * np.log(radius)) * _cospi(2 * angle)
    step = 1 / (3 * np.sqrt(d)) * x
    u, growth = _fraction(philox(key, position, 2 * attempt + 1)[0], shape.dtype), step * (3 + step * (3 + step))
    accepted = (u < 1 - 0.0331 * (x * x) * (x * x)) | (np.log(u) < x * x / 2 + d * (3 * np.log1p(step) - growth))
    is_finite = np.isfinite(shape)
    return np.where(is_finite, d * (1 + step) ** 3, shape), ~is_finite | (accepted & (step > -1))


def _cospi(x: Any) -> Any:
    """For x from 0 to 2. As a sine of an exact difference, it is accurate near its zeros too."""
    return np.sin(np.pi * (abs(x - 1) - 0.5))


def _log_poisson(k: Any, mean: Any) -> Any:
    excess, r = k - mean, 1 / (k * k)
    series = excess - k * np.log1p(excess / mean) - np.log(2 * np.pi * k) / 2 - (1 / 12 - r * (1 / 360 - r / 1260)) / k
    return np.where(k < 32, k * np.log(mean) - mean - in_scipy("gammaln")(k + 1), series)


def _search(u: Any, probability: Any, a: Any, b: Any, last: Any) -> Any:
    k = np.zeros_like(u)
    going = np.ones(u.shape, bool)
    while (going := going & (u > probability) & (probability > 0) & (k < last)).any():
        u, k = u - probability, k + going
        probability = probability * (a / k - b)
    return k


def _poisson_trial(attempt: int, mean: Any, key: Any, position: Any) -> tuple[Any, Any]:
    first, v = (_fraction(bits, FLOAT64) for bits in philox(key, position, attempt))
    is_small, b = ~(mean >= 10), 0.931 + 2.53 * np.sqrt(mean)
    a, alpha, squeeze = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)
    u = first - 0.5
    edge = 0.5 - abs(u)
    k = np.floor((2 * a / edge + b) * u + mean + 0.43)
    is_under = (k >= 0) & (np.log(v * alpha / (a / (edge * edge) + b)) <= _log_poisson(k, mean))
    searched = _search(first * is_small, np.exp(-mean), mean, 0, np.inf)
    return np.where(is_small, searched, k), is_small | ((edge >= 0.07) & (v <= squeeze)) | is_under


def _binomial_trial(attempt: int, chance: Any, trials: Any, key: Any, position: Any) -> tuple[Any, Any]:
    first, v = (_fraction(bits, FLOAT64) for bits in philox(key, position, attempt))
    p, n = np.minimum(chance, 1 - chance), trials.astype(FLOAT64)
    q, mean = 1 - p, n * p
    is_small, spread = ~(mean >= 10), np.sqrt(mean * q)
    b = 1.15 + 2.53 * spread
    a, alpha, squeeze = -0.0873 + 0.0248 * b + 0.01 * p, (2.83 + 5.1 / b) * spread, 0.92 - 4.2 / b
    u = first - 0.5
    edge = 0.5 - abs(u)
    k = np.floor((2 * a / edge + b) * u + mean + 0.5)
    at_k, at_mode = (_log_poisson(each, mean) + _log_poisson(n - each, n * q) for each in (k, np.floor((n + 1) * p)))
    accepted = ((edge >= 0.07) & (v <= squeeze)) | (np.log(v * alpha / (a / (edge * edge) + b)) <= at_k - at_mode)
    searched = _search(first * is_small, np.exp(n * np.log1p(-p)), (n + 1) * (p / q), p / q, n)
    rare = np.where(is_small, searched, k).astype(INT64)
    return np.where(chance > 0.5, trials - rare, rare), is_small | (accepted & (k >= 0) & (k <= n))


def _by_rejection(label: str, trial: Any, operands: tuple[DType, ...], dtype: DType, code: str) -> Map:
    def function(*values: HostArray) -> HostArray:
        return _until_accepted(trial, dtype, *values)

    return Map(label, function, operands, dtype, code, _REJECTION_COST, "random")


def _from_bits(label: str, function: Callable[..., Any], dtype: DType, code: str, *parameters: DType) -> Map:
    """An operation on a position, a key and parameters. BLOCK stands for the 128 bits of the first two."""

    def on_host(position: HostArray, key: HostArray, *values: HostArray) -> Any:
        return function(*philox(key, position), *values)

    code = code.replace("BLOCK", "philox({1}, {0}, 0)")
    return Map(label, on_host, (INT64, UINT64, *parameters), dtype, code, _PHILOX_COST, "random")


BITS = _from_bits("random bits", lambda first, _: first, UINT64, "BLOCK.first")
INTEGER = _from_bits("random integer", _integer_up_to, UINT64, "integer_up_to({2}, BLOCK)", UINT64)
POISSON = _by_rejection("poisson", _poisson_trial, (FLOAT64, UINT64, INT64), INT64, "poisson({0}, {1}, {2})")
BINOMIAL = _by_rejection(
    "binomial", _binomial_trial, (FLOAT64, INT64, UINT64, INT64), INT64, "binomial({0}, {1}, {2}, {3})"
)


@cache
def uniform(dtype: DType) -> Map:
    """From 0, and below 1."""
    code = "(int)(BLOCK.first >> 40) * 0x1p-24f" if dtype == FLOAT32 else "(long)(BLOCK.first >> 11) * 0x1p-53"
    digits = np.finfo(dtype).nmant + 1
    return _from_bits("uniform", lambda first, _: (first >> (64 - digits)) * 2.0**-digits, dtype, code)


@cache
def open_uniform(dtype: DType, half: Literal["first", "second"]) -> Map:
    """Strictly between 0 and 1. A compiler computes the bits once for both halves."""
    code = f"open_float(BLOCK.{half})" if dtype == FLOAT32 else f"((double)odd_53_bits(BLOCK.{half}) * 0x1p-53)"
    return _from_bits("uniform", lambda *halves: _fraction(halves[half == "second"], dtype), dtype, code)


@cache
def cospi(dtype: DType) -> Map:
    return Map("cospi", _cospi, (dtype,), dtype, "cospi({0})", TRANSCENDENTAL)


@cache
def standard_gamma(dtype: DType) -> Map:
    """For a shape of at least one."""
    return _by_rejection("gamma", _gamma_trial, (dtype, UINT64, INT64), dtype, "standard_gamma_{t}({0}, {1}, {2})")
