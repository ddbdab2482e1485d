"""Whether two arrays show the same elements."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from clarray._core.array import Array
from clarray._core.values.handle import Component, Handle
from clarray._core.values.operands import ArrayLike
from clarray.ops.ir.dtypes import HostArray

__all__ = ["may_share_memory", "shares_memory"]

_ORIGIN = np.empty(1, np.uint8)


def _addresses(a: Handle) -> HostArray:
    """A NumPy array that lies as `a` would in NumPy, for NumPy to reason about. It is never read."""
    root = a._root
    if isinstance(root, Component) and (not isinstance(root.part, str) or isinstance(root.source, Component)):
        return _addresses(root.source)  # a view as another type counts as all that it was made of
    (offset, shape, strides), size = a._where(), a.dtype.itemsize
    unit = a._holder.dtype.itemsize
    start = offset * unit + size * (isinstance(root, Component) and root.part == "imag")
    first = as_strided(_ORIGIN, (start + size,), (1,))[start:].view(a.dtype)
    return as_strided(first, shape, [stride * unit for stride in strides], writeable=False)


def _overlap(test: Any, a: Any, b: Any, max_work: int | None) -> bool:
    options = {} if max_work is None else {"max_work": max_work}
    if not isinstance(a, Array) and not isinstance(b, Array):
        return bool(test(a, b, **options))
    if not (isinstance(a, Array) and isinstance(b, Array) and a._holder is b._holder and a.size and b.size):
        return False
    return bool(test(_addresses(a), _addresses(b), **options))


def shares_memory(a: ArrayLike, b: ArrayLike, /, max_work: int | None = None) -> bool:
    """Whether a write to some element of one would show in the other.

    A clarray array never shares memory with a NumPy array.
    """
    return _overlap(np.shares_memory, a, b, max_work)


def may_share_memory(a: ArrayLike, b: ArrayLike, /, max_work: int | None = None) -> bool:
    """A quick form of `shares_memory`, which compares only the ranges that the two span."""
    return _overlap(np.may_share_memory, a, b, max_work)
