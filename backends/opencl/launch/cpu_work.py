"""Sharing maps and reductions among a CPU's workers, in runs of neighbouring elements."""

from collections.abc import Sequence
from typing import NamedTuple

from clarray.backends.opencl.compiler.per_run import RUN
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.launch.spaces import Axis, ceil_div, round_up, size_of

_SHORT_RUN = 12
_WAYS, _LONG_RUN = 4, 4 * RUN  # as in reduce_cpu.cl
_MAPPED_PER_ITEM = 1 << 14
_REDUCED_PER_ITEM = 1 << 15


class _Runs(NamedTuple):
    """The struct of runs.cl."""

    rows: int
    per_row: int
    length: int
    rows_first: bool

    @property
    def total(self) -> int:
        return self.rows * self.per_row


def lane_of(axes: Sequence[Axis], nearest: int) -> int:
    """The axis to run along: the one that is nearest in memory, unless it is too short for vectors."""
    if axes[nearest][0] >= _SHORT_RUN:
        return nearest
    return max(range(len(axes)), key=lambda axis: (axes[axis][0], axis == nearest, axis))


def _runs(axes: Sequence[Axis], lane: int, longest: int = RUN) -> _Runs:
    extent, strides = axes[lane]
    is_scattered = any(abs(stride) > 1 for stride in strides)
    length = min(extent, RUN if is_scattered else longest)
    return _Runs(size_of(axes) // extent, ceil_div(extent, length), length, is_scattered)


def divide_map(axes: Sequence[Axis], lane: int) -> tuple[int, tuple[int, ...]]:
    """Work-items, and the kernel's sizes."""
    runs = _runs(axes, lane)
    per_item = ceil_div(_MAPPED_PER_ITEM, runs.length)
    return ceil_div(runs.total, per_item), (*runs, per_item)


def divide_reduction(
    traits: Traits, kept: list[Axis], reduced: list[Axis], lane: int, most_splits: int
) -> tuple[int, int, tuple[int, ...]]:
    """Work-items for one split, the number of splits, and the kernel's sizes."""
    if lane < len(kept):
        runs = _runs(kept, lane, _LONG_RUN)
        tasks, steps, longest = runs.total, size_of(reduced), 1 << 14
    else:
        runs = _runs(reduced, lane - len(kept))
        tasks, steps, longest = size_of(kept), runs.total, 1 << 5
    busy = min(ceil_div(4 * traits.compute_units, tasks), steps * runs.length // _REDUCED_PER_ITEM)
    span = ceil_div(steps, min(max(busy, ceil_div(steps, longest)), most_splits))
    per_item = round_up(ceil_div(_REDUCED_PER_ITEM, span * runs.length), 1 if lane < len(kept) else _WAYS)
    items = ceil_div(tasks, per_item)
    return items, ceil_div(steps, span), (*runs, tasks, steps, per_item, items, span)
