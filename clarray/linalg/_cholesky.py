"""Cholesky factorisation, and solves with its result."""

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray.backends import runtime
from clarray.linalg._factors import diagonal_of, mark_regular
from clarray.linalg._inputs import as_columns, check_finite_values, check_square, shaped_like, working_type
from clarray.linalg._precision import widest_type
from clarray.ops.ir import graph
from clarray.ops.ir.node import Node
from clarray.ops.ir.structure import conjugated, mark_triangular, transposed
from clarray.ops.linalg.cholesky import Cholesky
from clarray.ops.linalg.lu import TriangularSolve
from clarray.ops.linalg.solves import solve_node

__all__ = ["cho_factor", "cho_solve", "cholesky"]


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular L with `L @ L.conj().T == a`, or its conjugate transpose if `upper`, over stacks.

    Only that triangle of `a` is read. It is factored now, so one that is not positive definite raises
    `LinAlgError` here.
    """
    matrix = node_of(a)
    check_square(matrix)
    factor, failed_order = _factor(matrix, lower=not upper)
    if failed_order and (wide := widest_type(factor.dtype, matrix)) != factor.dtype:
        # The failure may be single precision's own, which NumPy would not share.
        return cholesky(Array(graph.cast(matrix, wide)), upper=upper).astype(factor.dtype)
    if failed_order:
        raise LinAlgError("Matrix is not positive definite")
    return factor


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The Cholesky factor and `lower`, for `cho_solve`. The other triangle is zero.

    `overwrite_a` only gives leave, as in SciPy: `a` is never changed.
    """
    matrix = node_of(a)
    matrix = graph.reshape(matrix, (1,) * (2 - len(matrix.shape)) + matrix.shape)
    if matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"cho_factor: the matrix must be square, not of shape {matrix.shape}")
    if check_finite:
        check_finite_values(matrix)
    factor, failed_order = _factor(matrix, lower)
    if failed_order:
        raise LinAlgError(f"{failed_order}-th leading minor of the array is not positive definite")
    return factor, lower


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """The x for which `a @ x == b`, given `cho_factor(a)`, over stacks that broadcast.

    Only the factor's triangle is used. `overwrite_b` only gives leave, as in SciPy: `b` is never changed.
    """
    c, lower = c_and_lower
    factor, right = node_of(c), node_of(b)
    if len(factor.shape) < 2 or factor.shape[-1] != factor.shape[-2]:
        raise ValueError(f"cho_solve: the factor must be square, not of shape {factor.shape}")
    if not right.shape or right.shape[-min(len(right.shape), 2)] != factor.shape[-1]:
        raise ValueError(f"cho_solve: incompatible dimensions ({factor.shape} and {right.shape})")
    if check_finite:
        check_finite_values(factor, right)
    factor, x = graph.cast(factor, working_type(factor, right)), as_columns("cho_solve", factor, right)
    adjoint = transposed(conjugated(factor))
    for triangle, is_lower in zip((factor, adjoint) if lower else (adjoint, factor), (True, False), strict=True):
        x = solve_node(TriangularSolve(is_lower, unit=False), x, triangle)
    return Array(shaped_like(x, right))


def _factor(matrix: Node, lower: bool) -> tuple[Array, int]:
    """The factor, and the order of the first leading minor that is not positive definite, or else 0."""
    matrix = graph.cast(matrix, working_type(matrix))
    if matrix.size == 0:
        return Array(graph.full(matrix.shape, 0, matrix.dtype)), 0
    # A = U^H U makes A^T = U^T (U^T)^H, so the upper factor needs no conjugates.
    (factor,) = runtime.call(Cholesky(), matrix if lower else transposed(matrix))
    mark_triangular(factor, lower=True)
    diagonal = diagonal_of(factor).real
    # Whatever is not finite in a row of the factor reaches its diagonal.
    if ((diagonal > 0) & (diagonal < np.inf)).all():
        mark_regular(factor)
    elif (failed := diagonal <= 0).any():
        return Array(factor), int(failed.argmax()) % matrix.shape[-1] + 1
    return Array(factor if lower else mark_triangular(transposed(factor), lower=False)), 0
