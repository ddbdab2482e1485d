"""The expressions and statements to which Python gives another meaning than Numba does."""

import ast
import enum
from functools import lru_cache, partial
from typing import Any

from clarray.ops.loops.errors import RerunError
from clarray.ops.loops.exact.functions import Functions
from clarray.ops.loops.exact.objects import OBJECTS
from clarray.ops.loops.frontend.composites import Composite, Maybe
from clarray.ops.loops.frontend.expressions import OPERATORS
from clarray.ops.loops.frontend.lists import ItemType
from clarray.ops.loops.frontend.values import ARRAYS, NUMBERS, Conflict, List, Listed, Sequence, Value, View
from clarray.ops.loops.operands import Operand

_WITHOUT_OPERATORS = (*OBJECTS, Sequence, Conflict, slice, list, dict, set)


class _InPlace(str):
    """The name of the operator of an augmented assignment."""

    __slots__ = ()


@lru_cache(maxsize=256)
def _as_total(node: ast.GeneratorExp | ast.ListComp) -> ast.FunctionDef:
    """The argument of `sum`, as a nested function that adds its items."""
    definition: Any = ast.parse("def total():\n _total = 0\n _total = _total + 0\n return _total").body[0]
    inner = definition.body[1]
    inner.value.right = node.elt
    for part in node.generators[::-1]:
        test = ast.BoolOp(ast.And(), [ast.Constant(True), *part.ifs])
        inner = ast.For(part.target, part.iter, [ast.If(test, [inner], [])], [])
    definition.body[1] = inner
    for each in ast.walk(definition):
        if isinstance(each, ast.stmt):
            ast.copy_location(each, node)
    return definition  # type: ignore[no-any-return]


class Syntax(Functions):
    def value(self, node: ast.expr) -> Value:
        if not self.is_exact:
            return super().value(node)
        match node:
            case ast.Lambda(parameters) if parameters.defaults:
                self.decline("a `lambda` with defaults")
            case ast.UnaryOp(ast.Not()):
                return self.pythons(super().value(node))
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [right]):
                a, b = self.values([left, right])
                if not any(each is None or isinstance(each, enum.Enum) for each in (a, b)):
                    self.decline("`is`, with anything but None or a member of an enumeration,")
                if isinstance(a, Maybe) or isinstance(b, Maybe):
                    is_same = self._are_the_same(a, b)
                    return self.pythons(is_same if isinstance(op, ast.Is) else self.negated(is_same))
                return self.literal((a is b) == isinstance(op, ast.Is))
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [right]):
                a, items = self.values([left, right])
                if not isinstance(items, tuple):
                    self.decline("`in`, with anything but a tuple,")
                self._require_comparable(a, items)
                is_among = self._is_among(a, items)
                return self.pythons(is_among if isinstance(op, ast.In) else self.negated(is_among))
            case ast.Compare(left, [_, _, *_] as ops, others):
                return self._linked(self.value(left), self._links(ops, others))
            case ast.Call(ast.Name("sum") as function, [ast.GeneratorExp() | ast.ListComp() as items], []):
                if getattr(self.value(function), "name", None) == "builtins.sum":
                    return self.inline(_as_total(items), self.frame.function, self.frame.options, {}, self.frame)
        return super().value(node)

    def _links(self, ops: list[ast.cmpop], others: list[ast.expr]) -> list[tuple[ast.cmpop, ast.expr]]:
        if any(type(op) not in OPERATORS for op in ops):
            self.decline("this chain of comparisons")
        return list(zip(ops, others, strict=True))

    def _linked(self, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
        """A chain of comparisons gives the first result that is false, or else the last."""
        (op, other), *rest = links
        result = self.operate(OPERATORS[type(op)], left, right := self.value(other))
        return (
            self.either_of(self.is_true(result), partial(self._linked, right, rest), lambda: result) if rest else result
        )

    def test(self, node: ast.expr) -> Operand:
        if self.is_exact and isinstance(node, ast.Compare) and len(node.ops) > 1:
            return self.is_true(self._chain(self.value(node.left), self._links(node.ops, node.comparators)))
        return super().test(node)

    def is_true(self, value: Value) -> Operand:
        if isinstance(value, _WITHOUT_OPERATORS):
            self.decline("the truth of an object")
        self.note_read(value)
        self.reads_values |= self.is_exact and isinstance(value, ARRAYS)
        return super().is_true(value)

    def _require_comparable(self, *values: Value) -> None:
        for each in values:
            if isinstance(each, (*ARRAYS, *_WITHOUT_OPERATORS, Listed, Composite)):
                self.decline("this comparison")
            self.note_read(each)
            if isinstance(each, tuple):
                self._require_comparable(*each)

    def operate(self, name: str, *values: Value) -> Value:
        if not self.is_exact:
            return super().operate(name, *values)
        values = tuple(map(self.present, values))
        has_arrays = any(isinstance(each, ARRAYS) for each in values)
        if not has_arrays and not all(isinstance(each, NUMBERS) for each in values):
            return self._on_others(name, *values)
        result = super().operate(str(name), *values)
        if isinstance(name, _InPlace) and isinstance(values[0], (*ARRAYS, Listed)):
            self.check_in_place(values[0], result)
        return result

    def _on_others(self, name: str, a: Value, b: Value = None) -> Value:
        """Only tuples can be joined or repeated, and what is part of the program compared."""
        is_numpys = any(isinstance(each, NUMBERS) and each is self.number(each) for each in (a, b))
        if name in ("equal", "not_equal") and not is_numpys:
            self._require_comparable(a, b)
            return self.pythons(super().operate(name, a, b))
        if is_numpys or name not in ("add", "multiply") or isinstance(a, Listed) or isinstance(b, Listed):
            self.decline("this operation on a list or tuple")
        return super().operate(str(name), a, b)

    def new_list(self, items: tuple[Value, ...] = (), declared: ItemType | None = None) -> List:
        if self.is_exact:
            self.decline("a list that changes")
        return super().new_list(items, declared)

    def _changeable(self, value: Value, targets: list[ast.expr]) -> Value:
        return value if self.is_exact else super()._changeable(value, targets)

    def bind(self, target: ast.expr, value: Value) -> None:
        if self.is_exact and isinstance(value, Sequence):
            self.decline("a name for an iterator")
        super().bind(target, value)

    def _statement(self, node: ast.stmt) -> None:
        if self.is_exact and isinstance(node, ast.Delete):
            self.decline("`del`")
        if self.is_exact and isinstance(node, ast.FunctionDef) and (node.decorator_list or node.args.defaults):
            self.decline("a nested function with a decorator or defaults")
        super()._statement(node)

    def _update(self, target: ast.expr, name: str, source: ast.expr) -> None:
        if isinstance(target, ast.Attribute) and isinstance(self.value(target), View) and self.is_plain_field(target):
            target = ast.Subscript(target, ast.Constant(...))
        super()._update(target, _InPlace(name), source)

    def _raise_unless(self, holds: Operand, error: ast.expr | None) -> None:
        """Python will raise it, so it may be anything."""
        self.check(holds, RerunError, "it raises an exception")
