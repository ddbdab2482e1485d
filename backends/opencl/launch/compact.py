"""The positions of a mask's true elements, in two launches: count each stretch, then write."""

import struct
from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.programs import Program
from clarray.ops.dtypes import INT32

_ELEMENTS_PER_GPU_ITEM = 8
_LEAST_CPU_STRETCH = 1 << 15


def _span(device: Device, length: int) -> int:
    traits = device.traits
    unit = _LEAST_CPU_STRETCH if traits.is_cpu else traits.group_size * _ELEMENTS_PER_GPU_ITEM
    return round_up(ceil_div(length, 16 * traits.compute_units), unit)


def count_stretches(device: Device, mask: Strided) -> Strided:
    counts = device.empty((ceil_div(mask.size, _span(device, mask.size)),), INT32)
    _launch(device, mask, counts, None, 0)
    return counts


def write_positions(device: Device, mask: Strided, counts: Strided, positions: Strided, origin: int = 0) -> None:
    """Fill the dense scratch `positions`. The mask's first element has the position `origin`."""
    _launch(device, mask, counts, positions, origin)


def _launch(device: Device, mask: Strided, counts: Strided, positions: Strided | None, origin: int) -> None:
    writes = positions is not None
    sizes = struct.pack("q", origin) + integers(
        mask.offset, *mask.strides, mask.size, _span(device, mask.size), writes, 0
    )
    blocks = (mask.block, counts.block, (positions or counts).block)
    device.launch(_build(device), "compact" if writes else "count", counts.size, blocks, sizes)


@lru_cache(maxsize=16)
def _build(device: Device) -> Program:
    text = kernels.text("compact_cpu" if device.traits.is_cpu else "compact_gpu")
    source = types.prelude() + types.defines(EACH=_ELEMENTS_PER_GPU_ITEM) + text
    return device.build("compact", source, device.traits.group_size)
