"""The launches for a run of steps whose operands fit the device, as data.

An `Executable` names buffers by their place in one list, and offsets and scalars by their place in another. So it
serves every schedule of one plan whose steps are wired alike, and a `Binding` adds the numbers of one of them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, takewhile
from math import prod
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from clarray.backends.opencl.compiler import arguments
from clarray.backends.opencl.executor.lowering import TOO_LARGE, Lowered, Lowering, Wiring, can_lower, lowering
from clarray.backends.opencl.executor.ownership import is_sole_owner
from clarray.backends.opencl.kernels.generated import merged
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Geometry, Record, Single, picker
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import Limits
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.schedule.inlined import formula_in
from clarray.ops.schedule.steps import Alias, Numbers, Schedule, Stage, Step

Traced = Mapping[int, Any] | Sequence[Any]  # the storage or the number of traced nodes, by position

# What shows that a merged kernel will repay its compiling: a long graph, in which some kernels come again and again.
_LONG_GRAPH, _OFTEN = 96, 3
_FEWEST_MERGED = 3  # launches
_MOST_EXECUTABLES = 32  # of one section

_wiring_of, _geometries_of, _sizes_of = map(attrgetter, ("wiring", "geometries", "sizes"))
_extents_of, _offsets_of = itemgetter(0), itemgetter(1)


class Ending(NamedTuple):
    """What to do once some stages of an executable have run."""

    stages: int
    results: list[tuple[int, int, DType, int, int]]  # that are still needed: slot, place, type, stage and position
    resolves: list[tuple[int, int]]  # (traced node, slot) pairs for those
    unneeded: list[int]  # the other traced nodes
    spent: list[int]  # slots


class Executable:
    """Only the values that are still needed at its end become storage. All others are bare buffers."""

    def __init__(self, device: Device, template: Schedule, start: int, lowered: Sequence[Lowered]) -> None:
        self._template, self._start = template, start
        self._stages: Sequence[Stage] = template.stages[start : start + len(lowered)]
        steps, wirings = [stage.step for stage in self._stages], [each.wiring for each in lowered]
        self.reads = _inputs_of(steps)  # slots, whose buffers come first
        self._place_of = {slot: place for place, slot in enumerate(self.reads)}
        self.overwritten: set[int] = set()  # places
        self._overwrites_early = False  # before its last step
        places, self.buffers = self._plan_buffers(steps, wirings)
        formulas = [(step, body) for step in steps if not isinstance(step, Alias) and (body := formula_in(step))]
        self._scalars = [index for step, _ in formulas for index in step.scalars]  # traced nodes
        self._has_plain_scalars = all(arguments.has_plain_scalars(body) for _, body in formulas)
        # Each launch comes with the number of stages that are complete after it.
        self.launches = list(self._merged(device, list(_records(steps, lowered, places)), lowered))
        self.ending = ending = self.ending_after(len(steps))
        self.label = steps[0].label
        self.node_of = {slot: index for index, slot in ending.resolves}
        # Whether it is all that its plan does, has one node for each result, and changes nothing if it fails.
        self.is_self_contained = (
            len(steps) == len(template.stages)
            and not template.known
            and len(ending.resolves) == len(self.node_of) == len(ending.results)
            and (len(self.launches) == 1 or not self._overwrites_early)
        )

    def scalars_among(self, scalars: Traced) -> list[Any]:
        own = [*map(scalars.__getitem__, self._scalars)]
        return own if self._has_plain_scalars else arguments.components(own)

    def ending_after(self, count: int) -> Ending:
        until, stages, place_of = self._template.needed_until, self._stages[:count], self._place_of
        results = [
            (slot, place_of[slot], dtype, number, position)
            for number, stage in enumerate(stages, self._start)
            for position, (slot, _, dtype, _) in enumerate(stage.step.outputs)
            if until[slot] >= self._start + count
        ]
        kept, pairs = {slot for slot, *_ in results}, [pair for stage in stages for pair in stage.resolves]
        spent = [slot for stage in stages for slot, next_use in stage.next_uses if next_use is None]
        unneeded = [index for index, slot in pairs if slot not in kept]
        return Ending(count, results, [pair for pair in pairs if pair[1] in kept], unneeded, spent)

    def _plan_buffers(
        self, steps: Sequence[Step], wirings: Sequence[Wiring]
    ) -> tuple[list[list[int]], list[Callable[[Sequence[int]], Sequence[int]]]]:
        """The places of each step's buffers. And for each new buffer, which of all the steps' sizes it must hold."""
        until, place_of, inputs = self._template.needed_until, self._place_of, len(self.reads)
        classes: dict[int, int] = {}  # by place
        tenants: defaultdict[int, list[int]] = defaultdict(list)
        last_stage: dict[int, int] = {}  # by place, for which it is taken
        endings: defaultdict[int, list[int]] = defaultdict(list)
        idle: defaultdict[int, list[int]] = defaultdict(list)  # by class
        places, sizes = [], 0
        for stage, (step, wiring) in enumerate(zip(steps, wirings, strict=True), self._start):
            own = [place_of[slot] for slot in step.reads]
            self._overwrites_early = bool(self.overwritten)
            for size_class in wiring.size_classes:
                place = idle[size_class].pop() if idle[size_class] else inputs + len(classes)
                classes[place] = size_class
                tenants[place].append(sizes)
                own.append(place)
                sizes += 1
            places.append(own)
            results = [(output.slot, own[k]) for output, k in zip(step.outputs, wiring.results, strict=True)]
            place_of.update(results)
            if not isinstance(step, Alias):
                self.overwritten.update(place for _, place in results if place < inputs)
            for place, last in [*((place, stage) for place in own), *((at, until[slot]) for slot, at in results)]:
                if place >= inputs and last > last_stage.get(place, -1):
                    last_stage[place] = last
                    endings[last].append(place)
            for place in endings.pop(stage, ()):
                if last_stage[place] == stage:
                    idle[classes[place]].append(place)
        return places, list(map(picker, tenants.values()))

    def _merged(
        self, device: Device, records: list[list[Record]], lowered: Sequence[Lowered]
    ) -> Iterator[tuple[Single | merged.Merged, int]]:
        small = [own if each.wiring.is_small else None for own, each in zip(records, lowered, strict=True)]
        is_long = self._template.slots >= _LONG_GRAPH and not device.is_rehearsal
        variant = _variant_for(device, small) if is_long else None
        stretches = {stages.start: stages for stages in _stretches(small, set(variant[0]))} if variant else {}
        geometries = list(chain.from_iterable(map(_geometries_of, lowered)))
        firsts, stage = list(accumulate(map(len, records), initial=0)), 0
        while stage < len(records):
            if variant and (stages := stretches.get(stage)):
                members = [record for k in stages for record in records[k]]
                yield merged.Merged(device, variant, members, firsts[stage], geometries), stages.stop
                stage = stages.stop
                continue
            for number, record in enumerate(records[stage], firsts[stage]):
                yield Single.of(record, number), stage + (number + 1 == firsts[stage + 1])
            stage += 1


def _inputs_of(steps: Sequence[Step]) -> list[int]:
    made = {output.slot for step in steps for output in step.outputs}
    return list(dict.fromkeys(slot for step in steps for slot in step.reads if slot not in made))


def _records(steps: Sequence[Step], lowered: Sequence[Lowered], places: list[list[int]]) -> Iterator[list[Record]]:
    """Each step's records, with places in the executable's lists. Its arguments are 0, offsets, then scalars."""
    counts = [len(each.offsets or step.numbers[1]) for step, each in zip(steps, lowered, strict=True)]
    offset, scalar = 0, 1 + sum(counts)
    for step, each, own, count in zip(steps, lowered, places, counts, strict=True):
        scalars = range(scalar, scalar + (arguments.count_components(body) if (body := formula_in(step)) else 0))
        yield [record.among(own, offset, scalars) for record in each.wiring.records]
        offset, scalar = offset + count, scalars.stop


def _variant_for(device: Device, small: list[list[Record] | None]) -> merged.Variant | None:
    counts = Counter(record.kernel for own in small for record in own or ())
    frequent = {kernel for kernel, count in counts.most_common(merged.MOST_KERNELS) if count >= _OFTEN}
    wanted = {record.kernel for stages in _stretches(small, frequent) for k in stages for record in small[k] or ()}
    at_cut = {record.kernel for own in small[-2:] for record in own or ()}  # these come once in each graph of a loop
    return merged.variant_for(device, wanted, at_cut) if wanted else None


def _stretches(small: list[list[Record] | None], kernels: set[BuiltKernel]) -> Iterator[range]:
    """The runs of stages that can share a launch of these kernels."""
    first = 0
    while first < len(small):
        stop, used, launches = first, set[int](), 0
        while stop < len(small) and (own := small[stop]) is not None:
            used.update(place for record in own for place in record.buffers)
            if len(used) > merged.MOST_BUFFERS or any(record.kernel not in kernels for record in own):
                break
            stop, launches = stop + 1, launches + len(own)
        if launches >= _FEWEST_MERGED:
            yield range(first, stop)
        first = max(stop, first + 1)


class Binding(NamedTuple):
    """An executable with the numbers of one schedule, and the guards under which it holds."""

    executable: Executable
    geometries: list[Geometry]
    offsets: list[int]
    sizes: list[int]  # of the new buffers
    results: list[tuple[int, int, DType, Shape, int]]  # slot, place, type, shape and bytes
    limits: Limits
    donors: Sequence[int]  # the slots of the inputs that it would gain from overwriting
    owned: tuple[bool, ...]  # which of those share their buffers with no other value


def results_of(schedule: Schedule, ending: Ending) -> list[tuple[int, int, DType, Shape, int]]:
    numbers = schedule.numbers
    return [
        (slot, place, dtype, shape := numbers[stage][0][0][position], prod(shape) * dtype.itemsize)
        for slot, place, dtype, stage, position in ending.results
    ]


def bound(device: Device, schedule: Schedule, start: int, most: int, slots: list[Any]) -> Binding | None:
    """For up to `most` stages from `start` on. The first is one that `can_lower`. None if it must run in blocks."""
    limits, binding = device.memory.limits, schedule.bindings.get(key := (device, start, most))
    if (
        binding is None
        or binding.limits is not limits
        or (binding.donors and binding.owned != _owned(binding.donors, slots))
    ):
        section = _section(device, schedule.template, start, most, limits)
        schedule.bindings[key] = binding = section.bind(schedule, slots)
    return binding


def _owned(donors: Sequence[int], slots: list[Any]) -> tuple[bool, ...]:
    return tuple([is_sole_owner(slots[slot]) for slot in donors])


def _completed(known: list[Lowered | None], lowerings: list[Lowering], numbers: Sequence[Numbers]) -> Iterator[Lowered]:
    """The steps, lowered where they are not known, up to the first that must end an executable."""
    for each, lower, own in zip(known, lowerings, numbers, strict=True):
        yield (lowered := each or lower(own))
        if not lowered.wiring.is_light:
            return


class _Section:
    """Some stages of a plan. An executable takes as many of them as are light, or else one."""

    def __init__(self, device: Device, template: Schedule, start: int, most: int, limits: Limits) -> None:
        self._device, self._template, self._start, self._limits = device, template, start, limits
        self._steps = list(takewhile(can_lower, (stage.step for stage in template.stages[start : start + most])))
        wanted: set[int | None] = set()
        for step in reversed(self._steps):
            wanted.update(output.reuses for output in step.outputs)
            if isinstance(step, Alias) and step.outputs[0].slot in wanted:
                wanted.update(step.reads)
        self._donors = [slot for slot in _inputs_of(self._steps) if slot in wanted]
        self._lowerings = lru_cache(maxsize=4)(self._lowerings_for)
        self._executables: dict[tuple[Wiring, ...], Executable] = {}
        self._latest: tuple[Any, Binding] | None = None  # with its extents and `owned`, if its steps may lie anywhere

    def bind(self, schedule: Schedule, slots: list[Any]) -> Binding | None:
        """A loop comes here for each graph, so the work for each step is left to built-ins."""
        owned, numbers = _owned(self._donors, slots), schedule.numbers[self._start : self._start + len(self._steps)]
        extents = [*map(_extents_of, numbers)]
        if (latest := self._latest) and latest[0] == (extents, owned):  # as in a loop that only moves
            return latest[1]._replace(offsets=[0, *chain.from_iterable(map(_offsets_of, numbers))])
        lowerings, known = self._lowerings(owned)
        lowered: list[Any] = [*map(dict.get, known, extents)]
        if not (may_lie_anywhere := all(lowered)):
            lowered = list(_completed(lowered, lowerings, numbers))
        if lowered[0] is TOO_LARGE:
            return None
        if (executable := self._executables.get(wirings := tuple(map(_wiring_of, lowered)))) is None:
            if len(self._executables) == _MOST_EXECUTABLES:
                del self._executables[next(iter(self._executables))]
            light = list(takewhile(lambda each: each.wiring.is_light, lowered)) or lowered[:1]
            executable = self._executables[wirings] = Executable(self._device, self._template, self._start, light)
        del lowered[executable.ending.stages :]
        geometries = [*chain.from_iterable(map(_geometries_of, lowered))]
        offsets = [0, *chain.from_iterable([each[3] or own[1] for each, own in zip(lowered, numbers, strict=False)])]
        needed = [*chain.from_iterable(map(_sizes_of, lowered))]
        sizes, results = [max(pick(needed)) for pick in executable.buffers], results_of(schedule, executable.ending)
        binding = Binding(executable, geometries, offsets, sizes, results, self._limits, self._donors, owned)
        if may_lie_anywhere and len(lowered) == len(numbers):
            self._latest = (extents, owned), binding
        return binding

    def _lowerings_for(self, owned: tuple[bool, ...]) -> tuple[list[Lowering], list[dict[Numbers, Lowered]]]:
        until = self._template.needed_until
        # For each value whose buffer the steps may write to, all values that have that buffer.
        sharers = {slot: [slot] for slot, is_owned in zip(self._donors, owned, strict=True) if is_owned}

        def is_offered(stage: int, slot: int | None) -> bool:
            return slot in sharers and all(other == slot or until[other] < stage for other in sharers[slot])

        lowerings = []
        for stage, step in enumerate(self._steps, self._start):
            offered = tuple(is_offered(stage, output.reuses) for output in step.outputs)
            lowerings.append(lowering(self._device, step.form, self._limits, offered))
            if not isinstance(step, Alias):
                sharers.update((output.slot, [output.slot]) for output in step.outputs)
            elif (others := sharers.get(step.reads[0])) is not None:
                others.append(slot := step.outputs[0].slot)
                sharers[slot] = others
        return lowerings, [each.known for each in lowerings]


_section = lru_cache(maxsize=2048)(_Section)
