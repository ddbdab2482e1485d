"""Tiles in host memory, within a limit beyond which they go to disk."""

import weakref
from math import prod

from clarray.backends.opencl.memory import spill
from clarray.backends.opencl.memory.pool import aligned_bytes
from clarray.backends.opencl.memory.tile import Key, Tile
from clarray.backends.support import folders
from clarray.ops.ir import references
from clarray.ops.ir.dtypes import DType, HostArray, Shape

_RECYCLE_FROM = 16 << 20


class HostTier:
    def __init__(self) -> None:
        self.limit = 0
        self.in_use = 0
        self._spare: list[HostArray] = []  # of dead tiles
        self._tiles: dict[Key, HostArray] = {}  # oldest first
        self._spill: weakref.ref[spill.SpillFile] | None = None  # the file goes with its last extent

    def spare_bytes(self, size: int) -> HostArray:
        """Memory for a tile's copy, recycled if possible: fresh pages cost more than the transfer."""
        for index, raw in enumerate(self._spare):
            if raw.size == size and references.is_only_at(raw, "base"):  # every view refers to the base too
                return self._spare.pop(index)[:]
        return aligned_bytes(size)

    def _trim_spare(self, room: int) -> None:
        while self._spare and sum(raw.size for raw in self._spare) > min(room, self.limit // 8):
            del self._spare[0]

    def forget(self, key: Key, recycle: bool = False) -> None:
        if (raw := self._tiles.pop(key, None)) is not None:
            self.in_use -= raw.size
            if recycle and raw.size >= _RECYCLE_FROM:
                self._spare.append(raw)
                self._trim_spare(self.limit - self.in_use)

    def drop(self, tile: Tile) -> None:
        self.forget(tile.key)
        tile.host = None

    def keep(self, tile: Tile, raw: HostArray) -> None:
        """Give `tile` this copy, in memory if it fits. On failure nothing has changed."""
        if raw.size > self.limit:
            tile.extent = self._write(raw[: tile.nbytes])
            return
        self.make_room(raw.size)
        self._tiles[tile.key] = raw
        self.in_use += raw.size
        tile.host = raw

    def make_room(self, size: int) -> None:
        self._trim_spare(self.limit - self.in_use - size)
        while self._tiles and self.in_use + size > self.limit:
            key = next(iter(self._tiles))
            if (tile := key()) is not None and tile.host is not None:
                if tile.extent is None and (tile.block is None or tile.loading):
                    tile.extent = self._write(tile.host[: tile.nbytes])
                tile.host = None
            self.forget(key)

    def check_room(self, shape: Shape, dtype: DType, on_device: int) -> None:
        """Refuse a value that could not be held even alone, before it fills memory and the disk in vain."""
        memory = on_device + self.limit
        if (excess := prod(shape) * dtype.itemsize - memory) > 0:
            folder, file = folders.spill_folder(), self._spill() if self._spill else None
            disk = spill.free_bytes(folder) + (file.length if file else 0)
            if excess > disk:
                raise spill.explain_lack(shape, dtype, memory, disk, folder)

    def _write(self, raw: HostArray) -> spill.Extent:
        folder = folders.spill_folder()
        try:
            file = self._spill() if self._spill else None
            if file is None or file.folder != folder:
                file = spill.SpillFile(folder)
                self._spill = weakref.ref(file)
            return file.write(raw)
        except OSError as error:
            raise spill.explain_failure(error, raw.size, folder) from None
