"""The table of the functions that a kernel can hold. Each is given the translator, and then the call's arguments."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType
from clarray.ops.loops.frontend.environment import Callee
from clarray.ops.loops.frontend.lists import ItemType
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import Library, Value
from clarray.ops.loops.operands import Affine
from clarray.ops.loops.tree import Extents

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Value]] = {}


def known_as(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def inlined_as(*names: str) -> Callable[[Function], Function]:
    """For a function that is written as a user would, and compiled like theirs. Its indices are not checked."""

    def register(function: Function) -> Function:
        entry: Any = lambda t, *args, **keywords: t.call_function(Callee(function), args, keywords)  # noqa: E731
        own, first = inspect.signature(function), inspect.Parameter("t", inspect.Parameter.POSITIONAL_ONLY)
        entry.__signature__ = own.replace(parameters=[first, *own.parameters.values()])
        known_as(*names)(entry)
        return function

    return register


def dtype_named_by(value: Value) -> DType | None:
    """Of one of Numba's types, or of `clarray.types`."""
    is_a_type = type(value).__module__.startswith(("numba.core.types", "clarray.types"))
    return np.dtype(value.name) if is_a_type and getattr(value, "name", "") in np.sctypeDict else None


def dtype_of(value: Value, default: Any = float) -> DType:
    if isinstance(value, Library):
        value = value.name.removeprefix("builtins.")
    return dtypes.checked(default if value is None else dtype_named_by(value) or value)


def declared_items(kind: Value) -> ItemType | None:
    """For a typed list or dictionary. A type that is neither a number nor a tuple of numbers is left to be inferred."""
    is_tuple = hasattr(kind, "types")
    found = [dtype_named_by(each) for each in (kind.types if is_tuple else [kind])]
    dtypes = tuple(each for each in found if each is not None)
    return ItemType(dtypes, is_tuple, is_declared=True) if len(dtypes) == len(found) else None


def shape_of(t: Statements, value: Value) -> Extents:
    """For a new array."""
    return tuple(extent_of(t, each) for each in (value if isinstance(value, tuple) else [value]))


def extent_of(t: Statements, value: Value) -> Affine:
    t.require(extent := t.integer(value), ValueError, "negative dimensions are not allowed")
    return t.moderate(extent)


def axes_of(t: Statements, axis: Value, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(ndim))
    return tuple(np.lib.array_utils.normalize_axis_tuple(t.static(axis, "an axis"), ndim))
