"""Scratch for loops whose arrays shrink at every step."""

from math import prod

from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import c_strides


def reusable_scratch(device: Device, shape: Shape, dtype: DType) -> Strided:
    """Like `device.empty`, in a buffer of one of few sizes, so that later steps find it in the pool."""
    size = prod(shape) * dtype.itemsize
    rounded = min(1 << (size - 1).bit_length(), device.memory.limits.scratch)
    return Strided(device.memory.allocate(max(size, rounded)), dtype, 0, shape, c_strides(shape))
