"""Device buffers: counted, and kept for reuse because drivers allocate slowly."""

from collections import deque
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyopencl as cl

from clarray.backends.host.spans import address_of
from clarray.backends.opencl.driver.queues import Queues
from clarray.backends.support.finalizers import Finalizer
from clarray.ops.ir.dtypes import HostArray

_ALIGNMENT = 128
_COMMIT_FROM = 1 << 20


class Allocation(NamedTuple):
    buffer: cl.Buffer
    size: int
    memory: HostArray | None  # the bytes behind the buffer, where the device is the host


class Block:
    """The lease of a buffer. It ends when the last reference to it does."""

    __slots__ = ("__dict__", "allocation", "buffer", "finalizer")

    def __init__(self, allocation: Allocation, last_use: cl.Event | None, returns: "deque[Idle]") -> None:
        self.allocation = allocation
        self.buffer = allocation.buffer
        self.last_use = last_use
        # The dictionary holds only `last_use`, and outlives the block to tell the pool its final value.
        self.finalizer = Finalizer(returns.append, (allocation, self.__dict__))

    def wait(self) -> None:
        """Until no command uses the buffer."""
        if self.last_use is not None:
            self.last_use.wait()


Idle = tuple[Allocation, dict[str, cl.Event | None]]


def unpooled(context: cl.Context, values: HostArray) -> Block:
    """A small buffer for clarray's own needs, which must be met whatever the budget."""
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    return Block(Allocation(buffer, values.nbytes, None), None, deque(maxlen=0))


def aligned_bytes(size: int) -> HostArray:
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -address_of(raw) % _ALIGNMENT
    return raw[start : start + size]


@lru_cache(maxsize=1024)
def size_class(size: int, largest: int) -> int:
    """Round up by at most a sixteenth, so that similar requests share buffers."""
    step = max(1 << max(size.bit_length() - 5, 0), 16)
    return max(size, min(-(-max(size, 1) // step) * step, largest))


class Pool:
    """Knows every buffer that exists, and nothing of budgets."""

    def __init__(self, queues: Queues, wraps_host_memory: bool) -> None:
        self.wraps_host_memory = wraps_host_memory
        self.in_use = 0
        self.idle_bytes = 0
        self._queues = queues
        self._idle: dict[int, list[Idle]] = {}  # by size; the size that came back longest ago is first
        self._returns: deque[Idle] = deque()
        self._all: dict[int, Allocation] = {}  # so that no memory is freed under a running kernel

    def __del__(self) -> None:
        """A pool lasts until Python shuts down. Kernels may still write to memory that goes with it."""
        self._queues.current.finish()

    def collect(self) -> None:
        """Take back the buffers whose leases have ended."""
        while self._returns:
            idle = self._returns.popleft()
            size = idle[0].size
            self._idle[size] = same_size = self._idle.pop(size, None) or []
            same_size.append(idle)
            self.in_use -= size
            self.idle_bytes += size

    def reuse(self, size: int, oldest: bool = False) -> Block | None:
        """An idle buffer of this size: the newest is warm in the cache, the oldest is not busy."""
        same_size = self._idle.get(size)
        if same_size is None:
            return None
        allocation, state = same_size.pop(0 if oldest else -1)
        if not same_size:
            del self._idle[size]
        self.idle_bytes -= size
        self.in_use += size
        return Block(allocation, state["last_use"], self._returns)

    def create(self, size: int, memory: HostArray | None = None) -> Block:
        """A new buffer. A CPU device uses `memory` as it is."""
        flags, context = cl.mem_flags, self._queues.context
        committed = None  # an upload, which has another queue, must not overtake this
        if self.wraps_host_memory:
            memory = aligned_bytes(size) if memory is None else memory
            buffer = cl.Buffer(context, flags.READ_WRITE | flags.USE_HOST_PTR, size, hostbuf=memory)
        else:
            buffer = cl.Buffer(context, flags.READ_WRITE, size)
            if size >= _COMMIT_FROM:  # drivers allocate on first use, and a refusal is easier to handle here
                undefined = cl.mem_migration_flags.CONTENT_UNDEFINED
                committed = cl.enqueue_migrate_mem_objects(self._queues.current, [buffer], flags=undefined)
        self.in_use += size
        self._all[id(buffer)] = allocation = Allocation(buffer, size, memory)
        return Block(allocation, committed, self._returns)

    def destroy(self, block: Block) -> None:
        """Let a buffer go with its block. Waits, since a driver frees it only once its commands end."""
        block.wait()
        block.finalizer.cancel()
        self._all.pop(id(block.buffer), None)
        self.in_use -= block.allocation.size

    def trim(self, idle_bytes: int) -> None:
        """Destroy idle buffers until at most this much is left."""
        while self._idle and self.idle_bytes > idle_bytes:
            block = self.reuse(next(iter(self._idle)), oldest=True)
            assert block is not None
            self._queues.wait_for(block.last_use)
            self.destroy(block)
