"""A translated region, and the types of the values that it is translated for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarray.ops.ir.dtypes import DType
from clarray.ops.loops.operands import Place, Var
from clarray.ops.loops.prover import Guard
from clarray.ops.loops.tree import Body, Buffer, Extents, Failure, Request

Serve = Callable[[Request, Sequence[Any]], None]  # does what a request asks, given the values that it tells


class NumberType(NamedTuple):
    """Its parameter is the number, or its real and its imaginary part."""

    dtype: DType
    is_pythons: bool
    is_moderate: bool = False  # an int64 that is no larger than an extent can be


class ArrayType(NamedTuple):
    """Its parameters are its offset, its extents and, unless it is dense, its strides. All count elements."""

    dtype: DType
    ndim: int
    layout: str  # "C" or "F" if dense; "rows" if the last stride is 1; "repeating" if elements may coincide; or "any"
    buffer: int
    memory: int  # arrays of one buffer share no element if these differ
    is_writeable: bool


class ScalarType(NamedTuple):
    """A number that lies in the device's memory, as an array of no dimensions."""

    items: tuple[Any]


class TupleType(NamedTuple):
    kind: type
    items: tuple[Any, ...]


class ListType(NamedTuple):
    """A list of numbers as an array, or a list of tuples with an array for each place in them."""

    items: tuple[Any, ...]
    has_tuples: bool


class StaticType(NamedTuple):
    """A value that is part of the program, such as None, a string, a dtype or a function."""

    value: Any


class GeneratorType(NamedTuple):
    """A source of random numbers."""

    name: str


class Heavy(NamedTuple):
    """An operation that has kernels of its own, which are better once the product of `extents` passes a limit."""

    what: str
    place: Place
    extents: Extents
    limit_on_cpu: float
    limit_on_gpu: float


@dataclass(eq=False)
class Program:
    name: str
    parameters: list[Var]  # the numbers of a call, in the order of its types
    random_key: Var | None  # one more, if it draws random numbers
    arguments: list[Buffer]
    body: Body
    guards: list[Guard]
    heavy: list[Heavy]
    escaping: list[Buffer]  # local arrays that may be results
    is_fast_math: bool


def raised_for(failure: Failure, *details: int) -> BaseException:
    """The user's own messages stay as they are, with the line as a note."""
    if not failure.is_users:
        return failure.kind(f"{failure.message.format(*details)}, in {failure.place}")
    error = failure.kind(*filter(None, [failure.message]))
    error.add_note(f"in {failure.place}")
    return error
