"""The few kinds of value that exist only inside a region."""

from collections.abc import Callable, Iterable
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

MOST_ITEMS = 100_000  # of a list or a range that is handled whole
SEQUENCES = (list, tuple)
DEVICE_TYPES = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfdFD")
NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")
NUMBERS = NUMPY_NUMBERS | {bool, int, float, complex}
# These cannot change, and no operation on them runs the user's code.
ATOMS = NUMBERS | {str, bytes, range, NoneType, EllipsisType, *map(type, DEVICE_TYPES)}


class Unsuitable(Exception):
    """NumPy must run this. The message says why, for the report."""


class Internal:
    """Never seen outside a region."""

    __slots__ = ()


class Deferred(Internal):
    """One of NumPy's floating-point scalars, whose value is still on the device. `array` has no dimensions."""

    __slots__ = ("array", "value")

    def __init__(self, array: Any) -> None:
        self.array = array
        self.value: Any = None


class Stream(Internal):
    """An iterator or a dict's view that the region has made. Those from outside may not be advanced."""

    __slots__ = ("items", "length")

    def __init__(self, items: Iterable[Any], length: int | None) -> None:
        self.items, self.length = items, length


class Method(Internal):
    __slots__ = ("name", "owner")

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name


def is_named_tuple(value: Any) -> bool:
    kind = type(value)
    return (
        issubclass(kind, tuple)
        and hasattr(kind, "_fields")
        and all(getattr(kind, name) is getattr(tuple, name) for name in ("__getitem__", "__iter__", "__len__"))
    )


def like(sequence: Any, items: Iterable[Any]) -> Any:
    """A list or a tuple of the same class."""
    return list(items) if type(sequence) is list else tuple.__new__(type(sequence), items)


def leaves(value: Any) -> list[Any]:
    """What lies inside lists and tuples."""
    found: list[Any] = []
    for each in value if isinstance(value, SEQUENCES) else (value,):
        found += leaves(each) if isinstance(each, SEQUENCES) else (each,)
    return found


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same lists and tuples, with `function` applied to what lies inside them."""
    return like(value, [mapped(function, each) for each in value]) if isinstance(value, SEQUENCES) else function(value)


def array_of(value: Any) -> Any:
    return value.array if type(value) is Deferred else value


def arrays_in(value: Any) -> list[Any]:
    found = []
    for each in value if isinstance(value, SEQUENCES) else (value,):
        if type(each) is np.ndarray:
            found.append(each)
        elif type(each) is Deferred:
            found.append(each.array)
        elif isinstance(each, SEQUENCES):
            found += arrays_in(each)
    return found


def reason_for(error: BaseException) -> str:
    if isinstance(error, Unsuitable):
        return str(error)
    return f"it {'gives' if isinstance(error, Warning) else 'raises'} {type(error).__name__}: {error}"


def refusal_of(value: Any) -> Unsuitable:
    name = f"an array of dtype {value.dtype}" if type(value) is np.ndarray else f"a {type(value).__name__}"
    return Unsuitable(f"it uses {name}")
