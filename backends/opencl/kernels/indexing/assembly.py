"""Copying pieces into a new value."""

from collections.abc import Iterator
from operator import mul

from clarray.backends.opencl.kernels.elementwise import pieces
from clarray.backends.opencl.kernels.elementwise.maps import copy
from clarray.backends.opencl.kernels.generated.launch import Empty, Launch
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import progress
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.tiling import Box
from clarray.ops.library.assembly import Assemble, Concatenate, Corner, box_at


def launches(
    device: Device, empty: Empty, op: Assemble | Concatenate, result: Strided, *sources: Strided
) -> Iterator[Launch]:
    """For values that fit the device."""
    _, corners = op.placing([source.shape for source in sources])
    moves = [(_part(result, corner, each.shape), each) for corner, each in zip(corners, sources, strict=True)]
    return pieces.launches(device, moves)


def _part(array: Strided, corner: Corner, shape: Shape) -> Strided:
    return array._replace(offset=sum(map(mul, corner, array.strides)), shape=shape)


@implements(Assemble)
@implements(Concatenate)
def assemble(device: Device, op: Assemble | Concatenate, *sources: Operand) -> list[TiledStorage]:
    """Tile by tile."""
    shape, corners = op.placing([source.shape for source in sources])
    output = TiledStorage(device, shape, op.dtype)
    in_tile: dict[Box, list[tuple[Box, Operand]]] = {tile: [] for _, tile in output.cells()}
    for corner, piece in zip(corners, sources, strict=True):
        place = box_at(corner, piece.shape)
        for _, tile in output.cells(place):
            in_tile[tile].append((place, piece))
    streams = not output.is_whole and blocked.is_streaming(device, output, *(piece.storage for piece in sources))
    for tile in progress.tracked(iter(in_tile), len(in_tile), op.name):
        output.open(tile)  # it must exist, even if it is all gap
        for place, piece in in_tile[tile]:
            common = tiling.overlap(place, tile)
            corner = tuple(span.start - whole.start for span, whole in zip(common, place, strict=True))
            _copy_part(device, output.open(common), piece, box_at(corner, tiling.extents(common)), output.is_whole)
        if streams:
            output.write_behind(tile)
    return [output]


def _copy_part(device: Device, target: Strided, piece: Operand, part: Box, is_only_tile: bool) -> None:
    if is_only_tile and fits_whole(device, [piece.storage], [(target.shape, target.dtype)]):
        copy(device, target, piece.read(part))
        return
    piece.storage.split_large_tiles()
    for box in tiling.blocks(target.shape, blocked.choose_block(device, target.shape, [piece], [])):
        copy(device, target.part(box), piece.read(tiling.inside(part, box)))
