"""Stacks of matrices, as the factorisation kernels take them: with one leading axis."""

from math import prod

from clarray.backends.opencl.kernels.elementwise.maps import dense_copy
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided


def as_stack(device: Device, array: Strided, core_rank: int = 2) -> Strided:
    """Join all axes before the last `core_rank`. This is a view if strides allow, as they do for dense arrays."""
    cut = len(array.shape) - core_rank
    shape = (prod(array.shape[:cut]), *array.shape[cut:])
    if (layout := array.layout.reshaped(shape)) is None:
        return as_stack(device, dense_copy(device, array), core_rank)
    return array.laid_out(layout)


def split_point(extent: int, unit: int) -> int:
    """Where recursion cuts `extent`: near the middle, on a multiple of `unit`."""
    return max(unit, (extent // 2 + unit - 1) // unit * unit)
