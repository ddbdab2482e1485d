"""LU with partial pivoting: P A = L U.

Halve the columns. Factor the left half, solve for the top of the right half, subtract their product
from the rest, and factor that. Only narrow panels are left to a kernel of their own.
"""

from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.gemm import subtract_product
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.launch.stacks import split_point
from clarray.backends.opencl.launch.triangular import solve_triangular
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.programs import Program
from clarray.ops.dtypes import DType

PANEL_WIDTH = 16
_CPU_ROWS_AT_ONCE = 16


def factor_columns(device: Device, a: Strided, pivots: Strided, diagonal: int = 0) -> None:
    """Factor a stack of tall blocks in place.

    The blocks are columns of larger matrices, whose diagonal they meet in row `diagonal`. Rows above
    that are left alone. `pivots` has an entry for each row, of which those from `diagonal` on are set.
    """
    _, rows, columns = a.shape
    width = PANEL_WIDTH
    while width > 1 and a.shape[0] * _pitch(device, rows) * width * a.dtype.itemsize > device.memory.limits.scratch:
        width //= 2
    _factor(device, a, pivots, diagonal, range(columns), width)


def _factor(device: Device, a: Strided, pivots: Strided, diagonal: int, own: range, width: int) -> None:
    _, rows, columns = a.shape
    left, right, top = own.start, own.stop, diagonal + own.start
    if len(own) <= width:
        _factor_panel(device, a.submatrix(top, rows, left, right), pivots, top)
        if len(own) < columns:
            exchange_rows(device, a, pivots, range(top, diagonal + right), skip=own)
        return
    middle = left + split_point(len(own), width)
    below = diagonal + middle
    _factor(device, a, pivots, diagonal, range(left, middle), width)
    upper = a.submatrix(top, below, middle, right)
    solve_triangular(device, a.submatrix(top, below, left, middle), upper, lower=True, unit=True)
    subtract_product(device, a.submatrix(below, rows, middle, right), a.submatrix(below, rows, left, middle), upper)
    _factor(device, a, pivots, diagonal, range(middle, right), width)


def exchange_rows(device: Device, a: Strided, pivots: Strided, steps: range, skip: range = range(0)) -> None:
    """Apply these steps of `pivots` to a stack's rows, in all columns but `skip`."""
    matrices, _, columns = a.shape
    each, size = (256, 1) if device.traits.is_cpu else (1, min(64, device.traits.group_size))
    items = ceil_div(columns, each)
    sizes = integers(
        a.offset, *a.strides, pivots.offset, *pivots.strides,
        matrices, columns, items, steps.start, steps.stop, skip.start, skip.stop,
    )  # fmt: skip
    program = _build(device, "exchange_rows", a.dtype, size, each)
    device.launch(program, "exchange rows", ceil_div(matrices * items, size), (a.block, pivots.block), sizes)


def _pitch(device: Device, rows: int) -> int:
    return round_up(rows, 8) + _CPU_ROWS_AT_ONCE if device.traits.is_cpu else rows


def _factor_panel(device: Device, panel: Strided, pivots: Strided, first_row: int) -> None:
    matrices, rows, width = panel.shape
    traits = device.traits
    if traits.is_cpu:
        size, each = 1, _CPU_ROWS_AT_ONCE
    else:
        # Only NVIDIA's compiler is known to fit any kernel to the largest work-group.
        size, each = min(32, traits.group_size) if rows <= 128 else traits.group_size, 4
        size = 1024 if traits.compute_capability and rows > 1024 else size
    pitch = _pitch(device, rows)
    work = device.empty((matrices, width, pitch), panel.dtype)
    sizes = integers(
        panel.offset,
        *panel.strides,
        rows,
        width,
        pitch,
        pivots.offset + first_row,
        pivots.strides[0],
        first_row,
    )
    program = _build(device, "lu_panel", panel.dtype, size, each)
    device.launch(program, "LU panel", matrices, (panel.block, pivots.block, work.block), sizes)


@lru_cache(maxsize=64)
def _build(device: Device, name: str, dtype: DType, size: int, each: int) -> Program:
    return device.build(
        name, types.algebra(dtype) + types.defines(EACH=each, WIDTH=PANEL_WIDTH) + kernels.text(name), size
    )
