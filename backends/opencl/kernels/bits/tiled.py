"""Packing and unpacking bits at any size."""

from functools import cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.sort.sorting import contiguous
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.library.bits import UINT8, Bits

_BYTES_PER_CPU_ITEM = 1 << 15


@implements(Bits)
def run_bits(device: Device, op: Bits, source: Operand) -> list[TiledStorage]:
    shape = op.shape_for(source.shape)
    if fits_whole(device, [source.storage], [(shape, UINT8), (source.shape, UINT8)]):
        return [TiledStorage.adopt(device, _converted(device, op, source.read()))]
    source, output = blocked.boxed(device, source), TiledStorage(device, shape, UINT8)
    packed_shape, length = (shape, source.shape[-1]) if op.packs else (source.shape, shape[-1])
    block = tiling.slab_shape(packed_shape, device.memory.limits.tile_elements(UINT8))
    for packed in blocked.each_block(packed_shape, block, op.name):
        unpacked = (*packed[:-1], range(8 * packed[-1].start, min(8 * packed[-1].stop, length)))
        read, written = (unpacked, packed) if op.packs else (packed, unpacked)
        output.write(written, _converted(device, op, source.read(read)))
    return [output]


def _converted(device: Device, op: Bits, source: Strided) -> Strided:
    source, result = contiguous(device, source), device.empty(op.shape_for(source.shape), UINT8)
    packed, unpacked = (result, source) if op.packs else (source, result)
    length = unpacked.shape[-1] if unpacked.shape[-1] % 8 else unpacked.size  # rows of whole bytes are as good as one
    per_item = _BYTES_PER_CPU_ITEM if device.traits.is_cpu else 1
    sizes = integers(source.offset, length, packed.size, per_item, op.packs, op.order == "big")
    groups = ceil_div(packed.size, per_item * device.traits.group_size)
    device.launch(_build(device), "packbits" if op.packs else "unpackbits", groups, (source.block, result.block), sizes)
    return result


@cache
def _build(device: Device) -> Program:
    return device.build("bits", types.prelude() + kernels.text("bits_cpu"), device.traits.group_size)
