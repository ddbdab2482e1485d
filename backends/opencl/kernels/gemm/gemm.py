"""Matrix products: in one launch, in parts of a long sum, or as a fused sum where a factor is a vector."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import Any

from clarray.backends.opencl.kernels.elementwise.maps import map_launch
from clarray.backends.opencl.kernels.gemm import (
    gemm_complex,
    gemm_cpu,
    gemm_emulated,
    gemm_narrow,
    gemm_nvidia,
    gemm_portable,
)
from clarray.backends.opencl.kernels.gemm.gemm_choice import family_for, has_matrix_units
from clarray.backends.opencl.kernels.gemm.gemm_family import Family, Parameters
from clarray.backends.opencl.kernels.gemm.gemm_launch import prepared
from clarray.backends.opencl.kernels.generated.launch import Empty, Launch
from clarray.backends.opencl.kernels.reduce import reductions
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula

__all__ = [
    "add_product",
    "has_matrix_units",
    "launches",
    "multiply",
    "multiply_with",
    "run_product",
    "subtract_product",
]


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
    for launch in launches(device, device.empty, a, b, body, loads, results, label):
        launch.run(device, scalars)


def launches(
    device: Device,
    empty: Empty,
    a: Strided,
    b: Strided,
    body: Formula,
    loads: Sequence[Load],
    results: Sequence[Strided],
    label: str,
) -> Iterator[Launch]:
    """The launches of `run_product`. Only the last overwrites anything that they read."""
    shape, dtype, is_plain = results[0].shape, a.dtype, len(body.terms) == 1
    is_direct = is_plain and results[0].strides[-1] == 1
    if scheme := gemm_emulated.scheme_for(device, a, b, results[0], is_direct):
        product = results[0] if is_direct else empty(shape, dtype)
        yield from gemm_emulated.launches(device, scheme, empty, a, b, product)
        if not is_direct:
            yield map_launch(device, body, (product, *loads), results, label)
        return
    if 1 in shape[-2:] and _suits_a_sum(device, shape, a.shape[-1]):
        terms, factors, axis = _multiply(dtype), _spread(a, b), len(shape)
    else:
        family = gemm_narrow.family_for(device.traits, a, b) or family_for(device, dtype)
        if _is_better_transposed(family, a, b):
            turned = list(map(_transposed, loads)), list(map(_transposed, results))
            yield from launches(device, empty, b.transposed(), a.transposed(), body, *turned, label)
            return
        if family.uses_matrix_units and dtype.kind == "c":
            if gemm_complex.has_room(device, a, b):
                a, b = yield from gemm_complex.as_real(device, empty, a, b)
            else:
                family = gemm_portable.FAMILY
        operands = (*loads, *results)
        launch = prepared(device, family, a, b, body, operands)
        if launch.parts == 1:
            yield launch.on(empty, a, b, operands, label)
            return
        terms, factors, axis = formula.leaf("load", dtype), [empty((launch.parts, *shape), dtype)], 0
        yield launch.on(empty, a, b, factors, label)
    product = results[0] if is_plain else empty(shape, dtype)
    sum_label, total = label if axis else "reduce partial results", _with_axis(product, axis)
    yield from reductions.launches(device, empty, terms, _add(dtype), factors[0].shape, factors, total, sum_label)
    if not is_plain:
        yield map_launch(device, body, (product, *loads), results, label)


def multiply(device: Device, c: Strided, a: Strided, b: Strided) -> None:
    """c = a @ b."""
    run_product(device, a, b, formula.leaf("load", c.dtype), (), (c,))


def add_product(device: Device, c: Strided, a: Strided, b: Strided) -> None:
    """c += a @ b."""
    run_product(device, a, b, formula.update("add", c.dtype), (c,), (c,))


def subtract_product(device: Device, c: Strided, a: Strided, b: Strided) -> None:
    """c -= a @ b."""
    run_product(device, a, b, formula.update("subtract", c.dtype), (c,), (c,), (), "matmul, subtract")


def multiply_with(device: Device, family: Family, parameters: Parameters, c: Strided, a: Strided, b: Strided) -> None:
    """c = a @ b, by this kernel and no other."""

    def trial(a: Strided, b: Strided) -> Iterator[Launch]:
        if family.uses_matrix_units and c.dtype.kind == "c":
            a, b = yield from gemm_complex.as_real(device, device.empty, a, b)
        launch = prepared(device, family, a, b, formula.leaf("load", c.dtype), [c], parameters)
        yield launch.on(device.empty, a, b, [c], "trial")

    for launch in trial(a, b):
        launch.run(device)


def _suits_a_sum(device: Device, shape: Shape, terms: int) -> bool:
    """A fused sum reads memory better, but takes up to three kernels, which a small product does not repay."""
    if prod(shape[:-2]) > 1:
        return True
    return prod(shape) * terms > 1 << 16 if device.traits.is_cpu else terms > 512


def _is_better_transposed(family: Family, a: Strided, b: Strided) -> bool:
    """For a flat product, such as a small batch times a layer's weights."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    if family is gemm_cpu.FAMILY:  # which packs B slowly if its columns are contiguous
        return m <= 16 and n >= 256 and k >= 64 and b.strides[-2] == 1
    # Hopper's tiles have 64 rows or more, but as few as 32 columns.
    return family is gemm_nvidia.HOPPER and a.dtype.kind == "f" and m <= 32 and n >= 256 and k >= 1024


def _transposed(array: Any) -> Any:
    *stack, m, n = array.shape
    *outer, down, across = array.strides
    return array._replace(shape=(*stack, n, m), strides=(*outer, across, down))


def _spread(a: Strided, b: Strided) -> list[Strided]:
    """Both factors over the result's axes and then the summed one."""
    space = (*a.shape[:-1], b.shape[-1], a.shape[-1])
    return [
        Strided(a.block, a.dtype, a.offset, space, (*a.strides[:-1], 0, a.strides[-1])),
        Strided(b.block, b.dtype, b.offset, space, (*b.strides[:-2], 0, b.strides[-1], b.strides[-2])),
    ]


def _with_axis(array: Strided, axis: int) -> Strided:
    block, dtype, offset, shape, strides = array
    return Strided(block, dtype, offset, (*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))


@cache
def _multiply(dtype: DType) -> Formula:
    return formula.single(elementwise.loop("multiply", dtype, dtype))


@cache
def _add(dtype: DType) -> Map:
    return elementwise.loop("add", dtype, dtype)
