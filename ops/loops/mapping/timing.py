"""Estimates of time on a GPU, in nanoseconds. The constants are fitted to NPBench's programs on an H200."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import NamedTuple

from clarray.ops.loops.mapping.costs import cost_of
from clarray.ops.loops.mapping.irregular import AtomicUpdate
from clarray.ops.loops.operands import ONE, ZERO, Var, variables_in
from clarray.ops.loops.sizes import GUESSED_COUNT, Sizes
from clarray.ops.loops.tree import (
    Access,
    Assign,
    Base,
    Body,
    For,
    Let,
    Load,
    Store,
    While,
    accesses_in,
    allocated_in,
    bodies_of,
    operands_of,
    target_of,
    walk,
)

WARP = 32  # work-items that run in lockstep

# For one work-item.
_OPERATION = 3.0
_MEMORY = 220.0  # until its loads arrive
_OVERLAPPED = 4  # turns whose loads a compiler starts together, in a simple loop
# For one compute unit that has many work-items to choose from.
_BUSY_OPERATION = 0.012
_SCATTERED_ACCESS = 0.4
_BYTES = 25.0  # in a nanosecond, from main memory
# For the whole device.
_NARROW_STEP = 450.0
_JOINING = 350.0  # of a group's partial results
_SAME_LINE = 30.0  # between atomic updates of neighbouring elements
# For a core of a CPU.
_OPERATION_ON_A_CORE = 0.2
_OPERATION_IN_LANES = 0.05


class Gpu(NamedTuple):
    units: int
    group: int
    items: int  # that can be busy at once
    wide_step: float  # what it costs to have all groups meet
    scratch_bytes: int


@dataclass(eq=False)
class GpuStep(For):
    least_for_wide: int = 0  # iterations that make it worth having all groups run it


class Work(NamedTuple):
    latency: float  # of one work-item
    busy: float  # the time for which it keeps a compute unit from others


def scattered_in(body: Body, fastest: Var) -> set[Access]:
    """The accesses by which neighbouring work-items reach elements that lie apart."""
    unrelated = set[Var]()  # they differ between neighbours, and not just by one
    near = {fastest}
    for each in walk(body):
        var, used = target_of(each), list(variables_in(operands_of(each)))
        if var is None or var is fastest or isinstance(each, For):
            continue
        is_shifted = isinstance(each, Let) and each.op is None
        if not unrelated.isdisjoint(used) or (not is_shifted and not near.isdisjoint(used)):
            unrelated.add(var)
        elif not near.isdisjoint(used):
            near.add(var)
    private = allocated_in(body)  # whose equal elements lie side by side

    def is_scattered(access: Access) -> bool:
        if private.issuperset(access.base.memory.buffers):
            return False
        for position, stride in zip((*access.index, access.base.offset), (*access.base.strides, ONE), strict=True):
            for var, factor in position.terms if stride != ZERO else ():
                if var in unrelated or (var in near and (stride != ONE or abs(factor) > 2)):
                    return True
        return False

    return set(filter(is_scattered, accesses_in(body)))


def turns_of(loop: For | While, sizes: Sizes) -> int:
    return sizes.count(loop.count) if isinstance(loop, For) else GUESSED_COUNT


def work_of(body: Body, sizes: Sizes, scattered: Collection[Access] = (), wait: float = _MEMORY) -> Work:
    simple = [each for each in body if not bodies_of(each)]
    operations = cost_of(simple, lambda each: isinstance(each, Let) and each.var.is_given).own + 1
    latency = operations * _OPERATION + wait * any(isinstance(each, Load) for each in simple)
    busy = operations * _BUSY_OPERATION + _SCATTERED_ACCESS * sum(each in scattered for each in simple)
    for each in body:
        if isinstance(each, For | While):
            is_simple = isinstance(each, For) and not any(isinstance(s, Store) or bodies_of(s) for s in each.body)
            turn = work_of(each.body, sizes, scattered, _MEMORY / _OVERLAPPED if is_simple else _MEMORY)
            latency += turns_of(each, sizes) * turn.latency
            busy += turns_of(each, sizes) * turn.busy
        elif inner := [work_of(branch, sizes, scattered, wait) for branch in bodies_of(each)]:
            latency += max(work.latency for work in inner)
            busy += max(work.busy for work in inner)
    return Work(latency, busy)


def _count_accesses(body: Body, sizes: Sizes, times: float, counts: dict[Access, float]) -> None:
    for each in body:
        if isinstance(each, Load | Store):
            counts[each] = times
        for inner in bodies_of(each):
            turns = turns_of(each, sizes) if isinstance(each, For | While) else 1
            _count_accesses(inner, sizes, times * turns, counts)


def _memory_time(loop: For, gpu: Gpu, sizes: Sizes) -> float:
    """Each element is taken to be read and written at most once, since caches serve the rest."""
    counts: dict[Access, float] = {}
    _count_accesses([loop], sizes, 1, counts)
    moved: dict[tuple[Base, bool], float] = {}
    queueing = 0.0
    for access, times in counts.items():
        base = access.base
        size = max(prod(map(sizes.count, base.shape)), 1)
        moved[base, isinstance(access, Load)] = min(times, size) * base.dtype.itemsize
        queueing += times * _SAME_LINE / size if isinstance(access, AtomicUpdate) else 0
    return sum(moved.values()) / (_BYTES * gpu.units) + queueing


def of_step(loop: For, fastest: Var, gpu: Gpu, sizes: Sizes, unrolled: int = 1) -> tuple[float, int]:
    """A step's time in the better width, and the least count for which that is wide."""
    work = work_of(loop.body, sizes, scattered_in(loop.body, fastest))
    if unrolled > 1:
        work = Work(work.latency + (unrolled - 1) * (work.latency - _MEMORY), work.busy * unrolled)
    joining = _JOINING * bool(loop.verdict.reductions)

    def time_on(count: int, units: int, items: int) -> float:
        return ceil(count / items) * work.latency + count * work.busy / units

    def narrow(count: int) -> float:
        return _NARROW_STEP + joining + time_on(count, 1, gpu.group)

    def wide(count: int) -> float:
        return gpu.wide_step + 2 * joining + time_on(count, min(gpu.units, ceil(count / WARP)), gpu.items)

    least = WARP
    while least < gpu.items and narrow(least) <= wide(least):
        least += least // 4
    count = ceil(sizes.count(loop.count) / unrolled)
    return (wide if count >= least else narrow)(count) + _memory_time(loop, gpu, sizes), least


def as_step(loop: For, least_for_wide: int) -> GpuStep:
    return GpuStep(**vars(replace(loop, is_step=True)), least_for_wide=least_for_wide)


def _fills_vectors(loop: For) -> bool:
    """Whether a CPU's compiler can run its iterations in lanes."""
    is_simple = all(isinstance(each, Let | Assign | Load | Store) for each in loop.body)
    may_reorder = loop.kind != "range" or not loop.verdict.reductions
    return loop.is_parallel and is_simple and may_reorder and not scattered_in(loop.body, loop.counter)


def on_a_core(body: Body, sizes: Sizes) -> float:
    """The time that one core of a CPU takes for statements that have not been mapped."""
    total = 0.0
    for each in body:
        if isinstance(each, For) and _fills_vectors(each):
            total += sizes.count(each.count) * cost_of(each.body).own * _OPERATION_IN_LANES
        elif isinstance(each, For | While):
            total += turns_of(each, sizes) * on_a_core(each.body, sizes)
        elif bodies_of(each):
            total += max(on_a_core(inner, sizes) for inner in bodies_of(each))
        else:
            total += cost_of([each]).own * _OPERATION_ON_A_CORE
    return total
