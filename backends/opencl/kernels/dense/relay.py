"""Launches whose work-groups hand results on to later ones: see `kernels/dense/relay.cl`."""

from clarray.backends.opencl.kernels.elementwise.maps import fill
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.scratch import reusable_scratch
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.memory.pool import Block
from clarray.ops.ir.dtypes import FLOAT32, INT32, DType

TEXTS = ("grid_sync", "relay")
_HEADER_WORDS = 32


def capacity(device: Device, dtype: DType) -> int:
    """How many values a board can hold: none unless the device runs inline PTX."""
    if not gemm.has_matrix_units(device, FLOAT32):
        return 0
    words = min(device.memory.limits.scratch // INT32.itemsize, MOST_ELEMENTS) - _HEADER_WORDS
    return words * INT32.itemsize // dtype.itemsize


def blank_board(device: Device, values: int, dtype: DType) -> Block:
    board = reusable_scratch(device, (_HEADER_WORDS + values * dtype.itemsize // INT32.itemsize,), INT32)
    fill(device, board, -1)
    return board.block
