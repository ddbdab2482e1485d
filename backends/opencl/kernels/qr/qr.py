"""Householder QR, stored as LAPACK does.

Factor the left columns, apply their reflectors to the others, and factor what is left of those.
Only narrow panels are left to kernels of their own.
"""

from clarray.backends.opencl.kernels.dense.stacks import split_point
from clarray.backends.opencl.kernels.qr.householder import apply_reflectors, block_width
from clarray.backends.opencl.kernels.qr.qr_panels import factor_panel, piece_kernel
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.tiling import spans


def factor_qr(device: Device, a: Strided, tau: Strided) -> None:
    """Overwrite the stack a (s, m, n) with R and, below it, the reflectors. Set tau (s, min(m, n))."""
    matrices, rows, columns = a.shape
    widest = piece_kernel(device, a.dtype, rows).width
    if columns <= widest:
        factor_panel(device, a, tau)
        return
    steps = min(rows, columns)
    for own in spans(range(steps), min(block_width(device), split_point(steps, widest))):
        block, factors = a.submatrix(own.start, rows, own.start, own.stop), tau.part((range(matrices), own))
        factor_qr(device, block, factors)
        apply_reflectors(device, block, factors, a.submatrix(own.start, rows, own.stop, columns), adjoint=True)
