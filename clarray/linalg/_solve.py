"""Linear systems, by LU with partial pivoting."""

from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.operands import ArrayLike, node_of
from clarray.backends import runtime
from clarray.linalg._inputs import check_square, working_type
from clarray.ops import graph
from clarray.ops.lu import LuFactor, LuSolve
from clarray.ops.node import Node

__all__ = ["solve"]


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """The x for which `a @ x == b`, over stacks that broadcast.

    `a` is factored now, so a singular matrix raises `LinAlgError` here. The rest stays lazy.
    """
    matrix, right = node_of(a), node_of(b)
    check_square(matrix)
    n, is_vector = matrix.shape[-1], len(right.shape) == 1
    if not right.shape or right.shape[0 if is_vector else -2] != n:
        raise ValueError(
            f"solve: a of shape {matrix.shape} needs b of shape ({n},) or (..., {n}, k), not {right.shape}"
        )
    dtype = working_type(matrix, right)
    right = graph.cast(graph.reshape(right, (n, 1)) if is_vector else right, dtype)
    stack = graph.broadcast_shapes(matrix.shape[:-2], right.shape[:-2])
    shape = (*stack, *right.shape[-2:])
    if 0 in matrix.shape:
        x = graph.full(shape, 0, dtype)
    else:
        lu, pivots = runtime.call(LuFactor(), graph.cast(matrix, dtype))
        if Array(lu).diagonal(0, -2, -1).all().item() is False:
            raise LinAlgError("Singular matrix")
        inputs = (
            graph.broadcast(lu, (*stack, n, n)),
            graph.broadcast(pivots, (*stack, n)),
            graph.broadcast(right, shape),
        )
        x = Node(LuSolve(), inputs, shape, dtype)
    return Array(graph.reshape(x, shape[:-1]) if is_vector else x)
