"""Scans of any size. Beyond the budget, each block starts from the last results of the one before it."""

from clarray.backends.opencl.kernels.scan.scan import as_lines, run_scan
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.library.scan import Scan


@implements(Scan)
def run_any_scan(device: Device, op: Scan, values: Operand, keys: Operand | None = None) -> list[TiledStorage]:
    shape, dtype, axis = values.shape, values.dtype, op.axis
    if fits_whole(device, [each.storage for each in (values, keys) if each], [(shape, dtype)] * 2):
        source = as_lines(device, values.read(), axis)
        result = device.empty(shape, dtype)
        run_scan(device, op.combine, source, as_lines(device, result, axis), keys and keys.read())
        return [TiledStorage.adopt(device, result)]
    values, keys = blocked.boxed(device, values), keys and blocked.boxed(device, keys)
    block = blocked.choose_block(device, shape, [values], [(shape, dtype)])
    output = TiledStorage(device, shape, dtype, block)
    streams = blocked.is_streaming(device, values.storage, output)
    order = (*(each for each in range(len(shape)) if each != axis), axis)  # a line is finished before the next
    last = None
    for turned in blocked.each_block(tuple(shape[a] for a in order), tuple(block[a] for a in order), op.name):
        box, span = tuple(turned[order.index(each)] for each in range(len(shape))), turned[-1]
        source, result = as_lines(device, values.read(box), axis), as_lines(device, output.open(box), axis)
        own_keys = keys and keys.read((range(max(span.start - 1, 0), span.stop),))
        run_scan(device, op.combine, source, result, own_keys, last if span.start else None)
        last = result.part((range(result.shape[0]), range(len(span) - 1, len(span)), range(result.shape[2])))
        if streams:
            output.write_behind(box)
    return [output]
