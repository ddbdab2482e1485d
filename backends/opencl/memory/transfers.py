"""Copies between host arrays and device buffers, each by the fastest way for its size."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import pyopencl as cl

from clarray.backends import profiling
from clarray.backends.opencl.driver.queues import Queues
from clarray.backends.opencl.memory.pool import Allocation, Block, unpooled
from clarray.backends.opencl.memory.staging import Staging, shaped
from clarray.backends.support.file_arrays import Source, copy_into
from clarray.backends.support.workers import Workers
from clarray.ops.ir.dtypes import DType, HostArray

LARGE_BYTES = 1 << 20
_SMALL_UPLOADS_IN_FLIGHT = 32


class Transfers:
    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._staging = Staging(queues)
        self._background = Workers(3, "clarray-write-behind")
        self._prefetching = Workers(5, "clarray-prefetch")
        self._started: list[Future[None]] = []  # uploads
        self._in_flight: deque[cl.Event] = deque()  # dropping a transfer's event waits for it
        self._passing: Block | None = None

    def upload(self, block: Block, array: Source, dtype: DType) -> None:
        """Write `array` as `dtype` in C order. The array is free to change when this returns."""
        size = array.size * dtype.itemsize
        timed = profiling.transfer("to device", size)
        if size < LARGE_BYTES:
            self._send(block, np.array(array, dtype, order="C"), timed)
            return
        self._queues.current.flush()  # so that kernels run during the copy
        if block.allocation.memory is None:
            with timed:
                block.last_use = self._staging.upload(block.buffer, block.last_use, array, dtype)
            self.await_upload(block)
            return
        self._queues.wait_for(block.last_use)
        with timed, _mapped(self._staging.up, block.allocation, cl.map_flags.WRITE_INVALIDATE_REGION) as raw:
            self.copy_on_host(raw, array, dtype)

    def for_next_launch(self, raw: HostArray) -> Block:
        """A buffer outside the budget with these bytes, which must not change.

        Commands run in order, so one serves all launches. NVIDIA's driver would wait for the kernel to free a new one.
        """
        if self._passing is None or self._passing.allocation.size < raw.size:
            self._passing = unpooled(self._queues.context, np.zeros(2 * raw.size, np.uint8))
        self._send(self._passing, raw, nullcontext())
        return self._passing

    def _send(self, block: Block, values: HostArray, timed: AbstractContextManager[None]) -> None:
        if len(self._in_flight) == _SMALL_UPLOADS_IN_FLIGHT:
            oldest = self._in_flight.popleft()
            try:
                self._queues.wait_for(oldest)
            except KeyboardInterrupt:
                self._in_flight.appendleft(oldest)
                raise
        with timed:
            block.last_use = cl.enqueue_copy(self._queues.current, block.buffer, values, is_blocking=False)
        self._in_flight.append(block.last_use)

    def start_upload(self, block: Block, array: Source, dtype: DType) -> Future[None]:
        """Upload an array that never changes, while the caller goes on. Call `await_upload` before using it."""

        def send() -> None:
            target = lent.pop()
            with timed:
                target.last_use = self._staging.upload(target.buffer, target.last_use, array, dtype)

        lent = [block]  # the thread keeps `send` for a while after it is done, and that must not pin the block
        timed = profiling.transfer("to device", array.size * dtype.itemsize)
        self._queues.current.flush()
        self._started = [*(each for each in self._started if not each.done()), self._prefetching.submit(send)]
        return self._started[-1]

    def finish_uploads(self) -> bool:
        """Wait for those in the background, which pin their blocks. Returns whether there were any."""
        had_any = bool(wait(self._started).done)
        self._staging.up.finish()
        self._started = []
        return had_any

    def await_upload(self, block: Block) -> None:
        cl.enqueue_barrier(self._queues.current, wait_for=[block.last_use])

    def copy_on_host(self, raw: HostArray, array: Source, dtype: DType) -> None:
        """Write `array` into the bytes `raw` as `dtype` in C order."""
        if raw.size < LARGE_BYTES:
            copy_into(shaped(raw, array, dtype), array)
        else:
            self._staging.to_bytes(raw, array, dtype)

    def download(self, block: Block, out: HostArray, offset: int = 0) -> None:
        """Fill `out` from the elements that lie in C order from byte `offset` on."""
        timed = profiling.transfer("to host", out.nbytes)
        if out.nbytes >= LARGE_BYTES:
            self._queues.current.flush()
            self._queues.wait_for(block.last_use)
            self._download_large(block.allocation, None, out, offset, timed)
            return
        self._queues.catch_up()
        if self._queues.is_timed:
            self._queues.current.finish()  # waiting for kernels is no part of the copy's time
        dense = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
        with timed:
            _read(self._queues.current, block.buffer, dense, offset)
        if dense is not out:
            out[...] = dense

    def start_download(self, block: Block, out: HostArray) -> Future[None]:
        """Download while the caller goes on. If the block is written meanwhile, `out` is garbage."""
        timed = profiling.transfer("to host", out.nbytes)
        self._queues.current.flush()
        return self._background.submit(self._download_large, block.allocation, block.last_use, out, 0, timed)

    def _download_large(
        self,
        source: Allocation,
        written: cl.Event | None,
        out: HostArray,
        offset: int,
        timed: AbstractContextManager[None],
    ) -> None:
        if written is not None:
            written.wait()
        if source.memory is None:
            with timed:
                self._staging.download(source.buffer, offset, out)
            return
        with timed, _mapped(self._staging.down, source, cl.map_flags.READ) as raw:
            self._staging.from_bytes(raw, offset, out)

    def settle(self, block: Block) -> None:
        """Make the host memory behind a CPU device's buffer current."""
        self._queues.catch_up()
        with _mapped(self._queues.current, block.allocation, cl.map_flags.READ):
            pass


def _read(queue: cl.CommandQueue, buffer: cl.Buffer, out: HostArray, offset: int) -> None:
    try:
        read = cl._cl._enqueue_read_buffer  # `enqueue_copy` takes longer to find this than a small read does
    except AttributeError:
        cl.enqueue_copy(queue, out, buffer, src_offset=offset)
    else:
        read(queue, buffer, out, offset)


@contextmanager
def _mapped(queue: cl.CommandQueue, allocation: Allocation, access: int) -> Iterator[HostArray]:
    raw, _ = cl.enqueue_map_buffer(queue, allocation.buffer, access, 0, (allocation.size,), np.uint8)
    try:
        yield raw
    finally:
        raw.base.release(queue).wait()
