"""Householder reduction of stacks of square matrices to Hessenberg form.

The reflectors of a panel of columns multiply to I - W V^H. With Y = A W, the matrix has become

    (I - V W^H) (A - Y V^H).

A step works out only the next column of that, and needs one product of A with a vector. Matrix products
update the rest when the panel is full.
"""

from clarray.backends.opencl.kernels.dense.triangles import conjugated
from clarray.backends.opencl.kernels.elementwise.maps import copy
from clarray.backends.opencl.kernels.gemm.gemm import multiply, subtract_product
from clarray.backends.opencl.kernels.spectral.spectral_programs import build
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.tiling import spans

_DEPTH = 32  # reflectors in a panel
WORK_ROWS = 4 * _DEPTH  # see hessenberg.cl


def reduce_to_hessenberg(device: Device, a: Strided) -> Strided:
    """Overwrite the dense stack a with H and the reflectors, and return their tau."""
    (matrices, n, _), size = a.shape, device.traits.group_size
    taus, work = device.empty((matrices, n - 1), a.dtype), device.empty((matrices, WORK_ROWS, n), a.dtype)
    lanes, turns = min(size, 32), 16 if device.traits.is_cpu else 1
    reflector, dots = (
        build(device, ("hessenberg", name), name, a.dtype, size, DEPTH=_DEPTH, LANES=lanes, TURNS=turns)
        for name in ("hessenberg_reflector", "hessenberg_dots")
    )
    for columns in spans(range(n - 1), _DEPTH):
        top = columns.start + 1
        groups = ceil_div(n - top, turns * size // lanes)
        for depth in range(len(columns)):
            sizes = integers(n, top, depth, groups)
            device.launch(reflector, "next reflector", matrices, (a.block, work.block, taus.block), sizes)
            device.launch(dots, "matrix times reflector", matrices * groups, (a.block, work.block), sizes)
        _apply_panel(device, a, work, columns)
    return taus


def _apply_panel(device: Device, a: Strided, work: Strided, columns: range) -> None:
    n, top, stop = a.shape[-1], columns.start + 1, columns.stop
    v, w, y, finished = (work.submatrix(k, k + len(columns), 0, n).transposed() for k in range(0, WORK_ROWS, _DEPTH))
    v, w, finished = (each.submatrix(top, n, 0, len(columns)) for each in (v, w, finished))
    multiply(device, y.submatrix(0, top, 0, len(columns)), a.submatrix(0, top, top, n), w)
    subtract_product(device, a.submatrix(0, n, top, n), y, conjugated(device, v).transposed())
    rest, weights = a.submatrix(top, n, stop, n), y.transposed().submatrix(0, len(columns), stop, n)  # Y is spent
    multiply(device, weights, conjugated(device, w).transposed(), rest)
    subtract_product(device, rest, v, weights)
    copy(device, a.submatrix(top, n, columns.start, stop), finished)
