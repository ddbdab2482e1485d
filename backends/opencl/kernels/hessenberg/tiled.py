"""The Hessenberg form of as many whole matrices at a time as fit, and eigenvectors in bands of columns."""

from math import isqrt, prod

from clarray.backends.opencl.kernels.dense.stacks import as_stack
from clarray.backends.opencl.kernels.dense.triangles import set_identity
from clarray.backends.opencl.kernels.elementwise.maps import dense_copy
from clarray.backends.opencl.kernels.gemm.gemm import subtract_product
from clarray.backends.opencl.kernels.hessenberg.reduction import WORK_ROWS, reduce_to_hessenberg
from clarray.backends.opencl.kernels.spectral.spectral_programs import build
from clarray.backends.opencl.kernels.triangular.tiled import band_shape, band_storage, load_band
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.tiling import Box, spans
from clarray.ops.linalg.hessenberg import Hessenberg, TriangularEigenvectors
from clarray.ops.linalg.spectral import DoesNotFit

_HEIGHT = 64  # rows that one launch solves for


@implements(Hessenberg)
def run_hessenberg(device: Device, op: Hessenberg, a: Operand) -> list[TiledStorage]:
    (*stack, n, _), limits = a.shape, device.memory.limits
    in_buffer, in_all = min(limits.buffer // a.dtype.itemsize, MOST_ELEMENTS), limits.device // 2 // a.dtype.itemsize
    count = min(in_buffer // (n * max(n, WORK_ROWS)), in_all // (n * (n + 2 * WORK_ROWS)))
    if not count:
        largest = min(isqrt(in_buffer), isqrt(in_all + WORK_ROWS**2) - WORK_ROWS)
        raise DoesNotFit(f"a matrix of order {n} and its workspace exceed half the budget, or max_buffer", largest)
    tau_shape = (*stack, n - 1)
    if count >= prod(stack) and fits_whole(device, [a.storage], [(a.shape, a.dtype)]):
        packed = dense_copy(device, a.read())
        tau = reduce_to_hessenberg(device, as_stack(device, packed))
        tau = tau._replace(shape=tau_shape, strides=c_strides(tau_shape))
        return [TiledStorage.adopt(device, packed), TiledStorage.adopt(device, tau)]
    a, tile = blocked.boxed(device, a), limits.tile_elements(a.dtype)
    outputs = [TiledStorage(device, shape, a.dtype, tiling.slab_shape(shape, tile)) for shape in (a.shape, tau_shape)]
    for part in blocked.each_block(tuple(stack), tiling.slab_shape(tuple(stack), count), op.name):
        packed = load_band(device, a, (*part, range(n), range(n)))
        tau, shape = reduce_to_hessenberg(device, as_stack(device, packed)), (*tiling.extents(part), n - 1)
        outputs[0].write((*part, range(n), range(n)), packed)
        outputs[1].write((*part, range(n - 1)), tau._replace(shape=shape, strides=c_strides(shape)))
        del packed, tau
    return outputs


@implements(TriangularEigenvectors)
def run_eigenvectors(device: Device, op: TriangularEigenvectors, t: Operand, w: Operand) -> list[TiledStorage]:
    if fits_whole(device, [t.storage, w.storage], [(t.shape, t.dtype)]):
        return [TiledStorage.adopt(device, _eigenvectors(device, t, w, tiling.whole(t.shape), _HEIGHT))]
    t, w, n = blocked.boxed(device, t), blocked.boxed(device, w), t.shape[-1]
    band = band_shape(device, t.shape, t.dtype)
    output = band_storage(device, t.shape, t.dtype, band)
    height = max(1, min(_HEIGHT, device.memory.limits.tile_elements(t.dtype) // prod(band[:-1])))
    for box in blocked.each_block(t.shape, band, op.name):
        output.write((*box[:-2], range(n), box[-1]), _eigenvectors(device, t, w, box, height))
    return [output]


def _eigenvectors(device: Device, t: Operand, w: Operand, box: Box, height: int) -> Strided:
    """This band of whole columns. From the bottom up, a block of rows is solved, and taken out of those above."""
    *stack, _, columns = box
    band = device.empty(tiling.extents(box), t.dtype)
    x, values = as_stack(device, band), as_stack(device, w.read((*stack, range(columns.stop))), core_rank=1)
    set_identity(device, x, -columns.start)
    size = min(device.traits.group_size, 64)
    program = build(device, ("shifted_substitute",), "shifted_substitute", t.dtype, size, HEIGHT=_HEIGHT)
    for rows in reversed(spans(range(columns.stop), height)):
        top, bottom, first = rows.start, rows.stop, max(rows.start - columns.start, 0)
        panel = as_stack(device, t.read((*stack, range(bottom), rows)))
        square, above = panel.submatrix(top, bottom, 0, len(rows)), panel.submatrix(0, top, 0, len(rows))
        sizes = integers(
            square.offset, *square.strides, values.offset, *values.strides, *x.shape, columns.start, top, bottom
        )
        groups = ceil_div(x.shape[0] * (len(columns) - first), size)
        device.launch(program, "eigenvectors of a triangle", groups, (panel.block, values.block, x.block), sizes)
        if top:
            solved = x.submatrix(top, bottom, first, len(columns))
            subtract_product(device, x.submatrix(0, top, first, len(columns)), above, solved)
        del panel, square, above
    return band
