"""NumPy's functions, called on clarray arrays, run clarray's."""

import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from clarray._core.interop import labelled
from clarray._core.interop.host import left_to_numpy, reason_of, run_on_host, to_host
from clarray._core.interop.host_operands import numpys_views
from clarray._core.interop.libraries import copy_for, is_host_library
from clarray._core.support import precision
from clarray._core.support.namespace import unguarded
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray._core.values.elementwise import record_two
from clarray._core.values.handle import Handle
from clarray._core.values.operands import NUMBERS
from clarray.backends import runtime
from clarray.backends.support import frames
from clarray.ops.ir.dtypes import UnsupportedTypeError
from clarray.ops.ir.elementwise import UFUNCS, Ufunc
from clarray.ops.ir.live import LiveNumber

# These write to their first argument, and so cannot work on a device copy of it.
_WRITERS = ("copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")
_NOT_GIVEN = np._NoValue
_PAIRWISE = {row.ufunc: row for row in UFUNCS.values() if row.ufunc.nin == 2}


def _are_usual(kinds: Iterable[type]) -> bool:
    return {unguarded.Array, np.ndarray, np.float64, int, float}.issuperset(kinds)


def _is_foreign(kind: type) -> bool:
    return not issubclass(kind, Handle | np.ndarray | np.generic | LiveNumber)


def _counterpart(module: str, name: str) -> Any:
    """clarray's own `numpy.<...>.name`, if it has one."""
    package, *path = module.split(".")
    namespace = vars(sys.modules["clarray"]) if package == "numpy" else {}
    for part in path:
        namespace = getattr(namespace.get(part), "__dict__", {})
    return namespace.get(name)


def _our_ufunc(ufunc: np.ufunc, kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if getattr(np, name, None) == ufunc:  # not `is`: dropin.patch puts an equal stand-in there
        return _counterpart("numpy", name)
    is_special = getattr(sys.modules.get("scipy.special"), name, None) is ufunc
    return vars(unguarded.special).get(name) if is_special and kwargs.keys() <= {"out", "where", "dtype"} else None


def array_ufunc(self: Handle, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if method == "__call__" and not kwargs and len(inputs) == 2 and (row := _PAIRWISE.get(ufunc)):
        first, second = inputs
        if second is self and type(first) in NUMBERS:  # as in `numpy.float64(2) * x`, whose operator comes here
            return _with_number_first(row, first, self)
    outs = kwargs.get("out", ())
    is_usual = not outs and _are_usual(map(type, inputs))
    if not is_usual and any(hasattr(each, "__array_ufunc__") and _is_foreign(type(each)) for each in (*inputs, *outs)):
        return NotImplemented
    ours, theirs = _our_ufunc(ufunc, kwargs), getattr(ufunc, method)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    function = ours if method == "__call__" else getattr(ours, method, None)
    if not is_usual and not outs and any(map(labelled.has_own_rules, inputs)):
        return labelled.left_to_owner(theirs, name, inputs, kwargs)
    if function is None or (method == "at" and isinstance(inputs[0], np.ndarray)):
        return run_on_host(theirs, name, inputs, kwargs)
    try:
        if not outs:
            return function(*inputs, **kwargs)
        with precision.updating(outs, inputs):
            return _called_with_outs(function, inputs, kwargs)
    except UnsupportedTypeError as error:
        return left_to_numpy(theirs, f"numpy.{name}", inputs, kwargs, reason_of(error))
    except BAD_INPUT as error:
        shorten(error)
        raise


def _with_number_first(row: Ufunc, number: Any, array: Handle) -> Handle:
    try:
        return object.__new__(unguarded.Array)._owning(record_two(row, array, number, True))
    except BAD_INPUT as error:
        shorten(error)
        raise


def _called_with_outs(function: Callable[..., Any], inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A NumPy array as `out`, as in `numpy_array += clarray_array`, gets the result when it is computed."""
    outs, where = kwargs["out"], kwargs.get("where", True)
    targets = [
        unguarded.empty(out.shape, out.dtype.newbyteorder("=")) if isinstance(out, np.ndarray) else out for out in outs
    ]
    results = function(*inputs, **{**kwargs, "out": targets[0] if len(outs) == 1 else tuple(targets)})
    is_masked = "where" in kwargs and function.__name__ != "reduce"
    delivered = []
    for out, result in zip(outs, results if len(outs) > 1 else [results], strict=True):
        if isinstance(out, np.ndarray):
            np.copyto(out, runtime.fetch(result._read()), where=to_host(where) if is_masked else True)
        delivered.append(result if out is None else out)
    return delivered[0] if len(outs) == 1 else tuple(delivered)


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
    title, caller = f"{function.__module__}.{name}", frames.caller()
    writes_to_host = name in _WRITERS and isinstance(args[0] if args else next(iter(kwargs.values())), np.ndarray)
    if writes_to_host and name == "copyto":
        return function(*to_host(args), **to_host(kwargs))
    if is_host_library(caller) and name not in _WRITERS and "out" not in kwargs:
        arguments = [copy_for(each, caller) if isinstance(each, Handle) and each.shape else each for each in args]
        return function(*to_host(arguments), **to_host(kwargs))
    if ours is None or writes_to_host or isinstance(kwargs.get("out"), np.ndarray):
        return run_on_host(function, title, args, kwargs)
    given = {key: value for key, value in kwargs.items() if value is not _NOT_GIVEN}
    if len(types) > 1:
        if any(map(labelled.has_own_rules, args)) and name not in _WRITERS:
            return labelled.left_to_owner(function, title, args, kwargs)
        if (views := numpys_views(getattr(ours, "__wrapped__", ours), function, args, given)) is not NotImplemented:
            return views
    try:
        return ours(*args, **given)
    except UnsupportedTypeError as error:
        return left_to_numpy(function, title, args, kwargs, reason_of(error))
    except BAD_INPUT as error:
        shorten(error)
        raise
