"""Where a user's call enters clarray, and is handed to NumPy if only NumPy can give NumPy's answer.

No function looks for strings, dates or records: the conversion of its arguments raises `UnsupportedTypeError`, and
the call starts again in NumPy. Calls among clarray's own functions pass through, since they need clarray's arrays.
"""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from clarray._core.interop.device import DeviceLike, made
from clarray._core.interop.host import left_to_numpy, reason_of
from clarray._core.interop.host_operands import JOINS, numpys_result, usual_types
from clarray._core.support.namespace import unguarded
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray.backends.support import frames
from clarray.ops.ir.dtypes import UnsupportedTypeError

__all__ = ["answer", "created", "guard", "is_called_by_user", "unguarded"]

# `asarray` is called so often that it guards itself. The others read no values, so every kind of array suits them.
_UNGUARDED = frozenset((
    "asarray", "can_cast", "common_type", "iscomplexobj", "isfortran", "isrealobj", "isscalar", "may_share_memory",
    "min_scalar_type", "result_type", "shares_memory",
))  # fmt: skip
# These consume a file, which a second call could not read again.
_UNGUARDED_MODULES = ("clarray._numpy.files", "clarray._numpy.host_io")


def is_called_by_user() -> bool:
    """Whether the caller was called from outside clarray."""
    return not frames.is_internal_call(2)


def answer(error: UnsupportedTypeError, function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For the handler of `error`: the result of NumPy's `function`, if it was the user who called."""
    caller = frames.caller(2)
    if caller.module == "clarray._core.array.selections":  # its operators pass the user's call on
        caller = frames.caller(3)
    if caller.module.startswith("clarray."):
        raise error
    return left_to_numpy(function, name, args, kwargs, reason_of(error))


def created(
    ours: Callable[..., Any], theirs: Any, title: str, args: tuple[Any, ...], kwargs: dict[str, Any], device: DeviceLike
) -> Any:
    """What the user's call of a creation function gives: arrays on their device, or else NumPy's."""
    for each in args or kwargs.values():
        kind = type(each)
        is_plain = each.dtype.isnative if kind is np.ndarray else not issubclass(kind, np.ndarray)
        if not is_plain and (result := numpys_result(ours, theirs, title, args, kwargs)) is not NotImplemented:
            return result
    try:
        return made(ours, args, kwargs, device)
    except UnsupportedTypeError as error:
        return left_to_numpy(theirs, title, args, kwargs, reason_of(error))
    except BAD_INPUT as error:
        shorten(error)
        raise


def guard(ours: str, theirs: ModuleType) -> None:
    """Replace each function of our module that NumPy's has too, there and where it is defined, which pickles name."""
    namespace = vars(sys.modules[ours])
    if theirs is np:
        vars(unguarded).update((name, each) for name, each in namespace.items() if name[0] != "_")
    guards: dict[object, Callable[..., Any]] = {}
    for public_name, function in list(namespace.items()):
        if type(function) is not FunctionType or public_name[0] == "_":
            continue
        name, module = function.__name__, function.__module__
        is_ours = module.startswith("clarray.") and module not in _UNGUARDED_MODULES
        if not is_ours or name not in vars(theirs) or name in _UNGUARDED:
            continue
        if function not in guards:
            wrap = _guarded_creation if function.__code__.co_qualname.startswith("creates.") else _guarded
            guards[function] = wrap(function, getattr(theirs, name), f"{theirs.__name__}.{name}")
            if getattr(sys.modules[module], name, None) is function:
                setattr(sys.modules[module], name, guards[function])
        namespace[public_name] = guards[function]


def _guarded(ours: Callable[..., Any], theirs: Any, title: str) -> Callable[..., Any]:
    usual, is_join = usual_types(ours.__name__), ours.__name__ in JOINS

    @functools.wraps(ours)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        for each in args or kwargs.values():
            if type(each) in usual or (is_join and type(each) in (list, tuple) and usual.issuperset(map(type, each))):
                continue
            if (
                is_called_by_user()
                and (result := numpys_result(ours, theirs, title, args, kwargs)) is not NotImplemented
            ):
                return result
            break
        try:
            return ours(*args, **kwargs) if kwargs else ours(*args)
        except UnsupportedTypeError as error:
            return answer(error, theirs, title, args, kwargs)
        except BAD_INPUT as error:
            shorten(error)
            raise

    return guarded


def _guarded_creation(ours: Any, theirs: Any, title: str) -> Callable[..., Any]:
    """The decorator `creates` asks who called it, which would now be this module. So the guard takes its place."""
    function = ours.__wrapped__

    @functools.wraps(ours)
    def guarded(*args: Any, device: DeviceLike = None, **kwargs: Any) -> Any:
        if frames.is_internal_call():
            return function(*args, **kwargs) if device is None else made(function, args, kwargs, device)
        try:
            return created(function, theirs, title, args, kwargs, device)
        except BAD_INPUT as error:
            shorten(error)
            raise

    return guarded
