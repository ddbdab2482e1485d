"""Kernels with reductions. The order of additions depends only on shapes, layouts and the device, so results repeat."""

import operator
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import sweeps, types
from clarray.backends.opencl.compiler.arguments import Arguments, Signature, Strides, lane_strides, pack_sizes
from clarray.backends.opencl.compiler.writer import function
from clarray.backends.opencl.kernels.elementwise.maps import map_launch
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch, generate
from clarray.backends.opencl.kernels.reduce import joining, suiting
from clarray.backends.opencl.kernels.reduce.division import divide, moving, total_bytes
from clarray.backends.opencl.launch import spaces
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.schedule import formula, unfusing
from clarray.ops.schedule.formula import Formula

_ROOM_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "uint4", 32: "Room"}  # by size


def run_reduction(
    device: Device,
    body: Formula,
    shape: Shape,
    loads: Sequence[Load],
    result: Strided,
    scalars: Sequence[Any],
    label: str,
) -> None:
    """Compute a formula with one result for each row. That has extent 1 along the axes to reduce."""
    for each in fused_launches(device, device.empty, body, shape, result.shape, loads, [result], label):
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
    """Reduce a formula over `shape` into `result`, which has extent 1 along the axes to reduce."""
    return fused_launches(device, empty, formula.reduced(body, combine), shape, result.shape, loads, [result], label)


def fused_launches(
    device: Device,
    empty: Empty,
    body: Formula,
    shape: Shape,
    reduced_shape: Shape,
    loads: Sequence[Load],
    results: Sequence[Strided],
    label: str,
) -> Iterator[Launch]:
    """The launches of a formula with reductions. They pass values on in scratch from `empty`."""
    operands = [*loads, *map(_broadcastable, results)]
    strides = tuple([each.strides for each in operands])
    prepared = _prepare(device, body, shape, reduced_shape, strides, device.memory.limits.scratch)
    if prepared and prepared.parts == 1:
        yield prepared.launch.on(operands, label)
        return
    arrays: dict[int, Any] = dict(zip(body.loads + body.results, operands, strict=True))
    if prepared:
        first, second = unfusing.around_totals(body)
        finals, parts_shape = [_in_stack(arrays[k]) for k in second.makes], (prepared.parts, *reduced_shape)
        parts = {k: _broadcastable(empty(parts_shape, body.terms[k].dtype)) for k in body.reductions}
        yield prepared.launch.on([parts.get(k) or arrays[k] for k in first.reads + first.makes], label)
        joined, label = [parts.get(k) or _in_stack(arrays[k]) for k in second.reads], "reduce partial results"
        yield from fused_launches(device, empty, second.formula, parts_shape, finals[0].shape, joined, finals, label)
        return
    for own, reads, makes, _ in unfusing.by_sweep(body) if len(body.sweeps) > 1 else unfusing.apart(body):
        for k in makes:
            if k not in arrays:
                arrays[k] = _broadcastable(empty(reduced_shape if k in body.per_row else shape, body.terms[k].dtype))
        sources, made = [arrays[k] for k in reads], [arrays[k] for k in makes]
        if own.reductions:
            yield from fused_launches(device, empty, own, shape, reduced_shape, sources, made, str(own))
        else:
            yield map_launch(device, own, sources, made, str(own))


def _broadcastable(array: Strided) -> Strided:
    return array._replace(strides=moving(array.shape, array.strides))


def _in_stack(array: Any) -> Any:
    """With a new first axis, along which it stands still."""
    return array._replace(shape=(1, *array.shape), strides=(0, *array.strides))


class _Prepared(NamedTuple):
    launch: Launch  # if there are several parts, it is for the first piece of `around_totals`
    parts: int  # these lie densely, one set after another


@lru_cache(maxsize=4096)
def _prepare(
    device: Device, body: Formula, shape: Shape, reduced_shape: Shape, strides: tuple[Strides, ...], scratch: int
) -> _Prepared | None:
    """None if the formula had better be unfused."""
    traits = device.traits
    division = divide(traits, body, shape, reduced_shape, strides, scratch)
    held = suiting.elements_held(traits, body, division)
    if not suiting.is_plain(body) and not (
        suiting.is_quicker_as_one(traits, body, division, held)
        and suiting.adds_as_alone(traits, body, division, shape, reduced_shape, strides, scratch)
    ):
        return None
    extents, (*steps, dense) = spaces.unzip(division.kept + division.reduced)
    if division.parts > 1:
        first, _ = unfusing.around_totals(body)
        steps_of = dict(zip(body.loads + body.results, steps, strict=True)) | dict.fromkeys(body.reductions, dense)
        body, steps = first.formula, [steps_of[k] for k in first.reads + first.makes]
    lane, kept = division.lane, len(division.kept)
    signature = Signature(body, len(extents), lane, lane_strides(steps, lane), kept_axes=kept, held=held)
    if held and not traits.is_cpu:
        kernel = _build(device, signature, False, operator.index(division.workers), suiting.elements_certain(division))
    else:
        kernel = _build(device, signature, division.joins)
    structs = kernel.pack_geometry(extents, steps), pack_sizes(*division.sizes, spaces.size_of(division.kept))
    workspace = (joining.workspace,) if division.joins else ()
    return _Prepared(Launch(kernel, (division.groups, division.at_once, *structs), workspace), division.parts)


@lru_cache(maxsize=2048)
def _build(device: Device, signature: Signature, joins: bool, workers: int = 0, certain: int = 0) -> BuiltKernel:
    """A GPU's kernel that holds terms is compiled for its number of `workers`. Their addresses then cost nothing."""
    body, traits, held = signature.formula, device.traits, signature.held
    kind, last, each = "cpu" if traits.is_cpu else "gpu", len(body.sweeps) - 1, spaces.elements_per_item(body)
    text = types.defines(KEPT=signature.kept_axes, HELD=held)
    if traits.is_cpu:
        text += kernels.text("runs")
        parameters, arguments = "const Sizes s, const Share my, Rows *rows, Held *held", "s, my, rows, held"
    else:
        room = _ROOM_TYPES[max(total_bytes(body, sweep.reductions) for sweep in body.sweeps if sweep.reductions)]
        text += types.defines(JOINS=joins, ROOM=room, CONCLUDE=f"conclude_{last}", CERTAIN=certain)
        text += types.defines(LOG_WORKERS=workers.bit_length() - 1 if workers else "s.log_workers")
        parameters = "const Share my, int *at, Row *row, Element *held, local ROOM *any_room"
        arguments = "my, at, row, held, any_room"
    text += kernels.text(f"share_{kind}")
    for number, sweep in enumerate(body.sweeps):
        at_once = suiting.fetched_at_once(traits, body, held) if held and number == 0 else each
        values = {"REDUCES": bool(sweep.reductions), "IS_LAST": number == last, "EACH": at_once}
        text += types.defines(**{f"{name}_{number}": value for name, value in values.items()})
        text += sweeps.for_sweep(kernels.text(f"sweep_{kind}"), body, number)
    calls = [f"sweep_{number}(ARGUMENTS, {arguments});" for number in range(last + 1)]
    text += function(f"void run_sweeps(PARAMETERS, {parameters})", calls)
    if joins:
        text += joining.defines(traits) + sweeps.for_sweep(kernels.text("join_gpu"), body, 0)
    return generate(device, "reduce", Arguments(signature), text + kernels.text(f"reduce_{kind}"))
