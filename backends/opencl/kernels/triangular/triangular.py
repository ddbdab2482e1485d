"""Triangular solves. Halving the triangle leaves nearly all the work to matrix products."""

from clarray.backends.opencl.kernels.dense import relay
from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.kernels.dense.stacks import split_point
from clarray.backends.opencl.kernels.gemm.gemm import subtract_product
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided

_FEW_COLUMNS = 8
_STEP = 8  # rows for each work-item of a GPU


def _largest_triangle(device: Device) -> int:
    return 64 if device.traits.is_cpu else min(128, _STEP * device.traits.group_size)


def solve_triangular(device: Device, t: Strided, x: Strided, lower: bool, unit: bool) -> None:
    """Overwrite the stack x with the solution of t x = x."""
    _, n, columns = x.shape
    largest = _largest_triangle(device)
    if n <= largest:
        _substitute(device, *_forwards(t, x, lower), unit)
        return
    if columns <= _FEW_COLUMNS and x.size <= relay.capacity(device, x.dtype):
        _substitute_in_relay(device, *_forwards(t, x, lower), unit)
        return
    middle = split_point(n, largest)
    first, second = ((0, middle), (middle, n))[:: 1 if lower else -1]
    solved, rest = x.submatrix(*first, 0, columns), x.submatrix(*second, 0, columns)
    solve_triangular(device, t.submatrix(*first, *first), solved, lower, unit)
    subtract_product(device, rest, t.submatrix(*second, *first), solved)
    solve_triangular(device, t.submatrix(*second, *second), rest, lower, unit)


def _forwards(t: Strided, x: Strided, lower: bool) -> tuple[Strided, Strided]:
    """The system with a lower triangle, which an upper one is when read backwards."""
    if lower:
        return t, x
    backwards = slice(None, None, -1)
    return t.at(slice(None), backwards, backwards), x.at(slice(None), backwards)


def _substitute_in_relay(device: Device, t: Strided, x: Strided, unit: bool) -> None:
    matrices, n, columns = x.shape
    program = build(device, "substitute_relay", (*relay.TEXTS, "substitute_relay"), x.dtype, 256)
    blocks = (t.block, x.block, relay.blank_board(device, x.size, x.dtype))
    sizes = integers(t.offset, *t.strides, x.offset, *x.strides, n, columns, matrices * columns, unit)
    device.launch(program, "triangular solve, few columns", matrices * columns * ceil_div(n, 32), blocks, sizes)


def substitution_shape(device: Device, x: Strided, largest: int) -> tuple[int, int, int]:
    """For `substitution.cl` and triangles up to `largest`: a work-group's size, its columns and its most rows."""
    (_, n, columns), size = x.shape, device.traits.group_size
    if device.traits.is_cpu:
        return size, 4 * device.traits.vector_bytes // x.dtype.itemsize if columns > 2 else 1, largest
    size, largest = (min(32, size), min(32, largest)) if n <= 32 else (size, largest)
    return size, size * _STEP // largest, largest


def _substitute(device: Device, t: Strided, x: Strided, unit: bool) -> None:
    matrices, n, columns = x.shape
    size, each, largest = substitution_shape(device, x, _largest_triangle(device))
    groups = ceil_div(columns, each)
    sizes = integers(t.offset, *t.strides, x.offset, *x.strides, n, columns, groups, unit)
    program = build(device, "substitute", ("substitution", "substitute"), x.dtype, size, EACH=each, LARGEST=largest)
    at_once = watchdog.groups_at_once(device.traits, matrices * groups, x.size * n)
    device.launch(program, "triangular solve", matrices * groups, (t.block, x.block), sizes, at_once=at_once)
