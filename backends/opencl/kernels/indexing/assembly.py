"""Copying pieces into a new value."""

import itertools
from collections.abc import Sequence
from functools import lru_cache
from operator import mul

from clarray.backends.opencl.compiler.arguments import Strides
from clarray.backends.opencl.kernels.elementwise.maps import copy
from clarray.backends.opencl.kernels.elementwise.pieces import Copies, prepare_copies
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import progress
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap, c_strides
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.tiling import Box
from clarray.ops.library.assembly import Assemble, Roll, box_at


@implements(Assemble)
def assemble(device: Device, op: Assemble, *pieces: Operand) -> list[TiledStorage]:
    if not fits_whole(device, {piece.storage for piece in pieces}, [(op.shape, op.dtype)]):
        return [_assemble_tiles(device, op, pieces)]
    result, sources = device.empty(op.shape, op.dtype), [piece.read() for piece in pieces]
    copies = _copies(device, op, tuple([source[2:] for source in sources]))
    copies.run(device, result.block, [source.block for source in sources])
    return [TiledStorage.adopt(device, result)]


@lru_cache(maxsize=512)
def _copies(device: Device, op: Assemble, layouts: tuple[tuple[int, Shape, Strides], ...]) -> Copies:
    strides = c_strides(op.shape)
    moves = [
        (Layout(sum(map(mul, corner, strides)), layout[1], strides), Layout(*layout))
        for corner, layout in zip(op.corners, layouts, strict=True)
    ]
    return prepare_copies(device, op.dtype, moves)


def _assemble_tiles(device: Device, op: Assemble, pieces: Sequence[Operand]) -> TiledStorage:
    output = TiledStorage(device, op.shape, op.dtype)
    in_tile: dict[Box, list[tuple[Box, Operand]]] = {tile: [] for _, tile in output.cells()}
    for corner, piece in zip(op.corners, pieces, strict=True):
        place = box_at(corner, piece.shape)
        for _, tile in output.cells(place):
            in_tile[tile].append((place, piece))
    streams = not output.is_whole and blocked.is_streaming(device, output, *(piece.storage for piece in pieces))
    for tile in progress.tracked(iter(in_tile), len(in_tile), op.name):
        output.open(tile)  # it must exist, even if it is all gap
        for place, piece in in_tile[tile]:
            common = tiling.overlap(place, tile)
            corner = tuple(span.start - whole.start for span, whole in zip(common, place, strict=True))
            _copy_part(device, output.open(common), piece, box_at(corner, tiling.extents(common)), output.is_whole)
        if streams:
            output.write_behind(tile)
    return output


@implements(Roll)
def roll(device: Device, op: Roll, source: Operand) -> list[TiledStorage]:
    storage, index_map, shape = source
    assembly, parts = _parts_of_roll(op.shifts, index_map, shape, storage.dtype)
    return assemble(device, assembly, *[Operand(storage, *part) for part in parts])


@lru_cache(maxsize=256)
def _parts_of_roll(
    shifts: tuple[int, ...], index_map: IndexMap, shape: Shape, dtype: DType
) -> tuple[Assemble, list[tuple[IndexMap, Shape]]]:
    """Where each part goes, and how it is read."""
    moves = [
        [(0, range(extent - shift, extent)), (shift, range(extent - shift))][not shift :]
        for shift, extent in zip(shifts, shape, strict=True)
    ]
    corners, boxes = zip(*(zip(*move, strict=True) for move in itertools.product(*moves)), strict=True)
    origin = (range(0),) * len(index_map.start)
    return Assemble(shape, dtype, corners), [(index_map.between(box, origin), tiling.extents(box)) for box in boxes]


def _copy_part(device: Device, target: Strided, piece: Operand, part: Box, is_only_tile: bool) -> None:
    if is_only_tile and fits_whole(device, [piece.storage], [(target.shape, target.dtype)]):
        copy(device, target, piece.read(part))
        return
    piece.storage.split_large_tiles()
    for box in tiling.blocks(target.shape, blocked.choose_block(device, target.shape, [piece], [])):
        copy(device, target.part(box), piece.read(tiling.inside(part, box)))
