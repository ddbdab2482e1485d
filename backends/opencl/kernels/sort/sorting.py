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
from clarray.backends.opencl.kernels.elementwise.maps import dense_copy, fill
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import INT32, DType, HostArray

_TILE = 2048  # values that a work-group holds in local memory
_DIGITS = 256
_EACH = 8
_CHUNKS_PER_UNIT = 4
_RADIX_CHUNKS_PER_UNIT = 12  # whole rounds, whether a unit holds two, three, four or six work-groups
_WARP_EACH = 16
_SCANNED_DIGITS = 16  # by one work-group
_SAMPLE_TIES = 24  # a key then ties with a dozen others in its row, on average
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
    """From the lowest byte of the keys to the highest, leaving out those that are the same all along each row.

    If the leading bytes tell most keys apart, only those get passes, and one more settles their ties.
    """
    passes = _RadixPasses(device, source, ordering, keeps_order)
    varying, sample = passes.survey()
    shifts = [shift for shift in range(0, 8 * source.dtype.itemsize, 8) if (varying >> shift) % _DIGITS] or [0]
    spare_bits = _spare_bits(sample)
    leading = [shift for shift in shifts if shift + 8 > spare_bits]
    if 0 < len(leading) < len(shifts) - 1:
        passes.order_by(leading)
        if passes.settle_ties(leading[0]):
            return passes.rows
    passes.order_by(shifts)
    return passes.rows


def _spare_bits(sample: HostArray) -> int:
    """How many low bits keys can lose, and still each tie with only a few that differ from it."""
    keys = np.sort(sample)
    pairs, triples = (bits[bits > 0] for bits in (keys[1:] ^ keys[:-1], keys[2:] ^ keys[:-2]))
    if not triples.size:
        return 0
    # Three that tie in so small a sample are a crowd in the row.
    closest = triples.min()
    if pairs.size > _SAMPLE_TIES:
        closest = min(closest, np.partition(pairs, _SAMPLE_TIES)[_SAMPLE_TIES])
    return int(closest).bit_length() - 1


class _RadixPasses:
    """Each is stable, and moves `rows` to the other of two buffers."""

    def __init__(self, device: Device, source: Strided, ordering: bytes, keeps_order: bool) -> None:
        self._device, self._source, self._ordering, self._keeps_order = device, source, ordering, keeps_order
        self.rows = Sorted(source, None)
        self._spare: Sorted | None = None
        length, rows = source.shape[-1], source.size // source.shape[-1]
        wanted = ceil_div(_RADIX_CHUNKS_PER_UNIT * device.traits.compute_units, rows)
        self._each = _WARP_EACH if device.traits.compute_capability else _EACH
        self._chunk_length = round_up(ceil_div(length, wanted), self._each * device.traits.group_size)
        self._chunks = ceil_div(length, self._chunk_length)
        self._groups = rows * self._chunks
        self._samples = 2 * isqrt(length)  # so it has twice as many pairs as a row has keys
        self._counts = device.empty((self._groups, _DIGITS), INT32)
        self._survey = device.empty((self._samples + self._groups,), _UINT64)

    def survey(self) -> tuple[int, HostArray]:
        """The bits that vary within some row, and a sample of keys. This also counts the lowest digits."""
        self._count(0)
        found = _download(self._device, self._survey)
        return int(np.bitwise_or.reduce(found[self._samples :])), found[: self._samples]

    def order_by(self, shifts: list[int]) -> None:
        device = self._device
        for shift in shifts:
            if shift or self.rows.values is not self._source:
                self._count(shift)
            if self._chunks > 1:
                groups = self._groups // self._chunks * _DIGITS // min(device.traits.group_size, _SCANNED_DIGITS)
                program = build_with_keys(device, "radix_scan", 4, SCANNED_DIGITS=_SCANNED_DIGITS)
                device.launch(program, "sort: find places", groups, (self._counts.block,), self._sizes(shift))
            teams = "radix_warps" if device.traits.compute_capability else "radix_teams"
            program = self._program("radix_move", teams, EACH=self._each, KEEPS_ORDER=self._keeps_order)
            self._move(program, "sort: move", shift, self._counts)

    def settle_ties(self, shift: int) -> bool:
        """Try to sort rows that are in order but for the bits below `shift`. This fails if too many keys tie."""
        failed, old = self._device.empty((1,), INT32), self.rows
        fill(self._device, failed, 0)
        self._move(self._program("radix_settle", EACH=_EACH), "sort: settle ties", shift, failed)
        if has_failed := _download(self._device, failed)[0]:
            self.rows, self._spare = old, self.rows
        return not has_failed

    def _count(self, shift: int) -> None:
        program = self._program("radix_count", EACH=_EACH)
        blocks = [each.block for each in (self.rows.values, self._counts, self._survey)]
        self._device.launch(program, "sort: count digits", self._groups, blocks, self._sizes(shift), self._ordering)

    def _move(self, program: Program, label: str, shift: int, other: Strided) -> None:
        old, new = self.rows, self._spare or _room_for(self._device, self._source, self._keeps_order)
        blocks = [each.block for each in (old.values, _order_of(old), other, new.values, _order_of(new))]
        self._device.launch(program, label, self._groups, blocks, self._sizes(shift), self._ordering)
        self.rows, self._spare = new, None if old.values is self._source else old

    def _program(self, name: str, *helpers: str, **defines: object) -> Program:
        return build_with_keys(self._device, name, self._source.dtype.itemsize, *helpers, **defines)

    def _sizes(self, shift: int) -> bytes:
        values = self.rows.values
        chunks = values.shape[-1], self._chunks, self._chunk_length
        return integers(values.offset, *chunks, shift, values is self._source, self._keeps_order, self._samples)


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
def build_with_keys(device: Device, name: str, width: int, *helpers: str, **defines: object) -> Program:
    """A kernel for values of `width` bytes. Those named radix_ and ranks_ have a file in common."""
    family = name.partition("_")[0]
    files = ["sort_keys", *[family] * (family in ("radix", "ranks")), *helpers, name]
    source = types.prelude() + types.defines(K=_key_type(width), **defines) + "".join(map(kernels.text, files))
    return device.build(name, source, device.traits.group_size)
