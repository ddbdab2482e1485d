"""NumPy's functions, called on clarray arrays, run clarray's."""

import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import clarray
from clarray._core.handle import Handle
from clarray._core.host import run_on_host, to_host
from clarray.backends import fallback, runtime
from clarray.ops.dtypes import UnsupportedTypeError

# These write to their first argument, and so cannot work on a device copy of it.
_WRITERS = ("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")
_NOT_GIVEN = np._NoValue
# These convert their arguments with functions such as `atleast_1d`, and count on getting NumPy's arrays.
_HOST_LIBRARIES = ("matplotlib", "mpl_toolkits", "pandas", "scipy", "seaborn", "skimage", "statsmodels")


def _is_foreign(kind: type) -> bool:
    return not issubclass(kind, Handle | np.ndarray | np.generic)


def _counterpart(module: str, name: str) -> Any:
    """clarray's own `numpy.<...>.name`, if it has one."""
    package, *path = module.split(".")
    namespace = vars(clarray) if package == "numpy" else {}
    for part in path:
        namespace = getattr(namespace.get(part), "__dict__", {})
    return namespace.get(name)


def _our_ufunc(ufunc: np.ufunc, kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if getattr(np, name, None) == ufunc:  # not `is`: dropin.patch puts an equal stand-in there
        return _counterpart("numpy", name)
    is_special = getattr(sys.modules.get("scipy.special"), name, None) is ufunc
    return vars(clarray.special).get(name) if is_special and kwargs.keys() <= {"out", "where", "dtype"} else None


def array_ufunc(self: Handle, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    outs = kwargs.get("out", ())
    if any(hasattr(each, "__array_ufunc__") and _is_foreign(type(each)) for each in (*inputs, *outs)):
        return NotImplemented
    name, ours = ufunc.__name__, _our_ufunc(ufunc, kwargs)
    function = ours if method == "__call__" else getattr(ours, method, None)
    if function is None or (method == "at" and isinstance(inputs[0], np.ndarray)):
        return run_on_host(getattr(ufunc, method), name if method == "__call__" else f"{name}.{method}", inputs, kwargs)
    if not outs:
        try:
            return function(*inputs, **kwargs)
        except UnsupportedTypeError:
            if method == "at":
                raise
            return _leave_to_numpy(getattr(ufunc, method), name, inputs, kwargs)
    # A NumPy array as `out`, as in `numpy_array += clarray_array`, gets the result when it is computed.
    targets = [_stand_in(out, "where" in kwargs) if isinstance(out, np.ndarray) else out for out in outs]
    results = function(*inputs, **{**kwargs, "out": targets[0] if len(outs) == 1 else tuple(targets)})
    delivered = []
    for out, result in zip(outs, results if len(outs) > 1 else [results], strict=True):
        if isinstance(out, np.ndarray):
            out[...] = runtime.fetch(result._read())
        delivered.append(result if out is None else out)
    return delivered[0] if len(outs) == 1 else tuple(delivered)


def _stand_in(out: np.ndarray[Any, Any], needs_values: bool) -> Handle:
    return clarray.array(out) if needs_values else clarray.empty(out.shape, out.dtype)


def array_function(
    self: Handle,
    function: Callable[..., Any],
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if any(map(_is_foreign, types)):
        return NotImplemented
    name, ours = function.__name__, _counterpart(function.__module__, function.__name__)
    writes_to_host = name in _WRITERS and isinstance(args[0] if args else next(iter(kwargs.values())), np.ndarray)
    is_for_host = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] in _HOST_LIBRARIES
    if (writes_to_host and name == "copyto") or (is_for_host and name not in _WRITERS and "out" not in kwargs):
        return function(*to_host(args), **to_host(kwargs))
    if ours is None or writes_to_host or isinstance(kwargs.get("out"), np.ndarray):
        return run_on_host(function, f"{function.__module__}.{name}", args, kwargs)
    try:
        return ours(*args, **{key: value for key, value in kwargs.items() if value is not _NOT_GIVEN})
    except UnsupportedTypeError:
        if name in _WRITERS or kwargs.get("out") is not None:
            raise
    return _leave_to_numpy(function, name, args, kwargs)


def _leave_to_numpy(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """NumPy was asked, with operands such as strings or masked arrays that only it can hold, so it answers."""
    fallback.announce(f"numpy.{name}", "got data that clarray cannot hold")
    return function(*to_host(args), **to_host(kwargs))
