"""Translating a loop so that it means just what it does in Python and NumPy.

What cannot be kept exact is declined. What only a run can show, such as an integer that outgrows 64 bits, is checked,
and any check that fails is a `RerunError`: the caller then undoes the run and leaves the loop to Python.
The translator gains the layers Arithmetic < Paths < Aliasing < Draws < Objects < Functions < Syntax < ExactTranslator.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

from clarray.ops.loops.errors import RerunError
from clarray.ops.loops.exact.objects import OBJECTS
from clarray.ops.loops.exact.paths import Doubtful, settled
from clarray.ops.loops.exact.syntax import Syntax
from clarray.ops.loops.frontend.composites import Composite, Maybe
from clarray.ops.loops.frontend.values import NUMBERS, Listed, Mixed, Value, Weak
from clarray.ops.loops.operands import Operand, Var, constant, newest_in
from clarray.ops.loops.program import Program
from clarray.ops.loops.translate import UNBOUND, Outcome
from clarray.ops.loops.tree import Body, Check, CheckIndex, For, leaves, operands_of, walk, with_bodies


class Scalar(NamedTuple):
    """A result that is one of NumPy's numbers. It stays on the device, in an array of no dimensions."""

    array: Any


class OneOf(NamedTuple):
    """A result whose type a tag tells. `number` counts if that is one of Python's, and else `scalar`."""

    tag: Any
    number: Any
    scalar: Scalar


class Perhaps(NamedTuple):
    """A result for a name that may be None, or have no value."""

    is_there: Any
    value: Any
    otherwise: Any


@dataclass(eq=False)
class ExactProgram(Program):
    """Its outcome's value is a pair: the region's own, and how many positions each random stream has moved on."""

    reads_values: bool  # as plain Python it would bring elements to the host, say to branch on them


def _without_steady_checks(body: Body, serial: int, moved: Body) -> Body:
    before_jumps = set(takewhile(lambda each: not leaves([each]), body))
    kept: Body = []
    for each in body:
        if each in before_jumps and isinstance(each, Check) and newest_in(operands_of(each)) < serial:
            moved.append(each)
        elif each in before_jumps and isinstance(each, For):
            kept.append(with_bodies(each, [_without_steady_checks(each.body, serial, moved)]))
        else:
            kept.append(each)
    return kept


class ExactTranslator(Syntax):
    _has_lists = False  # among its inputs. One that came back would be a copy

    def argument(self, kind: Any, numbers: Iterator[Any]) -> Value:
        value = super().argument(kind, numbers)
        self._has_lists |= isinstance(value, Listed)
        return value

    def request(self, kind: str, subject: Value) -> None:
        if kind != "finish":
            self.decline(f"`{kind}`")
        drawn = tuple(Weak(self.read(stream.drawn)) for stream in self.streams)
        super().request(kind, Outcome(subject.has_returned, (subject.value, drawn)))

    def _scalar(self, number: Operand, operands: list[Operand]) -> Scalar:
        self.put(array := self.allocate((), number.dtype), (), number)
        return Scalar(super()._described(array, operands))

    def _described(self, value: Value, operands: list[Operand]) -> Any:
        if isinstance(value := settled(value), Doubtful | Maybe):
            flag, otherwise = (value.is_bound, UNBOUND) if isinstance(value, Doubtful) else (value.is_there, None)
            return Perhaps(super()._described(flag, operands), self._described(value.value, operands), otherwise)
        if isinstance(value, Mixed):
            # A replay holds only while the host is told the same, so it is told nothing of a value that it can leave.
            number = self.select(self.is_pythons(value), value.operand, constant(0, value.dtype))
            told = super()._described(value.tag, operands), super()._described(number, operands)
            return OneOf(*told, self._scalar(value.operand, operands))
        if isinstance(value, NUMBERS) and not isinstance(value, Weak):
            return self._scalar(self.number(value), operands)
        if isinstance(value, Weak):
            self.require_double(value.operand.dtype)
        if isinstance(value, (*OBJECTS, Composite)) or (isinstance(value, Listed) and self._has_lists):
            self.decline("handing back an object")
        return super()._described(value, operands)

    def tidied(self) -> Body:
        """A failed check undoes the whole run, so one that is the same in each turn may come before the loop."""
        body: Body = []
        for each in super().tidied():
            inner = _without_steady_checks(each.body, each.serial, body) if isinstance(each, For) else None
            body.append(each if inner is None else with_bodies(each, [inner]))
        for each in walk(body):
            if isinstance(each, Check | CheckIndex):
                each.failure = each.failure._replace(kind=RerunError)
        return body

    def program(self, key: Var) -> ExactProgram:
        program = super().program(key)
        if program.random_key:
            self.decline("the random numbers of `njit`")
        return ExactProgram(**vars(program), reads_values=self.reads_values)
