"""Inputs that are neither numbers nor arrays: objects with attributes, dictionaries, methods and generators."""

import ast
import enum
import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple, cast

import numpy as np

from clarray.ops.ir.dtypes import INT64
from clarray.ops.loops.exact.draws import Draws, Stream
from clarray.ops.loops.frontend.environment import Environment
from clarray.ops.loops.frontend.values import NUMBERS, Conflict, Value, like
from clarray.ops.loops.operands import UINT64, ZERO, Affine

_WITH_FIXED_ATTRIBUTES = (np.dtype, np.finfo, np.iinfo, enum.Enum)


class ExactEnvironment(Environment):
    @abstractmethod
    def want_attribute(self, name: str) -> None:
        """If objects have not been described with this attribute, they will be, and `RestartError` is raised."""


class RecordType(NamedTuple):
    """An object with these of its attributes, or a dictionary with these keys."""

    kind: type
    names: tuple[str, ...]
    items: tuple[Any, ...]


class BoundType(NamedTuple):
    """A function, its first arguments, and the keyword arguments with these names."""

    names: tuple[str, ...]
    items: tuple[Any, ...]


class SpanType(NamedTuple):
    """A `slice` or a `range`, by its start and stop. Its step is part of the program."""

    kind: type
    step: int | None
    items: tuple[Any, ...]


class RoundType(NamedTuple):
    """One of Python's floats that single precision holds, as a variable's first value."""

    number: Any


class StreamType(NamedTuple):
    """A generator, or one of its methods. The first that has a stream brings its key and position as parameters."""

    kind: type
    number: int
    method: str | None


@dataclass(frozen=True, eq=False)
class Record:
    kind: type
    fields: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Bound:
    function: Value
    args: tuple[Value, ...]
    keywords: dict[str, Value]


@dataclass(frozen=True, eq=False)
class Generator:
    kind: type
    stream: Stream
    method: str | None


OBJECTS = (Record, Bound, Generator)


class Objects(Draws):
    def argument(self, kind: Any, numbers: Iterator[Any]) -> Value:
        if isinstance(kind, RoundType):
            self.round_floats.add(self.number(value := super().argument(kind.number, numbers)))
            return value
        if isinstance(kind, StreamType):
            if kind.number == len(self.streams):
                key, start = self._parameter(UINT64, numbers), cast(Affine, self._parameter(INT64, numbers))
                self.streams.append(Stream(key, start, self.cell(ZERO, "the position of a random generator")))
            return Generator(kind.kind, self.streams[kind.number], kind.method)
        if not isinstance(kind, RecordType | BoundType | SpanType):
            return super().argument(kind, numbers)
        items = [self.argument(each, numbers) for each in kind.items]
        if isinstance(kind, SpanType):
            items.append(None if kind.step is None else self.literal(kind.step))
            return slice(*items) if kind.kind is slice else self.call("builtins.range", *items)
        count = len(items) - len(kind.names)
        named = dict(zip(kind.names, items[count:], strict=True))
        return (
            Record(kind.kind, named) if isinstance(kind, RecordType) else Bound(items[0], tuple(items[1:count]), named)
        )

    def usable(self, value: Value) -> Value:
        if isinstance(value, Conflict):
            self.decline(value.reason)
        return value

    def as_numbas(self, value: Value) -> Value:
        """With no weak numbers in it."""
        if isinstance(value, tuple):
            return like(value, map(self.as_numbas, value))
        if isinstance(value, OBJECTS):
            self.decline("an object in a function under `njit`")
        return self.at(self.array(value), ()) if isinstance(value, NUMBERS) else value

    def outside(self, key: Any, read: Callable[[], Any]) -> Value:
        value = self.usable(super().outside(key, read))
        return value if self.is_exact else self.as_numbas(value)

    def constant_for(self, found: Any) -> Value:
        if isinstance(found, enum.Enum) and self.is_exact:
            return Conflict("an enumeration of numbers") if isinstance(found, int | float) else found
        return super().constant_for(found)

    def static(self, value: Value, what: str) -> Any:
        """An integer that the call was given becomes a constant, under a guard."""
        number = self.number(value) if isinstance(value, NUMBERS) else None
        if isinstance(number, Affine) and self._sample and all(var.is_given for var, _ in number.terms):
            now = self._sample.exact(number)
            if self.holds(number - now, -number + now):
                return now
        return super().static(value, what)

    def module_attribute(self, owner: Any, name: str) -> Value:
        is_fixed = isinstance(owner, _WITH_FIXED_ATTRIBUTES)
        if is_fixed or (self.environment.name_of(owner) is not None and type(getattr(owner, name, None)) is float):
            return self.constant_for(getattr(owner, name))
        if not isinstance(owner, type) and not inspect.ismodule(owner):
            self.decline(f"`{name}`")
        return super().module_attribute(owner, name)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Generator) and owner.method is None and hasattr(owner.kind, name):
            return Generator(owner.kind, owner.stream, name)
        if not isinstance(owner, Record) or owner.kind is dict:
            return super().attribute(self.usable(owner), name)
        cast(ExactEnvironment, self.environment).want_attribute(name)
        if name in owner.fields:
            return self.usable(owner.fields[name])
        key = id(owner.kind), name
        member = self.environment.watch(key, partial(inspect.getattr_static, owner.kind, name, None))
        if isinstance(member, FunctionType):
            return Bound(member, (owner,), {})
        if type(member) is property:
            return self.call(member.fget, owner)
        if member is None or (hasattr(member, "__get__") and type(member) is not staticmethod):
            self.decline(f"the attribute `{name}`")
        return self.outside(key, partial(getattr, owner.kind, name))

    def item(self, owner: Value, key: Value) -> Value:
        if isinstance(owner, Record) and owner.kind is dict and isinstance(key, str) and key in owner.fields:
            return self.usable(owner.fields[key])
        return super().item(owner, key)

    def is_plain_field(self, target: ast.Attribute) -> bool:
        """Whether assigning its own value to it does nothing."""
        owner = self.value(target.value)
        if not isinstance(owner, Record) or target.attr not in owner.fields:
            return False
        return not isinstance(inspect.getattr_static(owner.kind, "__setattr__"), FunctionType)

    def call(self, function: Any, *args: Value, **keywords: Value) -> Value:
        if isinstance(function, Bound):
            return self.call(function.function, *function.args, *args, **(function.keywords | keywords))
        if isinstance(function, Record):
            return self.call(self.attribute(function, "__call__"), *args, **keywords)
        if isinstance(function, Generator) and function.method:
            return self.draw(function.stream, function.method, *args, **keywords)
        if self.is_exact and hasattr(function, "_inlined"):
            self.decline("a function under `vectorize` or its kin")
        if isinstance(function, type) and "_fields" not in vars(function) and hasattr(function, "_fields"):
            self.decline(f"making a {function.__name__}")
        return super().call(self.usable(function), *args, **keywords)
