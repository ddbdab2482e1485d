"""Singular values, and what follows from them."""

from typing import Any, NamedTuple

import numpy as np

import clarray
from clarray._core.array import Array
from clarray._core.operands import ArrayLike, node_of
from clarray.linalg._eigen import eigh, eigvalsh
from clarray.linalg._inputs import check_matrices, working_type
from clarray.linalg._spectrum import decompose, scaled
from clarray.ops import dtypes, graph
from clarray.ops.spectral import Svd

__all__ = ["matrix_rank", "pinv", "svd", "svdvals"]

_FAILURE = "SVD did not converge"
_NOT_GIVEN: Any = object()


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """The U, falling S and Vh for which each matrix is `(U * S) @ Vh`, or only S.

    They are computed now, so a NaN or an infinity raises `LinAlgError` here.
    """
    if not compute_uv:
        return clarray.sort(abs(eigvalsh(a)))[..., ::-1] if hermitian else svdvals(a)
    if hermitian:
        return _from_eigenvectors(a)
    matrix = _matrices(a)
    if matrix.shape[-2] >= matrix.shape[-1]:
        u, s, v = _of_tall(matrix, full_matrices)
        return SVDResult(u, s, _conjugate(v).mT)
    v, s, u = _of_tall(matrix.mT, full_matrices)
    return SVDResult(_conjugate(u), s, v.mT)


def svdvals(x: ArrayLike, /) -> Array:
    """The falling singular values of each matrix."""
    matrix = _matrices(x)
    if matrix.shape[-2] < matrix.shape[-1]:
        matrix = matrix.mT
    *stack, m, n = matrix.shape
    if not matrix.size:
        return clarray.empty((*stack, n), dtypes.real_part(matrix.dtype))
    matrix, scale = scaled(matrix)
    square = matrix if m == n else clarray.linalg.qr(matrix, mode="r")
    return decompose(Svd(vectors=False), square, scale, _FAILURE)[0]


def pinv(a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = _NOT_GIVEN) -> Array:
    """The pseudo-inverse. Singular values of at most `rcond` (or `rtol`) times the largest count as zero."""
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    matrix = _matrices(a)
    if not matrix.size:
        return clarray.empty(matrix.mT.shape, matrix.dtype)
    if rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else _noise(matrix) if rtol is None else rtol
    if hermitian:
        s, u = eigh(matrix)
        vh = _conjugate(u).mT
    else:
        u, s, vh = svd(matrix, full_matrices=False)
    is_kept = abs(s) > _per_matrix(rcond, s) * abs(s).max(-1, keepdims=True)
    return _conjugate(vh).mT @ (clarray.where(is_kept, 1 / s, 0)[..., None] * _conjugate(u).mT)


def matrix_rank(A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None) -> Array:
    """How many singular values exceed `tol`, or `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    matrix = Array(node_of(A))
    if matrix.ndim < 2:
        return Array(node_of(matrix.any(), np.dtype(np.intp)))
    s = abs(eigvalsh(matrix)) if hermitian else svdvals(matrix)
    if tol is not None:
        return clarray.count_nonzero(s > _per_matrix(tol, s), -1)
    ratio = _noise(_matrices(matrix)) if rtol is None else _per_matrix(rtol, s)
    return clarray.count_nonzero(s > s.max(-1, keepdims=True, initial=0) * ratio, -1)


def _matrices(a: ArrayLike) -> Array:
    node = node_of(a)
    check_matrices(node)
    return Array(graph.cast(node, working_type(node)))


def _conjugate(a: Array) -> Array:
    return clarray.conj(a) if a.dtype.kind == "c" else a


def _noise(matrix: Array) -> float:
    return max(matrix.shape[-2:]) * float(np.finfo(matrix.dtype).eps)


def _per_matrix(threshold: ArrayLike, values: Array) -> Array:
    """In the values' type, so that float32 work needs no float64."""
    return Array(node_of(threshold, values.dtype))[..., None]


def _of_tall(matrix: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    """U, S and V. QR leaves a square matrix to decompose."""
    *stack, m, n = matrix.shape
    dtype, width = matrix.dtype, m if full_matrices else n
    if not matrix.size:
        u = clarray.broadcast_to(clarray.eye(m, width, dtype=dtype), (*stack, m, width)).copy()
        return u, clarray.empty((*stack, n), dtypes.real_part(dtype)), clarray.empty((*stack, n, n), dtype)
    matrix, scale = scaled(matrix)
    if m == n:
        s, u, v = decompose(Svd(vectors=True), matrix, scale, _FAILURE)
        return u, s, v
    q, r = clarray.linalg.qr(matrix, mode="complete" if full_matrices else "reduced")
    s, u, v = decompose(Svd(vectors=True), r[..., :n, :], scale, _FAILURE)
    q[..., :n] = q[..., :n] @ u
    return q, s, v


def _from_eigenvectors(a: ArrayLike) -> SVDResult:
    values, vectors = eigh(a)
    order = clarray.argsort(abs(values))[..., ::-1]
    values = clarray.take_along_axis(values, order, -1)
    u = clarray.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), _conjugate(clarray.where(values[..., None, :] < 0, -u, u)).mT)
