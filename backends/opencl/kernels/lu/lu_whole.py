"""LU and its solves for matrices that one work-group can hold: one launch each."""

from functools import lru_cache
from math import prod

from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.dense import relay
from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.kernels.lu import singularity
from clarray.backends.opencl.kernels.triangular.triangular import substitution_shape
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import DType, Shape, is_double
from clarray.ops.linalg.singularity import COLUMNS

_LARGEST = 128
_GROUP_SIZES = {16: 32, 32: 64, 64: 256, _LARGEST: 512}  # by the largest order that a GPU's kernel takes
_ITEM_BYTES, _GROUP_BYTES = 512, 128 << 10  # of the matrix, that registers can hold


def _order_and_size(device: Device, n: int) -> tuple[int, int]:
    if device.traits.is_cpu:
        return _LARGEST, 1
    order = next(order for order in _GROUP_SIZES if n <= order)
    # Only NVIDIA's compiler is known to fit any kernel to a large work-group.
    most = device.traits.max_group if device.traits.compute_capability else device.traits.group_size
    return order, min(_GROUP_SIZES[order], 1 << (most.bit_length() - 1))


def can_factor(device: Device, shape: Shape, dtype: DType) -> bool:
    if not shape[-2] == shape[-1] <= _LARGEST:
        return False
    order, size = _order_and_size(device, shape[-1])
    # The largest group fills a compute unit, so a long stack takes many rounds. The relay's panels are then faster.
    if order == _LARGEST and prod(shape[:-2]) > 2 * device.traits.compute_units and relay.capacity(device, dtype):
        return False
    room = min(size * _ITEM_BYTES, _GROUP_BYTES)
    return device.traits.is_cpu or (order <= size and order * order * dtype.itemsize <= room)


def factor(device: Device, a: Strided, lu: Strided, pivots: Strided, is_regular: Strided) -> None:
    """Factor the stack `a` into the dense results of `LuFactor`."""
    matrices, n, _ = a.shape
    program = _factoring(device, a.dtype, *_order_and_size(device, n))
    sizes = integers(a.offset, *a.strides, 0, n * n, n, 1, n, min(n, COLUMNS))
    blocks = (a.block, lu.block, pivots.block, is_regular.block)
    at_once = watchdog.groups_at_once(device.traits, matrices, a.size * n)
    device.launch(program, "LU", matrices, blocks, sizes, at_once=at_once)


@lru_cache(maxsize=64)
def _factoring(device: Device, dtype: DType, order: int, size: int) -> Program:
    texts: tuple[str, ...] = ("lu_rounding", "pivot_rank", *singularity.TEXTS)
    constants = singularity.constants(dtype, min(order, COLUMNS), size)
    if device.traits.is_cpu:
        texts += ("lu_whole_serial",)
    else:
        texts += ("row_sections", "lu_whole_group")
        constants |= {"SECTIONS": size // order, "EACH": order * order // size}
    return build(device, "lu_whole", texts, dtype, size, ORDER=order, IS_DOUBLE=is_double(dtype), **constants)


def can_solve(device: Device, shape: Shape) -> bool:
    return shape[-1] <= _LARGEST and (device.traits.is_cpu or device.traits.group_size >= 32)


def solve(device: Device, lu: Strided, pivots: Strided, b: Strided, x: Strided) -> None:
    """Solve for the stack `b` into dense `x`."""
    matrices, n, columns = b.shape
    size, each, largest = substitution_shape(device, b, _LARGEST)
    groups = ceil_div(columns, each)
    program = build(device, "lu_solve", ("substitution", "lu_solve"), b.dtype, size, EACH=each, LARGEST=largest)
    sizes = integers(lu.offset, *lu.strides, b.offset, *b.strides, pivots.offset, *pivots.strides, n, columns, groups)
    blocks = (lu.block, pivots.block, b.block, x.block)
    at_once = watchdog.groups_at_once(device.traits, matrices * groups, 2 * b.size * n)
    device.launch(program, "LU solve", matrices * groups, blocks, sizes, at_once=at_once)
