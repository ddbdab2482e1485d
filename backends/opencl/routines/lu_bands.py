"""LU of matrices that do not fit, in bands of whole columns, so that pivoting sees the whole column.

Each band is brought up to date by all earlier ones (left-looking), and written once.
"""

from collections.abc import Iterator

from clarray.backends import progress
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.lu import exchange_rows, factor_columns
from clarray.backends.opencl.launch.spaces import round_up
from clarray.backends.opencl.launch.stacks import as_stack
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.operand import Operand
from clarray.backends.opencl.routines import blocked
from clarray.backends.opencl.routines.triangular import load_band, sweep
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

    def factor(self) -> Strided:
        """Leave `packed` as `LuFactor` defines it, and return the pivots."""
        for _ in self.each_band(saves_last=True):
            pass
        self._reorder_lower()
        return self.pivots

    def each_band(self, saves_last: bool) -> Iterator[tuple[range, Strided]]:
        """Yield each band's columns and its factors, as a stack. L keeps the row order of its own band's time."""
        device, stack, m = self._device, self._stack, self._a.shape[-2]
        for index, own in enumerate(progress.tracked(self.bands, len(self.bands), LuFactor.name)):
            box, saves = (*stack, range(m), own), saves_last or own is not self.bands[-1]
            band = load_band(device, self._a, box, self._room)
            x = as_stack(device, band)
            for earlier in self.bands[:index]:
                exchange_rows(device, x, self._steps, earlier)
                sweep(device, Operand.of(self._packed), stack, x, earlier, lower=True, unit=True)
            # The top is finished already, and can leave while the rest is factored.
            top = own.start - own.start % self._packed.tile_shape[-2]
            if saves and top:
                self._save((*stack, range(top), own), band, box)
            factor_columns(device, x, self._steps, own.start)
            yield own, x
            if saves:
                self._save((*stack, range(top, m), own), band, box)

    def _reorder_lower(self) -> None:
        """Give all of L the final row order."""
        device, (m, n) = self._device, self._a.shape[-2:]
        for own in self.bands[-2::-1]:  # the latest first, since it may still be on the device
            box = (*self._stack, range(own.stop, m), own)
            below = load_band(device, Operand.of(self._packed), box, self._room)
            x = as_stack(device, below)
            # Pivots count rows from the top of the matrix, and none of these points above the band.
            exchange_rows(device, x._replace(offset=-own.stop * x.strides[1]), self._steps, range(own.stop, n))
            self._save(box, below, box)

    def _save(self, part: Box, source: Strided, within: Box) -> None:
        """A tile at a time, so that each is on its way out before the next needs its place."""
        for _, tile_box in self._packed.cells(part):
            common = tiling.overlap(part, tile_box)
            self._packed.write(common, source.part(common, within))
            if self._streams:
                self._packed.write_behind(common)
