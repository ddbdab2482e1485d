"""Rules for inverses and solves."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from clarray.ops import graph
from clarray.ops.draft import Draft, rule
from clarray.ops.dtypes import DType
from clarray.ops.elementwise import Map
from clarray.ops.lu import LuSolve, TriangularSolve
from clarray.ops.node import Node
from clarray.ops.primitives import Matmul
from clarray.ops.solves import solve_node, spreading_nan, transposed_lu_solve
from clarray.ops.structure import is_identity, is_transpose, transposed


def is_inverse(node: Node) -> bool:
    return isinstance(node.op, LuSolve | TriangularSolve) and is_identity(node.inputs[-1])


def _applied(factor: Node, b: Node, draft: Draft) -> Node | None:
    """`factor @ b` as a solve, if the factor is an inverse or its transpose."""
    inverse = factor.inputs[0] if (is_turned := is_transpose(factor)) else factor
    if not is_inverse(inverse) or not draft.is_private(inverse) or not draft.is_private(factor):
        return None
    if is_turned and b.shape[-1] > b.shape[-2]:
        return None  # the inverse is the smaller part, and this form moves all of b several times
    op, (matrix, *pivots, _) = inverse.op, inverse.inputs
    if not isinstance(op, TriangularSolve):
        return transposed_lu_solve(b, matrix, *pivots) if is_turned else solve_node(LuSolve(), b, matrix, *pivots)
    triangle = transposed(matrix) if is_turned else matrix
    return spreading_nan(solve_node(TriangularSolve(op.lower != is_turned, op.unit), b, triangle), b)


@rule("inverse as solve", Matmul)
def inverse_as_solve(node: Node, draft: Draft) -> Node | None:
    """`inv(A) @ B` is `solve(A, B)`, which is less work and more accurate. `B @ inv(A)` is the transpose of one."""
    a, b = node.inputs
    if (x := _applied(a, b, draft)) is not None:
        return x
    if not draft.is_private(b) or not (is_inverse(b) or is_transpose(b)):
        return None
    x = _applied(transposed(b), transposed(a), draft)
    return None if x is None else transposed(x)


@dataclass(frozen=True, eq=False)
class _Note(Map):
    """A copy whose label names a shortcut."""


@cache
def _note(name: str, dtype: DType) -> _Note:
    return _Note(name, np.asarray, (dtype,), dtype, "{0}", cost=0)


def noted(node: Node, name: str) -> Node:
    """`node`, with the name of a shortcut that had to be taken at the call, for `explain` to show."""
    return graph.apply(_note(name, node.dtype), node)


@rule("", _Note)
def read_note(node: Node, draft: Draft) -> Node | None:
    assert isinstance(node.op, _Note)
    draft.applied.append(node.op.label)
    return node.inputs[0]
