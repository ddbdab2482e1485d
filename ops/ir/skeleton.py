"""A graph's skeleton is its operations, types and edges. Its numbers are all that a loop may change from one step to
the next: shapes, and where views start.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from clarray.ops.ir import references, trace_scalars
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.node import Node, topological
from clarray.ops.ir.primitives import Assign, CustomCall, Matmul, View

# The shape of each node, and the start of each view and assignment, in the order in which they were found.
Numbers: TypeAlias = tuple[tuple[Shape, ...], tuple[tuple[int, ...], ...]]


@dataclass(eq=False)
class Skeleton:
    """A node's place is where the search found it. Its position is where it is in `order`."""

    order: tuple[int, ...]  # places, inputs first
    ops: tuple[Any, ...]  # by place; a view or an assignment is its class and its steps
    dtypes: tuple[DType, ...]  # by place
    ranks: bytes  # by place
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
    """The nodes in order, with their skeleton, their numbers, and the places of those that were recomputed.

    The search is breadth first. Edges are the places of the outputs, then of each node's inputs after a -1.
    """
    places: dict[Node, int] = {}
    edges = []
    for node in outputs:
        edges.append(places.setdefault(node, len(places)))
    nodes = list(places)
    ops: list[Any] = []
    shapes, dtypes, starts, recomputed = [], [], [], []
    for node in nodes:
        op: Any = node.op
        if type(op) is View or type(op) is Assign:
            starts.append(op.start)
            op = op.steps
        ops.append(op)
        shapes.append(node.shape)
        dtypes.append(node.dtype)
        if node.recomputed:
            recomputed.append(places[node])
        edges.append(-1)
        for source in node.inputs:
            if source in places:
                edges.append(places[source])
            else:
                places[source] = place = len(nodes)
                edges.append(place)
                nodes.append(source)
    skeleton = _skeleton(tuple(ops), tuple(dtypes), bytes(map(len, shapes)), tuple(edges))
    return list(map(nodes.__getitem__, skeleton.order)), skeleton, (tuple(shapes), tuple(starts)), recomputed


@lru_cache(maxsize=512)
def _skeleton(ops: tuple[Any, ...], dtypes: tuple[DType, ...], ranks: bytes, edges: tuple[int, ...]) -> Skeleton:
    of_outputs, *of_nodes = _parts(edges)
    # Of the two operations that are given by their steps, a view has one input and an assignment two.
    pairs = zip(ops, of_nodes, strict=True)
    ops = tuple(((View, Assign)[len(sources) - 1], op) if type(op) is tuple else op for op, sources in pairs)
    unplaced = [op[0](IndexMap((), op[1])) if type(op) is tuple else op for op in ops]
    found = [Node(op, (), (1,) * rank, dtype) for op, rank, dtype in zip(unplaced, ranks, dtypes, strict=True)]
    outputs, *inputs = ([found[place] for place in part] for part in (of_outputs, *of_nodes))
    for node, sources in zip(found, inputs, strict=True):
        node.inputs = tuple(sources)
    nodes = topological(outputs)
    place, position = ({node: index for index, node in enumerate(each)} for each in (found, nodes))
    inner = [references.LISTED] * len(nodes)
    for node in nodes:
        for source in node.inputs:
            inner[position[source]] += 1
    costly = [node for node in nodes if isinstance(node.op, Matmul | CustomCall)]
    return Skeleton(
        order=tuple(place[node] for node in nodes),
        ops=ops,
        dtypes=dtypes,
        ranks=ranks,
        edges=tuple(tuple(position[source] for source in node.inputs) for node in nodes),
        outputs=tuple(position[node] for node in outputs),
        operations=sum(map(bool, of_nodes)),
        inner_references=tuple(inner),
        matrices=tuple(position[node] for node in nodes if len(node.inputs) == 1 and len(node.shape) > 1),
        scalings=tuple(position[node] for node in trace_scalars.scalings(costly)),
        costly=tuple(position[node] for node in costly),
        comparable={},
    )


def _parts(edges: tuple[int, ...]) -> list[list[int]]:
    parts: list[list[int]] = [[]]
    for place in edges:
        if place < 0:
            parts.append([])
        else:
            parts[-1].append(place)
    return parts
