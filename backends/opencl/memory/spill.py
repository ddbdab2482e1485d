"""Tiles on disk. The file has no name, so the system removes it however the process ends."""

import tempfile
from collections import defaultdict, deque
from pathlib import Path

import numpy as np

from clarray.backends import folders, profiling
from clarray.backends.opencl.memory.pool import size_class
from clarray.ops.dtypes import HostArray
from clarray.ops.sizes import format_bytes


class Extent:
    """A stretch of the spill file, free again when the last reference to it goes."""

    def __init__(self, spill: "SpillFile", offset: int, size: int) -> None:
        self._spill, self._offset, self._size = spill, offset, size

    def __del__(self) -> None:
        self._spill.returned.append((self._offset, self._size))

    def read(self) -> HostArray:
        """The bytes, mapped, so that reading part of a tile costs only that part."""
        return np.asarray(np.memmap(self._spill.file, np.uint8, "r", self._offset, (self._size,)))


def _room_for(size: int) -> int:
    """Similar sizes share stretches, or ever new ones would make the file grow without end."""
    return size_class(size, 2 * size)


class SpillFile:
    """One file for all tiles: a file for each would run out of descriptors."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.file = tempfile.TemporaryFile(buffering=0, dir=folders.make_private(folder))  # noqa: SIM115
        self.returned: deque[tuple[int, int]] = deque()
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._end = 0

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()

    def write(self, raw: HostArray) -> Extent:
        while self.returned:
            offset, size = self.returned.popleft()
            self._free[_room_for(size)].append(offset)
        free = self._free[_room_for(raw.size)]
        offset = free[-1] if free else self._end
        self.file.seek(offset)
        left = raw.data
        while left:
            left = left[self.file.write(left) :]
        if free:
            free.pop()
        else:
            self._end += _room_for(raw.size)
        profiling.count("bytes_to_disk", raw.size)
        return Extent(self, offset, raw.size)


def explain_failure(error: OSError, size: int, folder: Path) -> OSError:
    return OSError(
        error.errno,
        f"cannot spill {format_bytes(size)} to {folder}: {error.strerror or error}. Free some space there, "
        "set spill_dir to a larger disk, or raise host_memory_limit or memory_limit",
    )
