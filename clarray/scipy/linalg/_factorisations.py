"""LU, Cholesky, QR and the singular value decomposition, with SciPy's arguments and results."""

from typing import Any

from clarray import linalg
from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import eye, zeros
from clarray._numpy.matrices import tril
from clarray.linalg._lu import packed_factors
from clarray.linalg._qr import householder, upper_triangle
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import INT32
from clarray.ops.ir.structure import mark_triangular
from clarray.ops.linalg.solves import unexchanged
from clarray.scipy.linalg._inputs import in_scipy, matrices, operands

__all__ = ["cho_factor", "cho_solve", "cholesky", "lu", "qr", "svd", "svdvals"]


def lu(
    a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True, p_indices: bool = False
) -> tuple[Array, ...]:
    """A permutation P, a unit lower triangular L and an upper triangular U, with `P @ L @ U == a`, over stacks.

    With `permute_l` the results are `P @ L` and U. With `p_indices`, P is given as the p for which `L[p] @ U == a`.
    """
    matrix = matrices(a, check_finite, "The input array must be at least two-dimensional")
    (*stack, m, n), dtype = matrix.shape, matrix.dtype
    packed, pivots = packed_factors(node_of(matrix))
    below = tril(Array(packed)[..., : min(m, n)], -1) + eye(m, min(m, n), dtype=dtype)
    lower, upper = mark_triangular(node_of(below), lower=True), Array(upper_triangle(packed, min(m, n)))
    if permute_l:
        return Array(unexchanged(lower, pivots) if lower.size else lower), upper
    if matrix.size:
        numbers = graph.broadcast(graph.cast(graph.positions((m, 1), 0), INT32), (*stack, m, 1))
        rows = Array(unexchanged(numbers, pivots))
    else:
        rows = zeros((*stack, 0, 1), INT32)
    if p_indices:
        return rows[..., 0], Array(lower), upper
    return (rows == Array(graph.iota(rows.shape[-2]))).astype(dtypes.real_part(dtype)), Array(lower), upper


def cholesky(a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The upper triangular U with `U.conj().T @ U == a`, or its conjugate transpose if `lower`, over stacks.

    Only that triangle of `a` is read. One that is not positive definite raises `LinAlgError` here.
    """
    return cho_factor(a, lower, check_finite=check_finite)[0]


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The factor that `cholesky` gives, and `lower`, for `cho_solve`. The other triangle is zero."""
    (matrix,) = operands(a, check_finite=False)
    return linalg.cho_factor(matrix, lower, check_finite=check_finite)


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """The x for which `a @ x == b`, given `cho_factor(a)`, over stacks that broadcast."""
    c, lower = c_and_lower
    factor, right = operands(c, b, check_finite=False)
    return linalg.cho_solve((factor, lower), right, check_finite=check_finite)


def qr(
    a: ArrayLike,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Any, ...]:
    """Q with orthonormal columns and an upper triangular R, with `Q @ R == a`, over stacks. Signs are LAPACK's.

    Q is square unless `mode` is "economic". "r" gives `(R,)`, and "raw" the reflectors and their factors in Q's place.
    `pivoting` is a host fallback, and `lwork` is not needed.
    """
    if mode not in ("full", "qr", "r", "economic", "raw"):
        raise ValueError("Mode argument should be one of ['full', 'r', 'economic', 'raw']")
    if pivoting:
        return tuple(in_scipy("qr", "with pivoting", a, mode=mode, pivoting=True, check_finite=check_finite))
    matrix = matrices(a, check_finite, "expected a 2-D array")
    if mode not in ("r", "raw"):
        return tuple(linalg.qr(matrix, "reduced" if mode == "economic" else "complete"))
    packed, tau = householder(node_of(matrix))
    if mode == "r":
        return (Array(upper_triangle(packed, matrix.shape[-2])),)
    return (Array(packed), Array(tau)), Array(upper_triangle(packed, tau.shape[-1]))


def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """The U, falling s and Vh for which each matrix is `(U * s) @ Vh`, or only s.

    Both of LAPACK's drivers get the same method. The vectors' signs and phases may differ from SciPy's.
    """
    if not isinstance(lapack_driver, str):
        raise TypeError("lapack_driver must be a string")
    if lapack_driver not in ("gesdd", "gesvd"):
        raise ValueError(f'lapack_driver must be "gesdd" or "gesvd", not "{lapack_driver}"')
    matrix = matrices(a, check_finite)
    return tuple(linalg.svd(matrix, full_matrices)) if compute_uv else linalg.svdvals(matrix)


def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The falling singular values of each matrix."""
    return linalg.svdvals(matrices(a, check_finite))
