"""Segmented reductions of any size. Beyond the budget, a block of results visits the blocks that its segments touch."""

import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.scan.scan import as_lines, combining
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.library.scan import is_associative, is_inexact_product
from clarray.ops.library.segments import ReduceSegments

_CPU_FAN, _GPU_FAN = 1024, 32
_TERMS_PER_CPU_ITEM = 1 << 15
_CPU_LANES = 16
_SIZES = struct.Struct("2q22i")


class _Segments(NamedTuple):
    starts: Strided
    last_next: int  # what follows the last start
    first: int = 0  # the position along the whole axis at which the source begins


@implements(ReduceSegments)
def run_segments(device: Device, op: ReduceSegments, values: Operand, starts: Operand) -> list[TiledStorage]:
    axis, dtype, extent = op.axis, values.dtype, values.shape[op.axis]
    shape = (*values.shape[:axis], *starts.shape, *values.shape[axis + 1 :])
    if fits_whole(device, {values.storage, starts.storage}, [(shape, dtype), (values.shape, dtype)]):
        result = device.empty(shape, dtype)
        _reduce(device, op, values.read(), _Segments(starts.read(), extent), result)
        return [TiledStorage.adopt(device, result)]
    values, stored = blocked.boxed(device, values), blocked.dense(device, starts)
    block = blocked.choose_block(device, values.shape, [values], [(values.shape, dtype)])
    pieces = tiling.spans(range(extent), block[axis])
    output = TiledStorage(device, shape, dtype, tuple(map(min, block, shape)))
    for box in blocked.each_block(shape, output.tile_shape, op.name):
        own = box[axis]
        bounds = stored.fetch((range(own.start, min(own.stop + 1, shape[axis])),))
        bounds = bounds if len(bounds) > len(own) else np.append(bounds, extent)
        loaded, result = stored.read((own,)), output.open(box)
        for number in _touched(bounds, block[axis], len(pieces)):
            source = values.read((*box[:axis], pieces[number], *box[axis + 1 :]))
            _reduce(device, op, source, _Segments(loaded, int(bounds[-1]), pieces[number].start), result)
            del source
        del loaded, result
    return [output]


def _touched(bounds: HostArray, piece_length: int, pieces: int) -> HostArray:
    """The numbers of the pieces of the axis in which some segment lies."""
    firsts, lasts = bounds[:-1] // piece_length, np.maximum(bounds[1:] - 1, bounds[:-1]) // piece_length
    entering, leaving = np.bincount(firsts, minlength=pieces + 1), np.bincount(lasts + 1, minlength=pieces + 1)
    return np.flatnonzero(np.cumsum(entering - leaving))


def _reduce(device: Device, op: ReduceSegments, source: Strided, segments: _Segments, result: Strided) -> None:
    source, result = as_lines(device, source, op.axis), as_lines(device, result, op.axis)
    program, (outer, _, inner) = _build(device, op.combine), source.shape
    lengths, totals = _level_lengths(device, op.combine, source.shape[1], result.shape[1]), source
    if lengths:
        # A product's total is followed by its power of two.
        totals = device.empty((outer, sum(lengths), inner, 1 + is_inexact_product(op.combine)), source.dtype).at(..., 0)
    below, done = source, 0
    for length in lengths:
        level = totals.at(slice(None), slice(done, done + length))
        _launch(device, program, (below, level, totals), segments, 0, True, done > 0)
        below, done = level, done + length
    _launch(device, program, (source, result, totals), segments, len(lengths), False, False)


def _fan(device: Device) -> int:
    return _CPU_FAN if device.traits.is_cpu else _GPU_FAN


def _level_lengths(device: Device, combine: Map, length: int, count: int) -> list[int]:
    """Levels cost a pass over the source. A CPU needs them only to share few long segments among its cores."""
    fan, lengths = _fan(device), list[int]()
    if not is_associative(combine) or (device.traits.is_cpu and length < 32 * fan * count):
        return lengths
    while length >= 4 * fan:
        length //= fan
        lengths.append(length)
    return lengths


def _launch(
    device: Device,
    program: Program,
    arrays: tuple[Strided, Strided, Strided],
    segments: _Segments,
    levels: int,
    makes_level: bool,
    source_has_powers: bool,
) -> None:
    """The arrays and numbers are those of `Sizes` in segments.cl."""
    (source, result, totals), starts = arrays, segments.starts
    _, count, inner = result.shape
    per_item = ceil_div(_TERMS_PER_CPU_ITEM, ceil_div(source.shape[1], count)) if device.traits.is_cpu else 1
    sizes = _SIZES.pack(
        segments.first, segments.last_next, *(n for array in arrays for n in (array.offset, *array.strides)),
        starts.offset, *starts.strides, result.size, per_item, count, inner, source.shape[1], levels,
        makes_level, source_has_powers,
    )  # fmt: skip
    blocks = (source.block, starts.block, totals.block, result.block)
    device.launch(program, "reduce segments", ceil_div(result.size, per_item * program.group_size), blocks, sizes)


@lru_cache(maxsize=256)
def _build(device: Device, combine: Map) -> Program:
    has_lanes = device.traits.is_cpu and combine.dtype.kind in "fc" and not is_inexact_product(combine)
    names = types.defines(IS_CPU=device.traits.is_cpu, FAN=_fan(device), LANES=_CPU_LANES if has_lanes else 1)
    source = combining(combine) + names + kernels.text("segments")
    return device.build("reduce_segments", source, device.traits.group_size)
