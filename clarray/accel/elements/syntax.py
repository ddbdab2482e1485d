"""Telling from its syntax whether a loop computes with single numbers alone, and what it takes from outside.

Such a loop makes no array, so there is no memory order or view to get wrong.
"""

import ast
import copy
from collections import defaultdict
from functools import lru_cache
from typing import Any, NoReturn

from clarray.accel.regions.values import Unsuitable

# A use of an outside value is one of these, a count of indices, or the name of the builtin that it must be.
NUMBER, ARRAY, FUNCTION = "a number", "an array", "a function"
Use = str | int


class ElementLoop:
    """Its inputs are names, and attributes such as `self.u`, which nothing in it can change. Their keys are text."""

    def __init__(self, node: ast.For | ast.While) -> None:
        self.node = node
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        self.assigned = sorted({each.id for each in names if isinstance(each.ctx, ast.Store)})
        self.inputs: dict[str, ast.expr] = {}
        self.uses: dict[str, set[Use]] = defaultdict(set)
        self.written: dict[str, None] = {}
        self._bound: set[str] = set()  # the names that are sure to have been assigned by now
        self._block([node])

    def _key(self, node: ast.AST) -> str | None:
        """For what stays the same throughout the loop."""
        if isinstance(node, ast.Attribute):
            return (owner := self._key(node.value)) and f"{owner}.{node.attr}"
        return node.id if isinstance(node, ast.Name) and node.id not in self.assigned else None

    def _use(self, node: ast.expr, use: Use) -> str:
        key = node.id if isinstance(node, ast.Name) and use == NUMBER else self._key(node) or _refuse(node)
        self.inputs[key] = node
        self.uses[key].add(use)
        return key

    def _block(self, body: list[ast.stmt]) -> set[str]:
        """Gives the names that are bound at its end."""
        before, self._bound = self._bound, set(self._bound)
        for node in body:
            self._statement(node)
        after, self._bound = self._bound, before
        return after

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([ast.Tuple() as target], ast.Tuple(values)):
                self._numbers(*values)
                self._assign(target)
            case ast.Assign(targets, value):
                self._numbers(value)
                self._assign(*targets)
            case ast.AugAssign(target, _, value):
                self._numbers(target, value)
                self._assign(target)
            case ast.If(test, then, otherwise):
                self._numbers(test)
                self._bound = self._block(then) & self._block(otherwise)
            case ast.For(target, items, body, []):
                self._items(items)
                before = set(self._bound)
                self._assign(target)
                self._block(body)
                self._bound = before
            case ast.While(test, body, []):
                self._numbers(test)
                self._block(body)
            case ast.Break() | ast.Continue() | ast.Pass():
                pass
            case _:
                _refuse(node)

    def _assign(self, *targets: ast.expr) -> None:
        for target in targets:
            match target:
                case ast.Name(name):
                    self._bound.add(name)
                case ast.Tuple(parts):
                    self._assign(*parts)
                case ast.Subscript():
                    self.written[self._element(target)] = None
                case _:
                    _refuse(target)

    def _items(self, node: ast.expr) -> None:
        match node:
            case ast.Call(ast.Name("range") as function, args, []):
                self._use(function, "range")
                self._numbers(*args)
            case ast.Call(ast.Name("enumerate" | "reversed" | "zip" as name) as function, args, []):
                self._use(function, name)
                for each in args:
                    self._items(each)
            case _:
                self._use(node, 1)

    def _element(self, node: ast.expr) -> str:
        """Gives the key of the array in `a[i, j]` or `a[i][j]`."""
        indices: list[ast.expr] = []
        while isinstance(node, ast.Subscript):
            indices += node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            node = node.value
        self._numbers(*indices)
        return self._use(node, len(indices))

    def _numbers(self, *nodes: ast.expr) -> None:
        for node in nodes:
            match node:
                case ast.Constant(int() | float() | complex()):
                    pass
                case ast.Name(name):
                    if name not in self._bound:
                        self._use(node, NUMBER)
                case ast.Attribute() if self._key(node):
                    self._use(node, NUMBER)
                case ast.Attribute(number, "real" | "imag"):
                    self._numbers(number)
                case ast.Subscript():
                    self._element(node)
                case ast.Call(ast.Name("len") as function, [array], []):
                    self._use(function, "len")
                    self._use(array, ARRAY)
                case ast.Call(function, args, []):
                    self._use(function, FUNCTION)
                    self._numbers(*args)
                case ast.UnaryOp(ast.Invert()):  # Python warns of it on a bool
                    _refuse(node)
                case ast.UnaryOp() | ast.BinOp() | ast.BoolOp() | ast.Compare() | ast.IfExp():
                    self._numbers(*(each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)))
                case _:
                    _refuse(node)

    def with_keys_as_names(self) -> Any:
        """A copy of the loop for the compiler, which then reads no object itself."""
        key_of = self._key

        class Renamer(ast.NodeTransformer):
            def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
                key = key_of(node)
                return ast.copy_location(ast.Name(key, ast.Load()), node) if key else self.generic_visit(node)

        return Renamer().visit(copy.deepcopy(self.node))


def _refuse(node: ast.AST) -> NoReturn:
    text = "a slice" if isinstance(node, ast.Slice) else f"`{ast.unparse(node).splitlines()[0]}`"
    raise Unsuitable(f"it has {text}")


@lru_cache(maxsize=1024)
def element_loop(node: ast.For | ast.While) -> ElementLoop | str:
    """Or else why it is none."""
    try:
        return ElementLoop(node)
    except Unsuitable as error:
        return str(error)
