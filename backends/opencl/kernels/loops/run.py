"""Launching a compiled program until it finishes, and doing what it asks of the host on the way."""

import ctypes
import os
import struct
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from time import perf_counter, sleep
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyopencl as cl

from clarray.backends.opencl.kernels.loops import state
from clarray.backends.opencl.kernels.loops.plans import Kernel, Plan
from clarray.backends.opencl.kernels.loops.windows import Window
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.pool import Allocation, Block, aligned_bytes
from clarray.backends.support import interrupts
from clarray.backends.support.workers import Workers
from clarray.ops.loops.program import Serve, raised_for
from clarray.ops.loops.tree import Buffer, Request

ALIGNMENT = 128
_UINT8 = np.dtype(np.uint8)
_IN_PLACE = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
_LEADING, _WORKING, _RESIDENT = range(3)
_SPIN_SECONDS = 300e-6  # to sleep and be woken takes longer than a short kernel does
_SLICE_SECONDS = 1e-3  # about the least for which a scheduler hands a core to other work
_DOZE_SECONDS = 5e-3  # to be woken by way of another thread takes longer than the shortest sleep
_MOST_AT_ONCE = 64  # wide steps that are queued before the host looks at the state
_MOST_REMEMBERED = 1 << 20  # elements
_UNCOUNTED = 1 << 30  # as `at_once`: the program keeps its own launches short

_give_way = getattr(os, "sched_yield", lambda: sleep(0))
_waiter = Workers(1, "clarray-loops")
_nowhere: deque[Any] = deque(maxlen=0)
_states: WeakKeyDictionary[Kernel, Block] = WeakKeyDictionary()


def wrapped(device: Device, address: int, size: int) -> Block:
    """Host memory as a CPU device's buffer. The caller keeps it alive."""
    buffer = cl.Buffer(device.context, _IN_PLACE, size, (ctypes.c_char * size).from_address(address))
    return Block(Allocation(buffer, size, None), None, _nowhere)


def in_host_memory(device: Device, size: int) -> Block:
    """For a CPU device, a buffer outside the pool whose memory may become a NumPy array."""
    memory = aligned_bytes(size)
    return Block(Allocation(cl.Buffer(device.context, _IN_PLACE, size, memory), size, memory), None, _nowhere)


@cache
def for_loops(device: Device) -> Device:
    """A CPU's kernels talk to the host through memory. A driver that works on a copy of it gets a GPU's."""
    if not device.traits.is_cpu:
        return device
    block = in_host_memory(device, ALIGNMENT)
    memory, seen = block.allocation.memory, np.empty(1, _UINT8)
    assert memory is not None
    cl.enqueue_fill_buffer(device.queue, block.buffer, np.uint8(1), 0, ALIGNMENT).wait()
    memory[0] += 1
    cl.enqueue_copy(device.queue, seen, block.buffer)
    return device if seen[0] == 2 else device.described_by(replace(device.traits, kind="gpu"))


class Run:
    """Making one only allocates, so it can be repeated if the driver refuses memory."""

    _crowded_until = 0.0  # once other work has taken the core from a spin, there is none until this time

    def __init__(
        self,
        plan: Plan,
        numbers: Sequence[Any],
        arguments: Mapping[int, Block],
        allocate: Callable[[int], Block],
        windows: Mapping[Buffer, Window],
    ) -> None:
        """`allocate` makes the buffers that may be results."""
        kernel = plan.kernel
        device, layout = kernel.device, kernel.layout
        self._plan, self._device, self._allocate, self._program = plan, device, allocate, kernel.built
        self._is_cpu, self._windows = device.traits.is_cpu, windows
        self.separate = {buffer: allocate(max(room, 1) * buffer.dtype.itemsize) for buffer, room in plan.rooms.items()}
        if self._is_cpu:
            block = _states.get(kernel) or _states.setdefault(kernel, in_host_memory(device, layout.size))
            self._state = memoryview(block.allocation.memory)  # type: ignore[arg-type]
        else:
            self._state = memoryview(bytearray(layout.size))
        self._state[: layout.parameters_at] = plan.start
        layout.parameters.pack_into(self._state, layout.parameters_at, *numbers)
        if not self._is_cpu:
            block = device.upload(np.frombuffer(self._state, _UINT8), _UINT8).block
        arena = device.memory.allocate(plan.arena_bytes) if kernel.outline.has_arena else block
        self._blocks = [
            block,
            arena,
            *[arguments[each.number] for each in kernel.outline.arguments],
            *self.separate.values(),
        ]
        self._launches = 0

    def _launch(self, groups: int, role: int) -> None:
        role_argument = () if self._is_cpu else (struct.pack("=i", role),)
        self._device.launch(
            self._program, self._plan.kernel.label, groups, self._blocks, *role_argument, at_once=_UNCOUNTED
        )

    def _enqueue(self, wide_steps: int, is_step_due: bool) -> None:
        plan = self._plan
        if plan.stays:
            self._launches += 1
            self._launch(plan.groups, _RESIDENT + self._launches % 2048)
            return
        if not is_step_due:
            self._launch(1, _LEADING)
        for _ in range(max(wide_steps, is_step_due) * (plan.groups > 1)):
            self._launch(plan.groups, _WORKING)
            self._launch(1, _LEADING)

    def _wait(self, is_busy: bool) -> None:
        """Until the state can be read. While all cores are busy, to spin would slow them."""
        block = self._blocks[0]
        if not self._is_cpu:
            self._device.memory.transfers.download(block, np.frombuffer(self._state, _UINT8))
            return
        event = block.last_use
        assert event is not None
        self._device.queue.flush()
        start = perf_counter()
        while event.command_execution_status > 0:
            now = perf_counter()
            if Run._crowded_until < now < start + _SPIN_SECONDS and not is_busy:
                _give_way()  # the kernel may have been woken on this very core
                if perf_counter() > now + _SLICE_SECONDS:
                    Run._crowded_until = now + 100 * _SLICE_SECONDS
            elif self._plan.is_brief:
                break
            elif now < start + _DOZE_SECONDS and not is_busy:
                sleep(1e-6)
            else:
                interrupts.wait_for(_waiter.submit(event.wait))
        event.wait()

    def _write_back(self) -> None:
        if not self._is_cpu:
            self._device.memory.transfers.upload(self._blocks[0], np.frombuffer(self._state, _UINT8), _UINT8)

    def finish(self, serve: Serve) -> tuple[Request, Sequence[Any]]:
        """The last request, and the values that it tells. The caller holds Ctrl-C back."""
        try:
            return self._finish(serve)
        except BaseException:
            if self._is_cpu:  # the kernel may work on the caller's memory
                struct.pack_into("=i", self._state, 0, 1)
                self._device.queue.finish()
            raise

    def _finish(self, serve: Serve) -> tuple[Request, Sequence[Any]]:
        plan, memory = self._plan, self._state
        outline, layout = plan.kernel.outline, plan.kernel.layout
        if plan.foretold is not None:
            self._enqueue(plan.wide_steps, False)
            self._device.queue.flush()
            return outline.requests[0], plan.foretold
        expected, is_step_due = plan.wide_steps, False
        while True:
            self._enqueue(batch := min(expected, _MOST_AT_ONCE), is_step_due)
            self._wait(is_busy=batch > 0)
            _, error, first, second, status, request, has_paused = state.REPORT.unpack_from(memory)
            if error:
                raise raised_for(outline.failures[error - 1], first, second)
            interrupts.held.poll()
            # A wide step that the state shows has not run yet, since the last launch is always the leader's.
            is_step_due = status == state.WIDE
            expected = max(expected - batch, 1 + batch // 2 * 3 * is_step_due) if is_step_due or expected > batch else 0
            if status == state.STOPPED and request < 0:
                position, keeps = divmod(-request - 1, 2)
                self._grow(position, keeps, struct.unpack_from("=q", memory, state.TOLD_AT)[0])
            elif status == state.STOPPED and outline.requests[request].kind == "finish":
                return outline.requests[request], layout.values_told(request, memory)
            elif status == state.STOPPED and outline.requests[request].kind == "window":
                self._move(outline.requests[request].subject, *layout.values_told(request, memory))
            elif status == state.STOPPED:
                serve(outline.requests[request], layout.values_told(request, memory))
            if status == state.STOPPED or has_paused:
                struct.pack_into("=i", memory, state.STATUS_AT, status % state.STOPPED)
                struct.pack_into("=ii", memory, state.PAUSED_AT, 0, 0)
                memory[state.FUEL_AT : state.FUEL_AT + 8] = plan.start[state.FUEL_AT : state.FUEL_AT + 8]
                self._write_back()

    def _move(self, buffer: Buffer, low: int, high: int) -> None:
        kernel = self._plan.kernel
        position = 2 + kernel.outline.buffers.index(buffer)
        self._blocks[position] = self._blocks[0]  # so that the old window's memory can serve the new one
        self._blocks[position], shift = self._windows[buffer].move(low, high)
        struct.pack_into("=q", self._state, kernel.layout.place_of(("shift", buffer)), shift)

    def _grow(self, position: int, keeps: int, size: int) -> None:
        """A buffer that grows again gets room to spare, so that a list grows seldom. The next call starts with it."""
        plan, kernel = self._plan, self._plan.kernel
        buffer: Buffer = kernel.outline.growing[position]
        place = kernel.layout.place_of(("room", buffer))
        (room,) = struct.unpack_from("=q", self._state, place)
        larger = max(size, 4 * room if room < 1 << 20 else room * 3 // 2, 1024 * keeps)
        old, new = self.separate[buffer], self._allocate(larger * buffer.dtype.itemsize)
        if keeps and room:
            new.last_use = old.last_use = cl.enqueue_copy(
                self._device.queue, new.buffer, old.buffer, byte_count=room * buffer.dtype.itemsize
            )
            new.wait()
        self._blocks[self._blocks.index(old)] = self.separate[buffer] = new
        struct.pack_into("=q", self._state, place, larger)
        if larger <= _MOST_REMEMBERED and (keeps or buffer not in kernel.outline.program.escaping):
            plan.start = plan.start[:place] + struct.pack("=q", larger) + plan.start[place + 8 :]
            plan.rooms[buffer] = larger
