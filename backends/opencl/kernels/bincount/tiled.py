"""Totals by bin, of any number of elements."""

from typing import Any

from clarray.backends.opencl.kernels.bincount.bincount import launches
from clarray.backends.opencl.kernels.elementwise.maps import run_map
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir.dtypes import INT64
from clarray.ops.library.bincount import Bincount
from clarray.ops.schedule import formula


@implements(Bincount)
def run_bincount(device: Device, op: Bincount, numbers: Operand, *others: Any) -> list[TiledStorage]:
    cut = len(others) - op.numbers
    inputs, scalars = [numbers, *others[:cut]], op.typed(others[cut:])
    shape, dtype = (op.bins,), op.prologue[-1].dtype if op.prologue else others[0].dtype if others else INT64
    copies = [(each.shape, each.dtype) for each in inputs]  # of views that are not contiguous
    if fits_whole(device, {each.storage for each in inputs}, [(shape, dtype), *copies]):
        totals = device.empty(shape, dtype)
        _count(device, op, totals, [each.read() for each in inputs], scalars, range(op.bins))
        return [TiledStorage.adopt(device, totals)]

    inputs = [blocked.boxed(device, each) for each in inputs]
    at_once = device.memory.limits.tile_elements(dtype)
    output = TiledStorage(device, shape, dtype, (min(op.bins, at_once),))
    for _, bins in output.cells():
        totals = output.open(bins)
        for box in blocked.each_block(numbers.shape, (at_once,), op.name):
            part = device.empty(totals.shape, dtype) if box[0].start else totals
            _count(device, op, part, [each.read(box) for each in inputs], scalars, *bins)
            if part is not totals:
                run_map(device, formula.update("add", dtype), [part, totals], [totals], label="bincount: join")
    return [output]


def _count(
    device: Device, op: Bincount, totals: Strided, inputs: list[Strided], scalars: list[Any], bins: range
) -> None:
    for launch in launches(device, device.empty, op, totals, *inputs, bins=bins):
        launch.run(device, scalars)
