"""Gathers and scatters. They only move bytes, so one kernel serves all types of a size."""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Strides, pack_extents, pack_sizes, unravelling
from clarray.backends.opencl.kernels.elementwise.maps import copy_launch
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch
from clarray.backends.opencl.launch import spaces
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import symbols
from clarray.ops.ir.dtypes import INT32, Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.layout import Layout
from clarray.ops.library.gather import Gather, Scatter, Walks, indexed_axes, space_of

_MOVE, _RESET, _CLAIM, _MOVE_IF_OWNER = range(4)
_ELEMENTS_PER_CPU_ITEM = 1 << 14
_ELEMENTS_PER_GPU_ITEM = 4
_LEAST_RANK = 2  # lower ranks are padded, to share its kernel


class Window(NamedTuple):
    """The part of a table that is on the device."""

    values: Strided
    corner: tuple[int, ...]
    table_shape: Shape

    @classmethod
    def whole(cls, table: Strided) -> "Window":
        return cls(table, (0,) * len(table.shape), table.shape)


class _Move(NamedTuple):
    walks: Walks
    scatters: bool
    step: int = _MOVE
    in_order: bool = False  # one work-item takes all the items


def launches(
    device: Device, empty: Empty, op: Gather, result: Strided, table: Strided, *indices: Strided
) -> list[Launch]:
    """For values that fit the device."""
    return [
        _launch(device, _Move(op.walks, scatters=False), Window.whole(table), indices, result, may_have_symbols=True)
    ]


def gather(device: Device, window: Window, walks: Walks, indices: Sequence[Strided], result: Strided) -> None:
    """Set the elements of `result` whose indices point into the window."""
    _launch(device, _Move(walks, scatters=False), window, indices, result).run(device)


def scatter_launches(
    device: Device, empty: Empty, op: Scatter, result: Strided, table: Strided, values: Strided, *indices: Strided
) -> Iterator[Launch]:
    """For values that fit the device. The result may be the table, which only the last launch then writes to."""
    if result.block != table.block:
        yield copy_launch(device, result, table)
    items = values.broadcast(space_of(op.walks, table.shape, [index.shape for index in indices]))
    yield from _scattering(device, empty, op, Window.whole(result), indices, items, may_have_symbols=True)


def scatter(device: Device, window: Window, op: Scatter, indices: Sequence[Strided], values: Strided) -> None:
    """Write those of `values`, which has the shape of the index space, whose indices point into the window."""
    for launch in _scattering(device, device.empty, op, window, indices, values, may_have_symbols=False):
        launch.run(device)


def _scattering(
    device: Device,
    empty: Empty,
    op: Scatter,
    window: Window,
    indices: Sequence[Strided],
    values: Strided,
    may_have_symbols: bool,
) -> Iterator[Launch]:
    if not op.conflicts or device.traits.is_cpu:
        move = _Move(op.walks, scatters=True, in_order=op.conflicts)
        yield _launch(device, move, window, indices, values, None, may_have_symbols)
        return
    shapes = [index.shape for index in indices]
    owners = empty(_owners_shape(window.values.shape, op.walks, shapes), INT32).broadcast(window.values.shape)
    contest = values._replace(shape=tuple(map(max, zip(*shapes, strict=True))))
    for step, items in ((_RESET, contest), (_CLAIM, contest), (_MOVE_IF_OWNER, values)):
        move = _Move(op.walks, scatters=True, step=step)
        yield _launch(device, move, window, indices, items, owners, may_have_symbols)


def _owners_shape(table: Shape, walks: Walks, indices: Sequence[Shape]) -> Shape:
    """A scatter with conflicts notes the winner of each place. Elements that share their indices share that."""
    shared = {axis for axis, *extents in zip(walks, *indices, strict=True) if max(extents) == 1}
    return tuple(1 if axis in shared else extent for axis, extent in enumerate(table))


def _launch(
    device: Device,
    move: _Move,
    window: Window,
    indices: Sequence[Strided],
    items: Strided,
    owners: Strided | None = None,
    may_have_symbols: bool = False,
) -> Launch:
    table = window.values
    arrays = (table, items, owners or table, *indices)  # the kernel needs some buffer even for owners that it ignores
    layouts = [array.layout for array in arrays]
    arguments = device, move, window.corner, window.table_shape, *layouts
    rank, *parts = _prepare_for_symbols(*arguments) if may_have_symbols else _prepare(*arguments)
    kernel, geometry = _build(device, move.scatters, table.dtype.itemsize, int(rank), len(indices)), tuple(parts)
    buffers = tuple([each.block for each in arrays])
    return Launch(kernel, geometry, (), buffers, (), "scatter" if move.scatters else "gather")


def _walked(array: Layout, walks: Walks) -> Strides:
    return tuple(0 if axis is None else array.strides[axis] for axis in walks)


def _numbering(shape: Shape, walks: Walks) -> Strides:
    """The strides by which items that may compete for a place get their numbers."""
    contested = tuple(extent if axis is None else 1 for extent, axis in zip(shape, walks, strict=True))
    return tuple(stride * (extent > 1) for extent, stride in zip(contested, c_strides(contested), strict=True))


def _prepare_for_symbols(*arguments: Any) -> list[Any]:
    """With no guard, so that a loop whose sizes change is lowered once."""
    prepared = symbols.apply(_prepare, *arguments)
    return [symbols.apply(itemgetter(k), prepared) for k in range(6)]


@lru_cache(maxsize=1024)
def _prepare(
    device: Device,
    move: _Move,
    corner: tuple[int, ...],
    table_shape: Shape,
    table: Layout,
    items: Layout,
    owners: Layout,
    *indices: Layout,
) -> tuple[int, int, int, bytes, bytes, bytes]:
    """The kernel's rank, and then its geometry, whose structs are `Geometry`, `Window` and `Sizes`."""
    shape, count, walks = items.shape, prod(items.shape), move.walks
    numbers = (0,) * len(shape) if move.step == _MOVE else _numbering(shape, walks)
    strides = [_walked(table, walks), items.strides, _walked(owners, walks), numbers]
    strides += [index.broadcast(shape).strides for index in indices]
    axes = spaces.collapsed(spaces.axes_of(shape, strides), len(strides))
    extents, steps = spaces.unzip([(1, (0,) * len(strides))] * (_LEAST_RANK - len(axes)) + axes)

    bounds = b"".join(
        struct.pack("2q4i", table_shape[a], corner[a], table.shape[a], table.strides[a], owners.strides[a], 0)
        for a in indexed_axes(walks, len(table.shape))
    )
    if device.traits.is_cpu:
        per_group = count if move.in_order else _ELEMENTS_PER_CPU_ITEM
    else:
        per_group = device.traits.group_size * _ELEMENTS_PER_GPU_ITEM
    offsets = (table.offset, items.offset, owners.offset, 0, *(index.offset for index in indices))
    starts_and_steps = (n for start, each in zip(offsets, steps, strict=True) for n in (start, *each))
    sizes = pack_sizes(count, per_group, move.step, *starts_and_steps)
    return len(extents), ceil_div(count, per_group), 0, pack_extents(extents), bounds, sizes


@lru_cache(maxsize=256)
def _build(device: Device, scatters: bool, itemsize: int, rank: int, indices: int) -> BuiltKernel:
    names = [f"index{k}" for k in range(indices)]
    source = types.prelude() + types.defines(
        T=types.BITS_TYPES[itemsize],
        RANK=rank,
        INDICES=indices,
        INDEX_NAMES=", ".join(names),
        INDEX_PARAMETERS=", ".join(f"global const long *{name}" for name in names),
        SCATTERS=scatters,
        IS_CPU=device.traits.is_cpu,
        EACH=_ELEMENTS_PER_GPU_ITEM,
    )
    return BuiltKernel(device.build("move", source + unravelling() + kernels.text("move"), device.traits.group_size))
