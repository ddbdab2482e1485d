"""Matrix products: choosing a family of kernels, and splitting long sums."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from clarray.backends.errors import DeviceError
from clarray.backends.opencl import faults
from clarray.backends.opencl.codegen.arguments import Arguments, Signature, Strides, lane_strides
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch import gemm_cpu, gemm_family, gemm_nvidia, gemm_portable, spaces
from clarray.backends.opencl.launch.gemm_family import Factor, Family, Parameters, Problem, Variant
from clarray.backends.opencl.launch.maps import Prepared, dense_copy, run_map
from clarray.backends.opencl.launch.reductions import run_reduction
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.backends.opencl.programs import Program
from clarray.ops import dtypes, elementwise, formula
from clarray.ops.dtypes import DType, Shape
from clarray.ops.formula import Formula, Term

FAMILIES = (gemm_cpu.FAMILY, gemm_portable.FAMILY, gemm_nvidia.FAMILY)

_allows_matrix_units = ContextVar("allows_matrix_units", default=True)
_unbuildable: set[tuple[Device, DType, Parameters]] = set()  # or each new shape would wait for the compiler to fail


def run_product(
    device: Device,
    a: Strided,
    b: Strided,
    body: Formula,
    loads: Sequence[Load],
    results: Sequence[Strided],
    scalars: Sequence[Any] = (),
    label: str = "matmul",
) -> None:
    """Compute a formula whose first load is a @ b. The factors' leading axes are those of the results."""
    shape, k = results[0].shape, a.shape[-1]
    # A fused sum reads memory better, but takes up to three launches, which a short sum on a GPU does not repay.
    is_thin = min(shape[-2:]) == 1 and (device.traits.is_cpu or k > 512 or prod(shape[:-2]) > 1)
    splits = 1 if is_thin else _splits(device, shape, k, a.dtype)
    if splits == 1 and not is_thin:
        _launch(device, a, b, k, False, body, (*loads, *results), scalars, label)
        return
    is_plain = len(body.terms) == 1
    product = results[0] if is_plain else device.empty(shape, a.dtype)
    add = elementwise.loop("add", a.dtype, a.dtype)
    if is_thin:
        space = (*shape, k)
        factors = [a.at(..., None, slice(None)), b.transposed().at(..., None, slice(None), slice(None))]
        multiply = formula.single(elementwise.loop("multiply", a.dtype, a.dtype))
        spread = [factor.broadcast(space) for factor in factors]
        run_reduction(device, multiply, add, space, spread, product.at(..., None), label=label)
    else:
        span = round_up(ceil_div(k, splits), 32)
        parts = device.empty((ceil_div(k, span), *shape), a.dtype)
        count = parts.shape[0]
        a = a._replace(shape=(count, *a.shape[:-1], span), strides=(span * a.strides[-1], *a.strides))
        b = b._replace(shape=(count, *b.shape[:-2], span, shape[-1]), strides=(span * b.strides[-2], *b.strides))
        copy = formula.leaf("load", a.dtype)
        _launch(device, a, b, k, True, copy, (parts,), (), label)
        run_reduction(device, copy, add, parts.shape, [parts], product.at(None), label="reduce partial results")
    if not is_plain:
        run_map(device, body, (product, *loads), results, scalars, label)


def multiply(device: Device, c: Strided, a: Strided, b: Strided) -> None:
    """c = a @ b."""
    run_product(device, a, b, formula.leaf("load", c.dtype), (), (c,))


def add_product(device: Device, c: Strided, a: Strided, b: Strided) -> None:
    """c += a @ b."""
    run_product(device, a, b, formula.update("add", c.dtype), (c,), (c,))


def subtract_product(device: Device, c: Strided, a: Strided, b: Strided) -> None:
    """c -= a @ b."""
    run_product(device, a, b, formula.update("subtract", c.dtype), (c,), (c,), label="matmul, subtract")


def family_for(device: Device, dtype: DType) -> Family:
    """The kernels that usually multiply this inexact type."""
    return _family(device, has_matrix_units(device, dtypes.real_part(dtype)))


def _family(device: Device, matrix_units: bool) -> Family:
    if device.traits.is_cpu:
        return gemm_cpu.FAMILY
    return gemm_nvidia.FAMILY if matrix_units else gemm_portable.FAMILY


def multiply_with(device: Device, family: Family, parameters: Parameters, c: Strided, a: Strided, b: Strided) -> None:
    """c = a @ b, by this kernel and no other."""
    copy = formula.leaf("load", c.dtype)
    _launch(device, a, b, a.shape[-1], False, copy, (c,), (), "trial", family is gemm_nvidia.FAMILY, parameters)


def _splits(device: Device, shape: Shape, k: int, dtype: DType) -> int:
    """Into how many parts to cut the sum, where the result alone would leave the device idle."""
    if k < 2048:
        return 1
    edge, per_unit = (128, 1) if device.traits.is_cpu else (64, 4)
    tiles = prod(shape[:-2]) * ceil_div(shape[-2], edge) * ceil_div(shape[-1], edge)
    affordable = device.memory.limits.scratch // (prod(shape) * dtype.itemsize)
    return max(1, min(per_unit * device.traits.compute_units // tiles, k // 256, affordable))


class _Launch(NamedTuple):
    prepared: Prepared
    factors: tuple[tuple[int, ...], tuple[int, ...]]  # each `Factor` of gemm.cl, less its offset
    scratch_bytes: int


def _launch(
    device: Device,
    a: Strided,
    b: Strided,
    k: int,
    is_split: bool,
    body: Formula,
    operands: Sequence[Load],
    scalars: Sequence[Any],
    label: str,
    matrix_units: bool | None = None,
    parameters: Parameters = None,
) -> None:
    dtype = a.dtype
    if matrix_units is None:
        matrix_units = _suits_matrix_units(device, a, b) and not (is_split and dtype.kind == "c")
    if matrix_units and dtype.kind == "c":
        a, b, k = *_as_real(device, a, b), 2 * k
    prepared, (a_factor, b_factor), scratch_bytes = _prepare(
        device,
        body,
        dtype,
        (*operands[-1].shape, a.shape[-1]),
        tuple([operand.strides for operand in (*operands, a, b)]),
        (a.offset * a.dtype.itemsize % 16 == 0, b.offset * a.dtype.itemsize % 16 == 0),
        is_split,
        matrix_units,
        device.memory.limits.scratch,
        parameters,
    )
    product = integers(a.offset, *a_factor, b.offset, *b_factor, k, a.shape[-1], is_split)
    scratch = (device.empty((scratch_bytes,), dtypes.BOOL),) if scratch_bytes else ()
    Prepared(*prepared[:-1], (product, *prepared.sizes)).launch(device, label, operands, scalars, a, b, *scratch)


@lru_cache(maxsize=4096)
def _prepare(
    device: Device,
    body: Formula,
    dtype: DType,
    extents: Shape,
    strides: tuple[Strides, ...],
    starts_aligned: tuple[bool, bool],
    is_split: bool,
    matrix_units: bool,
    scratch_limit: int,
    parameters: Parameters,
) -> _Launch:
    *shape, k = extents
    *leading, rows, columns = spaces.axes_of(tuple(shape), strides)
    stack = spaces.collapsed(leading[is_split:], len(strides))
    if is_split:
        stack = [leading[0], *(axis for axis in stack if axis[0] > 1)]
    space, (*steps, a, b) = spaces.unzip([*stack, rows, columns])
    factors = ((a[-2], a[-1], *a[:-2]), (b[-1], b[-2], *b[:-2]))
    unit = 16 // dtypes.real_part(dtype).itemsize
    described = [
        Factor(outer, inner, aligned and all(step % unit == 0 for step in (max(outer, inner, key=abs), *rest)))
        for (outer, inner, *rest), aligned in zip(factors, starts_aligned, strict=True)
    ]
    each = spaces.elements_per_item(body)
    problem = Problem(dtype, prod(space[:-2]), rows[0], columns[0], k, described[0], described[1], each, scratch_limit)
    lane = len(space) - 1
    signature = Signature(body, len(space), lane, lane_strides(steps, lane), has_product=True)
    variant, program, arguments = _build(device, _family(device, matrix_units), signature, problem, parameters)
    sizes = (integers(*variant.sizes),) if variant.sizes else ()
    prepared = Prepared(program, arguments, variant.groups, arguments.pack_geometry(space, steps), sizes)
    return _Launch(prepared, factors, variant.scratch_bytes)


def _build(
    device: Device, family: Family, signature: Signature, problem: Problem, forced: Parameters
) -> tuple[Variant, Program, Arguments]:
    """With the forced parameters if there are any, else with the tuned ones if they build, else with the default."""
    traits = device.traits

    def build(parameters: Parameters) -> tuple[Variant, Program, Arguments]:
        variant = family.variant(traits, problem, parameters)
        return variant, *gemm_family.build(device, signature, variant.text, variant.group_size)

    if forced:
        return build(forced)
    size = family.size_of(traits, problem)
    default, tuned = family.candidates(traits, problem.dtype, size)[0], family.tuned(traits, problem.dtype, size)
    if tuned != default and (device, problem.dtype, tuned) not in _unbuildable:
        with suppress(DeviceError, cl.Error):
            return build(tuned)
        _unbuildable.add((device, problem.dtype, tuned))
    return build(default)


@contextmanager
def without_matrix_units() -> Iterator[None]:
    """Multiply with the portable kernel, so that it can be timed on any GPU."""
    token = _allows_matrix_units.set(False)
    try:
        yield
    finally:
        _allows_matrix_units.reset(token)


def _suits_matrix_units(device: Device, a: Strided, b: Strided) -> bool:
    if a.dtype.kind not in "fc" or not gemm_nvidia.is_candidate(device.traits) or not _allows_matrix_units.get():
        return False
    if a.dtype.kind == "c":
        extra = (2 * b.size + a.size * (a.strides[-1] != 1)) * a.dtype.itemsize
        if extra > device.memory.limits.scratch or 4 * max(a.block.allocation.size // a.dtype.itemsize, b.size) >> 31:
            return False
    return has_matrix_units(device, dtypes.real_part(a.dtype))


def _as_real(device: Device, a: Strided, b: Strided) -> tuple[Strided, Strided]:
    """Real factors whose product, read as complex, is a @ b: a as it lies, and b's rows each followed by i times it."""
    if a.strides[-1] != 1:
        a = dense_copy(device, a)
    *stack, k, n = b.shape
    pairs = device.empty((*stack, k, 2, n), b.dtype)
    run_map(device, _with_quarter_turn(b.dtype), [b], [pairs.at(..., row, slice(None)) for row in (0, 1)])
    b = pairs._replace(shape=(*stack, 2 * k, n), strides=(*pairs.strides[:-3], n, 1))
    real = dtypes.real_part(a.dtype)
    a, b = (
        Strided(
            z.block,
            real,
            2 * z.offset,
            (*z.shape[:-1], 2 * z.shape[-1]),
            (*(2 * s for s in z.strides[:-1]), 1),
        )
        for z in (a, b)
    )
    return a, b


@cache
def _with_quarter_turn(dtype: DType) -> Formula:
    turn = elementwise.Map("times i", lambda z: 1j * z, (dtype,), dtype, "times_i_{t}({0})")
    return formula.formula((Term("load", (), dtype), Term(turn, (0,), dtype)), (0, 1))


@cache
def has_matrix_units(device: Device, dtype: DType) -> bool:
    """Inline PTX and large local arrays are beyond what the driver promises, so try them first."""
    if not gemm_nvidia.is_candidate(device.traits):
        return False
    if device.is_rehearsal:
        return True
    a, b = np.random.default_rng(0).integers(-2000, 2000, (2, 8, 8)).astype(dtype)
    result = np.empty_like(a)
    try:
        product = device.empty(a.shape, dtype)
        factors = device.upload(a, dtype), device.upload(b / 1024, dtype)
        _launch(device, *factors, len(a), False, formula.leaf("load", dtype), (product,), (), "self-test", True)
        device.memory.transfers.download(product.block, result)
    except DeviceError:
        return False
    except cl.Error as error:
        if faults.is_out_of_memory(error):
            raise
        return False
    return bool(abs(result - a.astype(float) @ b / 1024).max() < 1e-2)
