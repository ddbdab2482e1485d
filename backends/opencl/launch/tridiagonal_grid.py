"""The reduction of Hermitian matrices to tridiagonal form on NVIDIA cards, hundreds of steps in a launch."""

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch import grid
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.launch.spectral_programs import build
from clarray.backends.opencl.memory.strided import Strided

_GROUP_SIZE = 512
_MOST_ROWS = 64  # for one work-group
_CACHE_BYTES = 188 << 10
_STEPS = 128  # in a launch: the next finds room for more of its shorter rows
_ELEMENTS_AT_ONCE = 16
_ENABLED = False


def largest_order(device: Device, a: Strided) -> int:
    """Of the last rows and columns of this stack that `reduce_corner` can take."""
    if not _ENABLED or not grid.is_available(device, _slots(a)):
        return 0
    in_registers = _GROUP_SIZE * min(8, 64 // a.dtype.itemsize)
    return min(in_registers, _MOST_ROWS * (device.traits.compute_units // a.shape[0]))


def reduce_corner(device: Device, a: Strided, order: int, bands: Strided, taus: Strided) -> None:
    """Finish `condense` for the dense stack a, of which the last `order` rows and columns remain."""
    (matrices, n, _), size = a.shape, a.dtype.itemsize
    mailbox = grid.mailbox(device, _slots(a))
    while order > 1:
        steps = (order - 2) % _STEPS + 1
        each = max(2, 1 << (ceil_div(order - 1, _GROUP_SIZE) - 1).bit_length())
        rows = max(1, _ELEMENTS_AT_ONCE * 8 // max(size, 8) // each)
        constants = {"EACH": each, "ROWS": rows, "MOST_ROWS": _MOST_ROWS, "CACHE": _CACHE_BYTES // size}
        program = build(device, ("grid_sync", "tridiagonal_grid"), "tridiagonal_grid", a.dtype, _GROUP_SIZE, **constants)
        groups = min(device.traits.compute_units // matrices, ceil_div(order, rows))
        blocks = (a.block, bands.block, taus.block, mailbox.block)
        device.launch(program, "tridiagonal steps", matrices * groups, blocks, integers(n, order, steps, groups))
        order -= steps


def _slots(a: Strided) -> int:
    """Two sets, each with two values for each row."""
    return a.shape[0] * a.shape[1] * a.dtype.itemsize // 2
