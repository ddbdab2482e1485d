"""Running a schedule, step by step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clarray.backends.base import Storage
from clarray.backends.opencl.compiler.programs import KernelRefused
from clarray.backends.opencl.executor import batches, whole
from clarray.backends.opencl.kernels.gemm.tiled import product_blocks
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.retry import retrying, with_plainer_kernels
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Counting, Operand
from clarray.backends.opencl.tiled.registry import implementation_of
from clarray.backends.opencl.tiled.storage import Cell, TiledStorage
from clarray.backends.support import interrupts
from clarray.ops.ir import tiling
from clarray.ops.ir.node import NEVER
from clarray.ops.schedule import formula
from clarray.ops.schedule.steps import Access, Alias, Call, Kernel, Schedule, Stage


class Run:
    """Each value goes to its node as soon as it exists, so a run that stops leaves a graph that can go on.

    A node that is no longer needed may be given None instead.
    """

    __slots__ = (
        "_deliver",
        "_device",
        "_done",
        "_may_batch",
        "_may_evict",
        "_scalars",
        "_schedule",
        "_slots",
        "_template",
    )

    def __init__(
        self,
        device: Device,
        schedule: Schedule,
        inputs: Sequence[Storage],
        scalars: Mapping[int, Any],
        deliver: Callable[[int, TiledStorage | None], None],
    ) -> None:
        self._device, self._schedule, self._scalars, self._deliver = device, schedule, scalars, deliver
        self._may_evict = device.memory.pool.in_use + schedule.total_bytes > device.memory.limits.device // 2
        self._may_batch = not self._may_evict
        self._template = schedule.template  # its stages serve for all but their numbers
        self._done = 0  # stages
        self._slots: list[Any] = [None] * schedule.slots
        for value, storage in zip(schedule.inputs, inputs, strict=True):
            self._slots[value.slot] = storage

    def finish(self) -> None:
        with interrupts.held:
            try:
                if self._schedule.known:
                    self._resolve(self._schedule.known, shared=True)
                if self._may_evict:
                    self._note_next_uses(self._schedule.first_uses)
                stages = self._template.stages
                while self._done < len(stages):
                    retrying(self._device, stages[self._done].step.label, self._advance)
            finally:
                self._slots.clear()

    def _resolve(self, pairs: Sequence[tuple[int, int]], shared: bool = False) -> None:
        """Two nodes never get one storage object: only by their tiles can sharing be seen."""
        previous = None
        for index, slot in pairs:
            storage = self._slots[slot]
            self._deliver(index, storage.alias() if storage and (shared or slot == previous) else storage)
            previous = slot

    def _note_next_uses(self, uses: Sequence[tuple[int, int | None]]) -> None:
        for slot, stage in uses:
            if (storage := self._slots[slot]) is not None:
                for tile in storage.tiles.values():
                    tile.next_use = NEVER if stage is None else stage

    def _advance(self) -> None:
        """Run a batch, or else one stage. After a fault, which may have cut the budget, there are no more batches."""
        if self._may_batch and self._template.next_calls[self._done] - self._done >= batches.FEWEST_STAGES:
            self._may_batch = False
            batch = batches.starting_at(self._device, self._template, self._done)
            try:
                has_run = batch.run(self._schedule, self._slots, self._scalars, self._pass_stages)
            except KernelRefused:
                return
            self._may_batch = True
            if has_run:
                return
        with_plainer_kernels(self._device, self._run, self._template.stages[self._done])
        self._done += 1

    def _pass_stages(self, count: int) -> None:
        slots, stages = self._slots, self._template.stages[self._done : self._done + count]
        self._done += count
        self._resolve([pair for stage in stages for pair in stage.resolves])
        for stage in stages if self._done < len(self._template.stages) else ():
            for slot, next_use in stage.next_uses:
                if next_use is None:
                    slots[slot] = None

    def _run(self, device: Device, stage: Stage) -> None:
        step, slots = stage.step, self._slots
        if self._may_evict:
            self._note_next_uses(stage.next_uses)
        if type(step) is Kernel and whole.try_whole(
            device, step, self._schedule.numbers[self._done], slots, self._scalars
        ):
            if stage.resolves:
                self._resolve(stage.resolves)
        else:
            bound = self._schedule.stages[self._done].step
            self._keep(
                stage, self._call(device, bound) if isinstance(bound, Call) else self._run_in_parts(device, bound)
            )
        if self._may_evict:
            self._note_next_uses(stage.next_uses[len(step.reads) :])
        for slot, next_use in stage.next_uses:
            if next_use is None:
                slots[slot] = None

    def _keep(self, stage: Stage, values: Sequence[TiledStorage]) -> None:
        for output, value in zip(stage.step.outputs, values, strict=True):
            self._slots[output.slot] = value
        self._resolve(stage.resolves)

    def _operand(self, access: Access) -> Operand:
        assert access.slot is not None
        return Operand(self._slots[access.slot], access.index_map, access.shape)

    def _call(self, device: Device, step: Call) -> Sequence[TiledStorage]:
        may_overwrite = step.outputs[0].reuses is not None and whole.is_sole_owner(self._slots[step.reads[0]])
        inputs = [*map(self._operand, step.inputs), *[self._scalars[index].item() for index in step.scalars]]
        options = {"overwrite": True} if may_overwrite else {}
        return implementation_of(step.op)(device, step.op, *inputs, **options)

    def _run_in_parts(self, device: Device, step: Kernel | Alias) -> list[TiledStorage]:
        if isinstance(step, Alias):
            source, shape = self._slots[step.reads[0]], step.outputs[0].shape
            return [source.sharing_tiles(shape) if source.is_whole else blocked.reshape_blocks(device, source, shape)]
        sources = [Counting(load.index_map) if load.slot is None else self._operand(load) for load in step.loads]
        body, scalars = step.formula, [self._scalars[k] for k in step.scalars]
        if step.reduction:
            shape = step.outputs[0].shape
            return [
                blocked.reduce_blocks(device, step.shape, body, step.reduction, shape, sources, scalars, step.label)
            ]
        if step.product:
            a, b = map(self._operand, step.product)
            values = product_blocks(device, a, b, body, sources, scalars, step.label)
            if step.write is None:
                return values
            body, sources, scalars = formula.leaf("load", values[0].dtype), [Operand.of(values[0])], []
        if step.write:
            target = self._operand(step.write.target)
            spare, may_repeat = _spare_tiles(step, target), _may_repeat(step, self._template)
            return [blocked.write_blocks(device, target, body, sources, scalars, step.label, spare, may_repeat)]
        return blocked.map_blocks(device, step.shape, body, sources, scalars, step.label)


def _spare_tiles(step: Kernel, target: Operand) -> list[Cell]:
    """Those that a write touches, and that nothing needs after it."""
    assert step.write is not None
    if step.outputs[0].reuses is None or step.write.overlaps:
        return []
    touched = target.storage.cells(target.index_map.footprint(tiling.whole(target.shape)))
    return [cell for cell, _ in touched if cell in target.storage.tiles and whole.owns_alone(target.storage, cell)]


def _may_repeat(write: Kernel, schedule: Schedule) -> bool:
    """Whether a write that stopped half way gives the same values when it is planned again.

    A value that only a rewrite made is lost with the run, and might then be computed from the half-written target.
    """
    *read, target = (each.slot for each in write.accesses if each.slot is not None)
    return target not in read and schedule.traced_slots.issuperset(read)
