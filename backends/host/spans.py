"""The memory behind some of a compiled function's arguments, as one buffer of its kernel."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray.backends.base import Storage
from clarray.ops.ir.dtypes import DType, HostArray


def address_of(array: HostArray) -> int:
    """Of its first element. NumPy's own ways to tell take several times as long."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # it is read-only, empty or has gaps
        return array.ctypes.data


class Span:
    """A stored value, or else host memory from `address` on. NumPy arrays whose bounds overlap lie in one."""

    __slots__ = ("address", "arrays", "dtype", "may_overwrite", "offsets", "owner", "size", "storage")

    def __init__(self, dtype: DType, size: int, address: int = 0, owner: Any = None) -> None:
        self.dtype, self.size, self.address = dtype, size, address
        self.owner = owner  # the array that holds the value, if it is clarray's
        self.storage: Storage | None = None
        self.may_overwrite = False  # whether nothing but the owner sees the stored value
        self.arrays: list[HostArray] = []
        self.offsets: list[int] = []  # where each array's offset is among the call's numbers

    @property
    def elements(self) -> HostArray:
        """The host memory as a flat array, which keeps the arrays alive."""
        memory: Any = (ctypes.c_char * (self.size * self.dtype.itemsize)).from_address(self.address)
        memory.arrays = self.arrays
        return np.frombuffer(memory, self.dtype)

    def write_back(self, fill: Callable[[HostArray], None]) -> None:
        """`fill` puts the new elements in an array. What lies between the arguments' elements is left alone."""
        if len(self.arrays) == 1 and self.arrays[0].size == self.size:
            fill(self.elements)
            return
        fill(new := np.empty(self.size, self.dtype))
        for array in (each for each in self.arrays if each.flags.writeable):
            array[...] = np.ndarray(array.shape, self.dtype, new, array.ctypes.data - self.address, array.strides)
