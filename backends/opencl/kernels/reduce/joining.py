"""Joining a split reduction within its own launch: see `kernels/reduce/join_gpu.cl`."""

from functools import cache

import numpy as np

from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.pool import Block, unpooled

_COUNTERS = 1024
_BYTES = 4 << 20


def fence_of(traits: Traits) -> str | None:
    """C that makes a work-item's writes visible to all other groups. OpenCL 1.2 itself has none."""
    return 'asm volatile("membar.gl;" ::: "memory")' if traits.compute_capability else None


def is_possible(traits: Traits, rectangles: int, partial_bytes: int) -> bool:
    return fence_of(traits) is not None and rectangles <= _COUNTERS and 4 * _COUNTERS + partial_bytes <= _BYTES


def defines(traits: Traits) -> str:
    return types.defines(COUNTERS=_COUNTERS, DEVICE_FENCE=fence_of(traits))


@cache
def workspace(device: Device) -> Block:
    """One serves all launches, since they run in order."""
    if device.is_rehearsal:
        return device.memory.allocate(_BYTES)
    return unpooled(device.context, np.zeros(_BYTES, np.uint8))
