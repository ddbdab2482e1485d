"""Running NumPy's own functions on copies, for what the device cannot do."""

import functools
import importlib
import operator
import re
import sys
from collections.abc import Callable, Collection
from types import ModuleType
from typing import Any

import numpy as np

from clarray._core.support.namespace import unguarded
from clarray._core.values.handle import Handle
from clarray._core.values.operands import node_of
from clarray._core.values.orders import in_order
from clarray.backends import runtime
from clarray.backends.host import fallback
from clarray.backends.runtime import placements
from clarray.backends.support import options
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType, HostArray


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to what lies inside lists, tuples and dicts."""
    if isinstance(value, list | tuple):
        items = [_mapped(function, item) for item in value]
        if all(map(operator.is_, items, value)):
            return value  # it may be an element of an array of objects
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, dict):
        items = [_mapped(function, item) for item in value.values()]
        return value if all(map(operator.is_, items, value.values())) else dict(zip(value, items, strict=True))
    return function(value)


def _fetched(array: Handle) -> Any:
    values = runtime.fetch(array._read())
    return values[()] if array._is_scalar else values


def to_host(value: Any) -> Any:
    """`value` with NumPy's arrays and scalars in place of clarray's."""
    return _mapped(lambda item: _fetched(item) if isinstance(item, Handle) else item, value)


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray | np.generic)


def _fits_a_device(dtype: DType) -> bool:
    return dtype.isnative and dtypes.is_supported(dtype)


def _stored(item: Any) -> Any:
    if not (type(item) is np.ndarray or isinstance(item, np.generic)) or not _fits_a_device(item.dtype):
        return item
    return unguarded.Array(node_of(item)) if isinstance(item, np.generic) else in_order(unguarded.Array, node_of(item))


def from_host(value: Any, name: str | None = None) -> Any:
    """`value` with clarray's arrays in place of NumPy's. With a function's `name`, one that must stay is announced."""
    staying: list[DType] = []

    def stored(item: Any) -> Any:
        if _is_array(item) and not _fits_a_device(item.dtype):
            staying.append(item.dtype)
        return _stored(item)

    result = _mapped(stored, value)
    if name and staying:
        fallback.announce(name, reason_of(staying[0]))
    return result


def reason_of(obstacle: DType | dtypes.UnsupportedTypeError) -> str:
    """Why a call is left to NumPy, in words that follow the function's name."""
    found = re.search(r"\(dtype (.*)\)", str(obstacle))
    kind = obstacle if isinstance(obstacle, np.dtype) else found and found[1]
    return f"needs data that clarray cannot hold{f' (dtype {kind})' if kind is not None else ''}"


def run_on_host(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Announce the fallback, call `function`, and bring its results and what it wrote back."""
    fallback.announce(name)
    return _on_copies(function, args, kwargs, _stored)


def left_to_numpy(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any], reason: str
) -> Any:
    """A fallback whose operands only NumPy can hold, and whose results therefore stay NumPy's."""
    if options.current().fallback == "raise":
        fallback.announce(name, reason)
    result = _on_copies(function, args, kwargs, lambda item: item)
    fallback.announce(name, reason)  # only now, since a call that NumPy refuses too is plain bad input
    return result


def _on_copies(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], convert: Callable[[Any], Any]
) -> Any:
    copies: dict[int, tuple[Handle, HostArray, bytes]] = {}
    outs = out if isinstance(out := kwargs.get("out"), tuple) else (out,)

    def leave(item: Any) -> Any:
        if not isinstance(item, Handle):
            return item
        values = runtime.fetch(item._read())
        copies[id(values)] = (item, values, values.tobytes())
        return values[()] if item._is_scalar and not any(item is out for out in outs) else values

    def come_back(item: Any) -> Any:
        if id(item) in copies:
            return copies[id(item)][0]
        stored = item if any(item is out for out in outs) else convert(item)
        if isinstance(stored, Handle):
            placements.settle(stored._root._value, placement)
        return stored

    arguments, keywords = _mapped(leave, args), _mapped(leave, kwargs)
    placement = placements.common(array._root._value for array, _, _ in copies.values())
    result = function(*arguments, **keywords)
    for array, values, before in copies.values():
        if values.tobytes() != before:
            array._write(node_of(values, array.dtype))
    return _mapped(come_back, result)


def with_host_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's function, for one whose work belongs on the host: reading, writing, formatting, asserting."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*to_host(args), **to_host(kwargs))

    return wrapper


def fallback_names(module: ModuleType) -> list[str]:
    """The functions of a NumPy module."""
    members = ((name, vars(module).get(name)) for name in module.__all__ if not name.startswith("_"))
    return [name for name, member in members if callable(member) and not isinstance(member, type) and name != "test"]


def public_names(namespace: dict[str, Any]) -> set[str]:
    hidden = ("backends", "load_ipython_extension", "ops")
    return {name for name in namespace if not name.startswith("_") and name not in hidden}


def _advice(module: ModuleType, name: str) -> str:
    if name in module.__all__:
        return f": import it from {module.__name__}, and give it host arrays"
    if name in vars(module).get("__former_attrs__", ()):
        return f": use Python's {name}, since NumPy has dropped this alias"
    successor = vars(module).get("__expired_attributes__", {}).get(name)
    return f", which NumPy 2 has dropped. {successor}" if successor else ""


def numpy_fallbacks(
    module_name: str, ours: str = "", lends_the_rest: bool = False, lent: Collection[str] = ()
) -> Callable[[str], Any]:
    """A module's `__getattr__`, which offers the rest of a NumPy module's functions as host fallbacks.

    It also answers for `__all__`, which then has both kinds of name. Classes and constants are offered only
    with `lends_the_rest`. The names in `lent` are NumPy's own objects, for as long as NumPy has them.
    """
    ours = ours or module_name.replace("numpy", "clarray", 1)

    @functools.cache
    def find(name: str) -> Any:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        module = importlib.import_module(module_name)
        if name == "__all__":
            others = module.__all__ if lends_the_rest else fallback_names(module)
            return sorted(public_names(vars(sys.modules[ours])).union(others, set(module.__all__).intersection(lent)))
        if name in lent and hasattr(module, name):
            return getattr(module, name)
        if name not in fallback_names(module):
            if lends_the_rest and name in module.__all__:
                return getattr(module, name)
            raise AttributeError(f"module {ours!r} has no attribute {name!r}{_advice(module, name)}")
        function = getattr(module, name)

        @functools.wraps(function)
        def on_host(*args: Any, **kwargs: Any) -> Any:
            return run_on_host(function, f"{module_name}.{name}", args, kwargs)

        on_host.__module__ = ours
        on_host.__doc__ = f"A host fallback: NumPy's `{name}` runs on copies of the arrays.\n\n{function.__doc__ or ''}"
        return on_host

    return find
