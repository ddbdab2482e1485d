"""Least squares, pseudo-inverses and norms."""

from typing import Any

import numpy as np

from clarray import blas, linalg
from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, Axes, node_of
from clarray._numpy.conversions import as_result
from clarray._numpy.creation import zeros
from clarray._numpy.elementwise import where
from clarray._numpy.reductions import count_nonzero
from clarray.linalg._inputs import check_finite_values
from clarray.scipy.linalg._inputs import check_square, matrices, one_by_one, operands

__all__ = ["lstsq", "norm", "pinv", "pinvh"]


def lstsq(
    a: ArrayLike,
    b: ArrayLike,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Any, ...]:
    """The shortest x that minimises `norm(b - a @ x)`, the squared residuals, a's rank, and its singular values.

    Singular values up to `cond` times the largest count as zero. Every `lapack_driver` gets the same method, and only
    decides which results are given. The problems of a stack are solved one at a time.
    """
    if lapack_driver not in (None, "gelsd", "gelsy", "gelss"):
        raise ValueError(f'LAPACK driver "{lapack_driver}" is not found')
    matrix, right = operands(a, b, check_finite=check_finite)
    if matrix.ndim < 2 or not right.ndim:
        raise ValueError("Input array a should be 2D, and b 1D or 2D")
    rank_of_b = min(right.ndim, 2)
    if (m := matrix.shape[-2]) != (rows := right.shape[-rank_of_b]):
        raise ValueError(f"Shape mismatch: a and b should have the same number of rows ({m} != {rows}).")
    cutoff = float(np.finfo(matrix.dtype).eps) if cond is None else cond

    def fit(a: Array, b: Array) -> tuple[Any, ...]:
        x, residuals, rank, values = linalg.lstsq(a, b, cutoff)
        if lapack_driver == "gelsy" and a.size:
            return x, zeros(0, x.dtype), int(rank), None
        return x, as_result(residuals[0]) if b.ndim == 1 and residuals.size else residuals, int(rank), values

    return one_by_one(fit, matrix, right, core_ranks=(2, rank_of_b))


def pinv(
    a: ArrayLike,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudo-inverse of each matrix, and its rank if asked.

    Singular values of at most `atol` plus `rtol` times the largest count as zero.
    """
    u, values, vh = linalg.svd(matrices(a, check_finite), full_matrices=False)
    return _inverted(u, values, vh, atol, rtol, return_rank)


def pinvh(
    a: ArrayLike,
    atol: float | None = None,
    rtol: float | None = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """`pinv` for Hermitian matrices that are given by one triangle."""
    check_square(matrix := matrices(a, check_finite))
    values, vectors = linalg.eigh(matrix, "L" if lower else "U")
    return _inverted(vectors, values, vectors.mT.conj(), atol, rtol, return_rank)


def _inverted(u: Array, values: Array, vh: Array, atol: float | None, rtol: float | None, return_rank: bool) -> Any:
    atol = 0.0 if atol is None else float(atol)
    rtol = max(u.shape[-2], vh.shape[-1]) * float(np.finfo(u.dtype).eps) if rtol is None else float(rtol)
    if atol < 0 or rtol < 0:
        raise ValueError("atol and rtol values must be positive.")
    is_kept = abs(values) > atol + rtol * abs(values).max(-1, keepdims=True, initial=0)
    inverse = vh.mT.conj() @ (where(is_kept, 1 / values, 0)[..., None] * u.mT.conj())
    return (inverse, count_nonzero(is_kept, -1)) if return_rank else inverse


def norm(a: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False, check_finite: bool = True) -> Array:
    """A vector norm over one axis, or a matrix norm over two. A whole vector's length never overflows on the way."""
    x = Array(node_of(a))
    if check_finite:
        check_finite_values(node_of(x))
    is_length = x.ndim == 1 and ord in (None, 2) and axis is None and not keepdims
    if is_length and x.size and x.dtype.char in "fdFD":
        return blas.nrm2(x)
    return linalg.norm(x, ord, axis, keepdims)
