"""Python expressions as C."""

import ast
import builtins
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from clarray._vectorize import library
from clarray._vectorize.arithmetic import as_number, operate
from clarray._vectorize.callees import Callee, callee_of
from clarray._vectorize.kinds import Value, constant, is_weak, joined, spanning
from clarray._vectorize.values import Body
from clarray.ops.ir.dtypes import BOOL

_ARITHMETIC = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder", ast.LShift: "left_shift", ast.RShift: "right_shift", ast.USub: "negative",
    ast.UAdd: "positive", ast.Invert: "invert", ast.Pow: "power",
}  # fmt: skip
_BITWISE = {ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor"}
_COMPARISONS = {
    ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater",
    ast.GtE: "greater_equal",
}  # fmt: skip
_WORDS = {
    "ListComp": "list comprehension", "GeneratorExp": "generator expression", "JoinedStr": "f-string",
    "FunctionDef": "nested function", "ClassDef": "class", "ImportFrom": "import", "Delete": "del",
    "NamedExpr": ":=", "MatMult": "@", "NotIn": "not in", "IsNot": "is not", "Starred": "*",
}  # fmt: skip
_MISSING = object()


class UnsupportedError(TypeError):
    """Python that cannot be compiled."""


class Expressions:
    def __init__(self, function: FunctionType, watch: Callable[[Callable[[], Any]], Any]) -> None:
        self.function = function
        self.body = Body()
        self.variables: dict[str, Value] = {}
        self._watch = watch  # reads an outside value, and notes that the translation depends on it

    def call(self, callee: Callee, args: list[Value], keywords: dict[str, Value]) -> Value:
        """A call of another Python function."""
        raise NotImplementedError

    def refuse(self, node: ast.AST, what: str = "", about: ast.AST | None = None) -> NoReturn:
        name = type(about or node).__name__
        what = what or f"`{_WORDS.get(name, name.lower())}`"
        text = ast.unparse(node).partition("\n")[0]
        place = f"line {getattr(node, 'lineno', '?')} of {self.function.__code__.co_filename}"
        raise UnsupportedError(f"vectorize cannot compile {what} in {self.function.__name__}, {place}: {text}")

    @contextmanager
    def blaming(self, node: ast.AST) -> Iterator[None]:
        """Give an error the place of this node."""
        try:
            yield
        except UnsupportedError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            self.refuse(node, f"this use of its operands ({error})")

    def value(self, node: ast.expr) -> Value:
        with self.blaming(node):
            return self._value(node)

    def _value(self, node: ast.expr) -> Value:
        body = self.body
        match node:
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.Attribute(owner, "real" | "imag" as part) if not self._is_outside(owner):
                return library.component(body, self.value(owner), part)
            case ast.Constant() | ast.Name() | ast.Attribute():
                return self.number(node, self.outside(node))
            case ast.BinOp(left, op, right):
                return self.binary(node, op, self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return body.new(BOOL, f"!{body.truth(self.value(operand))}")
            case ast.UnaryOp(op, operand):
                return operate(body, _ARITHMETIC[type(op)], as_number(body, self.value(operand)))
            case ast.Compare(left, ops, others):
                return self._compare(node, self.value(left), list(zip(ops, others, strict=True)))
            case ast.BoolOp(op, [first, *rest]):
                head, tail = self.value(first), ast.copy_location(ast.BoolOp(op, rest), node) if rest[1:] else rest[0]
                sides = (partial(self.value, tail), lambda: head)
                return self._branch(head, *(sides if isinstance(op, ast.And) else sides[::-1]))
            case ast.IfExp(test, chosen, other):
                return self._branch(self.value(test), partial(self.value, chosen), partial(self.value, other))
            case ast.Call(callee, [ast.Constant(str(text))], []) if self.outside(callee) is float:
                return constant(float(text))  # as in float("inf")
            case ast.Call():
                return self._call(node)
        return self.refuse(node)

    def number(self, node: ast.AST, found: Any) -> Value:
        if type(found) not in (bool, int, float, complex) and not isinstance(found, np.number | np.bool_):
            self.refuse(node, f"a value of type {type(found).__name__}")
        return constant(found)

    def binary(self, node: ast.AST, op: ast.operator, left: Value, right: Value) -> Value:
        if type(op) in _BITWISE:
            return operate(self.body, _BITWISE[type(op)], left, right)
        if type(op) not in _ARITHMETIC:
            self.refuse(node, about=op)
        return operate(self.body, _ARITHMETIC[type(op)], as_number(self.body, left), as_number(self.body, right))

    def _compare(self, node: ast.AST, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
        (op, other), *rest = links
        if type(op) not in _COMPARISONS:
            self.refuse(node, about=op)
        right = self.value(other)
        result = operate(self.body, _COMPARISONS[type(op)], left, right)
        return self._branch(result, partial(self._compare, node, right, rest), lambda: result) if rest else result

    def _branch(self, condition: Value, *sides: Callable[[], Value]) -> Value:
        """Compute only one of two values. The result is declared once both types are known."""
        body = self.body
        declaration, ends = body.gap(), []
        for head, side in zip((f"if ({body.truth(condition)})", "else"), sides, strict=True):
            with body.block(head):
                ends.append((side(), body.gap()))
        with body.filling(declaration):
            result = body.new(joined(*(value for value, _ in ends)))
        for value, end in ends:
            with body.filling(end):
                body.assign([(result, value)])
        return spanning(result, [value for value, _ in ends])

    def _is_outside(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        local = {*self.function.__code__.co_varnames, *self.variables}
        return isinstance(node, ast.Name) and node.id not in local

    def outside(self, node: ast.expr) -> Any:
        """The present value of a literal, a global or closure name, or an attribute of one."""
        function = self.function
        if isinstance(node, ast.Constant):
            return node.value
        if not self._is_outside(node):
            self.refuse(node, "a variable that has no value yet" if isinstance(node, ast.Name) else "")
        if isinstance(node, ast.Attribute):
            found = self._watch(partial(getattr, self.outside(node.value), node.attr, _MISSING))
        elif (name := ast.unparse(node)) in function.__code__.co_freevars:
            cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
            found = self._watch(partial(getattr, cell, "cell_contents"))
        else:
            found = self._watch(partial(function.__globals__.get, name, getattr(builtins, name, _MISSING)))
        if found is _MISSING:
            self.refuse(node, "an undefined name")
        return found

    def names_a_number(self, path: str) -> bool:
        return isinstance(self.outside(ast.parse(path, mode="eval").body), int | float | complex | np.generic)

    def refuse_instruction(self, name: str, line: int) -> NoReturn:
        self.refuse(ast.Name(name, lineno=line), f"`{name.lower().replace('_', ' ')}`")

    def _call(self, node: ast.Call) -> Value:
        target = node.func
        if isinstance(target, ast.Attribute) and target.attr == "conjugate" and not self._is_outside(target):
            value = self.value(target.value)
            return value if is_weak(value.kind) and value.kind is not complex else self.body.apply("conjugate", value)
        found = self.outside(target)
        translate = library.translation_of(found)
        callee = None if translate else callee_of(found)
        if translate is None and callee is None:
            decorated = ", whose decorator is not a plain Python function" * hasattr(found, "__wrapped__")
            self.refuse(node, f"a call of `{ast.unparse(target)}`{decorated}")
        args = [self.value(each) for each in node.args]
        keywords = {each.arg or "**": self.value(each.value) for each in node.keywords}
        if translate:
            return translate(self.body, *args, **keywords)
        assert callee
        return self.call(callee, args, keywords)
