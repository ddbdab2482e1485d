"""Arrays that answer for themselves, as they do in NumPy.

pandas' and xarray's objects align, keep labels and skip NaN. Some of NumPy's subclasses have masks, units, or another
meaning of `*`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from clarray._core.interop.host import left_to_numpy

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: set[str] = set()


def is_labelled(value: object) -> bool:
    kind = type(value)  # pandas' indexes and nullable arrays have no `loc`, but skip missing values too
    return hasattr(kind, "__array_ufunc__") and (hasattr(kind, "loc") or hasattr(kind, "isna"))


def has_own_rules(value: object) -> bool:
    """Whether this is a subclass of NumPy's array whose arithmetic differs from that of its bare values."""
    kind = type(value)
    if kind is np.ndarray or not issubclass(kind, np.ndarray):
        return False
    return kind.__mul__ is not np.ndarray.__mul__ or kind.__array_ufunc__ is not np.ndarray.__array_ufunc__


def answers_for_itself(value: object) -> bool:
    return is_labelled(value) or has_own_rules(value)


def reason_of(owner: object) -> str:
    return f"got a {type(owner).__name__} (clarray.asarray takes its values to the device)"


def left_to_owner(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    owner = next(filter(answers_for_itself, (*args, *kwargs.values())))
    return left_to_numpy(function, name, args, kwargs, reason_of(owner))


def respects_labels(function: Function) -> Function:
    """Mark a public function that in NumPy calls its first argument's method of the same name."""
    FUNCTIONS.add(function.__name__)
    return function
