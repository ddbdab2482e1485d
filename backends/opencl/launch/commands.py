"""Launching kernels."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import count, repeat
from operator import attrgetter
from time import perf_counter_ns

import pyopencl as cl

from clarray.backends import profiling
from clarray.backends.opencl.compiler.programs import Compiler, Program
from clarray.backends.opencl.driver.queues import Queues
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.profiling.timeline import DeviceTimes
from clarray.backends.support import interrupts

_LEAST_SHARE = 1 / 4096  # of the queue, since the driver keeps a record of each launch
_OPERATIONS_PER_BYTE = 8  # of its buffers, for a kernel that gives no estimate

# The public `set_arg` spends 20 µs on finding out that an argument is bytes.
_set_bytes = getattr(cl.Kernel, "_set_arg_buf", cl.Kernel.set_arg)
_buffer_of = attrgetter("buffer")
_exhaust = deque[None](maxlen=0).extend  # runs an iterator with no loop in Python


def _times(queues: Queues, sent: int, event: cl.Event) -> DeviceTimes:
    if interrupts.held.depth:  # a launch has just been made, and work may not stop here
        event.wait()
    else:
        queues.wait_for(event)
    return DeviceTimes(queues.backend, sent, event.profile.queued, event.profile.start, event.profile.end)


class Commands:
    def __init__(self, queues: Queues, compiler: Compiler, traits: Traits) -> None:
        self._queues, self._compiler = queues, compiler
        self._share_of_a_byte = _OPERATIONS_PER_BYTE / watchdog.queue_operations(traits)
        self._share_of_a_range = watchdog.range_operations(traits) / watchdog.queue_operations(traits)

    def launch(
        self, program: Program, label: str, groups: int, blocks: Sequence[Block], *structs: bytes, at_once: int = 0
    ) -> None:
        """Run `groups` work-groups of a kernel that takes these buffers, then these structs by value.

        `at_once` comes from `watchdog.groups_at_once`. It tells how long the work is, and may split it.
        """
        self._compiler.defers = False
        kernel, size = program
        _exhaust(map(kernel.set_arg, count(), map(_buffer_of, blocks)))
        _exhaust(map(_set_bytes, repeat(kernel), count(len(blocks)), structs))
        if not at_once:
            share = self._share_of_a_byte * sum([block.allocation.size for block in blocks])
            self._enqueue(kernel, label, blocks, groups * size, size, None, share)
        elif at_once >= groups:
            self._enqueue(kernel, label, blocks, groups * size, size, None, groups / at_once)
        else:
            for first in range(0, groups, at_once):
                items = min(at_once, groups - first) * size
                self._enqueue(kernel, label, blocks, items, size, (first * size,), self._share_of_a_range)
                self._queues.current.flush()  # or the driver may join the launches into one batch

    def _enqueue(
        self,
        kernel: cl.Kernel,
        label: str,
        blocks: Sequence[Block],
        items: int,
        size: int,
        offset: tuple[int] | None,
        share: float,
    ) -> None:
        queues = self._queues
        if queues.is_full:
            queues.make_room()
        if interrupts.held.has_arrived:
            interrupts.held.poll()
        if queues.is_timed != bool(profiling.active()):
            queues.switch()
        sent = queues.is_timed and perf_counter_ns()
        event = cl.enqueue_nd_range_kernel(queues.current, kernel, (items,), (size,), offset)
        for block in blocks:
            block.last_use = event
        queues.note_launch(event, share + _LEAST_SHARE)
        if sent:
            profiling.note_launch(label, partial(_times, queues, sent, event))
