"""A pending graph reduced to its structure, which is the key of the plan cache.

This runs for every read, so it only lists the nodes' attributes, in loops that run in C, and looks up the rest.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from operator import attrgetter, gt
from typing import TypeAlias

from clarray.ops.ir import trace_scalars
from clarray.ops.ir.dtypes import BOOL, DType, Shape
from clarray.ops.ir.node import DATA, Node, Op, topological
from clarray.ops.ir.primitives import Matmul, Routine
from clarray.ops.ir.structure import keep_facts

_description = attrgetter("op", "shape", "dtype")
_recomputed = attrgetter("recomputed")


class Interest(IntEnum):
    """Whether anything outside the traced graph refers to a node."""

    NONE = 0
    HELD = 1
    HELD_AGAIN = 2  # and an earlier plan computed it without storing it


# An operation, the positions of its inputs, its shape and type, and an `Interest`.
Entry: TypeAlias = tuple[Op, tuple[int, ...], Shape, DType, int]


@dataclass(frozen=True, eq=False)  # equal ones are one object for as long as they are cached
class Structure:
    entries: tuple[Entry, ...]
    outputs: tuple[int, ...]
    modest: tuple[tuple[int, bool], ...]  # scalars near one that scale a product's factor, and which are one or more
    repeats: tuple[tuple[int, int], ...]  # costly nodes, each with an earlier one of equal value


@dataclass(frozen=True, eq=False)
class _Skeleton:
    """What follows from a graph's operations and edges alone. Positions are those in `order`."""

    order: tuple[int, ...]  # of the nodes as they were found, inputs first
    descriptions: tuple[tuple[Op, Shape, DType], ...]
    edges: tuple[tuple[int, ...], ...]
    outputs: tuple[int, ...]
    inner_references: tuple[int, ...]
    matrices: tuple[int, ...]  # that have one input, from which they may inherit facts
    scalings: tuple[int, ...]
    comparable: tuple[int, ...]


def _find(outputs: Sequence[Node]) -> tuple[list[Node], list[int]]:
    """The nodes, breadth first. And the places among them of the outputs, then of each node's inputs after a -1."""
    nodes = list(dict.fromkeys(outputs))
    places = {node: place for place, node in enumerate(nodes)}
    edges = [places[node] for node in outputs]
    for node in nodes:
        edges.append(-1)
        for source in node.inputs:
            if source in places:
                edges.append(places[source])
            else:
                places[source] = place = len(nodes)
                edges.append(place)
                nodes.append(source)
    return nodes, edges


def _counting_overhead() -> int:
    nodes = [Node(DATA, (), (), BOOL)]
    return next(map(sys.getrefcount, nodes))


_OVERHEAD = _counting_overhead()  # what the list and counting itself add on this interpreter


def trace(outputs: Sequence[Node]) -> tuple[list[Node], Structure]:
    """The nodes behind `outputs` in order, and their structure.

    Reference counts tell which values the user can still reach, at no cost while recording. A stray
    reference only makes a plan store or copy more than it must.
    """
    nodes, edges = _find(outputs)
    skeleton = _skeleton(tuple(map(_description, nodes)), tuple(edges))
    nodes = list(map(nodes.__getitem__, skeleton.order))
    held = bytes(map(gt, map(sys.getrefcount, nodes), skeleton.inner_references))
    for index in skeleton.matrices:
        if held[index]:
            keep_facts(nodes[index])
    again = int.from_bytes(held) & int.from_bytes(bytes(map(_recomputed, nodes)))
    modest = trace_scalars.modest(nodes, skeleton.scalings) if skeleton.scalings else ()
    repeats = trace_scalars.repeats(nodes, skeleton.edges, skeleton.comparable) if skeleton.comparable else ()
    return nodes, _structure(skeleton, held, again, modest, repeats)


@lru_cache(maxsize=512)
def _skeleton(descriptions: tuple[tuple[Op, Shape, DType], ...], edges: tuple[int, ...]) -> _Skeleton:
    found = [Node(op, (), shape, dtype) for op, shape, dtype in descriptions]
    outputs, *inputs = ([found[place] for place in part] for part in _parts(edges))
    for node, sources in zip(found, inputs, strict=True):
        node.inputs = tuple(sources)
    nodes = topological(outputs)
    place, position = ({node: index for index, node in enumerate(each)} for each in (found, nodes))
    references = [_OVERHEAD] * len(nodes)
    for node in nodes:
        for source in node.inputs:
            references[position[source]] += 1
    costly = [node for node in nodes if isinstance(node.op, Matmul | Routine)]
    return _Skeleton(
        order=tuple(place[node] for node in nodes),
        descriptions=tuple(map(_description, nodes)),
        edges=tuple(tuple(position[source] for source in node.inputs) for node in nodes),
        outputs=tuple(position[node] for node in outputs),
        inner_references=tuple(references),
        matrices=tuple(position[node] for node in nodes if len(node.inputs) == 1 and len(node.shape) > 1),
        scalings=tuple(position[node] for node in trace_scalars.scalings(costly)),
        comparable=tuple(position[node] for node in trace_scalars.comparable(nodes, costly)),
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
def _structure(
    skeleton: _Skeleton,
    held: bytes,
    again: int,
    modest: tuple[tuple[int, bool], ...],
    repeats: tuple[tuple[int, int], ...],
) -> Structure:
    rows = zip(skeleton.descriptions, skeleton.edges, held, again.to_bytes(len(held)), strict=True)
    entries = tuple((op, sources, shape, dtype, once + twice) for (op, shape, dtype), sources, once, twice in rows)
    return Structure(entries, skeleton.outputs, modest, repeats)
