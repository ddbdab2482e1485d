"""Singular values, and what follows from them."""

from typing import Any, NamedTuple

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import ufuncs
from clarray._numpy.creation import empty, eye
from clarray._numpy.elementwise import where
from clarray._numpy.matrices import tril
from clarray._numpy.reductions import count_nonzero
from clarray._numpy.selecting import take_along_axis
from clarray._numpy.sorting import argsort, sort
from clarray._numpy.views import broadcast_to
from clarray.linalg._eigen import eigh, eigvalsh
from clarray.linalg._inputs import check_matrices, check_square, working_type
from clarray.linalg._precision import needs_double, significant, standard_rtol, widened
from clarray.linalg._qr import qr
from clarray.linalg._spectrum import decompose, scaled
from clarray.ops.ir import dtypes, graph
from clarray.ops.linalg.spectral import Svd

__all__ = ["matrix_rank", "pinv", "svd", "svdvals"]

_FAILURE = "SVD did not converge"
_NOT_GIVEN: Any = object()


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """The U, falling S and Vh for which each matrix is `(U * S) @ Vh`, or only S.

    They are computed now, so a NaN or an infinity raises `LinAlgError` here. The vectors' signs and phases may differ
    from NumPy's, and single precision is not converted to double.
    """
    if not compute_uv:
        return sort(abs(eigvalsh(a)))[..., ::-1] if hermitian else svdvals(a)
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
        return empty((*stack, n), dtypes.real_part(matrix.dtype))
    matrix, scale = scaled(matrix)
    square = matrix if m == n else qr(matrix, mode="r")
    return decompose(Svd(vectors=False), square, scale, _FAILURE)[0]


def pinv(a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = _NOT_GIVEN) -> Array:
    """The pseudo-inverse. Singular values of at most `rcond` (or `rtol`) times the largest count as zero.

    The default is NumPy's 1e-15. Values that are only rounding errors count as zero too, unless the cut-off is 0.
    Single precision is worked again in double, if the device has it, where a singular value is too small to trust.
    """
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    matrix = _matrices(a)
    if not matrix.size:
        return empty(matrix.mT.shape, matrix.dtype)
    if rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else standard_rtol(matrix) if rtol is None else rtol
    if hermitian:  # only the lower triangle counts
        check_square(matrix._read())
        matrix = tril(matrix) + _conjugate(tril(matrix, -1)).mT
    return _pseudo_inverse(matrix, rcond, hermitian)


def _pseudo_inverse(matrix: Array, rcond: ArrayLike, hermitian: bool) -> Array:
    if hermitian:
        s, u = eigh(matrix)
        vh = _conjugate(u).mT
    else:
        u, s, vh = svd(matrix, full_matrices=False)
    sizes = abs(s)
    cutoff = _per_matrix(rcond, s) * sizes.max(-1, keepdims=True)
    if needs_double(matrix, sizes, cutoff):
        del u, vh
        return _pseudo_inverse(widened(matrix), rcond, hermitian).astype(matrix.dtype)
    v, uh = _conjugate(vh).mT, _conjugate(u).mT
    is_kept = significant(matrix, sizes, cutoff)
    if dtypes.is_double(s.dtype):
        # A value that the decomposition's rounding made up is missing from u* A v. Those of badly scaled data are not.
        measured = abs(((uh @ matrix) * v.mT).sum(-1))
        is_kept &= (cutoff == 0) | (measured > sizes / 2)
    return v @ (where(is_kept, 1 / s, 0)[..., None] * uh)


def matrix_rank(A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None) -> Array:
    """How many singular values exceed `tol`, or `rtol` times the largest.

    Single precision is worked again in double, if the device has it, where rounding errors could exceed that.
    """
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    matrix = Array(node_of(A))
    if matrix.ndim < 2:
        return Array(node_of(matrix.any(), np.dtype(np.intp)))
    matrix = _matrices(matrix)
    return _rank(matrix, tol, standard_rtol(matrix) if rtol is None else rtol, hermitian)


def _rank(matrix: Array, tol: ArrayLike, rtol: ArrayLike, hermitian: bool) -> Array:
    s = abs(eigvalsh(matrix)) if hermitian else svdvals(matrix)
    cutoff = _per_matrix(rtol, s) * s.max(-1, keepdims=True, initial=0) if tol is None else _per_matrix(tol, s)
    if needs_double(matrix, s, cutoff):
        return _rank(widened(matrix), tol, rtol, hermitian)
    return count_nonzero(significant(matrix, s, cutoff), -1)


def _matrices(a: ArrayLike) -> Array:
    node = node_of(a)
    check_matrices(node)
    return Array(graph.cast(node, working_type(node)))


def _conjugate(a: Array) -> Array:
    return ufuncs.conj(a) if a.dtype.kind == "c" else a


def _per_matrix(threshold: ArrayLike, values: Array) -> Array:
    """In the values' type, so that float32 work needs no float64."""
    return Array(node_of(threshold, values.dtype))[..., None]


def _of_tall(matrix: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    """U, S and V. QR leaves a square matrix to decompose."""
    *stack, m, n = matrix.shape
    dtype, width = matrix.dtype, m if full_matrices else n
    if not matrix.size:
        u = broadcast_to(eye(m, width, dtype=dtype), (*stack, m, width)).copy()
        return u, empty((*stack, n), dtypes.real_part(dtype)), empty((*stack, n, n), dtype)
    matrix, scale = scaled(matrix)
    if m == n:
        s, u, v = decompose(Svd(vectors=True), matrix, scale, _FAILURE)
        return u, s, v
    q, r = qr(matrix, mode="complete" if full_matrices else "reduced")
    s, u, v = decompose(Svd(vectors=True), r[..., :n, :], scale, _FAILURE)
    q[..., :n] = q[..., :n] @ u
    return q, s, v


def _from_eigenvectors(a: ArrayLike) -> SVDResult:
    values, vectors = eigh(a)
    order = argsort(abs(values))[..., ::-1]
    values = take_along_axis(values, order, -1)
    u = take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), _conjugate(where(values[..., None, :] < 0, -u, u)).mT)
