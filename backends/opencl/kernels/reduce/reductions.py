"""Reduction kernels. The order of additions depends only on shapes and the device, so results repeat."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Arguments, Signature, Strides, lane_strides, pack_sizes
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch, generate
from clarray.backends.opencl.kernels.reduce import joining
from clarray.backends.opencl.launch import cpu_work, spaces, watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import Axis, ceil_div, round_up, size_of
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula


def run_reduction(
    device: Device,
    body: Formula,
    combine: Map,
    shape: Shape,
    loads: Sequence[Load],
    result: Strided,
    scalars: Sequence[Any] = (),
    label: str = "reduce",
) -> None:
    """Reduce a formula over `shape` into `result`, which has extent 1 along the axes to reduce."""
    for each in launches(device, device.empty, body, combine, shape, loads, result, label):
        each.run(device, scalars)


def launches(
    device: Device,
    empty: Empty,
    body: Formula,
    combine: Map,
    shape: Shape,
    loads: Sequence[Load],
    result: Strided,
    label: str,
) -> Iterator[Launch]:
    """The launches of a reduction. Each but the last leaves partial results in scratch from `empty`."""
    most_splits = max(1, device.memory.limits.scratch // (result.size * result.dtype.itemsize))
    while True:
        strides = (*[load.strides for load in loads], result.strides)
        prepared, splits = _prepare(device, body, combine, shape, result.shape, strides, most_splits)
        if splits == 1:
            yield prepared.on((*loads, result), label)
            return
        parts = empty((splits, *result.shape), result.dtype)
        yield prepared.on((*loads, parts), label)
        body, shape, loads = formula.leaf("load", result.dtype), parts.shape, [parts]
        result, label = result.at(None), "reduce partial results"


@lru_cache(maxsize=4096)
def _prepare(
    device: Device,
    body: Formula,
    combine: Map,
    shape: Shape,
    result_shape: Shape,
    strides: tuple[Strides, ...],
    most_splits: int,
) -> tuple[Launch, int]:
    """The launch, and into how many partial results it splits each. Those lie densely, one set after another."""
    traits = device.traits
    divide = cpu_work.divide_reduction if traits.is_cpu else _divide_for_gpu
    for result_strides in (strides[-1], c_strides(result_shape)):
        result_strides = tuple(s * (n > 1) for n, s in zip(result_shape, result_strides, strict=True))
        every = spaces.axes_of(shape, (*strides[:-1], result_strides))
        kept = spaces.collapsed([a for a, n in zip(every, result_shape, strict=True) if n > 1], len(strides))
        reduced = [axis for axis, n in zip(every, result_shape, strict=True) if n == 1]
        leader = _largest_operand(every)
        reduced = spaces.collapsed(sorted(reduced, key=lambda axis: -abs(axis[1][leader])), len(strides))
        lane = _lane(kept, reduced, leader, traits)
        groups, splits, sizes = divide(traits, kept, reduced, lane, most_splits)
        operations, partial_bytes = watchdog.operations_of(body, shape), splits * size_of(kept) * combine.dtype.itemsize
        at_once = watchdog.groups_at_once(traits, groups * splits, operations)
        joins = splits > 1 and at_once >= groups * splits and joining.is_possible(traits, groups, partial_bytes)
        if splits == 1 or joins:
            break
    extents, steps = spaces.unzip(kept + reduced)
    signature = Signature(body, len(extents), lane, lane_strides(steps, lane))
    kernel = _build(device, signature, combine, len(kept), joins)
    geometry, packed = kernel.pack_geometry(extents, steps), pack_sizes(*sizes, prod(result_shape))
    workspace = (joining.workspace(device),) if joins else ()
    return Launch(kernel, (groups * splits, at_once, geometry, packed), workspace), 1 if joins else splits


def _largest_operand(axes: list[Axis]) -> int:
    """The load that covers the most memory, whose order matters most."""
    loads = range(max(len(axes[0][1]) - 1, 1))
    return max(loads, key=lambda k: prod(extent for extent, strides in axes if strides[k]))


def _lane(kept: list[Axis], reduced: list[Axis], leader: int, traits: Traits) -> int:
    axes = kept + reduced
    last_kept, last_reduced = len(kept) - 1, len(axes) - 1
    distances = [abs(axes[axis][1][leader]) or float("inf") for axis in (last_kept, last_reduced)]
    lane = last_kept if distances[0] < distances[1] else last_reduced
    return cpu_work.lane_of(axes, lane) if traits.is_cpu else lane


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def _divide_for_gpu(
    traits: Traits, kept: list[Axis], reduced: list[Axis], lane: int, most_splits: int
) -> tuple[int, int, tuple[int, ...]]:
    """Work-groups for one split, the number of splits, and the kernel's sizes."""
    results, terms, size = size_of(kept), size_of(reduced), traits.group_size
    enough_groups = 16 * traits.compute_units
    if lane >= len(kept):
        per_worker = 8 if terms <= 64 else 16  # a short row needs several workers for its loads to coalesce
        width = size // min(size, _power_of_two(ceil_div(terms, per_worker)))
    else:
        width = size if terms <= 32 or results >= size * enough_groups else min(size, 64)
    width = min(width, _power_of_two(results))
    workers, groups = size // width, ceil_div(results, width)
    busy = min(enough_groups // groups, terms // (16 * workers)) if terms > 64 * workers else 1
    splits = min(max(busy, ceil_div(terms, workers << 14)), most_splits)
    span = round_up(ceil_div(terms, splits), 4 * workers)
    splits = ceil_div(terms, span)
    return groups, splits, (results, terms, width.bit_length() - 1, workers.bit_length() - 1, groups, span, splits)


@lru_cache(maxsize=2048)
def _build(device: Device, signature: Signature, combine: Map, kept: int, joins: bool) -> BuiltKernel:
    text = types.defines(KEPT=kept)
    if device.traits.is_cpu:
        text += kernels.text("runs") + kernels.text("reduce_cpu")
    else:
        text += types.defines(EACH=spaces.elements_per_item(signature.formula), JOINS=int(joins))
        text += joining.defines(device.traits) * joins + kernels.text("reduce_gpu")
    return generate(device, "reduce", Arguments(signature), combine, text)
