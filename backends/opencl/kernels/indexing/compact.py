"""Compaction by a mask, in two launches: count each stretch, then write."""

import struct
from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import INT32, INT64

_ELEMENTS_PER_GPU_ITEM = 8
_LEAST_CPU_STRETCH = 1 << 15


def _span(device: Device, length: int) -> int:
    traits = device.traits
    unit = _LEAST_CPU_STRETCH if traits.is_cpu else traits.group_size * _ELEMENTS_PER_GPU_ITEM
    return round_up(ceil_div(length, 16 * traits.compute_units), unit)


def count_stretches(device: Device, mask: Strided, values: Strided | None) -> Strided:
    """The first launch. It shares its kernel with the second, for the same `values`."""
    counts = device.empty((ceil_div(mask.size, _span(device, mask.size)),), INT32)
    _launch(device, mask, values, counts, None, 0)
    return counts


def write_selected(
    device: Device, mask: Strided, values: Strided | None, counts: Strided, result: Strided, origin: int = 0
) -> None:
    """Fill the dense `result` with values, or else with positions that count from `origin`."""
    _launch(device, mask, values, counts, result, origin)


def _launch(
    device: Device, mask: Strided, values: Strided | None, counts: Strided, result: Strided | None, origin: int
) -> None:
    source, length = values or mask, mask.size
    sizes = struct.pack(
        "q8i", origin, mask.offset, *mask.strides, source.offset, *source.strides, length, _span(device, length),
        result is not None, values is not None,
    )  # fmt: skip
    program = _build(device, (values.dtype if values else INT64).itemsize)
    blocks = (mask.block, source.block, counts.block, (result or counts).block)
    device.launch(program, "compact" if result else "count", counts.size, blocks, sizes)


@lru_cache(maxsize=64)
def _build(device: Device, itemsize: int) -> Program:
    text = kernels.text("compact") + kernels.text("compact_cpu" if device.traits.is_cpu else "compact_gpu")
    source = types.prelude() + types.defines(T=types.BITS_TYPES[itemsize], EACH=_ELEMENTS_PER_GPU_ITEM) + text
    return device.build("compact", source, device.traits.group_size)
