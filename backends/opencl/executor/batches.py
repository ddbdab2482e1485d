"""Runs of small kernels in a plan that repeats. Python costs more than they do, so they pass each other bare buffers.

Only the values that are still needed when a batch ends, or fails, become storage and go to their nodes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

from clarray.backends.opencl.executor import whole
from clarray.backends.opencl.executor.script import Launch, Scalars
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import Limits
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.schedule.steps import Alias, Kernel, Output, Schedule, Step

_RUNS_ALONE = 1  # most plans that do not repeat run just once
_LARGEST_NEW_BYTES = 64 << 20  # for one step. A batch takes its buffers at the start, and keeps its inputs to the end


class _Layout(NamedTuple):
    """Buffers are named by their place in a list: the batch's inputs, then new ones."""

    sizes: list[int]  # of the new buffers
    overwritten: set[int]
    stages: list[tuple[list[Launch], list[int]]]  # the launches of each, and the places of its script's buffers
    needed: list[list[tuple[Output, int]]]  # after each number of stages: the values made so far, with their places


class Batch:
    def __init__(self, device: Device, schedule: Schedule, stages: range, limits: Limits) -> None:
        self._device, self._schedule, self._stages, self._limits = device, schedule, stages, limits
        steps = [schedule.stages[number].step for number in stages]
        made = {output.slot for step in steps for output in step.outputs}
        self._reads = list(dict.fromkeys(slot for step in steps for slot in step.reads if slot not in made))
        self._spent = [slot for slot in self._reads if schedule.needed_until[slot] < stages.stop]
        self._layout_for = lru_cache(maxsize=4)(self._lay_out)

    def run(self, slots: list[Any], scalars: Scalars, note_progress: Callable[[int], None]) -> bool:
        """Fill the slots of what is still needed, and tell how many stages are done. False if it cannot start."""
        memory, inputs = self._device.memory, [slots[slot] for slot in self._reads]
        if not all(storage.is_whole for storage in inputs):
            return False
        layout = self._layout_for(tuple([slot for slot in self._spent if whole.is_sole_owner(slots[slot])]))
        blocks = memory.resident([storage.only_tile for storage in inputs])
        if len(blocks) < len(inputs):
            return False
        blocks += map(memory.allocate, layout.sizes)
        for place in layout.overwritten:
            memory.for_writing(inputs[place].only_tile, inputs[place].shape)
        done, block_at = 0, blocks.__getitem__
        try:
            for launches, places in layout.stages:
                own = [*map(block_at, places)]
                for launch in launches:
                    launch(own, scalars)
                done += 1
        finally:
            self._keep(layout.needed[done], dict(enumerate(inputs)), blocks, slots)
            note_progress(done)
        return True

    def _keep(
        self, values: list[tuple[Output, int]], holders: dict[int, TiledStorage], blocks: list[Block], slots: list[Any]
    ) -> None:
        for (slot, shape, dtype, _), place in values:
            if place in holders:
                slots[slot] = holders[place].sharing_tiles(shape)
            else:
                tile = self._device.memory.tile_in(blocks[place], prod(shape) * dtype.itemsize, dtype)
                slots[slot] = holders[place] = TiledStorage.of_tile(self._device, tile, shape)

    def _lay_out(self, own_inputs: tuple[int, ...]) -> _Layout:
        """`own_inputs` share their buffers with no other value, and are not needed after the batch."""
        layout, count = _Layout([], set(), [], [[]]), len(self._reads)
        places = {slot: place for place, slot in enumerate(self._reads)}  # of the values that are still needed
        foreign = {place for slot, place in places.items() if slot not in own_inputs}
        idle: defaultdict[int, list[int]] = defaultdict(list)

        def is_sole_owner(slot: int) -> bool:
            return places[slot] not in foreign and [*places.values()].count(places[slot]) == 1

        def new_place(size: int) -> int:
            if not idle[size]:
                layout.sizes.append(size)
                idle[size].append(count + len(layout.sizes) - 1)
            return idle[size].pop()

        for number in self._stages:
            step = self._schedule.stages[number].step
            own = [places[slot] for slot in step.reads]
            if isinstance(step, Kernel):
                script = whole.script_for(self._device, step, self._limits, whole.donors_of(step, is_sole_owner))
                assert script is not None
                own += map(new_place, script.sizes)
                places.update((output.slot, own[place]) for output, place, _ in script.results)
                layout.overwritten.update(own[place] for place, _ in script.overwritten if own[place] < count)
                layout.stages.append((script.launches, own))
            else:
                places[step.outputs[0].slot] = own[0]
                layout.stages.append(([], own))

            in_use = {*own, *places.values()}
            places = {slot: place for slot, place in places.items() if self._schedule.needed_until[slot] > number}
            for place in sorted(in_use.difference(places.values(), range(count))):
                idle[layout.sizes[place - count]].append(place)
            made = [*(output for output, _ in layout.needed[-1]), *step.outputs]
            layout.needed.append([(output, places[output.slot]) for output in made if output.slot in places])
        return layout


class _Batches:
    def __init__(self, device: Device, schedule: Schedule, limits: Limits) -> None:
        self._arguments = device, schedule, limits
        self._runs = 0
        self._by_start: dict[int, Batch] = {}

    def for_next_run(self) -> dict[int, Batch]:
        if self._runs == _RUNS_ALONE:
            device, schedule, limits = self._arguments
            self._by_start = {run.start: Batch(device, schedule, run, limits) for run in _runs(schedule, limits)}
        self._runs += 1
        return self._by_start


_batches = lru_cache(maxsize=512)(_Batches)


def by_first_stage(device: Device, schedule: Schedule) -> dict[int, Batch]:
    return _batches(device, schedule, device.memory.limits).for_next_run()


def _is_small(step: Step, limits: Limits) -> bool:
    if not isinstance(step, Kernel):
        return isinstance(step, Alias) and limits.is_whole(prod(step.outputs[0].shape), step.outputs[0].dtype)
    new_bytes = sum(prod(shape) * dtype.itemsize for _, shape, dtype, reuses in step.outputs if reuses is None)
    return new_bytes <= _LARGEST_NEW_BYTES and whole.fits(step, limits)


def _runs(schedule: Schedule, limits: Limits) -> Iterator[range]:
    start = 0
    for are_small, steps in groupby(_is_small(stage.step, limits) for stage in schedule.stages):
        run = range(start, start := start + len(list(steps)))
        if are_small and len(run) > 2:
            yield run
