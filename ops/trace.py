"""A pending graph reduced to its structure, which is the key of the plan cache."""

import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from clarray.ops.dtypes import BOOL, DType, Shape
from clarray.ops.node import DATA, Node, Op, topological


class Interest(IntEnum):
    """Whether anything outside the traced graph refers to a node."""

    NONE = 0
    HELD = 1
    HELD_AGAIN = 2  # and an earlier plan computed it without storing it


# An operation, the positions of its inputs, its shape and type, and an `Interest`.
Entry: TypeAlias = tuple[Op, tuple[int, ...], Shape, DType, int]


class Structure(NamedTuple):
    entries: tuple[Entry, ...]
    outputs: tuple[int, ...]


def reference_counts(nodes: list[Node]) -> list[int]:
    """How many references each node has beside the one from `nodes`."""
    nodes.append(Node(DATA, (), (), BOOL))  # measures what counting itself adds on this interpreter
    counts = list(map(sys.getrefcount, nodes))
    nodes.pop()
    overhead = counts.pop()
    return [count - overhead for count in counts]


def trace(outputs: Sequence[Node]) -> tuple[list[Node], Structure]:
    """The nodes behind `outputs` in order, and their structure.

    Reference counts tell which values the user can still reach, at no cost while recording. A stray
    reference only makes a plan store or copy more than it must.
    """
    nodes = topological(outputs)
    outside = reference_counts(nodes)
    position = {node: index for index, node in enumerate(nodes)}
    edges = [tuple([position[source] for source in node.inputs]) for node in nodes]
    for sources in edges:
        for source in sources:
            outside[source] -= 1
    entries = [
        (node.op, sources, node.shape, node.dtype, count and 1 + node.recomputed)
        for node, sources, count in zip(nodes, edges, outside, strict=True)
    ]
    return nodes, Structure(tuple(entries), tuple([position[node] for node in outputs]))
