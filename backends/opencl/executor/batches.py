"""Runs of small kernels. Python costs more than they do, so they pass each other bare buffers.

Only the values that are still needed when a batch ends, or fails, become storage and go to their nodes. In a loop, the
smallest share launches. A launch is made whole or not at all, so a batch always stops between two stages.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, cast

from clarray.backends.opencl.executor import whole
from clarray.backends.opencl.executor.executable import ALIAS, Executable, Wiring, lowering
from clarray.backends.opencl.kernels.generated import merged
from clarray.backends.opencl.kernels.generated.launch import Generated
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import Limits
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.schedule.steps import Alias, Kernel, Numbers, Schedule

FEWEST_STAGES = 3
# What shows that a merged kernel will repay its compiling: a long graph, in which some kernels come again and again.
_LONG_GRAPH, _OFTEN = 96, 3
_FEWEST_MERGED = 4  # launches

_Lower = Callable[[Numbers], Executable]


class _Layout(NamedTuple):
    """Buffers are named by their place in a list: the batch's inputs, then others. Stages count from the first."""

    reads: list[int]  # the slots of the inputs
    overwritten: set[int]
    places: list[list[int]]  # for each stage, of the buffers of its executable
    new_places: list[int]  # the same in a row, without those that are read
    place_of: dict[int, int]  # by slot
    buffers: int
    pieces: list[tuple[range, merged.Merged | None]]  # stages that share a launch, or do not
    kept: list[tuple[int, int]]  # the outputs that are needed afterwards, each as its stage and its position


class Batch:
    """The stages from `start` up to a custom call, or to a kernel that is large in the binding at hand."""

    def __init__(self, device: Device, template: Schedule, start: int, limits: Limits) -> None:
        self._device, self._template, self._start, self._limits = device, template, start, limits
        stop = template.next_calls[start]
        self._steps = cast("list[Kernel | Alias]", [stage.step for stage in template.stages[start:stop]])
        self._scalars = [step.scalars if isinstance(step, Kernel) else () for step in self._steps]
        self._spent = [slot for slot in _inputs_of(self._steps) if template.needed_until[slot] < stop]
        self._lowerings = lru_cache(maxsize=4)(self._lowerings_for)
        self._layout = lru_cache(maxsize=8)(self._layout_for)
        self._bound = lru_cache(maxsize=2)(self._bind)

    def run(
        self, schedule: Schedule, slots: list[Any], scalars: Mapping[int, Any], note: Callable[[int], None]
    ) -> bool:
        """Fill the slots of what is still needed, and `note` how many stages are done. False if it cannot start."""
        bound = self._bound(schedule, tuple([slot for slot in self._spent if whole.is_sole_owner(slots[slot])]))
        if bound is None:
            return False
        executables, layout, sizes = bound
        device, memory, inputs = self._device, self._device.memory, [slots[slot] for slot in layout.reads]
        if not all(storage.is_whole for storage in inputs):
            return False
        blocks = memory.resident([storage.only_tile for storage in inputs])
        if len(blocks) < len(inputs):
            return False
        blocks += map(memory.allocate, sizes)
        for place in layout.overwritten:
            memory.for_writing(inputs[place].only_tile, inputs[place].shape)
        numbers = [own and [scalars[index] for index in own] for own in self._scalars]
        done, block_at = 0, blocks.__getitem__
        try:
            for stages, shared in layout.pieces:
                if shared:
                    shared.run(device, blocks, [(each, numbers[k]) for k in stages for each in executables[k].launches])
                    done = stages.stop
                    continue
                for k in stages:
                    own = [*map(block_at, layout.places[k])]
                    for launch in executables[k].launches:
                        launch.run(device, own, numbers[k])
                    done += 1
        finally:
            self._keep(schedule, layout, done, dict(enumerate(inputs)), blocks, slots)
            note(done)
        return True

    def _keep(
        self,
        schedule: Schedule,
        layout: _Layout,
        done: int,
        holders: dict[int, TiledStorage],
        blocks: list[Block],
        slots: list[Any],
    ) -> None:
        for stage, position in layout.kept if done == len(layout.places) else self._needed_after(done):
            slot, _, dtype, _ = self._steps[stage].outputs[position]
            shape, place = schedule.numbers[self._start + stage][0][position], layout.place_of[slot]
            if place in holders:
                slots[slot] = holders[place].sharing_tiles(shape)
            else:
                tile = self._device.memory.tile_in(blocks[place], prod(shape) * dtype.itemsize, dtype)
                slots[slot] = holders[place] = TiledStorage.of_tile(self._device, tile, shape)

    def _needed_after(self, done: int) -> list[tuple[int, int]]:
        until, now = self._template.needed_until, self._start + done
        steps = enumerate(self._steps[:done])
        return [(k, j) for k, step in steps for j, output in enumerate(step.outputs) if until[output.slot] >= now]

    def _bind(self, schedule: Schedule, own: tuple[int, ...]) -> tuple[list[Executable], _Layout, list[int]] | None:
        """The executables, their layout, and the sizes of the new buffers."""
        executables = []
        for lower, numbers in zip(self._lowerings(own), schedule.numbers[self._start :], strict=False):
            if not (executable := lower(numbers)).is_light:
                break
            executables.append(executable)
        if len(executables) < FEWEST_STAGES:
            return None
        layout = self._layout(tuple([each.wiring for each in executables]))
        sizes = [0] * layout.buffers
        for place, size in zip(layout.new_places, [size for each in executables for size in each.sizes], strict=True):
            if size > sizes[place]:
                sizes[place] = size
        return executables, layout, sizes[len(layout.reads) :]

    def _lowerings_for(self, own_inputs: tuple[int, ...]) -> list[_Lower]:
        """`own_inputs` share their buffers with no other value, and are not needed after the batch."""
        until = self._template.needed_until
        sharers = {slot: [slot] for slot in own_inputs}  # of each buffer that the batch may write to

        def is_sole_owner(stage: int, slot: int) -> bool:
            return slot in sharers and all(other == slot or until[other] < stage for other in sharers[slot])

        lowerings: list[_Lower] = []
        for stage, step in enumerate(self._steps, self._start):
            if isinstance(step, Kernel):
                offered = tuple(each.reuses is not None and is_sole_owner(stage, each.reuses) for each in step.outputs)
                lowerings.append(lowering(self._device, step.form, self._limits, offered))
                sharers.update((output.slot, [output.slot]) for output in step.outputs)
                continue
            lowerings.append(lambda _: ALIAS)
            if (others := sharers.get(step.reads[0])) is not None:
                others.append(slot := step.outputs[0].slot)
                sharers[slot] = others
        return lowerings

    def _layout_for(self, wirings: tuple[Wiring, ...]) -> _Layout:
        steps, until = self._steps[: len(wirings)], self._template.needed_until
        reads = _inputs_of(steps)
        place_of = {slot: place for place, slot in enumerate(reads)}
        classes: list[int] = []  # of the sizes of the new buffers
        last_stage: dict[int, int] = {}  # by place, for which it is taken
        endings: defaultdict[int, list[int]] = defaultdict(list)
        idle: defaultdict[int, list[int]] = defaultdict(list)
        overwritten, places, new_places = set[int](), [], []
        for stage, (step, wiring) in enumerate(zip(steps, wirings, strict=True), self._start):
            own = [place_of[slot] for slot in step.reads]
            for size_class in wiring.size_classes:
                if not idle[size_class]:
                    idle[size_class].append(len(reads) + len(classes))
                    classes.append(size_class)
                own.append(idle[size_class].pop())
            places.append(own)
            new_places += own[len(step.reads) :]
            results = [(output.slot, own[k]) for output, k in zip(step.outputs, wiring.results, strict=True)]
            place_of.update(results)
            if isinstance(step, Kernel):
                overwritten.update(place for _, place in results if place < len(reads))
            for place, last in [*((place, stage) for place in own), *((at, until[slot]) for slot, at in results)]:
                if place >= len(reads) and last > last_stage.get(place, -1):
                    last_stage[place] = last
                    endings[last].append(place)
            for place in endings.pop(stage, ()):
                if last_stage[place] == stage:
                    idle[classes[place - len(reads)]].append(place)
        pieces = list(self._pieces(wirings, places))
        count, kept = len(reads) + len(classes), self._needed_after(len(steps))
        return _Layout(reads, overwritten, places, new_places, place_of, count, pieces, kept)

    def _pieces(
        self, wirings: Sequence[Wiring], places: list[list[int]]
    ) -> Iterator[tuple[range, merged.Merged | None]]:
        is_long = self._template.slots >= _LONG_GRAPH and not self._device.is_rehearsal
        counts = Counter(kernel for wiring in wirings if is_long for kernel, _ in wiring.small_launches or ())
        frequent = {kernel for kernel, count in counts.most_common(merged.MOST_KERNELS) if count >= _OFTEN}
        stretches = list(_stretches(wirings, places, frequent)) if frequent else []
        wanted = {kernel for _, launches in stretches for kernel, _ in launches}
        done = 0
        if wanted and (variant := merged.variant_for(self._device, wanted)):
            for stages, launches in stretches:
                yield range(done, stages.start), None
                yield stages, merged.Merged(self._device, variant, launches)
                done = stages.stop
        yield range(done, len(wirings)), None


def _inputs_of(steps: Sequence[Kernel | Alias]) -> list[int]:
    made = {output.slot for step in steps for output in step.outputs}
    return list(dict.fromkeys(slot for step in steps for slot in step.reads if slot not in made))


def _stretches(
    wirings: Sequence[Wiring], places: list[list[int]], kernels: set[Generated]
) -> Iterator[tuple[range, list[tuple[Generated, tuple[int, ...]]]]]:
    """The runs of stages that can share a launch, each with its kernels and the places of their buffers."""
    first = 0
    while first < len(wirings):
        stop, used = first, set[int]()
        launches: list[tuple[Generated, tuple[int, ...]]] = []
        while stop < len(wirings):
            small, own = wirings[stop].small_launches, places[stop]
            used.update(own)
            if small is None or len(used) > merged.MOST_BUFFERS or any(each not in kernels for each, _ in small):
                break
            launches += [(kernel, tuple([own[k] for k in buffers])) for kernel, buffers in small]
            stop += 1
        if len(launches) >= _FEWEST_MERGED:
            yield range(first, stop), launches
        first = max(stop, first + 1)


@lru_cache(maxsize=512)
def _batches(device: Device, template: Schedule, limits: Limits) -> dict[int, Batch]:
    return {}


def starting_at(device: Device, template: Schedule, start: int) -> Batch:
    batches = _batches(device, template, limits := device.memory.limits)
    if start not in batches:
        batches[start] = Batch(device, template, start, limits)
    return batches[start]
