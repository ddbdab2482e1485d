"""Triangular solves. Halving the triangle leaves nearly all the work to matrix products."""

from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.gemm import subtract_product
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.launch.stacks import split_point
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.programs import Program
from clarray.ops.dtypes import DType


def _largest_triangle(device: Device) -> int:
    return 64 if device.traits.is_cpu else min(128, device.traits.group_size)


def solve_triangular(device: Device, t: Strided, x: Strided, lower: bool, unit: bool) -> None:
    """Overwrite the stack x with the solution of t x = x."""
    _, n, columns = x.shape
    largest = _largest_triangle(device)
    if n <= largest:
        _substitute(device, t, x, lower, unit)
        return
    middle = split_point(n, largest)
    first, second = ((0, middle), (middle, n))[:: 1 if lower else -1]
    solved, rest = x.submatrix(*first, 0, columns), x.submatrix(*second, 0, columns)
    solve_triangular(device, t.submatrix(*first, *first), solved, lower, unit)
    subtract_product(device, rest, t.submatrix(*second, *first), solved)
    solve_triangular(device, t.submatrix(*second, *second), rest, lower, unit)


def _substitute(device: Device, t: Strided, x: Strided, lower: bool, unit: bool) -> None:
    matrices, n, columns = x.shape
    if not lower:
        backwards = slice(None, None, -1)
        t, x = t.at(slice(None), backwards, backwards), x.at(slice(None), backwards)
    if device.traits.is_cpu:
        size, each = 1, 4 * device.traits.vector_bytes // x.dtype.itemsize if columns > 2 else 1
    else:
        largest = _largest_triangle(device)
        size, each = min(32, largest) if n <= 32 else largest, 4 if columns > 256 else 1
    groups = ceil_div(columns, each)
    sizes = integers(t.offset, *t.strides, x.offset, *x.strides, n, columns, groups, unit)
    device.launch(_build(device, x.dtype, size, each), "triangular solve", matrices * groups, (t.block, x.block), sizes)


@lru_cache(maxsize=64)
def _build(device: Device, dtype: DType, size: int, each: int) -> Program:
    source = types.algebra(dtype) + types.defines(EACH=each, LARGEST=_largest_triangle(device))
    return device.build("substitute", source + kernels.text("substitute"), size)
