"""Selection at any size. A row that does not fit passes through the device once for each digit."""

from collections.abc import Iterator
from functools import partial

from clarray.backends.opencl.kernels.sort.ranks import select, select_in_pieces
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.library.ranks import Ranked


@implements(Ranked)
def run_ranked(device: Device, op: Ranked, rows: Operand, ranks: Operand) -> list[TiledStorage]:
    (count, length), dtype = rows.shape, rows.dtype
    if fits_whole(device, {rows.storage, ranks.storage}, [(rows.shape, dtype)] * 2):  # a dense copy, and scratch
        return [TiledStorage.adopt(device, select(device, rows.read(), ranks.read()))]
    rows, at_once = blocked.boxed(device, rows), device.memory.limits.tile_elements(dtype)

    def pieces(slab: range) -> Iterator[Strided]:
        return (rows.read((slab, span)) for span in tiling.spans(range(length), at_once))

    output = TiledStorage(device, ranks.shape, dtype)
    for box in blocked.each_block(ranks.shape, (min(count, max(at_once // length, 1)), ranks.shape[1]), op.name):
        if length <= at_once:
            output.write(box, select(device, rows.read((box[0], range(length))), ranks.read(box)))
        else:
            output.write(box, select_in_pieces(device, partial(pieces, box[0]), dtype, ranks.read(box)))
    return [output]
