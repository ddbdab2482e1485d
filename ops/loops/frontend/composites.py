"""Values that are made of several others. Where paths meet they are taken apart, and put together again."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from clarray.ops.loops.frontend.merging import MISSING
from clarray.ops.loops.frontend.numbers import Numbers
from clarray.ops.loops.frontend.values import Conflict, List, Sequence, Value, View, like
from clarray.ops.loops.operands import FALSE, TRUE, Affine, Operand

_PRESENCE = " is there"  # ends the name under which a `Maybe` carries its flag


class Composite:
    """A dataclass whose fields are all values."""

    def parts(self) -> tuple[Value, ...]:
        return tuple(getattr(self, each.name) for each in fields(self))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Maybe(Composite):
    """None on some paths, and a value on others."""

    is_there: Operand
    value: Value


@dataclass(frozen=True, eq=False)
class Range(Composite):
    writer: Numbers
    start: Affine
    step: Affine
    count: Affine

    def item(self, counter: Affine) -> Value:
        t, start, step = self.writer, self.start, self.step
        is_plain = not step.terms and abs(step.constant) == 1  # then no item can wrap, whatever the bounds say
        return t.pythons(start + counter * step.constant if is_plain else t.fitted(start + t.times(counter, step)))


@dataclass(frozen=True, eq=False)
class Table(Composite):
    """A dictionary, or without values a set. Its *entries* keep the order in which they came."""

    keys: List
    values: List | None
    codes: List  # each entry's hash, or -1 if it has been removed
    slots: List  # an entry's position, or -1. The search for a key starts at its hash, and goes on to the next slot
    removed: View  # the count of such entries


@dataclass(frozen=True, eq=False)
class GivenList(List, Composite):
    """The caller's list, which a kernel cannot resize. It has no `length` but that of its columns."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Live(Sequence):
    """A sequence whose length follows that of lists."""

    lists: tuple[List, ...]
    count_now: Callable[[], Affine]


@dataclass(frozen=True, eq=False, kw_only=True)
class Flat(Sequence):
    """`view.flat`, where the elements do not lie in order."""

    view: View


class FlatView(View):
    """`view.flat`, where they do."""


class Rows(View):
    """The caller's list of lists. A kernel can change the innermost items, but cannot move a row."""


class Built(tuple[Any, ...]):
    """A composite as the host is told of it: a function that makes Python's object, and then its arguments."""

    __slots__ = ()


def may_be_none(values: Iterable[Value]) -> bool:
    """Whether a name for which these arrive becomes a `Maybe`."""
    kinds = {type(each) for each in values if each is not MISSING}
    return Maybe in kinds or (type(None) in kinds and len(kinds) > 1)


def _packed(value: Value) -> Value:
    if isinstance(value, Composite):
        return type(value), *map(_packed, value.parts())
    return like(value, map(_packed, value)) if isinstance(value, tuple) else value


def _unpacked(value: Value) -> Value:
    if not isinstance(value, tuple) or not value:
        return value
    first, *rest = items = list(map(_unpacked, value))
    if not (isinstance(first, type) and issubclass(first, Composite)):
        return like(value, items)
    kind: Any = first
    return next((each for each in rest if isinstance(each, Conflict)), None) or kind(*rest)


def taken_apart(variables: Mapping[str, Value], optional: Iterable[str]) -> dict[str, Value]:
    """Composites become tuples. An optional name becomes a flag, and a value if it has one."""
    parts = {name: value for name, value in variables.items() if value is not MISSING}
    for name in sorted(parts.keys() & optional):
        if (value := parts.pop(name)) is None:
            parts[name + _PRESENCE] = FALSE
        else:
            parts[name + _PRESENCE], parts[name] = value.parts() if isinstance(value, Maybe) else (TRUE, value)
    return {name: _packed(value) for name, value in parts.items()}


def put_together(parts: Mapping[str, Value]) -> dict[str, Value]:
    variables = {name: _unpacked(value) for name, value in parts.items() if not name.endswith(_PRESENCE)}
    for name in (name.removesuffix(_PRESENCE) for name in parts if name.endswith(_PRESENCE)):
        value = variables.get(name)
        is_plain = value is None or isinstance(value, Conflict)
        variables[name] = value if is_plain else Maybe(parts[name + _PRESENCE], value)
    return variables
