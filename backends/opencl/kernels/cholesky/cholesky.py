"""Cholesky factorisation: A = L L^H.

Each band of columns is brought up to date by one product with all earlier ones, from its diagonal down, which
is half the work of updating squares. Within a band the columns are halved until a kernel takes a narrow panel.
"""

from typing import NamedTuple

from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.kernels.dense.stacks import split_point
from clarray.backends.opencl.kernels.dense.triangles import conjugated
from clarray.backends.opencl.kernels.elementwise.maps import fill
from clarray.backends.opencl.kernels.gemm.gemm import run_product
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.tiling import spans
from clarray.ops.schedule import formula

_BANDS = 8
_TINY = 8


class _PanelKernel(NamedTuple):
    width: int
    share: int  # rows below the top square that a work-item or work-group takes
    group_size: int
    is_serial: bool


def factor_cholesky(device: Device, a: Strided, factor: Strided) -> None:
    """Set the stack `factor`, zeros and all, from the lower triangles of another stack, `a`.

    Where a matrix is not positive definite, its first such pivot is left on the diagonal, and what follows is junk.
    """
    matrices, n, _ = a.shape
    kernel = _panel_kernel(device, a.dtype, n)
    if n <= kernel.width:
        _factor_panel(device, kernel, a, factor)
        return
    fill(device, factor, 0)
    width = min(n, round_up(ceil_div(n, _BANDS), 2 * kernel.width))
    work = device.empty((matrices, n, width), a.dtype)
    for own in spans(range(n), width):
        top = own.start
        band, scratch = a.submatrix(top, n, top, own.stop), work.submatrix(top, n, 0, len(own))
        if top:
            _update(device, scratch, band, factor.submatrix(top, n, 0, top))
        _factor_band(device, kernel, scratch if top else band, scratch, factor.submatrix(top, n, top, own.stop))


def _update(device: Device, target: Strided, band: Strided, earlier: Strided) -> None:
    """Set `target` to the band less what L's `earlier` columns, in the same rows, account for."""
    right = conjugated(device, earlier.submatrix(0, band.shape[-1], 0, earlier.shape[-1])).transposed()
    subtract = formula.update("subtract", band.dtype)
    run_product(device, earlier, right, subtract, (band,), (target,), label="matmul, subtract")


def _factor_band(device: Device, kernel: _PanelKernel, band: Strided, scratch: Strided, factor: Strided) -> None:
    """Only `scratch`, which may be the band itself, and `factor` are written."""
    _, rows, columns = band.shape
    if columns <= kernel.width:
        _factor_panel(device, kernel, band, factor)
        return
    middle = split_point(columns, kernel.width)
    left, right = (0, rows, 0, middle), (middle, rows, middle, columns)
    _factor_band(device, kernel, band.submatrix(*left), scratch.submatrix(*left), factor.submatrix(*left))
    rest = scratch.submatrix(*right)
    _update(device, rest, band.submatrix(*right), factor.submatrix(middle, rows, 0, middle))
    _factor_band(device, kernel, rest, rest, factor.submatrix(*right))


def _panel_kernel(device: Device, dtype: DType, n: int) -> _PanelKernel:
    traits = device.traits
    if traits.is_cpu:
        return _PanelKernel(32, 256, 1, True)
    if n <= _TINY:
        return _PanelKernel(_TINY, 0, min(64, traits.group_size), True)
    if traits.group_size < 128:
        return _PanelKernel(_TINY, _TINY, traits.group_size, True)
    if n <= 32 or dtype.itemsize == 16 or traits.group_size < 256:
        return _PanelKernel(32, 32, 128, False)
    return _PanelKernel(64, 64, 256, False)


def _factor_panel(device: Device, kernel: _PanelKernel, panel: Strided, factor: Strided) -> None:
    matrices, rows, width = panel.shape
    shares = ceil_div(rows - width, kernel.share) if rows > width else 1
    count = matrices * shares
    sizes = integers(panel.offset, *panel.strides, factor.offset, *factor.strides, rows, width, shares, count)
    groups = ceil_div(count, kernel.group_size) if kernel.is_serial else count
    program = build(
        device, "cholesky_panel", ("sections", "cholesky_panel"), panel.dtype, kernel.group_size,
        WIDTH=kernel.width, SHARE=kernel.share, HEIGHT=kernel.width + kernel.share, IS_SERIAL=kernel.is_serial,
        LANES=4 * device.traits.vector_bytes // panel.dtype.itemsize if device.traits.is_cpu else 1,
    )  # fmt: skip
    at_once = watchdog.groups_at_once(device.traits, groups, 2 * panel.size * width)
    device.launch(program, "Cholesky panel", groups, (panel.block, factor.block), sizes, at_once=at_once)
