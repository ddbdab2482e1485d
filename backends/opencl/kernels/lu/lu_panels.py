"""The kernels that factor a panel of LU.

Each class takes panels of up to `widest(rows)` columns, which is 0 if it does not suit. One whose `moves_rows` is false
leaves the panel's own rows to be exchanged along with those beside it.
"""

from typing import NamedTuple

from clarray.backends.opencl.kernels.dense import grid, relay
from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import FLOAT64, is_double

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
    """A work-group for every few whole columns, on NVIDIA cards."""

    moves_rows = True

    def __init__(self, device: Device, a: Strided) -> None:
        self._device, self._shares = device, _SHARES[a.dtype.itemsize]
        self._room = relay.capacity(device, a.dtype) // a.shape[0]

    def _share(self, rows: int) -> _Share:
        return next(share for share in self._shares if rows <= share.height)

    def widest(self, rows: int) -> int:
        if not _NARROW < rows <= self._shares[-1].height:
            return 0
        share = self._share(rows)
        # A group that starts late must catch up with all earlier columns, so two rounds of groups are enough.
        widest = min(2 * self._device.traits.compute_units * share.columns, self._room // share.height - 2)
        return 1 << (widest.bit_length() - 1) if widest >= _NARROW else 0

    def factor(self, panel: Strided, pivots: Strided, top: int) -> None:
        device, dtype, (matrices, rows, width) = self._device, panel.dtype, panel.shape
        share = self._share(rows)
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
    """One tall matrix with a few work-items for each row, on NVIDIA cards."""

    moves_rows = False
    _GROUP_SIZE, _WIDEST = 512, 128

    def __init__(self, device: Device, a: Strided) -> None:
        self._device, self._units = device, min(device.traits.compute_units, 256)
        self._most_each = min(_NARROW, 256 // a.dtype.itemsize)
        self._most_sections = 8 if a.dtype == FLOAT64 else 4
        self._slots = 2 * self._units * (1 + self._WIDEST)
        self._mailbox: Strided | None = None
        self._suits = a.shape[0] == 1 and a.shape[1] > _NARROW and grid.is_available(device, self._slots)

    def _sections(self, rows: int) -> int:
        """How many work-items share a row: a power of two, or 0 if there are too few."""
        return 1 << min(self._units * self._GROUP_SIZE // rows, self._most_sections).bit_length() >> 1

    def widest(self, rows: int) -> int:
        return min(self._sections(rows) * self._most_each, self._WIDEST) if self._suits else 0

    def factor(self, panel: Strided, pivots: Strided, top: int) -> None:
        device, (_, rows, width), size = self._device, panel.shape, self._GROUP_SIZE
        self._mailbox = self._mailbox or grid.mailbox(device, self._slots)
        texts, sections = (*relay.TEXTS, "pivot_rank", "row_sections", "lu_panel_grid"), self._sections(rows)
        constants = {"SECTIONS": sections, "EACH": self.widest(rows) // sections, "MOST_GROUPS": self._units}
        program = build(device, "lu_panel_grid", texts, panel.dtype, size, **constants)
        sizes = integers(panel.offset, *panel.strides[1:], rows, width, pivots.offset + top, top)
        blocks = (panel.block, pivots.block, self._mailbox.block)
        device.launch(program, "tall LU panel", ceil_div(rows * sections, size), blocks, sizes)


class GroupPanels:
    """One work-group for each matrix, on any device."""

    moves_rows = True
    _WIDEST = 16
    _CPU_ROWS_AT_ONCE = 16

    def __init__(self, device: Device, a: Strided) -> None:
        self._device = device
        column_bytes = a.shape[0] * self._pitch(a.shape[1]) * a.dtype.itemsize
        self._affordable = max(device.memory.limits.scratch // column_bytes, 1)

    def widest(self, rows: int) -> int:
        return min(self._WIDEST, 1 << (self._affordable.bit_length() - 1))

    def _pitch(self, rows: int) -> int:
        return round_up(rows, 8) + self._CPU_ROWS_AT_ONCE if self._device.traits.is_cpu else rows

    def factor(self, panel: Strided, pivots: Strided, top: int) -> None:
        device, (matrices, rows, width) = self._device, panel.shape
        size = min(device.traits.group_size, 32 if rows <= 128 else 256)
        each, pitch = self._CPU_ROWS_AT_ONCE if device.traits.is_cpu else 4, self._pitch(rows)
        work = device.empty((matrices, width, pitch), panel.dtype)
        sizes = integers(panel.offset, *panel.strides, rows, width, pitch, pivots.offset + top, pivots.strides[0], top)
        constants = {"EACH": each, "WIDTH": self._WIDEST, "IS_DOUBLE": is_double(panel.dtype)}
        program = build(device, "lu_panel", ("lu_rounding", "pivot_rank", "lu_panel"), panel.dtype, size, **constants)
        at_once = watchdog.groups_at_once(device.traits, matrices, panel.size * width)
        device.launch(program, "LU panel", matrices, (panel.block, pivots.block, work.block), sizes, at_once=at_once)


Panels = RelayPanels | GridPanels | GroupPanels


def kinds_of_panel(device: Device, a: Strided) -> tuple[Panels, ...]:
    """For the stack `a`, the best first. The last suits any panel."""
    return RelayPanels(device, a), GridPanels(device, a), GroupPanels(device, a)
