"""Reading the bytes that a file had when it was opened, or saying that they are gone.

A memory map cannot do that: it shows new bytes without notice, and kills the process once the file is cut short.
"""

import io
import mmap
import os
import shutil
import sys
import tempfile
import threading
import time
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import repeat
from typing import Any, NamedTuple, NoReturn

import numpy as np

from clarray.backends.support import folders
from clarray.backends.support.finalizers import Finalizer

_CHECKSUMMED_BYTES = 16 << 10
_COPIED_AT_ONCE = 8 << 20
_GET_SEALS = 1034  # Linux's F_GET_SEALS, which the fcntl module of conda's Python lacks

_watched: dict[tuple[int, ...], weakref.ref["WatchedFile"]] = {}  # by version


class Reader(ABC):
    name: str

    @abstractmethod
    def read(self, offset: int, out: memoryview) -> None:
        """Fill `out`. The bytes can be trusted once `check` has passed after this."""

    def read_rows(self, offsets: range, out: memoryview) -> None:
        """Fill equal parts of `out`, one from each offset."""
        size = len(out) // len(offsets)
        for row, offset in enumerate(offsets):
            self.read(offset, out[row * size : (row + 1) * size])

    @abstractmethod
    def check(self) -> None:
        """Raise if the file has changed."""

    def watched(self, span: range) -> "Reader":
        """A reader that notices every later change to these bytes."""
        return Checksummed(self, span)

    def refuse(self) -> NoReturn:
        raise OSError(
            f"{self.name} has changed since it was loaded or mapped, and this array still needs its old values. "
            "Load the file again, or copy() the array before the file is written"
        )


class File(Reader):
    """An open file, to be read at once. It has a copy of the descriptor, and closes that when it goes."""

    def __init__(self, descriptor: int, name: str) -> None:
        self.name = name
        self._finalizers: list[Finalizer] = []
        self._lock = threading.Lock()
        self._open(descriptor)

    def _open(self, descriptor: int) -> None:
        self._finalizers.append(Finalizer(os.close, own := os.dup(descriptor)))
        self._file, self.status = io.FileIO(own, closefd=False), os.fstat(own)

    def fileno(self) -> int:
        return self._file.fileno()

    def read(self, offset: int, out: memoryview) -> None:
        while out:
            file = self._file
            if hasattr(os, "preadv"):
                count = os.preadv(file.fileno(), [out], offset)
            else:
                with self._lock:
                    file.seek(offset)
                    count = file.readinto(out)
            if file is not self._file:  # it was moved aside meanwhile
                continue
            if not count:
                self.refuse()
            offset, out = offset + count, out[count:]

    def read_rows(self, offsets: range, out: memoryview) -> None:
        """A tile has thousands of rows, so the usual case is kept lean."""
        if hasattr(os, "preadv"):
            file, size = self._file, len(out) // len(offsets)
            rows = [[out[start : start + size]] for start in range(0, len(out), size)]
            if sum(map(os.preadv, repeat(file.fileno()), rows, offsets)) == len(out) and file is self._file:
                return
        super().read_rows(offsets, out)

    def check(self) -> None:
        new = os.fstat(self.fileno())
        if (new.st_size, new.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns):
            self.refuse()

    def watched(self, span: range) -> Reader:
        reference = _watched.get(version(os.fstat(self.fileno())))
        file = (reference and reference()) or WatchedFile(self.fileno(), self.name)
        self.check()
        return file if file.notices_maps else Checksummed(file, span)


class UncheckedFile(File):
    """A file whose other parts may be written meanwhile."""

    def check(self) -> None:
        """A read has noticed if the file is too short."""

    def append(self, raw: memoryview) -> int:
        """Returns where the bytes start."""
        with self._lock:
            offset = os.lseek(self.fileno(), 0, os.SEEK_END)
            while raw:
                raw = raw[os.write(self.fileno(), raw) :]
        return offset


class WatchedFile(File):
    """A file whose size and times show changes. All arrays that read one version of a file share this."""

    def __init__(self, descriptor: int, name: str) -> None:
        super().__init__(descriptor, name)
        self.notices_maps = self._protect_pages()
        if self.notices_maps:
            await_next_tick(self.status)
        self._entry = self._directory_entry(self.status)
        self._key = key = version(self.status)
        _watched[key] = weakref.ref(self, partial(_watched.pop, key))
        _watch_openings()

    def _protect_pages(self) -> bool:
        """Have a write through anyone's memory map change the times, if the system can do that.

        Linux notices the first write to a page that is as it is on the disk.
        """
        if sys.platform != "linux":
            return False
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(self.fileno(), _GET_SEALS)
            return False  # only a file that lives in memory has seals
        with suppress(OSError):  # a read-only file system may refuse
            os.fdatasync(self.fileno())
        return True

    def _directory_entry(self, status: os.stat_result) -> tuple[object, ...]:
        present_name = None
        with suppress(OSError):
            present_name = os.readlink(f"/proc/self/fd/{self.fileno()}")
        return present_name, status.st_nlink, status.st_mode, status.st_uid, status.st_gid

    def check(self) -> None:
        with self._lock:
            super().check()
            # A writer can set the time of writing back, but not this one. Renaming or removing changes it too.
            if (new := os.fstat(self.fileno())).st_ctime_ns != self.status.st_ctime_ns:
                super().check()
                if (entry := self._directory_entry(new)) == self._entry:
                    self.refuse()
                self.status, self._entry = new, entry

    def move_aside(self) -> None:
        """Read a private copy from now on, since the file is about to be written."""
        try:
            self.check()
        except OSError:
            return  # there is nothing left to keep
        size, folder = self.status.st_size, folders.make_private(folders.spill_folder())
        if size > shutil.disk_usage(folder).free:
            raise OSError(f"arrays still read {self.name}, and {folder} has no room for a copy: delete them first")
        piece = memoryview(bytearray(min(_COPIED_AT_ONCE, size)))
        with tempfile.TemporaryFile(dir=folder) as copy:
            for offset in range(0, size, _COPIED_AT_ONCE):
                self.read(offset, part := piece[: size - offset])
                copy.write(part)
            copy.flush()
            self.check()
            with self._lock:
                self._open(copy.fileno())
        _watched.pop(self._key, None)  # a write through a map may leave the times, and new arrays must see it


def version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def await_next_tick(status: os.stat_result) -> None:
    """Files' clocks are coarse, and a change within the same tick as the last one would not show."""
    tick = 0.02 if status.st_ctime_ns % 10**9 else 2.02
    if -tick < (age := time.time() - status.st_ctime) < tick:
        time.sleep(tick - max(age, 0))


def readers_of(status: os.stat_result) -> list[WatchedFile]:
    """Those through which arrays read this file."""
    found = (reference() for reference in _watched.copy().values())
    return [each for each in found if each is not None and os.path.samestat(each.status, status)]


def move_readers_aside(status: os.stat_result) -> None:
    """Let the arrays that read this file keep their values when it is written."""
    for reader in readers_of(status):
        reader.move_aside()


@cache
def _watch_openings() -> None:
    """Python cannot remove such a hook, so only a program that leaves an array in a file pays for it."""
    sys.addaudithook(_before_opening)


def _before_opening(event: str, arguments: tuple[Any, ...]) -> None:
    """`open(path, "wb")` empties the file before anything asks for the values that are to be saved in it."""
    if event == "open" and _watched and arguments[2] & os.O_TRUNC:
        try:
            status = os.stat(arguments[0])
        except (OSError, ValueError):
            return
        move_readers_aside(status)


class Region(NamedTuple):
    addresses: range
    offset: int
    inode: int
    name: str
    writes_through: bool


def mapped_regions() -> Iterator[Region]:
    """Where this process has mapped files, if the system tells."""
    with suppress(OSError), open("/proc/self/maps", "rb") as lines:
        for line in lines:
            addresses, access, offset, _, inode, *name = line.rstrip(b"\n").split(maxsplit=5)
            if name:
                start, stop = (int(end, 16) for end in addresses.split(b"-"))
                yield Region(range(start, stop), int(offset, 16), int(inode), os.fsdecode(name[0]), access == b"rw-s")


class Mapping(Reader):
    """A memory map, which needs its file to keep this length."""

    def __init__(self, mapped: mmap.mmap, name: str, length: int) -> None:
        self.name, self._mapped, self._length = name, mapped, length
        self._bytes = memoryview(mapped)  # which also keeps the map from being closed
        self.address: int = np.frombuffer(mapped, np.uint8).ctypes.data

    def read(self, offset: int, out: memoryview) -> None:
        self.check()
        out[:] = self._bytes[offset : offset + len(out)]

    def check(self) -> None:
        if self._mapped.size() < self._length:
            self.refuse()

    def reopened(self) -> tuple[File, int] | None:
        """The file, and where the map starts in it. The name that it was mapped by may be another file's by now."""
        for region in mapped_regions():
            if self.address in region.addresses:
                with suppress(OSError), io.FileIO(region.name) as opened:
                    file = File(opened.fileno(), region.name)
                    if file.status.st_ino == region.inode:
                        return file, region.offset + self.address - region.addresses.start
        return None


class Checksummed(Reader):
    """For a stretch of a file whose times may not show a change. It is read once at the start."""

    def __init__(self, reader: Reader, span: range) -> None:
        self.name, self._reader, self._span = reader.name, reader, span
        step = _COPIED_AT_ONCE // _CHECKSUMMED_BYTES
        firsts = range(0, len(span[::_CHECKSUMMED_BYTES]), step)
        self._sums = np.concatenate([self._blocks(first, first + step)[1] for first in firsts])
        reader.check()

    def _blocks(self, first: int, stop: int) -> tuple[memoryview, Any]:
        """Their bytes and checksums."""
        span = self._span[first * _CHECKSUMMED_BYTES : stop * _CHECKSUMMED_BYTES]
        self._reader.read(span.start, raw := np.empty(len(span), np.uint8).data)
        starts = range(0, len(span), _CHECKSUMMED_BYTES)
        return raw, np.array([zlib.crc32(raw[at : at + _CHECKSUMMED_BYTES]) for at in starts], np.uint32)

    def read(self, offset: int, out: memoryview) -> None:
        while out:
            first, skipped = divmod(offset - self._span.start, _CHECKSUMMED_BYTES)
            count = min(len(out), _COPIED_AT_ONCE)
            raw, sums = self._blocks(first, first + -(-(skipped + count) // _CHECKSUMMED_BYTES))
            if not np.array_equal(sums, self._sums[first : first + len(sums)]):
                self.refuse()
            out[:count] = raw[skipped : skipped + count]
            offset, out = offset + count, out[count:]

    def check(self) -> None:
        """Each read has checked itself."""
