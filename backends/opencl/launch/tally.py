"""Totals by bin: each work-group tallies a chunk in local memory, and a reduction joins the chunks."""

from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.reductions import run_reduction
from clarray.backends.opencl.launch.sorting import contiguous
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.programs import Program
from clarray.ops import elementwise, formula
from clarray.ops.dtypes import DType
from clarray.ops.tally import MOST_BINS
from clarray.ops.tiling import spans

_CHUNK_UNIT = 2048
_CHUNKS_PER_UNIT = 8
_WEIGHTED_GPU_BINS = 256  # each has a bit in local memory for every element of a tile


def tally(device: Device, numbers: Strided, weights: Strided | None, totals: Strided, first_bin: int = 0) -> None:
    """Set `totals`, which are for the bins from `first_bin` on."""
    numbers, weights = contiguous(device, numbers), weights and contiguous(device, weights)
    dtype, terms = totals.dtype, weights or numbers
    program, at_once = _build(device, numbers.dtype, dtype, weights is not None)
    for own in spans(range(totals.size), at_once):
        affordable = max(1, device.memory.limits.scratch // (len(own) * dtype.itemsize))
        wanted = min(_CHUNKS_PER_UNIT * device.traits.compute_units, affordable)
        chunk_length = round_up(ceil_div(numbers.size, wanted), _CHUNK_UNIT)
        parts = device.empty((ceil_div(numbers.size, chunk_length), len(own)), dtype)
        sizes = integers(numbers.offset, terms.offset, numbers.size, chunk_length, first_bin + own.start, len(own))
        device.launch(program, "tally", parts.shape[0], (numbers.block, terms.block, parts.block), sizes)
        body, add = formula.leaf("load", dtype), elementwise.loop("add", dtype, dtype)
        run_reduction(device, body, add, parts.shape, [parts], totals.part((own,)).at(None), label="tally: join")


@lru_cache(maxsize=32)
def _build(device: Device, number_type: DType, dtype: DType, is_weighted: bool) -> tuple[Program, int]:
    """The kernel, and how many bins it has room for."""
    size = device.traits.group_size
    bins, each = (_WEIGHTED_GPU_BINS, 2) if is_weighted and size > 1 else (MOST_BINS, 8)
    if size == 1:
        bins = min(bins, device.traits.local_memory // (2 * dtype.itemsize))
    total = "double" if dtype.kind == "f" else "ulong"  # unsigned, so that sums wrap
    names = types.defines(I=types.value_type(number_type), T=total, IS_WEIGHTED=is_weighted, BINS=bins, EACH=each)
    return device.build("tally", types.prelude(dtype) + names + kernels.text("tally"), size), bins
