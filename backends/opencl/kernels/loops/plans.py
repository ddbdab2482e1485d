"""A program's kernel on one device, and how it is launched for the sizes of a call."""

from collections.abc import Hashable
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
from clarray.ops.loops.mapping import cpu, gpu, windows
from clarray.ops.loops.mapping.costs import ENDLESS, cost_of
from clarray.ops.loops.operands import Var, variables_in
from clarray.ops.loops.program import Program
from clarray.ops.loops.sizes import GUESSED_COUNT, Sizes, is_bounded
from clarray.ops.loops.tree import Body, Buffer, For, accesses_in

NEVER = 2**62
_WORKERS_PER_CORE = 8  # so that uneven iterations even out
_WIDE_ON_CPU = {"prange": 200_000, "range": 600_000, "array": 600_000}  # operations, of which a core does some 8 a ns
_WIDE_ON_GPU = 400  # operations for each work-item of one group
_LONG_LOOP = 1 << 15  # operations
_BRIEF_ON_CPU = 10**8
_BRIEF_ON_GPU = 2e8  # nanoseconds
_FUEL = 1 << 22
_NANOSECONDS_ON_A_CORE = 0.25  # for an operation
_TRIP = 150_000  # nanoseconds, to wait for the GPU and start the CPU
_BYTES_PER_NANOSECOND = 5
_MOST_BUFFERS = 120
_ALIGNMENT = 128


class Kernel:
    def __init__(self, device: Device, program: Program, body: Body, sizes: Sizes | None = None) -> None:
        """A GPU's depends on sizes."""
        self.device, self.label = device, f"loops of {program.name}"
        items = _gpu_of(device).items

        def is_long(loop: Loop) -> bool:
            assert sizes
            return cost_of([loop]).most(sizes) > _LONG_LOOP * (items if isinstance(loop, For) and loop.is_step else 1)

        self.outline = outline = Outline(program, body, is_long if sizes else None)
        self.layout = Layout(outline)
        self.partial_bytes = 16 * max([len(each.loop.verdict.reductions) for each in outline.steps.values()] + [1])
        room = (device.traits.local_memory - self.layout.size) // self.partial_bytes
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
    is_serial: bool  # a CPU core would be quicker, even with the arrays to be copied there and back


def _gpu_of(device: Device) -> gpu.Gpu:
    traits = device.traits
    is_resident = source.has_resident_groups(traits)
    group = min(512, traits.max_group) if is_resident else traits.group_size
    items = traits.compute_units * group * (1 if is_resident else 4)
    return gpu.Gpu(items, group, 4000.0 if is_resident else 15000.0, device.memory.limits.scratch // 2)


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

    def _mapped_for_gpu(self, numbers: tuple[tuple[Var, int], ...], target: gpu.Gpu) -> tuple[Kernel, float]:
        sizes = Sizes(dict(numbers))
        body, nanoseconds = gpu.mapped(self._program.body, target, sizes)
        return Kernel(self._device, self._program, body, sizes), nanoseconds

    def plan(self, numbers: dict[Var, int]) -> Plan:
        if self._device.traits.is_cpu:
            return _planned(self._for_cpu, Sizes(numbers), 0.0)
        rough = tuple((var, _rounded(number)) for var, number in numbers.items())
        kernel, nanoseconds = self._for_sizes(rough, _gpu_of(self._device))
        return _planned(kernel, Sizes(numbers), nanoseconds)


def _turns(loop: Loop, sizes: Sizes) -> int:
    return sizes.count(loop.count) if isinstance(loop, For) else GUESSED_COUNT


def _least_for_wide(kernel: Kernel, step: Step, sizes: Sizes) -> int:
    """How many iterations make it worth having all groups run the step."""
    work = step.cost.typical(sizes) + 1
    if not kernel.device.traits.is_cpu:
        factor = 1 if source.has_resident_groups(kernel.device.traits) else 3
        return kernel.group_size * ceil(factor * _WIDE_ON_GPU / work) + 1
    if step.loop.kind == "prange" and not step.around and step.cost.most(sizes) == ENDLESS:
        return 2
    return max(2, ceil(_WIDE_ON_CPU[step.loop.kind] / work))


def _may_be_wide(step: Step, least: int, sizes: Sizes) -> bool:
    return not is_bounded(step.loop.count) or sizes.most(step.loop.count) >= least


def _planned(kernel: Kernel, sizes: Sizes, nanoseconds: float) -> Plan:
    outline, device, group = kernel.outline, kernel.device, kernel.group_size
    traits, limits = device.traits, device.memory.limits
    rooms = dict.fromkeys(outline.buffers, 0)
    for each in outline.allocations:
        for buffer in each.memory.buffers:
            if buffer in rooms and buffer not in (*outline.growing, *outline.windowed):
                rooms[buffer] = max(rooms[buffer], sizes.most_elements(each.shape))
    rooms |= {buffer: round_up(rooms[buffer], 16 if traits.is_cpu else 1) for buffer in outline.private}
    least = {step: _least_for_wide(kernel, step, sizes) for step in outline.steps.values()}
    wide = [step for step in least if _may_be_wide(step, least[step], sizes)]
    likely = [step for step in wide if sizes.count(step.loop.count) >= least[step]]
    wide_steps = sum(prod(_turns(loop, sizes) for loop in step.around) for step in likely)
    stays = (
        not traits.is_cpu
        and source.has_resident_groups(traits)
        and wide_steps >= 3
        and nanoseconds < wide_steps * 100_000
    )

    item_bytes = {step: 16 * (len(step.kept) + 1) * step.is_resumable for step in least}
    own_bytes = sum(rooms[each] * each.dtype.itemsize for each in outline.private) + max(item_bytes.values(), default=0)
    if traits.is_cpu:
        groups = traits.compute_units * _WORKERS_PER_CORE if traits.compute_units > 1 else 1
    else:
        longest = max((sizes.most(s.loop.count) if is_bounded(s.loop.count) else NEVER for s in wide), default=1)
        groups = min(
            ceil_div(longest, group), traits.compute_units * (1 if stays or not likely else 2048 // max(group, 256))
        )
    groups = max(min(groups if wide else 1, limits.scratch // 2 // max(own_bytes * group, 1)), 1)
    items = groups * group

    settings: dict[Hashable, int] = {"groups": groups}
    used = round_up(groups * kernel.partial_bytes, _ALIGNMENT)
    for step in least:
        sharing = items if step in likely else group
        work = ceil_div(sizes.count(step.loop.count), sharing) * step.cost.typical(sizes) * (not step.is_resumable)
        settings |= {
            ("least", step): least[step] if groups > 1 else NEVER,
            ("work", step): int(work) + 100,
            ("saved", step): used,
        }
    used += round_up(items * max(item_bytes.values(), default=0), _ALIGNMENT)
    for buffer in outline.in_arena:
        settings["at", buffer] = used
        used += round_up(
            rooms[buffer] * buffer.dtype.itemsize * (items if buffer in outline.private else 1), _ALIGNMENT
        )
    settings |= {("room", buffer): rooms[buffer] for buffer in outline.private}
    settings |= {("charge", loop): int(min(cost.most(sizes), _LONG_LOOP)) + 1 for loop, cost in outline.fuelled.items()}

    most = cost_of(outline.body).most(sizes)
    is_brief = (
        most < _BRIEF_ON_CPU
        if traits.is_cpu
        else most < ENDLESS and nanoseconds < _BRIEF_ON_GPU / (20 if traits.has_watchdog else 1)
    )
    fuel = min(_FUEL, watchdog.range_operations(traits) // items) if traits.has_watchdog else _FUEL
    settings["fuel"] = NEVER if is_brief else max(fuel, 2 * _LONG_LOOP)
    has_known_launches = stays or groups == 1 or not any(step.around for step in wide)
    foretold = _foretold(outline, sizes) if is_brief and has_known_launches and not traits.is_cpu else None
    if foretold is not None and not stays:
        wide_steps = len(wide)
    is_serial = not traits.is_cpu and nanoseconds > _on_a_core(outline, sizes)
    separate = {buffer: rooms[buffer] for buffer in outline.separate}
    local_bytes = {b: room * b.dtype.itemsize for b, room in rooms.items() if b.site and b not in outline.private}
    memory = used, separate, local_bytes, used + sum(local_bytes[each] for each in separate)
    start = kernel.layout.start({key: min(value, NEVER) for key, value in settings.items()})
    return Plan(kernel, start, groups, *memory, wide_steps, stays and groups > 1, is_brief, foretold, is_serial)


def _on_a_core(outline: Outline, sizes: Sizes) -> float:
    """How many nanoseconds one core of a CPU would take, with the arrays brought to the host and back."""
    bases = {each.base for each in accesses_in(outline.body) if each.base.memory.buffers[0] in outline.arguments}
    size = sum(prod(map(sizes.count, base.shape)) * base.dtype.itemsize for base in bases)
    return _TRIP + size / _BYTES_PER_NANOSECOND + _NANOSECONDS_ON_A_CORE * cost_of(outline.program.body).typical(sizes)


def _foretold(outline: Outline, sizes: Sizes) -> tuple[int, ...] | None:
    if outline.failures or outline.growing or len(outline.requests) != 1:
        return None
    values = outline.requests[0].values
    is_known = all(each.dtype.kind in "biu" for each in values) and all(var.is_given for var in variables_in(values))
    return tuple(map(sizes.exact, values)) if is_known else None
