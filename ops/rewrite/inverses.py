"""Rules for inverses and solves."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.structure import is_identity, is_transpose, transposed
from clarray.ops.linalg.guarded import Step
from clarray.ops.linalg.lu import LuSolve, TriangularSolve
from clarray.ops.linalg.solves import solve_node, spreading_nan, transposed_lu_solve
from clarray.ops.tracing.draft import Draft, rule


def inverse_in(factor: Node, draft: Draft) -> Node | None:
    """The inverse that `factor` is or transposes, if nothing else needs it."""
    node = factor.inputs[0] if is_transpose(factor) else factor
    is_inverse = isinstance(node.op, LuSolve | TriangularSolve) and is_identity(node.inputs[-1])
    return node if is_inverse and draft.is_private(node) and draft.is_private(factor) else None


def _applied(inverse: Node, is_turned: bool, b: Node) -> Node | None:
    """The inverse, or its transpose, times b."""
    if is_turned and b.shape[-1] > b.shape[-2]:
        return None  # the inverse is the smaller part, and this form moves all of b several times
    op, (matrix, *pivots, _) = inverse.op, inverse.inputs
    if not isinstance(op, TriangularSolve):
        return transposed_lu_solve(b, matrix, *pivots) if is_turned else solve_node(LuSolve(), b, matrix, *pivots)
    triangle = transposed(matrix) if is_turned else matrix
    return spreading_nan(solve_node(TriangularSolve(op.lower != is_turned, op.unit), b, triangle), b)


def as_solve(a: Node, b: Node, draft: Draft) -> Step | None:
    """`inv(A) @ B` is `solve(A, B)`, which is less work and more accurate. `B @ inv(A)` is the transpose of one."""
    if (inverse := inverse_in(a, draft)) and (x := _applied(inverse, inverse is not a, b)):
        return Step(x, (inverse.inputs[0], b), is_solve=True)
    if (inverse := inverse_in(b, draft)) and (x := _applied(inverse, inverse is b, transposed(a))):
        return Step(transposed(x), (inverse.inputs[0], a), is_solve=True)
    return None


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
