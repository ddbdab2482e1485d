"""Large copies between ordinary host memory and a device, through a ring of pinned buffers.

Drivers copy pageable memory at a fraction of the bus's speed, and pinning is slow. So threads copy
chunks through a few buffers that stay pinned, on a queue of their own, beside the running kernels.
"""

import os
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import pyopencl as cl

from clarray.ops import tiling
from clarray.ops.dtypes import DType, HostArray

CHUNK_BYTES = 8 << 20
THREADS = max(1, min(12, (os.cpu_count() or 1) * 3 // 4))

# A contiguous run of a buffer: its offset in bytes, and the host array that corresponds to it.
Chunk = tuple[int, HostArray]


def chunks_of(array: HostArray, dtype: DType, offset: int = 0) -> list[Chunk]:
    """Cut an array that the device holds as `dtype` in C order from byte `offset` on."""
    share = array.size * dtype.itemsize // 4  # so that several threads have work
    elements = min(max(share, CHUNK_BYTES // 8), CHUNK_BYTES) // dtype.itemsize
    chunks = []
    for box in tiling.blocks(array.shape, tiling.slab_shape(array.shape, elements)):
        chunks.append((offset, array[tiling.slices(box)]))
        offset += tiling.volume(box) * dtype.itemsize
    return chunks


def shaped(raw: HostArray, like: HostArray, dtype: DType, offset: int = 0) -> HostArray:
    """Bytes as an array with the shape of `like`."""
    return raw[offset : offset + like.size * dtype.itemsize].view(dtype).reshape(like.shape)


class Lane:
    """One direction of transfer: its queue, threads and pinned buffers."""

    def __init__(self, own_queue: cl.CommandQueue, name: str) -> None:
        self.queue = own_queue
        self._threads = ThreadPoolExecutor(THREADS, f"clarray-{name}")
        self._ring: queue.SimpleQueue[tuple[HostArray, cl.Event | None]] = queue.SimpleQueue()
        self._growing, self._queueing = threading.Lock(), threading.Lock()
        self._pinned: list[cl.Buffer] = []

    def each(self, work: Callable[[int, HostArray], Any], chunks: Iterable[Chunk]) -> None:
        """Run `work` on all chunks. However this ends, no thread is at work afterwards."""
        futures = []
        try:
            for chunk in chunks:
                futures.append(self._threads.submit(work, *chunk))
            for future in futures:
                future.result()
        except BaseException:
            wait([future for future in futures if not future.cancel()])
            self.queue.finish()
            raise

    def _fill_ring(self, chunks: int) -> None:
        with self._growing:
            while len(self._pinned) < min(chunks, 2 * THREADS):
                flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
                buffer = cl.Buffer(self.queue.context, flags, CHUNK_BYTES)
                access = cl.map_flags.READ | cl.map_flags.WRITE
                mapped, _ = cl.enqueue_map_buffer(self.queue, buffer, access, 0, (CHUNK_BYTES,), np.uint8)
                self._pinned.append(buffer)
                self._ring.put((mapped, None))

    def _start_copy(self, target: Any, source: Any, **offset: int) -> cl.Event:
        with self._queueing:  # it is quick, so nothing is lost by sparing the driver many callers at once
            event = cl.enqueue_copy(self.queue, target, source, is_blocking=False, **offset)
            self.queue.flush()
        return event

    def upload(self, buffer: cl.Buffer, chunks: list[Chunk], dtype: DType) -> cl.Event:
        """The chunks are free to change on return, and are on the device at the event."""

        def send(offset: int, chunk: HostArray) -> None:
            raw, event = self._ring.get()
            try:
                if event is not None:
                    event.wait()
                staged = shaped(raw, chunk, dtype)
                np.copyto(staged, chunk, casting="unsafe")
                event = self._start_copy(buffer, staged, dst_offset=offset)
            finally:
                self._ring.put((raw, event))

        self._fill_ring(len(chunks))
        self.each(send, chunks)
        arrived = cl.enqueue_marker(self.queue)
        self.queue.flush()
        return arrived

    def download(self, buffer: cl.Buffer, chunks: list[Chunk], dtype: DType) -> None:
        def receive(offset: int, chunk: HostArray) -> None:
            raw, _ = self._ring.get()
            try:
                staged = shaped(raw, chunk, dtype)
                self._start_copy(staged, buffer, src_offset=offset).wait()
                np.copyto(chunk, staged)
            finally:
                self._ring.put((raw, None))

        self._fill_ring(len(chunks))
        self.each(receive, chunks)
