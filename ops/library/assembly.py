"""A value put together from pieces: what joining, rolling and padding come to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import TypeAlias

import numpy as np

from clarray.ops.ir import elementwise, graph, tiling
from clarray.ops.ir.dtypes import INT64, DType, HostArray, Shape
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Routine
from clarray.ops.ir.tiling import Box

Corner: TypeAlias = tuple[int, ...]

_MOST_SELECTED = 4
_FEW_ELEMENTS = 1 << 8


@dataclass(frozen=True, slots=True)
class Assemble(Routine):
    """Each input, copied to its corner of the result. Only a rewrite leaves gaps, and sees that none is read."""

    name = "assemble"
    shape: Shape
    dtype: DType
    corners: tuple[Corner, ...]

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        result = np.empty(self.shape, self.dtype)
        for corner, piece in zip(self.corners, inputs, strict=True):
            result[tiling.slices(box_at(corner, piece.shape))] = piece
        return (result,)

    def flops(self, node: Node) -> int:
        return 0


@dataclass(frozen=True, slots=True)
class Roll(Routine):
    """The input, moved round each axis by less than its extent."""

    name = "roll"
    shifts: tuple[int, ...]

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return (np.roll(inputs[0], self.shifts, tuple(range(len(self.shifts)))),)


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
    *starts, total = accumulate((piece.shape[axis] for piece in pieces), initial=0)
    before, after = pieces[0].shape[:axis], pieces[0].shape[axis + 1 :]
    shape = (*before, total, *after)
    are_few_layers = total <= _MOST_SELECTED and all(piece.shape[axis] == 1 for piece in pieces)
    if are_few_layers and (prod(after) == 1 or prod(shape) <= _FEW_ELEMENTS):
        return selected(pieces, axis, dtype)
    corners = [(0,) * len(before) + (start,) + (0,) * len(after) for start in starts]
    return assemble(shape, dtype, zip(corners, pieces, strict=True))


def selected(layers: Sequence[Node], axis: int, dtype: DType) -> Node:
    """Layers of extent 1 along `axis`, joined by a formula that reads them all and picks one.

    That fuses on both sides, and pays where neighbours in memory come from different layers.
    """
    shape = tuple(len(layers) if each == axis else 1 for each in range(len(layers[0].shape)))
    place, result = graph.positions(shape, axis), graph.cast(layers[0], dtype)
    for index, layer in enumerate(layers[1:], 1):
        is_here = graph.call("equal", place, graph.scalar(index, INT64))
        result = graph.apply(elementwise.where(dtype), is_here, graph.cast(layer, dtype), result)
    return result


def stack(pieces: Sequence[Node], axis: int, dtype: DType) -> Node:
    """Join pieces of one shape along a new axis."""
    shape = (*pieces[0].shape[:axis], 1, *pieces[0].shape[axis:])
    return concatenate([graph.reshape(piece, shape) for piece in pieces], axis, dtype)


def roll(node: Node, shifts: Sequence[int]) -> Node:
    op, inputs = node.op, node.inputs
    if type(op) is Roll and inputs:
        node, shifts = inputs[0], [own + earlier for own, earlier in zip(shifts, op.shifts, strict=True)]
    within = tuple(shift % extent if node.size else 0 for shift, extent in zip(shifts, node.shape, strict=True))
    return Node(Roll(within), (node,), node.shape, node.dtype) if any(within) else node
