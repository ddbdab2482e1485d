"""How a kernel with reductions shares out its rows. That settles the order of its additions."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from clarray.backends.opencl.compiler.arguments import Strides
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.reduce import joining
from clarray.backends.opencl.launch import cpu_work, spaces, watchdog
from clarray.backends.opencl.launch.spaces import Axis, ceil_div, round_up, size_of
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.schedule.formula import Formula


class Division(NamedTuple):
    """Axes have a stride for each operand, and then that of an array with one element for each row."""

    kept: list[Axis]
    reduced: list[Axis]
    lane: int
    groups: int  # of all splits
    at_once: int
    parts: int  # the partial results that a second launch must join, or 1
    joins: bool  # the launch joins its splits itself
    sizes: tuple[int, ...]  # as the kernel takes them
    workers: int  # that share one split of a row
    share: int  # the most elements that a work-item takes in one sweep of one task
    order: tuple[Any, ...]  # is the same for divisions that add in the same order

    @property
    def crosses_rows(self) -> bool:
        """Whether neighbouring lanes belong to different rows."""
        return self.lane < len(self.kept)

    @property
    def is_split(self) -> bool:
        return self.joins or self.parts > 1


def moving(shape: Shape, strides: Strides) -> Strides:
    """The strides with which an array of this shape is broadcast."""
    return tuple(stride if extent > 1 else 0 for extent, stride in zip(shape, strides, strict=True))


def total_bytes(body: Formula, reductions: Sequence[int]) -> int:
    """Enough for a struct with the totals of these: a power of two."""
    return power_of_two(sum(body.terms[k].dtype.itemsize for k in reductions))


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def divide(
    traits: Traits, body: Formula, shape: Shape, reduced_shape: Shape, strides: Sequence[Strides], scratch: int
) -> Division:
    """The strides are those of the loads, and then of the results."""
    strides = (*strides, moving(reduced_shape, c_strides(reduced_shape)))
    every = spaces.axes_of(shape, strides)
    leader = _leader(body, every)
    kept = spaces.collapsed([a for a, n in zip(every, reduced_shape, strict=True) if n > 1], len(strides))
    along = [axis for axis, n in enumerate(reduced_shape) if n == 1 and shape[axis] != 1]
    along.sort(key=lambda axis: -abs(strides[leader][axis]))
    reduced = spaces.collapsed([every[axis] for axis in along], len(strides))
    lane = _lane(kept, reduced, leader, traits)
    row_bytes = size_of(kept) * total_bytes(body, body.sweeps[0].reductions)
    most_splits = max(1, scratch // row_bytes)
    order: tuple[Any, ...] = ()
    if traits.is_cpu:
        groups, splits, sizes = cpu_work.divide_reduction(traits, kept, reduced, lane, most_splits)
        _, _, length, rows_first, *_, span = sizes
        workers, share = 1, span * length
        if lane >= len(kept):
            order = [extent for extent, _ in reduced], lane - len(kept), len(reduced) > 1 and rows_first
    else:
        groups, splits, sizes = _divide_for_gpu(traits, kept, reduced, lane, most_splits)
        _, terms, _, log_workers, _, span, _ = sizes
        workers = 1 << log_workers
        share = ceil_div(min(span, terms), workers)
    at_once = watchdog.groups_at_once(traits, groups * splits, watchdog.operations_of(body, shape))
    joins = splits > 1 and at_once >= groups * splits and joining.is_possible(traits, groups, splits * row_bytes)
    order += along, workers, span, joins
    parts = 1 if joins else splits
    return Division(kept, reduced, lane, groups * splits, at_once, parts, joins, sizes, workers, share, order)


def _leader(body: Formula, axes: list[Axis]) -> int:
    """The load of the first reduction that covers the most memory, whose order matters most."""

    def loads_behind(term: int) -> list[int]:
        own = body.behind([term], ())
        return [place for place, k in enumerate(body.loads) if k in own]

    def covered(place: int) -> int:
        term, moving = body.loads[place], [place]
        if body.terms[term].op == "gather":  # it leads only if it takes whole rows, which then go with its indices
            moving = loads_behind(term) if any(abs(strides[place]) == 1 for _, strides in axes) else []
        return prod(extent for extent, strides in axes if any(strides[k] for k in moving))

    return max(loads_behind(body.sweeps[0].needs[0]), key=covered, default=-1)


def _lane(kept: list[Axis], reduced: list[Axis], leader: int, traits: Traits) -> int:
    axes = kept + reduced
    last_kept, last_reduced = len(kept) - 1, len(axes) - 1
    distances = [abs(axes[axis][1][leader]) or float("inf") for axis in (last_kept, last_reduced)]
    lane = last_kept if distances[0] < distances[1] else last_reduced
    return cpu_work.lane_of(axes, lane) if traits.is_cpu else lane


def _divide_for_gpu(
    traits: Traits, kept: list[Axis], reduced: list[Axis], lane: int, most_splits: int
) -> tuple[int, int, tuple[int, ...]]:
    """Work-groups for one split, the number of splits, and the kernel's sizes."""
    rows, terms, size = size_of(kept), size_of(reduced), traits.group_size
    enough_groups = 16 * traits.compute_units
    if lane >= len(kept):
        per_worker = 8 if terms <= 64 else 16  # a short row needs several workers for its loads to coalesce
        width = size // min(size, power_of_two(ceil_div(terms, per_worker)))
    else:
        width = size if terms <= 32 or rows >= size * enough_groups else min(size, 64)
    width = min(width, power_of_two(rows))
    workers, groups = size // width, ceil_div(rows, width)
    busy = min(enough_groups // groups, terms // (16 * workers)) if terms > 64 * workers else 1
    splits = min(max(busy, ceil_div(terms, workers << 14)), most_splits)
    span = round_up(ceil_div(terms, splits), 4 * workers)
    splits = ceil_div(terms, span)
    return groups, splits, (rows, terms, width.bit_length() - 1, workers.bit_length() - 1, groups, span, splits)
