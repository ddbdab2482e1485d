"""Compaction by a mask, in two launches: count each stretch, then write."""

import struct
from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import symbols
from clarray.ops.ir.dtypes import INT32, INT64
from clarray.ops.library.compact import Compact

_ELEMENTS_PER_GPU_ITEM = 8
_LEAST_CPU_STRETCH = 1 << 15

_pack_sizes = struct.Struct("q8i").pack


def _span(device: Device, length: int) -> int:
    traits = device.traits
    unit = _LEAST_CPU_STRETCH if traits.is_cpu else traits.group_size * _ELEMENTS_PER_GPU_ITEM
    return round_up(ceil_div(length, 16 * traits.compute_units), unit)


def launches(
    device: Device, empty: Empty, op: Compact, result: Strided, mask: Strided, values: Strided | None = None
) -> list[Launch]:
    """For values that fit the device."""
    counts = empty_counts(device, empty, mask)
    return [launch(device, mask, values, counts), launch(device, mask, values, counts, result)]


def empty_counts(device: Device, empty: Empty, mask: Strided) -> Strided:
    return empty((ceil_div(mask.size, _span(device, mask.size)),), INT32)


def launch(
    device: Device,
    mask: Strided,
    values: Strided | None,
    counts: Strided,
    result: Strided | None = None,
    origin: int = 0,
) -> Launch:
    """Fill `counts`. Or, after that, the dense `result`: with values, or else with positions from `origin` on."""
    source, length = values or mask, mask.size
    sizes = symbols.apply(
        _pack_sizes, origin, mask.offset, *mask.strides, source.offset, *source.strides, length, _span(device, length),
        result is not None, values is not None,
    )  # fmt: skip
    kernel = _build(device, (values.dtype if values else INT64).itemsize)
    blocks = (mask.block, source.block, counts.block, (result or counts).block)
    return Launch(kernel, (counts.size, 0, sizes), (), blocks, (), "compact" if result else "count")


@lru_cache(maxsize=64)
def _build(device: Device, itemsize: int) -> BuiltKernel:
    text = kernels.text("compact") + kernels.text("compact_cpu" if device.traits.is_cpu else "compact_gpu")
    source = types.prelude() + types.defines(T=types.BITS_TYPES[itemsize], EACH=_ELEMENTS_PER_GPU_ITEM) + text
    return BuiltKernel(device.build("compact", source, device.traits.group_size))
