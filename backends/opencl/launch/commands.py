"""Launching kernels."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from time import perf_counter_ns

import pyopencl as cl

from clarray.backends import profiling
from clarray.backends.base import Backend
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.driver.queues import Queues
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.profiling.timeline import DeviceTimes
from clarray.backends.support import interrupts

_MILESTONE = 256  # launches
_MILESTONES_AHEAD = 16


def _times(clock: Backend, sent: int, event: cl.Event) -> DeviceTimes:
    event.wait()
    return DeviceTimes(clock, sent, event.profile.queued, event.profile.start, event.profile.end)


class Commands:
    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._launches = 0
        self._milestones: deque[cl.Event] = deque()

    def launch(
        self, program: Program, label: str, groups: int, blocks: Sequence[Block], *structs: bytes, at_once: int = 0
    ) -> None:
        """Run `groups` work-groups of a kernel that takes these buffers, then these structs by value.

        With `at_once`, so many groups go in each launch: see `launch/watchdog.py`.
        """
        kernel, size = program
        index = 0
        for block in blocks:
            kernel.set_arg(index, block.buffer)
            index += 1
        for struct in structs:
            kernel._set_arg_buf(index, struct)  # `set_arg` spends 20 µs on finding out that these are bytes
            index += 1
        if not 0 < at_once < groups:
            self._enqueue(kernel, label, blocks, groups * size, size, None)
            return
        for first in range(0, groups, at_once):
            self._enqueue(kernel, label, blocks, min(at_once, groups - first) * size, size, (first * size,))
            self._queues.current.flush()  # or the driver may join the launches into one batch

    def _enqueue(
        self, kernel: cl.Kernel, label: str, blocks: Sequence[Block], items: int, size: int, offset: tuple[int] | None
    ) -> None:
        if interrupts.held.has_arrived:
            interrupts.held.poll()
        queues = self._queues
        if queues.is_timed != bool(profiling.active()):
            queues.switch()
        self._launches += 1
        if self._launches % _MILESTONE == 0:
            self._milestones.append(cl.enqueue_marker(queues.current))
            if len(self._milestones) > _MILESTONES_AHEAD:
                self._milestones.popleft().wait()  # or the driver's queue would grow without bound
        sent = queues.is_timed and perf_counter_ns()
        event = cl.enqueue_nd_range_kernel(queues.current, kernel, (items,), (size,), offset)
        for block in blocks:
            block.last_use = event
        if sent:
            profiling.note_launch(label, partial(_times, queues.backend, sent, event))
