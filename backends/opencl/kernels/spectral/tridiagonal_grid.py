"""The reduction of Hermitian matrices to tridiagonal form on NVIDIA cards, many steps in a launch.

It writes the matrix at every step, which pays while much of that stays on the chip. See `tridiagonal_grid.cl`.
"""

from functools import cache

from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.dense import grid
from clarray.backends.opencl.kernels.spectral.spectral_programs import build
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.support.errors import DeviceError
from clarray.ops.ir.dtypes import DType

_GROUP_SIZE = 512
_STEPS = 128  # in a launch, and a divisor of the group's size. The next launch has room for more of its shorter rows
_FEWEST_ROWS, _MOST_ROWS = 4, 64  # for a work-group
_LOCAL_BYTES = 220 << 10
_SPARE_WORDS = 120  # registers of a work-item, for rows and vectors


def largest_order(device: Device, a: Strided) -> int:
    """How many of the last rows and columns of this stack `reduce_corner` can take."""
    if not (grid.is_available(device, _slots(a)) and _builds(device, a.dtype)):
        return 0
    most_columns = _GROUP_SIZE * min(12, 64 // a.dtype.itemsize)
    return min(most_columns, _MOST_ROWS * (device.traits.compute_units // a.shape[0]))


def reduce_corner(device: Device, a: Strided, order: int, bands: Strided, taus: Strided) -> None:
    """Finish `tridiagonalise` for the dense stack a, of which the last `order` rows and columns remain."""
    matrices, n, _ = a.shape
    blocks = (a.block, bands.block, taus.block, grid.mailbox(device, _slots(a)).block)
    while order > 1:
        steps = (order - 2) % _STEPS + 1
        program = _program(device, a.dtype, ceil_div(order - 1, _GROUP_SIZE))
        groups = min(device.traits.compute_units // matrices, ceil_div(order, _FEWEST_ROWS))
        device.launch(program, "tridiagonal steps", matrices * groups, blocks, integers(n, order, steps, groups))
        order -= steps


def _slots(a: Strided) -> int:
    """Two sets, each with two values for each row. A slot carries eight bytes."""
    return a.shape[0] * a.shape[1] * a.dtype.itemsize // 2


@cache
def _builds(device: Device, dtype: DType) -> bool:
    """So much local memory is beyond what the driver promises, and beyond what cards before Hopper have."""
    if (device.traits.compute_capability or (0, 0)) < (9, 0):
        return False
    try:
        _program(device, dtype, 1)
    except DeviceError:
        return False
    return True


def _program(device: Device, dtype: DType, each: int) -> Program:
    """For `each` columns in a work-item. The registers that its vectors and messages leave hold rows."""
    batch = 4 if each <= 4 else 2
    spare_rows = _SPARE_WORDS * 4 // (each * max(dtype.itemsize, 8)) - 6
    held = max(0, min(spare_rows, 4 * each, 12)) // batch * batch
    cached = _LOCAL_BYTES // dtype.itemsize - _MOST_ROWS * (_GROUP_SIZE // 32 + 5)
    constants = {"EACH": each, "BATCH": batch, "HELD": held, "CACHE": cached, "MOST_ROWS": _MOST_ROWS}
    return build(device, ("grid_sync", "tridiagonal_grid"), "tridiagonal_grid", dtype, _GROUP_SIZE, **constants)
