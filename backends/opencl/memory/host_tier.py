"""Tiles in host memory, within a limit beyond which they go to disk."""

import weakref

from clarray.backends import folders
from clarray.backends.opencl.memory import spill
from clarray.backends.opencl.memory.tile import Tile
from clarray.ops.dtypes import HostArray


class HostTier:
    def __init__(self) -> None:
        self.limit = 0
        self.in_use = 0
        self._tiles: dict[int, tuple[weakref.ref[Tile], int]] = {}  # oldest first
        self._spill: weakref.ref[spill.SpillFile] | None = None  # the file goes with its last extent

    def forget(self, key: int) -> None:
        self.in_use -= self._tiles.pop(key, (None, 0))[1]

    def drop(self, tile: Tile) -> None:
        self.forget(tile.key)
        tile.host = None

    def keep(self, tile: Tile, raw: HostArray) -> None:
        """Give `tile` this copy, in memory if it fits. On failure nothing has changed."""
        if raw.size > self.limit:
            tile.extent = self._write(raw[: tile.nbytes])
            return
        self.make_room(raw.size)
        self._tiles[tile.key] = (weakref.ref(tile), raw.size)
        self.in_use += raw.size
        tile.host = raw

    def make_room(self, size: int) -> None:
        while self._tiles and self.in_use + size > self.limit:
            key, (reference, _) = next(iter(self._tiles.items()))
            if (tile := reference()) is not None and tile.host is not None:
                if tile.extent is None and (tile.block is None or tile.loading):
                    tile.extent = self._write(tile.host[: tile.nbytes])
                tile.host = None
            self.forget(key)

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
