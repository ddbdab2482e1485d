"""One launch of a product kernel. All that depends only on shapes and strides is worked out once."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import NamedTuple

import pyopencl as cl

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler.arguments import Arguments, Signature, Strides, lane_strides
from clarray.backends.opencl.compiler.source import formula_source
from clarray.backends.opencl.kernels.gemm.gemm_family import Factor, Family, Parameters, Problem, Variant
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Empty, Geometry, Launch
from clarray.backends.opencl.launch import spaces, watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.backends.support.errors import DeviceError
from clarray.ops.ir import dtypes, symbols
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula

_unbuildable: set[tuple[Device, DType, Parameters]] = set()  # or each new shape would wait for the compiler to fail


class Prepared(NamedTuple):
    parts: int  # of the sum. Several are stored as a dense stack, and do not go through the formula
    kernel: BuiltKernel
    before: Geometry  # all that comes before the `Product` of gemm.cl
    product: struct.Struct  # that: each factor's offset, and the fields after it
    after_offsets: tuple[bytes, bytes]
    sizes: tuple[bytes, ...]
    scratch_bytes: int

    def on(self, empty: Empty, a: Strided, b: Strided, operands: Sequence[Load], label: str) -> Launch:
        _, kernel, before, product, (after_a, after_b), sizes, scratch_bytes = self
        buffers, offsets = [a.block, b.block], []
        if scratch_bytes:
            buffers.append(empty((scratch_bytes,), dtypes.BOOL).block)
        for operand in operands:
            offsets.append(operand.offset)
            if operand.block is not None:
                buffers.append(operand.block)
        factors = symbols.apply(product.pack, a.offset, after_a, b.offset, after_b)
        return Launch(kernel, (*before, factors, *sizes), (), tuple(buffers), tuple(offsets), label)


def prepared(
    device: Device,
    family: Family,
    a: Strided,
    b: Strided,
    body: Formula,
    operands: Sequence[Load],
    forced: Parameters = None,
) -> Prepared:
    """With `forced` parameters, the sum stays in one part."""
    strides = (*[operand.strides for operand in operands], a.strides, b.strides)
    phases = int(a.offset & 3), int(b.offset & 3)  # enough to tell which start at a multiple of 16 bytes
    scratch_limit = device.memory.limits.scratch
    return _prepare(device, family, body, operands[-1].shape, a.shape[-1], strides, phases, scratch_limit, forced)


@lru_cache(maxsize=8192)
def _prepare(
    device: Device,
    family: Family,
    body: Formula,
    shape: Shape,
    k: int,
    strides: tuple[Strides, ...],
    phases: tuple[int, int],
    scratch_limit: int,
    forced: Parameters,
) -> Prepared:
    dtype = body.terms[0].dtype
    *_, a, b = strides
    problem = _problem(dtype, shape, k, a, b, phases, scratch_limit)
    span = k if forced else _span(device, family, problem)
    is_split = span < k
    parts = ceil_div(k, span) if is_split else 1
    if is_split:
        body, shape = formula.leaf("load", dtype), (parts, *shape)
        strides = (c_strides(shape), (span * a[-1], *a), (span * b[-2], *b))
    space, (*steps, a, b) = spaces.unzip(_axes(shape, strides, is_split))
    lane = len(space) - 1
    signature = Signature(body, len(space), lane, lane_strides(steps, lane), has_product=True)
    each = _elements_per_item(body)
    problem = problem._replace(matrices=parts * problem.matrices, k=span, elements_per_item=each)
    variant, kernel = _build_best(device, family, signature, problem, forced)
    after_a, after_b = integers(a[-2], a[-1], *a[:-2]), integers(b[-1], b[-2], *b[:-2], k, span, is_split)
    at_once = watchdog.groups_at_once(device.traits, variant.groups, _operations(problem))
    return Prepared(
        parts,
        kernel,
        (variant.groups, at_once, kernel.pack_geometry(space, steps)),
        struct.Struct(f"i{len(after_a)}si{len(after_b)}s"),
        (after_a, after_b),
        (integers(*variant.sizes),) if variant.sizes else (),
        variant.scratch_bytes,
    )


def _problem(
    dtype: DType, shape: Shape, k: int, a: Strides, b: Strides, phases: tuple[int, int], scratch_limit: int
) -> Problem:
    *stack, m, n = shape
    scalar_bytes = dtypes.real_part(dtype).itemsize

    def factor(count: int, outer: int, inner: int, phase: int, strides: Strides) -> Factor:
        length, pitch = (k, outer) if abs(inner) < abs(outer) else (count, inner)
        steps = phase, length, pitch, *(stride for extent, stride in zip(stack, strides, strict=False) if extent > 1)
        return Factor(outer, inner, all(step * scalar_bytes % 16 == 0 for step in steps))

    scalars_across = n * dtype.itemsize // scalar_bytes
    factors = factor(m, a[-2], a[-1], phases[0], a), factor(scalars_across, b[-1], b[-2], phases[1], b)
    return Problem(dtype, prod(stack), m, n, k, *factors, 1, scratch_limit)


def _span(device: Device, family: Family, problem: Problem) -> int:
    """The length of a part of the sum. It is cut where the result alone would leave the device idle."""
    affordable = problem.scratch_limit // (problem.matrices * problem.m * problem.n * problem.dtype.itemsize)
    parts = min(family.parts(device.traits, problem), affordable)
    return problem.k if parts < 2 else min(problem.k, round_up(ceil_div(problem.k, parts), 32))


def _elements_per_item(body: Formula) -> int:
    """Many, so that their loads are under way together, but a long formula takes long to compile."""
    cost = sum(term.op.cost if isinstance(term.op, Map) else term.dtype.itemsize // 2 for term in body.terms)
    return next((each for each in (16, 8, 4, 2) if each * cost <= 256), 1)


def _operations(problem: Problem) -> int:
    dtype, matrices, m, n, k = problem[:5]
    return matrices * m * n * k * (2 if dtype.kind == "f" else 8)


def _axes(shape: Shape, strides: Sequence[Strides], is_split: bool) -> list[spaces.Axis]:
    """The parts of the sum if there are several, the stack in as few axes as can be, the rows and the columns."""
    *leading, rows, columns = spaces.axes_of(shape, strides)
    stack = spaces.collapsed(leading[is_split:], len(strides))
    if is_split:
        stack = [leading[0], *(axis for axis in stack if axis[0] > 1)]
    return [*stack, rows, columns]


def _build_best(
    device: Device, family: Family, signature: Signature, problem: Problem, forced: Parameters
) -> tuple[Variant, BuiltKernel]:
    """With the forced parameters if there are any, else with the tuned ones if they build, else with the default."""
    traits = device.traits

    def build(parameters: Parameters) -> tuple[Variant, BuiltKernel]:
        variant = family.variant(traits, problem, parameters)
        return variant, _build(device, signature, variant.text, variant.group_size)

    if forced:
        return build(forced)
    size = family.size_of(traits, problem)
    default, tuned = family.candidates(traits, problem.dtype, size)[0], family.tuned(traits, problem.dtype, size)
    if tuned != default and (device, problem.dtype, tuned) not in _unbuildable:
        with suppress(DeviceError, cl.Error):
            return build(tuned)
        _unbuildable.add((device, problem.dtype, tuned))
    return build(default)


@lru_cache(maxsize=1024)
def _build(device: Device, signature: Signature, text: str, group_size: int) -> BuiltKernel:
    arguments = Arguments(signature)
    source = formula_source(arguments, device.traits) + kernels.text("gemm") + text
    return BuiltKernel(device.build("gemm", source, group_size), arguments)
