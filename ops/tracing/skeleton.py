"""A graph's skeleton is its operations, types and edges. Its numbers are all that a loop may change from one step to
the next: shapes, and where views start.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from clarray.ops.ir import references
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node, topological
from clarray.ops.ir.primitives import Assign, CustomCall, Matmul, Roll, View
from clarray.ops.tracing import trace_scalars

# The shape of each node, and the start of each view, assignment and roll, in the order in which they were found.
Numbers: TypeAlias = tuple[tuple[Shape, ...], tuple[tuple[int, ...], ...]]


@dataclass(eq=False)
class Skeleton:
    """A node's place is where the search found it. Its position is where it is in `order`."""

    order: tuple[int, ...]  # places, inputs first
    ops: tuple[Any, ...]  # by place; a view, an assignment or a roll is its class and its steps
    dtypes: tuple[DType, ...]  # by place
    ranks: tuple[int, ...]  # by place
    edges: tuple[tuple[int, ...], ...]
    outputs: tuple[int, ...]
    operations: int  # how many nodes have inputs
    inner_references: tuple[int, ...]
    matrices: tuple[int, ...]  # that have one input, from which they may inherit facts
    scalings: tuple[int, ...]
    costly: tuple[int, ...]
    comparable: dict[Numbers, list[int]]  # for the latest numbers
    sightings: int = 0


def find(outputs: Sequence[Node]) -> tuple[list[Node], Skeleton, Numbers, list[int]]:
    """The nodes in order, with their skeleton, their numbers, and the places of those that were recomputed."""
    places: dict[Node, int] = {}
    ends = [*outputs]  # of all edges, breadth first
    kinds: list[Any] = []  # the type and rank of a map or of what has steps follow from its inputs'
    shapes, starts, recomputed = [], [], []
    for node in ends:
        if node in places:
            continue
        places[node] = len(places)
        ends += node.inputs
        shapes.append(node.shape)
        op: Any = node.op
        if type(op) is Map:
            kinds.append(op)
        elif type(op) is View:
            kinds.append(op.steps)
            starts.append(op.start)
        elif type(op) is Assign or type(op) is Roll:
            kinds.append((type(op), op.steps))
            starts.append(op.start)
        else:
            kinds.append((op, node.dtype, len(node.shape), len(node.inputs)))
        if node.recomputed:
            recomputed.append(places[node])
    if not (kept := _place_for(tuple(kinds), tuple(map(places.__getitem__, ends)))):
        kept.append(_skeleton(outputs, places))
    nodes, skeleton = list(places), kept[0]
    return list(map(nodes.__getitem__, skeleton.order)), skeleton, (tuple(shapes), tuple(starts)), recomputed


@lru_cache(maxsize=512)
def _place_for(kinds: tuple[Any, ...], edges: tuple[int, ...]) -> list[Skeleton]:
    """Where the skeleton of such graphs is kept, once it has been made from the first of them."""
    return []


def _skeleton(outputs: Sequence[Node], places: dict[Node, int]) -> Skeleton:
    nodes = topological(outputs)
    position = {node: index for index, node in enumerate(nodes)}
    inner = [references.LISTED] * len(nodes)
    for node in nodes:
        for source in node.inputs:
            inner[position[source]] += 1
    costly = [node for node in nodes if isinstance(node.op, Matmul | CustomCall)]
    ops = [node.op for node in places]
    return Skeleton(
        order=tuple(places[node] for node in nodes),
        ops=tuple((type(op), op.steps) if isinstance(op, View | Assign | Roll) else op for op in ops),
        dtypes=tuple(node.dtype for node in places),
        ranks=tuple(len(node.shape) for node in places),
        edges=tuple(tuple(position[source] for source in node.inputs) for node in nodes),
        outputs=tuple(position[node] for node in outputs),
        operations=sum(bool(node.inputs) for node in nodes),
        inner_references=tuple(inner),
        matrices=tuple(position[node] for node in nodes if len(node.inputs) == 1 and len(node.shape) > 1),
        scalings=tuple(position[node] for node in trace_scalars.scalings(costly)),
        costly=tuple(position[node] for node in costly),
        comparable={},
    )
