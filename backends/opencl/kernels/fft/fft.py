"""Fourier transforms of lines that lie on the device: one pass for short lines, and a few for long ones."""

import itertools
import struct
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Strides, division_magic
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.elementwise.maps import copy_launch
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch, Workspace
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.pool import Block, unpooled
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes, symbols
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.layout import Layout, dense
from clarray.ops.library.fft import PRIMES, Fft, balanced_factors, complex_type, roots_of_unity, small_factors

_LOCAL_BYTES = 32 << 10
_SECTOR_BYTES = 32  # a GPU that moves less at a time wastes its memory's bandwidth
_WORTH_OWN_PROGRAM = 1 << 22  # terms: a GPU then gains a third from sizes that are constants
_CPU_CAPACITY = 2048
_TERMS_PER_CPU_ITEM = 1 << 14


class _Pass(NamedTuple):
    length: int
    done: int  # the product of the lengths of earlier passes


class _Prepared(NamedTuple):
    kernel: BuiltKernel
    groups: int
    sizes: Callable[[int], bytes]  # for the offset of its input
    tables: Workspace


def launches(device: Device, empty: Empty, op: Fft, result: Strided, source: Strided) -> Iterator[Launch]:
    """For values that fit the device. `result` is dense."""
    return _launches(device, empty, op, source, lambda: result)


def transform_lines(device: Device, op: Fft, source: Strided) -> Strided:
    """A dense array with the transform. On the way it may hold two complex arrays of whole lines."""
    result = cache(partial(device.empty, op.result_shape(source.shape), op.result_type(source.dtype)))
    passes = _launches(device, device.empty, op, source, result)
    del source
    for launch in passes:
        launch.run(device)
        del launch
    return result()


def _launches(
    device: Device, empty: Empty, op: Fft, source: Strided, result: Callable[[], Strided]
) -> Iterator[Launch]:
    dtype = complex_type(source.dtype)
    longest = _longest_pass(device, dtype)
    while (passes := _prepare(device, op, source.dtype, *symbols.fixed(source[3:]), longest)) is None:
        target = empty(source.shape, source.dtype)
        yield copy_launch(device, target, source)
        source = target
    for number, (kernel, groups, sizes, tables) in enumerate(passes, 1):
        shape = (*source.shape[: op.axis], op.length, *source.shape[op.axis + 1 :])
        target = result() if number == len(passes) else empty(shape, dtype)
        geometry = groups, 0, symbols.apply(sizes, source.offset)
        yield Launch(kernel, geometry, tables, (source.block, target.block), (), op.name)
        source = target


@lru_cache(maxsize=1024)
def _prepare(
    device: Device, op: Fft, dtype: DType, shape: Shape, strides: Strides, longest: int
) -> tuple[_Prepared, ...] | None:
    """None if the axes before or after that of the transform cannot be walked as one."""
    outer, inner = prod(shape[: op.axis]), prod(shape[op.axis + 1 :])
    if (source := Layout(0, shape, strides).reshaped((outer, shape[op.axis], inner))) is None:
        return None
    passes = []
    for step in _passes(op.length, longest, _sector_lines(device, complex_type(dtype)), inner > 1):
        passes.append(_prepare_pass(device, op, step, dtype, source))
        dtype, source = complex_type(dtype), dense((outer, op.length, inner))
    return tuple(passes)


@lru_cache(maxsize=64)
def _capacity(device: Device, dtype: DType) -> int:
    """How many terms a work-group holds, or on a CPU how many vectors of terms: a power of two."""
    if device.traits.is_cpu:
        return _CPU_CAPACITY
    # Arguments may take some local memory too, so a device that has just 32 KB gets half of it.
    return _power_of_two_within(min(_LOCAL_BYTES, device.traits.local_memory - 1024) // dtype.itemsize)


def _power_of_two_within(count: int) -> int:
    return 1 << (count.bit_length() - 1)


def _longest_pass(device: Device, dtype: DType) -> int:
    return min(_capacity(device, dtype), device.memory.limits.scratch // (2 * dtype.itemsize))


def _sector_lines(device: Device, dtype: DType) -> int:
    return 1 if device.traits.is_cpu else _SECTOR_BYTES // dtype.itemsize


def _passes(length: int, longest: int, sector_lines: int, is_strided: bool) -> tuple[_Pass, ...]:
    """The fewest passes that fit. Where a line's terms are apart, a group needs several lines to fill sectors."""
    if length <= longest and not is_strided:
        return (_Pass(length, 1),)
    longest = max(longest // sector_lines, *PRIMES)
    splits = (balanced_factors(length, count) for count in itertools.count(1))
    lengths = next(split for split in splits if split[0] <= longest)
    return tuple(_Pass(each, prod(lengths[:index])) for index, each in enumerate(lengths))


def _radices(length: int) -> tuple[int, ...]:
    """Eights first: the first stage reads the input, and should have many loads under way."""
    factors = small_factors(length) or ()
    eights, twos = divmod(factors.count(2), 3)
    return (8,) * eights + tuple(prime for prime in reversed(factors) if prime > 2) + (1 << twos,) * bool(twos)


def _prepare_pass(device: Device, op: Fft, step: _Pass, source_type: DType, source: Layout) -> _Prepared:
    dtype, length = complex_type(source_type), step.length
    outer, present, inner = source.shape
    apart = op.length // length
    lines, is_last = outer * apart * inner, step.done == apart
    if device.traits.is_cpu:
        group_lines = _lanes(device, dtype) * ceil_div(_TERMS_PER_CPU_ITEM, length * _lanes(device, dtype))
    else:
        # No more lines than leave each compute unit a group, nor fewer than fill a sector.
        spread = max(lines // device.traits.compute_units, _sector_lines(device, dtype))
        group_lines = _power_of_two_within(min(_capacity(device, dtype) // length, device.traits.group_size, spread))
    reads_across = apart * inner > 1 or (outer > 1 and abs(source.strides[0]) < abs(source.strides[1]))
    writes_across = step.done * inner > 1
    sizes = partial(
        struct.pack,
        f"@2{dtypes.real_part(dtype).char}Q{'iIi' * 3}16i0Q",
        op.scale if is_last else 1, -1 if op.inverse else 1,
        _packed(_radices(length)),
        *(field for divisor in (inner, apart, step.done) for field in (divisor, *division_magic(divisor))),
        op.length, length, lines, _fine_bits(op.length),
        *source.strides,
        present, source_type.kind == "c", op.hermitian and step.done == 1,
        op.kept if is_last else op.length, is_last and op.hermitian,
        group_lines, reads_across, writes_across,
    )  # fmt: skip
    is_fixed = not device.traits.is_cpu and lines * length >= _WORTH_OWN_PROGRAM
    fixed = _fixed_sizes(length, group_lines, reads_across, writes_across) if is_fixed else ""
    program = _build(device, dtype, 8 if length.bit_count() == 1 else max(PRIMES), fixed)
    roots = partial(_roots, length, dtype)
    tables = roots, roots if is_last else partial(_turns, op.length, dtype)
    return _Prepared(BuiltKernel(program), ceil_div(lines, group_lines), sizes, tables)


def _packed(radices: tuple[int, ...]) -> int:
    return int.from_bytes(bytes(radices), "little")


def _fixed_sizes(length: int, group_lines: int, reads_across: bool, writes_across: bool) -> str:
    radices = _radices(length)
    sizes = {"length": length, "radices": _packed(radices), "group_lines": group_lines}
    sizes |= {"reads_across": reads_across, "writes_across": writes_across}
    return types.defines(
        FIX_SIZES=" ".join(f"s.{name} = {value:d};" for name, value in sizes.items()),
        STAGES=" ".join(f"NEXT_STAGE({radix})" for radix in radices),
    )


def _table(device: Device, dtype: DType, *parts: HostArray) -> Block:
    """Tables lie outside the budget, so only these two caches keep them: see docs/memory.md."""
    table = np.concatenate(parts).astype(dtype)
    return device.memory.allocate(table.nbytes) if device.is_rehearsal else unpooled(device.context, table)


@lru_cache(maxsize=32)  # of up to 96 KiB
def _roots(length: int, dtype: DType, device: Device) -> Block:
    places = np.arange(length).reshape(_radices(length)).T.ravel()
    twiddles, extent = [], length
    for radix in _radices(length):
        powers = np.outer(np.arange(1, radix), np.arange(extent // radix)).ravel()
        twiddles.append(roots_of_unity(powers * (length // extent), length))
        extent //= radix
    return _table(device, dtype, roots_of_unity(np.arange(length), length), places, *twiddles)


def _fine_bits(length: int) -> int:
    return length.bit_length() // 2


@lru_cache(maxsize=8)  # of 32 KiB for a million terms, and 1.5 MiB for the longest line
def _turns(length: int, dtype: DType, device: Device) -> Block:
    fine = 1 << _fine_bits(length)
    less_one = np.expm1(-2j * np.pi / length * np.arange(fine))
    return _table(device, dtype, less_one, roots_of_unity(np.arange(0, length, fine), length))


def _lanes(device: Device, dtype: DType) -> int:
    return device.traits.vector_bytes // dtypes.real_part(dtype).itemsize


def _build(device: Device, dtype: DType, most_radix: int, fixed: str) -> Program:
    part, is_cpu = dtypes.real_part(dtype), device.traits.is_cpu
    real, lanes = types.value_type(part), _lanes(device, dtype)
    names = types.defines(
        T=types.value_type(dtype),
        R=real,
        V=f"{real}{lanes}" if is_cpu else real,
        LANES=lanes,
        CAPACITY=_capacity(device, dtype),
        MOST_RADIX=most_radix,
        ROOT_HALF=types.literal(part.type(0.5**0.5), part),
    )
    text = kernels.text("fft") + kernels.text("fft_cpu" if is_cpu else "fft_gpu")
    return device.build("fft", types.prelude(dtype) + names + fixed + text, device.traits.group_size)
