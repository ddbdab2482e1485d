"""Rules for inverses and solves."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from clarray.ops import elementwise, graph
from clarray.ops.draft import Draft, rule
from clarray.ops.dtypes import DType
from clarray.ops.elementwise import Map
from clarray.ops.lu import LuSolve, TriangularSolve
from clarray.ops.node import Node
from clarray.ops.primitives import Matmul
from clarray.ops.structure import is_identity


def is_inverse(node: Node) -> bool:
    return isinstance(node.op, LuSolve | TriangularSolve) and is_identity(node.inputs[-1])


def spreading_nan(x: Node, b: Node) -> Node:
    """A triangular solve's result as a dense method would give it: not finite in any column where b is not."""
    zero_or_nan = graph.reduce("add", graph.call("subtract", b, b), (len(b.shape) - 2,), keepdims=True)
    return graph.apply(elementwise.where(x.dtype), graph.call("isfinite", x), graph.call("subtract", x, zero_or_nan), x)


@rule("inverse as solve", Matmul)
def inverse_as_solve(node: Node, draft: Draft) -> Node | None:
    """`inv(A) @ B` is `solve(A, B)`, which is less work and more accurate."""
    inverse, b = node.inputs
    if not is_inverse(inverse) or not draft.is_private(inverse):
        return None
    x = Node(inverse.op, (*inverse.inputs[:-1], b), node.shape, node.dtype)
    return spreading_nan(x, b) if isinstance(inverse.op, TriangularSolve) else x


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
