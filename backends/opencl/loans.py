"""Buffers that the caller's own OpenCL code holds too, and the order of the two sides' commands on them."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyopencl as cl

from clarray.backends.base import Storage
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.retry import with_retries
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support.finalizers import Finalizer

# A buffer over host memory frees that memory with its Python object, even under a running kernel.
_retired: deque[Any] = deque()


class Loan:
    """What a tile with such a buffer has. It pins the block, and forbids overwriting it."""

    def __init__(self, block: Block, events: list[cl.Event], open_loans: set[object]) -> None:
        open_loans.add(key := object())
        self._ending = Finalizer(open_loans.discard, key)
        self.block = block
        self.events = events  # the list that the caller's arrays share
        self.queues: set[cl.CommandQueue] = set()  # the caller's
        self._last: cl.Event | None = None
        is_over_host_memory = getattr(block.buffer, "hostbuf", None) is not None
        self._finalizer = Finalizer(_retired.append, block.buffer) if is_over_host_memory else None

    def await_caller(self, queue: cl.CommandQueue) -> None:
        """Have `queue` wait for what the caller has started."""
        others = self.queues - {queue}
        markers = [cl.enqueue_marker(other) for other in others]
        # Only of an event that is still queued is the queue sure to exist.
        unsent = [each for each in self.events if each.command_execution_status == cl.command_execution_status.QUEUED]
        for other in others | ({event.command_queue for event in unsent} - {None, queue}):
            other.flush()  # or the commands that we wait for might never start
        self.block.last_use = cl.enqueue_barrier(queue, wait_for=[*self.events, *markers])

    def hand_back(self, queue: cl.CommandQueue) -> None:
        """Have the caller's later commands wait for what `queue` has been given."""
        done = cl.enqueue_marker(queue)
        queue.flush()
        self.events[:] = [*(event for event in self.events if event is not self._last), done]
        self._last = done
        for other in self.queues - {queue}:
            cl.enqueue_barrier(other, wait_for=[done])


def loan_of(storage: Storage) -> Loan | None:
    loan = storage.only_tile.loan if isinstance(storage, TiledStorage) and len(storage.tiles) == 1 else None
    return loan if isinstance(loan, Loan) else None


def among(inputs: Iterable[Storage]) -> set[Loan]:
    return set(filter(None, map(loan_of, inputs)))


@contextmanager
def in_turn(device: Device, loans: set[Loan]) -> Iterator[None]:
    """For work that reads these buffers."""
    for loan in loans:
        with_retries(device, "waiting for pyopencl's commands", loan.await_caller, device.queue)
    try:
        yield
    finally:
        for loan in loans:
            with_retries(device, "handing a buffer back to pyopencl", loan.hand_back, device.queue)


def release_retired() -> None:
    """Let go of the buffers that no command and no other handle refers to."""
    for _ in range(len(_retired)):
        with suppress(IndexError):  # another device's thread may be at it too
            if (buffer := _retired.popleft()).reference_count > 1:
                _retired.append(buffer)
