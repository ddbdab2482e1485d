"""Elementwise kernels."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Arguments, Signature, Strides, lane_strides, pack_sizes
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Launch, generate
from clarray.backends.opencl.launch import cpu_work, spaces, watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.retry import with_plainer_kernels
from clarray.backends.opencl.launch.spaces import Axis, ceil_div, round_up
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.ops.ir import dtypes, elementwise
from clarray.ops.ir.dtypes import INT64, Shape
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula, Term

_ACROSS = 8  # elements that fill a memory sector
_LONG, _WORTH_TILING = 32, 1 << 18
_THIN_FRAME = 3  # a region of so many times its frame's size has enough work-items to copy that too


class _Frame(NamedTuple):
    """The elements around a written region, which come from an older array."""

    load: int  # that reads the older array
    size: int


def map_launch(device: Device, body: Formula, loads: Sequence[Load], results: Sequence[Strided], label: str) -> Launch:
    operands = (*loads, *results)
    return _prepare(device, body, results[0].shape, tuple([each.strides for each in operands])).on(operands, label)


def framed_launch(
    device: Device, body: Formula, loads: Sequence[Load], region: Strided, old: Strided, label: str
) -> Launch | None:
    """A map into part of a new array, as a stencil's step is, that copies the rest from a dense one which it loads.

    None if one launch does not suit that.
    """
    load, count = next((k for k, each in enumerate(loads) if each.block == old.block), None), old.size - region.size
    if load is None or _THIN_FRAME * count > region.size:
        return None
    operands = (*loads, region)
    strides = tuple([each.strides for each in operands])
    axes, span = _axes(region.shape, strides), 0
    for extent, (*_, stride) in reversed(axes):
        if stride <= span:
            return None
        span += (extent - 1) * stride
    if _crossing_axis(device, axes) is not None:
        return None
    return _prepare(device, body, region.shape, strides, _Frame(load, count)).on(operands, label)


def run_map(
    device: Device,
    body: Formula,
    loads: Sequence[Load],
    results: Sequence[Strided],
    scalars: Sequence[Any] = (),
    label: str = "map",
) -> None:
    """Compute a formula. All operands have one shape, and a result may be a load only element for element."""
    map_launch(device, body, loads, results, label).run(device, scalars)


def copy_launch(device: Device, target: Strided, source: Strided) -> Launch:
    if not device.traits.has_double and target.dtype == source.dtype and dtypes.is_double(source.dtype):
        target, source = _as_integers(target), _as_integers(source)
    body = formula.leaf("load", source.dtype)
    if target.dtype != source.dtype:
        body = formula.formula((*body.terms, Term(elementwise.cast(target.dtype), (0,), target.dtype)), (1,))
    return map_launch(device, body, [source], [target], "copy")


def _as_integers(array: Strided) -> Strided:
    """The same bytes, which any device can move."""
    block, dtype, offset, shape, strides = array
    words = dtype.itemsize // INT64.itemsize
    return Strided(block, INT64, words * offset, (*shape, words), (*(words * each for each in strides), 1))


def copy(device: Device, target: Strided, source: Strided) -> None:
    """Copy between arrays of one shape, converting the type if they differ."""
    launch = with_plainer_kernels(device, copy_launch, target, source)  # reads and transfers copy, outside any step
    launch.run(device)


def dense_copy(device: Device, source: Strided) -> Strided:
    target = device.empty(source.shape, source.dtype)
    copy(device, target, source)
    return target


def fill(device: Device, target: Strided, value: Any) -> None:
    run_map(device, formula.leaf("scalar", target.dtype), [], [target], [target.dtype.type(value)], "fill")


def _axes(shape: Shape, strides: tuple[Strides, ...]) -> list[Axis]:
    in_result_order = sorted(spaces.axes_of(shape, strides), key=lambda axis: -abs(axis[1][-1]))
    return spaces.collapsed(in_result_order, len(strides), unit_stride=1)


@lru_cache(maxsize=4096)
def _prepare(
    device: Device, body: Formula, shape: Shape, strides: tuple[Strides, ...], frame: _Frame | None = None
) -> Launch:
    axes = _axes(shape, strides)
    traits, lane, each = device.traits, len(axes) - 1, spaces.elements_per_item(body)
    sizes: tuple[int, ...]
    if traits.is_cpu:
        template, lane = "map_cpu", cpu_work.lane_of(axes, lane)
        groups, sizes = cpu_work.divide_map(axes, lane)
    elif (crossing := _crossing_axis(device, axes)) is not None:
        axes.insert(-1, axes.pop(crossing))
        sizes = ceil_div(axes[-1][0], _ACROSS * each), ceil_div(axes[-2][0], traits.group_size // _ACROSS)
        template, groups = "map_tiled_gpu", prod(sizes) * spaces.size_of(axes[:-2])
    else:
        template, groups, sizes = "map_gpu", ceil_div(prod(shape), traits.group_size * each), (prod(shape),)
    if frame:
        sizes += frame.size, round_up(ceil_div(frame.size, groups), traits.group_size)
    extents, steps = spaces.unzip(axes)
    kernel = _build(device, Signature(body, len(axes), lane, lane_strides(steps, lane)), template, frame and frame.load)
    at_once = watchdog.groups_at_once(traits, groups, watchdog.operations_of(body, shape))
    return Launch(kernel, (groups, at_once, kernel.pack_geometry(extents, steps), pack_sizes(*sizes)))


def _crossing_axis(device: Device, axes: list[Axis]) -> int | None:
    """The axis along which a large transposed operand lies, if the device takes such maps in patches."""
    columns, lane_steps = axes[-1]
    if device.traits.group_size < _ACROSS**2 or columns < _LONG or spaces.size_of(axes) < _WORTH_TILING:
        return None
    for axis, (extent, steps) in enumerate(axes[:-1]):
        if extent >= _LONG and any(abs(a) == 1 and abs(b) >= _LONG for a, b in zip(steps, lane_steps, strict=True)):
            return axis
    return None


@lru_cache(maxsize=2048)
def _build(device: Device, signature: Signature, template: str, old: int | None) -> BuiltKernel:
    """With `old`, the number of a load, it copies a frame from that load's array first."""
    if device.traits.is_cpu:
        head = kernels.text("runs")
    else:
        head = types.defines(EACH=spaces.elements_per_item(signature.formula), ACROSS=_ACROSS)
    arguments, text = Arguments(signature), kernels.text(template)
    if old is not None:
        source = arguments.operands[old]
        head += types.defines(OLD=source.name, FRAME_T=types.BITS_TYPES[source.dtype.itemsize]) + kernels.text("frame")
        text = text.replace("} Sizes;", "Frame frame; } Sizes;")
        text = text.replace("ENTRY(map) {", "ENTRY(map) {\n  copy_frame(ARGUMENTS, s.frame, GROUP_NUMBER);")
    return generate(device, "map", arguments, head + text)
