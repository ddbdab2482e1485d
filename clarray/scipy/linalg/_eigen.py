"""Eigenvalues of Hermitian matrices and pairs, and of general matrices."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarray import linalg
from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import eye, ones_like
from clarray._numpy.joining import stack
from clarray._numpy.selecting import take_along_axis
from clarray.linalg._eigen import mirrored
from clarray.linalg._eigenvectors import eigensystem
from clarray.linalg._hessenberg import reduced
from clarray.linalg._schur import suits_the_device
from clarray.ops.ir import graph
from clarray.ops.linalg.lu import TriangularSolve
from clarray.ops.linalg.solves import solve_node
from clarray.ops.linalg.spectral import DoesNotFit
from clarray.scipy.linalg._inputs import check_square, in_scipy, operands, with_stack

__all__ = ["eig", "eigh", "eigvals", "eigvalsh", "hessenberg"]

_STANDARD_DRIVERS, _GENERAL_DRIVERS = ("ev", "evd", "evr", "evx"), ("gv", "gvd", "gvx")


def eigh(
    a: ArrayLike,
    b: ArrayLike = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
) -> Any:
    """Rising eigenvalues w, and eigenvectors v as columns, of Hermitian matrices given by one triangle.

    With a positive definite `b`, they solve `a @ v == w * b @ v`, or for `type` 2 and 3 `a @ b @ v == w * v` and
    `b @ a @ v == w * v`. A subset costs as much as all, and every `driver` gets the same method. The vectors' signs
    and phases may differ from SciPy's.
    """
    _check_driver(driver, b is not None, subset_by_index is not None or subset_by_value is not None)
    matrix, *metric = operands(a, *([] if b is None else [b]), check_finite=check_finite)
    check_square(matrix, 'expected square "a" matrix')
    _check_subset(matrix.shape[-1], subset_by_index, subset_by_value)
    triangle = "L" if lower else "U"
    if metric:
        factor = _factor_of_metric(metric[0], matrix, lower, type)
        full = mirrored(matrix, lower)
        if type == 1:
            matrix = _left_divided(factor, _left_divided(factor, full).mT.conj())
        else:
            matrix = factor.mT.conj() @ full @ factor
    results = [linalg.eigvalsh(matrix, triangle)] if eigvals_only else list(linalg.eigh(matrix, triangle))
    if subset_by_index is not None:
        results = [each[..., int(subset_by_index[0]) : int(subset_by_index[1]) + 1].copy() for each in results]
    elif subset_by_value is not None:
        results = _within(results, *subset_by_value)
    if eigvals_only:
        return results[0]
    values, vectors = results
    if metric:
        vectors = factor @ vectors if type == 3 else _left_divided(factor.mT.conj(), vectors, lower=False)
    return values, vectors


def eigvalsh(
    a: ArrayLike,
    b: ArrayLike = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Sequence[int] | None = None,
    subset_by_value: Sequence[float] | None = None,
    driver: str | None = None,
) -> Array:
    """The eigenvalues of `eigh`, for less work."""
    values: Array = eigh(
        a, b, lower=lower, eigvals_only=True, type=type, check_finite=check_finite,
        subset_by_index=subset_by_index, subset_by_value=subset_by_value, driver=driver,
    )  # fmt: skip
    return values


def _check_driver(driver: str | None, is_general: bool, is_subset: bool) -> None:
    if driver not in (None, *_STANDARD_DRIVERS, *_GENERAL_DRIVERS):
        known = '", "'.join(_STANDARD_DRIVERS + _GENERAL_DRIVERS)
        raise ValueError(f'"{driver}" is unknown. Possible values are "None", "{known}".')
    if driver in _GENERAL_DRIVERS and not is_general:
        raise ValueError(f"{driver} requires input b array to be supplied for generalized eigenvalue problems.")
    if driver in _STANDARD_DRIVERS and is_general:
        raise ValueError(f'"{driver}" does not accept input b array for standard eigenvalue problems.')
    if driver in ("ev", "evd", "gv", "gvd") and is_subset:
        raise ValueError(f'"{driver}" cannot compute subsets of eigenvalues')


def _check_subset(n: int, by_index: Sequence[int] | None, by_value: Sequence[float] | None) -> None:
    if by_index is not None and by_value is not None:
        raise ValueError("Either index or value subset can be requested.")
    if by_index is not None:
        first, last = map(int, by_index)
        if n and not 0 <= first <= last < n:
            raise ValueError(
                f"Requested eigenvalue indices are not valid. Valid range is [0, {n - 1}] and start <= end, "
                f"but start={first}, end={last} is given"
            )
    if by_value is not None:
        low, high = by_value
        if not low < high:
            raise ValueError(
                "Requested eigenvalue bounds are not valid. Valid range is (-inf, inf) and low < high, "
                f"but low={low}, high={high} is given"
            )


def _factor_of_metric(b: Array, a: Array, lower: bool, kind: int) -> Array:
    """The L of b = L L^H, with which a pair becomes one matrix."""
    check_square(b, 'expected square "b" matrix')
    if b.shape[-1] != a.shape[-1]:
        raise ValueError(f"wrong b dimensions {b.shape}, should be {a.shape}")
    if kind not in (1, 2, 3):
        raise ValueError('"type" keyword only accepts 1, 2, and 3.')
    try:
        return linalg.cho_factor(b if lower else b.mT.conj(), lower=True, check_finite=False)[0]
    except LinAlgError as error:
        raise LinAlgError(f"B is not positive definite, so no eigenvalues were computed: the {error}") from None


def _left_divided(triangle: Array, b: Array, lower: bool = True) -> Array:
    return Array(solve_node(TriangularSolve(lower, unit=False), node_of(b), node_of(triangle)))


def _within(results: list[Array], low: float, high: float) -> list[Array]:
    """The eigenvalues above `low` and up to `high`, and their vectors."""
    values = results[0]
    first, stop = ((values <= float(bound)).sum(-1, keepdims=True) for bound in (low, high))
    count = int((stop - first).max(initial=0))
    if (stop - first != count).any():
        raise ValueError("the matrices of the stack have different numbers of eigenvalues in subset_by_value")
    chosen = first + Array(graph.iota(count))
    return [take_along_axis(each, chosen if each is values else chosen[..., None, :], -1) for each in results]


def eig(
    a: ArrayLike,
    b: ArrayLike = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    """Complex eigenvalues of general matrices, then their `left` and `right` eigenvectors as columns of length 1.

    The QR iteration is a host fallback. So is all work on matrices of order below 128, and on a pair with `b`.
    The vectors' signs may differ from SciPy's.
    """
    results = None
    if b is None and suits_the_device(a):
        (matrix,) = operands(a, check_finite=check_finite)
        results = eigensystem(matrix, "scipy.linalg.eig", bool(left), bool(right))
    if results is None:
        options = {"check_finite": check_finite, "homogeneous_eigvals": homogeneous_eigvals}
        return in_scipy("eig", "of this size" if b is None else "of a pair", a, b, left, right, **options)
    values, *vectors = results
    values = values.astype(np.result_type(values.dtype, np.complex64), copy=False)
    if homogeneous_eigvals:
        values = stack([values, ones_like(values)], -2)
    return (values, *vectors) if vectors else values


def eigvals(
    a: ArrayLike,
    b: ArrayLike = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array:
    """The eigenvalues of `eig`, for less work. The QR iteration is a host fallback."""
    values: Array = eig(a, b, right=False, check_finite=check_finite, homogeneous_eigvals=homogeneous_eigvals)
    return values


def hessenberg(a: ArrayLike, calc_q: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """An H that is zero below its first subdiagonal and, if asked, the unitary Q with `Q @ H @ Q.conj().T == a`.

    A matrix that takes more than about half the budget is a host fallback.
    """
    (matrix,) = operands(a, check_finite=check_finite)
    check_square(matrix)
    identity = with_stack(eye(matrix.shape[-1], dtype=matrix.dtype), matrix.shape[:-2])
    if matrix.shape[-1] <= 2 or not matrix.size:
        return (matrix, identity.copy()) if calc_q else matrix
    with suppress(DoesNotFit):
        reduction = reduced(matrix)
        h = reduction.h * reduction.scale[..., None]
        return (h, reduction.back(identity)) if calc_q else h
    return in_scipy("hessenberg", "beyond the budget", matrix, calc_q, check_finite=False)
