"""The instructions of Python 3.11 to 3.15 that do not jump, as statements. The stack holds expressions."""

import ast
import dis
from types import CodeType
from typing import Any

IGNORED = (
    "RESUME", "NOP", "PRECALL", "PUSH_NULL", "COPY_FREE_VARS", "EXTENDED_ARG", "NOT_TAKEN", "TO_BOOL", "GET_ITER",
)  # fmt: skip
ITERATOR = ast.Constant("the iterator of a loop")
_TEMPORARY = "_value"
_UNARY = {"UNARY_NEGATIVE": ast.USub, "UNARY_NOT": ast.Not, "UNARY_INVERT": ast.Invert, "UNARY_POSITIVE": ast.UAdd}


class UnreadableError(Exception):
    """An instruction that has no translation."""


def name(text: str, is_stored: bool = False) -> ast.Name:
    return ast.Name(text, ast.Store() if is_stored else ast.Load())


def _literal(value: Any) -> ast.expr:
    if isinstance(value, slice):
        return ast.Slice(*map(_literal, (value.start, value.stop, value.step)))
    if isinstance(value, type):
        return name(value.__name__)
    return (
        ast.Tuple(list(map(_literal, value)), ast.Load())
        if isinstance(value, tuple | frozenset)
        else ast.Constant(value)
    )


def _items(sequence: ast.expr) -> list[ast.expr]:
    return sequence.elts if isinstance(sequence, ast.Tuple | ast.List) else [ast.Starred(sequence, ast.Load())]


def _parsed(text: str) -> Any:
    return ast.parse(text, mode="eval").body


class Stretch:
    """Statements that follow each other, and the stack after them."""

    def __init__(self, code: CodeType, stack: list[ast.expr]) -> None:
        self._code, self.stack = code, list(stack)
        self.statements: list[ast.stmt] = []
        self.line, self.offset = code.co_firstlineno, 0
        self._keywords: tuple[str, ...] = ()

    def add(self, statement: ast.stmt) -> None:
        statement.lineno = statement.end_lineno = self.line
        self.statements.append(statement)

    def emit(self, statement: ast.stmt) -> None:
        """What waits on the stack is computed first, since the statement may change what that reads."""
        self.settle()
        self.add(statement)

    def _is_fixed(self, item: ast.expr) -> bool:
        if isinstance(item, ast.Attribute):
            return self._is_fixed(item.value)
        if isinstance(item, ast.Tuple):
            return all(map(self._is_fixed, item.elts))
        return isinstance(item, ast.Constant) or (isinstance(item, ast.Name) and item.id not in self._code.co_varnames)

    def _temporary(self, depth: int) -> str:
        return f"{_TEMPORARY}{self.offset}_{depth}"

    def settle(self) -> None:
        for depth, item in enumerate(self.stack):
            if isinstance(item, ast.Dict):
                raise UnreadableError("BUILD_MAP", self.line)
            if not self._is_fixed(item):
                self.add(ast.Assign([name(self._temporary(depth), True)], item))
                self.stack[depth] = name(self._temporary(depth))

    def pop(self, count: int) -> list[Any]:
        taken, self.stack = self.stack[len(self.stack) - count :], self.stack[: len(self.stack) - count]
        return taken

    def run(self, step: dis.Instruction) -> bool:
        """Returns whether the next instruction follows."""
        kind, value = step.opname, step.argval
        if kind.startswith("RETURN_"):
            self.add(ast.Return(_literal(value) if kind == "RETURN_CONST" else self.stack.pop()))
        elif kind == "RAISE_VARARGS" and value == 1:
            self.add(ast.Raise(self.stack.pop()))
        else:
            if (result := self._expression(step)) is not None:
                self.stack.append(result)
            return True
        return False

    def _expression(self, step: dis.Instruction) -> ast.expr | None:
        kind, value, count = step.opname, step.argval, step.arg or 0
        if kind in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT", "LOAD_ASSERTION_ERROR"):
            return (
                name("AssertionError")
                if "Assertion" in f"{kind.title()}{step.argrepr}" and kind != "LOAD_CONST"
                else _literal(value)
            )
        if kind in ("LOAD_GLOBAL", "LOAD_DEREF"):
            return name(value)
        if kind in ("LOAD_ATTR", "LOAD_METHOD"):
            return ast.Attribute(self.stack.pop(), value, ast.Load())
        if kind == "BINARY_SUBSCR" or (kind == "BINARY_OP" and step.argrepr == "[]"):
            owner, key = self.pop(2)
            return ast.Subscript(owner, key, ast.Load())
        if kind == "BINARY_SLICE":
            owner, start, stop = self.pop(3)
            return ast.Subscript(owner, ast.Slice(start, stop), ast.Load())
        if kind == "BINARY_OP":
            return self._binary(step.argrepr)
        if kind in ("COMPARE_OP", "IS_OP", "CONTAINS_OP"):
            symbol = (
                value if kind == "COMPARE_OP" else (("is", "is not") if kind == "IS_OP" else ("in", "not in"))[count]
            )
            left, right = self.pop(2)
            return ast.Compare(left, _parsed(f"a {symbol} b").ops, [right])
        if kind in _UNARY or step.argrepr == "INTRINSIC_UNARY_POSITIVE":
            return ast.UnaryOp(_UNARY.get(kind, ast.UAdd)(), self.stack.pop())
        if kind in ("BUILD_TUPLE", "BUILD_LIST"):
            return (ast.Tuple if kind == "BUILD_TUPLE" else ast.List)(self.pop(count), ast.Load())
        if kind == "BUILD_SLICE":
            return ast.Slice(*self.pop(count))
        if kind in ("CALL", "CALL_KW"):
            return self._call(kind, count)
        if kind == "CALL_FUNCTION_EX":
            return self._call_with_stars()
        return self._display(step)

    def _display(self, step: dis.Instruction) -> ast.expr | None:
        """A list, a tuple or keyword arguments, which are built a part at a time."""
        kind, top = step.opname, self.stack[-2:]
        if kind in ("LIST_APPEND", "LIST_EXTEND") and isinstance(top[0], ast.List):
            start, more = self.pop(2)
            return ast.List([*start.elts, *([more] if kind == "LIST_APPEND" else _items(more))], ast.Load())
        if kind == "LIST_TO_TUPLE" or step.argrepr == "INTRINSIC_LIST_TO_TUPLE":
            return ast.Tuple(_items(self.stack.pop()), ast.Load())
        if kind == "BUILD_MAP":
            items = self.pop(2 * step.argval)
            return ast.Dict(items[::2], items[1::2])
        if kind == "DICT_MERGE":
            start, more = self.pop(2)
            return ast.Dict([*start.keys, None], [*start.values, more])
        self._statement(step)
        return None

    def _call_with_stars(self) -> ast.expr:
        named: Any = self.pop(1)[0] if isinstance(self.stack[-1], ast.Dict) else ast.Dict([], [])
        function, given = self.pop(2)
        keywords = [ast.keyword(key and key.value, value) for key, value in zip(named.keys, named.values, strict=True)]
        return ast.Call(function, _items(given), keywords)

    def _binary(self, symbol: str) -> ast.expr:
        op, (left, right) = _parsed(f"a {symbol.rstrip('=')} b").op, self.pop(2)
        if not symbol.endswith("="):
            return ast.BinOp(left, op, right)
        self.emit(ast.Assign([name(target := self._temporary(len(self.stack)), True)], left))
        self.add(ast.AugAssign(name(target, True), op, right))
        return name(target)

    def _call(self, kind: str, count: int) -> ast.expr:
        names = [each.value for each in self.pop(1)[0].elts] if kind == "CALL_KW" else self._keywords
        self._keywords = ()
        has_message = not count and [getattr(each, "id", "") for each in self.stack[-2:-1]] == ["AssertionError"]
        function, *given = self.pop(count + 1 + has_message)
        split = len(given) - len(names)
        return ast.Call(function, given[:split], list(map(ast.keyword, names, given[split:])))

    def _statement(self, step: dis.Instruction) -> None:
        kind, value, count = step.opname, step.argval, step.arg or 0
        if "_FAST" in kind and kind != "LOAD_FAST_AND_CLEAR":
            actions = [word for word in kind.split("_") if word in ("LOAD", "STORE")]
            for action, variable in zip(actions, value if isinstance(value, tuple) else (value,), strict=False):
                if action == "LOAD":
                    self.stack.append(name(variable))
                else:
                    self.emit(ast.Assign([name(variable, True)], self.stack.pop()))
        elif kind in ("STORE_SUBSCR", "STORE_SLICE"):
            new, owner, *key = self.pop(3 + (kind == "STORE_SLICE"))
            self.emit(ast.Assign([ast.Subscript(owner, ast.Slice(*key) if key[1:] else key[0], ast.Store())], new))
        elif kind == "UNPACK_SEQUENCE":
            source, names = self.stack.pop(), [self._temporary(len(self.stack) + k) for k in range(count)]
            self.emit(ast.Assign([ast.Tuple([name(each, True) for each in names], ast.Store())], source))
            self.stack += map(name, names[::-1])
        elif kind in ("POP_TOP", "POP_ITER"):
            if (item := self.stack.pop()) is not ITERATOR and not self._is_fixed(item):
                self.emit(ast.Expr(item))
        elif kind == "COPY":
            self.settle()
            self.stack.append(self.stack[-count])
        elif kind == "SWAP":
            self.settle()
            self.stack[-1], self.stack[-count] = self.stack[-count], self.stack[-1]
        elif kind == "KW_NAMES":
            self._keywords = self._code.co_consts[count]
        elif kind not in IGNORED:
            raise UnreadableError(kind, self.line)
