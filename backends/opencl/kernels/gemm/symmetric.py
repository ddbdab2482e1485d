"""A symmetric product of any size, from the blocks of its lower triangle."""

from clarray.backends.opencl.kernels.elementwise.maps import run_map
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.kernels.gemm.tiled import product_blocks
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand, fits_whole, prefetching
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import elementwise, tiling
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.tiling import Box
from clarray.ops.linalg.symmetric import Blocks, SymmetricProduct, lower_blocks
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula


@implements(SymmetricProduct)
def run_symmetric_product(device: Device, op: SymmetricProduct, a: Operand, b: Operand) -> list[TiledStorage]:
    (n, k), dtype = a.shape, a.dtype
    mirror = _mirror_formula(dtype, op.hermitian)
    if fits_whole(device, {a.storage, b.storage}, [((n, n), dtype)]):
        depth = k
    elif device.memory.limits.is_whole(n * n, dtype) and n <= device.memory.limits.tile_elements(dtype):
        # The result stays while the factors pass by once.
        a, b = blocked.boxed(device, a), blocked.boxed(device, b) if op.hermitian else b
        depth = 1 << ((device.memory.limits.tile_elements(dtype) // n).bit_length() - 1)
    else:
        return [_in_tiles(device, a, b, mirror, op.name)]
    result, cover = device.empty((n, n), dtype), lower_blocks(n)
    for _, inner in prefetching(device, blocked.each_block((n, k), (n, depth), op.name), a):
        left = a.read((range(n), inner))
        right = b.read((inner, range(n))) if op.hermitian else left.transposed()
        for blocks in cover:
            rows = _stacked(left.submatrix(blocks.top, blocks.top + blocks.rows, 0, len(inner)), blocks, 0)
            columns = _stacked(right.submatrix(0, len(inner), 0, blocks.columns), blocks, 1)
            (gemm.add_product if inner.start else gemm.multiply)(device, _blocks_of(result, blocks), rows, columns)
        del left, right, rows, columns
    for blocks in cover:
        if (below := blocks.below_diagonal).columns:
            run_map(device, mirror, [_blocks_of(result, below)], [_blocks_of(result.transposed(), below)], (), "mirror")
    return [TiledStorage.adopt(device, result)]


def _mirror_formula(dtype: DType, hermitian: bool) -> Formula:
    return formula.single(elementwise.loop("conjugate", dtype)) if hermitian else formula.leaf("load", dtype)


def _stacked(first: Strided, blocks: Blocks, *axes: int) -> Strided:
    """`first`, and its like for each further block, a step along `axes`."""
    stride = blocks.step * sum(first.strides[axis] for axis in axes)
    return first._replace(shape=(blocks.repeats, *first.shape), strides=(stride, *first.strides))


def _blocks_of(matrix: Strided, blocks: Blocks) -> Strided:
    return _stacked(matrix.submatrix(blocks.top, blocks.top + blocks.rows, 0, blocks.columns), blocks, 0, 1)


def _part(operand: Operand, box: Box) -> Operand:
    index_map = operand.index_map.between(box, tiling.whole(operand.storage.shape))
    return Operand(operand.storage, index_map, tiling.extents(box))


def _in_tiles(device: Device, a: Operand, b: Operand, mirror: Formula, label: str) -> TiledStorage:
    (n, k), dtype = a.shape, a.dtype
    a, b = blocked.boxed(device, a), blocked.boxed(device, b)
    result = TiledStorage(device, (n, n), dtype, tiling.tile_shape((n, n), device.memory.limits.tile_elements(dtype)))
    for blocks in lower_blocks(n):
        for left in (index * blocks.step for index in range(blocks.repeats)):
            top = left + blocks.top
            box = (range(top, top + blocks.rows), range(left, left + blocks.columns))
            factors = _part(a, (box[0], range(k))), _part(b, (range(k), box[1]))
            (product,) = product_blocks(device, *factors, formula.leaf("load", dtype), (), (), label)
            for _, local in product.cells():
                _place(device, result, tiling.inside(box, local), product.read(local), top, mirror)
    return result


def _place(device: Device, result: TiledStorage, box: Box, values: Strided, top: int, mirror: Formula) -> None:
    """Write part of a block, and the mirror image of its columns before `top`."""
    result.write(box, values)
    rows, columns = box[0], range(box[1].start, min(box[1].stop, top))
    if columns:
        image = device.empty((len(columns), len(rows)), values.dtype)
        run_map(device, mirror, [values.submatrix(0, len(rows), 0, len(columns)).transposed()], [image], (), "mirror")
        result.write((columns, rows), image)
