"""pandas' and xarray's objects answer for themselves, as they do in NumPy: they align, keep labels and skip NaN."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from clarray._core.device import is_internal
from clarray._core.handle import Handle
from clarray._core.host import to_host
from clarray.backends import fallback

Function = TypeVar("Function", bound=Callable[..., Any])

UNCHECKED: dict[str, Callable[..., Any]] = {}  # for the methods of `Array`, which need not look


def is_labelled(value: object) -> bool:
    return hasattr(type(value), "loc") and hasattr(type(value), "__array_ufunc__")


def is_called_by_user() -> bool:
    """Whether the caller's caller is not one of clarray's compositions, which need a clarray result."""
    return not is_internal(sys._getframe(2).f_globals.get("__name__"))


def left_to_owner(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = type(next(filter(is_labelled, args))).__name__
    fallback.announce(f"numpy.{name}", f"got a {kind} (clarray.asarray takes its values to the device)")
    return getattr(np, name)(*to_host(args), **to_host(kwargs))


def respects_labels(function: Function) -> Function:
    """For a function that in NumPy calls its first argument's method of the same name."""
    UNCHECKED[function.__name__] = function

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if args and not isinstance(args[0], Handle) and is_labelled(args[0]) and is_called_by_user():
            return left_to_owner(function.__name__, args, kwargs)
        return function(*args, **kwargs)

    return cast(Function, checked)
