"""Matrix products: in one launch, in parts of a long sum, or as a fused sum where a factor is a vector."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

from clarray.backends.opencl.kernels.elementwise.maps import run_map
from clarray.backends.opencl.kernels.gemm import gemm_complex, gemm_portable
from clarray.backends.opencl.kernels.gemm.gemm_choice import family_for, has_matrix_units
from clarray.backends.opencl.kernels.gemm.gemm_family import Family, Parameters
from clarray.backends.opencl.kernels.gemm.gemm_launch import launch_for
from clarray.backends.opencl.kernels.reduce.reductions import run_reduction
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula

__all__ = ["add_product", "has_matrix_units", "multiply", "multiply_with", "run_product", "subtract_product"]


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
    shape, dtype = results[0].shape, a.dtype
    if 1 in shape[-2:] and _suits_a_sum(device, shape, a.shape[-1]):
        terms, factors, axis = _multiply(dtype), _spread(a, b), len(shape)
    else:
        family, a, b = _as_taken(device, family_for(device, dtype), a, b)
        operands = (*loads, *results)
        launch = launch_for(device, family, a, b, body, operands)
        if launch.parts == 1:
            launch.run(device, label, a, b, operands, scalars)
            return
        terms, factors, axis = formula.leaf("load", dtype), [device.empty((launch.parts, *shape), dtype)], 0
        launch.run(device, label, a, b, factors)
    is_plain = len(body.terms) == 1
    product = results[0] if is_plain else device.empty(shape, dtype)
    sum_label = label if axis else "reduce partial results"
    run_reduction(device, terms, _add(dtype), factors[0].shape, factors, _with_axis(product, axis), label=sum_label)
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
    run_product(device, a, b, formula.update("subtract", c.dtype), (c,), (c,), (), "matmul, subtract")


def multiply_with(device: Device, family: Family, parameters: Parameters, c: Strided, a: Strided, b: Strided) -> None:
    """c = a @ b, by this kernel and no other."""
    if family.uses_matrix_units and c.dtype.kind == "c":
        a, b = gemm_complex.as_real(device, a, b)
    launch_for(device, family, a, b, formula.leaf("load", c.dtype), [c], parameters).run(device, "trial", a, b, [c])


def _suits_a_sum(device: Device, shape: Shape, terms: int) -> bool:
    """A fused sum reads memory better, but takes up to three kernels, which a small product does not repay."""
    if prod(shape[:-2]) > 1:
        return True
    return prod(shape) * terms > 1 << 16 if device.traits.is_cpu else terms > 512


def _as_taken(device: Device, family: Family, a: Strided, b: Strided) -> tuple[Family, Strided, Strided]:
    """The family that can take these factors, and the form in which it does."""
    if not family.uses_matrix_units or a.dtype.kind != "c":
        return family, a, b
    if gemm_complex.has_room(device, a, b):
        return family, *gemm_complex.as_real(device, a, b)
    return gemm_portable.FAMILY, a, b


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
