"""Scans: total each chunk of a line, scan the totals, then scan the chunks with what came before them.

Sums of sums keep rounding small. The grouping depends only on shapes and the device, so results repeat.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.expressions import expression
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.elementwise.maps import copy, dense_copy
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.primitives import neutral_element
from clarray.ops.library.scan import is_associative, is_inexact_product

_CPU_SPAN = 256
_CPU_WIDTH = 64
_LEAST_GPU_SPAN = 32
_MOST_GPU_STEPS = 64
_MONOTONIC = (np.add, np.multiply, np.logaddexp, np.logaddexp2)  # for suitable terms, which rounding must not undo


class _Division(NamedTuple):
    """How a scan is spread over the device."""

    program: Program
    span: int
    width: int  # lines that are scanned together
    per_group: int  # sets of such lines in a work-group
    lines_first: bool  # lines lie closer together in memory than the elements of one


def run_scan(
    device: Device,
    combine: Map,
    source: Strided,
    result: Strided,
    keys: Strided | None,
    seed: Strided | None = None,
    has_powers: bool = False,
) -> None:
    """Scan the middle one of three axes. For integers, `result` may be `source`.

    `seed` is the result just before the first position. If it is given, `keys` starts with that position's.
    `has_powers` says that each element of `source` is followed by a power of two, as the totals of a product are.
    """
    outer, length, inner = source.shape
    division = _divide(device, combine, source, keys is not None)
    chunks, seeded = ceil_div(length, division.span), seed is not None
    own_keys = keys and keys.at(slice(int(seeded), None))
    carries, totals = seed, None
    if chunks > 1:
        carries = device.empty((outer, chunks, inner), source.dtype)
        totals = later = carries.at(..., slice(1, None), slice(None))
        needs_scan = seeded or chunks > 2
        with_powers = needs_scan and is_inexact_product(combine)
        if needs_scan:
            totals = device.empty((*later.shape, 1 + with_powers), source.dtype).at(..., 0)
        whole_chunks = source._replace(shape=(outer, (chunks - 1) * division.span, inner))
        _launch(device, division, (whole_chunks, totals, None, None), own_keys, True, False, has_powers, with_powers)
        if seed is not None:
            copy(device, carries.at(..., slice(1), slice(None)), seed)
        if needs_scan:
            ends = keys and keys.at(slice(0 if seeded else division.span - 1, None, division.span))
            run_scan(device, combine, totals, later, ends, seed, with_powers)
    _launch(device, division, (source, result, carries, totals), own_keys, False, seeded, has_powers, False)


def _launch(
    device: Device,
    division: _Division,
    given: tuple[Strided, Strided, Strided | None, Strided | None],
    keys: Strided | None,
    *flags: bool,
) -> None:
    """The arrays and flags are those of `Sizes` in scan.cl."""
    source = given[0]
    outer, length, inner = source.shape
    arrays, keys = [each or source for each in given], keys or source
    chunks = ceil_div(length, division.span)
    sizes = integers(
        *(n for array in arrays for n in (array.offset, *array.strides)), keys.offset, keys.strides[0],
        outer * inner, inner, length, division.span, chunks, division.width.bit_length() - 1, division.lines_first,
        *flags,
    )  # fmt: skip
    groups = ceil_div(ceil_div(outer * inner, division.width) * chunks, division.per_group)
    device.launch(division.program, "scan", groups, [array.block for array in (*arrays, keys)], sizes)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def _divide(device: Device, combine: Map, source: Strided, keyed: bool) -> _Division:
    traits, (outer, length, inner) = device.traits, source.shape
    lines, size = outer * inner, traits.group_size
    lines_first = lines > 1 and abs(source.strides[2 if inner > 1 else 0]) < abs(source.strides[1])
    associative = is_associative(combine)
    if traits.is_cpu or not associative:
        program = _build(device, "scan_serial", combine, keyed)
        span = _CPU_SPAN if associative else length
        return _Division(program, span, _CPU_WIDTH if traits.is_cpu else 1, size, lines_first)
    each = _elements_per_item(combine)
    width = size // min(size, _power_of_two(ceil_div(length, each)))
    if lines_first:
        width = min(size, max(width, min(_power_of_two(lines), 32)))
    step = size // width * each
    steps, sets = ceil_div(length, step), ceil_div(lines, width)
    # A second chunk costs another pass over the data, which only an idle device makes up for.
    chunks = 1 if steps <= 8 or sets >= 2 * traits.compute_units else ceil_div(16 * traits.compute_units, sets)
    span = step * max(min(ceil_div(steps, chunks), _MOST_GPU_STEPS), ceil_div(_LEAST_GPU_SPAN, step))
    return _Division(_build(device, "scan_gpu", combine, keyed), span, width, 1, lines_first)


def _elements_per_item(combine: Map) -> int:
    return 8 if combine.dtype.itemsize <= 8 else 4


def as_lines(device: Device, array: Strided, axis: int) -> Strided:
    """The array with one axis before `axis` and one after it: a view if that can be."""
    shape = (prod(array.shape[:axis]), array.shape[axis], prod(array.shape[axis + 1 :]))
    if (layout := array.layout.reshaped(shape)) is None:
        return as_lines(device, dense_copy(device, array), axis)
    return array.laid_out(layout)


def combining(combine: Map) -> str:
    """The start of a kernel's source: T, `combine`, and the `Part` in which a total is kept."""
    dtype = combine.dtype
    source = types.prelude(dtype) + types.helpers(dtype) * ("_{t}" in combine.code)
    source += (types.helpers(dtype, combine.library) if combine.library else "") + combine.source
    source += types.defines(
        T=types.value_type(dtype), ASSOCIATIVE=is_associative(combine), IS_PRODUCT=is_inexact_product(combine)
    )
    source += f"INLINE T combine(const T a, const T b) {{ return {expression(combine, ['a', 'b'])}; }}\n"
    if is_inexact_product(combine):
        smallest = np.finfo(dtype).smallest_normal
        source += types.defines(IS_COMPLEX=dtype.kind == "c", SMALLEST=types.literal(smallest, smallest.dtype))
        source += kernels.text("scan_product")
    return source + kernels.text("scan_parts")


@lru_cache(maxsize=256)
def _build(device: Device, name: str, combine: Map, keyed: bool) -> Program:
    settles = combine.ufunc in _MONOTONIC and combine.dtype.kind == "f" and not keyed
    source = combining(combine) + types.defines(
        KEYED=keyed, SETTLES=settles, WIDTH=_CPU_WIDTH if device.traits.is_cpu else 1, EACH=_elements_per_item(combine)
    )
    if settles:
        source += types.defines(NEUTRAL=types.literal(neutral_element(combine), combine.dtype))
    return device.build("scan", source + kernels.text("scan") + kernels.text(name), device.traits.group_size)
