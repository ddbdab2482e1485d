"""The host's part of running a program on arrays that do not fit the device: see `ops/loops/mapping/windows.py`."""

from math import prod

from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import HostArray


class Window:
    """Whole rows of a value, or a stretch of flat host memory."""

    def __init__(self, device: Device, whole: TiledStorage | HostArray, is_written: bool) -> None:
        self._device, self.whole, self._is_written = device, whole, is_written
        self._rows = range(0)
        self._part: Strided | None = None

    def move(self, low: int, high: int) -> tuple[Block, int]:
        """To hold these elements, where they exist. Gives its buffer, and the first element in that."""
        length, row = self.whole.shape[0], prod(self.whole.shape[1:])
        first = min(max(low // row, 0), length - 1)
        rows = range(first, min(max(-(-high // row), first + 1), length))
        if self._part is None or rows.start < self._rows.start or rows.stop > self._rows.stop:
            self.close()
            self._rows = rows
            if isinstance(self.whole, TiledStorage):
                self._part = self.whole.copy_of(self._box)
            else:
                self._part = self._device.upload(self.whole[rows.start : rows.stop], self.whole.dtype)
        return self._part.block, self._rows.start * row

    @property
    def _box(self) -> tiling.Box:
        return (self._rows, *tiling.whole(self.whole.shape[1:]))

    def close(self) -> None:
        part, self._part = self._part, None
        if part is None or not self._is_written:
            return
        if isinstance(self.whole, TiledStorage):
            self.whole.write(self._box, part)
        else:
            self._device.memory.transfers.download(part.block, self.whole[self._rows.start : self._rows.stop])
