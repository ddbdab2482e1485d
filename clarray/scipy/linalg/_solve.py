"""Square systems, inverses and determinants, with SciPy's warning for those that are nearly singular."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import LinAlgWarning

from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import ufuncs
from clarray._numpy.creation import arange, zeros
from clarray._numpy.elementwise import where
from clarray._numpy.matrices import tril, triu
from clarray._numpy.views import atleast_1d, atleast_2d
from clarray.backends.runtime import placements
from clarray.backends.support import errors
from clarray.linalg._cholesky import cho_factor, cho_solve
from clarray.linalg._determinants import determinant
from clarray.linalg._eigen import mirrored
from clarray.linalg._factors import factors_of
from clarray.linalg._precision import widest_type
from clarray.ops.ir import dtypes, structure
from clarray.ops.ir.dtypes import FLOAT64
from clarray.scipy.linalg._banded import solved_in_band
from clarray.scipy.linalg._inputs import check_square, operands

__all__ = ["det", "inv", "solve"]

_STRUCTURES = ("gen", "sym", "her", "pos", "diagonal", "tridiagonal", "upper triangular", "lower triangular")
_SYNONYMS = {
    None: "gen", "general": "gen", "banded": "gen", "symmetric": "sym", "hermitian": "her", "positive definite": "pos",
}  # fmt: skip


class _Solver(NamedTuple):
    """Functions from columns b to A⁻¹ b and to A⁻ᴴ b, and A's 1-norm."""

    forwards: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]
    norm: Array


def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    """The x for which `a @ x == b`, or `a.mT @ x == b` if `transposed`, over stacks that broadcast.

    `assume_a` names a structure, and only the entries that it needs are read. `a` is factored now: a singular matrix
    raises `LinAlgError` here, and a nearly singular one gives a `LinAlgWarning`.
    """
    matrix, right = atleast_2d(Array(node_of(a))), atleast_1d(Array(node_of(b)))
    if np.result_type(matrix.dtype, right.dtype).kind not in "fc":
        matrix = matrix.astype(dtypes.checked(FLOAT64))
    matrix, right = operands(matrix, right, check_finite=check_finite)
    check_square(matrix, "Expected square matrix")
    placements.keep(node_of(matrix), node_of(right).placement)
    columns = right[:, None] if right.ndim == 1 else right
    if matrix.size == 1 and columns.shape[-2] != 1:  # SciPy divides any b by a single number
        x = _solved(matrix, columns[..., None, :], assume_a, lower, transposed)[..., 0, :]
    elif columns.shape[-2] != matrix.shape[-1]:
        raise ValueError(f"incompatible shapes: a is {matrix.shape} and b is {right.shape}")
    else:
        x = _solved(matrix, columns, assume_a, lower, transposed)
    return x[..., 0] if right.ndim == 1 else x


def inv(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    """The inverse of each matrix in a stack, with the checks and the `assume_a` of `solve`.

    `inv(a) @ b` is computed as a solve.
    """
    if assume_a not in (*_STRUCTURES, *_SYNONYMS):
        raise KeyError(f"{assume_a} is not a recognized matrix structure")
    (matrix,) = operands(a, check_finite=check_finite)
    check_square(matrix, "Expected square matrix")
    return _solved(matrix, Array(structure.identity_matrices(matrix.shape, matrix.dtype)), assume_a, lower, False)


def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant of each matrix in a stack. It has double precision's range, if the device has that type."""
    (matrix,) = operands(a, check_finite=check_finite)
    if matrix.ndim < 2:
        raise ValueError("The input array must be at least two-dimensional.")
    check_square(matrix, "Last 2 dimensions of the array must be square")
    return determinant(matrix, widest_type(matrix.dtype, node_of(matrix)))


def _solved(matrix: Array, b: Array, assume_a: str | None, lower: bool, transposed: bool) -> Array:
    if (kind := _SYNONYMS.get(assume_a, str(assume_a))) not in _STRUCTURES:
        raise ValueError(f"{assume_a} is not a recognized matrix structure")
    if not (matrix.size and b.size):
        return zeros((*np.broadcast_shapes(matrix.shape[:-2], b.shape[:-2]), *b.shape[-2:]), b.dtype)
    if kind in ("sym", "her", "pos"):
        matrix = mirrored(matrix, lower, is_hermitian=kind != "sym")
    elif kind.endswith("triangular"):
        matrix = triu(matrix) if kind.startswith("upper") else tril(matrix)
    matrix = matrix.mT if transposed else matrix
    if kind.endswith("diagonal"):
        solver = _by_diagonals(matrix, reach=int(kind == "tridiagonal"))
    else:
        solver = _by_cholesky(matrix) if kind == "pos" else _by_lu(matrix)
    _warn_if_ill_conditioned(solver, matrix)
    return solver.forwards(b)


def _by_lu(matrix: Array) -> _Solver:
    factors = factors_of(node_of(matrix), matrix.dtype)
    if factors.is_singular:
        raise LinAlgError("A singular matrix detected.")
    return _Solver(
        lambda b: Array(factors.solve(node_of(b))),
        lambda b: Array(factors.solve_transposed(node_of(b.conj()))).conj(),
        abs(matrix).sum(-2).max(-1),
    )


def _by_cholesky(matrix: Array) -> _Solver:
    try:
        factor = cho_factor(matrix, lower=True, check_finite=False)
    except LinAlgError as error:
        raise LinAlgError(f"The matrix is singular or indefinite: the {error}") from None

    def forwards(b: Array) -> Array:
        return cho_solve(factor, b, check_finite=False)

    return _Solver(forwards, forwards, abs(matrix).sum(-2).max(-1))


def _by_diagonals(matrix: Array, reach: int) -> _Solver:
    def diagonals_of(a: Array) -> Array:
        n = a.shape[-1]
        result = zeros((*a.shape[:-2], 2 * reach + 1, n), a.dtype)
        for k in range(-reach, reach + 1):
            result[..., reach - k, max(k, 0) : n + min(k, 0)] = a.diagonal(k, -2, -1)
        return result

    own, of_adjoint = diagonals_of(matrix), diagonals_of(matrix.mT).conj()
    return _Solver(
        lambda b: solved_in_band(reach, reach, own, b),
        lambda b: solved_in_band(reach, reach, of_adjoint, b),
        abs(own).sum(-2).max(-1),
    )


def _warn_if_ill_conditioned(solver: _Solver, matrix: Array) -> None:
    """One step of Hager's method bounds the inverse's norm from below, and is close for a nearly singular matrix."""
    real = dtypes.real_part(matrix.dtype)
    irregular = 1 + (arange(matrix.shape[-1])[:, None].astype(real) * 0.6180339887498949) % 1
    x = solver.forwards(irregular.astype(matrix.dtype))
    rcond = 1 / (solver.norm * abs(solver.adjoint(where(x == 0, 1, ufuncs.sign(x)))).max((-2, -1)))
    is_poor = (rcond < np.finfo(real).eps).any()
    evaluate(rcond, is_poor)
    if is_poor:
        worst = float(where(ufuncs.isnan(rcond), 1, rcond).min())
        errors.warn(f"An ill-conditioned matrix detected: rcond = {worst:.3g}. The result may be wrong.", LinAlgWarning)
