"""NumPy's functions, called on clarray arrays, run clarray's."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import clarray
from clarray._core.handle import Handle
from clarray._core.host import run_on_host
from clarray.backends import runtime


def _is_foreign(kind: type) -> bool:
    return not issubclass(kind, Handle | np.ndarray | np.generic)


def _counterpart(module: str, name: str) -> Any:
    """clarray's own `numpy.<...>.name`, if it has one."""
    package, *path = module.split(".")
    namespace = vars(clarray) if package == "numpy" else {}
    for part in path:
        namespace = getattr(namespace.get(part), "__dict__", {})
    return namespace.get(name)


def array_ufunc(self: Handle, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    outs = kwargs.get("out", ())
    if any(hasattr(each, "__array_ufunc__") and _is_foreign(type(each)) for each in (*inputs, *outs)):
        return NotImplemented
    name = ufunc.__name__
    ours = _counterpart("numpy", name) if getattr(np, name, None) is ufunc else None
    function = ours if method == "__call__" else getattr(ours, method, None)
    if function is None or (len(outs) > 1 and any(isinstance(out, np.ndarray) for out in outs)):
        return run_on_host(getattr(ufunc, method), name if method == "__call__" else f"{name}.{method}", inputs, kwargs)
    if len(outs) == 1:
        kwargs["out"] = outs[0]
    if len(outs) == 1 and isinstance(outs[0], np.ndarray):  # as in `numpy_array += clarray_array`
        kwargs["out"] = clarray.array(outs[0])
        outs[0][...] = runtime.fetch(function(*inputs, **kwargs)._read())
        return outs[0]
    return function(*inputs, **kwargs)


def array_function(
    self: Handle,
    function: Callable[..., Any],
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if any(map(_is_foreign, types)):
        return NotImplemented
    ours = _counterpart(function.__module__, function.__name__)
    if ours is None or isinstance(kwargs.get("out"), np.ndarray):
        return run_on_host(function, f"{function.__module__}.{function.__name__}", args, kwargs)
    return ours(*args, **kwargs)
