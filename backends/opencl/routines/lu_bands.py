"""LU of matrices that do not fit, in bands of whole columns, so that pivoting sees the whole column.

Each band is brought up to date by all earlier ones (left-looking), and written once. All bands take turns in one
buffer. Finished tiles leave it one at a time between other steps, so that the bus works both ways at once.
"""

from collections import deque
from collections.abc import Iterator

from clarray.backends import progress
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.lu import exchange_rows, factor_columns
from clarray.backends.opencl.launch.maps import copy
from clarray.backends.opencl.launch.spaces import round_up
from clarray.backends.opencl.launch.stacks import as_stack
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.operand import Operand, Stream
from clarray.backends.opencl.routines import blocked
from clarray.backends.opencl.routines.triangular import band_parts, substitute, triangle_parts
from clarray.backends.opencl.storage import TiledStorage
from clarray.ops import tiling
from clarray.ops.dtypes import INT32
from clarray.ops.lu import LuFactor
from clarray.ops.tiling import Box, spans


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
        self._steps = as_stack(device, self.pivots, core_rank=1)
        self._room = device.empty((*tiling.extents(stack), m, width), a.dtype)
        self._streams = blocked.is_streaming(device, a.storage, packed)
        self._unsaved: deque[tuple[Box, Strided]] = deque()  # what is still to leave the room, from the top down

    def factor(self) -> Strided:
        """Leave `packed` as `LuFactor` defines it, and return the pivots."""
        for _ in self.each_band(saves_last=True):
            pass
        self._reorder_lower()
        self._save_all()
        return self.pivots

    def each_band(self, saves_last: bool) -> Iterator[tuple[range, Strided]]:
        """Yield each band's columns and its factors, as a stack. L keeps the row order of its own band's time."""
        device, rows = self._device, range(self._a.shape[-2])
        coming = band_parts(device, self._a, (*self._stack, rows, self.bands[0]))
        for index, own in enumerate(progress.tracked(self.bands, len(self.bands), LuFactor.name)):
            x = self._load(coming, own)
            if saves_last or own is not self.bands[-1]:
                self._plan_saving(rows, own)
            self._update(x, own)
            if own is not self.bands[-1]:
                coming = band_parts(device, self._a, (*self._stack, rows, self.bands[index + 1]))
            factor_columns(device, x, self._steps, own.start)
            yield own, x

    def _update(self, x: Strided, own: range) -> None:
        """Apply all earlier bands."""
        device, starting_at = self._device, {band.start: band for band in self.bands}
        for box, part in triangle_parts(device, Operand.of(self._packed), self._stack, range(own.start), lower=True):
            rows, columns = box[-2:]
            if rows == columns and columns.start in starting_at:
                exchange_rows(device, x, self._steps, starting_at[columns.start])
            substitute(device, box, part, x, lower=True, unit=True)
            del part
            if self._unsaved and self._unsaved[0][0][-2].stop <= columns.stop:
                self._save_next()

    def _reorder_lower(self) -> None:
        """Give all of L the final row order."""
        device, (m, n) = self._device, self._a.shape[-2:]
        for own in self.bands[-2::-1]:  # the latest first, since it may still be on the device
            below = range(own.stop, m)
            x = self._load(band_parts(device, Operand.of(self._packed), (*self._stack, below, own)), own)
            exchange_rows(device, x, self._steps, range(own.stop, n))  # none of these points above `below`
            self._plan_saving(below, own)

    def _place(self, box: Box, own: range) -> Strided:
        """Where this part of a band lies. A row has the same place in every band."""
        return self._room.part(box, (*self._stack, range(self._a.shape[-2]), own))

    def _load(self, parts: Stream, own: range) -> Strided:
        """Bring a band in while the last one leaves. Returns all its rows, as a stack."""
        for box, values in parts:
            if self._unsaved:
                self._save_next()
            while self._unsaved and self._unsaved[0][0][-2].start < box[-2].stop:
                self._save_next()
            copy(self._device, self._place(box, own), values)
            del values
        return as_stack(self._device, self._place((*self._stack, range(self._a.shape[-2]), own), own))

    def _plan_saving(self, rows: range, own: range) -> None:
        box = (*self._stack, rows, own)
        parts = (tiling.overlap(box, tile_box) for _, tile_box in self._packed.cells(box))
        self._unsaved.extend((part, self._place(part, own)) for part in parts)

    def _save_next(self) -> None:
        part, values = self._unsaved.popleft()
        self._packed.write(part, values)
        if self._streams:
            self._packed.write_behind(part)

    def _save_all(self) -> None:
        while self._unsaved:
            self._save_next()
