"""Totals by bin. With few bins, work-groups count chunks in local memory. With many, they add to global memory."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Arguments, Signature, Strides, lane_strides
from clarray.backends.opencl.compiler.per_index import per_index
from clarray.backends.opencl.compiler.source import formula_definitions
from clarray.backends.opencl.compiler.writer import Writer
from clarray.backends.opencl.kernels.elementwise.maps import copy_launch
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch
from clarray.backends.opencl.kernels.reduce import reductions
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import elementwise, symbols
from clarray.ops.ir.dtypes import FLOAT32, INT64, DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.tiling import spans
from clarray.ops.library.bincount import Bincount
from clarray.ops.schedule import formula
from clarray.ops.schedule.inlined import formula_of

_CHUNK_UNIT = 2048
_CHUNKS_PER_UNIT = 8
_LOCAL_BINS = 4096
_WEIGHTED_GPU_BINS = 1024  # which leave room in 32 KB of local memory for a tile and its bits
_MOST_READINGS = 4  # of the input, each for as many bins as local memory holds
_SIZES = struct.Struct("2q6i")
_PREPARE, _ADD, _ADD_STRAYS, _FINISH = range(4)
_LABELS = ("bincount: prepare", "bincount", "bincount: strays", "bincount: finish")
_LOADS_PER_ITEM = 8
_FLOAT_BIN_BYTES = 32  # its limbs and its strays
_MOST_LIMB_BITS = 42  # so that the limbs of two thousand terms are exact as doubles, and their total is rounded once
_MOST_FLOAT_BINS = 1 << 29  # so that an int can number their limbs


class _Job(NamedTuple):
    numbers: Strided  # contiguous, like the totals
    loads: tuple[Strided, ...]  # of the weights' formula. Counts have none
    totals: Strided
    bins: range  # those that the totals are for
    op: Bincount

    @property
    def is_weighted(self) -> bool:
        return bool(self.loads or self.op.prologue)

    @property
    def operands(self) -> tuple[Strided, ...]:
        """A kernel needs some buffer even for weights that it will not read."""
        return *(self.loads if self.is_weighted else [self.numbers]), self.totals

    @property
    def strides(self) -> list[Strides]:
        return [*(each.strides for each in self.operands[:-1]), (1,)]

    def kernel(self, device: Device, *files: str, bins: int = 0, each: int = _LOADS_PER_ITEM) -> BuiltKernel:
        weights = formula_of(self.op.terms) if self.op.terms else formula.leaf("load", self.totals.dtype)
        signature = Signature(weights, 1, 0, lane_strides(self.strides, 0))
        return _build(device, files, signature, self.numbers.dtype, self.is_weighted, self.op.sign, bins, each)

    def launch(
        self, kernel: BuiltKernel, groups: int, chunk_length: int, step: int = _ADD, *scratch: Strided
    ) -> Launch:
        count, operands = self.numbers.size, self.operands
        head = self.op.bins, self.bins.start, len(self.bins), self.numbers.offset
        sizes = symbols.apply(_SIZES.pack, *head, count, chunk_length, step, symbols.apply(_limb_bits, count))
        geometry = groups, 0, kernel.pack_geometry((1,), self.strides), sizes
        buffers = tuple([array.block for array in (self.numbers, *scratch, *operands)])
        return Launch(kernel, geometry, (), buffers, tuple([each.offset for each in operands]), _LABELS[step])


def _limb_bits(count: int) -> int:
    """As many as leave room in a long for the carries of so many terms."""
    return min(63 - (count - 1).bit_length(), _MOST_LIMB_BITS)


def launches(
    device: Device,
    empty: Empty,
    op: Bincount,
    totals: Strided,
    numbers: Strided,
    *loads: Strided,
    bins: range | None = None,
) -> Iterator[Launch]:
    """For the call's arrays. `totals` are contiguous, and may be for some of the `bins` only."""
    if numbers.strides[0] != 1:
        given, numbers = numbers, empty(numbers.shape, numbers.dtype)
        yield copy_launch(device, numbers, given)
    job = _Job(numbers, loads, totals, bins or range(op.bins), op)
    at_once = _local_bins(device, job)
    if totals.dtype == FLOAT32:  # a running sum would lose too much
        yield from _adding_floats(device, empty, job)
    elif len(job.bins) <= (_MOST_READINGS * at_once if _has_owners(device, job) else at_once):
        yield from _in_chunks(device, empty, job, at_once)
    elif device.traits.group_size == 1:
        yield job.launch(job.kernel(device, "bincount_serial"), 1, job.numbers.size)
    elif totals.dtype.kind == "f":
        yield from _adding_floats(device, empty, job)
    else:
        kernel = job.kernel(device, "bincount_atomics", "bincount_integers")
        yield from (job.launch(kernel, *_chunks(device, job), step) for step in (_PREPARE, _ADD))


def _has_owners(device: Device, job: _Job) -> bool:
    """Whether each bin's weights are added by one work-item of a group: see bincount.cl."""
    return job.is_weighted and device.traits.group_size > 1


def _local_bins(device: Device, job: _Job) -> int:
    if device.traits.group_size == 1:
        return min(_LOCAL_BINS, device.traits.local_memory // (2 * job.totals.dtype.itemsize))
    return _WEIGHTED_GPU_BINS if job.is_weighted else _LOCAL_BINS


def _in_chunks(device: Device, empty: Empty, job: _Job, at_once: int) -> Iterator[Launch]:
    count, bins, dtype = job.numbers.size, len(job.bins), job.totals.dtype
    kernel = job.kernel(device, "bincount", bins=at_once, each=2 if _has_owners(device, job) else 8)
    readings, affordable = ceil_div(bins, at_once), device.memory.limits.scratch // (bins * dtype.itemsize)
    wanted = max(1, min(_CHUNKS_PER_UNIT * device.traits.compute_units // readings, affordable))
    chunk_length = round_up(ceil_div(count, wanted), _CHUNK_UNIT)
    parts = empty((ceil_div(count, chunk_length), bins), dtype)
    yield job._replace(totals=parts).launch(kernel, parts.shape[0] * readings, chunk_length)
    body, add = formula.leaf("load", dtype), _addition(dtype, bool(job.op.sign))
    row = job.totals._replace(shape=(1, bins), strides=(0, 1))
    yield from reductions.launches(device, empty, body, add, parts.shape, [parts], row, "bincount: join")


class _SignedSum:
    identity = -0.0

    def __call__(self, a: Any, b: Any) -> Any:
        return a + b


@cache
def _addition(dtype: DType, is_signed: bool) -> Map:
    plain = elementwise.loop("add", dtype, dtype)
    return replace(plain, function=_SignedSum()) if is_signed else plain


def _chunks(device: Device, job: _Job) -> tuple[int, int]:
    """The work-groups of the kernels with atomics, which share the bins too, and the length of their chunks."""
    count, unit = job.numbers.size, device.traits.group_size * _LOADS_PER_ITEM // 2
    most = min(2 * _CHUNKS_PER_UNIT * device.traits.compute_units, device.memory.limits.scratch // 64 + 1)
    chunk_length = round_up(ceil_div(count, most), unit)
    return symbols.apply(max, ceil_div(count, chunk_length), min(ceil_div(len(job.bins), unit), most)), chunk_length


def _adding_floats(device: Device, empty: Empty, job: _Job) -> Iterator[Launch]:
    kernel, (groups, chunk_length) = job.kernel(device, "bincount_atomics", "bincount_floats"), _chunks(device, job)
    at_once = min(len(job.bins), max(1, device.memory.limits.scratch // _FLOAT_BIN_BYTES), _MOST_FLOAT_BINS)
    limbs, strays, exponents = empty((at_once, 2), INT64), empty((at_once, 2), INT64), empty((groups + 1,), INT64)
    for bins in spans(job.bins, at_once):
        part = job._replace(totals=job.totals.part((bins,), (job.bins,)), bins=bins)
        for step in (_PREPARE, _ADD, _ADD_STRAYS, _FINISH):
            yield part.launch(kernel, groups, chunk_length, step, limbs, strays, exponents)


@lru_cache(maxsize=64)
def _build(
    device: Device,
    files: tuple[str, ...],
    signature: Signature,
    number_type: DType,
    is_weighted: bool,
    sign: int,
    bins: int,
    each: int,
) -> BuiltKernel:
    arguments, dtype = Arguments(signature), signature.formula.terms[-1].dtype
    names = types.defines(
        I=types.value_type(number_type),
        T=types.value_type(dtype) if dtype.kind == "f" else "ulong",  # unsigned, so that sums wrap
        IS_SINGLE=dtype == FLOAT32,
        IS_WEIGHTED=is_weighted,
        SIGN=sign,
        IS_NVIDIA=device.traits.compute_capability is not None,
        BINS=bins,
        EACH=each,
    )
    weights = formula_definitions([arguments]) + arguments.declarations() + per_index(Writer(arguments))
    source = weights + names + "".join(map(kernels.text, ("bins", *files)))
    return BuiltKernel(device.build("bincount", source, device.traits.group_size), arguments)
