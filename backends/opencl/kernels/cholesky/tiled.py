"""Cholesky factorisation of any size.

A matrix that does not fit is cut into square tiles. A square block of them stays on the device while the earlier
columns of L pass by (left-looking), so each tile of L is written once.
"""

from itertools import combinations_with_replacement
from math import isqrt, prod

from clarray.backends.opencl.kernels.cholesky.cholesky import factor_cholesky
from clarray.backends.opencl.kernels.dense.stacks import as_stack
from clarray.backends.opencl.kernels.dense.triangles import conjugated
from clarray.backends.opencl.kernels.elementwise.maps import copy, dense_copy, fill
from clarray.backends.opencl.kernels.gemm.gemm import subtract_product
from clarray.backends.opencl.kernels.triangular.tiled import stack_copy
from clarray.backends.opencl.kernels.triangular.triangular import solve_triangular
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import progress
from clarray.ops.ir import tiling
from clarray.ops.ir.tiling import Box, spans
from clarray.ops.linalg.cholesky import Cholesky

_PASSING_TILES = 4  # two factors, a conjugate, and one on its way


@implements(Cholesky)
def run_cholesky(device: Device, op: Cholesky, a: Operand) -> list[TiledStorage]:
    if fits_whole(device, [a.storage], [(a.shape, a.dtype), (a.shape, a.dtype), *stack_copy(a)]):
        whole = device.empty(a.shape, a.dtype)
        factor_cholesky(device, as_stack(device, a.read()), as_stack(device, whole))
        return [TiledStorage.adopt(device, whole)]
    a = blocked.boxed(device, a)
    limits, stack, n = device.memory.limits, a.shape[:-2], a.shape[-1]
    limit = limits.tile_elements(a.dtype)
    edge = n if n * n <= limit else 1 << (limit.bit_length() - 1) // 2
    tile = (*tiling.slab_shape(stack, limit // (n * n)), edge, edge)
    factor = TiledStorage(device, a.shape, a.dtype, tile)
    room = (limits.working_set - _PASSING_TILES * limits.tile) // (prod(tile) * a.dtype.itemsize)
    bands = spans(range(n), edge * isqrt(max(room, 1)))
    pairs = list(combinations_with_replacement(bands, 2))
    for slab in blocked.each_block(stack, tile[:-2], op.name):
        for columns, rows in progress.tracked(pairs, len(pairs), op.name):
            _factor_block(device, a, factor, slab, spans(rows, edge), spans(columns, edge))
    for _, box in factor.cells():
        if box[-2].start < box[-1].start:
            fill(device, factor.open(box), 0)
    return [factor]


def _factor_block(
    device: Device, a: Operand, factor: TiledStorage, slab: Box, row_spans: list[range], column_spans: list[range]
) -> None:
    def finished(rows: range, columns: range) -> Strided:
        return as_stack(device, factor.read((*slab, rows, columns)))

    def finish(rows: range, columns: range, rest: Strided) -> None:
        if rows == columns:
            factor_cholesky(device, rest, as_stack(device, factor.open((*slab, rows, columns))))
            return
        triangle = conjugated(device, finished(columns, columns))
        solve_triangular(device, triangle, rest.transposed(), lower=True, unit=False)
        copy(device, as_stack(device, factor.open((*slab, rows, columns))), rest)

    pending = {
        (rows, columns): as_stack(device, dense_copy(device, a.read((*slab, rows, columns))))
        for columns in column_spans
        for rows in row_spans
        if rows.start >= columns.start
    }
    for inner in spans(range(column_spans[-1].stop), factor.tile_shape[-1]):
        for rows in row_spans:
            if (rows, inner) in pending:
                finish(rows, inner, pending.pop((rows, inner)))
        for (rows, columns), rest in pending.items():
            right = conjugated(device, finished(columns, inner)).transposed()
            subtract_product(device, rest, finished(rows, inner), right)
