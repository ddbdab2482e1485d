"""`array[key]`, for reading and writing."""

from typing import Any, TypeVar

import numpy as np

from clarray._core import host
from clarray._core.handle import Handle
from clarray._core.operands import node_of
from clarray.backends import fallback, runtime
from clarray.ops import graph

H = TypeVar("H", bound=Handle)

_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
    "and integer or boolean arrays are valid indices"
)


def _is_basic(item: object) -> bool:
    if type(item) is int or type(item) is slice or item is None or item is Ellipsis:
        return True
    if isinstance(item, bool | np.bool_ | Handle | np.ndarray | list | tuple | range):
        return False
    if hasattr(item, "__index__"):
        return True
    raise IndexError(_INVALID)


def get(array: H, key: Any) -> H:
    key = key if isinstance(key, tuple) else (key,)
    if not all(map(_is_basic, key)):
        fallback.announce("indexing with arrays")
        return type(array)(node_of(runtime.fetch(array._read())[host.to_host(key)]))
    layout = array._where().indexed(key)
    if layout.shape or any(item is Ellipsis for item in key):
        return array._view(layout)
    return type(array)(graph.read(array._root._value, layout))  # one element is a value, not a view


def put(array: Handle, key: Any, value: Any) -> None:
    key = key if isinstance(key, tuple) else (key,)
    if not all(map(_is_basic, key)):
        fallback.announce("indexing with arrays")
        values = runtime.fetch(array._read())
        values[host.to_host(key)] = host.to_host(value)
        array._write(node_of(values))
        return
    target = array._view(array._where().indexed(key))
    # `x[key] += y` has written through the view already, and then assigns it to itself.
    if not (isinstance(value, Handle) and value._owner is target._owner and value._layout == target._layout):
        target._write(node_of(value, array.dtype))
