"""Eigenvalues and eigenvectors."""

from typing import NamedTuple

import numpy as np

from clarray._core.array import Array
from clarray._core.interop.host import run_on_host
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import empty
from clarray._numpy.elementwise import where
from clarray.linalg._eigenvectors import eigensystem
from clarray.linalg._inputs import check_square, working_type
from clarray.linalg._precision import widest_type
from clarray.linalg._schur import suits_the_device
from clarray.linalg._spectrum import decompose, scaled
from clarray.ops.ir import dtypes, graph
from clarray.ops.linalg.spectral import Eigh

__all__ = ["eig", "eigh", "eigvals", "eigvalsh"]


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """Rising eigenvalues, and eigenvectors as columns, of Hermitian matrices given by one triangle.

    They are computed now, so a NaN or an infinity in that triangle raises `LinAlgError` here. The vectors' signs and
    phases may differ from NumPy's, and single precision is not converted to double.
    """
    return EighResult(*_hermitian_spectrum(a, UPLO, vectors=True))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`, for less work."""
    return _hermitian_spectrum(a, UPLO, vectors=False)[0]


def eig(a: ArrayLike) -> EigResult:
    """Eigenvalues, and eigenvectors of length 1 as columns, of general matrices. They are computed now.

    The QR iteration is a host fallback, and so is all work on matrices of order below 128. The vectors' signs may
    differ from NumPy's.
    """
    if (results := _general_spectrum(a, "numpy.linalg.eig", vectors=True)) is None:
        results = run_on_host(np.linalg.eig, "numpy.linalg.eig", (a,), {})
    return EigResult(*results)


def eigvals(a: ArrayLike) -> Array:
    """The eigenvalues of `eig`, for less work. The QR iteration is a host fallback."""
    if (results := _general_spectrum(a, "numpy.linalg.eigvals", vectors=False)) is None:
        results = [run_on_host(np.linalg.eigvals, "numpy.linalg.eigvals", (a,), {})]
    return results[0]


def _general_spectrum(a: ArrayLike, name: str, vectors: bool) -> list[Array] | None:
    """NumPy's results, worked in double precision as NumPy's are. None if the host must do it all."""
    if not suits_the_device(a):
        return None
    node = node_of(a)
    dtype = working_type(node)
    results = eigensystem(Array(graph.cast(node, widest_type(dtype, node))), name, left=False, right=vectors)
    if results is None:
        return None
    # Whether real eigenvalues come as complex numbers depends on NumPy's release.
    if results[0].dtype.kind == "c" or np.linalg.eigvals(np.ones((1, 1))).dtype.kind == "c":
        dtype = np.result_type(dtype, np.complex64)
    return [each.astype(dtype, copy=False) for each in results]


def _hermitian_spectrum(a: ArrayLike, triangle: str, vectors: bool) -> list[Array]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    node = node_of(a)
    check_square(node)
    shape, dtype = node.shape, working_type(node)
    if 0 in shape:
        return [empty(shape[:-1], dtypes.real_part(dtype)), empty(shape, dtype)]
    full = mirrored(Array(graph.cast(node, dtype)), lower=triangle.upper() == "L")
    return decompose(Eigh(vectors), *scaled(full), "Eigenvalues did not converge")


def mirrored(matrix: Array, lower: bool, is_hermitian: bool = True) -> Array:
    """The Hermitian, or else symmetric, matrices that have this triangle."""
    rows, columns = (Array(graph.positions(matrix.shape, axis)) for axis in (-2, -1))
    full = where(rows > columns if lower else rows < columns, matrix, matrix.mT.conj() if is_hermitian else matrix.mT)
    return where(rows == columns, matrix.real, full) if is_hermitian and matrix.dtype.kind == "c" else full
