"""SciPy's LU factorisation and triangular solve. The `overwrite_` flags permit, and nothing is overwritten."""

from typing import Any

from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray.backends import runtime
from clarray.backends.support import errors
from clarray.linalg._factors import diagonal_of
from clarray.linalg._inputs import as_columns, check_finite_values, lapack_type, shaped_like
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import INT32
from clarray.ops.ir.node import Node
from clarray.ops.ir.structure import conjugated, transposed
from clarray.ops.linalg.lu import LuFactor, LuSolve, TriangularSolve
from clarray.ops.linalg.solves import exchanged, solve_node, transposed_lu_solve

__all__ = ["lu_factor", "lu_solve", "solve_triangular"]

_TRANSPOSITIONS: dict[Any, int] = {0: 0, "N": 0, 1: 1, "T": 1, 2: 2, "C": 2}


def _check_square(matrix: Node) -> None:
    if len(matrix.shape) < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"expected square matrix, not shape {matrix.shape}")


def _first_zero_on_diagonal(matrix: Node) -> int | None:
    diagonal = diagonal_of(matrix)
    return None if diagonal.all() else int((diagonal == 0).argmax()) % diagonal.shape[-1]


def _turned(matrix: Node, trans: int | str) -> tuple[Node, bool]:
    """The matrix as `trans` asks for it, and whether that is transposed."""
    if (kind := _TRANSPOSITIONS.get(trans)) is None:
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    matrix = conjugated(matrix) if kind == 2 else matrix
    return (transposed(matrix), True) if kind else (matrix, False)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The x for which `a @ x == b`, where only the upper or `lower` triangle of `a` counts."""
    matrix, right = node_of(a), node_of(b)
    _check_square(matrix)
    columns = as_columns("solve_triangular", matrix, right)
    triangle, is_turned = _turned(graph.cast(matrix, lapack_type(matrix, right)), trans)
    if check_finite:
        check_finite_values(matrix, right)
    if not unit_diagonal and right.size and (at := _first_zero_on_diagonal(matrix)) is not None:
        raise LinAlgError(f"singular matrix: resolution failed at diagonal {at}")
    x = solve_node(TriangularSolve(bool(lower) != is_turned, bool(unit_diagonal)), columns, triangle)
    return Array(shaped_like(x, right))


def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    """L and U packed in one matrix, and the pivots: step j exchanged rows j and `piv[j]`."""
    matrix = node_of(a)
    if len(matrix.shape) < 2:
        raise ValueError(f"expected a matrix, not shape {matrix.shape}")
    if check_finite:
        check_finite_values(matrix)
    lu, pivots = packed_factors(graph.cast(matrix, lapack_type(matrix)))
    if lu.size and (at := _first_zero_on_diagonal(lu)) is not None:
        from scipy.linalg import LinAlgWarning

        errors.warn(f"Diagonal number {at + 1} is exactly zero. Singular matrix.", LinAlgWarning)
    return Array(lu), Array(pivots)


def packed_factors(matrix: Node) -> tuple[Node, ...]:
    """L and U in one matrix, and the pivots, for a stack of any shape."""
    *stack, m, n = matrix.shape
    if 0 in matrix.shape:
        return matrix, graph.full((*stack, min(m, n)), 0, INT32)
    if m >= n:
        return runtime.call(LuFactor(), matrix)[:2]
    # Factor the leading square. The rest of U is then L⁻¹ P times the rest.
    packed = Array(matrix)
    lu, pivots, _ = runtime.call(LuFactor(), node_of(packed[..., :m]))
    rest = exchanged(node_of(packed[..., m:]), pivots)
    packed[..., m:] = Array(solve_node(TriangularSolve(lower=True, unit=True), rest, lu))
    packed[..., :m] = Array(lu)
    return node_of(packed), pivots


def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The x for which `a @ x == b`, from `lu_factor(a)`. `trans` 1 stands for `a.T`, and 2 for `a.conj().T`."""
    (lu, pivots), right = map(node_of, lu_and_piv), node_of(b)
    _check_square(lu)
    columns = as_columns("lu_solve", lu, right)
    factors, is_turned = _turned(graph.cast(lu, lapack_type(lu, right)), trans)
    pivots = _checked_pivots(pivots, lu)
    if check_finite:
        check_finite_values(right)
    if is_turned:
        return Array(shaped_like(transposed_lu_solve(columns, transposed(factors), pivots), right))
    return Array(shaped_like(solve_node(LuSolve(), columns, factors, pivots), right))


def _checked_pivots(pivots: Node, lu: Node) -> Node:
    """Kernels trust them as row numbers."""
    if pivots.shape != lu.shape[:-1] or (pivots.size and pivots.dtype.kind not in "iu"):
        raise ValueError(f"lu_solve: piv must be integers of shape {lu.shape[:-1]}, not {pivots.dtype} {pivots.shape}")
    n, rows = lu.shape[-1], Array(pivots)
    if not ((rows >= Array(graph.iota(n))) & (rows < n)).all():
        raise ValueError(f"lu_solve: piv[j] must lie in range(j, {n}), as lu_factor gives it")
    return graph.cast(pivots, INT32)
