"""Writing a loop tree, with constants folded, equal values shared, and what is known of integers kept track of."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, cast

import numpy as np

from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import BOOL, INT32, INT64, DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops import operations
from clarray.ops.loops.operands import (
    FALSE,
    HIGHEST,
    LOWEST,
    ONE,
    TRUE,
    ZERO,
    Affine,
    Facts,
    Interval,
    Operand,
    Place,
    Var,
    affine,
    constant,
    interval_of,
    known,
    limits,
    newest_in,
    value_of,
    variables_in,
)
from clarray.ops.loops.operations import ufunc
from clarray.ops.loops.prover import Prover
from clarray.ops.loops.tree import Assign, Base, Body, Extents, For, If, Let, Load, Statement, Store, Verdict


@dataclass
class Scope:
    """A list of statements that is being written, and what holds at its end."""

    statements: Body = field(default_factory=list)
    facts: Facts = ()
    values: dict[Any, Any] = field(default_factory=dict)  # operations that have been computed, and their results

    def inner(self, facts: Facts = ()) -> "Scope":
        return Scope([], self.facts + facts, dict(self.values))


def facts_if(condition: Operand, truth: bool) -> Facts:
    if not isinstance(condition, Var):
        return ()
    facts = condition.if_true if truth else condition.if_false
    if facts or not condition.is_given:
        return facts
    return (affine(condition) - 1,) if truth else (-affine(condition),)  # the host can tell where a call will not go


class Builder:
    def __init__(self, prover: Prover, place: Place) -> None:
        self.prover = prover
        self.place = place
        self.scope = Scope()

    def emit(self, statement: Statement) -> None:
        self.scope.statements.append(statement)

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = outer

    def adopt(self, scope: Scope) -> None:
        """Go on as if an inner scope's statements had been written here."""
        self.scope.statements += scope.statements
        self.scope.facts, self.scope.values = scope.facts, scope.values

    @contextmanager
    def only_if(self, condition: Operand) -> Iterator[None]:
        with self.inside(self.scope.inner(facts_if(condition, True))) as scope:
            yield
        self.emit(If(condition, scope.statements))

    @contextmanager
    def loop(
        self, count: Affine, kind: str = "array", verdict: Verdict | None = None, is_fast_math: bool = False
    ) -> Iterator[Affine]:
        """Gives the counter. Without a verdict, the dependence tests will judge the loop."""
        counter = Var(INT64)
        counter.low, counter.high, counter.ceiling = 0, max(min(count.interval[1], HIGHEST) - 1, 0), count - 1
        facts: Facts = (count - 1 - affine(counter),)
        if (var := count.as_var) and var.op is operations.DISTANCE:
            start, stop = cast(Extents, var.args)
            facts += (stop - start - 1 - affine(counter),)
        with self.inside(self.scope.inner(facts)) as scope:
            yield affine(counter)
        verdict = verdict or Verdict(UNJUDGED)
        self.emit(For(counter, count, scope.statements, self.place, kind, verdict, is_fast_math=is_fast_math))

    def holds(self, *claims: Affine) -> bool:
        """Whether each is at least zero here."""
        return self.prover.holds(claims, self.scope.facts)

    def are_equal(self, a: Affine, b: Affine) -> bool:
        return a == b or self.holds(a - b, b - a)

    def cell(self, value: Operand, name: str = "") -> Var:
        self.emit(Assign(cell := Var(value.dtype, name), value))
        return cell

    def read(self, cell: Var) -> Operand:
        var = Var(cell.dtype)
        var.low, var.high = cell.low, cell.high
        self.emit(Let(var, None, (value_of(cell),)))
        return value_of(var)

    def load(self, base: Base, index: Extents) -> Operand:
        """A boolean's byte may hold any number, if its array is a view of another type."""
        self.emit(Load(var := Var(base.dtype), base, index, self.scope.facts))
        return self.compute(operations.NONZERO, var) if base.dtype == BOOL else value_of(var)

    def store(self, base: Base, index: Extents, value: Operand) -> None:
        self.emit(Store(base, index, self.cast(value, base.dtype), self.scope.facts))

    def define(self, op: Map | None, *args: Operand, within: Interval | None = None) -> Var:
        """A variable with the result, which is not simplified. `within` may hold only here, so it tells two apart."""
        if var := self.scope.values.get((op, args, within)):
            return cast(Var, var)
        self.scope.values[op, args, within] = var = Var(op.dtype if op else INT64)
        var.op, var.args, var.newest = op, args, newest_in(args)
        is_whole = all(each.dtype.kind in "biu" for each in (var, *args))
        var.is_given = is_whole and all(each.is_given for each in variables_in(args))
        if within and var.low <= within[0] and within[1] <= var.high:
            var.low, var.high = within
        self.emit(Let(var, op, args))
        return var

    def compute(self, op: Map, *args: Operand, within: Interval | None = None) -> Operand:
        """The operands have the types that `op` takes."""
        if all((value := known(each)) is not None for each in args):
            with np.errstate(all="ignore"):
                value = operations.evaluate(op, [known(each) for each in args])
            return constant(value, op.dtype)
        return value_of(self.define(op, *args, within=within))

    def _integer(self, op: Map, *args: Operand, within: Interval | None = None) -> Affine:
        return cast(Affine, self.compute(op, *args, within=within))

    def cast(self, value: Operand, dtype: DType) -> Operand:
        if value.dtype == dtype:
            return value
        if value.dtype.kind == "f" and dtype.kind in "iu" and dtype != np.uint64:
            whole = INT32 if np.can_cast(dtype, INT32) else INT64
            return self.cast(self.compute(operations.truncated(value.dtype, whole), value), dtype)
        if (number := known(value)) is not None:
            return constant(number, dtype)
        if dtype == BOOL and isinstance(value, Affine):
            return self.compare("not_equal", value, ZERO)
        is_whole = value.dtype.kind in "biu" and dtype.kind in "iu"
        if is_whole and isinstance(value, Var) and value.op is elementwise.cast(value.dtype):
            source, (least, most) = value.args[0], limits(value.dtype)
            if source.dtype == dtype and least <= interval_of(source)[0] and interval_of(source)[1] <= most:
                return source
            if dtype == INT64 and isinstance(source, Affine) and self.holds(source - least, -source + most):
                return source  # such as a counter that is declared as a uint16
        return value_of(self.define(elementwise.cast(dtype), value, within=interval_of(value) if is_whole else None))

    def fitted(self, value: Affine) -> Affine:
        """A sum that may wrap becomes a variable, so that proofs can take all sums for exact."""
        low, high = value.interval
        if low >= LOWEST and high <= HIGHEST:
            return value
        return affine(self.define(None, value)) if value.terms else cast(Affine, constant(value.constant, INT64))

    def times(self, a: Affine, b: Affine) -> Affine:
        if not a.terms or not b.terms:
            return self.fitted(b * a.constant if b.terms else a * b.constant)
        corners = [x * y for x in a.interval for y in b.interval]
        a, b = sorted((a, b), key=lambda each: [var.serial for var, _ in each.terms])
        return self._integer(ufunc("multiply", INT64, INT64), a, b, within=(min(corners), max(corners)))

    def product(self, extents: Iterable[Affine]) -> Affine:
        """From the last to the first, so that a size and the strides of C order share their variables."""
        return reduce(self.times, list(extents)[::-1], ONE)

    def extreme(self, a: Affine, b: Affine, is_larger: bool) -> Affine:
        (low, high), pick = (a - b).interval, max if is_larger else min
        if low >= 0 or high <= 0:
            return a if (low >= 0) == is_larger else b
        op = (operations.larger if is_larger else operations.smaller)(INT64)
        var = self.define(op, a, b, within=(pick(a.interval[0], b.interval[0]), pick(a.interval[1], b.interval[1])))
        var.facts = tuple((affine(var) - each) * (1 if is_larger else -1) for each in (a, b))
        if not is_larger:
            var.ceiling = min(a, b, key=lambda each: newest_in([each]))
        elif not b.terms and b.constant <= 0 and (inner := a.as_var) and inner.ceiling:
            var.ceiling = inner.ceiling if inner.ceiling.interval[0] >= 0 else None
        return affine(var)

    def distance(self, start: Affine, stop: Affine) -> Affine:
        """How many integers lie from `start` to before `stop`."""
        low, high = (stop - start).interval
        if high <= HIGHEST and self.holds(stop - start):
            return stop - start
        result = self._integer(operations.DISTANCE, start, stop, within=(max(low, 0), min(max(high, 0), HIGHEST)))
        if (var := result.as_var) and start.interval[0] >= 0 and stop.interval[0] >= 0:
            var.ceiling = stop
        return result

    def steps_in(self, distance: Affine, step: Affine) -> Affine:
        """`distance / step` rounded up, of a distance of at least zero and a positive step."""
        if step == ONE:
            return distance
        if distance.interval[1] + step.interval[1] > HIGHEST:
            is_partial = self.cast(self.compare("not_equal", self.rest(distance, step), ZERO), INT64)
            return self.fitted(self.quotient(distance, step) + cast(Affine, is_partial))
        result = self.quotient(distance + step - 1, step)
        if var := result.as_var:
            var.ceiling = distance
        return result

    def quotient(self, a: Affine, b: Affine) -> Affine:
        """Of `a` at least zero by a positive `b`."""
        if b == ONE:
            return a
        result = self._integer(operations.QUOTIENT, a, b, within=(0, max(a.interval[1] // max(b.interval[0], 1), 0)))
        if var := result.as_var:
            multiple = result * b.constant
            var.facts = (a - result,) if b.terms else (a - multiple, multiple + b - 1 - a)
            var.ceiling = a
        return result

    def rest(self, a: Affine, b: Affine, op: Map = operations.REST) -> Affine:
        """The remainder by a positive `b`."""
        result = self._integer(op, a, b, within=(0, max(b.interval[1] - 1, 0)))
        if var := result.as_var:
            var.facts, var.ceiling = (b - 1 - result,), b - 1
        return result

    def compare(self, name: str, a: Affine, b: Affine) -> Operand:
        """A ufunc's comparison of integers, with what each answer tells."""
        if name.startswith("greater"):
            return self.compare(name.replace("greater", "less"), b, a)
        room = b - a - (name == "less")
        low, high = room.interval
        if name.startswith("less"):
            answer = True if low >= 0 else False if high < 0 else None
            if_true: Facts = (room,)
            if_false: Facts = (-room - 1,)
        else:
            answer = False if low > 0 or high < 0 else True if low == high else None
            # Two numbers that differ, of which one is known to be no less, differ by at least one.
            ordered = [side for side in (room, -room) if side.interval[0] >= 0 or side in self.scope.facts]
            if_true, if_false = (room, -room), tuple(side - 1 for side in ordered)
            if name == "not_equal":
                answer, if_true, if_false = None if answer is None else not answer, if_false, if_true
        if answer is not None:
            return TRUE if answer else FALSE
        var = self.define(ufunc(name, INT64, INT64), a, b)
        if not var.if_true and not var.if_false:  # facts from a narrower scope than its own must not be added
            var.if_true, var.if_false = if_true, if_false
        return var

    def negated(self, condition: Operand) -> Operand:
        result = self.compute(ufunc("logical_not", BOOL), condition)
        if isinstance(result, Var):
            result.if_true, result.if_false = facts_if(condition, False), facts_if(condition, True)
        return result

    def both(self, a: Operand, b: Operand) -> Operand:
        if known(a) is not None or known(b) is not None:
            return FALSE if FALSE in (a, b) else b if a == TRUE else a
        var = self.define(ufunc("bitwise_and", BOOL, BOOL), a, b)
        var.if_true = facts_if(a, True) + facts_if(b, True)
        return var

    def either(self, a: Operand, b: Operand) -> Operand:
        if known(a) is not None or known(b) is not None:
            return TRUE if TRUE in (a, b) else b if a == FALSE else a
        var = self.define(ufunc("bitwise_or", BOOL, BOOL), a, b)
        var.if_false = facts_if(a, False) + facts_if(b, False)
        return var

    def select(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        if known(condition) is not None or a == b:
            return b if condition == FALSE else a
        ends = [end for each in (a, b) for end in interval_of(each)] if a.dtype.kind in "iu" else None
        return self.compute(
            elementwise.where(a.dtype), condition, a, b, within=(min(ends), max(ends)) if ends else None
        )

    def choose(self, condition: Operand, a: Affine, b: Affine) -> Affine:
        return cast(Affine, self.select(condition, a, b))


UNJUDGED = "it has not been tested"
