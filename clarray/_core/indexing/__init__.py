"""`array[key]`, for reading and writing, and loops over an array."""

import operator
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from clarray._core.indexing.advanced import Key
from clarray._core.interop.libraries import refuse_shuffle
from clarray._core.values.handle import Handle
from clarray._core.values.narrowing import check_fit
from clarray._core.values.operands import node_of
from clarray.backends import runtime
from clarray.backends.support import frames
from clarray.ops.ir import graph
from clarray.ops.ir.layout import sliced
from clarray.ops.ir.node import SCALAR, Node

H = TypeVar("H", bound=Handle)

_LONGEST_UNPACKED, _ELEMENTS_PER_FETCH = 16, 4096
_are_basic = frozenset(map(type, (0, slice(0), None, ...))).issuperset


@cache
def _selections() -> ModuleType:
    from clarray._core.array import selections  # it extends `Array`, which imports this module

    return selections


def _as_integer(item: Any) -> Any:
    """What stands for an integer scalar as an int. An array of no dimensions is not that: it selects a copy."""
    if isinstance(item, Handle):
        is_integer = item._is_scalar and item.dtype.kind in "iu"
    else:
        is_integer = (
            hasattr(item, "__index__") and not hasattr(item, "__len__") and not isinstance(item, bool | np.bool_)
        )
    return operator.index(item) if is_integer else item


def get(array: H, key: Any) -> H:
    key = key if issubclass(type(key), tuple) else (key,)
    if array._layout is None and (slicing := sliced((node := array._value).shape, key)):
        if slicing[0].shape:
            return array._view(slicing[0], True, slicing)
        return object.__new__(type(array))._owning(graph.view(node, slicing[2], ()))
    if not _are_basic(map(type, key)) and not _are_basic(map(type, key := tuple(map(_as_integer, key)))):
        return cast(H, _selections().read(Key(array, key)))
    layout = array._where().indexed(key)
    if layout.shape or ... in key:
        return array._view(layout)
    return type(array)(graph.read(array._root._value, layout))  # one element is a value, not a view


def put(array: Handle, key: Any, value: Any) -> None:
    key = key if issubclass(type(key), tuple) else (key,)
    if slicing := sliced(array._value.shape, key) if array._layout is None else None:
        layout = slicing[0]
    elif _are_basic(map(type, key)) or _are_basic(map(type, key := tuple(map(_as_integer, key)))):
        layout = array._where().indexed(key)
    else:
        _selections().write(Key(array, key), value)
        return
    root = array if array._owner is None else array._owner
    if isinstance(value, Handle) and value._owner is root:
        if value._layout == layout:
            return  # `x[key] += y` has written through the view already, and then assigns it to itself
        refuse_shuffle(frames.caller(2))
    dtype = root._value.dtype
    if dtype.kind == "i" and type(value) is not int:
        check_fit((value,), dtype)
    array._view(layout, True, slicing)._write(node_of(value, dtype))


def iterate(array: H) -> Iterator[H]:
    """A loop in Python would fetch each element of a vector, so they come in batches, which a write makes stale."""
    root, length = array._root, array.shape[0]
    if array.ndim > 1 or length <= _LONGEST_UNPACKED:
        yield from (get(array, index) for index in range(length))
        return
    for start in range(0, length, _ELEMENTS_PER_FETCH):
        runtime.evaluate([root._value])
        fetched = root._value
        batch = runtime.fetch(get(array, slice(start, start + _ELEMENTS_PER_FETCH))._read())
        for index, value in enumerate(batch, start):
            if root._value is fetched:
                yield type(array)(Node(SCALAR, (), (), array.dtype, value))
            else:
                yield get(array, index)
