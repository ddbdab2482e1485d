"""Compaction of a mask of any size."""

from typing import Any

from clarray.backends.opencl.kernels.indexing.compact import count_stretches, write_selected
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import INT64
from clarray.ops.library.compact import Compact


@implements(Compact)
def run_compact(device: Device, op: Compact, mask: Operand, *rest: Any) -> list[TiledStorage]:
    values: Operand | None = rest[0] if len(rest) > 1 else None
    shape, dtype = (rest[-1],), values.dtype if values else INT64
    if fits_whole(device, {mask.storage, (values or mask).storage}, [(shape, dtype), (mask.shape, mask.dtype)]):
        inputs, result = (mask.read(), values and values.read()), device.empty(shape, dtype)
        write_selected(device, *inputs, count_stretches(device, *inputs), result)
        return [TiledStorage.adopt(device, result)]
    mask, values = blocked.boxed(device, mask), values and blocked.boxed(device, values)
    output, done = TiledStorage(device, shape, dtype), 0
    for box in blocked.each_block(mask.shape, (device.memory.limits.tile_elements(dtype),), op.name):
        inputs = mask.read(box), values and values.read(box)
        counts = count_stretches(device, *inputs)
        if found := int(TiledStorage.adopt(device, counts).fetch(tiling.whole(counts.shape)).sum()):
            result = device.empty((found,), dtype)
            write_selected(device, *inputs, counts, result, box[0].start)
            output.write((range(done, done + found),), result)
            done += found
    return [output]
