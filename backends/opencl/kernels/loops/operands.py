"""Getting a program's arrays onto the device, running it, and getting its results off."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pyopencl as cl

from clarray.backends.base import Storage
from clarray.backends.host.spans import Span
from clarray.backends.opencl import loans
from clarray.backends.opencl.compiler.programs import KernelRefused, Program
from clarray.backends.opencl.driver.faults import in_words
from clarray.backends.opencl.executor.ownership import is_sole_owner
from clarray.backends.opencl.kernels.loops import run
from clarray.backends.opencl.kernels.loops.plans import Plan, Planner
from clarray.backends.opencl.kernels.loops.windows import Window
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.retry import retrying
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import interrupts
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.sizes import format_bytes
from clarray.ops.loops.mapping.windows import NoWindowsError
from clarray.ops.loops.operands import Var, variables_in
from clarray.ops.loops.program import Serve
from clarray.ops.loops.sizes import Sizes
from clarray.ops.loops.tree import Buffer, Request

Told = tuple[Request, Sequence[Any]]


def _stored_block(device: Device, span: Span, is_written: bool) -> Block:
    """What is written gets a value of its own, unless nothing else can see the old one."""
    storage = span.storage
    assert isinstance(storage, TiledStorage)
    if not is_written:
        return (storage.if_resident() or storage.read(tiling.whole(storage.shape))).block
    if not (span.may_overwrite and is_sole_owner(storage)):
        storage = span.storage = TiledStorage.adopt(device, storage.copy_of(tiling.whole(storage.shape)))
        span.may_overwrite = True
    return device.memory.for_writing(storage.only_tile, storage.shape)


def _block(device: Device, span: Span, is_written: bool) -> Block:
    if not span.size:
        return device.memory.allocate(1)
    if span.storage:
        return _stored_block(device, span, is_written)
    if not device.traits.is_cpu:
        return device.upload(span.elements, span.dtype).block
    slack = span.address % run.ALIGNMENT  # a driver may copy memory that is not aligned
    return run.wrapped(device, span.address - slack, slack + span.size * span.dtype.itemsize)


def _window(device: Device, span: Span, is_written: bool) -> Window:
    if not isinstance(span.storage, TiledStorage):
        return Window(device, span.elements, is_written)
    span.storage.split_large_tiles()
    if is_written:
        span.storage, span.may_overwrite = span.storage.sharing_tiles(), True
    return Window(device, span.storage, is_written)


class Execution:
    """One call. The caller holds the runtime's lock."""

    def __init__(self, plan: Plan, gives_numpy: bool) -> None:
        self._plan, self._device = plan, plan.kernel.device
        self._is_cpu = self._device.traits.is_cpu
        self._is_on_host = gives_numpy and self._is_cpu
        self._windows: dict[Buffer, Window] = {}

    def finish(self, spans: Sequence[Span], written: frozenset[int], numbers: list[Any], serve: Serve) -> Told:
        """Writes reach the spans even if it raises."""
        device, total = self._device, self._plan.own_bytes
        for span in spans:
            if span.storage or not self._is_cpu:
                total += span.size * span.dtype.itemsize
            else:
                for place in span.offsets:
                    numbers[place] += self.shift_of(span)
        if total > device.memory.limits.whole:
            self._fit(spans, written, numbers)
        self._build(numbers)
        if device.backend.has_loans and (lent := loans.among(each.storage for each in spans if each.storage)):
            with loans.in_turn(device, lent):
                return self._finish(spans, written, numbers, serve)
        return self._finish(spans, written, numbers, serve)

    def _given(self, numbers: list[Any]) -> dict[Var, int]:
        pairs = zip(self._plan.kernel.outline.parameters, numbers, strict=True)
        return {var: int(number) for var, number in pairs if var.is_given}

    def _build(self, numbers: list[Any]) -> Program:
        """While Ctrl-C can still end the wait. If the driver refuses the kernel, it is given a plainer one."""
        while True:
            kernel = self._plan.kernel
            try:
                return kernel.built
            except KernelRefused as refusal:
                self._plan = Planner.again(kernel.device.after(refusal), kernel.outline.program).plan(
                    self._given(numbers)
                )

    def _fit(self, spans: Sequence[Span], written: frozenset[int], numbers: list[Any]) -> None:
        """If the arrays do not fit together, plan again with windows on the large ones."""
        device, plan, limits = self._device, self._plan, self._device.memory.limits
        outline, sizes = plan.kernel.outline, dict(plan.local_bytes)
        for buffer in (each for each in outline.arguments if spans[each.number].storage or not self._is_cpu):
            sizes[buffer] = spans[buffer.number].size * buffer.dtype.itemsize
        if self._is_on_host:
            sizes = {buffer: size for buffer, size in sizes.items() if buffer not in outline.separate}
        total = sum(sizes.values())
        if max([*sizes.values(), plan.arena_bytes]) <= limits.buffer and total <= limits.working_set:
            return
        share = min(limits.buffer, limits.device // 3) // max(len(sizes), 1)
        # A mapping's scratch arrays have no number. The next mapping makes its own.
        large = frozenset(buffer for buffer, size in sizes.items() if size > share and buffer.number >= 0)
        given = self._given(numbers)
        try:
            self._plan = Planner.again(device, outline.program, large, share // 2).plan(given)
            for buffer in (each for each in large if each.site):
                self._windows[buffer] = Window(device, self._new_storage(buffer, Sizes(given)), True)
        except NoWindowsError:
            raise MemoryError(
                f"the {plan.kernel.label} need {format_bytes(total)} on the device at once, but the budget is "
                f"{format_bytes(limits.device)}, and {format_bytes(limits.buffer)} for one buffer. Arrays go through "
                "in tiles only if the loops walk their first axis. Raise memory_limit, or pass one part at a time"
            ) from None
        for buffer in (each for each in large if not each.site):
            self._windows[buffer] = _window(device, spans[buffer.number], buffer.number in written)

    def _new_storage(self, buffer: Buffer, sizes: Sizes) -> TiledStorage:
        shape = next(each.shape for each in self._plan.kernel.outline.allocations if buffer in each.memory.buffers)
        if not all(var.is_given for var in variables_in(shape)):
            raise NoWindowsError
        extents = tuple(map(sizes.exact, shape))
        tile = tiling.slab_shape(extents, self._device.memory.limits.tile_elements(buffer.dtype))
        return TiledStorage(self._device, extents, buffer.dtype, tile)

    def _start(self, spans: Sequence[Span], written: frozenset[int], numbers: list[Any]) -> dict[int, Block]:
        """Values that are read come first, so that one that is also written is seen to be shared."""
        device, blocks = self._device, {}
        for buffer in sorted(self._plan.kernel.outline.arguments, key=lambda each: each.number in written):
            k = buffer.number
            blocks[k] = device.memory.allocate(1) if buffer in self._windows else _block(device, spans[k], k in written)
        allocate = partial(run.in_host_memory, device) if self._is_on_host else device.memory.allocate
        self._run = run.Run(self._plan, numbers, blocks, allocate, self._windows)
        return blocks

    def _finish(self, spans: Sequence[Span], written: frozenset[int], numbers: list[Any], serve: Serve) -> Told:
        device, label = self._device, self._plan.kernel.label
        with interrupts.held:
            blocks = retrying(device, label, self._start, spans, written, numbers)
            try:
                return self._run.finish(serve)
            except cl.Error as error:
                raise in_words(error, device.traits.name, label) from None
            finally:
                for window in self._windows.values():
                    window.close()
                for k in () if self._is_cpu else written - {each.number for each in self._windows}:
                    if not spans[k].storage and spans[k].size and k in blocks:
                        spans[k].write_back(partial(device.memory.transfers.download, blocks[k]))

    def shift_of(self, span: Span) -> int:
        """What the kernel's offsets have beyond those from the span's start."""
        return span.address % run.ALIGNMENT // span.dtype.itemsize if self._is_cpu and not span.storage else 0

    def _tiled(self, buffer: Buffer) -> TiledStorage:
        storage = self._windows[buffer].whole
        assert isinstance(storage, TiledStorage)
        for cell, box in storage.cells():
            if cell not in storage.tiles:  # of `empty`, and never written
                storage.open(box)
        return storage

    def elements(self, buffer: Buffer, count: int) -> HostArray:
        """The first of a local array's, on the host."""
        if buffer in self._windows:
            storage = self._tiled(buffer)
            return self._device.backend.fetch(storage, tiling.whole(storage.shape)).reshape(-1)
        block = self._run.separate[buffer]
        if self._is_on_host:
            assert block.allocation.memory is not None
            return block.allocation.memory[: count * buffer.dtype.itemsize].view(buffer.dtype)
        result = np.empty(count, buffer.dtype)
        retrying(self._device, "copying to the host", self._device.memory.transfers.download, block, result)
        return result

    def storage(self, buffer: Buffer, shape: Shape, dtype: DType) -> Storage:
        """The same as a value, which may be asked for once. It may have another shape, and more elements."""
        if buffer in self._windows:
            return self._tiled(buffer)
        tile = self._device.memory.tile_in(self._run.separate.pop(buffer), prod(shape) * dtype.itemsize, dtype)
        return TiledStorage.of_tile(self._device, tile, shape)
