"""Triangular solves of any size: a band of the right-hand sides stays while the triangle passes by."""

import itertools
from collections.abc import Callable
from math import prod

from clarray.backends.opencl.kernels.dense.stacks import as_stack
from clarray.backends.opencl.kernels.elementwise.maps import copy, dense_copy
from clarray.backends.opencl.kernels.gemm.gemm import subtract_product
from clarray.backends.opencl.kernels.triangular.triangular import solve_triangular
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, Stream, fits_whole
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.sizes import format_bytes
from clarray.ops.ir.tiling import Box, spans
from clarray.ops.linalg.lu import TriangularSolve

_TILES_BESIDE_A_BAND = 8


def band_shape(device: Device, shape: Shape, dtype: DType, row_length: int = 0) -> Shape:
    """Blocks of a stack that hold whole columns: many small matrices, or a band of a large one.

    Beside each matrix of a block there must be room for one with `row_length` columns.
    """
    limits = device.memory.limits
    *stack, rows, columns = shape
    if (count := limits.tile_elements(dtype) // (rows * max(columns, row_length, 1))) > 0:
        return (*tiling.slab_shape(tuple(stack), count), rows, columns)
    spare = _TILES_BESIDE_A_BAND * limits.tile_elements(dtype) * dtype.itemsize
    room = min(limits.buffer, max(limits.device // 2, limits.device - spare))
    width = min(room // dtype.itemsize, MOST_ELEMENTS) // rows
    if width == 0:
        raise MemoryError(
            f"one column of {format_bytes(rows * dtype.itemsize)} must fit in a buffer and beside a few tiles: "
            "raise max_buffer or memory_limit"
        )
    edge = min(1 << (width.bit_length() - 1), 1 << (limits.tile_elements(dtype).bit_length() - 1) // 2)
    return (*(1 for _ in stack), rows, columns if width >= columns else width // edge * edge)


def band_storage(device: Device, shape: Shape, dtype: DType, band: Shape) -> TiledStorage:
    """Storage in which no tile straddles two bands."""
    limit = device.memory.limits.tile_elements(dtype)
    if band[-1] == shape[-1]:
        return TiledStorage(device, shape, dtype, tiling.grown(tiling.tile_shape(band, limit), shape, limit))
    return TiledStorage(device, shape, dtype, tiling.tile_shape((*band[:-1], band[-1] & -band[-1]), limit))


def band_parts(device: Device, source: Operand, box: Box) -> list[Box]:
    """Cut a box that may be much larger than a tile, from the top down."""
    shape = tiling.extents(box)
    block = blocked.choose_block(device, shape, [source], [(shape, source.dtype)])
    # Parts follow the source's grid, not the band's corner, so that no tile is loaded for two of them.
    sizes = map(min, block, source.tile_shape)
    grid = (spans(range(span.start // size * size, span.stop), size) for span, size in zip(box, sizes, strict=True))
    return [tiling.overlap(cell, box) for cell in itertools.product(*grid)]


def load_band(device: Device, source: Operand, box: Box, room: Strided | None = None) -> Strided:
    """A copy of this part, in `room` or in new scratch."""
    band = device.empty(tiling.extents(box), source.dtype) if room is None else room
    for part, values in Stream(device, source, band_parts(device, source, box)):
        copy(device, band.part(part, box), values)
        del values
    return band


def triangle_parts(device: Device, t: Operand, stack: Box, columns: range, lower: bool) -> list[Box]:
    """These columns of the triangle in the order of substitution: a square on the diagonal, then the rows after it."""
    limit, n = device.memory.limits.tile_elements(t.dtype) // prod(tiling.extents(stack)), t.shape[-2]
    edge = n if n * n <= limit else min(t.tile_shape[-1], 1 << limit.bit_length() // 2)
    height = max(edge, min(t.tile_shape[-2], limit // edge))
    boxes = []
    for own in spans(columns, edge)[:: 1 if lower else -1]:
        after = range(own.stop, n) if lower else range(own.start)
        rests = (tiling.overlap((rows,), (after,))[0] for rows in spans(range(n), height))
        boxes += [(*stack, rows, own) for rows in (own, *rests) if rows]
    return boxes


def substitute(device: Device, box: Box, part: Strided, x: Strided, lower: bool, unit: bool) -> None:
    """Apply one of `triangle_parts` to x."""
    (rows, own), width = box[-2:], x.shape[-1]
    t, solved = as_stack(device, part), x.submatrix(own.start, own.stop, 0, width)
    if rows == own:
        solve_triangular(device, t, solved, lower, unit)
    else:
        subtract_product(device, x.submatrix(rows.start, rows.stop, 0, width), t, solved)


def sweep(device: Device, t: Operand, stack: Box, x: Strided, columns: range, lower: bool, unit: bool) -> None:
    """Substitute with these columns of the triangle, and update all rows of x that come after them."""
    for box, part in Stream(device, t, triangle_parts(device, t, stack, columns, lower)):
        substitute(device, box, part, x, lower, unit)
        del part


def solve_in_bands(device: Device, b: Operand, solve: Callable[[Box, Strided], None], label: str) -> TiledStorage:
    """Copy each band of b, let `solve(stack, band)` overwrite it, and gather the results."""
    b = blocked.boxed(device, b)
    shape = band_shape(device, b.shape, b.dtype, row_length=b.shape[-2])
    output = band_storage(device, b.shape, b.dtype, shape)
    for box in blocked.each_block(b.shape, shape, label):
        band = load_band(device, b, box)
        solve(box[:-2], as_stack(device, band))
        output.write(box, band)
        del band
    return output


@implements(TriangularSolve)
def run_triangular_solve(device: Device, op: TriangularSolve, t: Operand, b: Operand) -> list[TiledStorage]:
    lower, unit = op.lower, op.unit
    if fits_whole(device, {t.storage, b.storage}, [(b.shape, b.dtype), *stack_copy(t)]):
        x = dense_copy(device, b.read())
        solve_triangular(device, as_stack(device, t.read()), as_stack(device, x), lower, unit)
        return [TiledStorage.adopt(device, x)]
    t = blocked.boxed(device, t)
    columns = range(t.shape[-1])
    return [solve_in_bands(device, b, lambda stack, x: sweep(device, t, stack, x, columns, lower, unit), op.name)]


def stack_copy(operand: Operand) -> list[tuple[Shape, DType]]:
    """What `as_stack` may have to copy."""
    return [(operand.shape, operand.dtype)] if len(operand.shape) > 3 else []
