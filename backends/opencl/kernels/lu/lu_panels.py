"""The kernels that factor a panel of LU.

Each class takes panels of up to `widest` columns. One whose `moves_rows` is false leaves the panel's own rows
to be exchanged along with those beside it.
"""

from typing import NamedTuple

from clarray.backends.opencl.kernels.dense import grid, relay
from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import is_double

_NARROW = 32


class _Share(NamedTuple):
    """What a work-group of the relay keeps in registers."""

    items: int
    each: int  # rows for a work-item
    columns: int
    ahead: int  # columns of L on their way

    @property
    def height(self) -> int:
        return self.items * self.each


# By the size of an element, as measured on an H200.
_SHARES = {
    4: (_Share(64, 2, 16, 4), _Share(256, 2, 16, 4), _Share(256, 8, 16, 2), _Share(512, 8, 8, 2)),
    8: (_Share(64, 2, 16, 4), _Share(256, 2, 16, 4), _Share(256, 8, 8, 2), _Share(512, 8, 4, 1)),
    16: (_Share(64, 2, 8, 2), _Share(256, 2, 8, 2), _Share(256, 8, 4, 2)),
}


class RelayPanels:
    """A work-group for every few whole columns, on NVIDIA cards. Too tall a column leaves `widest` at 0."""

    moves_rows = True

    def __init__(self, device: Device, a: Strided, rows: int) -> None:
        self._device, self.widest = device, 0
        shares = [share for share in _SHARES[a.dtype.itemsize] if _NARROW < rows <= share.height]
        if shares and (room := relay.capacity(device, a.dtype)):
            self._share = share = shares[0]
            # A group that starts late must catch up with all earlier columns, so two rounds of groups are enough.
            widest = min(2 * device.traits.compute_units * share.columns, room // (a.shape[0] * share.height) - 2)
            self.widest = 1 << (widest.bit_length() - 1) if widest >= _NARROW else 0

    def factor(self, panel: Strided, pivots: Strided, top: int) -> None:
        device, share, dtype, (matrices, rows, width) = self._device, self._share, panel.dtype, panel.shape
        board = relay.blank_board(device, matrices * (width + 2) * share.height, dtype)
        texts = (*relay.TEXTS, "pivot_rank", "lu_relay")
        program = build(
            device, "lu_relay", texts, dtype, share.items, EACH=share.each, COLUMNS=share.columns, AHEAD=share.ahead
        )
        place = panel.offset, *panel.strides
        sizes = integers(*place, matrices, rows, width, pivots.offset + top, pivots.strides[0], top)
        groups = matrices * ceil_div(width, share.columns)
        device.launch(program, "LU panel", groups, (panel.block, pivots.block, board), sizes)

        program = build(device, "lu_collect", (*relay.TEXTS, "lu_collect"), dtype, 256)
        down, across = ceil_div(rows, 32), ceil_div(width, 32)
        sizes = integers(*place, rows, width, share.height, down, across)
        device.launch(program, "collect L", matrices * down * across, (panel.block, board), sizes)


class GridPanels:
    """One tall matrix with a work-item for each row, on NVIDIA cards. Otherwise `widest` is 0."""

    moves_rows = False

    def __init__(self, device: Device, a: Strided) -> None:
        matrices, rows, _ = a.shape
        self._device, self._units = device, device.traits.compute_units
        self._slots = 2 * self._units * (1 + _NARROW)
        self._mailbox: Strided | None = None
        suits = matrices == 1 and _NARROW < rows <= 512 * self._units and grid.is_available(device, self._slots)
        self.widest = min(_NARROW, 256 // a.dtype.itemsize) if suits else 0

    def factor(self, panel: Strided, pivots: Strided, top: int) -> None:
        device, (_, rows, width) = self._device, panel.shape
        self._mailbox = self._mailbox or grid.mailbox(device, self._slots)
        texts, size = ("grid_sync", "pivot_rank", "lu_panel_grid"), 256 if rows <= 256 * self._units else 512
        program = build(device, "lu_panel_grid", texts, panel.dtype, size, WIDTH=self.widest, MOST_GROUPS=self._units)
        sizes = integers(panel.offset, *panel.strides[1:], rows, width, pivots.offset + top, top)
        blocks = (panel.block, pivots.block, self._mailbox.block)
        device.launch(program, "tall LU panel", ceil_div(rows, size), blocks, sizes)


class GroupPanels:
    """One work-group for each matrix, on any device."""

    moves_rows = True
    _WIDEST = 16
    _CPU_ROWS_AT_ONCE = 16

    def __init__(self, device: Device, a: Strided) -> None:
        self._device = device
        column_bytes = a.shape[0] * self._pitch(a.shape[1]) * a.dtype.itemsize
        affordable = max(device.memory.limits.scratch // column_bytes, 1)
        self.widest = min(self._WIDEST, 1 << (affordable.bit_length() - 1))

    def _pitch(self, rows: int) -> int:
        return round_up(rows, 8) + self._CPU_ROWS_AT_ONCE if self._device.traits.is_cpu else rows

    def factor(self, panel: Strided, pivots: Strided, top: int) -> None:
        device, (matrices, rows, width) = self._device, panel.shape
        size = min(device.traits.group_size, 32 if rows <= 128 else 256)
        each, pitch = self._CPU_ROWS_AT_ONCE if device.traits.is_cpu else 4, self._pitch(rows)
        work = device.empty((matrices, width, pitch), panel.dtype)
        sizes = integers(panel.offset, *panel.strides, rows, width, pitch, pivots.offset + top, pivots.strides[0], top)
        constants = {"EACH": each, "WIDTH": self._WIDEST, "IS_DOUBLE": is_double(panel.dtype)}
        program = build(device, "lu_panel", ("lu_rounding", "lu_panel"), panel.dtype, size, **constants)
        at_once = watchdog.groups_at_once(device.traits, matrices, panel.size * width)
        device.launch(program, "LU panel", matrices, (panel.block, pivots.block, work.block), sizes, at_once=at_once)
