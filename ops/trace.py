"""A pending graph reduced to its structure, which is the key of the plan cache."""

import sys
from collections.abc import Sequence
from enum import IntEnum
from itertools import chain, compress
from typing import NamedTuple, TypeAlias

from clarray.ops import trace_scalars
from clarray.ops.dtypes import BOOL, DType, Shape
from clarray.ops.node import DATA, Node, Op, topological
from clarray.ops.primitives import Matmul, Routine
from clarray.ops.structure import keep_facts

_COSTLY = (Matmul, Routine)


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
    moderate: tuple[int, ...] = ()  # scalars that scale a product's factor, and are neither huge nor tiny
    repeats: tuple[tuple[int, int], ...] = ()  # costly nodes, each with an earlier one of equal value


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
    position = dict(zip(nodes, range(len(nodes)), strict=True)).__getitem__
    edges = [tuple(map(position, node.inputs)) if node.inputs else () for node in nodes]
    for source in chain.from_iterable(edges):
        outside[source] -= 1
    entries = [
        (node.op, sources, node.shape, node.dtype, count and 1 + node.recomputed)
        for node, sources, count in zip(nodes, edges, outside, strict=True)
    ]
    for node in compress(nodes, outside):
        if len(node.inputs) == 1 and len(node.shape) > 1:
            keep_facts(node)
    structure = Structure(tuple(entries), tuple(map(position, outputs)))
    if costly := [node for node in nodes if isinstance(node.op, _COSTLY)]:
        moderate = tuple(map(position, trace_scalars.moderate_scalings(costly)))
        structure = Structure(*structure[:2], moderate, trace_scalars.repeats(nodes, edges, costly))
    return nodes, structure
