"""Large copies between ordinary host memory and a device, through a few pinned buffers.

Drivers copy pageable memory at a fraction of the bus's speed, and pinning is slow. So data passes in chunks through
buffers that stay pinned, on a queue for each direction, beside the running kernels. Each chunk passes the
interpreter's lock from thread to thread several times, so chunks are large, and several threads copy each.
"""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np
import pyopencl as cl

from clarray.backends.opencl.driver.queues import Queues
from clarray.backends.opencl.memory.copiers import PIECE_BYTES, THREADS, copy_together
from clarray.backends.support.file_arrays import Source
from clarray.backends.support.workers import Workers
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, HostArray

_CHUNK_BYTES = PIECE_BYTES << (THREADS.bit_length() - 1)
_CHUNKS_AT_ONCE = 6

Values = TypeVar("Values", bound=Source)
# A contiguous run of a buffer: its offset in bytes, and the host array that corresponds to it.
Chunk = tuple[int, Values]


@dataclass
class _Slot:
    buffer: cl.Buffer
    raw: HostArray
    last_copy: cl.Event | None = None

    @property
    def is_idle(self) -> bool:
        return self.last_copy is None or self.last_copy.command_execution_status == cl.command_execution_status.COMPLETE


def shaped(raw: HostArray, like: Source, dtype: DType, offset: int = 0) -> HostArray:
    """Bytes as an array with the shape of `like`."""
    return raw[offset : offset + like.size * dtype.itemsize].view(dtype).reshape(like.shape)


def _chunks(array: Values, dtype: DType, offset: int = 0) -> Iterator[Chunk[Values]]:
    """Cut an array that a buffer holds as `dtype` in C order from byte `offset` on."""
    for box in tiling.blocks(array.shape, tiling.slab_shape(array.shape, _CHUNK_BYTES // dtype.itemsize)):
        yield offset, cast(Values, array[tiling.slices(box)])
        offset += tiling.volume(box) * dtype.itemsize


class Staging:
    def __init__(self, queues: Queues) -> None:
        self.up, self.down = queues.new(), queues.new()
        self._movers = Workers(_CHUNKS_AT_ONCE, "clarray-staging")
        self._free: defaultdict[int, deque[_Slot]] = defaultdict(deque)  # by size, the longest unused first
        self._pinned: Counter[int] = Counter()
        self._lock = threading.Lock()  # over the slots and both queues: many callers at once have crashed a driver

    def to_bytes(self, raw: HostArray, array: Source, dtype: DType) -> None:
        self._each(lambda at, chunk: copy_together(shaped(raw, chunk, dtype, at), chunk), _chunks(array, dtype))

    def from_bytes(self, raw: HostArray, offset: int, out: HostArray) -> None:
        chunks = _chunks(out, out.dtype, offset)
        self._each(lambda at, chunk: copy_together(chunk, shaped(raw, chunk, out.dtype, at)), chunks)

    def upload(self, buffer: cl.Buffer, last_use: cl.Event | None, array: Source, dtype: DType) -> cl.Event:
        """Nothing is sent before `last_use`. The array is free to change on return, and has arrived at the event."""
        chunks = list(_chunks(array, dtype))
        sent: list[cl.Event] = []
        # A lone chunk is staged while kernels still read its buffer. Nothing is started on one that does not exist yet.
        if last_use is not None and (len(chunks) > 1 or last_use.command_type == cl.command_type.MIGRATE_MEM_OBJECTS):
            last_use.wait()
            last_use = None

        def send(offset: int, chunk: Source) -> None:
            with self._slot(self.up, chunk.size * dtype.itemsize) as slot:
                staged = shaped(slot.raw, chunk, dtype)
                copy_together(staged, chunk)
                if last_use is not None:
                    last_use.wait()
                with self._lock:
                    slot.last_copy = cl.enqueue_copy(self.up, buffer, staged, dst_offset=offset, is_blocking=False)
                    sent.append(slot.last_copy)
                    self.up.flush()

        try:
            self._each(send, chunks)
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
                copy_together(chunk, staged)

        self._each(receive, _chunks(out, out.dtype, offset))

    def _each(self, work: Callable[[int, Values], None], chunks: Iterable[Chunk[Values]]) -> None:
        """However this ends, no thread is at work on these chunks afterwards."""
        futures = []
        try:
            for chunk in chunks:
                futures.append(self._movers.submit(work, *chunk))
            for future in futures:
                future.result()
        except BaseException:
            wait([future for future in futures if not future.cancel()])
            raise

    @contextmanager
    def _slot(self, queue: cl.CommandQueue, size: int) -> Iterator[_Slot]:
        """An idle slot. Programs that move little never pin a large one."""
        size = PIECE_BYTES if size <= PIECE_BYTES else _CHUNK_BYTES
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
