"""Totals by bin, of any number of elements."""

from clarray.backends.opencl.kernels.bincount.bincount import bincount
from clarray.backends.opencl.kernels.elementwise.maps import run_map
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir.dtypes import INT64
from clarray.ops.library.bincount import Bincount
from clarray.ops.schedule import formula


@implements(Bincount)
def run_bincount(device: Device, op: Bincount, numbers: Operand, weights: Operand | None = None) -> list[TiledStorage]:
    shape, dtype = (op.bins,), weights.dtype if weights else INT64
    inputs = [numbers, weights] if weights else [numbers]
    copies = [(each.shape, each.dtype) for each in inputs]  # of views that are not contiguous
    if fits_whole(device, {each.storage for each in inputs}, [(shape, dtype), *copies]):
        totals = device.empty(shape, dtype)
        bincount(device, numbers.read(), weights and weights.read(), totals, op.bins)
        return [TiledStorage.adopt(device, totals)]

    numbers, weights = blocked.boxed(device, numbers), weights and blocked.boxed(device, weights)
    at_once = device.memory.limits.tile_elements(dtype)
    output = TiledStorage(device, shape, dtype, (min(op.bins, at_once),))
    for _, bins in output.cells():
        totals = output.open(bins)
        for box in blocked.each_block(numbers.shape, (at_once,), op.name):
            part = device.empty(totals.shape, dtype) if box[0].start else totals
            bincount(device, numbers.read(box), weights and weights.read(box), part, op.bins, bins[0].start)
            if part is not totals:
                run_map(device, formula.update("add", dtype), [part, totals], [totals], label="bincount: join")
    return [output]
