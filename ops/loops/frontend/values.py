"""What a name stands for while a function is translated.

A number is an operand of the tree, or a `Weak` one. Tuples and slices are Python's, with such values inside.
Anything else, such as None, a string or a dtype, stands for itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from clarray.ops.ir.dtypes import DType
from clarray.ops.loops.frontend.rules import WEAK_KINDS, Kind
from clarray.ops.loops.operands import ONE, ZERO, Affine, Const, Operand, Var
from clarray.ops.loops.tree import Base, Extents

Value: TypeAlias = Any


class RestartError(Exception):
    """The region reads outside data, which must become one of its arguments."""


@dataclass(frozen=True)
class Weak:
    """One of Python's own numbers, under rules that tell those from NumPy's."""

    operand: Operand


@dataclass(frozen=True)
class Mixed:
    """A number whose type depends on the path that was taken. `tag` is the one of `tags` that names its type."""

    operand: Operand  # in a type that holds any of them
    tags: frozenset[int]
    tag: Operand

    @property
    def dtype(self) -> DType:
        return self.operand.dtype


class Axis(NamedTuple):
    """How an axis of a view moves through its base. One that does not move has no `along`."""

    along: int | None
    step: Affine = ONE


@dataclass(frozen=True, eq=False)
class View:
    """An array with elements in memory."""

    base: Base
    start: Extents  # the subscripts of its first element
    axes: tuple[Axis, ...]
    shape: Extents

    @classmethod
    def of(cls, base: Base) -> "View":
        return cls(base, (ZERO,) * len(base.shape), tuple(map(Axis, range(len(base.shape)))), base.shape)

    @property
    def dtype(self) -> DType:
        return self.base.dtype

    @property
    def unit_axis(self) -> int | None:
        """The axis along which neighbours are neighbours in memory."""
        pairs = enumerate(self.axes)
        return next((k for k, axis in pairs if axis.along is not None and self.base.strides[axis.along] == ONE), None)


@dataclass(frozen=True, eq=False)
class Lazy:
    """An array expression. `at` writes the statements that compute one element."""

    shape: Extents
    dtype: DType
    at: Callable[[Extents], Operand]
    unit_axis: int | None
    is_cheap: bool = False  # so that computing an element again costs no more than loading it


@dataclass(frozen=True, eq=False)
class Selection:
    """`values[mask]`, before anything needs to know how many elements that has."""

    values: "View | Lazy"
    mask: "View | Lazy"

    @property
    def dtype(self) -> DType:
        return self.values.dtype


@dataclass(frozen=True, eq=False)
class List:
    """A list of numbers, or of tuples of numbers with an array for each place in them."""

    length: View
    columns: tuple[View, ...]
    has_tuples: bool


class Listed(tuple[Value, ...]):
    """A list that is never changed."""

    __slots__ = ()


class Held(Listed):
    """One that a name still leads to, and so must not be changed by way of another."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class Sequence:
    """What a loop goes over, such as a `range` or a `zip`."""

    count: Affine
    item: Callable[[Affine], Value]
    is_prange: bool = False
    parts: "tuple[Sequence, ...]" = ()  # if it is their product, as `ndindex` is


@dataclass(frozen=True, eq=False)
class Library:
    """A function or module that is known by its name, with its first arguments if it is a method."""

    name: str
    bound: tuple[Value, ...] = ()


@dataclass(frozen=True, eq=False)
class Conflict:
    """Where paths meet, a name whose values have no common type. Only to use it is an error."""

    reason: str


Array: TypeAlias = View | Lazy
NUMBERS = (Var, Const, Affine, Weak, Mixed)
ARRAYS = (View, Lazy, Selection)
SHAPED = (*ARRAYS, List, tuple)  # what NumPy takes for an array


def kind_of(value: Value) -> Kind:
    if isinstance(value, Weak):
        return WEAK_KINDS[value.operand.dtype.kind]
    return value.dtype


def like(original: tuple[Value, ...], items: Any) -> tuple[Value, ...]:
    """A tuple of the same class."""
    return tuple.__new__(type(original), items)


def held(value: Value) -> Value:
    """The value as a name gives it."""
    if not isinstance(value, tuple) or not any(isinstance(each, tuple) for each in value):
        return Held(value) if type(value) is Listed else value
    return Held(map(held, value)) if isinstance(value, Listed) else like(value, map(held, value))


def describe(value: Value) -> str:
    if isinstance(value, NUMBERS):
        return f"a number of type {(value.operand if isinstance(value, Weak) else value).dtype}"
    if isinstance(value, ARRAYS):
        return f"a {1 if isinstance(value, Selection) else len(value.shape)}-d array of {value.dtype}"
    if isinstance(value, List | Listed):
        return "a list"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"
