"""A value put together from pieces: what joining and padding come to. And rolls."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from math import prod
from operator import mod
from typing import TypeAlias

import numpy as np

from clarray.ops.ir import elementwise, graph, tiling
from clarray.ops.ir.dtypes import INT64, DType, HostArray, Shape
from clarray.ops.ir.indexmap import IndexMap, unit_steps
from clarray.ops.ir.node import Node, from_one
from clarray.ops.ir.primitives import CustomCall, Roll
from clarray.ops.ir.tiling import Box

Corner: TypeAlias = tuple[int, ...]

_MOST_SELECTED = 4
_MOST_ROLLED, _HIGH_RANK = 3, 8  # axes of one node, for each of which a kernel needs arguments
_FEW_ELEMENTS = 1 << 8


@dataclass(frozen=True, slots=True)
class Assemble(CustomCall):
    """Each input, copied to its corner of the result. Only a rewrite leaves gaps, and sees that none is read."""

    name = "assemble"
    shape: Shape
    dtype: DType
    corners: tuple[Corner, ...]

    def placing(self, pieces: Sequence[Shape]) -> tuple[Shape, tuple[Corner, ...]]:
        """The result's shape, and the corner of each piece."""
        return self.shape, self.corners

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        result = np.empty(self.shape, self.dtype)
        for corner, piece in zip(self.corners, inputs, strict=True):
            result[tiling.slices(box_at(corner, piece.shape))] = piece
        return (result,)

    def flops(self, node: Node) -> int:
        return 0


@dataclass(frozen=True, slots=True)
class Concatenate(CustomCall):
    """Inputs of one type, one after the other. It has no extents among its fields, so one plan serves all sizes."""

    name = "assemble"
    axis: int
    dtype: DType

    def placing(self, pieces: Sequence[Shape]) -> tuple[Shape, tuple[Corner, ...]]:
        before, after = pieces[0][: self.axis], pieces[0][self.axis + 1 :]
        *starts, length = accumulate([piece[self.axis] for piece in pieces], initial=0)
        return (*before, length, *after), tuple((0,) * len(before) + (at,) + (0,) * len(after) for at in starts)

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return (np.concatenate(inputs, self.axis),)

    def flops(self, node: Node) -> int:
        return 0


def box_at(corner: Corner, shape: Shape) -> Box:
    return tuple(range(start, start + extent) for start, extent in zip(corner, shape, strict=True))


def assemble(shape: Shape, dtype: DType, pieces: Iterable[tuple[Corner, Node]]) -> Node:
    """The value that `pieces` make up. They have its rank, and are cast to its type."""
    graph.check_size(shape, dtype)
    placed = {corner: graph.cast(piece, dtype) for corner, piece in pieces if piece.size}
    if len(placed) <= 1:
        return next(iter(placed.values()), graph.full(shape, 0, dtype))
    return Node(Assemble(shape, dtype, tuple(placed)), tuple(placed.values()), shape, dtype)


def concatenate(pieces: Sequence[Node], axis: int, dtype: DType) -> Node:
    """Join pieces whose other extents agree."""
    lengths = [piece.shape[axis] for piece in pieces]
    before, after = pieces[0].shape[:axis], pieces[0].shape[axis + 1 :]
    shape = (*before, sum(lengths), *after)
    are_few_layers = lengths.count(1) == len(lengths) <= _MOST_SELECTED
    if are_few_layers and (prod(after) == 1 or prod(shape) <= _FEW_ELEMENTS):
        return selected(pieces, axis, dtype)
    graph.check_size(shape, dtype)
    if len(filled := [graph.cast(piece, dtype) for piece in pieces if piece.size]) <= 1:
        return filled[0] if filled else graph.full(shape, 0, dtype)
    return Node(Concatenate(axis, dtype), tuple(filled), shape, dtype)


def selected(layers: Sequence[Node], axis: int, dtype: DType) -> Node:
    """Layers of extent 1 along `axis`, joined by a formula that reads them all and picks one.

    That fuses on both sides, and pays where neighbours in memory come from different layers.
    """
    shape = (1,) * axis + (len(layers),) + (1,) * (len(layers[0].shape) - axis - 1)
    place, result = graph.positions(shape, axis), graph.cast(layers[0], dtype)
    equal, where = elementwise.loop("equal", INT64, INT64), elementwise.where(dtype)
    for index in range(1, len(layers)):
        is_here = graph.apply(equal, place, graph.scalar(index, INT64))
        result = graph.apply(where, is_here, graph.cast(layers[index], dtype), result)
    return result


def stack(pieces: Sequence[Node], axis: int, dtype: DType) -> Node:
    """Join pieces of one shape along a new axis."""
    shape = (*pieces[0].shape[:axis], 1, *pieces[0].shape[axis:])
    return concatenate([graph.reshape(piece, shape) for piece in pieces], axis, dtype)


def roll(node: Node, shifts: Sequence[int]) -> Node:
    """`shifts` has a distance for each axis."""
    op, inputs, shape = node.op, node.inputs, node.shape
    if 0 in shape:
        return node
    if type(op) is Roll and inputs:
        node, shifts = inputs[0], list(shifts)
        for axis, shift in zip(op.axes, op.start, strict=True):
            shifts[axis] += shift
    within = tuple(map(mod, shifts, shape))
    start, steps = tuple(filter(None, within)), tuple(compress(unit_steps(len(shape)).steps, within))
    most = _MOST_ROLLED if len(shape) <= _HIGH_RANK else 1
    for k in range(0, len(start), most):
        node = from_one(Roll(IndexMap(start[k : k + most], steps[k : k + most])), node, shape, node.dtype)
    return node
