"""Sorting rows, merging runs and searching a table.

Kernels move values as bits and are told how to order them, so all types of one width share them.
"""

from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.elementwise.maps import dense_copy
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import INT32, DType, HostArray

_TILE = 2048  # values that a work-group holds in local memory
_DIGITS = 256
_EACH = 8
_CHUNKS_PER_UNIT = 4
_WAYS = 4
_WOVEN_PER_UNIT = 4096  # more values than this repay the launches of a radix sort
_BIN_BITS, _FEW = 12, 16  # see sort_cpu.cl
_LEAST_CPU_SHARE = 1 << 15  # values for a worker
_LEAST_CPU_WORKERS = 16  # with fewer, one more for a core than for another makes the shares too uneven
_UINT64 = np.dtype(np.uint64)


class Sorted(NamedTuple):
    """Sorted values and, if they were asked for, the positions that they came from."""

    values: Strided
    order: Strided | None


def contiguous(device: Device, array: Strided) -> Strided:
    return array if array.layout.is_contiguous else dense_copy(device, array)


def sort_rows(
    device: Device, source: Strided, descending: bool, keeps_order: bool, exact: range | None = None
) -> Sorted:
    """Sort along the last axis into new dense arrays. Positions are int32. `exact` is as for `Sort`."""
    source, ordering, length = contiguous(device, source), ordering_of(source.dtype, descending), source.shape[-1]
    if device.traits.is_cpu:
        return _sort_on_cpu(device, source, ordering, keeps_order, exact or range(length))
    if length <= _TILE or source.size <= _WOVEN_PER_UNIT * device.traits.compute_units:
        return _woven(device, _sort_runs(device, source, ordering, keeps_order), ordering)
    return _radix_sort(device, source, ordering, keeps_order)


def _sort_on_cpu(device: Device, source: Strided, ordering: bytes, keeps_order: bool, exact: range) -> Sorted:
    length, workers = source.shape[-1], max(_CHUNKS_PER_UNIT * device.traits.compute_units, _LEAST_CPU_WORKERS)
    rows = source.size // length
    # Each chunk of a row reads the counts of all the others.
    chunks = max(1, min(workers // rows, length // _LEAST_CPU_SHARE, isqrt(length >> 10)))
    rows_each = max(rows // workers, ceil_div(_LEAST_CPU_SHARE, 4 * length))
    result, spare = (_room_for(device, source, keeps_order) for _ in range(2))
    stacks = device.empty((ceil_div(source.size, _FEW), 3), INT32)
    counts = device.empty((rows, chunks, 1 << _BIN_BITS), INT32) if chunks > 1 else stacks
    arrays = (source, result.values, _order_of(result), spare.values, _order_of(spare), stacks, counts)
    program = build_with_keys(device, "sort_cpu", source.dtype.itemsize, BIN_BITS=_BIN_BITS, FEW=_FEW)
    for phase in (1, 2, 3) if chunks > 1 else (0,):
        device.launch(
            program,
            ("sort", "sort: count", "sort: move", "sort: finish")[phase],
            ceil_div(rows, rows_each) * chunks,
            [array.block for array in arrays],
            integers(source.offset, rows, length, rows_each, chunks, phase, keeps_order, exact.start, exact.stop),
            ordering,
        )
    return result


def _sort_runs(device: Device, source: Strided, ordering: bytes, keeps_order: bool) -> Sorted:
    """Sort each `_TILE` values of a row by themselves."""
    length = source.shape[-1]
    rows, runs, log_width = source.size // length, ceil_div(length, _TILE), (min(length, _TILE) - 1).bit_length()
    result = _room_for(device, source, keeps_order)
    device.launch(
        build_with_keys(device, "sort_short", source.dtype.itemsize, TILE=_TILE),
        "sort short rows",
        ceil_div(rows, _TILE >> log_width) * runs,
        (source.block, result.values.block, _order_of(result).block),
        integers(source.offset, rows, length, runs, log_width, keeps_order),
        ordering,
    )
    return result


def _woven(device: Device, runs: Sorted, ordering: bytes) -> Sorted:
    """Merge the runs of each row until one is left."""
    run, length, keeps_order = _TILE, runs.values.shape[-1], runs.order is not None
    while run < length:
        merged = _room_for(device, runs.values, keeps_order)
        device.launch(
            build_with_keys(device, "sort_weave", runs.values.dtype.itemsize, WAYS=_WAYS),
            "sort: merge runs",
            ceil_div(runs.values.size, device.traits.group_size),
            [array.block for each in (runs, merged) for array in (each.values, _order_of(each))],
            integers(runs.values.size, length, run, keeps_order),
            ordering,
        )
        runs, run = merged, run * _WAYS
    return runs


def _radix_sort(device: Device, source: Strided, ordering: bytes, keeps_order: bool) -> Sorted:
    """From the lowest byte of the keys to the highest, leaving out those that are the same all along each row."""
    length, width = source.shape[-1], source.dtype.itemsize
    rows = source.size // length
    wanted = ceil_div(_CHUNKS_PER_UNIT * device.traits.compute_units, rows)
    chunk_length = round_up(ceil_div(length, wanted), _TILE)
    chunks = ceil_div(length, chunk_length)
    counts, varying = device.empty((rows, chunks, _DIGITS), INT32), device.empty((rows, chunks), _UINT64)
    counter, mover = (build_with_keys(device, name, width, EACH=_EACH) for name in ("radix_count", "radix_move"))

    def sizes(values: Strided, shift: int) -> bytes:
        return integers(values.offset, length, chunks, chunk_length, shift, values is source, keeps_order)

    def count(values: Strided, shift: int) -> None:
        blocks = (values.block, counts.block, varying.block)
        device.launch(counter, "sort: count digits", rows * chunks, blocks, sizes(values, shift), ordering)

    count(source, 0)
    bits = int(np.bitwise_or.reduce(_download(device, varying), axis=None))
    shifts = [shift for shift in range(0, 8 * width, 8) if (bits >> shift) % _DIGITS] or [0]
    rooms = [_room_for(device, source, keeps_order) for _ in shifts[:2]]
    old = Sorted(source, None)
    for index, shift in enumerate(shifts):
        new, own_sizes = rooms[index % 2], sizes(old.values, shift)
        if shift:
            count(old.values, shift)
        device.launch(build_with_keys(device, "radix_starts", 4), "sort: find places", rows, (counts.block,), own_sizes)
        blocks = [each.block for each in (old.values, _order_of(old), counts, new.values, _order_of(new))]
        device.launch(mover, "sort: move", rows * chunks, blocks, own_sizes, ordering)
        old = new
    return old


def merge(device: Device, a: Sorted, b: Sorted, count: int, descending: bool) -> tuple[Sorted, int]:
    """The first `count` values of two contiguous runs together, and how many of them came from `a`."""
    dtype, each = a.values.dtype, 4096 if device.traits.is_cpu else _EACH
    order = None if a.order is None else device.empty((count,), a.order.dtype)
    result, used = Sorted(device.empty((count,), dtype), order), device.empty((1,), INT32)
    inputs = (a.values, b.values, _order_of(a), _order_of(b))
    position = types.value_type(INT32 if order is None else order.dtype)
    device.launch(
        build_with_keys(device, "sort_merge", dtype.itemsize, I=position, EACH=each),
        "sort: merge",
        ceil_div(count, each * device.traits.group_size),
        [array.block for array in (*inputs, result.values, _order_of(result), used)],
        integers(*(array.offset for array in inputs), a.values.size, b.values.size, count, order is not None),
        ordering_of(dtype, descending),
    )
    return result, int(_download(device, used)[0])


def search(device: Device, table: Strided, values: Strided, result: Strided, counts_equal: bool, adds: bool) -> None:
    """Put in dense `result`, or add to it, how many entries of `table` come before each value."""
    table, values = contiguous(device, table), contiguous(device, values)
    part, is_complex = dtypes.real_part(table.dtype), table.dtype.kind == "c"
    element = _key_type(part.itemsize) + "2" * is_complex
    position, rounds = types.value_type(result.dtype), 512 if device.traits.is_cpu else 1
    device.launch(
        build_with_keys(
            device, "search_sorted", part.itemsize, T=element, I=position, IS_COMPLEX=is_complex, EACH=_EACH
        ),
        "searchsorted",
        ceil_div(values.size, rounds * _EACH * device.traits.group_size),
        (table.block, values.block, result.block),
        integers(table.offset, table.size, values.offset, values.size, counts_equal, adds, rounds),
        ordering_of(part),
    )


def _room_for(device: Device, source: Strided, keeps_order: bool) -> Sorted:
    return Sorted(device.empty(source.shape, source.dtype), device.empty(source.shape, INT32) if keeps_order else None)


def _order_of(run: Sorted) -> Strided:
    """A kernel needs some buffer even for positions that it will not touch."""
    return run.values if run.order is None else run.order


def _download(device: Device, array: Strided) -> HostArray:
    result = np.empty(array.shape, array.dtype)
    device.memory.transfers.download(array.block, result)
    return result


def ordering_of(dtype: DType, descending: bool = False) -> bytes:
    """A kernel's `Order`."""
    return integers(dtype.kind == "f", dtype.kind == "i", descending)


def _key_type(width: int) -> str:
    return "ulong" if width == 8 else "uint"


@lru_cache(maxsize=128)
def build_with_keys(device: Device, name: str, width: int, **defines: object) -> Program:
    """A kernel for values of `width` bytes. Those named radix_ and ranks_ have a file in common."""
    family = name.partition("_")[0]
    files = ["sort_keys", *[family] * (family in ("radix", "ranks")), name]
    source = types.prelude() + types.defines(K=_key_type(width), **defines) + "".join(map(kernels.text, files))
    return device.build(name, source, device.traits.group_size)
