"""LU of matrices that do not fit, in bands of whole columns, so that pivoting sees the whole column.

Each band is brought up to date by all earlier ones (left-looking), and written once. All bands take turns in one
buffer. One leaves it a tile at a time while the next comes in behind, so that the bus works both ways at once.
"""

from collections import deque
from collections.abc import Iterator

from clarray.backends.opencl.kernels.dense.stacks import as_stack
from clarray.backends.opencl.kernels.elementwise.maps import copy
from clarray.backends.opencl.kernels.lu.lu import exchange_rows, factor_columns, first_columns
from clarray.backends.opencl.kernels.triangular.tiled import band_parts, substitute, triangle_parts
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, Stream
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import progress
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import BOOL, INT32
from clarray.ops.ir.tiling import Box, spans
from clarray.ops.linalg.lu import LuFactor
from clarray.ops.linalg.singularity import COLUMNS, is_tested

_EACH_WAY = 3  # of the tiles beside the room, how many are loaded ahead, and how many are on their way out


class BandedLu:
    """Factors the matrices `stack` of `a` into `packed`, with room on the device for `width` columns."""

    def __init__(self, device: Device, a: Operand, packed: TiledStorage, stack: Box, width: int) -> None:
        m, n = a.shape[-2:]
        self._device, self._a, self._packed, self._stack = device, a, packed, stack
        # Every later band reads the earlier ones, so the narrowest goes first.
        step = packed.tile_shape[-1] if width < n else width
        first = min(round_up((n - 1) % width + 1, step), n)
        self.bands = [range(first), *spans(range(first, n), width)]
        self.pivots = device.empty((*tiling.extents(stack), n), INT32)
        self.is_regular = device.empty(tiling.extents(stack), BOOL)
        self._steps = as_stack(device, self.pivots, core_rank=1)
        self._room = device.empty((*tiling.extents(stack), m, width), a.dtype)
        self._streams = blocked.is_streaming(device, a.storage, packed)
        self._leaving: deque[tuple[Box, Strided]] = deque()  # from the top down
        self._start_loading(a, range(m), self.bands[0])

    def factor(self) -> None:
        """Leave `packed`, `pivots` and `is_regular` as `LuFactor` defines them."""
        for _ in self.each_band(saves_last=True):
            pass
        self._reorder_lower()
        while self._leaving:
            self._save_next()

    def each_band(self, saves_last: bool) -> Iterator[tuple[range, Strided]]:
        """Yield each band's columns and its factors, as a stack. L keeps the row order of its own band's time."""
        rows = range(self._a.shape[-2])
        for index, own in enumerate(progress.tracked(self.bands, len(self.bands), LuFactor.name)):
            x, is_last = self._finish_loading(), own is self.bands[-1]
            self._update(x, own)
            if saves_last or not is_last:
                self._start_saving(rows, own)
            if not is_last:
                # The top is finished already, so some of it can leave while the rest is factored.
                for _ in range(_EACH_WAY):
                    if self._leaving[0][0][-2].stop <= own.start:
                        self._save_next()
                self._start_loading(self._a, rows, self.bands[index + 1])
            factor_columns(self._device, x, self._steps, self.is_regular, self._original(x, own), own.start)
            yield own, x

    def _original(self, x: Strided, own: range) -> Strided | None:
        """A copy of the columns that get the exact test for singularity."""
        if own.start > 0 or not is_tested(self._a.shape):
            return None
        in_a_tile = self._device.memory.limits.tile_elements(x.dtype) // x.shape[1]  # no more fits beside a band
        return first_columns(self._device, x, COLUMNS if len(self.bands) == 1 else min(max(in_a_tile, 1), COLUMNS))

    def _update(self, x: Strided, own: range) -> None:
        """Apply all earlier bands."""
        device, lower, starting_at = self._device, Operand.of(self._packed), {band.start: band for band in self.bands}
        for box, part in Stream(device, lower, triangle_parts(device, lower, self._stack, range(own.start), True)):
            rows, columns = box[-2:]
            if rows == columns and columns.start in starting_at:
                exchange_rows(device, x, self._steps, starting_at[columns.start])
            substitute(device, box, part, x, lower=True, unit=True)
            del part

    def _reorder_lower(self) -> None:
        """Give all of L the final row order."""
        m, n = self._a.shape[-2:]
        for own in self.bands[-2::-1]:  # the latest first, since it may still be on the device
            below = range(own.stop, m)
            self._start_loading(Operand.of(self._packed), below, own)
            # None of these steps points above `below`.
            exchange_rows(self._device, self._finish_loading(), self._steps, range(own.stop, n))
            self._start_saving(below, own)

    def _start_loading(self, source: Operand, rows: range, own: range) -> None:
        self._band = (*self._stack, range(self._a.shape[-2]), own)  # so a row has the same place in every band
        boxes = band_parts(self._device, source, (*self._stack, rows, own))
        self._coming = Stream(self._device, source, boxes, _EACH_WAY)

    def _finish_loading(self) -> Strided:
        """All rows of the band, as a stack."""
        leaving, coming = self._leaving, self._coming
        while coming.boxes:
            if leaving:
                self._save_next()
            if not leaving or coming.boxes[0][-2].stop <= leaving[0][0][-2].start:
                part, values = next(coming)
                copy(self._device, self._room.part(part, self._band), values)
                del values
        return as_stack(self._device, self._room.part(self._band, self._band))

    def _start_saving(self, rows: range, own: range) -> None:
        box = (*self._stack, rows, own)
        parts = (tiling.overlap(box, tile_box) for _, tile_box in self._packed.cells(box))
        self._leaving.extend((part, self._room.part(part, self._band)) for part in parts)

    def _save_next(self) -> None:
        part, values = self._leaving.popleft()
        self._packed.write(part, values)
        if self._streams:
            self._packed.write_behind(part)
