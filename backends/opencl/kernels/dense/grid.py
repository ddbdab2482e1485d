"""Launches whose work-groups exchange messages: see `kernels/dense/grid_sync.cl`."""

from clarray.backends.opencl.kernels.elementwise.maps import fill
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import FLOAT32, INT64

_SLOT_BYTES = 16


def is_available(device: Device, slots: int) -> bool:
    """Whether the device runs inline PTX, and the budget has room for a mailbox of this size."""
    return slots * _SLOT_BYTES <= device.memory.limits.scratch and gemm.has_matrix_units(device, FLOAT32)


def mailbox(device: Device, slots: int) -> Strided:
    box = device.empty((slots * _SLOT_BYTES // INT64.itemsize,), INT64)
    fill(device, box, 0)
    return box
