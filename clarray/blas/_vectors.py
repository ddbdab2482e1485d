"""Level 1. As in SciPy, `axpy`, `scal` and `swap` change their arguments, and return them."""

from typing import Any

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike
from clarray._numpy import products, reductions, ufuncs
from clarray._numpy.creation import asarray
from clarray._numpy.elementwise import where
from clarray._numpy.reductions import argmax
from clarray.blas._arguments import delivered, elements, is_zero, operands, span, with_elements

__all__ = ["asum", "axpy", "dot", "dotc", "dotu", "iamax", "nrm2", "rot", "scal", "swap"]


def axpy(
    x: ArrayLike, y: ArrayLike, n: int | None = None, a: Any = 1.0, offx: int = 0, incx: int = 1, offy: int = 0,
    incy: int = 1,
) -> Array:  # fmt: skip
    """`y += a * x`."""
    a, xs, ys = operands(a, x, y)
    xs = elements(xs, n, offx, incx)
    at = span(ys, len(xs), offy, incy)
    return delivered(ys if is_zero(a) else with_elements(ys, at, a * xs + ys[at]), y, overwrite=True)


def scal(a: Any, x: ArrayLike, n: int | None = None, offx: int = 0, incx: int = 1) -> Array:
    """`x *= a`."""
    a, xs = operands(a, x)
    at = span(xs, n, offx, incx)
    return delivered(with_elements(xs, at, a * xs[at]), x, overwrite=True)


def swap(
    x: ArrayLike, y: ArrayLike, n: int | None = None, offx: int = 0, incx: int = 1, offy: int = 0, incy: int = 1
) -> tuple[Array, Array]:
    """`x, y = y, x`."""
    xs, ys = operands(x, y)
    in_x = span(xs, n, offx, incx)
    in_y = span(ys, len(xs[in_x]), offy, incy)
    new_x, new_y = with_elements(xs, in_x, ys[in_y]), with_elements(ys, in_y, xs[in_x])
    return delivered(new_x, x, overwrite=True), delivered(new_y, y, overwrite=True)


def rot(
    x: ArrayLike, y: ArrayLike, c: Any, s: Any, n: int | None = None, offx: int = 0, incx: int = 1, offy: int = 0,
    incy: int = 1, overwrite_x: int = 0, overwrite_y: int = 0,
) -> tuple[Array, Array]:  # fmt: skip
    """The plane rotation `c * x + s * y, c * y - conj(s) * x`."""
    c, s, xs, ys = operands(c, s, x, y)
    if n is None:  # SciPy rounds this count up for rotations alone
        n = len(xs[offx :: abs(incx)])
    in_x, in_y = span(xs, n, offx, incx), span(ys, n, offy, incy)
    new_x = with_elements(xs, in_x, c * xs[in_x] + s * ys[in_y])
    new_y = with_elements(ys, in_y, c * ys[in_y] - s.conj() * xs[in_x])
    return delivered(new_x, x, overwrite_x), delivered(new_y, y, overwrite_y)


def dotu(
    x: ArrayLike, y: ArrayLike, n: int | None = None, offx: int = 0, incx: int = 1, offy: int = 0, incy: int = 1
) -> Array:
    """The sum of `x * y`."""
    xs, ys = operands(x, y)
    xs = elements(xs, n, offx, incx)
    return products.dot(xs, elements(ys, len(xs), offy, incy))


def dotc(
    x: ArrayLike, y: ArrayLike, n: int | None = None, offx: int = 0, incx: int = 1, offy: int = 0, incy: int = 1
) -> Array:
    """The sum of `conj(x) * y`."""
    return dotu(asarray(x).conj(), y, n, offx, incx, offy, incy)


dot = dotc  # as `scipy.linalg.get_blas_funcs` has it


def _components(x: ArrayLike, n: int | None, offx: int, incx: int) -> list[Array]:
    """The sizes of the real parts and, if there are any, of the imaginary ones."""
    xs = elements(operands(x)[0], n, offx, incx)
    return [abs(xs.real), abs(xs.imag)] if xs.dtype.kind == "c" else [abs(xs)]


def _total(terms: list[Array]) -> Array:
    return sum(terms[1:], terms[0])


def asum(x: ArrayLike, n: int | None = None, offx: int = 0, incx: int = 1) -> Array:
    """The sum of `abs(x.real) + abs(x.imag)`."""
    return reductions.sum(_total(_components(x, n, offx, incx)))


def iamax(x: ArrayLike, n: int | None = None, offx: int = 0, incx: int = 1) -> Array:
    """The index, from 0, of the first largest `abs(x.real) + abs(x.imag)`."""
    return argmax(_total(_components(x, n, offx, incx)))


def nrm2(x: ArrayLike, n: int | None = None, offx: int = 0, incx: int = 1) -> Array:
    """The Euclidean norm, scaled so that no square overflows or underflows."""
    parts = _components(x, n, offx, incx)
    largest = reductions.max(parts[0] if len(parts) == 1 else ufuncs.maximum(*parts), initial=0)
    scale = where(ufuncs.isfinite(largest) & (largest > 0), largest, 1)
    norm: Array = scale * ufuncs.sqrt(reductions.sum(_total([ufuncs.square(part / scale) for part in parts])))
    return norm
