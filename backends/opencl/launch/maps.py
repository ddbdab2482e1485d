"""Elementwise kernels."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.codegen.arguments import Arguments, Signature, Strides, lane_strides
from clarray.backends.opencl.codegen.source import formula_source
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch import cpu_work, spaces
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.backends.opencl.programs import Program
from clarray.ops import elementwise, formula
from clarray.ops.dtypes import Shape
from clarray.ops.formula import Formula, Term


class Prepared(NamedTuple):
    """A generated kernel, ready for operands of one shape and these strides."""

    program: Program
    arguments: Arguments
    groups: int
    geometry: bytes
    sizes: tuple[bytes, ...]

    def launch(
        self, device: Device, label: str, operands: Sequence[Load], scalars: Sequence[Any], *first: Strided
    ) -> None:
        """`first` are buffers that the kernel takes before those of the formula."""
        values = self.arguments.pack_values([operand.offset for operand in operands], scalars)
        blocks = [operand.block for operand in (*first, *operands) if operand.block is not None]
        device.launch(self.program, label, self.groups, blocks, self.geometry, values, *self.sizes)


class Pass(NamedTuple):
    """A launch that is yet to be made."""

    prepared: Prepared
    operands: Sequence[Load]
    scalars: Sequence[Any]
    label: str

    def run(self, device: Device) -> None:
        self.prepared.launch(device, self.label, self.operands, self.scalars)


def map_pass(
    device: Device, body: Formula, loads: Sequence[Load], results: Sequence[Strided], scalars: Sequence[Any], label: str
) -> Pass:
    operands = (*loads, *results)
    prepared = prepare_map(device, body, results[0].shape, tuple([operand.strides for operand in operands]))
    return Pass(prepared, operands, scalars, label)


def run_map(
    device: Device,
    body: Formula,
    loads: Sequence[Load],
    results: Sequence[Strided],
    scalars: Sequence[Any] = (),
    label: str = "map",
) -> None:
    """Compute a formula. All operands have one shape, and a result may be a load only element for element."""
    map_pass(device, body, loads, results, scalars, label).run(device)


def copy_pass(device: Device, target: Strided, source: Strided) -> Pass:
    body = formula.leaf("load", source.dtype)
    if target.dtype != source.dtype:
        body = formula.formula((*body.terms, Term(elementwise.cast(target.dtype), (0,), target.dtype)), (1,))
    return map_pass(device, body, [source], [target], (), "copy")


def copy(device: Device, target: Strided, source: Strided) -> None:
    """Copy between arrays of one shape, converting the type if they differ."""
    copy_pass(device, target, source).run(device)


def dense_copy(device: Device, source: Strided) -> Strided:
    target = device.empty(source.shape, source.dtype)
    copy(device, target, source)
    return target


def fill(device: Device, target: Strided, value: Any) -> None:
    run_map(device, formula.leaf("scalar", target.dtype), [], [target], [target.dtype.type(value)], "fill")


@lru_cache(maxsize=4096)
def prepare_map(device: Device, body: Formula, shape: Shape, strides: tuple[Strides, ...]) -> Prepared:
    in_result_order = sorted(spaces.axes_of(shape, strides), key=lambda axis: -abs(axis[1][-1]))
    axes = spaces.collapsed(in_result_order, len(strides), unit_stride=1)
    lane, count = len(axes) - 1, prod(shape)
    if device.traits.is_cpu:
        lane = cpu_work.lane_of(axes, lane)
        groups, sizes = cpu_work.divide_map(axes, lane)
    else:
        groups, sizes = ceil_div(count, device.traits.group_size * spaces.elements_per_item(body)), (count,)
    extents, steps = spaces.unzip(axes)
    program, arguments = _build(device, Signature(body, len(axes), lane, lane_strides(steps, lane)))
    return Prepared(program, arguments, groups, arguments.pack_geometry(extents, steps), (integers(*sizes),))


@lru_cache(maxsize=2048)
def _build(device: Device, signature: Signature) -> tuple[Program, Arguments]:
    arguments = Arguments(signature)
    source = formula_source(arguments, device.traits)
    if device.traits.is_cpu:
        source += kernels.text("runs") + kernels.text("map_cpu")
    else:
        source += types.defines(EACH=spaces.elements_per_item(signature.formula)) + kernels.text("map_gpu")
    return device.build("map", source, device.traits.group_size), arguments
