"""Compaction, block by block."""

from typing import Any

from clarray.backends.opencl.kernels.indexing import compact
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import INT64
from clarray.ops.library.compact import Compact


@implements(Compact)
def run_compact(device: Device, op: Compact, mask: Operand, *rest: Any) -> list[TiledStorage]:
    values: Operand | None = rest[0] if len(rest) > 1 else None
    shape, dtype = (rest[-1],), values.dtype if values else INT64
    mask, values = blocked.boxed(device, mask), values and blocked.boxed(device, values)
    output, done = TiledStorage(device, shape, dtype), 0
    for box in blocked.each_block(mask.shape, (device.memory.limits.tile_elements(dtype),), op.name):
        inputs = mask.read(box), values and values.read(box)
        counts = compact.empty_counts(device, device.empty, inputs[0])
        compact.launch(device, *inputs, counts).run(device)
        if found := int(TiledStorage.adopt(device, counts).fetch(tiling.whole(counts.shape)).sum()):
            result = device.empty((found,), dtype)
            compact.launch(device, *inputs, counts, result, box[0].start).run(device)
            output.write((range(done, done + found),), result)
            done += found
    return [output]
