"""Running a schedule: as executables where its steps fit the device, and else step by step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from clarray.backends.base import Storage
from clarray.backends.opencl.compiler.programs import Compiling, KernelRefused
from clarray.backends.opencl.executor import executable, in_blocks
from clarray.backends.opencl.executor.executable import Traced
from clarray.backends.opencl.executor.lowering import can_lower
from clarray.backends.opencl.executor.ownership import is_sole_owner
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.retry import retrying, wait_without_lock, with_plainer_kernels
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.registry import implementation_of
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import interrupts
from clarray.ops.ir.node import NEVER
from clarray.ops.schedule.steps import Access, Alias, Call, Kernel, Schedule, Stage

Deliver = Callable[[int, Storage | None], None]  # takes each traced node's value, or None if nothing needs it

_MOST_STAGES = 256  # of one executable


def ran_again(device: Device, schedule: Schedule, values: Traced, deliver: Deliver) -> bool:
    """The short way for a schedule that has run before as one executable, and so needs none of a `Run`'s books.

    If anything is not as it was, this does nothing and gives False.
    """
    binding = schedule.bindings.get((device, 0, _MOST_STAGES))
    if binding is None or not binding.executable.is_self_contained:
        return False
    with interrupts.held:
        return retrying(device, binding.executable.label, _launch_again, device, schedule, binding, values, deliver)


def _launch_again(
    device: Device, schedule: Schedule, binding: executable.Binding, values: Traced, deliver: Deliver
) -> bool:
    program, geometries, arguments, sizes, results, limits, donors, owned = binding
    memory, backend = device.memory, device.backend
    if limits is not memory.limits or memory.pool.in_use + schedule.total_bytes > limits.device // 2:
        return False
    if donors and owned != tuple([values[k].backend is backend and is_sole_owner(values[k]) for k in donors]):
        return False
    tiles: list[Any] = []
    for slot in program.reads:
        storage = values[slot]
        if storage.backend is not backend or storage.tile_shape != storage.shape:
            return False
        tiles += storage.tiles.values()
    if not (blocks := memory.resident(tiles)) and tiles:
        return False
    try:
        for size in sizes:
            blocks.append(memory.allocate(size))
            tiles.append(None)
    except MemoryError:
        return False
    for place in program.overwritten:
        memory.for_writing(tiles[place], values[program.reads[place]].shape)
    if schedule.scalars:
        arguments = arguments + program.scalars_among(values)
    for launch, _ in program.launches:
        launch.run(device, blocks, geometries, arguments)
    for slot, place, dtype, shape, size in results:
        if tiles[place] is None:
            tiles[place] = memory.tile_in(blocks[place], size, dtype)
        deliver(program.node_of[slot], TiledStorage.of_tile(device, tiles[place], shape))
    return True


class Run:
    """Each value goes to its node as soon as it exists, so a run that stops leaves a graph that can go on.

    A node that is no longer needed may be given None instead.
    """

    __slots__ = (
        "_deliver",
        "_device",
        "_done",
        "_is_stepping",
        "_may_evict",
        "_scalars",
        "_schedule",
        "_slots",
        "_stages",
    )

    def __init__(
        self,
        device: Device,
        schedule: Schedule,
        inputs: Sequence[Storage],
        scalars: Mapping[int, Any],
        deliver: Deliver,
    ) -> None:
        self._device, self._schedule, self._scalars, self._deliver = device, schedule, scalars, deliver
        memory = device.memory
        self._is_stepping = self._may_evict = memory.pool.in_use + schedule.total_bytes > memory.limits.device // 2
        self._stages = schedule.template.stages  # which serve for all but their numbers
        self._done = 0  # stages
        self._slots: list[Any] = [None] * schedule.slots
        for position, value in enumerate(schedule.inputs):
            self._slots[value.slot] = inputs[position]

    def finish(self) -> None:
        device, stages, schedule = self._device, self._stages, self._schedule
        # Not within another run's step, nor where starting a step again would repeat its transfers.
        may_pause = not (interrupts.held.depth or self._may_evict)
        try:
            if schedule.known:
                self._resolve(schedule.known, shared=True)
            if self._may_evict:
                self._note_next_uses(schedule.first_uses)
            while self._done < len(stages):
                try:
                    with interrupts.held:
                        while self._done < len(stages):
                            device.compiler.defers |= may_pause
                            retrying(device, stages[self._done].step.label, self._advance)
                except Compiling as compiling:
                    if not may_pause:
                        raise
                    self._pause(compiling)
        finally:
            device.compiler.defers &= not may_pause
            self._slots.clear()

    def _pause(self, compiling: Compiling) -> None:
        """Other threads run meanwhile. They overwrite no tile that an alias has, though they may split a value anew."""
        aliases = {slot: storage.alias() for slot, storage in enumerate(self._slots) if storage is not None}
        wait_without_lock(self._device, compiling)
        for slot, alias in aliases.items():
            if alias.tiles != self._slots[slot].tiles:
                self._slots[slot] = alias

    def _resolve(self, pairs: Sequence[tuple[int, int]], shared: bool = False) -> None:
        """Two nodes never get one storage object: only by their tiles can sharing be seen."""
        previous = None
        for index, slot in pairs:
            storage = self._slots[slot]
            self._deliver(index, storage.alias() if shared or slot == previous else storage)
            previous = slot

    def _note_next_uses(self, uses: Sequence[tuple[int, int | None]]) -> None:
        for slot, stage in uses:
            if (storage := self._slots[slot]) is not None:
                for tile in storage.tiles.values():
                    tile.next_use = NEVER if stage is None else stage

    def _advance(self) -> None:
        """Run an executable, or else one stage. After a fault, which may have cut the budget, all stages run alone."""
        stage = self._stages[self._done]
        if not self._is_stepping and can_lower(stage.step):
            try:
                if self._launch(self._device, _MOST_STAGES):
                    return
            except (KernelRefused, MemoryError):
                self._is_stepping = True
                return
            except Exception:
                self._is_stepping = True
                raise
        with_plainer_kernels(self._device, self._run_alone, stage)

    def _launch(self, device: Device, most: int) -> bool:
        """Run an executable for up to so many stages, unless none can start here."""
        schedule, slots, memory = self._schedule, self._slots, device.memory
        if (binding := executable.bound(device, schedule, self._done, most, slots)) is None:
            return False
        program, geometries, offsets, sizes, results, _, _, _ = binding
        tiles: list[Any] = []
        for slot in program.reads:
            storage = slots[slot]
            if storage.tile_shape != storage.shape:
                return False
            tiles += storage.tiles.values()
        blocks = memory.resident(tiles) or self._loaded(tiles, program.reads)
        blocks += map(memory.allocate, sizes)
        for place in program.overwritten:
            memory.for_writing(tiles[place], slots[program.reads[place]].shape)
        arguments = offsets + program.scalars_among(self._scalars) if self._scalars else offsets
        done, ending = 0, program.ending
        try:
            for launch, complete in program.launches:
                launch.run(device, blocks, geometries, arguments)
                done = complete
        except BaseException:  # a launch is made whole or not at all, so an executable stops between two stages
            ending = program.ending_after(done)
            results = executable.results_of(schedule, ending)
            raise
        finally:
            tiles += [None] * len(sizes)
            for slot, place, dtype, shape, size in results:
                if tiles[place] is None:
                    tiles[place] = memory.tile_in(blocks[place], size, dtype)
                slots[slot] = TiledStorage.of_tile(device, tiles[place], shape)
            self._end(ending)
        return True

    def _loaded(self, tiles: list[Any], reads: list[int]) -> list[Block]:
        pinned = [tile.block for tile in tiles]  # or loading one could evict another
        blocks = list(map(self._device.memory.for_reading, tiles, [self._slots[slot].shape for slot in reads]))
        del pinned
        return blocks

    def _end(self, ending: executable.Ending) -> None:
        self._resolve(ending.resolves)
        for stage in self._stages[self._done : self._done + ending.stages] if self._may_evict else ():
            self._note_next_uses(stage.next_uses)
        self._done += ending.stages
        if self._done < len(self._stages):
            for index in ending.unneeded:
                self._deliver(index, None)
            for slot in ending.spent:
                self._slots[slot] = None

    def _run_alone(self, device: Device, stage: Stage) -> None:
        if self._may_evict:
            self._note_next_uses(stage.next_uses)
        if can_lower(stage.step) and self._launch(device, 1):
            return
        step = self._schedule.stages[self._done].step
        values = self._call(device, step) if isinstance(step, Call) else self._run_in_parts(device, step)
        for output, value in zip(step.outputs, values, strict=True):
            self._slots[output.slot] = value
        self._resolve(stage.resolves)
        if self._may_evict:
            self._note_next_uses(stage.next_uses)
        self._done += 1
        for slot, next_use in stage.next_uses:
            if next_use is None:
                self._slots[slot] = None

    def _operand(self, access: Access) -> Operand:
        assert access.slot is not None
        return Operand(self._slots[access.slot], access.index_map, access.shape)

    def _call(self, device: Device, step: Call) -> Sequence[TiledStorage]:
        inputs = [*map(self._operand, step.inputs), *[self._scalars[index].item() for index in step.scalars]]
        return implementation_of(step.op)(device, step.op, *inputs)

    def _run_in_parts(self, device: Device, step: Kernel | Alias) -> list[TiledStorage]:
        if isinstance(step, Alias):
            source, shape = self._slots[step.reads[0]], step.outputs[0].shape
            return [source.sharing_tiles(shape) if source.is_whole else blocked.reshape_blocks(device, source, shape)]
        return in_blocks.run_kernel(device, step, self._schedule, self._slots, self._scalars)
