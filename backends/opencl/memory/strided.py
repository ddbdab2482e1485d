"""A strided array in one device buffer: what kernels read and write."""

from math import prod
from typing import Any, NamedTuple

from clarray.backends.opencl.memory.pool import Block
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.tiling import Box


class Strided(NamedTuple):
    """Offset and strides count elements. While one exists, its block cannot be evicted."""

    block: Block
    dtype: DType
    offset: int
    shape: Shape
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def layout(self) -> Layout:
        return Layout(self.offset, self.shape, self.strides)

    def laid_out(self, layout: Layout) -> "Strided":
        return Strided(self.block, self.dtype, *layout)

    def at(self, *key: Any) -> "Strided":
        """A view by NumPy's basic indexing."""
        return self.laid_out(self.layout.indexed(key))

    def part(self, box: Box, within: Box | None = None) -> "Strided":
        """The view of `box`, where this array holds `within` (by default, everything)."""
        offset = self.offset
        for axis, (span, stride) in enumerate(zip(box, self.strides, strict=True)):
            offset += (span.start - (within[axis].start if within else 0)) * stride
        return Strided(self.block, self.dtype, offset, tuple(map(len, box)), self.strides)

    def submatrix(self, top: int, bottom: int, left: int, right: int) -> "Strided":
        """These rows and columns of every matrix in a stack."""
        offset = self.offset + top * self.strides[-2] + left * self.strides[-1]
        return Strided(self.block, self.dtype, offset, (*self.shape[:-2], bottom - top, right - left), self.strides)

    def transposed(self) -> "Strided":
        """Every matrix in a stack, transposed."""
        rank = len(self.shape)
        return self.laid_out(self.layout.transposed((*range(rank - 2), rank - 1, rank - 2)))

    def through(self, index_map: IndexMap, shape: Shape) -> "Strided":
        offset, strides = index_map.strided(self.strides)
        return Strided(self.block, self.dtype, self.offset + offset, shape, strides)

    def broadcast(self, shape: Shape) -> "Strided":
        return self.laid_out(self.layout.broadcast(shape))


class Positions(NamedTuple):
    """The counting numbers as an operand: each element's value is the address that it would have."""

    offset: int
    shape: Shape
    strides: tuple[int, ...]
    block: None = None


class Table(NamedTuple):
    """What a lookup reads. A roll's strides include the steps of its indices, as if those never wrapped."""

    block: Block
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    indexed: tuple[int, ...]  # the extent and then the stride of each axis that it has an index for


Load = Strided | Positions | Table
