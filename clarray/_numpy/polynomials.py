"""Polynomials as coefficients, the highest power first."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import poly1d

from clarray._core.array import Array
from clarray._core.interop.device import follows
from clarray._core.values.operands import ArrayLike
from clarray._numpy import ufuncs
from clarray._numpy.conversions import as_result
from clarray._numpy.creation import arange, asarray, ones, zeros, zeros_like
from clarray._numpy.editing import trim_zeros
from clarray._numpy.joining import concatenate
from clarray._numpy.logic import array_equal
from clarray._numpy.matrices import vander
from clarray._numpy.padding import pad
from clarray._numpy.reductions import squared_magnitude
from clarray._numpy.signals import convolve
from clarray._numpy.sorting import sort
from clarray._numpy.views import atleast_1d, broadcast_to
from clarray.backends.support import errors
from clarray.linalg._eigen import eigvals
from clarray.linalg._least_squares import lstsq
from clarray.linalg._solve import inv

__all__ = ["poly", "poly1d", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval"]

_NEGLIGIBLE_REMAINDER = 1e-8


def _coefficients(p: ArrayLike) -> Array:
    return atleast_1d(p.coeffs if isinstance(p, poly1d) else p)  # type: ignore[no-any-return]


def _keeps_poly1d(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's `poly1d` holds either kind of array. Whoever passes one gets one back."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if not any(isinstance(each, poly1d) for each in (*args, *kwargs.values())):
            return result
        return tuple(map(poly1d, result)) if isinstance(result, tuple) else poly1d(result)

    return wrapper


def polyval(p: ArrayLike, x: ArrayLike) -> Any:
    """The value at `x` of the polynomial with the coefficients `p`, the highest power first.

    It uses Horner's rule, whose steps fuse.
    """
    p = p.coeffs if isinstance(p, poly1d) else p
    coefficients = p if isinstance(p, Array) else np.asarray(p)
    if isinstance(x, poly1d):
        return functools.reduce(lambda total, term: polyadd(total * x, term), coefficients, poly1d(0))
    x = asarray(x)
    total = as_result(zeros_like(x))
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Array]:
    both = [_coefficients(each) for each in (a1, a2)]
    return [pad(each, {0: (max(map(len, both)) - len(each), 0)}) for each in both]


@_keeps_poly1d
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The coefficients of the sum of two polynomials."""
    return ufuncs.add(*_aligned(a1, a2))


@_keeps_poly1d
def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The coefficients of the first polynomial less the second."""
    return ufuncs.subtract(*_aligned(a1, a2))


@_keeps_poly1d
def polymul(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The coefficients of the product of two polynomials."""
    trimmed = [trim_zeros(_coefficients(each), "f") for each in (a1, a2)]
    return convolve(*(each if each.size else zeros(1, each.dtype) for each in trimmed))  # type: ignore[arg-type]


@_keeps_poly1d
def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Array, Array]:
    """The coefficients of the quotient and of the remainder when `u` is divided by `v`."""
    dividend, divisor = _coefficients(u) + 0.0, _coefficients(v) + 0.0
    rest = dividend.astype(np.promote_types(dividend.dtype, divisor.dtype))
    scale, quotient = 1.0 / divisor[0], zeros(max(len(rest) - len(divisor) + 1, 1), rest.dtype)
    for index in range(len(rest) - len(divisor) + 1):
        quotient[index] = factor = scale * rest[index]
        rest[index : index + len(divisor)] -= factor * divisor
    length = len(trim_zeros(~(abs(rest) <= _NEGLIGIBLE_REMAINDER), "f"))
    return quotient, rest[-max(length, 1) :]


@_keeps_poly1d
def polyder(p: ArrayLike, m: int = 1) -> Array:
    """The coefficients of a polynomial's `m`-th derivative."""
    if (m := int(m)) < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    result = _coefficients(p)
    for _ in range(m):
        result = result[:-1] * arange(len(result) - 1, 0, -1)
    return result


@_keeps_poly1d
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike = None) -> Array:
    """The coefficients of a polynomial integrated `m` times, with the constants `k`."""
    if (m := int(m)) < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    result, constants = _coefficients(p), atleast_1d(0.0 if k is None else k)
    if len(constants) == 1:
        constants = broadcast_to(constants, m)
    if len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for index in range(m):
        result = concatenate((result / arange(len(result), 0, -1), constants[index : index + 1]))
    return result


def poly(seq_of_zeros: ArrayLike) -> Any:
    """The coefficients of the polynomial with these roots, or with a square matrix's eigenvalues as its roots.

    The eigenvalues of a matrix are a host fallback.
    """
    roots = atleast_1d(seq_of_zeros)
    if roots.ndim == 2 and roots.shape[0] == roots.shape[1] != 0:
        roots = eigvals(roots)
    elif roots.ndim != 1:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    if not roots.size:
        return 1.0
    roots = roots.astype(np.mintypecode(roots.dtype.char))
    result = ones(1, roots.dtype)
    for root in roots:
        result = pad(result, (0, 1)) - root * pad(result, (1, 0))
    if roots.dtype.kind == "c" and array_equal(sort(roots), sort(roots.conj())):
        return result.real.copy()
    return result


@follows
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike = None,
    cov: bool | str = False,
) -> Any:
    """The coefficients of the polynomial of degree `deg` that fits the points with the least squared error.

    The fit is computed at the call, by `linalg.lstsq`.
    """
    x, y, count = asarray(x) + 0.0, asarray(y) + 0.0, int(deg) + 1
    if count < 1:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size:
        raise TypeError("expected a non-empty 1D vector for x")
    if y.ndim not in (1, 2):
        raise TypeError("expected 1D or 2D array for y")
    if len(x) != len(y):
        raise TypeError("expected x and y to have same length")
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    basis = vander(x, count)
    if w is not None:
        if (weights := asarray(w) + 0.0).shape != x.shape:
            raise TypeError("expected a 1-d array for weights, of the length of y")
        basis, y = basis * weights[:, None], asarray((y.T * weights).T, y.dtype)
    scale = ufuncs.sqrt(squared_magnitude(basis).sum(0))  # columns of one length are better conditioned
    basis = basis / scale
    solution, residuals, rank, singular_values = lstsq(basis, y, rcond)
    solution = (solution.T / scale).T
    if full:
        return solution, residuals, rank, singular_values, rcond
    if rank != count:
        errors.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning)
    if not cov:
        return solution
    if cov != "unscaled" and len(x) <= count:
        raise ValueError("the number of data points must exceed order to scale the covariance matrix")
    spread = inv(basis.T @ basis) / (scale[:, None] * scale)
    spread = spread if y.ndim == 1 else spread[:, :, None]
    return solution, spread if cov == "unscaled" else spread * (residuals / (len(x) - count))
