"""Copying pieces into a new value, one tile of it after another."""

import itertools

from clarray.backends import progress
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.maps import copy
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.operand import Operand, fits_whole
from clarray.backends.opencl.routines import blocked
from clarray.backends.opencl.routines.registry import implements
from clarray.backends.opencl.storage import TiledStorage
from clarray.ops import tiling
from clarray.ops.assembly import Assemble, Roll, box_at
from clarray.ops.tiling import Box


@implements(Assemble)
def assemble(device: Device, routine: Assemble, *pieces: Operand) -> list[TiledStorage]:
    output = TiledStorage(device, routine.shape, routine.dtype)
    in_tile: dict[Box, list[tuple[Box, Operand]]] = {tile: [] for _, tile in output.cells()}
    for corner, piece in zip(routine.corners, pieces, strict=True):
        place = box_at(corner, piece.shape)
        for _, tile in output.cells(place):
            in_tile[tile].append((place, piece))
    streams = not output.is_whole and blocked.is_streaming(device, output, *(piece.storage for piece in pieces))
    for tile in progress.tracked(iter(in_tile), len(in_tile), routine.name):
        output.open(tile)  # it must exist, even if it is all gap
        for place, piece in in_tile[tile]:
            common = tiling.overlap(place, tile)
            corner = tuple(span.start - whole.start for span, whole in zip(common, place, strict=True))
            _copy_part(device, output.open(common), piece, box_at(corner, tiling.extents(common)), output.is_whole)
        if streams:
            output.write_behind(tile)
    return [output]


@implements(Roll)
def roll(device: Device, routine: Roll, source: Operand) -> list[TiledStorage]:
    moves = [
        [(0, range(extent - shift, extent)), (shift, range(extent - shift))][not shift :]
        for shift, extent in zip(routine.shifts, source.shape, strict=True)
    ]
    corners, boxes = zip(*(zip(*move, strict=True) for move in itertools.product(*moves)), strict=True)
    stored = tiling.whole(source.storage.shape)
    pieces = [Operand(source.storage, source.index_map.between(box, stored), tiling.extents(box)) for box in boxes]
    return assemble(device, Assemble(source.shape, source.dtype, corners), *pieces)


def _copy_part(device: Device, target: Strided, piece: Operand, part: Box, is_only_tile: bool) -> None:
    if is_only_tile and fits_whole(device, [piece.storage], [(target.shape, target.dtype)]):
        copy(device, target, piece.read(part))
        return
    piece.storage.split_large_tiles()
    for box in tiling.blocks(target.shape, blocked.choose_block(device, target.shape, [piece], [])):
        copy(device, target.part(box), piece.read(tiling.inside(part, box)))
