"""Level 3."""

from typing import Any

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import asarray
from clarray._numpy.einstein import einsum
from clarray._numpy.elementwise import where
from clarray._numpy.padding import pad
from clarray.blas._arguments import (
    combined,
    completed,
    delivered,
    flag,
    in_triangle,
    matrix,
    operands,
    square,
    triangular,
    turned,
    updated_triangle,
    with_real_diagonal,
)
from clarray.ops.linalg.lu import TriangularSolve
from clarray.ops.linalg.solves import solve_node

__all__ = ["gemm", "hemm", "her2k", "herk", "symm", "syr2k", "syrk", "trmm", "trsm"]

_SMALL_TRIANGLE = 32


def gemm(
    alpha: Any, a: ArrayLike, b: ArrayLike, beta: Any = 0.0, c: ArrayLike = None, trans_a: int = 0, trans_b: int = 0,
    overwrite_c: int = 0,
) -> Array:  # fmt: skip
    """`alpha * a @ b + beta * c`."""
    alpha, beta, left, right, old = operands(alpha, beta, a, b, c)
    product = turned(left, trans_a) @ turned(right, trans_b)
    return delivered(combined(alpha, product, beta, _fitting(old, product)), c, overwrite_c)


def _fitting(c: Array | None, product: Array) -> Array | None:
    return None if c is None else matrix(c, product.shape)


def _on_side(a: Array, b: ArrayLike, side: int) -> tuple[ArrayLike, ArrayLike]:
    return (b, a) if flag("side", side) else (a, b)


def symm(
    alpha: Any, a: ArrayLike, b: ArrayLike, beta: Any = 0.0, c: ArrayLike = None, side: int = 0, lower: int = 0,
    overwrite_c: int = 0,
) -> Array:  # fmt: skip
    """`gemm` for a symmetric `a`, given by one triangle. With `side` it stands on the right."""
    full = completed(asarray(a), lower, hermitian=False)
    return gemm(alpha, *_on_side(full, b, side), beta, c, overwrite_c=overwrite_c)


def hemm(
    alpha: Any, a: ArrayLike, b: ArrayLike, beta: Any = 0.0, c: ArrayLike = None, side: int = 0, lower: int = 0,
    overwrite_c: int = 0,
) -> Array:  # fmt: skip
    """`gemm` for a Hermitian `a`, given by one triangle. With `side` it stands on the right."""
    full = completed(asarray(a), lower, hermitian=True)
    return gemm(alpha, *_on_side(full, b, side), beta, c, overwrite_c=overwrite_c)


def _crossed(a: Array, b: Array, trans: int, hermitian: bool) -> Array:
    """`a @ b.T`, or with `trans` `a.T @ b`, with conjugate transposes if `hermitian`."""
    kind = 2 if hermitian else 1
    if flag("trans", trans, 3) not in (0, kind) and a.dtype.kind == "c":
        raise ValueError(f"trans must be 0 or {kind} for complex matrices, not {trans}")
    matrix(b, matrix(a).shape)
    return turned(a, kind) @ b if trans else a @ turned(b, kind)


def _hermitian_update(alpha: Any, product: Array, beta: Any, c: Array | None, lower: int) -> Array:
    old = None if c is None else with_real_diagonal(matrix(c, product.shape))
    return updated_triangle(combined(alpha, product, beta.real, old), c, lower, hermitian=True)


def syrk(
    alpha: Any, a: ArrayLike, beta: Any = 0.0, c: ArrayLike = None, trans: int = 0, lower: int = 0, overwrite_c: int = 0
) -> Array:
    """`alpha * a @ a.T + beta * c`, in one triangle."""
    alpha, beta, left, old = operands(alpha, beta, a, c)
    product = _crossed(left, left, trans, hermitian=False)
    new = combined(alpha, product, beta, _fitting(old, product))
    return delivered(updated_triangle(new, old, lower, hermitian=False), c, overwrite_c)


def herk(
    alpha: Any, a: ArrayLike, beta: Any = 0.0, c: ArrayLike = None, trans: int = 0, lower: int = 0, overwrite_c: int = 0
) -> Array:
    """`alpha.real * a @ a.conj().T + beta.real * c`, in one triangle."""
    alpha, beta, left, old = operands(alpha, beta, a, c)
    product = _crossed(left, left, trans, hermitian=True)
    return delivered(_hermitian_update(alpha.real, product, beta, old, lower), c, overwrite_c)


def syr2k(
    alpha: Any, a: ArrayLike, b: ArrayLike, beta: Any = 0.0, c: ArrayLike = None, trans: int = 0, lower: int = 0,
    overwrite_c: int = 0,
) -> Array:  # fmt: skip
    """`alpha * (a @ b.T + b @ a.T) + beta * c`, in one triangle."""
    alpha, beta, left, right, old = operands(alpha, beta, a, b, c)
    half = _crossed(left, right, trans, hermitian=False)
    new = combined(alpha, half + half.T, beta, _fitting(old, half))
    return delivered(updated_triangle(new, old, lower, hermitian=False), c, overwrite_c)


def her2k(
    alpha: Any, a: ArrayLike, b: ArrayLike, beta: Any = 0.0, c: ArrayLike = None, trans: int = 0, lower: int = 0,
    overwrite_c: int = 0,
) -> Array:  # fmt: skip
    """`alpha * a @ b.conj().T`, plus its conjugate transpose, plus `beta.real * c`, in one triangle."""
    alpha, beta, left, right, old = operands(alpha, beta, a, b, c)
    half = combined(alpha, _crossed(left, right, trans, hermitian=True))
    return delivered(_hermitian_update(1, half + turned(half, 2), beta, old, lower), c, overwrite_c)


def _acting_from_the_left(
    name: str, a: Array, b: Array, side: int, lower: int, trans_a: int
) -> tuple[Array, Array, bool]:
    """The triangular matrix as it acts on the left, what it acts on, and whether it is then lower.

    On the right, x a is (a.T x.T).T.
    """
    left, right = turned(turned(square(a), trans_a), flag("side", side)), turned(b, side)
    if len(left) != len(right):
        raise ValueError(f"{name}: a of shape {a.shape} does not fit b of shape {b.shape}")
    return left, right, (flag("lower", lower) + bool(trans_a) + side) % 2 == 1


def _triangle_times(a: Array, b: Array, lower: bool) -> Array:
    """`a @ b` with no terms from the other triangle, since a zero would not cancel an infinity in `b`.

    The triangle is a row of small ones, and of squares that double in size and lie beside the diagonal.
    """
    n, m = b.shape
    levels = (max(n - 1, 0) // _SMALL_TRIANGLE).bit_length()
    count, width = 1 << levels, -(-n >> levels)
    padding = (0, count * width - n)
    a, b = pad(a, padding), pad(b, (padding, (0, 0)))

    def diagonal_blocks() -> Array:
        return einsum("iaib->iab", a.reshape(count, width, count, width))

    terms = diagonal_blocks()[..., None] * b.reshape(count, 1, width, m)
    product: Array = where(in_triangle(width, lower)[..., None], terms, 0).sum(axis=2)
    read, written = (0, 1) if lower else (1, 0)
    for _ in range(levels):
        count, half, width = count // 2, width, 2 * width
        squares = diagonal_blocks().reshape(count, 2, half, 2, half)[:, written, :, read]
        product.reshape(count, 2, half, m)[:, written] += squares @ b.reshape(count, 2, half, m)[:, read]
    return product.reshape(width, m)[:n]


def trmm(
    alpha: Any, a: ArrayLike, b: ArrayLike, side: int = 0, lower: int = 0, trans_a: int = 0, diag: int = 0,
    overwrite_b: int = 0,
) -> Array:  # fmt: skip
    """`alpha * a @ b` for a triangular `a`. `side` puts it on the right, and `diag` puts ones on its diagonal."""
    alpha, left, right = operands(alpha, a, b)
    left, right, is_lower = _acting_from_the_left("trmm", triangular(left, lower, diag), right, side, lower, trans_a)
    return delivered(combined(alpha, turned(_triangle_times(left, right, is_lower), side)), b, overwrite_b)


def trsm(
    alpha: Any, a: ArrayLike, b: ArrayLike, side: int = 0, lower: int = 0, trans_a: int = 0, diag: int = 0,
    overwrite_b: int = 0,
) -> Array:  # fmt: skip
    """The x of `a @ x == alpha * b` for a triangular `a`, with `trmm`'s flags. Nothing checks that it is regular."""
    alpha, left, right = operands(alpha, a, b)
    left, right, is_lower = _acting_from_the_left("trsm", left, right, side, lower, trans_a)
    x = Array(solve_node(TriangularSolve(is_lower, flag("diag", diag) == 1), node_of(right), node_of(left)))
    return delivered(combined(alpha, turned(x, side)), b, overwrite_b)
