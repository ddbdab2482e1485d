"""Selection at any size. A row that does not fit passes through the device once for each digit."""

from collections.abc import Iterator
from functools import partial

from clarray.backends.opencl.kernels.sort.ranks import TABLE_BYTES, select, select_in_pieces
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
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
    # A selection takes a dozen launches or more, whatever its size. So it gets as many values as fit twice over.
    limits, rows = device.memory.limits, blocked.boxed(device, rows)
    at_once = max(min(min(limits.buffer, limits.device // 5) // dtype.itemsize, MOST_ELEMENTS), 1)
    if length <= at_once:
        lines = min(count, at_once // length)
        rows = blocked.in_lines(device, rows, lines)
    else:  # rows that share tiles pass together
        lines = max(min(rows.tile_shape[0], limits.scratch // TABLE_BYTES, at_once), 1)

    def pieces(slab: range) -> Iterator[Strided]:
        return (rows.read_in_passing((slab, span)) for span in tiling.spans(range(length), at_once // lines))

    output = TiledStorage(device, ranks.shape, dtype)
    for box in blocked.each_block(ranks.shape, (lines, ranks.shape[1]), op.name):
        if length <= at_once:
            output.write(box, select(device, rows.read_in_passing((box[0], range(length))), ranks.read(box)))
        else:
            output.write(box, select_in_pieces(device, partial(pieces, box[0]), dtype, ranks.read(box)))
    return [output]
