"""A piece of a value, and the places that hold a copy of it."""

import weakref
from collections import deque
from concurrent.futures import Future

from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.spill import Extent
from clarray.backends.support.file_arrays import Source
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.node import NEVER


class Key(weakref.ref["Tile"]):
    """Stands for a tile in the books, also after it has gone."""

    __slots__ = ()
    __hash__ = object.__hash__


class Tile:
    """Every copy that a tile has is current. One with none has not been written yet."""

    host: HostArray | None = None  # bytes, counted against the host limit
    extent: Extent | None = None
    borrowed: Source | None = None  # part of the user's read-only file, in any order
    saving: tuple[Future[None], HostArray] | None = None  # a host copy that is on its way
    loading: Future[None] | None = None  # the device's copy is on its way
    loan: object = None  # set while the caller's own OpenCL code has the buffer too; it pins the block
    is_dirty = True  # written since it last was on the host
    next_use = NEVER  # the stage of the running plan that reads it next

    def __init__(self, nbytes: int, dtype: DType, deaths: deque[Key], block: Block | None = None) -> None:
        self.key = Key(self, deaths.append)  # a built-in, for the reason that a `Finalizer` calls one
        self.nbytes = nbytes
        self.dtype = dtype
        self.block = block

    @property
    def is_backed(self) -> bool:
        """Whether the device's copy can be dropped without being written back."""
        return self.host is not None or self.extent is not None or self.borrowed is not None

    def off_device(self, shape: Shape) -> Source:
        """The nearest copy outside the device, to be read at once."""
        if self.borrowed is not None:
            return self.borrowed.reshape(shape)
        if self.host is not None:
            return self.host[: self.nbytes].view(self.dtype).reshape(shape)
        assert self.extent is not None
        return self.extent.read().view(self.dtype).reshape(shape)
