"""The launches of a sparse product whose operands lie on the device."""

import struct
from functools import lru_cache
from math import prod
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Arguments, Signature, Strides, lane_strides
from clarray.backends.opencl.compiler.expressions import expression
from clarray.backends.opencl.compiler.source import formula_definitions, formula_functions
from clarray.backends.opencl.compiler.writer import function
from clarray.backends.opencl.kernels.elementwise.maps import copy_launch
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Launch
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import elementwise, symbols
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.library.sparse import FACTORS, WINDOW, SparseProduct
from clarray.ops.schedule.inlined import formula_of

_GROUP, _EACH = 128, 5  # on a GPU. Together they stage a window and a row of up to 128 entries in one batch
_CPU_WINDOWS, _CPU_SUMS = 32, 128  # for each work-item
_CHUNKED_ROW = 32  # as in sparse_vector_gpu.cl
_SPLIT_ROW = {1: 8 * WINDOW, 2: 2 * WINDOW}  # by rank: a longer row repays a launch for the pieces
_OPERATIONS_PER_TERM = 64
_SIZES = struct.Struct("q12i")


class _Prepared(NamedTuple):
    kernel: BuiltKernel
    geometry: bytes
    steps: tuple[tuple[int, int, tuple[int, ...]], ...]  # groups, how many at once, and the end of `Sizes`
    scratch: int  # elements


def launches(
    device: Device, empty: Empty, op: SparseProduct, result: Strided, *inputs: Strided, first_held: int | None = None
) -> list[Launch]:
    """For the call's arrays. With `first_held`, x is only a band of rows from that one on."""
    factors, operands, made = list(inputs[:FACTORS]), (*inputs[FACTORS:], result), []
    for place, factor in enumerate(factors):
        if factor.strides[-1] != 1:
            factors[place] = empty(factor.shape, factor.dtype)
            made.append(copy_launch(device, factors[place], factor))
    windows, _, indices, values, x = factors
    extents = symbols.fixed((result.shape, tuple([each.strides for each in operands]), windows.shape[0] - 1))
    kinds = indices.dtype, values.dtype, first_held is not None
    kernel, geometry, steps, room = _prepare(device, op, kinds, device.memory.limits.scratch, *extents)
    scratch = empty((room,), x.dtype) if room else result
    buffers = tuple([each.block for each in (*factors, scratch, *operands)])
    offsets = tuple([each.offset for each in operands])
    head = first_held or 0, x.shape[0], *[each.offset for each in factors], x.strides[0]
    for groups, at_once, rest in steps:
        sizes = symbols.apply(_SIZES.pack, *head, *rest)
        made.append(Launch(kernel, (groups, at_once, geometry, sizes), (), buffers, offsets, op.name))
    return made


@lru_cache(maxsize=1024)
def _prepare(
    device: Device,
    op: SparseProduct,
    kinds: tuple[DType, DType, bool],
    scratch_limit: int,
    shape: Shape,
    strides: tuple[Strides, ...],
    windows: int,
) -> _Prepared:
    body, row_bound = formula_of(op.terms), op.row_bound
    traits, rank, width = device.traits, len(shape), prod(shape[1:])
    signature = Signature(body, rank, rank - 1, lane_strides(strides, rank - 1), has_product=True)
    kernel, per_item = _build(device, signature, *kinds), ceil_div(_CPU_WINDOWS, width)
    splits = row_bound > _SPLIT_ROW[rank] and 2 * windows * width * body.terms[0].dtype.itemsize <= scratch_limit
    scratch = splits * windows * width
    if traits.is_cpu:
        groups = [ceil_div(windows, per_item)] * 2
        scratch += groups[0] * _CPU_SUMS
    elif rank == 1:
        groups = [windows] * 2
    else:
        groups = [ceil_div(lines * width, kernel.program.group_size) for lines in (shape[0], windows)]
    operations = windows * WINDOW * width * _OPERATIONS_PER_TERM + watchdog.operations_of(body, shape)
    steps = tuple(
        (
            groups[sums_pieces],
            watchdog.groups_at_once(traits, groups[sums_pieces], operations),
            (windows, per_item, splits, sums_pieces, row_bound >= _CHUNKED_ROW),
        )
        for sums_pieces in ((True, False) if splits else (False,))
    )
    return _Prepared(kernel, kernel.pack_geometry(shape, strides), steps, scratch)


@lru_cache(maxsize=256)
def _build(device: Device, signature: Signature, index: DType, entry: DType, is_band: bool) -> BuiltKernel:
    traits, arguments, dtype = device.traits, Arguments(signature), signature.formula.terms[0].dtype
    times, plus = (elementwise.loop(name, dtype, dtype) for name in ("multiply", "add"))
    names = types.defines(
        I=types.value_type(index),
        V=types.value_type(entry),
        T=types.value_type(dtype),
        WINDOW=WINDOW,
        EACH=_EACH,
        SUMS=_CPU_SUMS,
        IS_BAND=is_band,
        SERIAL_LOOP="ROLLED" if traits.is_cpu else '_Pragma("unroll 4")',
    )
    product = [f"const T a = {types.cast('value', entry, dtype)};", f"return {expression(times, ['a', 'b'])};"]
    template = "sparse_cpu" if traits.is_cpu else "sparse_vector_gpu" if signature.rank == 1 else "sparse_matrix_gpu"
    source = (
        formula_definitions([arguments], times, plus)
        + formula_functions(arguments, traits)
        + names
        + function("T times(const V value, const T b)", product)
        + function("T plus(const T a, const T b)", [f"return {expression(plus, ['a', 'b'])};"])
        + kernels.text("sparse")
        + kernels.text(template)
    )
    return BuiltKernel(device.build("sparse", source, min(traits.group_size, _GROUP)), arguments)
