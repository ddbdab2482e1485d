"""Running NumPy's own functions on copies, for what the device cannot do."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

import clarray
from clarray._core.handle import Handle
from clarray._core.operands import node_of
from clarray.backends import fallback, runtime
from clarray.ops import dtypes
from clarray.ops.dtypes import HostArray


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to what lies inside lists, tuples and dicts."""
    if isinstance(value, list | tuple):
        items = [_mapped(function, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, dict):
        return {key: _mapped(function, item) for key, item in value.items()}
    return function(value)


def to_host(value: Any) -> Any:
    return _mapped(lambda item: runtime.fetch(item._read()) if isinstance(item, Handle) else item, value)


def run_on_host(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Announce the fallback, call `function`, and bring its results and what it wrote back."""
    fallback.announce(name)
    copies: dict[int, tuple[Handle, HostArray, bytes]] = {}

    def leave(item: Any) -> Any:
        if not isinstance(item, Handle):
            return item
        values = runtime.fetch(item._read())
        copies[id(values)] = (item, values, values.tobytes())
        return values

    def come_back(item: Any) -> Any:
        if id(item) in copies:
            return copies[id(item)][0]
        is_numeric = type(item) is np.ndarray or isinstance(item, np.generic)
        return clarray.Array(node_of(item)) if is_numeric and item.dtype in dtypes.SUPPORTED else item

    result = function(*_mapped(leave, args), **_mapped(leave, kwargs))
    for array, values, before in copies.values():
        if values.tobytes() != before:
            array._write(node_of(values))
    return _mapped(come_back, result)


def numpy_fallbacks(module_name: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which offers the rest of a NumPy module's functions as host fallbacks."""
    module = importlib.import_module(module_name)

    @functools.cache
    def find(name: str) -> Any:
        function = getattr(module, name) if name in module.__all__ else None
        if not callable(function) or isinstance(function, type):
            raise AttributeError(f"module {module_name.replace('numpy', 'clarray')!r} has no attribute {name!r}")

        @functools.wraps(function)
        def on_host(*args: Any, **kwargs: Any) -> Any:
            return run_on_host(function, f"{module_name}.{name}", args, kwargs)

        return on_host

    return find
