"""Level 2."""

from typing import Any

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike
from clarray._numpy.contractions import outer
from clarray._numpy.creation import asarray, zeros
from clarray._numpy.elementwise import where
from clarray.blas._arguments import (
    combined,
    completed,
    delivered,
    elements,
    flag,
    in_triangle,
    matrix,
    operands,
    span,
    square,
    triangular,
    turned,
    updated_triangle,
    with_elements,
)
from clarray.blas._matrices import trsm

__all__ = ["gemv", "ger", "gerc", "geru", "hemv", "her", "her2", "symv", "syr", "syr2", "trmv", "trsv"]


def gemv(
    alpha: Any, a: ArrayLike, x: ArrayLike, beta: Any = 0.0, y: ArrayLike = None, offx: int = 0, incx: int = 1,
    offy: int = 0, incy: int = 1, trans: int = 0, overwrite_y: int = 0,
) -> Array:  # fmt: skip
    """`alpha * a @ x + beta * y`."""
    alpha, beta, left, xs, ys = operands(alpha, beta, a, x, y)
    left = turned(left, trans)
    m, n = left.shape
    if ys is None:
        ys, beta = zeros(max(offy + (m - 1) * abs(incy) + 1, 0), left.dtype), 0
    at = span(ys, m, offy, incy)
    values = combined(alpha, left @ elements(xs, n, offx, incx), beta, ys[at])
    return delivered(with_elements(ys, at, values), y, overwrite_y)


def symv(
    alpha: Any, a: ArrayLike, x: ArrayLike, beta: Any = 0.0, y: ArrayLike = None, offx: int = 0, incx: int = 1,
    offy: int = 0, incy: int = 1, lower: int = 0, overwrite_y: int = 0,
) -> Array:  # fmt: skip
    """`gemv` for a symmetric matrix, given by one triangle."""
    full = completed(asarray(a), lower, hermitian=False)
    return gemv(alpha, full, x, beta, y, offx, incx, offy, incy, 0, overwrite_y)


def hemv(
    alpha: Any, a: ArrayLike, x: ArrayLike, beta: Any = 0.0, y: ArrayLike = None, offx: int = 0, incx: int = 1,
    offy: int = 0, incy: int = 1, lower: int = 0, overwrite_y: int = 0,
) -> Array:  # fmt: skip
    """`gemv` for a Hermitian matrix, given by one triangle."""
    full = completed(asarray(a), lower, hermitian=True)
    return gemv(alpha, full, x, beta, y, offx, incx, offy, incy, 0, overwrite_y)


def geru(
    alpha: Any, x: ArrayLike, y: ArrayLike, incx: int = 1, incy: int = 1, a: ArrayLike = None, overwrite_x: int = 1,
    overwrite_y: int = 1, overwrite_a: int = 0,
) -> Array:  # fmt: skip
    """`alpha * outer(x, y) + a`. The vectors are never overwritten."""
    alpha, xs, ys, old = operands(alpha, x, y, a)
    product = outer(elements(xs, None, 0, incx), elements(ys, None, 0, incy))
    return delivered(_added(alpha, product, old), a, overwrite_a)


def gerc(
    alpha: Any, x: ArrayLike, y: ArrayLike, incx: int = 1, incy: int = 1, a: ArrayLike = None, overwrite_x: int = 1,
    overwrite_y: int = 1, overwrite_a: int = 0,
) -> Array:  # fmt: skip
    """`alpha * outer(x, conj(y)) + a`. The vectors are never overwritten."""
    return geru(alpha, x, asarray(y).conj(), incx, incy, a, overwrite_x, overwrite_y, overwrite_a)


ger = gerc  # as `scipy.linalg.get_blas_funcs` has it


def _plus(update: Array, old: Array | None) -> Array:
    return update if old is None else update + matrix(old, update.shape)


def _added(alpha: Any, product: Array, old: Array | None) -> Array:
    return _plus(combined(alpha, product), old)


def _all_from(vector: Array, n: int | None, offset: int, step: int) -> Array:
    return elements(vector, len(vector[offset :: abs(step)]) if n is None else n, offset, step)


def syr(
    alpha: Any, x: ArrayLike, lower: int = 0, incx: int = 1, offx: int = 0, n: int | None = None, a: ArrayLike = None,
    overwrite_a: int = 0,
) -> Array:  # fmt: skip
    """`alpha * outer(x, x) + a`, in one triangle."""
    alpha, xs, old = operands(alpha, x, a)
    xs = _all_from(xs, n, offx, incx)
    return delivered(updated_triangle(_added(alpha, outer(xs, xs), old), old, lower, False), a, overwrite_a)


def her(
    alpha: Any, x: ArrayLike, lower: int = 0, incx: int = 1, offx: int = 0, n: int | None = None, a: ArrayLike = None,
    overwrite_a: int = 0,
) -> Array:  # fmt: skip
    """`alpha.real * outer(x, conj(x)) + a`, in one triangle."""
    alpha, xs, old = operands(alpha, x, a)
    xs = _all_from(xs, n, offx, incx)
    new = _added(alpha.real, outer(xs, xs.conj()), old)
    return delivered(updated_triangle(new, old, lower, True), a, overwrite_a)


def syr2(
    alpha: Any, x: ArrayLike, y: ArrayLike, lower: int = 0, incx: int = 1, offx: int = 0, incy: int = 1, offy: int = 0,
    n: int | None = None, a: ArrayLike = None, overwrite_a: int = 0,
) -> Array:  # fmt: skip
    """`alpha * (outer(x, y) + outer(y, x)) + a`, in one triangle."""
    alpha, xs, ys, old = operands(alpha, x, y, a)
    product = outer(*_pair(xs, ys, n, offx, incx, offy, incy))
    return delivered(updated_triangle(_added(alpha, product + product.T, old), old, lower, False), a, overwrite_a)


def her2(
    alpha: Any, x: ArrayLike, y: ArrayLike, lower: int = 0, incx: int = 1, offx: int = 0, incy: int = 1, offy: int = 0,
    n: int | None = None, a: ArrayLike = None, overwrite_a: int = 0,
) -> Array:  # fmt: skip
    """`alpha * outer(x, conj(y))`, plus its conjugate transpose, plus `a`, in one triangle."""
    alpha, xs, ys, old = operands(alpha, x, y, a)
    xs, ys = _pair(xs, ys, n, offx, incx, offy, incy)
    half = combined(alpha, outer(xs, ys.conj()))
    return delivered(updated_triangle(_plus(half + turned(half, 2), old), old, lower, True), a, overwrite_a)


def _pair(x: Array, y: Array, n: int | None, offx: int, incx: int, offy: int, incy: int) -> tuple[Array, Array]:
    n = min(len(_all_from(x, n, offx, incx)), len(_all_from(y, n, offy, incy)))
    return elements(x, n, offx, incx), elements(y, n, offy, incy)


def trmv(
    a: ArrayLike, x: ArrayLike, offx: int = 0, incx: int = 1, lower: int = 0, trans: int = 0, diag: int = 0,
    overwrite_x: int = 0,
) -> Array:  # fmt: skip
    """`a @ x` for a triangular matrix. With `diag` its diagonal counts as ones."""
    left, xs = operands(a, x)
    at = span(xs, len(square(left)), offx, incx)
    terms = turned(triangular(left, lower, diag), trans) * xs[at]
    # Terms are left out, since a zero would not cancel an infinity in x.
    values = where(in_triangle(len(left), flag("lower", lower) != bool(trans)), terms, 0).sum(axis=1)
    return delivered(with_elements(xs, at, values), x, overwrite_x)


def trsv(
    a: ArrayLike, x: ArrayLike, incx: int = 1, offx: int = 0, lower: int = 0, trans: int = 0, diag: int = 0,
    overwrite_x: int = 0,
) -> Array:  # fmt: skip
    """The solution of `a @ solution == x` for a triangular matrix. Nothing checks that it is regular."""
    left, xs = operands(a, x)
    at = span(xs, len(square(left)), offx, incx)
    values = trsm(1, left, xs[at][:, None], 0, lower, trans, diag)[:, 0]
    return delivered(with_elements(xs, at, values), x, overwrite_x)
