"""What is known of a matrix without reading it. A node never changes, so neither does a fact about it."""

from typing import Any, Literal

import numpy as np

from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.dtypes import BOOL, INT64, DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import broadcasting
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import View

Triangle = Literal["lower", "upper"]

_OPPOSITE: dict[Triangle, Triangle] = {"lower": "upper", "upper": "lower"}
_KEEP_ZEROS = (np.conjugate, np.negative, np.positive)
_DEEPEST = 8

# Not the table's own `equal`, so that an identity matrix can be told from any other comparison.
_ON_DIAGONAL = Map("identity", elementwise.loop("equal", INT64, INT64).function, (INT64, INT64), BOOL, "{0} == {1}")


def facts_of(node: Node) -> dict[str, Any]:
    """Nothing is kept of a value that is lent to pyopencl, which may write to it."""
    if node.facts is None:
        node.facts = {}
    return {} if "lent" in node.facts else node.facts


def mark_triangular(node: Node, lower: bool) -> Node:
    """Note that every matrix of this stack is exactly zero above (if `lower`) or below its diagonal."""
    facts_of(node)["triangle"] = "lower" if lower else "upper"
    return node


def triangle_of(node: Node, depth: int = _DEEPEST) -> Triangle | None:
    """The triangle outside which the node's matrices are known to be zero."""
    if node.facts and (known := node.facts.get("triangle")):
        return "lower" if known == "lower" else "upper"
    op, inputs = node.op, node.inputs
    if len(inputs) != 1 or len(node.shape) < 2 or not depth:
        return None
    if isinstance(op, Map) and (op.ufunc in _KEEP_ZEROS or op is elementwise.cast(op.dtype)):
        return triangle_of(inputs[0], depth - 1)
    if not isinstance(op, View) or (triangle := triangle_of(inputs[0], depth - 1)) is None:
        return None
    # How far below the source's diagonal the view starts, and how far each of its axes leads.
    start, *stack, down, across = (move[-2] - move[-1] for move in (op.index_map.start, *op.index_map.steps))
    if start or any(stack) or not down or down != -across:
        return None
    return triangle if down > 0 else _OPPOSITE[triangle]


def keep_facts(node: Node) -> None:
    """Attach what follows from a node's inputs to the node itself, before it lets go of them."""
    if triangle := triangle_of(node):
        mark_triangular(node, triangle == "lower")


def identity_matrices(shape: Shape, dtype: DType) -> Node:
    square = shape[-2:]
    ones = graph.apply(_ON_DIAGONAL, graph.positions(square, 0), graph.positions(square, 1))
    return graph.broadcast(graph.cast(ones, dtype), shape)


def is_identity(node: Node) -> bool:
    """Whether `node` is a pending result of `identity_matrices`."""
    if isinstance(node.op, View) and node.op.index_map == broadcasting(node.inputs[0].shape, node.shape):
        node = node.inputs[0]
    return node.op is elementwise.cast(node.dtype) and node.inputs[0].op is _ON_DIAGONAL


def transposed(node: Node) -> Node:
    """Each matrix of a stack, transposed."""
    rank = len(node.shape)
    return graph.transpose(node, (*range(rank - 2), rank - 1, rank - 2))


def is_transpose(node: Node) -> bool:
    """Whether `node` is a pending result of `transposed`."""
    if not isinstance(node.op, View) or len(node.shape) < 2 or len(node.shape) != len(node.inputs[0].shape):
        return False
    turned = transposed(node.inputs[0])
    return (node.op, node.shape) == (turned.op, turned.shape)


def conjugated(node: Node) -> Node:
    return graph.call("conjugate", node) if node.dtype.kind == "c" else node
