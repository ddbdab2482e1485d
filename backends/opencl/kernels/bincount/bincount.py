"""Totals by bin. With few bins, work-groups count chunks in local memory. With many, they add to global memory."""

import struct
from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.reduce.reductions import run_reduction
from clarray.backends.opencl.kernels.sort.sorting import contiguous
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import FLOAT32, DType
from clarray.ops.ir.tiling import spans
from clarray.ops.schedule import formula

_CHUNK_UNIT = 2048
_CHUNKS_PER_UNIT = 8
_LOCAL_BINS = 4096
_WEIGHTED_GPU_BINS = 256  # each has a bit in local memory for every element of a tile
_MOST_READINGS = 8  # of the input, each for as many bins as local memory holds
_SIZES = struct.Struct("q6i")
_CLEAR, _MEASURE, _ADD, _FINISH = range(4)
_BIN_BYTES, _SCATTERED_PER_ITEM = 16, 16


def bincount(device: Device, numbers: Strided, weights: Strided | None, totals: Strided, first_bin: int = 0) -> None:
    """Set `totals`, which are contiguous, and are for the bins from `first_bin` on."""
    numbers, weights = contiguous(device, numbers), weights and contiguous(device, weights)
    at_once = _local_bins(device, totals.dtype, weights is not None)
    is_few = totals.size <= (_MOST_READINGS * at_once if at_once == _WEIGHTED_GPU_BINS else at_once)
    # A running sum in float32 would lose too much, so those go through the wide integers of the other kernel.
    (_in_chunks if is_few and totals.dtype != FLOAT32 else _scattered)(device, numbers, weights, totals, first_bin)


def _local_bins(device: Device, dtype: DType, is_weighted: bool) -> int:
    if device.traits.group_size == 1:
        return min(_LOCAL_BINS, device.traits.local_memory // (2 * dtype.itemsize))
    return _WEIGHTED_GPU_BINS if is_weighted else _LOCAL_BINS


def _in_chunks(device: Device, numbers: Strided, weights: Strided | None, totals: Strided, first_bin: int) -> None:
    dtype, terms, at_once = totals.dtype, weights or numbers, _local_bins(device, totals.dtype, weights is not None)
    each = 2 if at_once == _WEIGHTED_GPU_BINS else 8
    program = _build(device, "bincount", numbers.dtype, dtype, weights is not None, at_once, each)
    readings, affordable = (
        ceil_div(totals.size, at_once),
        device.memory.limits.scratch // (totals.size * dtype.itemsize),
    )
    wanted = max(1, min(_CHUNKS_PER_UNIT * device.traits.compute_units // readings, affordable))
    chunk_length = round_up(ceil_div(numbers.size, wanted), _CHUNK_UNIT)
    parts = device.empty((ceil_div(numbers.size, chunk_length), totals.size), dtype)
    sizes = _SIZES.pack(first_bin, totals.size, numbers.offset, terms.offset, numbers.size, chunk_length, 0)
    device.launch(program, "bincount", parts.shape[0] * readings, (numbers.block, terms.block, parts.block), sizes)
    body, add = formula.leaf("load", dtype), elementwise.loop("add", dtype, dtype)
    run_reduction(device, body, add, parts.shape, [parts], totals.at(None), label="bincount: join")


def _scattered(device: Device, numbers: Strided, weights: Strided | None, totals: Strided, first_bin: int) -> None:
    dtype, terms = totals.dtype, weights or numbers
    program = _build(device, "bincount_scattered", numbers.dtype, dtype, weights is not None, 0, _SCATTERED_PER_ITEM)

    def launch(own: range, step: int, groups: int, *scratch: Block) -> None:
        sizes = _SIZES.pack(
            first_bin + own.start, len(own), numbers.offset, terms.offset, numbers.size, totals.offset + own.start, step
        )
        device.launch(program, "bincount", groups, (numbers.block, terms.block, totals.block, *scratch), sizes)

    if program.group_size == 1 and dtype != FLOAT32:
        launch(range(totals.size), _ADD, 1)
        return
    at_once = min(totals.size, max(1, device.memory.limits.scratch // _BIN_BYTES))
    bins, per_group = device.memory.allocate(at_once * _BIN_BYTES), program.group_size * _SCATTERED_PER_ITEM
    for own in spans(range(totals.size), at_once):
        for step in (_CLEAR, _MEASURE, _ADD, _FINISH) if dtype.kind == "f" else (_CLEAR, _ADD, _FINISH):
            launch(own, step, ceil_div(numbers.size if step in (_MEASURE, _ADD) else len(own), per_group), bins)


@lru_cache(maxsize=64)
def _build(
    device: Device, file: str, number_type: DType, dtype: DType, is_weighted: bool, bins: int, each: int
) -> Program:
    is_float = dtype.kind == "f"
    total = types.value_type(dtype) if is_float else "ulong"  # unsigned, so that sums wrap
    names = types.defines(
        I=types.value_type(number_type),
        T=total,
        IS_FLOAT=is_float,
        IS_SINGLE=dtype == FLOAT32,
        IS_WEIGHTED=is_weighted,
        BINS=bins,
        EACH=each,
    )
    return device.build("bincount", types.prelude(dtype) + names + kernels.text(file), device.traits.group_size)
