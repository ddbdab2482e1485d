"""Eigenvalues and eigenvectors."""

from typing import NamedTuple

import numpy as np

from clarray._core.array import Array
from clarray._core.interop.host import run_on_host
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import empty
from clarray._numpy.elementwise import where
from clarray.linalg._inputs import check_square, working_type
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
    """Eigenvalues and eigenvectors of general matrices. This is a host fallback."""
    return EigResult(*run_on_host(np.linalg.eig, "numpy.linalg.eig", (a,), {}))


def eigvals(a: ArrayLike) -> Array:
    """Eigenvalues of general matrices. This is a host fallback."""
    values: Array = run_on_host(np.linalg.eigvals, "numpy.linalg.eigvals", (a,), {})
    return values


def _hermitian_spectrum(a: ArrayLike, triangle: str, vectors: bool) -> list[Array]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    node = node_of(a)
    check_square(node)
    shape, dtype = node.shape, working_type(node)
    if 0 in shape:
        return [empty(shape[:-1], dtypes.real_part(dtype)), empty(shape, dtype)]
    matrix = Array(graph.cast(node, dtype))
    rows, columns = (Array(graph.positions(shape, axis)) for axis in (-2, -1))
    is_given = rows > columns if triangle.upper() == "L" else rows < columns
    full = where(is_given, matrix, matrix.mT.conj())
    if dtype.kind == "c":
        full = where(rows == columns, matrix.real, full)
    return decompose(Eigh(vectors), *scaled(full), "Eigenvalues did not converge")
