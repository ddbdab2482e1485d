"""Large copies between ordinary host memory and a device, through a few pinned buffers.

Drivers copy pageable memory at a fraction of the bus's speed, and pinning is slow. So data passes in chunks through
buffers that stay pinned, on a queue for each direction, beside the running kernels. Each command costs a driver as
much time as 8 MiB on the bus, so chunks are large. One thread copies far slower than the bus, so several share each.
"""

import os
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from clarray.backends.opencl.queues import Queues
from clarray.ops import tiling
from clarray.ops.dtypes import DType, HostArray

_THREADS = max(1, min(14, (os.cpu_count() or 1) * 7 // 8))
_PIECE_BYTES = 8 << 20  # what a thread copies at a time
_LEAST_PIECE_BYTES = 1 << 20
_CHUNK_BYTES = _PIECE_BYTES << (_THREADS.bit_length() - 1)
_CHUNKS_AT_ONCE = 6


@dataclass
class _Slot:
    buffer: cl.Buffer
    raw: HostArray
    last_copy: cl.Event | None = None

    @property
    def is_idle(self) -> bool:
        return self.last_copy is None or self.last_copy.command_execution_status == cl.command_execution_status.COMPLETE


def shaped(raw: HostArray, like: HostArray, dtype: DType, offset: int = 0) -> HostArray:
    """Bytes as an array with the shape of `like`."""
    return raw[offset : offset + like.size * dtype.itemsize].view(dtype).reshape(like.shape)


def _slabs(array: HostArray, elements: int) -> Iterator[Any]:
    """Indices that cut an array into stretches of its C order."""
    return map(tiling.slices, tiling.blocks(array.shape, tiling.slab_shape(array.shape, elements)))


def _chunks(array: HostArray, dtype: DType, offset: int = 0) -> Iterator[tuple[int, HostArray]]:
    """Cut an array that a buffer holds as `dtype` in C order from byte `offset` on, and say where each part lies."""
    for index in _slabs(array, _CHUNK_BYTES // dtype.itemsize):
        yield offset, (chunk := array[index])
        offset += chunk.size * dtype.itemsize


def _run_all(threads: ThreadPoolExecutor, work: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> None:
    """However this ends, no thread is at work on these jobs afterwards."""
    futures = []
    try:
        for job in jobs:
            futures.append(threads.submit(work, *job))
        for future in reversed(futures):  # so that this thread is seldom woken
            future.result()
    except BaseException:
        wait([future for future in futures if not future.cancel()])
        raise


class Staging:
    def __init__(self, queues: Queues) -> None:
        self.up, self.down = queues.new(), queues.new()
        self._movers = ThreadPoolExecutor(_CHUNKS_AT_ONCE, "clarray-staging")
        self._copiers = ThreadPoolExecutor(_THREADS, "clarray-copy")
        self._free: defaultdict[int, deque[_Slot]] = defaultdict(deque)  # by size, the longest unused first
        self._pinned: Counter[int] = Counter()
        self._lock = threading.Lock()  # over the slots and both queues: many callers at once have crashed a driver

    def copy(self, target: HostArray, source: HostArray) -> None:
        """From host memory to host memory."""
        size = min(max(target.nbytes // 4, _LEAST_PIECE_BYTES), _PIECE_BYTES)
        if target.nbytes <= size:
            np.copyto(target, source, "unsafe")
        else:
            pieces = _slabs(target, size // target.itemsize)
            _run_all(self._copiers, np.copyto, ((target[index], source[index], "unsafe") for index in pieces))

    def upload(self, buffer: cl.Buffer, last_use: cl.Event | None, array: HostArray, dtype: DType) -> cl.Event:
        """Nothing is sent before `last_use`. The array is free to change on return, and has arrived at the event."""
        sent: list[cl.Event] = []

        def send(offset: int, chunk: HostArray) -> None:
            with self._slot(self.up, chunk.size * dtype.itemsize) as slot:
                staged = shaped(slot.raw, chunk, dtype)
                self.copy(staged, chunk)
                if last_use is not None:
                    last_use.wait()
                with self._lock:
                    slot.last_copy = cl.enqueue_copy(self.up, buffer, staged, dst_offset=offset, is_blocking=False)
                    sent.append(slot.last_copy)
                    self.up.flush()

        try:
            _run_all(self._movers, send, _chunks(array, dtype))
        except BaseException:
            self.up.finish()
            raise
        return cl.Event.from_int_ptr(sent[-1].int_ptr)  # dropping the copy's own event would wait for it

    def download(self, buffer: cl.Buffer, offset: int, out: HostArray) -> None:
        def receive(offset: int, chunk: HostArray) -> None:
            with self._slot(self.down, chunk.nbytes) as slot:
                staged = shaped(slot.raw, chunk, out.dtype)
                with self._lock:
                    slot.last_copy = cl.enqueue_copy(self.down, staged, buffer, src_offset=offset, is_blocking=False)
                    self.down.flush()
                slot.last_copy.wait()
                self.copy(chunk, staged)

        _run_all(self._movers, receive, _chunks(out, out.dtype, offset))

    @contextmanager
    def _slot(self, queue: cl.CommandQueue, size: int) -> Iterator[_Slot]:
        """An idle slot. Programs that move little never pin a large one."""
        size = _PIECE_BYTES if size <= _PIECE_BYTES else _CHUNK_BYTES
        with self._lock:
            free = self._free[size]
            can_reuse = free and (self._pinned[size] == _CHUNKS_AT_ONCE or free[0].is_idle)
            slot = free.popleft() if can_reuse else self._pin(queue, size)
        try:
            last_copy, slot.last_copy = slot.last_copy, None
            if last_copy is not None:
                last_copy.wait()
            yield slot
        finally:
            free.append(slot)

    def _pin(self, queue: cl.CommandQueue, size: int) -> _Slot:
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, size)
        raw, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ | cl.map_flags.WRITE, 0, (size,), np.uint8)
        self._pinned[size] += 1
        return _Slot(buffer, raw)
