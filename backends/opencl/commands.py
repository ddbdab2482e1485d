"""Launching kernels."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from time import perf_counter_ns

import pyopencl as cl

from clarray.backends import interrupts, profiling
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.programs import Program
from clarray.backends.opencl.queues import Queues
from clarray.backends.timeline import DeviceTimes

_MILESTONE = 256  # launches
_MILESTONES_AHEAD = 16


def _times(clock: int, sent: int, event: cl.Event) -> DeviceTimes:
    event.wait()
    return DeviceTimes(clock, sent, event.profile.queued, event.profile.start, event.profile.end)


class Commands:
    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._launches = 0
        self._milestones: deque[cl.Event] = deque()

    def launch(self, program: Program, label: str, groups: int, blocks: Sequence[Block], *structs: bytes) -> None:
        """Run `groups` work-groups of a kernel that takes these buffers, then these structs by value."""
        interrupts.held.poll()
        self._launches += 1
        if len(self._milestones) > _MILESTONES_AHEAD:
            self._milestones.popleft().wait()  # or the driver's queue would grow without bound
        kernel, size = program
        index = 0
        for block in blocks:
            kernel.set_arg(index, block.buffer)
            index += 1
        for struct in structs:
            kernel._set_arg_buf(index, struct)  # `set_arg` spends 20 µs on finding out that these are bytes
            index += 1
        queues = self._queues
        if queues.is_timed != bool(profiling.active()):
            queues.switch()
        sent = queues.is_timed and perf_counter_ns()
        event = cl.enqueue_nd_range_kernel(queues.current, kernel, (groups * size,), (size,))
        for block in blocks:
            block.last_use = event
        if self._launches % _MILESTONE == 0:
            self._milestones.append(event)
        if sent:
            profiling.note_launch(label, partial(_times, id(queues), sent, event))
