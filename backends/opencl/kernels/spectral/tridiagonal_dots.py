"""The kernels that multiply by a vector in each step of `tridiagonal.py`. A Hermitian matrix is read only in half."""

from collections.abc import Callable
from typing import NamedTuple

from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.spectral.spectral_programs import build
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.ops.ir.dtypes import DType

_ROWS_AT_ONCE = 4
_MOST_CPU_SHARES = 32


class DotsKernel(NamedTuple):
    program: Program
    division: Callable[
        [int, int], tuple[int, int, int]
    ]  # from `top` and `depth` of tridiagonal.cl: groups, shares, forms
    length: int  # of one matrix's dots


def dots_kernel(device: Device, dtype: DType, n: int, is_hermitian: bool) -> DotsKernel:
    if not is_hermitian:
        return _by_rows(device, dtype, n)
    return _by_cores(device, dtype, n) if device.traits.is_cpu else _by_tiles(device, dtype, n)


def _by_rows(device: Device, dtype: DType, n: int) -> DotsKernel:
    size = min(device.traits.group_size, 128)
    program = build(device, ("tridiagonal", "row_dots"), "row_dots", dtype, size, ROWS=_ROWS_AT_ONCE)
    return DotsKernel(program, lambda top, depth: (ceil_div(n - top + depth + 1, _ROWS_AT_ONCE), 1, 0), n)


def _by_cores(device: Device, dtype: DType, n: int) -> DotsKernel:
    program = build(device, ("tridiagonal", "triangle_dots_cpu"), "triangle_dots", dtype, 1, ROWS=_ROWS_AT_ONCE)
    cores = min(device.traits.compute_units, _MOST_CPU_SHARES)
    return DotsKernel(program, lambda top, depth: (cores, cores, cores), cores * (n + 1))


def _by_tiles(device: Device, dtype: DType, n: int) -> DotsKernel:
    side, span = 1 << (device.traits.group_size.bit_length() - 1) // 2, min(8, 64 // dtype.itemsize)
    program = build(device, ("tridiagonal", "triangle_dots_gpu"), "triangle_dots", dtype, side**2, SIDE=side, SPAN=span)

    def division(top: int, depth: int) -> tuple[int, int, int]:
        across = ceil_div(n, side * span) - top // (side * span)
        tiles = across * (across + 1) // 2
        return depth + 2 + tiles, across, tiles

    _, shares, forms = division(0, 0)
    return DotsKernel(program, division, shares * n + forms)
