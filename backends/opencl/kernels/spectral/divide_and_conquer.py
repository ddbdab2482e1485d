"""The values and vectors of real tridiagonal or upper bidiagonal matrices, by divide and conquer.

A matrix is halved again and again, down to single columns. Merging two solved halves means solving diag(d) + z z^T
for eigenvalues, or diag(d) with z as a row for singular values, and multiplying the halves' vectors by that problem's.
All merges of a level share their launches, so its blocks are padded with zeros to one size.

For singular values a block has one more column than rows, and the row after it joins it to the next block.
Its first right vector is then null, and its first left vector stands for that row. The whole gets a column of zeros.
"""

from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.gemm.gemm import multiply
from clarray.backends.opencl.kernels.spectral.spectral_programs import build
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import INT32
from clarray.ops.ir.indexmap import c_strides

_NUMBER_ROWS, _INDEX_ROWS, _SUMMARY_LENGTH = 7, 4, 4  # see merge.cl
_MOST_LEVELS = 32
_ALIGNMENT = 4
MOST_PADDING = 2 * _ALIGNMENT  # of the largest arrays' edges


def divide_and_conquer(device: Device, bands: Strided, is_hermitian: bool) -> list[Strided]:
    """For a stack of `Banded.bands`, views of rising eigenvalues and V, or of falling singular values, U and V."""
    n = bands.shape[1] // 2
    merges = _Merges(device, bands, is_hermitian)
    sides = [False] if is_hermitian else [True, False]  # whether each has the left vectors
    vectors: list[Strided] = []
    for level in reversed(range(len(merges.sizes) - 1)):
        merges.solve(level, vectors[-1] if vectors else None)
        if vectors:
            vectors = [_combine(device, vectors.pop(0), merges.vectors(level, is_left)) for is_left in sides]
        else:  # the vector of a single column is 1
            vectors = [_dense(merges.vectors(level, is_left), bands.shape[0] << level, 2, 2) for is_left in sides]
    values = _dense(merges.values, bands.shape[0], merges.sizes[0])
    order = slice(n) if is_hermitian else slice(n, 0, -1)
    return [values.at(..., order), *(each.at(..., slice(n), order) for each in vectors)]


def _dense(array: Strided, *shape: int) -> Strided:
    return array._replace(shape=shape, strides=c_strides(shape))


def _combine(device: Device, halves: Strided, merged: Strided) -> Strided:
    """Each half's vectors times its rows of `merged`, with each pair's products one above the other."""
    count, child, size = merged.shape
    result = device.empty(merged.shape, merged.dtype)
    multiply(device, result, halves, merged)
    return _dense(result, count // 2, 2 * child, size).submatrix(0, size, 0, size)


class _Merges:
    """Level 0 is the last merge, of each whole matrix. The blocks of a level are `sizes[level]` wide."""

    def __init__(self, device: Device, bands: Strided, is_hermitian: bool) -> None:
        self._device, self._bands, self._squares = device, bands, not is_hermitian
        self.sizes = [round_up(bands.shape[1] // 2 + self._squares, _ALIGNMENT)]
        while (size := self.sizes[-1]) > 1:
            self.sizes.append(round_up(ceil_div(size, 2), _ALIGNMENT) if size > _ALIGNMENT else size // 2)
        columns = bands.shape[0] << (len(self.sizes) - 1)  # no level has more than the lowest
        self.values = device.empty((columns,), bands.dtype)
        self._tables = (
            device.empty((columns, _NUMBER_ROWS), bands.dtype).block,
            device.empty((columns, _INDEX_ROWS), INT32).block,
            device.empty((columns // 2, _SUMMARY_LENGTH), INT32).block,
        )

    def solve(self, level: int, halves: Strided | None) -> None:
        """Find the roots. `halves` has the right vectors of the level below, unless its blocks are single columns."""
        (matrices, length), halves = self._bands.shape, halves or self.values
        children = self.sizes[1:] + [0] * (_MOST_LEVELS + 1 - len(self.sizes))
        arrays = (*self._tables, self._bands.block, self.values.block, halves.block)
        tree = integers(length // 2, level, halves.strides[0], *children)
        program = self._program("deflate", "deflate")
        self._device.launch(program, "deflation", matrices << level, arrays, self._sizes(level), tree)
        self._for_each_column("roots", level)
        self._for_each_column("weights", level)

    def vectors(self, level: int, is_left: bool) -> Strided:
        """For each half, its rows of the merge's vectors. This also sets `values`."""
        blocks, (size, child) = self._bands.shape[0] << level, self.sizes[level : level + 2]
        rows = self._device.empty((2 * blocks, size, child), self._bands.dtype)
        self._for_each_column("vectors", level, self.values.block, rows.block, is_left=is_left)
        return rows.transposed()

    def _for_each_column(self, stage: str, level: int, *results: Block, is_left: bool = False) -> None:
        size = self.sizes[level]
        groups = size * (self._bands.shape[0] << level)
        at_once = watchdog.groups_at_once(self._device.traits, groups, 200 * groups * size)
        program, sizes = self._program("secular", f"secular_{stage}"), self._sizes(level, is_left)
        self._device.launch(program, f"secular {stage}", groups, (*self._tables, *results), sizes, at_once=at_once)

    def _sizes(self, level: int, is_left: bool = False) -> bytes:
        return integers(*self.sizes[level : level + 2], self._squares, is_left)

    def _program(self, file: str, name: str) -> Program:
        size, rows = min(self._device.traits.group_size, 64), {"NUMBER_ROWS": _NUMBER_ROWS, "INDEX_ROWS": _INDEX_ROWS}
        return build(self._device, ("merge", file), name, self._bands.dtype, size, **rows)
