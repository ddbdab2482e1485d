"""Small views that move from step to step of a loop, as in `history[t] = energy`.

A view's place is part of a plan, so such a loop would be planned anew all the time. Once views of one kind have been
seen in many places, further ones are therefore copied in or out by routines that take their place as a number.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from math import prod

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import INT64, HostArray, Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.layout import Layout, as_index_map, unravelled
from clarray.ops.ir.node import DATA, Node
from clarray.ops.ir.primitives import Assign, Routine, View

_MANY_PLACES = 64
_SMALL_PART = 32  # the shifted views of a stencil are many too, but large, and must fuse
_CHEAP_TO_COPY = 1 << 20  # elements


@dataclass(frozen=True, slots=True)
class _Moving(Routine):
    """The last input is where the view starts in the first, in C order."""

    numbers = 1
    steps: tuple[tuple[int, ...], ...]
    shape: Shape

    def index_map(self, source: Shape, offset: int) -> IndexMap:
        return IndexMap(unravelled(offset, source), self.steps)

    def _part_of(self, whole: HostArray, offset: int) -> HostArray:
        strides = self.index_map(whole.shape, 0).strided(whole.strides)[1]
        return np.ndarray(self.shape, whole.dtype, whole, offset * whole.itemsize, strides)


@dataclass(frozen=True, slots=True)
class MovingRead(_Moving):
    name = "read part"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        whole, offset = inputs
        return (self._part_of(np.ascontiguousarray(whole), int(offset)).copy(),)


@dataclass(frozen=True, slots=True)
class MovingWrite(_Moving):
    name = "write part"
    overwrites = True

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        whole, part, offset = inputs
        result = np.array(whole, order="C")
        self._part_of(result, int(offset))[...] = part
        return (result,)


def read(node: Node, layout: Layout) -> Node:
    """`graph.read`, for a view that the user made."""
    routines = _routines(layout, node.shape)
    if routines is None or not (node.op is DATA or isinstance(node.op, Assign | MovingWrite)):
        return graph.read(node, layout)  # which computes only that part of a pending formula
    return Node(routines[0], (node, graph.scalar(layout.offset, INT64)), layout.shape, node.dtype)


def write(node: Node, layout: Layout, value: Node) -> Node:
    """`graph.write`, likewise."""
    if (routines := _routines(layout, node.shape)) is None:
        return graph.write(node, layout, value)
    return Node(routines[1], (node, value, graph.scalar(layout.offset, INT64)), node.shape, node.dtype)


def index_map_of(node: Node) -> IndexMap | None:
    """How `node` reads its first input, if it is a view, moving or not."""
    op = node.op
    if type(op) is MovingRead:
        return op.index_map(node.inputs[0].shape, int(node.inputs[1].value))
    return op.index_map if type(op) is View else None


@lru_cache(maxsize=4096)
def _routines(layout: Layout, shape: Shape) -> tuple[MovingRead, MovingWrite] | None:
    """None for a view that does not count as moving. Each miss of the cache is one more place."""
    if not 0 < prod(layout.shape) <= min(prod(shape) // _SMALL_PART, _CHEAP_TO_COPY):
        return None
    source, index_map = as_index_map(layout, shape)
    places, routines = _kind(shape, index_map.steps, layout.shape)
    return routines if source == shape and next(places) >= _MANY_PLACES else None


@lru_cache(maxsize=256)
def _kind(
    source: Shape, steps: tuple[tuple[int, ...], ...], shape: Shape
) -> tuple["count[int]", tuple[MovingRead, MovingWrite]]:
    return count(), (MovingRead(steps, shape), MovingWrite(steps, shape))
