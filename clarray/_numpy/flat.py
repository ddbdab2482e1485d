"""`array.flat`."""

import operator
from collections.abc import Callable
from math import prod
from typing import Any, Self

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import node_of
from clarray._numpy import selecting
from clarray.backends.runtime import exclusive
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import HostArray


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["flatiter", Any], Any]:
    return lambda self, other: compare(self._elements(), other)


class flatiter:
    """An array's elements in C order: an iterator that can also be indexed and assigned to."""

    __module__ = "clarray"

    def __init__(self, base: Array) -> None:
        self.base = base
        self.index = 0

    @property
    def coords(self) -> tuple[int, ...]:
        """The coordinates of the next element."""
        if not self.base.ndim or not self.base.size:
            return (0,) * self.base.ndim
        first, rest = divmod(self.index, self.base.size // len(self.base))
        return (first, *map(int, np.unravel_index(rest, self.base.shape[1:])))

    def copy(self) -> Array:
        return self._elements().copy()

    def _elements(self) -> Array:
        return Array(graph.reshape(self.base._read(), (self.base.size,)))

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Array:
        if self.index >= self.base.size:
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    def __getitem__(self, key: Any) -> Array:
        return Array(self._elements()[_single(key)]._read())

    @exclusive
    def __setitem__(self, key: Any, value: Any) -> None:
        """Values repeat until they fill the selection, rather than broadcast."""
        key, values, elements = _single(key), Array(node_of(value, self.base.dtype)).ravel(), self._elements()
        if values.size == 1:
            elements[key] = values[0]
        elif not (shape := elements[key].shape):
            raise ValueError("Error setting single item of array.")
        elif values.size:
            elements[key] = Array(graph.reshape(selecting.repeated(values._read(), prod(shape)), shape))
        self.base._write(graph.reshape(elements._read(), self.base.shape))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return self._elements().__array__(dtype, copy)

    __lt__, __le__, __gt__, __ge__ = map(_comparison, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = map(_comparison, (operator.eq, operator.ne))
    __hash__ = None  # type: ignore[assignment]


def _single(key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    if len(items) > 1 or any(item is None for item in items):
        raise IndexError("a flat iterator takes one integer, slice, ellipsis, or integer or boolean array")
    return items[0] if items else ...
