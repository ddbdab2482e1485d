"""Python statements as C.

A name takes a new value and type at each assignment. Where paths meet, after an `if` or at the head of a loop, it
becomes a C variable with the promotion of what arrives there. An accumulator that starts as a Python number keeps a
Python float's precision.
"""

import ast
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from clarray._vectorize.accumulators import assigned_in
from clarray._vectorize.arithmetic import as_number
from clarray._vectorize.expressions import Expressions
from clarray._vectorize.kinds import (
    Kind,
    Value,
    bounds_of,
    constant,
    is_integer,
    is_same,
    is_weak,
    joined,
    promoted,
    spanning,
    storage,
)


def always_returns(statements: list[ast.stmt]) -> bool:
    match statements[-1:]:
        case [ast.Return()]:
            return True
        case [ast.If(_, chosen, other)]:
            return always_returns(chosen) and always_returns(other)
        case [ast.While(ast.Constant(value), body)] if value:
            return not _breaks(body)
    return False


def _breaks(statements: list[ast.stmt]) -> bool:
    return any(
        isinstance(each, ast.Break) or (isinstance(each, ast.If) and _breaks(each.body + each.orelse))
        for each in statements
    )


def _leaves(statements: list[ast.stmt]) -> bool:
    """Whether their end is never reached."""
    match statements[-1:]:
        case [ast.Return() | ast.Break() | ast.Continue()]:
            return True
        case [ast.If(test, chosen, other)]:
            return _leaves(chosen) and (_leaves(other) or (isinstance(test, ast.Constant) and bool(test.value)))
    return False


class _Loop(NamedTuple):
    carried: dict[str, Value]  # the variables that go from one turn to the next, and out of the loop
    given: dict[str, list[Value]]  # for each name, what it may hold when a turn ends


class Statements(Expressions):
    def __init__(self, function: FunctionType, watch: Callable[[Callable[[], Any]], Any]) -> None:
        super().__init__(function, watch)
        self.give_back: Callable[[Value], str] = lambda value: ""  # the C for a result, once its type is known
        self.returned: list[Value] = []
        self.accumulators: dict[str, int] = {}  # as `accumulators_of` gives them
        self.temporaries: set[str] = set()  # names that are assigned once, and read only in the same block
        self._precise: set[str] = set()  # the accumulators that start as Python numbers
        self._loops: list[_Loop] = []

    def bind(self, name: str, value: Value, line: int = 0) -> None:
        if (is_weak(value.kind) or value.is_pythons) and line < self.accumulators.get(name, 0):
            self._precise.add(name)
        self.variables[name] = value

    def run(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            with self.blaming(node):
                self._statement(node)

    def _changed_by(self, node: ast.stmt) -> list[str]:
        return sorted(assigned_in([node]) - self.temporaries)

    def _choose(self, node: ast.If) -> None:
        body, before = self.body, self.variables
        test, declarations = body.truth(self.value(node.test)), body.gap()
        ends, arrivals = [], []
        for head, side in ((f"if ({test})", node.body), ("else", node.orelse)):
            self.variables = dict(before)
            with body.block(head):
                self.run(side)
                ends.append(self.variables)
                if not _leaves(side):
                    arrivals.append((body.gap(), self.variables))
        self.variables = dict(before)
        for name in self._changed_by(node):
            arriving = {gap: variables[name] for gap, variables in arrivals if name in variables}
            if name in before and all(value is before[name] for value in arriving.values()):
                continue
            # What only a path that leaves has assigned may be read in a loop's next turn.
            values = list(arriving.values()) or [variables[name] for variables in ends if name in variables]
            with body.filling(declarations):
                self.variables[name] = variable = spanning(body.variable(joined(*values), "0"), [*values, constant(0)])
            for gap, value in arriving.items():
                with body.filling(gap):
                    body.assign([(variable, value)])

    def _repeat(self, node: ast.stmt, turns: Callable[[], None]) -> None:
        """Translate a loop again and again, until the types of what it carries stay the same."""
        body, before, returned, changed = self.body, self.variables, len(self.returned), self._changed_by(node)

        def translate(kinds: dict[str, Kind], starts: dict[str, Value]) -> dict[str, list[Value]]:
            held = {name: body.held(starts.get(name, constant(0)), kind) for name, kind in kinds.items()}
            loop = _Loop({name: body.variable(kinds[name], held[name]) for name in kinds}, {n: [] for n in changed})
            self._loops.append(loop)
            self.variables = before | loop.carried
            turns()
            self.variables = before | self._loops.pop().carried
            return loop.given

        kinds = {name: joined(before[name]) for name in changed if name in before}
        while True:
            with body.discarded():
                given = translate(kinds, {})
            del self.returned[returned:]
            widened = kinds | {name: self._kind_for(name, each, before, kinds) for name, each in given.items() if each}
            if widened.keys() == kinds.keys() and all(is_same(kind, kinds[name]) for name, kind in widened.items()):
                break
            kinds = widened
        translate(kinds, before)

    def _kind_for(self, name: str, given: list[Value], before: dict[str, Value], kinds: dict[str, Kind]) -> Kind:
        earlier = [before[name]] if name in before else []
        kind = joined(*given, *earlier, *([Value(name, kinds[name])] if name in kinds else []))
        is_precise = name in self._precise and not is_weak(kind) and not is_integer(kind)
        return promoted(kind, storage(float)) if is_precise else kind

    def _end_turn(self) -> None:
        (carried, given), moves = self._loops[-1], []
        for name, values in given.items():
            variable, value = carried.get(name), self.variables.get(name)
            if value is not None and value is not variable:
                values.append(value)
                if variable and is_same(joined(variable, value), variable.kind):  # or there is another trial
                    moves.append((variable, value))
        self.body.assign(moves)

    def _assign(self, target: ast.expr, value: Value) -> None:
        if not isinstance(target, ast.Name):
            self.refuse(target, f"an assignment to a {type(target).__name__.lower()}")
        self.bind(target.id, value, target.lineno)

    def _statement(self, node: ast.stmt) -> None:
        body = self.body
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)) if len(targets) == len(sources):
                for target, value in zip(targets, [self.value(each) for each in sources], strict=True):
                    self._assign(target, value)
            case ast.Assign(targets, source):
                value = self.value(source)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, source) if source is not None:
                self._assign(target, self.value(source))
            case ast.AugAssign(target, op, source):
                self._assign(target, self.value(ast.copy_location(ast.BinOp(target, op, source), node)))
            case ast.Return(source) if source is not None:
                value = self.value(source)
                self.returned.append(value)
                body.add(f"return {self.give_back(value)};")
            case ast.If():
                self._choose(node)
            case ast.While(test, inside, []):
                self._repeat(node, partial(self._while, test, inside))
            case ast.For(target, ast.Call(callee, bounds, []), inside, []) if self.outside(callee) is range:
                values = [as_number(body, self.value(each)) for each in bounds]
                if not 1 <= len(values) <= 3 or any(storage(each.kind).kind not in "iu" for each in values):
                    self.refuse(node, "a `range` of anything but one to three integers")
                self._repeat(node, partial(self._count, target, values, inside))
            case ast.For(orelse=[]):
                self.refuse(node, "a `for` loop over anything but `range`")
            case ast.For() | ast.While():
                self.refuse(node, "the `else` of a loop")
            case ast.Break() | ast.Continue():
                self._end_turn()
                body.add(f"{type(node).__name__.lower()};")
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(source):
                self.value(source)
            case _:
                self.refuse(node)

    def _while(self, test: ast.expr, inside: list[ast.stmt]) -> None:
        with self.body.loop("while (true)"):
            self.body.add(f"if (!{self.body.truth(self.value(test))}) break;")
            self.run(inside)
            self._end_turn()

    def _count(self, target: ast.expr, values: list[Value], inside: list[ast.stmt]) -> None:
        body = self.body
        values = [constant(0), *values, constant(1)] if len(values) == 1 else [*values, constant(1)]
        index, stop, step = (body.hold(each, int).code for each in values[:3])
        ends = [end for each in values[:2] for end in bounds_of(each)]
        with body.loop(f"for (; {step} > 0 ? {index} < {stop} : {step} < 0 && {index} > {stop}; {index} += {step})"):
            self._assign(target, Value(index, int, bounds=(max(min(ends), -(2**63)), min(max(ends), 2**63 - 1))))
            self.run(inside)
            self._end_turn()
