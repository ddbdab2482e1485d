"""A pending graph reduced to its outline, which is the key of the plan cache, and its numbers.

The numbers are all that a loop may change from one step to the next: shapes, and where views start.
This runs for every read, so it only lists the nodes' attributes, and looks up the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from operator import gt
from typing import Any, NamedTuple, TypeAlias

from clarray.ops.ir import references, trace_scalars
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.node import Node, Op, topological
from clarray.ops.ir.primitives import Assign, CustomCall, Matmul, View
from clarray.ops.ir.structure import keep_facts

_MOST_REMEMBERED = 16


class Interest(IntEnum):
    """Whether anything outside the traced graph refers to a node."""

    NONE = 0
    HELD = 1
    HELD_AGAIN = 2  # and an earlier plan computed it without storing it


# An operation, the positions of its inputs, its shape and type, and an `Interest`.
Entry: TypeAlias = tuple[Op, tuple[int, ...], Shape, DType, int]


# The shape of each node, and the start of each view and assignment, in the order in which they were found.
Numbers: TypeAlias = tuple[tuple[Shape, ...], tuple[tuple[int, ...], ...]]


@dataclass(frozen=True, eq=False)
class _Skeleton:
    """What follows from a graph's operations and edges alone. Positions are those in `order`."""

    order: tuple[int, ...]  # of the nodes as they were found, inputs first
    ops: tuple[Any, ...]  # as found; a view or an assignment is its class and its steps
    dtypes: tuple[DType, ...]  # as found
    edges: tuple[tuple[int, ...], ...]
    outputs: tuple[int, ...]
    inner_references: tuple[int, ...]
    matrices: tuple[int, ...]  # that have one input, from which they may inherit facts
    scalings: tuple[int, ...]
    costly: tuple[int, ...]
    comparable: dict[Numbers, list[int]]  # for the latest numbers


@dataclass(frozen=True, eq=False)  # equal ones are one object for as long as they are cached
class Outline:
    """All that a plan depends on, but for the numbers."""

    skeleton: _Skeleton
    interests: bytes  # an `Interest` for each node
    modest: tuple[tuple[int, bool], ...]  # scalars near one that scale a product's factor, and which are one or more
    repeats: tuple[tuple[int, int], ...]  # costly nodes, each with an earlier one of equal value
    held_inside: tuple[int, ...]  # pending nodes, other than outputs, to which something outside refers

    def entries(self, numbers: Numbers) -> list[Entry]:
        skeleton, shapes, starts = self.skeleton, numbers[0], iter(numbers[1])
        ops = [op[0](IndexMap(next(starts), op[1])) if type(op) is tuple else op for op in skeleton.ops]
        rows = zip(skeleton.order, skeleton.edges, self.interests, strict=True)
        return [(ops[k], sources, shapes[k], skeleton.dtypes[k], interest) for k, sources, interest in rows]


class Structure(NamedTuple):
    outline: Outline
    numbers: Numbers
    outputs: tuple[int, ...]
    held: bytes  # for each node, whether anything outside the graph refers to it


def _find(outputs: Sequence[Node]) -> tuple[list[Node], _Skeleton, Numbers, list[int]]:
    """The nodes, breadth first, with their skeleton, their numbers, and the places of those that were recomputed.

    Edges are the places among the nodes of the outputs, then of each node's inputs after a -1.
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
    return nodes, skeleton, (tuple(shapes), tuple(starts)), recomputed


def trace(outputs: Sequence[Node]) -> tuple[list[Node], Structure]:
    """The nodes behind `outputs` in order, and their structure.

    Reference counts tell which values the user can still reach, at no cost while recording. A stray
    reference only makes a plan store or copy more than it must.
    """
    nodes, skeleton, numbers, recomputed = _find(outputs)
    nodes = list(map(nodes.__getitem__, skeleton.order))
    held = bytes(map(gt, references.counts(nodes), skeleton.inner_references))
    for index in skeleton.matrices:
        if held[index]:
            keep_facts(nodes[index])
    interests = _interests(skeleton, held, tuple(recomputed)) if recomputed else held
    modest = trace_scalars.modest(nodes, skeleton.scalings) if skeleton.scalings else ()
    repeats = _repeats(nodes, skeleton, numbers) if len(skeleton.costly) > 1 else ()
    outline = _outline(skeleton, interests, modest, repeats)
    return nodes, tuple.__new__(Structure, (outline, numbers, skeleton.outputs, held))


@lru_cache(maxsize=512)
def _interests(skeleton: _Skeleton, held: bytes, recomputed: tuple[int, ...]) -> bytes:
    """A value counts as recomputed if any part of it was."""
    places, again = set(recomputed), list[bool]()
    for place, sources in zip(skeleton.order, skeleton.edges, strict=True):
        again.append(place in places or any(again[source] for source in sources))
    return bytes(is_held and 1 + is_again for is_held, is_again in zip(held, again, strict=True))


def _repeats(nodes: list[Node], skeleton: _Skeleton, numbers: Numbers) -> tuple[tuple[int, int], ...]:
    if (comparable := skeleton.comparable.get(numbers)) is None:
        if len(skeleton.comparable) == _MOST_REMEMBERED:
            skeleton.comparable.clear()
        comparable = skeleton.comparable[numbers] = trace_scalars.comparable(nodes, skeleton.costly)
    return trace_scalars.repeats(nodes, skeleton.edges, comparable) if comparable else ()


@lru_cache(maxsize=512)
def _skeleton(ops: tuple[Any, ...], dtypes: tuple[DType, ...], ranks: bytes, edges: tuple[int, ...]) -> _Skeleton:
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
    return _Skeleton(
        order=tuple(place[node] for node in nodes),
        ops=ops,
        dtypes=dtypes,
        edges=tuple(tuple(position[source] for source in node.inputs) for node in nodes),
        outputs=tuple(position[node] for node in outputs),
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


@lru_cache(maxsize=512)
def _outline(
    skeleton: _Skeleton,
    interests: bytes,
    modest: tuple[tuple[int, bool], ...],
    repeats: tuple[tuple[int, int], ...],
) -> Outline:
    held = (k for k, sources in enumerate(skeleton.edges) if sources and interests[k])
    inside = tuple(k for k in held if k not in skeleton.outputs)
    return Outline(skeleton, interests, modest, repeats, inside)
