"""Python statements as C.

A name takes a new type at each plain assignment. One that is assigned inside an `if` or a loop has one
type throughout that statement, the promotion of all that it is given there.
"""

import ast
from collections.abc import Callable
from types import FunctionType
from typing import Any

from clarray._vectorize import library
from clarray._vectorize.expressions import Expressions
from clarray._vectorize.values import Kind, Value, constant, is_same, joined, storage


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
    def __init__(self, function: FunctionType, watch: Callable[[Callable[[], Any]], Any], result: Kind | None) -> None:
        super().__init__(function, watch)
        self.result = result  # None while it is being found out
        self.returned: list[Kind] = []
        self._given: dict[str, list[Kind]] | None = None  # inside a compound statement: what each name is given

    def run(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            if isinstance(node, ast.If | ast.While | ast.For) and self._given is None:
                self._compound(node)
            else:
                self._statement(node)

    def _compound(self, node: ast.stmt) -> None:
        before, kinds, returned = dict(self.variables), dict[str, Kind](), len(self.returned)
        while True:
            with self.body.discarded():
                given = self._with_variables(node, before, kinds)
            del self.returned[returned:]
            widened = {name: joined(*each, *(v.kind for v in [before.get(name)] if v)) for name, each in given.items()}
            widened = {name: joined(kind, kinds.get(name, kind)) for name, kind in widened.items()}
            if widened.keys() == kinds.keys() and all(is_same(kind, kinds[name]) for name, kind in widened.items()):
                break
            kinds = widened
        self._with_variables(node, before, kinds)

    def _with_variables(
        self, node: ast.stmt, before: dict[str, Value], kinds: dict[str, Kind]
    ) -> dict[str, list[Kind]]:
        self.variables, self._given = dict(before), {}
        for name, kind in kinds.items():
            self.variables[name] = self.body.variable(kind, self.body.converted(before.get(name, constant(0)), kind))
        self._statement(node)
        given, self._given = self._given, None
        return given

    def _assign(self, target: ast.expr, value: Value) -> None:
        if not isinstance(target, ast.Name):
            self.refuse(target, f"an assignment to a {type(target).__name__.lower()}")
        if self._given is None:
            self.variables[target.id] = value
            return
        self._given.setdefault(target.id, []).append(value.kind)
        variable = self.variables.get(target.id)
        if variable is None or not variable.code or not is_same(joined(variable.kind, value.kind), variable.kind):
            # Only while types are being found out.
            variable = self.variables[target.id] = self.body.new(joined(value.kind, (variable or value).kind))
        self.body.assign(variable, value)

    def _snapshot(self, node: ast.expr) -> Value:
        """The value, safe from later assignments to the variable that it may be."""
        value = self.value(node)
        return self.body.new(value.kind, value.code) if value.code else value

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
                self.returned.append(value.kind)
                body.add(f"return {body.converted(value, value.kind if self.result is None else self.result)};")
            case ast.If(test, chosen, other):
                with body.block(f"if ({body.truth(self.value(test))})"):
                    self.run(chosen)
                if other:
                    with body.block("else"):
                        self.run(other)
            case ast.While(test, inside, []):
                with body.block("while (true)"):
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
        values = [library.as_number(body, self.value(each)) for each in bounds]
        if not 1 <= len(values) <= 3 or any(storage(each.kind).kind not in "iu" for each in values):
            self.refuse(node, "a `range` of anything but one to three integers")
        values = [constant(0), *values, constant(1)] if len(values) == 1 else [*values, constant(1)]
        index, stop, step = (body.new(int, body.converted(each, int)).code for each in values[:3])
        with body.block(f"for (; {step} > 0 ? {index} < {stop} : {step} < 0 && {index} > {stop}; {index} += {step})"):
            self._assign(target, Value(index, int))
            self.run(inside)
