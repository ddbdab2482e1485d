"""Householder QR of narrow panels of any height, with no exchange between work-groups.

Below its top square, a tall panel is cut into pieces, and each is factored alone: piece i is Q_i R_i. The top square
and the R_i under it make a short summary. Rotating the rows below the top square changes neither R nor tau, and only
rotates the reflectors. So the summary has the panel's own R and tau, and Q_i times its reflectors gives the panel's.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.scratch import reusable_scratch
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType

_TINY = 8


class PieceKernel(NamedTuple):
    """The largest piece that a kernel holds, and who holds it."""

    height: int
    width: int
    group_size: int
    is_serial: bool  # a work-item has a piece to itself


@lru_cache(maxsize=1024)
def piece_kernel(device: Device, dtype: DType, rows: int) -> PieceKernel:
    """The kernel that suits a panel of so many rows."""
    traits = device.traits
    if traits.group_size < 128:
        return PieceKernel(256, 16, 1, True) if traits.is_cpu else PieceKernel(32, _TINY, traits.group_size, True)
    if rows <= _TINY:
        return PieceKernel(_TINY, _TINY, 64, True)
    if rows <= 64:
        return PieceKernel(64, 32, 128, False)
    # Only NVIDIA's compiler is known to fit any kernel to a large work-group.
    size = 512 if traits.compute_capability and rows > 256 else traits.group_size
    if dtype.itemsize == 16:
        return PieceKernel(size // 2, 32 if size > 128 else 16, size, False)
    return PieceKernel(size, 32, size, False)


def factor_panel(device: Device, panel: Strided, tau: Strided) -> None:
    """Factor a stack (s, m, w) in place, and set tau (s, min(m, w)). The width is at most `piece_kernel`'s."""
    matrices, rows, width = panel.shape
    kernel = piece_kernel(device, panel.dtype, rows)
    program = _build(device, "qr_panel", panel.dtype, kernel)
    if rows <= kernel.height:
        sizes = integers(rows, width, 0, rows, 1, matrices, *_place(panel), *_tau_place(tau), *_place(panel))
        device.launch(program, "QR panel", _groups(kernel, matrices), (panel.block, tau.block, panel.block), sizes)
        return
    count = 1 + ceil_div(rows - width, kernel.height)
    pieces = (rows, width, width, kernel.height, count, matrices * count)
    taus = reusable_scratch(device, (matrices, count, width), panel.dtype)
    summary = reusable_scratch(device, (matrices, count * width, width), panel.dtype)
    groups = _groups(kernel, matrices * count)
    sizes = integers(*pieces, *_place(panel), *_place(taus), *_place(summary))
    device.launch(program, "QR panel", groups, (panel.block, taus.block, summary.block), sizes)
    factor_panel(device, summary, tau)
    sizes = integers(*pieces, *_place(panel), *_place(taus), *_place(summary), *_place(panel), width, 1, False)
    blocks = (panel.block, taus.block, summary.block, panel.block)
    device.launch(_build(device, "reflect", panel.dtype, kernel), "reflect", groups, blocks, sizes)


def reflect_short(device: Device, packed: Strided, tau: Strided, c: Strided, adjoint: bool) -> None:
    """`apply_reflectors` in one launch, for matrices no taller than `piece_kernel`'s pieces."""
    matrices, rows, columns = c.shape
    kernel = piece_kernel(device, c.dtype, rows)
    bands = ceil_div(columns, kernel.width)
    pieces = (rows, tau.shape[-1], 0, rows, 1, matrices)
    sizes = integers(*pieces, *_place(packed), *_tau_place(tau), *_place(c), *_place(c), columns, bands, adjoint)
    blocks = (packed.block, tau.block, c.block, c.block)
    program = _build(device, "reflect", c.dtype, kernel)
    device.launch(program, "reflect", _groups(kernel, matrices * bands), blocks, sizes)


def _place(stack: Strided) -> tuple[int, ...]:
    return stack.offset, *stack.strides


def _tau_place(tau: Strided) -> tuple[int, ...]:
    return tau.offset, tau.strides[0], 0, tau.strides[1]


def _groups(kernel: PieceKernel, pieces: int) -> int:
    return ceil_div(pieces, kernel.group_size) if kernel.is_serial else pieces


@lru_cache(maxsize=128)
def _build(device: Device, name: str, dtype: DType, kernel: PieceKernel) -> Program:
    real = dtypes.real_part(dtype)
    limits = np.finfo(real)
    constants = types.defines(
        HEIGHT=kernel.height,
        WIDTH=kernel.width,
        MAX_EXPONENT=limits.maxexp - 1,
        TOP_EXPONENT=limits.maxexp // 2 - 8,
        NEGLIGIBLE=types.literal(limits.smallest_normal / limits.eps * 2**10, real),
    )
    files = ("reflector", f"{name}_serial") if kernel.is_serial else ("reflector", "sections", f"{name}_group")
    return device.build(name, types.algebra(dtype) + constants + "".join(map(kernels.text, files)), kernel.group_size)
