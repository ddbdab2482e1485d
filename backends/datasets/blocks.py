"""Reading a dataset in blocks, which are whole chunks, whatever parts are asked for.

A chunk is decompressed as one, so its block is kept until all of it has been asked for. Unfinished blocks share half
of `host_memory_limit`. One that must leave is dropped the first time, and goes to a scratch file the second.
"""

import itertools
import os
import shutil
import tempfile
import threading
import weakref
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache
from math import prod

import numpy as np

from clarray.backends.datasets import deadlocks
from clarray.backends.datasets.formats import Changed, Dataset, cells_along
from clarray.backends.support import folders, hdf5_lock, interrupts, options, progress
from clarray.backends.support.file_arrays import FileArray, Source, byte_strides, copy_into
from clarray.backends.support.file_readers import UncheckedFile
from clarray.backends.support.finalizers import Finalizer
from clarray.backends.support.workers import Workers
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import HostArray, Shape
from clarray.ops.ir.sizes import format_bytes
from clarray.ops.ir.tiling import Box

_THREADS = min(os.cpu_count() or 1, 8)


def host_limit() -> int:
    """`host_memory_limit`, or the least default that a device has."""
    if (limit := options.current().host_memory_limit) is not None:
        return limit
    from clarray.backends.opencl.memory.limits import usable_host_memory  # it imports pyopencl

    return usable_host_memory() // 4


def block_shape(shape: Shape, chunks: Shape | None, limit: int) -> Shape:
    """As many whole chunks as make up `limit` elements, and at least one."""
    if chunks is None:
        return tiling.slab_shape(shape, limit)
    return tiling.grown(tuple(max(min(pair), 1) for pair in zip(chunks, shape, strict=True)), shape, limit)


class _Process:
    """What all datasets share. A forked process has lost the threads, and gets its own."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.one_at_a_time = Workers(1, deadlocks.READER)  # few libraries can be entered by two threads
        self.side_by_side = Workers(_THREADS, deadlocks.READER)
        self.reads = deadlocks.Reads()
        self.unfinished: weakref.WeakValueDictionary[object, _Unfinished] = weakref.WeakValueDictionary()
        self.sizes: dict[object, int] = {}  # of those, oldest first


@lru_cache(maxsize=1)
def _process(pid: int) -> _Process:
    return _Process()


class _Unfinished:
    """A block of which some part has been asked for."""

    def __init__(self, owner: "Blocks", box: Box, values: Future[HostArray], shared: _Process) -> None:
        self.owner, self.box, self.values = weakref.ref(owner), box, values
        self.unread = tiling.volume(box)
        self.key = object()
        self._finalizer = Finalizer(shared.sizes.pop, self.key, None)
        shared.unfinished[self.key], shared.sizes[self.key] = self, self.unread * owner.dtype.itemsize


class Blocks:
    """Any thread may read. With `is_swept`, each block is known to be needed whole, so none is dropped."""

    def __init__(self, dataset: Dataset, shape: Shape, is_swept: bool) -> None:
        self.dataset, self.shape, self.dtype = dataset, shape, dataset.dtype.newbyteorder("=")
        self._is_swept = is_swept
        self._pid = os.getpid()
        self._shared = shared = _process(self._pid)
        self._workers = shared.side_by_side if dataset.is_thread_safe else shared.one_at_a_time
        self._ahead: dict[Box, Future[HostArray]] = {}
        self._unfinished: dict[Box, _Unfinished] = {}
        self._dropped: set[Box] = set()
        self._aside: dict[Box, FileArray] = {}
        self._scratch: UncheckedFile | None = None
        self._scratch_bytes = 0
        self._follow_options()

    def _follow_options(self) -> None:
        """Only the user's threads see those of a `with` block."""
        self._limit, self._folder = host_limit(), folders.spill_folder()
        self._most_ahead = self._limit // 4 // (prod(self.shape) * self.dtype.itemsize)

    def _touched(self, box: Box) -> list[Box]:
        per_axis = [
            [range(k * size, min((k + 1) * size, extent)) for k in cells_along(span, size)]
            for span, size, extent in zip(box, self.shape, self.dataset.shape, strict=True)
        ]
        return list(itertools.product(*per_axis))

    def _start(self, block: Box) -> Future[HostArray]:
        if self._pid != os.getpid():
            raise OSError(f"{self.dataset.name} was opened before this process was forked: call from_array again here")
        return self._workers.submit(self._shared.reads.run, self.dataset, block)

    def read_ahead(self, box: Box) -> None:
        self._follow_options()
        self._start_ahead(self._touched(box), self._most_ahead)

    def _start_ahead(self, blocks: list[Box], most: int) -> None:
        if hdf5_lock.is_held():
            return
        with self._shared.lock:
            for block in blocks:
                if len(self._ahead) >= most:
                    return
                if block not in self._ahead and block not in self._unfinished and block not in self._aside:
                    self._ahead[block] = self._start(block)

    def read(self, box: Box, out: HostArray) -> None:
        blocks, window = self._touched(box), min(_THREADS, self._most_ahead)
        try:
            for index, block in enumerate(blocks):
                interrupts.held.poll()  # one tile may take minutes to decompress
                common = tiling.overlap(box, block)
                found = self._claim(block, tiling.volume(common))
                self._start_ahead(blocks[index + 1 : index + 1 + window], self._most_ahead + window)
                copy_into(out[tiling.slices(common, box)], self._awaited(found, block)[tiling.slices(common, block)])
        except BaseException:
            self._forget()
            raise

    def _claim(self, block: Box, count: int) -> FileArray | Future[HostArray]:
        """A block's values, of which `count` are about to be used."""
        with self._shared.lock:
            if block in self._aside:
                return self._aside[block]
            if (entry := self._unfinished.get(block)) is None:
                values = self._ahead.pop(block, None)
                if count == tiling.volume(block):
                    return values or self._start(block)
                self._make_room(tiling.volume(block) * self.dtype.itemsize)
                entry = self._unfinished[block] = _Unfinished(self, block, values or self._start(block), self._shared)
            entry.unread -= count
            if entry.unread <= 0:
                del self._unfinished[block]
            return entry.values

    def _awaited(self, found: FileArray | Future[HostArray], block: Box) -> Source:
        if isinstance(found, FileArray):
            return found
        if hdf5_lock.is_held() and not found.done():  # the thread that was to read it waits for this one
            return self.dataset.read(block)
        interrupts.wait_for(found, self._shared.reads.check)
        return found.result()

    def _forget(self) -> None:
        """After a failure. What was started may have failed too, and must not be the answer to a later read."""
        with self._shared.lock:
            for values in self._ahead.values():
                values.cancel()
            self._ahead.clear()
            self._unfinished.clear()

    def _make_room(self, size: int) -> None:
        shared = self._shared
        sizes = shared.sizes.copy()
        excess = sum(sizes.values()) + size - self._limit // 2
        for key, freed in sizes.items():
            if excess <= 0:
                return
            entry = shared.unfinished.get(key)
            if entry is not None and entry.values.done() and (owner := entry.owner()) is not None:
                owner._evict(entry)
                excess -= freed

    def _evict(self, entry: _Unfinished) -> None:
        if self._unfinished.get(entry.box) is not entry:
            return
        del self._unfinished[entry.box]
        if entry.values.exception() is None and (self._is_swept or entry.box in self._dropped):
            with suppress(OSError):  # it can be read again
                if self._free_bytes() > 2 * self._scratch_bytes:  # tiles, which cannot, may need the disk too
                    self._put_aside(entry.box, entry.values.result())
        self._dropped.add(entry.box)

    def _free_bytes(self) -> int:
        return shutil.disk_usage(folders.make_private(self._folder)).free

    def _put_aside(self, block: Box, values: HostArray) -> None:
        if self._scratch is None:
            with tempfile.TemporaryFile(dir=folders.make_private(self._folder)) as file:
                self._scratch = UncheckedFile(file.fileno(), f"the copy of {self.dataset.name}")
        offset = self._scratch.append(values.ravel().view(np.uint8).data)
        self._scratch_bytes += values.nbytes
        strides = byte_strides(values.shape, self.dtype)
        self._aside[block] = FileArray(self._scratch, offset, values.shape, strides, self.dtype)

    def _in_source(self) -> list[Box]:
        return [block for block in tiling.blocks(self.dataset.shape, self.shape) if block not in self._aside]

    def read_all(self) -> None:
        """For the checksums."""
        blocks = self._in_source()
        window = max(min(_THREADS, self._most_ahead), 1)
        try:
            for index, block in enumerate(progress.tracked(blocks, len(blocks), "checksums")):
                self._start_ahead(blocks[index : index + window], window)
                self._awaited(self._claim(block, tiling.volume(block)), block)
        finally:
            self._forget()

    def move_aside(self) -> None:
        """Read a private copy from now on, since the dataset is about to be written."""
        self._follow_options()
        blocks = self._in_source()
        size = sum(map(tiling.volume, blocks)) * self.dtype.itemsize
        if size > self._free_bytes():
            raise OSError(
                f"arrays still read {self.dataset.name}, and {self._folder} has no room for a copy of "
                f"{format_bytes(size)}: set spill_dir to a larger disk, or store somewhere else"
            )
        for block in progress.tracked(blocks, len(blocks), "keeping old values"):
            with suppress(Changed):  # there is nothing left to keep
                values = self._start(block).result()
                with self._shared.lock:
                    self._put_aside(block, values)
        self._forget()
