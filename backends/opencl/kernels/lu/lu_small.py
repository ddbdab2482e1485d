"""LU and its solves for long stacks of tiny matrices: one launch each, with a matrix to a work-item."""

from math import prod

from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.kernels.lu import singularity
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import DType, Shape, is_double

_LARGEST_ORDER = 8
_FEWEST_MATRICES = 64  # each order is a program of its own, which a few matrices do not repay


def suits(shape: Shape) -> bool:
    return shape[-2] == shape[-1] <= _LARGEST_ORDER and prod(shape[:-2]) >= _FEWEST_MATRICES


def factor(device: Device, a: Strided, lu: Strided, pivots: Strided, is_regular: Strided) -> None:
    """Factor the stack `a` into the dense results of `LuFactor`."""
    matrices, n, _ = a.shape
    program = _build(device, a.dtype, n, True)
    sizes = integers(0, 0, 0, 0, a.offset, *a.strides, 0, 0, 0, matrices, n)
    groups = ceil_div(matrices, program.group_size)
    device.launch(program, "LU of small matrices", groups, (a.block, lu.block, pivots.block, is_regular.block), sizes)


def solve(device: Device, lu: Strided, pivots: Strided, b: Strided, x: Strided) -> None:
    """Solve for the stack `b` into dense `x`."""
    matrices, n, columns = b.shape
    program = _build(device, b.dtype, n, False)
    sizes = integers(lu.offset, *lu.strides, b.offset, *b.strides, pivots.offset, *pivots.strides, matrices, columns)
    groups = ceil_div(matrices * columns, program.group_size)
    device.launch(program, "solve of small matrices", groups, (lu.block, pivots.block, b.block, x.block), sizes)


def _build(device: Device, dtype: DType, n: int, factors: bool) -> Program:
    size = min(64, 1 << (device.traits.max_group.bit_length() - 1))
    if not factors:
        return build(device, "lu_small", ("lu_small",), dtype, size, N=n, FACTORS=False)
    texts, constants = ("lu_rounding", "singularity", "lu_small"), singularity.constants(dtype, n, sharers=1)
    return build(device, "lu_small", texts, dtype, size, N=n, FACTORS=True, IS_DOUBLE=is_double(dtype), **constants)
