"""Fourier transforms of any size: whole lines pass through the device, and longer ones are folded first."""

from clarray.backends.opencl.kernels.fft.fft import transform_lines
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.graphs import as_node, computed
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.library.fft import PRIMES, Fft, complex_type, in_four_steps

# Of the two dozen that fit. A block is held up to three times over, beside the tiles that it is read from.
_TILES_IN_A_BLOCK = 4


@implements(Fft)
def run_fft(device: Device, op: Fft, x: Operand) -> list[TiledStorage]:
    dtype, before, after = complex_type(x.dtype), x.shape[: op.axis], x.shape[op.axis + 1 :]
    if fits_whole(device, [x.storage], [((*before, op.length, *after), dtype)] * 2):
        return [TiledStorage.adopt(device, transform_lines(device, op, x.read()))]
    limits = device.memory.limits
    terms = min(min(_TILES_IN_A_BLOCK * limits.tile, limits.buffer) // dtype.itemsize, MOST_ELEMENTS)
    if op.length > max(terms, *PRIMES):
        return [_folded(device, op, x)]
    lines = tiling.tile_shape(before + after, max(terms // op.length, 1))
    return [_in_blocks(device, op, blocked.boxed(device, x), (*lines[: op.axis], op.kept, *lines[op.axis :]))]


def _in_blocks(device: Device, op: Fft, x: Operand, block: tuple[int, ...]) -> TiledStorage:
    dtype = op.result_type(x.dtype)
    tile = tiling.tile_shape(block, device.memory.limits.tile_elements(dtype))
    output = TiledStorage(device, op.result_shape(x.shape), dtype, tile)
    streams = blocked.is_streaming(device, output, x.storage)
    for box in blocked.each_block(output.shape, block, op.name):
        lines = (*box[: op.axis], range(x.shape[op.axis]), *box[op.axis + 1 :])
        output.write(box, transform_lines(device, op, x.read(lines)))
        if streams:
            output.write_behind(box)
    return output


def _folded(device: Device, op: Fft, x: Operand) -> TiledStorage:
    """Only now is the budget known, so the graph of shorter transforms is planned and run here."""
    return computed(device, in_four_steps(op, as_node(x)))
