"""Linear systems and inverses, by LU with partial pivoting."""

from collections.abc import Sequence
from math import prod

from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.creation import asarray
from clarray._numpy.views import moveaxis
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.linalg._factors import all_true, factors_of, room_for_factors
from clarray.linalg._inputs import as_columns, check_square, shaped_like, working_type
from clarray.linalg._precision import widest_type
from clarray.ops.ir import graph, structure
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.node import Node
from clarray.ops.linalg.lu import Eliminate

__all__ = ["inv", "solve", "tensorinv", "tensorsolve"]

_FEW_UNKNOWNS = 128


def _solved(matrix: Node, columns: Node, dtype: DType) -> Node:
    stack = graph.broadcast_shapes(matrix.shape[:-2], columns.shape[:-2])
    if 0 in matrix.shape:
        return graph.full((*stack, *columns.shape[-2:]), 0, dtype)
    if _suits_elimination(matrix, columns, dtype):
        x, is_regular = runtime.call(Eliminate(), graph.cast(matrix, dtype), graph.cast(columns, dtype))
        if all_true(is_regular):
            return x
    else:
        factors = factors_of(matrix, dtype)
        x = factors.solve(columns)
        if factors.pivots is not None and not factors.is_reused and x.shape[-1] == 1 and x.size <= _FEW_UNKNOWNS:
            runtime.evaluate([x])  # the host would only wait for the verdict meanwhile
        if not factors.is_singular:
            return x
    if (wide := widest_type(dtype, matrix)) != dtype:  # the zero pivot may be single precision's own
        return graph.cast(_solved(matrix, columns, wide), dtype)
    raise LinAlgError("Singular matrix")


def _suits_elimination(matrix: Node, columns: Node, dtype: DType) -> bool:
    """Whether this is one system whose factors are too large to keep, with few enough columns to go along."""
    if len(matrix.shape) > 2 or len(columns.shape) > 2:
        return False
    room = room_for_factors(matrix) // dtype.itemsize
    return matrix.size > room and 0 < columns.size <= room // 4 and structure.triangle_of(matrix) is None


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """The x for which `a @ x == b`, over stacks that broadcast.

    `a` is factored now, so a singular matrix raises `LinAlgError` here. The rest stays lazy, unless the unknowns are
    few or the factors too large to keep. Single precision is worked in single precision, where NumPy converts it to
    double.
    """
    matrix, right = node_of(a), node_of(b)
    check_square(matrix)
    placements.keep(matrix, right.placement)
    x = _solved(matrix, as_columns("solve", matrix, right), working_type(matrix, right))
    return Array(shaped_like(x, right))


def inv(a: ArrayLike) -> Array:
    """The inverse of each matrix in a stack.

    `a` is factored now, and `inv(a) @ b` is computed as a solve. Single precision is worked in single precision, where
    NumPy converts it to double.
    """
    matrix = node_of(a)
    check_square(matrix)
    dtype = working_type(matrix)
    return Array(_solved(matrix, structure.identity_matrices(matrix.shape, dtype), dtype))


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """The x for which `tensordot(a, x, x.ndim) == b`, after `axes` of `a` have moved to the end."""
    tensor, right = asarray(a), asarray(b)
    if axes is not None:
        tensor = moveaxis(tensor, tuple(axes), tuple(range(-len(axes), 0)))
    shape = tensor.shape[right.ndim - tensor.ndim :]
    n = prod(shape)
    if tensor.size != n * n:
        raise LinAlgError("Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])")
    return solve(tensor.reshape(n, n), right.ravel()).reshape(shape)


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse under `tensordot(..., ind)`."""
    tensor = asarray(a)
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    first, last = tensor.shape[:ind], tensor.shape[ind:]
    return inv(tensor.reshape(prod(last), prod(first))).reshape(last + first)
