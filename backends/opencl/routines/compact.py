"""Compaction of a mask of any size."""

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.compact import count_stretches, write_positions
from clarray.backends.opencl.operand import Operand, fits_whole
from clarray.backends.opencl.routines import blocked
from clarray.backends.opencl.routines.registry import implements
from clarray.backends.opencl.storage import TiledStorage
from clarray.ops import tiling
from clarray.ops.compact import Compact
from clarray.ops.dtypes import INT64


@implements(Compact)
def run_compact(device: Device, routine: Compact, mask: Operand) -> list[TiledStorage]:
    shape = (routine.count,)
    if fits_whole(device, [mask.storage], [(shape, INT64), (mask.shape, mask.dtype)]):
        part, positions = mask.read(), device.empty(shape, INT64)
        write_positions(device, part, count_stretches(device, part), positions)
        return [TiledStorage.adopt(device, positions)]
    mask = blocked.boxed(device, mask)
    output, done = TiledStorage(device, shape, INT64), 0
    for box in blocked.each_block(mask.shape, (device.memory.limits.tile_elements(INT64),), routine.name):
        part = mask.read(box)
        counts = count_stretches(device, part)
        if found := int(TiledStorage.adopt(device, counts).fetch(tiling.whole(counts.shape)).sum()):
            positions = device.empty((found,), INT64)
            write_positions(device, part, counts, positions, box[0].start)
            output.write((range(done, done + found),), positions)
            done += found
    return [output]
