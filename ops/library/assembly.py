"""A value put together from pieces: what joining and padding come to. And rolls, and narrow borders."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, compress
from math import prod
from operator import mod
from typing import Literal, TypeAlias

import numpy as np

from clarray.ops.ir import elementwise, graph, tiling
from clarray.ops.ir.dtypes import INT64, DType, HostArray, Shape
from clarray.ops.ir.indexmap import IndexMap, identity, unit_steps
from clarray.ops.ir.node import Node, from_one
from clarray.ops.ir.primitives import CustomCall, Roll, View
from clarray.ops.ir.tiling import Box

Corner: TypeAlias = tuple[int, ...]
Border: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]

_MOST_SELECTED = 4
_MOST_ROLLED, _HIGH_RANK = 3, 8  # axes of one node, for each of which a kernel needs arguments
_FEW_ELEMENTS = 1 << 8
_WIDEST_BORDER, _SHORTEST_ROW = 8, 16  # a CPU reads a border element by element, and the rest of each row in vectors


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


@dataclass(frozen=True, slots=True)
class Pad(CustomCall):
    """The input with a narrow border, whose constant is zero. Kernels look its elements up, as they do a roll's."""

    name = "pad"
    widths: tuple[tuple[int, int], ...]
    mode: Border

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple([axis for axis, pair in enumerate(self.widths) if any(pair)])

    @property
    def start(self) -> tuple[int, ...]:
        """Where the input lies along `axes`."""
        return tuple([pair[0] for pair in self.widths if any(pair)])

    @property
    def walks(self) -> tuple[int | None, ...]:
        return tuple([None if any(pair) else axis for axis, pair in enumerate(self.widths)])

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return (np.pad(inputs[0], self.widths, self.mode),)


def padded(node: Node, op: Pad) -> Node | None:
    """None if the border had better be put together from pieces. No border may need a second reflection."""
    shape, axes = node.shape, op.axes
    if not 0 < len(axes) <= _MOST_ROLLED or len(shape) > _HIGH_RANK or 0 in shape or shape[-1] < _SHORTEST_ROW:
        return None
    if any(max(op.widths[axis]) > min(_WIDEST_BORDER, shape[axis] - 1) for axis in axes):
        return None
    graph.check_size(shape := tuple([n + sum(pair) for n, pair in zip(shape, op.widths, strict=True)]), node.dtype)
    return from_one(op, node, shape, node.dtype)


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
    return _with_ghost_cells(filled, axis) or Node(Concatenate(axis, dtype), tuple(filled), shape, dtype)


def _with_ghost_cells(pieces: list[Node], axis: int) -> Node | None:
    """`concatenate([u[-2:], u, u[:2]])` is a pad, and so are its like with mirrored ends."""
    if len(pieces) > 3:
        return None
    body = pieces[1] if len(pieces) == 3 else max(pieces, key=lambda piece: piece.shape[axis])
    ends = [None if piece is body else piece for piece in (pieces[0], pieces[-1])]
    if not all(type(end.op) is View for end in ends if end) or ends.count(None) != 3 - len(pieces):
        return None
    n, (before, after) = body.shape[axis], (end.shape[axis] if end else 0 for end in ends)
    firsts: dict[Border, Shape] = {
        "wrap": (n - before, 0),
        "symmetric": (before - 1, n - 1),
        "reflect": (before, n - 2),
    }
    for mode, starts in firsts.items():
        step = 1 if mode == "wrap" else -1
        if all(_is_slice(end, body, axis, start, step) for end, start in zip(ends, starts, strict=True) if end):
            widths = tuple([(before, after) if each == axis else (0, 0) for each in range(len(body.shape))])
            return padded(body, Pad(widths, mode))
    return None


def _is_slice(part: Node, whole: Node, axis: int, first: int, step: int) -> bool:
    """Whether `part` is a pending view of `whole` that goes along `axis` from `first` on."""
    start, steps = identity(part.shape)
    along = tuple([step * distance for distance in steps[axis]])
    index_map = IndexMap((*start[:axis], first, *start[axis + 1 :]), (*steps[:axis], along, *steps[axis + 1 :]))
    expected = graph.view(whole, index_map, part.shape)
    return bool(expected.inputs) and (expected.op, expected.inputs) == (part.op, part.inputs)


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
