"""A dataset as a file whose bytes are its elements in C order, so that tiles can lie in it as in any other."""

import weakref
from functools import partial
from math import prod
from typing import cast

import numpy as np

from clarray.backends.datasets.blocks import Blocks
from clarray.backends.support.file_arrays import FileArray, byte_strides
from clarray.backends.support.file_readers import Reader
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import HostArray, Shape
from clarray.ops.ir.tiling import Box

_watched: dict[int, weakref.ref[Blocks]] = {}


def still_read() -> list[Blocks]:
    """The datasets that arrays will read later."""
    return [blocks for reference in _watched.copy().values() if (blocks := reference()) is not None]


class DatasetReader(Reader):
    def __init__(self, blocks: Blocks, assume_unchanged: bool) -> None:
        self.blocks, self.name, self._assume_unchanged = blocks, blocks.dataset.name, assume_unchanged

    def read(self, offset: int, out: memoryview) -> None:
        values = np.frombuffer(out, self.blocks.dtype)
        start = offset // values.itemsize
        for box in tiling.flat_boxes(self.blocks.dataset.shape, range(start, start + values.size)):
            part, values = np.split(values, [tiling.volume(box)])
            self.blocks.read(box, part.reshape(tiling.extents(box)))

    def check(self) -> None:
        """Each read has checked itself."""

    def watched(self, span: range) -> Reader:
        blocks = self.blocks
        blocks.dataset.watch()
        if blocks.dataset.has_checksums and not self._assume_unchanged:
            blocks.read_all()
        _watched[id(blocks)] = weakref.ref(blocks, partial(_watched.pop, id(blocks)))
        return self


class DatasetArray(FileArray):
    """A part that is a box of the dataset, as tiles are, is read as one and not row by row."""

    is_slow = True

    @classmethod
    def of(cls, blocks: Blocks, assume_unchanged: bool) -> "DatasetArray":
        shape, dtype = blocks.dataset.shape, blocks.dtype
        return cls(DatasetReader(blocks, assume_unchanged), 0, shape, byte_strides(shape, dtype), dtype)

    @property
    def _blocks(self) -> Blocks:
        return cast(DatasetReader, self.reader).blocks

    def _as_box(self) -> Box | None:
        shape, rest = self._blocks.dataset.shape, self.offset
        moving = [(stride, extent) for stride, extent in zip(self.strides, self.shape, strict=True) if extent > 1]
        box = []
        for stride, extent in zip(byte_strides(shape, self.dtype), shape, strict=True):
            start, rest = divmod(rest, stride)
            length = moving.pop(0)[1] if moving and moving[0][0] == stride else 1
            if start + length > extent:
                return None
            box.append(range(start, start + length))
        return None if moving else tuple(box)

    def tile_shape(self, limit: int) -> Shape:
        """Whole blocks, in matrices that tend to squares; or parts of one block."""
        if self.shape != self._blocks.dataset.shape:
            return super().tile_shape(limit)
        tile = list(tiling.tile_shape(self._blocks.shape, limit))
        while axes := [axis for axis, extent in enumerate(self.shape) if tile[axis] < extent]:
            axis = min(axes, key=lambda each: (each < len(tile) - 2, tile[each]))
            larger = min(2 * tile[axis], self.shape[axis])
            if prod(tile) // tile[axis] * larger > limit:
                break
            tile[axis] = larger
        return tuple(tile)

    def read_ahead(self) -> None:
        if (box := self._as_box()) is not None:
            self._blocks.read_ahead(box)

    def read_into(self, out: HostArray) -> None:
        if self.size and (box := self._as_box()) is not None:
            self._blocks.read(box, out.reshape(tiling.extents(box)))  # only axes of extent 1 differ, so it is a view
        else:
            super().read_into(out)
