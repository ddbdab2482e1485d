"""Arrays that stay in the user's file until a part is needed."""

import mmap
from dataclasses import dataclass, replace
from math import prod
from types import SimpleNamespace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from clarray.backends.support.file_readers import Mapping, Reader, UncheckedFile
from clarray.backends.support.finalizers import Finalizer
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.indexmap import IndexMap, c_strides
from clarray.ops.ir.node import Node
from clarray.ops.ir.structure import facts_of

_PIECE_BYTES = 1 << 20  # what is read before it is put in order: it stays in the cache
_GAP_BYTES = 8 << 10  # reading over a gap of this size costs no more than another call
_PAGE_BYTES = 4 << 10

SHARED_MODES = ("r+", "w+")  # of maps whose writes reach the file

_taken: dict[object, int] = {}  # the sizes of live values that were copied or computed early, to be free of a file


@dataclass(frozen=True)
class FileArray:
    """Laid out like a NumPy array, with a file for its memory. It has the methods that transfers use."""

    reader: Reader
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType
    flags: ClassVar[Any] = SimpleNamespace(writeable=False)
    is_slow: ClassVar[bool] = False  # whether it is worth cutting into tiles even if the device has room for all

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def span(self) -> range:
        """The bytes from the first element to the last."""
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        below, above = sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches)
        return range(self.offset + below, self.offset + above + self.dtype.itemsize)

    def __getitem__(self, index: tuple[Any, ...]) -> Self:
        """For a slice of each axis."""
        kept = [range(extent)[part] for extent, part in zip(self.shape, index, strict=False)]
        offset = self.offset + sum(each.start * stride for each, stride in zip(kept, self.strides, strict=True))
        strides = tuple(each.step * stride for each, stride in zip(kept, self.strides, strict=True))
        return type(self)(self.reader, offset, tuple(map(len, kept)), strides, self.dtype)

    def through(self, index_map: IndexMap, shape: Shape) -> Self:
        start, strides = index_map.strided(self.strides)
        return type(self)(self.reader, self.offset + start, shape, strides, self.dtype)

    def reshape(self, shape: Shape) -> "Source":
        if shape == self.shape:
            return self
        if self.strides != byte_strides(self.shape, self.dtype):
            return np.asarray(self).reshape(shape)
        return replace(self, shape=shape, strides=byte_strides(shape, self.dtype))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        self.read_into(values := np.empty(self.shape, self.dtype if dtype is None else dtype))
        return values

    def tile_shape(self, limit: int) -> Shape:
        """Tiles of at most `limit` elements that suit the file."""
        return tiling.tile_shape(self.shape, limit)

    def read_ahead(self) -> None:
        """Say that these values will soon be read. The system sees that by itself for a plain file."""

    def read_into(self, out: HostArray) -> None:
        if self.size:
            forwards: Any = (*(slice(None, None, -1 if stride < 0 else 1) for stride in self.strides), ...)
            self[forwards]._gather(out[forwards])
            self.reader.check()

    def _gather(self, out: HostArray) -> None:
        """Cut the axis with the longest stride into rows, and read them together or one by one."""
        if out.flags.c_contiguous and (self.dtype, self.strides) == (out.dtype, byte_strides(self.shape, self.dtype)):
            self.reader.read(self.offset, out.reshape(-1).view(np.uint8).data)
            return
        if not self.shape:
            copy_into(out.reshape(1), self.reshape((1,)))
            return
        axis = max(range(len(self.shape)), key=lambda each: (self.shape[each] > 1, self.strides[each]))
        rows, step = self.shape[axis], self.strides[axis]
        row_bytes = len(self.span) - (rows - 1) * step
        pitch = step if step - row_bytes <= _GAP_BYTES else row_bytes
        at_once = max(_PIECE_BYTES // max(pitch, row_bytes), 1)
        strides = (*self.strides[:axis], pitch, *self.strides[axis + 1 :])
        for first in range(0, rows, at_once):
            index = tuple(slice(first, first + at_once) if k == axis else slice(None) for k in range(out.ndim))
            part, target = self[index], out[index]
            if row_bytes > _PIECE_BYTES:
                part._gather(target)
                continue
            count = part.shape[axis]
            size = (count - 1) * pitch + row_bytes
            is_in_order = target.flags.c_contiguous and (self.dtype, strides) == (target.dtype, target.strides)
            raw = target.reshape(-1).view(np.uint8) if is_in_order else np.empty(size, np.uint8)
            if pitch == step:
                self.reader.read(part.offset, raw.data)
            else:
                self.reader.read_rows(range(part.offset, part.offset + count * step, step), raw.data)
            if not is_in_order:
                np.copyto(target, np.ndarray(part.shape, self.dtype, raw, 0, strides), "unsafe")


Source: TypeAlias = HostArray | FileArray  # values that can be copied to a device


def copy_into(target: HostArray, source: Source) -> None:
    if isinstance(source, FileArray):
        source.read_into(target)
    else:
        np.copyto(target, source, "unsafe")


def byte_strides(shape: Shape, dtype: DType) -> Shape:
    return tuple(stride * dtype.itemsize for stride in c_strides(shape))


def map_behind(array: HostArray) -> Mapping | None:
    whole: Any = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if isinstance(whole, np.memmap) and isinstance(whole.base, mmap.mmap):
        return Mapping(whole.base, str(whole.filename or "a file"), whole.offset + whole.nbytes)
    return None


def check_length(array: Source) -> None:
    """Touching a map beyond the end of its file would kill the process."""
    if isinstance(array, np.ndarray) and (mapping := map_behind(array)) is not None:
        mapping.check()


def in_file(array: HostArray) -> FileArray | None:
    """The elements of a map as they lie in its file, if the system tells which that is. Changes are not noticed."""
    if (mapping := map_behind(array)) is None or (found := mapping.reopened()) is None:
        return None
    file, start = found
    return _laid_over(UncheckedFile(file.fileno(), file.name), start - mapping.address, array)


def _laid_over(reader: Reader, shift: int, array: HostArray) -> FileArray:
    """`shift` leads from an address to an offset."""
    return FileArray(reader, array.ctypes.data + shift, array.shape, array.strides, array.dtype)


def watched(array: Source) -> Source:
    """What a map or a file holds now. Reading it later gives that, or an error."""
    if isinstance(array, np.ndarray):
        if (mapping := map_behind(array)) is None:
            return array.copy()
        reader, start = mapping.reopened() or (mapping, 0)
        array = _laid_over(reader, start - mapping.address, array)
    return replace(array, reader=array.reader.watched(array.span))


def has_room(nbytes: int, pending_limit: int) -> bool:
    """Whether a value fits comfortably: all that were taken from files early get a quarter of the budget.

    A program may map a whole data set file by file, just because it does not fit.
    """
    return nbytes <= _negligible(pending_limit) or sum(_taken.copy().values()) + nbytes <= 4 * pending_limit


def _negligible(pending_limit: int) -> int:
    return max(_PAGE_BYTES, pending_limit >> 10)


def counted(node: Node, pending_limit: int) -> Node:
    """Count a value against that room for as long as it lives."""
    if node.nbytes > _negligible(pending_limit) and "room" not in (facts := facts_of(node)):
        facts["room"] = Finalizer(_taken.pop, key := object(), None)
        _taken[key] = node.nbytes
    return node
