"""Tiles on disk. The file has no name, so the system removes it however the process ends."""

import errno
import os
import shutil
import sys
import tempfile
from collections import defaultdict, deque
from math import prod
from pathlib import Path

import numpy as np

from clarray.backends import profiling
from clarray.backends.opencl.memory.pool import size_class
from clarray.backends.support import folders
from clarray.backends.support.finalizers import Finalizer
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.sizes import format_bytes

_LEFT_FREE = 64 << 20  # on the disk, so that the user can still save a notebook
_CURE = "Free some space there, set spill_dir to a larger disk, or raise host_memory_limit or memory_limit"


class NoRoom(OSError, MemoryError):
    """A value that fits nowhere: a `MemoryError` as in NumPy, and an `OSError` as for a full disk."""


def free_bytes(folder: Path) -> int:
    """What may be written in `folder`, which need not exist yet. If that is unknown, writing will tell."""
    try:
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        usage = shutil.disk_usage(existing)
    except (OSError, StopIteration):
        return sys.maxsize
    return max(usage.free - _LEFT_FREE, 0) if usage.total else sys.maxsize  # some network disks report nothing


class Extent:
    """A stretch of the spill file, free again when the last reference to it goes."""

    def __init__(self, spill: "SpillFile", offset: int, size: int) -> None:
        self._spill, self._offset, self._size = spill, offset, size
        self._finalizer = Finalizer(spill.returned.append, (offset, size))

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
        self._finalizer = Finalizer(self.file.close)
        self.returned: deque[tuple[int, int]] = deque()
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self.length = 0

    def write(self, raw: HostArray) -> Extent:
        while self.returned:
            offset, size = self.returned.popleft()
            self._free[_room_for(size)].append(offset)
        free = self._free[_room_for(raw.size)]
        if not free and raw.size > free_bytes(self.folder):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        offset = free[-1] if free else self.length
        self.file.seek(offset)
        left = raw.data
        while left:
            left = left[self.file.write(left) :]
        if free:
            free.pop()
        else:
            self.length += _room_for(raw.size)
        profiling.count("bytes_to_disk", raw.size)
        return Extent(self, offset, raw.size)


def explain_failure(error: OSError, size: int, folder: Path) -> OSError:
    return OSError(error.errno, f"cannot spill {format_bytes(size)} to {folder}: {error.strerror or error}. {_CURE}")


def explain_lack(shape: Shape, dtype: DType, memory: int, disk: int, folder: Path) -> NoRoom:
    return NoRoom(
        errno.ENOSPC,
        f"an array of shape {shape} of {dtype} takes {format_bytes(prod(shape) * dtype.itemsize)}, but there is room "
        f"for {format_bytes(memory)} in memory and {format_bytes(disk)} in {folder}. {_CURE}",
    )
