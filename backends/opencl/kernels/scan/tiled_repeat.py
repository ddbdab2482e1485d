"""Run-length decoding at any size. Beyond the budget, the runs are taken a tile at a time."""

import struct
from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.library.repeat import Repeat

_ELEMENTS_PER_CPU_ITEM = 1 << 15
_SIZES = struct.Struct("q8i")


@implements(Repeat)
def run_repeat(device: Device, op: Repeat, values: Operand, ends: Operand) -> list[TiledStorage]:
    shape, dtype = (op.total,), values.dtype
    if fits_whole(device, {values.storage, ends.storage}, [(shape, dtype)]):
        result = device.empty(shape, dtype)
        _fill(device, values.read(), ends.read(), result, 0)
        return [TiledStorage.adopt(device, result)]
    values, ends = blocked.boxed(device, values), blocked.boxed(device, ends)
    at_once = device.memory.limits.tile_elements(dtype)
    output, done = TiledStorage(device, shape, dtype, (min(op.total, at_once),)), 0
    for (runs,) in blocked.each_block(values.shape, (at_once,), op.name):
        stop = ends.storage.fetch(ends.index_map.footprint((runs[-1:],))).item()
        while done < stop:
            span = range(done, min(stop, done - done % at_once + at_once))  # within one tile
            part = device.empty((len(span),), dtype)
            _fill(device, values.read((runs,)), ends.read((runs,)), part, done)
            output.write((span,), part)
            done = span.stop
    return [output]


def _fill(device: Device, values: Strided, ends: Strided, result: Strided, first: int) -> None:
    per_item = _ELEMENTS_PER_CPU_ITEM if device.traits.is_cpu else 1
    sizes = _SIZES.pack(
        first, values.offset, *values.strides, ends.offset, *ends.strides, ends.size, result.size, per_item, 0
    )
    groups = ceil_div(result.size, per_item * device.traits.group_size)
    blocks = (values.block, ends.block, result.block)
    device.launch(_build(device, values.dtype.itemsize), "repeat", groups, blocks, sizes)


@lru_cache(maxsize=64)
def _build(device: Device, itemsize: int) -> Program:
    names = types.defines(T=types.BITS_TYPES[itemsize], IS_CPU=device.traits.is_cpu)
    return device.build("repeat", types.prelude() + names + kernels.text("repeat"), device.traits.group_size)
