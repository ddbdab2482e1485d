"""A program's kernel on one device, and how it is launched for the sizes of a call."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import ceil, prod

from clarray.backends.opencl.compiler import programs
from clarray.backends.opencl.kernels.loops import source
from clarray.backends.opencl.kernels.loops.outline import Loop, Outline, Step
from clarray.backends.opencl.kernels.loops.state import Layout
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.ops.loops.mapping import cpu, gpu, timing, unrolling, windows
from clarray.ops.loops.mapping.costs import ENDLESS, cost_of
from clarray.ops.loops.operands import Affine, Var, variables_in
from clarray.ops.loops.program import Program
from clarray.ops.loops.sizes import Sizes, first_values, given_extents, is_bounded
from clarray.ops.loops.tree import Allocate, Body, Buffer, For, accesses_in, walk

NEVER = 2**62
_WORKERS_PER_CORE = 8  # so that uneven iterations even out
_WIDE_ON_CPU = {"prange": 200_000, "range": 600_000, "array": 600_000}  # operations, of which a core does some 8 a ns
_LONG_LOOP = 1 << 15  # operations
_BRIEF_ON_CPU = 10**8
_BRIEF_ON_GPU = 2e8  # nanoseconds
_FUEL = 1 << 22
_LONG_STEP = 100_000  # nanoseconds, beside which a launch costs little
_MEETING, _TWO_LAUNCHES = 2500.0, 15_000.0  # nanoseconds, to start a wide step with groups that stay, and without
_TRIP = 150_000  # nanoseconds, to wait for the GPU and start the CPU
_BYTES_PER_NANOSECOND = 5
_MOST_BUFFERS = 120
_ALIGNMENT = 128


class Kernel:
    def __init__(
        self, device: Device, program: Program, body: Body, is_long: Callable[[Loop], bool] | None = None
    ) -> None:
        self.device, self.label = device, f"loops of {program.name}"
        self.outline = outline = Outline(program, body, is_long)
        self.layout = Layout(outline)
        self.partial_bytes = 16 * max([len(each.loop.verdict.reductions) for each in outline.steps.values()] + [1])
        self.saved_bytes = max((16 * (len(x.kept) + 1) for x in outline.steps.values() if x.is_resumable), default=0)
        room = (device.traits.local_memory - self.layout.size) // self.partial_bytes
        room = min(room, device.memory.limits.scratch // 2 // max(self.saved_bytes, 1))
        self.group_size = min(_gpu_of(device).group, 1 << max(room, 1).bit_length() - 1)
        if len(outline.arguments) + len(outline.separate) > _MOST_BUFFERS:
            raise ValueError(f"{program.name} takes and returns over {_MOST_BUFFERS} arrays, which no kernel can")

    @cached_property
    def built(self) -> programs.Program:
        self.device.compiler.upcoming = tuple
        return self.device.build(
            "loops", source.source_of(self.outline, self.layout, self.device.traits), self.group_size
        )


@dataclass(eq=False)
class Plan:
    kernel: Kernel
    start: bytes
    groups: int
    arena_bytes: int
    rooms: dict[Buffer, int]  # elements, of the buffers outside the arena
    local_bytes: dict[Buffer, int]  # of the local arrays that are no work-item's own
    own_bytes: int  # all that it takes beside its arguments
    wide_steps: int  # that are expected
    stays: bool  # all groups stay for the whole launch
    is_brief: bool  # it cannot take long
    foretold: tuple[int, ...] | None  # what it will tell when it finishes, if there is no need to wait for that
    nanoseconds: float  # as estimated for a GPU
    is_serial: bool  # a CPU core would be quicker, even with the arrays to be copied there and back


def _gpu_of(device: Device) -> timing.Gpu:
    traits = device.traits
    is_resident = source.has_resident_groups(traits)
    group = min(512, traits.max_group) if is_resident else traits.group_size
    items = traits.compute_units * group * (1 if is_resident else 4)
    wide_step = _MEETING if is_resident else _TWO_LAUNCHES
    return timing.Gpu(traits.compute_units, group, items, wide_step, device.memory.limits.scratch // 2)


def _rounded(number: int) -> int:
    """To three binary digits, so that similar sizes share a mapping."""
    shift = max(abs(number).bit_length() - 3, 0)
    return number >> shift << shift


class Planner:
    def __init__(self, device: Device, program: Program) -> None:
        self._device, self._program = device, program
        self._for_sizes = lru_cache(maxsize=64)(self._mapped_for_gpu)

    @staticmethod
    @lru_cache(maxsize=16)
    def again(
        device: Device, program: Program, large: frozenset[Buffer] = frozenset(), window_bytes: int = 0
    ) -> "Planner":
        """For a device described otherwise, or with windows on large arrays."""
        return Planner(device, replace(program, body=windows.windowed(program.body, large, window_bytes)))

    @cached_property
    def _for_cpu(self) -> Kernel:
        return Kernel(self._device, self._program, cpu.mapped(self._program.body, self._device.traits.compute_units))

    @cached_property
    def _extents(self) -> list[Affine]:
        return given_extents(self._program.body)

    @cached_property
    def _first_values(self) -> dict[Var, Affine]:
        return first_values(self._program.body)

    def _mapped_for_gpu(
        self, numbers: tuple[tuple[Var, int], ...], classes: tuple[int, ...], target: timing.Gpu
    ) -> tuple[Kernel, float]:
        sizes = Sizes(dict(numbers), self._first_values, dict(zip(self._extents, classes, strict=True)))
        body, nanoseconds = gpu.mapped(self._program, target, sizes)
        needs_fuel = not _is_brief_on_gpu(self._device, cost_of(body).most(sizes), nanoseconds)

        def is_long(loop: Loop) -> bool:
            sharing = target.items if isinstance(loop, For) and loop.is_step else 1
            return needs_fuel and cost_of([loop]).most(sizes) > _LONG_LOOP * sharing

        return Kernel(self._device, self._program, unrolling.in_strips(body, is_long), is_long), nanoseconds

    def plan(self, numbers: dict[Var, int]) -> Plan:
        if self._device.traits.is_cpu:
            return _planned(self._for_cpu, Sizes(numbers), 0.0)
        sizes, rough = Sizes(numbers, self._first_values), {var: _rounded(number) for var, number in numbers.items()}
        extents, rough_extents = (list(map(each.exact, self._extents)) for each in (sizes, Sizes(rough)))
        if any(exact > 4 * max(near, 8) for exact, near in zip(extents, rough_extents, strict=True)):
            rough = numbers  # a difference of two large numbers has been rounded away
        classes = tuple(map(extents.index, extents))
        kernel, nanoseconds = self._for_sizes(tuple(rough.items()), classes, _gpu_of(self._device))
        return _planned(kernel, sizes, nanoseconds)


def _is_brief_on_gpu(device: Device, most_operations: float, nanoseconds: float) -> bool:
    return most_operations < ENDLESS and nanoseconds < _BRIEF_ON_GPU / (20 if device.traits.has_watchdog else 1)


def _least_for_wide(step: Step, sizes: Sizes) -> int:
    """How many iterations make it worth having all groups run the step."""
    if isinstance(step.loop, timing.GpuStep):
        return step.loop.least_for_wide
    if step.loop.kind == "prange" and not step.around and step.cost.most(sizes) == ENDLESS:
        return 2
    return max(2, ceil(_WIDE_ON_CPU[step.loop.kind] / (step.cost.typical(sizes) + 1)))


def _may_be_wide(step: Step, least: int, sizes: Sizes) -> bool:
    return not is_bounded(step.loop.count) or sizes.most(step.loop.count) >= least


def _times_run(steps: list[Step], sizes: Sizes) -> int:
    return sum(prod(timing.turns_of(loop, sizes) for loop in step.around) for step in steps)


def _rooms(outline: Outline, sizes: Sizes, is_cpu: bool) -> dict[Buffer, int]:
    """The elements that each buffer starts with. One that grows, or is seen through a window, has none."""
    rooms = dict.fromkeys(outline.buffers, 0)
    for each in outline.allocations:
        for buffer in each.memory.buffers:
            if buffer in rooms and buffer not in (*outline.growing, *outline.windowed):
                rooms[buffer] = max(rooms[buffer], sizes.most_elements(each.shape))
    return rooms | {buffer: round_up(rooms[buffer], 16 if is_cpu else 1) for buffer in outline.private}


def _local_bytes(outline: Outline, sizes: Sizes, rooms: dict[Buffer, int]) -> dict[Buffer, int]:
    """With the arrays that fusion has dropped, since a plan with windows needs them again."""
    found = {b: room * b.dtype.itemsize for b, room in rooms.items() if b.site and b not in outline.private}
    kept = {buffer for each in outline.allocations for buffer in each.memory.buffers}
    for each in walk(outline.program.body):
        if isinstance(each, Allocate) and all(map(is_bounded, each.shape)):
            dropped = [buffer for buffer in each.memory.buffers if buffer not in kept and buffer not in rooms]
            found |= {buffer: sizes.most_elements(each.shape) * buffer.dtype.itemsize for buffer in dropped}
    return found


def _groups_on_gpu(kernel: Kernel, wide: list[Step], sizes: Sizes, one_for_each_unit: bool) -> int:
    units, group = kernel.device.traits.compute_units, kernel.group_size
    longest = max(sizes.most(each.loop.count) if is_bounded(each.loop.count) else NEVER for each in wide)
    # A few iterations are spread over many units, unless each idle work-item would take memory.
    spread = min(units, ceil_div(longest, group if kernel.outline.private else timing.WARP))
    most = units * (1 if one_for_each_unit else 2048 // max(group, 256))
    return max(spread, min(ceil_div(longest, group), most))


def _arena(kernel: Kernel, groups: int, rooms: dict[Buffer, int]) -> tuple[int, dict[Hashable, int]]:
    """Its size, and where its parts lie: two sets of the groups' totals, what work-items save, and local arrays."""
    outline, items = kernel.outline, groups * kernel.group_size
    used = round_up(2 * groups * kernel.partial_bytes, _ALIGNMENT)
    places: dict[Hashable, int] = {("saved", step): used for step in outline.steps.values()}
    used += round_up(items * kernel.saved_bytes, _ALIGNMENT)
    for buffer in outline.in_arena:
        places["at", buffer] = used
        copies = items if buffer in outline.private else 1
        used += round_up(rooms[buffer] * buffer.dtype.itemsize * copies, _ALIGNMENT)
    return used, places


def _planned(kernel: Kernel, sizes: Sizes, nanoseconds: float) -> Plan:
    outline, device, group = kernel.outline, kernel.device, kernel.group_size
    traits, rooms = device.traits, _rooms(outline, sizes, device.traits.is_cpu)
    least = {step: _least_for_wide(step, sizes) for step in outline.steps.values()}
    wide = [step for step in least if _may_be_wide(step, least[step], sizes)]
    likely = [step for step in wide if sizes.count(step.loop.count) >= least[step]]
    wide_steps, most_wide_steps = (_times_run(steps, sizes) for steps in (likely, wide))
    can_stay = not traits.is_cpu and source.has_resident_groups(traits)
    stays = can_stay and most_wide_steps >= 3 and nanoseconds < most_wide_steps * _LONG_STEP

    if not wide:
        groups = 1
    elif traits.is_cpu:
        groups = traits.compute_units * _WORKERS_PER_CORE if traits.compute_units > 1 else 1
    else:
        groups = _groups_on_gpu(kernel, wide, sizes, one_for_each_unit=stays or not likely)
    item_bytes = kernel.saved_bytes + sum(rooms[each] * each.dtype.itemsize for each in outline.private)
    groups = max(min(groups, device.memory.limits.scratch // 2 // max(item_bytes * group, 1)), 1)
    items, stays = groups * group, stays and groups > 1

    most = cost_of(outline.body).most(sizes)
    is_brief = most < _BRIEF_ON_CPU if traits.is_cpu else _is_brief_on_gpu(device, most, nanoseconds)
    fuel = min(_FUEL, watchdog.range_operations(traits) // items) if traits.has_watchdog else _FUEL
    arena_bytes, settings = _arena(kernel, groups, rooms)
    settings |= {"groups": groups, "fuel": NEVER if is_brief else max(fuel, 2 * _LONG_LOOP)}
    for step in least:
        turns = ceil_div(sizes.count(step.loop.count), items if step in likely else group)
        settings["least", step] = least[step] if groups > 1 else NEVER
        settings["work", step] = 100 + (0 if step.is_resumable else int(turns * step.cost.typical(sizes)))
    settings |= {("room", buffer): rooms[buffer] for buffer in outline.private}
    settings |= {("charge", loop): int(min(cost.most(sizes), _LONG_LOOP)) + 1 for loop, cost in outline.fuelled.items()}

    has_known_launches = stays or groups == 1 or not any(step.around for step in wide)
    foretold = _foretold(outline, sizes) if is_brief and has_known_launches and not traits.is_cpu else None
    local_bytes = _local_bytes(outline, sizes, rooms)
    return Plan(
        kernel=kernel,
        start=kernel.layout.start({key: min(value, NEVER) for key, value in settings.items()}),
        groups=groups,
        arena_bytes=arena_bytes,
        rooms={buffer: rooms[buffer] for buffer in outline.separate},
        local_bytes=local_bytes,
        own_bytes=arena_bytes + sum(local_bytes[each] for each in outline.separate),
        wide_steps=len(wide) if foretold is not None and not stays else wide_steps,
        stays=stays,
        is_brief=is_brief,
        foretold=foretold,
        nanoseconds=nanoseconds,
        is_serial=not traits.is_cpu and nanoseconds > _on_a_core(outline, sizes),
    )


def _on_a_core(outline: Outline, sizes: Sizes) -> float:
    """How many nanoseconds one core of a CPU would take, with the arrays brought to the host and back."""
    bases = {each.base for each in accesses_in(outline.body) if each.base.memory.buffers[0] in outline.arguments}
    size = sum(prod(map(sizes.count, base.shape)) * base.dtype.itemsize for base in bases)
    return _TRIP + size / _BYTES_PER_NANOSECOND + timing.on_a_core(outline.program.body, sizes)


def _foretold(outline: Outline, sizes: Sizes) -> tuple[int, ...] | None:
    if outline.failures or outline.growing or len(outline.requests) != 1:
        return None
    values = outline.requests[0].values
    is_known = all(each.dtype.kind in "biu" for each in values) and all(var.is_given for var in variables_in(values))
    return tuple(map(sizes.exact, values)) if is_known else None
