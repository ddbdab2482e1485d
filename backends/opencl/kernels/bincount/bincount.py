"""Totals by bin. With few bins, work-groups count chunks in local memory. With many, they add to global memory."""

import struct
from functools import lru_cache
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.reduce.reductions import run_reduction
from clarray.backends.opencl.kernels.sort.sorting import contiguous
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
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
_SIZES = struct.Struct("2q8i")
_PREPARE, _ADD, _ADD_STRAYS, _FINISH = range(4)
_LOADS_PER_ITEM = 8
_LIMB_BYTES = _STRAY_BYTES = 16  # of one bin
_MOST_LIMB_BITS = 42  # so that the limbs of two thousand terms are exact as doubles, and their total is rounded once
_MOST_FLOAT_BINS = 1 << 29  # so that an int can number their limbs


class _Job(NamedTuple):
    """All arrays are contiguous."""

    numbers: Strided
    weights: Strided | None
    totals: Strided
    all_bins: int
    first_bin: int

    @property
    def arrays(self) -> tuple[Strided, Strided, Strided]:
        """A kernel needs some buffer even for weights that it will not read."""
        return self.numbers, self.weights or self.numbers, self.totals

    def sizes(self, chunk_length: int, step: int = 0) -> bytes:
        """The struct of bins.cl."""
        count, offsets = self.numbers.size, [array.offset for array in self.arrays]
        limb_bits = min(63 - (count - 1).bit_length(), _MOST_LIMB_BITS)
        return _SIZES.pack(
            self.all_bins, self.first_bin, self.totals.size, *offsets, count, chunk_length, step, limb_bits
        )

    def program(self, device: Device, *files: str, bins: int = 0, each: int = _LOADS_PER_ITEM) -> Program:
        return _build(device, files, self.numbers.dtype, self.totals.dtype, self.weights is not None, bins, each)


def bincount(
    device: Device, numbers: Strided, weights: Strided | None, totals: Strided, all_bins: int, first_bin: int = 0
) -> None:
    """Set `totals`, which are contiguous, and are for the bins from `first_bin` on."""
    job = _Job(contiguous(device, numbers), weights and contiguous(device, weights), totals, all_bins, first_bin)
    at_once = _local_bins(device, job)
    if totals.dtype == FLOAT32:  # a running sum would lose too much
        _add_floats(device, job)
    elif totals.size <= (_MOST_READINGS * at_once if at_once == _WEIGHTED_GPU_BINS else at_once):
        _in_chunks(device, job, at_once)
    elif device.traits.group_size == 1:
        blocks = [array.block for array in job.arrays]
        device.launch(job.program(device, "bincount_serial"), "bincount", 1, blocks, job.sizes(numbers.size))
    else:
        (_add_floats if totals.dtype.kind == "f" else _add_integers)(device, job)


def _local_bins(device: Device, job: _Job) -> int:
    if device.traits.group_size == 1:
        return min(_LOCAL_BINS, device.traits.local_memory // (2 * job.totals.dtype.itemsize))
    return _WEIGHTED_GPU_BINS if job.weights else _LOCAL_BINS


def _in_chunks(device: Device, job: _Job, at_once: int) -> None:
    (numbers, terms, totals), dtype = job.arrays, job.totals.dtype
    program = job.program(device, "bincount", bins=at_once, each=2 if at_once == _WEIGHTED_GPU_BINS else 8)
    readings = ceil_div(totals.size, at_once)
    affordable = device.memory.limits.scratch // (totals.size * dtype.itemsize)
    wanted = max(1, min(_CHUNKS_PER_UNIT * device.traits.compute_units // readings, affordable))
    chunk_length = round_up(ceil_div(numbers.size, wanted), _CHUNK_UNIT)
    parts = device.empty((ceil_div(numbers.size, chunk_length), totals.size), dtype)
    blocks = (numbers.block, terms.block, parts.block)
    device.launch(program, "bincount", parts.shape[0] * readings, blocks, job.sizes(chunk_length))
    body, add = formula.leaf("load", dtype), elementwise.loop("add", dtype, dtype)
    run_reduction(device, body, add, parts.shape, [parts], totals.at(None), label="bincount: join")


def _chunks(device: Device, job: _Job) -> tuple[int, int]:
    """The work-groups of the kernels with atomics, which share the bins too, and the length of their chunks."""
    unit = device.traits.group_size * _LOADS_PER_ITEM // 2
    most = min(2 * _CHUNKS_PER_UNIT * device.traits.compute_units, device.memory.limits.scratch // 64 + 1)
    chunk_length = round_up(ceil_div(job.numbers.size, most), unit)
    return max(ceil_div(job.numbers.size, chunk_length), min(ceil_div(job.totals.size, unit), most)), chunk_length


def _add_integers(device: Device, job: _Job) -> None:
    program, (groups, chunk_length) = job.program(device, "bincount_atomics", "bincount_integers"), _chunks(device, job)
    for step, label in ((_PREPARE, "bincount: prepare"), (_ADD, "bincount")):
        device.launch(program, label, groups, [array.block for array in job.arrays], job.sizes(chunk_length, step))


def _add_floats(device: Device, job: _Job) -> None:
    program, (groups, chunk_length) = job.program(device, "bincount_atomics", "bincount_floats"), _chunks(device, job)
    affordable = max(1, device.memory.limits.scratch // (_LIMB_BYTES + _STRAY_BYTES))
    at_once = min(job.totals.size, affordable, _MOST_FLOAT_BINS)
    scratch = map(device.memory.allocate, (at_once * _LIMB_BYTES, at_once * _STRAY_BYTES, 8 * (groups + 1)))
    blocks = [*(array.block for array in job.arrays), *scratch]
    labels = ("bincount: prepare", "bincount", "bincount: strays", "bincount: finish")
    for bins in spans(range(job.totals.size), at_once):
        part = job._replace(totals=job.totals.part((bins,)), first_bin=job.first_bin + bins.start)
        for step in (_PREPARE, _ADD, _ADD_STRAYS, _FINISH):
            device.launch(program, labels[step], groups, blocks, part.sizes(chunk_length, step))


@lru_cache(maxsize=64)
def _build(
    device: Device, files: tuple[str, ...], number_type: DType, dtype: DType, is_weighted: bool, bins: int, each: int
) -> Program:
    names = types.defines(
        I=types.value_type(number_type),
        T=types.value_type(dtype) if dtype.kind == "f" else "ulong",  # unsigned, so that sums wrap
        IS_SINGLE=dtype == FLOAT32,
        IS_WEIGHTED=is_weighted,
        IS_NVIDIA=device.traits.compute_capability is not None,
        BINS=bins,
        EACH=each,
    )
    source = types.prelude(dtype) + names + "".join(map(kernels.text, ("bins", *files)))
    return device.build("bincount", source, device.traits.group_size)
