"""Sharing maps and reductions among a CPU's workers, in runs of neighbouring elements."""

from collections.abc import Sequence
from math import prod

from clarray.backends.opencl.codegen.per_run import RUN
from clarray.backends.opencl.launch.spaces import Axis, ceil_div, round_up, size_of
from clarray.backends.opencl.traits import Traits

_SHORT_RUN = 12
_WAYS = 4  # results that reduce_cpu.cl folds at once
_MAPPED_PER_ITEM = 1 << 14
_FOLDED_PER_ITEM = 1 << 15


def lane_of(axes: Sequence[Axis], nearest: int) -> int:
    """The axis to run along: the one that is nearest in memory, unless it is too short for vectors."""
    if axes[nearest][0] >= _SHORT_RUN:
        return nearest
    return max(range(len(axes)), key=lambda axis: (axes[axis][0], axis == nearest, axis))


def runs(axes: Sequence[Axis], lane: int) -> tuple[int, int, int]:
    """The kernel's `Runs`."""
    extent, strides = axes[lane]
    rows = prod(each for each, _ in axes) // extent
    return rows, ceil_div(extent, RUN), any(abs(stride) > 1 for stride in strides)


def divide_map(axes: Sequence[Axis], lane: int) -> tuple[int, tuple[int, ...]]:
    """Work-items, and the kernel's sizes."""
    rows, per_row, rows_first = runs(axes, lane)
    per_item = ceil_div(_MAPPED_PER_ITEM, min(axes[lane][0], RUN))
    return ceil_div(rows * per_row, per_item), (rows, per_row, rows_first, per_item)


def divide_reduction(
    traits: Traits, kept: list[Axis], folded: list[Axis], lane: int, most_splits: int
) -> tuple[int, int, tuple[int, ...]]:
    """Work-items for one split, the number of splits, and the kernel's sizes."""
    run_length = min((kept + folded)[lane][0], RUN)
    if lane < len(kept):
        walk = runs(kept, lane)
        tasks, steps, longest = walk[0] * walk[1], size_of(folded), 1 << 14
    else:
        walk = runs(folded, lane - len(kept))
        tasks, steps, longest = size_of(kept), walk[0] * walk[1], 1 << 5
    busy = min(ceil_div(4 * traits.compute_units, tasks), steps * run_length // _FOLDED_PER_ITEM)
    span = ceil_div(steps, min(max(busy, ceil_div(steps, longest)), most_splits))
    per_item = round_up(ceil_div(_FOLDED_PER_ITEM, span * run_length), 1 if lane < len(kept) else _WAYS)
    items = ceil_div(tasks, per_item)
    return items, ceil_div(steps, span), (*walk, tasks, steps, per_item, items, span)
