"""Python statements as C.

A name takes a new type at each plain assignment. One that is assigned inside an `if` or a loop has one
type throughout that statement, the promotion of all that it is given there. An accumulator that starts as a
Python number keeps a Python float's precision.
"""

import ast
from collections.abc import Callable
from types import FunctionType
from typing import Any

from clarray._vectorize.accumulators import assigned_in, loops_in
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


class Statements(Expressions):
    def __init__(self, function: FunctionType, watch: Callable[[Callable[[], Any]], Any]) -> None:
        super().__init__(function, watch)
        self.give_back: Callable[[Value], str] = lambda value: ""  # the C for a result, once its type is known
        self.returned: list[Value] = []
        self.accumulators: dict[str, int] = {}  # as `accumulators_of` gives them
        self.temporaries: set[str] = set()  # names that are assigned once, and read only in the same block
        self._precise: set[str] = set()  # the accumulators that start as Python numbers
        self._given: dict[str, list[Value]] | None = None  # inside a compound statement: what each name is given

    def bind(self, name: str, value: Value, line: int = 0) -> None:
        self._note_start(name, value, line)
        self.variables[name] = value

    def _note_start(self, name: str, value: Value, line: int) -> None:
        if (is_weak(value.kind) or value.is_pythons) and line < self.accumulators.get(name, 0):
            self._precise.add(name)

    def run(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            with self.blaming(node):
                if isinstance(node, ast.If | ast.While | ast.For) and self._given is None:
                    self._compound(node)
                else:
                    self._statement(node)

    def _compound(self, node: ast.stmt) -> None:
        before, returned = dict(self.variables), len(self.returned)
        # A constant that only an `if` may replace can still take the type of what replaces it.
        changing = [] if isinstance(node, ast.If) and not loops_in([node]) else sorted(assigned_in([node]))
        kinds = {name: joined(before[name]) for name in changing if name in before}
        while True:
            with self.body.discarded():
                given = self._with_variables(node, before, kinds, {})
            del self.returned[returned:]
            widened = {name: self._kind_for(name, each, before, kinds) for name, each in given.items()}
            if widened.keys() == kinds.keys() and all(is_same(kind, kinds[name]) for name, kind in widened.items()):
                break
            kinds = widened
        self._with_variables(node, before, kinds, before)

    def _kind_for(self, name: str, given: list[Value], before: dict[str, Value], kinds: dict[str, Kind]) -> Kind:
        earlier = [before[name]] if name in before else []
        kind = joined(*given, *earlier, *([Value(name, kinds[name])] if name in kinds else []))
        is_precise = name in self._precise and not is_weak(kind) and not is_integer(kind)
        return promoted(kind, storage(float)) if is_precise else kind

    def _with_variables(
        self, node: ast.stmt, before: dict[str, Value], kinds: dict[str, Kind], starts: dict[str, Value]
    ) -> dict[str, list[Value]]:
        self.variables, self._given = dict(before), {}
        for name, kind in kinds.items():
            self.variables[name] = self.body.variable(kind, self.body.held(starts.get(name, constant(0)), kind))
        self._statement(node)
        given, self._given = self._given, None
        return given

    def _assign(self, target: ast.expr, value: Value) -> None:
        if not isinstance(target, ast.Name):
            self.refuse(target, f"an assignment to a {type(target).__name__.lower()}")
        name = target.id
        if self._given is None or name in self.temporaries:
            self.bind(name, value, target.lineno)
            return
        self._note_start(name, value, target.lineno)
        self._given.setdefault(name, []).append(value)
        variable = self.variables.get(name)
        if variable is None or not variable.code or not is_same(joined(variable, value), variable.kind):
            # Only while types are being found out.
            self.variables[name] = self.body.new(joined(value, variable or value))
        else:
            self.body.assign(variable, value)

    def _snapshot(self, node: ast.expr) -> Value:
        """The value, safe from later assignments to the variable that it may be."""
        value = self.value(node)
        return (
            value._replace(code=self.body.new(value.kind, value.code).code)
            if value.code and not value.as_real
            else value
        )

    def _statement(self, node: ast.stmt) -> None:
        body = self.body
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)) if len(targets) == len(sources):
                for target, value in zip(targets, [self._snapshot(each) for each in sources], strict=True):
                    self._assign(target, value)
            case ast.Assign(targets, source):
                value = self._snapshot(source)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, source) if source is not None:
                self._assign(target, self._snapshot(source))
            case ast.AugAssign(target, op, source):
                self._assign(target, self.value(ast.copy_location(ast.BinOp(target, op, source), node)))
            case ast.Return(source) if source is not None:
                value = self.value(source)
                self.returned.append(value)
                body.add(f"return {self.give_back(value)};")
            case ast.If(test, chosen, other):
                with body.block(f"if ({body.truth(self.value(test))})"):
                    self.run(chosen)
                if other:
                    with body.block("else"):
                        self.run(other)
            case ast.While(test, inside, []):
                with body.loop("while (true)"):
                    body.add(f"if (!{body.truth(self.value(test))}) break;")
                    self.run(inside)
            case ast.For(target, ast.Call(callee, bounds, []), inside, []) if self.outside(callee) is range:
                self._count(node, target, bounds, inside)
            case ast.For(orelse=[]):
                self.refuse(node, "a `for` loop over anything but `range`")
            case ast.For() | ast.While():
                self.refuse(node, "the `else` of a loop")
            case ast.Break() | ast.Continue():
                body.add(f"{type(node).__name__.lower()};")
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(source):
                self.value(source)
            case _:
                self.refuse(node)

    def _count(self, node: ast.stmt, target: ast.expr, bounds: list[ast.expr], inside: list[ast.stmt]) -> None:
        body = self.body
        values = [as_number(body, self.value(each)) for each in bounds]
        if not 1 <= len(values) <= 3 or any(storage(each.kind).kind not in "iu" for each in values):
            self.refuse(node, "a `range` of anything but one to three integers")
        values = [constant(0), *values, constant(1)] if len(values) == 1 else [*values, constant(1)]
        index, stop, step = (body.hold(each, int).code for each in values[:3])
        ends = [end for each in values[:2] for end in bounds_of(each)]
        with body.loop(f"for (; {step} > 0 ? {index} < {stop} : {step} < 0 && {index} > {stop}; {index} += {step})"):
            self._assign(target, Value(index, int))
            assert isinstance(target, ast.Name)
            counter = self.variables[target.id]
            if counter.kind is int and target.id not in assigned_in(inside):
                self.variables[target.id] = counter._replace(
                    bounds=(max(min(ends), -(2**63)), min(max(ends), 2**63 - 1))
                )
            self.run(inside)
            self.variables[target.id] = self.variables[target.id]._replace(bounds=None)
