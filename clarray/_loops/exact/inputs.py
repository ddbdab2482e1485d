"""Describing whatever a plain Python loop is given, or finds among its globals."""

import ast
import enum
import inspect
from collections.abc import Sequence
from functools import cache, partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from clarray._core.array import Array
from clarray._core.values.handle import Component
from clarray._loops import Dispatcher, outside
from clarray._loops.arguments import Arguments
from clarray.ops.ir import dtypes, live
from clarray.ops.ir.node import SCALAR
from clarray.ops.loops.exact.arithmetic import LARGEST
from clarray.ops.loops.exact.functions import NumbasCallee
from clarray.ops.loops.exact.objects import BoundType, ExactEnvironment, RecordType, RoundType, SpanType, StreamType
from clarray.ops.loops.exact.paths import fits_single
from clarray.ops.loops.frontend.environment import Callee
from clarray.ops.loops.frontend.rules import NUMPY
from clarray.ops.loops.frontend.values import Conflict, Listed, RestartError
from clarray.ops.loops.program import ScalarType, StaticType, TupleType
from clarray.ops.loops.translate import UNBOUND
from clarray.random import Generator, RandomState
from clarray.random._draws import Stream

_NUMBERS = frozenset((bool, float, complex, *(dtype.type for dtype in dtypes.SUPPORTED)))
_GENERATORS = (Generator, RandomState)
_STATIC = (str, bytes, type, ModuleType, FunctionType, np.dtype, np.finfo, np.iinfo, enum.Enum)
_MOST_ITEMS = 64  # of a tuple, list or dict
_DEEPEST = 5
_ABSENT: Any = object()


class First(NamedTuple):
    """A float that a variable has before a loop which assigns to it."""

    value: Any


def _is_static(value: Any) -> bool:
    """Whether it becomes part of the program."""
    if value is None or value is ... or value is UNBOUND or issubclass(type(value), _STATIC):
        return True
    is_librarys = type(value).__module__.partition(".")[0] in ("builtins", "numpy", "scipy", "clarray", "numba")
    return is_librarys and callable(value) and type(value) is not MethodType


@cache
def _opaque(what: str) -> StaticType:
    """Only to use such a value keeps a loop from being compiled."""
    return StaticType(Conflict(what))


def _field(value: Any, name: str) -> Any:
    """An attribute that can be read without running any code."""
    member = inspect.getattr_static(type(value), name, None)
    if type(member) is MemberDescriptorType:
        return getattr(value, name, _ABSENT)
    return _ABSENT if inspect.isdatadescriptor(member) else getattr(value, "__dict__", {}).get(name, _ABSENT)


def _is_plain_object(kind: Any) -> bool:
    return kind is SimpleNamespace or (
        kind.__new__ is object.__new__ and kind.__getattribute__ is object.__getattribute__
    )


class Inputs(Arguments):
    """Of an object, only the attributes with these names are described."""

    __slots__ = ("_attributes", "_depth", "_positions", "streams")

    def __init__(self, values: Sequence[Any], attributes: Sequence[str]) -> None:
        self.streams: list[Stream] = []
        self._positions: list[int] = []  # where those of the streams go among the numbers
        self._attributes, self._depth = attributes, 0
        super().__init__(values)

    @property
    def has_own(self) -> bool:
        return bool(self.streams) or any(span.owner is not None for span in self.spans)

    @property
    def has_numpys(self) -> bool:
        return any(span.owner is None for span in self.spans)

    def take_positions(self) -> None:
        """The caller holds the streams' locks."""
        for stream, place in zip(self.streams, self._positions, strict=True):
            position = (stream.position + 2**63) % 2**64 - 2**63
            if live.is_live(position):
                self.live.append((place, position))
            self.numbers[place] = getattr(position, "value", position)

    def _described(self, value: Any) -> Any:
        kind = type(value)
        if kind is First:
            (number,) = value
            is_round = number.derive(fits_single, (number,), True) if live.is_live(number) else fits_single(number)
            return RoundType(self._described(number)) if is_round else self._described(number)
        if kind is int:
            return super()._described(value) if abs(value) <= LARGEST else _opaque("an integer beyond 62 bits")
        if kind in _NUMBERS or live.is_live(value):
            return super()._described(value)
        if kind is np.ndarray:
            is_supported = value.dtype.isnative and dtypes.is_supported(value.dtype)
            return self._numpys(value) if is_supported else _opaque(f"an array of {value.dtype}")
        if issubclass(kind, Array):
            is_part = isinstance(value._owner, Component)
            return _opaque("a view of an array as another type") if is_part else super()._described(value)
        if _is_static(value):
            return StaticType(value)
        self._depth += 1
        found = self._compound(value) if self._depth <= _DEEPEST else None
        self._depth -= 1
        return found or _opaque(f"a value of type {kind.__name__}")

    def _scalar(self, value: Array) -> Any:
        node = value._value
        return self._described(node.dtype.type(node.value)) if node.op is SCALAR else ScalarType((self._own(value),))

    def _each(self, values: Any) -> tuple[Any, ...]:
        return tuple(map(self._described, values))

    def _compound(self, value: Any) -> Any:
        kind = type(value)
        if kind in (tuple, list) or (issubclass(kind, tuple) and "_fields" in vars(kind)):
            return TupleType(Listed if kind is list else kind, self._each(value)) if len(value) <= _MOST_ITEMS else None
        if kind is dict:
            is_record = len(value) <= _MOST_ITEMS and all(type(key) is str for key in value)
            return RecordType(dict, tuple(value), self._each(value.values())) if is_record else None
        if kind in (slice, range):
            has_plain_step = value.step is None or type(value.step) is int
            return SpanType(kind, value.step, self._each((value.start, value.stop))) if has_plain_step else None
        if kind in _GENERATORS:
            return self._stream(value, None)
        if kind is MethodType and type(value.__self__) in _GENERATORS:
            return self._stream(value.__self__, value.__name__)
        if kind is MethodType:
            return BoundType((), self._each((value.__func__, value.__self__)))
        if kind is partial:
            return BoundType(tuple(value.keywords), self._each((value.func, *value.args, *value.keywords.values())))
        if not _is_plain_object(kind):
            return None
        fields = {name: found for name in self._attributes if (found := _field(value, name)) is not _ABSENT}
        return RecordType(kind, tuple(fields), self._each(fields.values()))

    def _stream(self, generator: Any, method: str | None) -> StreamType:
        if (stream := generator._stream) not in self.streams:
            self.streams.append(stream)
            self.numbers += [stream.key, 0]
            self._positions.append(len(self.numbers) - 1)
        return StreamType(type(generator), self.streams.index(stream), method)


class Surroundings(outside.Outside, ExactEnvironment):
    """Even a number outside the loop is an argument of its kernel, so that a change to it needs no compiling."""

    def __init__(self, loop: ast.stmt, inputs: int) -> None:
        super().__init__(NUMPY, inputs)
        self.attributes = sorted({node.attr for node in ast.walk(loop) if isinstance(node, ast.Attribute)})
        self._converters: set[str] = set()  # the libraries whose `asarray` it uses

    def name_of(self, value: Any) -> str | None:
        if (name := super().name_of(value)) == "asarray":
            self._converters.add("numpy" if value is np.asarray else "clarray")
        return name

    def may_convert(self, inputs: Inputs) -> bool:
        """Whether `asarray` may get the other library's array. It then copies, which a kernel's never does."""
        return ("numpy" in self._converters and inputs.has_own) or ("clarray" in self._converters and inputs.has_numpys)

    def is_data(self, value: Any) -> bool:
        return not _is_static(value)

    def want_attribute(self, name: str) -> None:
        if name not in self.attributes:
            self.attributes.append(name)
            raise RestartError

    def callee_of(self, value: Any) -> Callee | None:
        """What other decorators make of a function has rules of its own."""
        if isinstance(value, Dispatcher):
            return NumbasCallee(value.py_func, value.compiled.options)
        if type(value).__module__ == "clarray._jit":
            return self.callee_of(value.__wrapped__)
        is_plain = isinstance(value, FunctionType) and not inspect.isgeneratorfunction(value)
        return Callee(value) if is_plain else None
