"""Python's expressions."""

import ast
import builtins
import enum
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from types import FunctionType, ModuleType
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np

from clarray.ops.loops.builder import facts_if
from clarray.ops.loops.errors import UnsupportedError
from clarray.ops.loops.frontend.environment import Environment
from clarray.ops.loops.frontend.frames import Closure, Frame, UnboundError
from clarray.ops.loops.frontend.lists import Lists
from clarray.ops.loops.frontend.merging import Form
from clarray.ops.loops.frontend.values import (
    ARRAYS,
    NUMBERS,
    Conflict,
    Library,
    List,
    Listed,
    Sequence,
    Value,
    View,
    describe,
    held,
    like,
)
from clarray.ops.loops.operands import FALSE, ONE, TRUE, ZERO, Affine, Operand, Place, Var, affine, known
from clarray.ops.loops.tree import If, Let

Comprehension: TypeAlias = ast.ListComp | ast.SetComp | ast.GeneratorExp

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder", ast.Pow: "power", ast.MatMult: "matmul", ast.LShift: "left_shift", ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor", ast.USub: "negative",
    ast.UAdd: "positive", ast.Invert: "invert", ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less",
    ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
}  # fmt: skip
_ADVICE = {
    "Dict": ("a dictionary", "use an array that the keys index"),
    "DictComp": ("a dictionary", "use an array that the keys index"),
    "Set": ("a set", "use an array of booleans, or a list"),
    "SetComp": ("a set", "use an array of booleans, or a list"),
    "JoinedStr": ("an f-string", "build text outside the compiled function"),
    "Yield": ("`yield`", "return an array or a list"),
    "YieldFrom": ("`yield`", "return an array or a list"),
    "Try": ("`try`", "test the condition with `if`, or catch the error outside the compiled function"),
    "With": ("`with`", "move it outside the compiled function"),
    "Global": ("`global`", "pass the value in and return it"),
    "Nonlocal": ("`nonlocal`", "pass the value in and return it"),
    "Import": ("`import`", "import at the top of the file"),
    "ImportFrom": ("`import`", "import at the top of the file"),
    "Match": ("`match`", "use `if` and `elif`"),
    "NamedExpr": ("`:=`", "assign in a statement of its own"),
}
_WRITERS = (
    "fill", "sort", "partition", "shuffle", "fill_diagonal", "copyto", "put", "at",
    "append", "pop", "extend", "reverse",
)  # fmt: skip
_LIBRARIES = ("numpy", "scipy", "clarray")
_UNDEFINED: Any = object()


class Keywords(dict[str, Value]):
    """What `**kwargs` stands for."""


@dataclass(frozen=True, eq=False)
class Shifted(View):
    """An array whose subscripts are offsets, as in a stencil. For all else it is the whole array."""

    shifted: Callable[[Value], Value]


def _is_the_users(function: Any) -> bool:
    """A decorator's wrapper of a library's function has that one's name and module, but not its globals."""
    home = function.__globals__.get("__name__", "") if isinstance(function, FunctionType) else None
    return home is not None and hasattr(function, "__wrapped__") and home.partition(".")[0] not in _LIBRARIES


def writes_its_own_calls(function: Any) -> bool:
    """Whether it has `_inlined`, which is given the translator and a call's arguments, and gives the result."""
    return not isinstance(function, type | ModuleType) and hasattr(function, "_inlined")


class Expressions(Lists):
    environment: Environment
    frame: Frame
    arguments: list[Value]  # of the region, after which comes the outside data that it reads

    def attribute(self, owner: Value, name: str) -> Value:
        raise NotImplementedError

    def comprehension(self, node: Comprehension, stops_at: bool | None = None) -> Value:
        """A list of its items. Or else `any` or `all` of them, which stop at an item of this truth."""
        raise NotImplementedError

    def refuse(self, what: str, advice: str = "") -> NoReturn:
        raise UnsupportedError(f"cannot compile {what} in {self.place}" + f"\nInstead, {advice}." * bool(advice))

    def refuse_syntax(self, node: ast.AST) -> NoReturn:
        name = type(node).__name__
        self.refuse(*_ADVICE.get(name, (f"`{name.lower()}`", "move it outside the compiled function")))

    def _opened(self, value: Value) -> Form:
        if isinstance(value, Shifted):  # its offsets would become ordinary indices
            self.refuse("a choice between the arrays of a stencil", "choose between elements: `a[1] if c else b[1]`")
        return super()._opened(value)

    @contextmanager
    def blaming(self, node: ast.stmt) -> Iterator[None]:
        """What is written meanwhile, and any error, belongs to this statement's line."""
        outer, frame = self.place, self.frame
        if not frame.is_library:
            file = frame.function.__code__.co_filename
            self.place = Place(file, node.lineno, frame.name, self.environment.line_of(file, node))
        try:
            yield
        except UnsupportedError:
            raise
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            self.refuse(f"this ({error})", "change the line, or move it outside the compiled function")
        finally:
            self.place = outer

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(found):
                return self.literal(found) if isinstance(found, int | float | complex) else found
            case ast.Name(name):
                return held(self.lookup(name))
            case ast.Attribute(owner, name):
                return self.attribute(self.value(owner), name)
            case ast.Tuple(items):
                return tuple(self.values(items))
            case ast.List(items):
                return Listed(self.values(items))
            case ast.Slice(start, stop, step):
                return slice(*(part and self.value(part) for part in (start, stop, step)))
            case ast.Subscript(owner, key):
                return self.item(*self.values([owner, key]))
            case ast.UnaryOp(ast.Not(), operand):
                return self.negated(self.test(operand))
            case ast.UnaryOp(op, operand):
                return self.operate(OPERATORS[type(op)], self.value(operand))
            case ast.BinOp(left, op, right):
                return self.operate(OPERATORS[type(op)], *self.values([left, right]))
            case ast.Compare(left, ops, others):
                return self._chain(self.value(left), list(zip(ops, others, strict=True)))
            case ast.BoolOp(op, [first, *rest]):
                head, tail = self.value(first), partial(self.value, ast.BoolOp(op, rest) if rest[1:] else rest[0])
                sides = (tail, lambda: head) if isinstance(op, ast.And) else (lambda: head, tail)
                return self.either_of(self.is_true(head), *sides)
            case ast.IfExp(test, then, otherwise):
                return self.either_of(self.test(test), partial(self.value, then), partial(self.value, otherwise))
            case ast.Call(function, args, keywords):
                callee, *given = self.values([function, *args, *(each.value for each in keywords)])
                count = len(given) - len(keywords)
                named = self._by_name(keywords, given[count:])
                call = partial(callee._inlined, self) if writes_its_own_calls(callee) else partial(self.call, callee)
                return call(*given[:count], **named)
            case ast.ListComp():
                return self.comprehension(node)
            case ast.GeneratorExp():
                self.decline("a generator expression that is not used up at once")
            case ast.Lambda():
                return self.closure(node)
        return self.refuse_syntax(node)

    def closure(self, node: ast.FunctionDef | ast.Lambda) -> Closure:
        return Closure(node, self.frame, self.stored(tuple(self.values(node.args.defaults))))

    def _by_name(self, keywords: list[ast.keyword], values: list[Value]) -> dict[str, Value]:
        named: dict[str, Value] = {}
        for keyword, value in zip(keywords, values, strict=True):
            if keyword.arg is None and not isinstance(value, Keywords):
                self.refuse("`**` in a call", "name each argument")
            named |= value if keyword.arg is None else {keyword.arg: value}
        return named

    def values(self, nodes: list[ast.expr]) -> list[Value]:
        """From left to right."""
        found: list[Value] = []
        for node in nodes:
            found = [self.before(node, each) for each in found]
            found += self.unpacked(self.value(node.value)) if isinstance(node, ast.Starred) else [self.value(node)]
        return found

    def before(self, node: ast.expr, value: Value) -> Value:
        """The value with its array expressions computed, if what comes next may change what they read."""
        parts = value.bound if isinstance(value, Library) else value
        return self.stored(value) if isinstance(parts, (*ARRAYS, tuple)) and parts and self.may_write(node) else value

    def selects_often(self, mask: View) -> bool:
        nodes = (each for statement in self.frame.statements for each in ast.walk(statement))
        keys = [each.slice for each in nodes if isinstance(each, ast.Subscript) and isinstance(each.ctx, ast.Load)]
        return sum(isinstance(key, ast.Name) and self.frame.variables.get(key.id) is mask for key in keys) > 2

    def may_write(self, node: ast.AST) -> bool:
        """Whether it calls anything but library functions that leave their arguments alone."""
        return any(self._is_writing_call(each) for each in ast.walk(node) if isinstance(each, ast.Call))

    def _is_writing_call(self, call: ast.Call) -> bool:
        root, name = call.func, getattr(call.func, "attr", getattr(call.func, "id", ""))
        while isinstance(root, ast.Attribute):
            root = root.value
        has_out = len(call.args) > getattr(vars(np).get(name), "nin", len(call.args))
        if has_out or name in _WRITERS or any(each.arg == "out" for each in call.keywords):
            return True
        if not isinstance(root, ast.Name) or root.id in self.frame.local_names:
            return root is call.func or not (hasattr(np.ndarray, name) or hasattr(np.random.Generator, name))
        found = self.frame.function.__globals__.get(root.id, getattr(builtins, root.id, None))
        return self.environment.name_of(found) is None

    def lookup(self, name: str) -> Value:
        frame: Frame | None = self.frame
        while frame and name not in frame.local_names and name not in frame.variables:
            frame = frame.enclosing
        if frame:
            if name not in frame.variables:
                raise UnboundError(f"`{name}` is read before it has a value, in {self.place}")
            if isinstance(found := frame.variables[name], Conflict):
                self.refuse(f"`{name}`, which is {found.reason},", "give it one type, or use two names")
            return found
        function = self.frame.function
        if name in function.__code__.co_freevars:
            cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
            return self.outside((id(cell), name), partial(getattr, cell, "cell_contents"))
        read = partial(function.__globals__.get, name, getattr(builtins, name, _UNDEFINED))
        if read() is _UNDEFINED:
            raise NameError(f"name {name!r} is not defined, in {self.place}")
        return self.outside((id(function.__globals__), name), read)

    def outside(self, key: Any, read: Callable[[], Any]) -> Value:
        """Numbers and functions become part of the program. Arrays become further arguments."""
        if self.environment.is_data(read()):
            return self.arguments[self.environment.position_of(key, read)]
        return self.constant_for(self.environment.watch(key, read))

    def constant_for(self, found: Any) -> Value:
        if isinstance(found, enum.Enum):
            found = found.value
        if isinstance(found, int | float | complex | np.number | np.bool_):
            return self.literal(found)
        if isinstance(found, tuple):
            return like(found, map(self.constant_for, found))
        if writes_its_own_calls(found) or _is_the_users(found):
            return found
        name = self.environment.name_of(found)
        return found if name is None or isinstance(found, ModuleType) else Library(name)

    def unpacked(self, value: Value, count: int | None = None) -> list[Value]:
        if isinstance(value, tuple):
            return list(value)
        items = self.sequence(value)
        if count is None and (count := known(items.count)) is None:
            self.refuse("`*` before something of unknown length", "pass each item")
        if not self.are_equal(items.count, affine(count)):
            holds = self.compare("equal", items.count, affine(count))
            self.check(holds, ValueError, f"cannot unpack {{}} values into {count} names", items.count)
        return [items.item(affine(k)) for k in range(count)]

    def sequence(self, value: Value) -> Sequence:
        if isinstance(value, Sequence):
            return value
        if isinstance(value, tuple):
            return Sequence(affine(len(value)), partial(self._picked, value))
        if isinstance(value, List):
            return Sequence(self.length(value), partial(self.list_item, value))
        if not isinstance(value, ARRAYS) or not (view := self.view(value)).shape:
            raise TypeError(f"{describe(value)} has no items")
        return Sequence(view.shape[0], partial(self.row, view))

    def _picked(self, items: tuple[Value, ...], index: Affine) -> Value:
        if (position := known(index)) is not None or len(items) == 1:
            return items[position or 0]
        half = len(items) // 2
        sides = partial(self._picked, items[:half], index), partial(self._picked, items[half:], index - half)
        return self.either_of(self.compare("less", index, affine(half)), *sides)

    def item(self, owner: Value, key: Value) -> Value:
        if isinstance(owner, Shifted):
            return self.subscript(owner, owner.shifted(key))
        if isinstance(owner, ARRAYS):
            return self.subscript(self.array(owner), key)
        if isinstance(owner, List) and isinstance(key, slice):
            return self.list_slice(owner, key)
        if isinstance(owner, tuple) and isinstance(key, slice):
            part = owner[slice(*self.static((key.start, key.stop, key.step), "a slice of a tuple"))]
            return Listed(part) if isinstance(owner, Listed) else part
        if isinstance(owner, tuple) and (position := known(self.integer(key))) is not None:
            return owner[position]
        if isinstance(owner, Library):
            self.decline(f"`{owner.name}`")
        items = self.sequence(owner)
        return items.item(self.position(key, items.count, "a list" if isinstance(owner, List) else "a tuple"))

    def operate(self, name: str, *values: Value) -> Value:
        if all(isinstance(each, NUMBERS) for each in values):
            return self.operator(name, *values)
        if any(isinstance(each, ARRAYS) for each in values):
            return self.call(name, *values) if name == "matmul" else self.elementwise(name, *values)
        a, b = values[0], values[-1]
        if name in ("equal", "not_equal"):
            is_equal = self._are_the_same(a, b)
            return is_equal if name == "equal" else self.negated(is_equal)
        if name == "add" and isinstance(a, tuple) and isinstance(b, tuple):
            return (Listed if isinstance(a, Listed) else tuple)((*a, *b))
        if name == "multiply" and isinstance(a, tuple) != isinstance(b, tuple):
            items, count = (a, b) if isinstance(a, tuple) else (b, a)
            return self.repeated(items, self.integer(count))
        raise TypeError(f"{name} does not take {' and '.join(map(describe, values))}")

    def _are_the_same(self, a: Value, b: Value) -> Operand:
        if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
            return self.truth(self.operator("equal", a, b))
        if isinstance(a, tuple) and isinstance(b, tuple):
            are_alike = len(a) == len(b) and isinstance(a, Listed) == isinstance(b, Listed)
            return reduce(self.both, map(self._are_the_same, a, b), cast(Operand, TRUE if are_alike else FALSE))
        a, b = (self.call("dtype", each) if isinstance(each, Library) else each for each in (a, b))
        return TRUE if not isinstance(a, NUMBERS) and not isinstance(b, NUMBERS) and a == b else FALSE

    def _are_identical(self, a: Value, b: Value) -> Operand:
        """As in Numba, two arrays are one if they have the same elements in the same arrangement."""
        if isinstance(a, NUMBERS) and isinstance(b, NUMBERS):
            return self._are_the_same(a, b) if self.number(a).dtype == self.number(b).dtype else FALSE
        if isinstance(a, List) and isinstance(b, List):
            a, b = (each.length or each.columns[0] for each in (a, b))
        if not isinstance(a, View) or not isinstance(b, View) or a is b:
            return TRUE if a is b else FALSE
        if not a.base.memory.may_be(b.base.memory):
            return FALSE
        return self._are_the_same(*((x.base.memory.selector, x.shape, self.placement(x)) for x in (a, b)))

    def _chain(self, left: Value, links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
        (op, other), *rest = links
        left = self.before(other, left)
        right = self.value(other)
        if isinstance(op, ast.Is | ast.IsNot):
            is_same = self._are_identical(left, right)
            result = is_same if isinstance(op, ast.Is) else self.negated(is_same)
        elif isinstance(op, ast.In | ast.NotIn):
            result = self._is_among(left, right)
            result = result if isinstance(op, ast.In) else self.negated(result)
        else:
            result = self.operate(OPERATORS[type(op)], left, right)
        return self._and(self.is_true(result), partial(self._chain, right, rest), True) if rest else result

    def _is_among(self, value: Value, items: Value) -> Operand:
        if isinstance(items, tuple):
            return reduce(self.either, (self._are_the_same(value, each) for each in items), cast(Operand, FALSE))
        return cast(Operand, self.call("contains", items, value))

    def is_true(self, value: Value) -> Operand:
        if isinstance(value, NUMBERS):
            return self.truth(value)
        if isinstance(value, List):
            return self.compare("less", ZERO, self.length(value))
        if isinstance(value, ARRAYS):
            array = self.array(value)
            message = "the truth value of an array with {} elements is ambiguous: use any() or all()"
            self.check(self.compare("equal", size := self.product(array.shape), ONE), ValueError, message, size)
            return self.truth(self.at(array, (ZERO,) * len(array.shape)))
        return TRUE if value else FALSE

    def test(self, node: ast.expr) -> Operand:
        """Its truth, with what each answer tells of integers."""
        if not isinstance(node, ast.BoolOp):
            return self.is_true(self.value(node))
        result = self.test(node.values[0])
        for other in node.values[1:]:
            result = self._and(result, partial(self.test, other), isinstance(node.op, ast.And))
        return result

    def _and(self, first: Operand, second: Callable[[], Value], goes_on_if: bool) -> Operand:
        """`and`, or with `goes_on_if` false, `or`. A second operand that cannot fail needs no branch."""
        if known(first) is not None:
            return self.is_true(second()) if known(first) == goes_on_if else first
        taken, skipped = (self.scope.inner(facts_if(first, truth)) for truth in (goes_on_if, not goes_on_if))
        with self.inside(taken):
            last = self.is_true(second())
        if all(isinstance(each, Let) for each in taken.statements):
            self.scope.statements += taken.statements
            return self.both(first, last) if goes_on_if else self.either(first, last)
        self.emit(If(first, *(each.statements for each in (taken, skipped)[:: 1 if goes_on_if else -1])))
        (found,) = self.merged([(taken, [last]), (skipped, [FALSE if goes_on_if else TRUE])], [""])
        if isinstance(result := self.number(found), Var):
            facts = facts_if(first, goes_on_if) + facts_if(last, goes_on_if)
            result.if_true, result.if_false = (facts, ()) if goes_on_if else ((), facts)
        return result

    def either_of(self, condition: Operand, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        """Compute only one of two values."""
        if known(condition) is not None:
            return then() if known(condition) else otherwise()
        arrivals = []
        for truth, side in ((True, then), (False, otherwise)):
            with self.inside(self.scope.inner(facts_if(condition, truth))) as scope:
                arrivals.append((scope, [self.stored(side())]))
        self.emit(If(condition, *(scope.statements for scope, _ in arrivals)))
        (result,) = self.merged(arrivals, [""])
        if isinstance(result, Conflict):
            raise TypeError(f"the value is {result.reason}")
        return result
