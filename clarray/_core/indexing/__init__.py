"""`array[key]`, for reading and writing, and loops over an array."""

import operator
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np

from clarray._core.indexing.advanced import Key
from clarray._core.interop.libraries import refuse_shuffle
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray._core.values.handle import Handle
from clarray._core.values.narrowing import check_fit
from clarray._core.values.operands import node_of
from clarray.backends import runtime
from clarray.backends.host import pages
from clarray.backends.support import frames
from clarray.ops.ir import graph
from clarray.ops.ir.layout import Window, sliced, sliced_again
from clarray.ops.ir.node import SCALAR, Node

H = TypeVar("H", bound=Handle)

_LONGEST_UNPACKED, _ELEMENTS_PER_FETCH = 16, 4096
_bare = object.__new__
_are_basic = frozenset(map(type, (0, slice(0), None, ...))).issuperset


def _as_integer(item: Any) -> Any:
    """What stands for an integer scalar as an int. An array of no dimensions is not that: it selects a copy."""
    if type(item) is int:
        return item
    if isinstance(item, Handle):
        is_integer = item._is_scalar and item.dtype.kind in "iu"
    else:
        is_integer = (
            hasattr(item, "__index__") and not hasattr(item, "__len__") and not isinstance(item, bool | np.bool_)
        )
    return operator.index(item) if is_integer else item


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return tuple(key) if issubclass(type(key), tuple) else (key,)


def _window_of(array: Handle, key: tuple[Any, ...]) -> Window | Key:
    """For all but a plain slice of an owner: the part of the owner that a key shows, unless it has arrays."""
    if type(array._window) is tuple and (slicing := sliced_again(array._window, key)):
        return slicing
    if _are_basic(map(type, key)):
        return array._where().indexed(key)
    if not _are_basic(map(type, key := tuple(map(_as_integer, key)))):
        return Key(array, key)
    return (array._owner is None and sliced(array._value.shape, key)) or _window_of(array, key)


def get(array: H, key: Any) -> H:
    """`array[key]`."""
    window: Any
    try:
        if array._owner is None and (window := sliced(array._value.shape, key)):
            owner: Handle = array
            is_view: object = window[1]
        elif type(window := _window_of(array, key := _as_tuple(key))) is Key:
            return cast(H, array._select(window))
        else:
            owner, is_view = array._root, window[1] or ... in key
        result = _bare(type(array))
        if is_view:
            result._owner, result._window, result._writeable = owner, window, array._writeable
            return result
        whole = owner._value  # one element is a value, not a view
        if type(window) is not tuple:
            return result._owning(graph.read(whole, window))
        return result._owning(pages.read_element(whole, window) if whole.facts else graph.read_slice(whole, window))
    except BAD_INPUT as error:
        shorten(error)
        raise


def put(array: Handle, key: Any, value: Any) -> None:
    """`array[key] = value`."""
    window: Any
    try:
        if array._owner is None and (window := sliced(array._value.shape, key)):
            owner = array
        elif type(window := _window_of(array, _as_tuple(key))) is Key:
            array._assign(window, value)
            return
        else:
            owner = array._root
        if type(value) is type(array):
            if value._owner is None and value._value.dtype is owner._value.dtype:
                array._write(value._value, window)
                return
            if value._owner is owner:
                if value._window == window and array._writeable:
                    return  # `x[key] += y` has written through the view already, and then assigns it to itself
                refuse_shuffle(frames.caller())
        dtype = owner._value.dtype
        if dtype.kind == "i" and type(value) is not int:
            check_fit((value,), dtype)
        array._write(node_of(value, dtype), window)
    except BAD_INPUT as error:
        shorten(error)
        raise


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
