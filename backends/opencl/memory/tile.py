"""A piece of a value, and the places that hold a copy of it."""

import itertools
from collections import deque
from concurrent.futures import Future

from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.spill import Extent
from clarray.backends.support.file_arrays import Source
from clarray.backends.support.finalizers import Finalizer
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.node import NEVER

_serials = itertools.count()


class Tile:
    """Every copy that a tile has is current. One with none has not been written yet."""

    __slots__ = (
        "__weakref__",
        "_finalizer",
        "block",
        "borrowed",
        "dtype",
        "extent",
        "host",
        "is_dirty",
        "key",
        "loading",
        "loan",
        "nbytes",
        "next_use",
        "saving",
    )

    def __init__(self, nbytes: int, dtype: DType, deaths: deque[int]) -> None:
        self.key = key = next(_serials)
        self._finalizer = Finalizer(deaths.append, key)
        self.nbytes = nbytes
        self.dtype = dtype
        self.block: Block | None = None
        self.host: HostArray | None = None  # bytes, counted against the host limit
        self.extent: Extent | None = None
        self.borrowed: Source | None = None  # part of the user's read-only file, in any order
        self.saving: tuple[Future[None], HostArray] | None = None  # a host copy that is on its way
        self.loading: Future[None] | None = None  # the device's copy is on its way
        self.loan: object = None  # set while the caller's own OpenCL code has the buffer too; it pins the block
        self.is_dirty = True  # written since it last was on the host
        self.next_use = NEVER  # the stage of the running plan that reads it next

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
