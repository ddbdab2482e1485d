"""Walking the syntax tree of a region, and of the user's functions that it calls.

What is not listed here is `Unsuitable`, and so is any exception: NumPy then runs the region, and raises it for real.
"""

import ast
import builtins
import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from clarray.accel import definitions, elements
from clarray.accel.definitions import Definition
from clarray.accel.regions.arrays import Arrays
from clarray.accel.regions.journal import MISSING, Journal
from clarray.accel.regions.objects import Objects
from clarray.accel.regions.values import ATOMS, Deferred, Internal, Method, Stream, Unsuitable

ASSUMED_ITERATIONS = 20  # of a loop whose length is not known
_MOST_ASSUMED = 100  # of a `for` loop that may end early, whose range is often only a limit
_LONGEST_UNSAMPLED = 4  # a rehearsal runs two iterations of a longer loop
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {
    -1: lambda value: value,
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow, ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor, ast.LShift: operator.lshift,
    ast.RShift: operator.rshift, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.USub: operator.neg, ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}  # fmt: skip


class Jump(NamedTuple):
    keyword: str  # "break", "continue", "return" without a value, or "result"
    value: Any = None


class Scope:
    """The variables of one call or comprehension. `outer` has those of the calls around it."""

    def __init__(self, names: set[str], values: dict[str, Any], outer: "Scope | None", module: dict[str, Any]) -> None:
        self.names, self.values, self.outer, self.module = names, values, outer, module
        self.outside: dict[str, Any] = {}  # for each name that lives outside the region, its dict or cell
        self.is_comprehension = False


class Closure(Internal):
    """A function that the region has defined."""

    def __init__(self, definition: Definition, scope: Scope, defaults: tuple[Any, ...], named: dict[str, Any]) -> None:
        self.definition, self.scope, self.defaults, self.named = definition, scope, defaults, named


def _plain_name(name: str) -> str:
    if name.startswith("__") and name != "__name__":  # a class would mangle it, or it leads into Python's own state
        raise Unsuitable(f"it uses {name}")
    return name


@functools.lru_cache(maxsize=1024)
def _names_print(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Name) and each.id == "print" for each in ast.walk(node))


@functools.lru_cache(maxsize=1024)
def _has(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in ast.walk(node))


@functools.lru_cache(maxsize=1024)
def may_end_early(loop: ast.For | ast.While) -> bool:
    return _has(loop, ast.Return) or elements.may_jump(loop.body, ast.Break)


class Interpreter:
    def __init__(self, arrays: Arrays, journal: Journal, pace: Callable[[], bool]) -> None:
        """`pace` is called after each iteration and call. It may raise, and says whether to cut loops short."""
        self._arrays, self._journal, self._pace = arrays, journal, pace
        self._memory, self._is_rehearsal = arrays.memory, not arrays.memory.device
        self.objects = Objects(arrays, journal, self.call)
        self.free_names: set[str] = set()  # the variables that called functions have from the functions around them
        self.busy_statements: set[ast.AST] = set()  # those that gave the device work
        self.called: dict[str, None] = {}
        self.has_while = self.has_printing_loop = False
        self.why_not_compiled = ""  # of the first loop that was not

    # Variables

    def _home(self, scope: Scope, name: str) -> tuple[Scope | None, Any]:
        """The scope that has the variable, or else the dict or cell outside."""
        at: Scope | None = scope
        while at is not None:
            if name in at.names:
                return at, None
            if name in at.outside:
                return None, at.outside[name]
            at = at.outer
        return None, scope.module

    def _name(self, node: ast.Name, scope: Scope) -> Any:
        home, namespace = self._home(scope, name := _plain_name(node.id))
        value = home.values.get(name, MISSING) if home else self._journal.load(namespace, name)
        if value is MISSING and namespace is scope.module:
            value = vars(builtins).get(name, MISSING)
        if value is MISSING:
            raise NameError(name)
        return value

    def _store(self, scope: Scope, name: str, value: Any) -> None:
        home, namespace = self._home(scope, _plain_name(name))
        if home:
            home.values[name] = value
        else:
            self._journal.store(namespace, name, value)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            self._store(scope, target.id, value)
        elif isinstance(target, ast.Subscript):
            self.objects.set_item(self.value(target.value, scope), self.value(target.slice, scope), value)
        elif isinstance(target, ast.Attribute):
            self.objects.set_attribute(self.value(target.value, scope), _plain_name(target.attr), value)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, self.objects.listed(value), strict=True):
                self.assign(part, item, scope)
        else:
            raise Unsuitable("it unpacks with a star")

    # Expressions

    def value(self, node: Any, scope: Scope) -> Any:
        self._memory.work["steps"] += self._memory.weight
        if type(node) is ast.Constant:
            return node.value
        if (handler := _EXPRESSIONS.get(type(node))) is None:
            raise Unsuitable(f"it has an expression of the kind {type(node).__name__}")
        return handler(self, node, scope)

    def truth(self, node: ast.expr, scope: Scope) -> bool:
        return self.objects.truth(self.value(node, scope))

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        items = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            items += self.objects.listed(self.value(node.value, scope)) if is_starred else [self.value(node, scope)]  # type: ignore[attr-defined]
        return items

    def _dict(self, node: ast.Dict, scope: Scope) -> Any:
        pairs = zip(node.keys, node.values, strict=True)
        return {self._arrays.on_host(self.value(key, scope)): self.value(value, scope) for key, value in pairs}

    def _slice(self, node: ast.Slice, scope: Scope) -> slice:
        parts = [part and self._arrays.on_host(self.value(part, scope)) for part in (node.lower, node.upper, node.step)]
        return slice(*parts)

    def _binary(self, node: ast.BinOp, scope: Scope) -> Any:
        return self.objects.operate(
            _OPERATORS[type(node.op)], self.value(node.left, scope), self.value(node.right, scope)
        )

    def _unary(self, node: ast.UnaryOp, scope: Scope) -> Any:
        if isinstance(node.op, ast.Not):
            return not self.truth(node.operand, scope)
        return self.objects.operate(_OPERATORS[type(node.op)], self.value(node.operand, scope))

    def _boolean(self, node: ast.BoolOp, scope: Scope) -> Any:
        for part in node.values[:-1]:
            if self.objects.truth(value := self.value(part, scope)) == isinstance(node.op, ast.Or):
                return value
        return self.value(node.values[-1], scope)

    def _compare(self, node: ast.Compare, scope: Scope) -> Any:
        left, result = self.value(node.left, scope), True
        for op, other in zip(node.ops, node.comparators, strict=True):
            if not self.objects.truth(result):
                break
            right = self.value(other, scope)
            if isinstance(op, ast.Is | ast.IsNot):
                result = (left is right) == isinstance(op, ast.Is)
            elif isinstance(op, ast.In | ast.NotIn):
                result = self.objects.contains(right, left) == isinstance(op, ast.In)
            else:
                result = self.objects.operate(_OPERATORS[type(op)], left, right)
            left = right
        return result

    def _formatted(self, node: ast.FormattedValue, scope: Scope) -> str:
        value = _CONVERSIONS[node.conversion](self._arrays.on_host(self.value(node.value, scope)))
        return format(value, self.value(node.format_spec, scope) if node.format_spec else "")

    def _named(self, node: ast.NamedExpr, scope: Scope) -> Any:
        if scope.is_comprehension:
            raise Unsuitable("it has := in a comprehension")
        self._store(scope, node.target.id, value := self.value(node.value, scope))
        return value

    def _generator(self, node: ast.GeneratorExp | ast.ListComp, scope: Scope) -> Stream:
        targets = (part for each in node.generators for part in ast.walk(each.target))
        inner = Scope({each.id for each in targets if isinstance(each, ast.Name)}, {}, scope, scope.module)
        inner.is_comprehension = True
        first = self.objects.iterate(self.value(node.generators[0].iter, scope))
        return Stream(self._comprehend(node.elt, node.generators, first, inner), None)

    def _comprehend(self, element: Any, clauses: list[ast.comprehension], items: Any, scope: Scope) -> Iterator[Any]:
        clause, *rest = clauses
        for item in items:
            self.assign(clause.target, item, scope)
            self._pace()
            if not all(self.truth(each, scope) for each in clause.ifs):
                continue
            if rest:
                yield from self._comprehend(element, rest, self.objects.iterate(self.value(rest[0].iter, scope)), scope)
            else:
                yield self.value(element, scope)

    # Functions

    def _closure(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Closure:
        definition = definitions.by_node.get(node)
        if definition is None or getattr(node, "decorator_list", None):
            raise Unsuitable("it defines a function with a decorator, or two lambdas on a line")
        pairs = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        defaults = tuple(self._items(node.args.defaults, scope))
        return Closure(definition, scope, defaults, {arg.arg: self.value(each, scope) for arg, each in pairs if each})

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        function, args = self.value(node.func, scope), self._items(node.args, scope)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value, scope)
            named = {keyword.arg: value} if keyword.arg else value
            if type(named) is not dict or not kwargs.keys().isdisjoint(named):
                raise Unsuitable("it passes keywords twice, or from another mapping than a dict")
            kwargs.update(named)
        return self.call(function, args, kwargs)

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        kind, admit = type(function), self._journal.admit
        if kind is Method:
            return self.objects.call_method(function.owner, function.name, args, kwargs)
        if kind is MethodType:
            return self.call(function.__func__, [function.__self__, *args], kwargs)
        if kind is functools.partial:
            return self.call(function.func, [*admit(function.args), *args], admit(function.keywords) | kwargs)
        if kind is FunctionType and (definition := definitions.of_code(function.__code__)):
            names = definition.plain.co_freevars
            self.free_names.update(names)
            around = Scope(set(), {}, None, function.__globals__)
            around.outside = dict(zip(names, function.__closure__ or (), strict=True))
            function = Closure(definition, around, admit(function.__defaults__), admit(function.__kwdefaults__))
        elif kind is not Closure:
            special = None if kind in ATOMS or kind is Deferred else inspect.getattr_static(kind, "__call__", None)
            if type(special) is FunctionType and definitions.of_code(special.__code__):
                return self.call(special, [function, *args], kwargs)
            return self.objects.call_library(function, args, kwargs)
        return self._enter(function, args, kwargs)

    def _enter(self, closure: Closure, args: list[Any], kwargs: dict[str, Any]) -> Any:
        definition, around = closure.definition, closure.scope
        if definition.plain.co_flags & _SUSPENDS:
            raise Unsuitable(f"it calls the generator or coroutine {definition.plain.co_name}")
        bind = FunctionType(definition.binder, {}, definition.plain.co_name, closure.defaults)
        bind.__kwdefaults__ = closure.named
        scope = Scope(definition.locals, bind(*args, **kwargs), around, around.module)
        self.called[definition.plain.co_name] = None
        self._pace()
        body = definition.node.body
        jump = self.block(body, scope) if isinstance(body, list) else Jump("result", self.value(body, scope))
        result = jump and jump.value
        if not isinstance(result, Closure | Stream):
            scope.values.clear()  # a helper defined in it would keep them alive
        return result

    # Statements

    def block(self, body: list[ast.stmt], scope: Scope) -> Jump | None:
        for node in body:
            if (handler := _STATEMENTS.get(type(node))) is None:
                raise Unsuitable(f"it has a statement of the kind {type(node).__name__}, on line {node.lineno}")
            before = self._arrays.operations
            jump: Jump | None = handler(self, node, scope)
            if self._arrays.operations != before:
                self.busy_statements.add(node)
            if jump:
                return jump
        return None

    def _assign(self, node: ast.Assign | ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            value = self.value(node.value, scope)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self.assign(target, value, scope)

    def _update(self, node: ast.AugAssign, scope: Scope) -> None:
        def updated(old: Any) -> Any:
            return objects.operate_in_place(_OPERATORS[type(node.op)], old, self.value(node.value, scope))

        target, objects = node.target, self.objects
        if isinstance(target, ast.Name):
            self._store(scope, target.id, updated(self._name(target, scope)))
        elif isinstance(target, ast.Subscript):
            owner, key = self.value(target.value, scope), self.value(target.slice, scope)
            objects.set_item(owner, key, updated(objects.get_item(owner, key)))
        else:
            owner, name = self.value(target.value, scope), _plain_name(target.attr)
            objects.set_attribute(owner, name, updated(objects.get_attribute(owner, name)))

    def _discard(self, node: ast.Expr, scope: Scope) -> None:
        self.value(node.value, scope)

    def _delete(self, node: ast.Delete, scope: Scope) -> None:
        for target in node.targets:
            if not isinstance(target, ast.Name) or target.id not in scope.names:
                raise Unsuitable("it deletes something other than a called function's variable")
            del scope.values[target.id]

    def _declare(self, node: ast.Global, scope: Scope) -> None:
        scope.outside.update(dict.fromkeys(node.names, scope.module))

    def _assert(self, node: ast.Assert, scope: Scope) -> None:
        guesses = self._arrays.guesses
        if __debug__ and not self.truth(node.test, scope) and guesses == self._arrays.guesses:
            raise AssertionError

    def _raise(self, node: ast.Raise, scope: Scope) -> None:
        raise RuntimeError(f"from line {node.lineno}")

    def _if(self, node: ast.If, scope: Scope) -> Jump | None:
        guesses = self._arrays.guesses
        is_true = self.truth(node.test, scope)
        if guesses == self._arrays.guesses:
            return self.block(node.body if is_true else node.orelse, scope)
        # A rehearsal does not know the answer. A branch that leaves, or that is unsuitable, is probably rare.
        leaves = isinstance(node.body[-1], ast.Break | ast.Continue | ast.Return | ast.Raise)
        try:
            return self.block(node.orelse if leaves else node.body, scope)
        except Unsuitable:
            return None

    def _ran_compiled(self, node: ast.For | ast.While, scope: Scope) -> bool:
        def evaluate(expression: ast.expr, variables: dict[str, Any]) -> Any:
            return self.value(expression, Scope(set(variables), variables, scope, scope.module))

        outcome = elements.run(self._arrays, node, evaluate)
        if isinstance(outcome, str):
            reason = f"the loop on line {node.lineno} is not compiled: {outcome}"
            self.why_not_compiled = self.why_not_compiled or reason
            return False
        for name, value in outcome.items():
            self._store(scope, name, value)
        self.has_while |= _has(node, ast.While)
        self.called[f"the loop on line {node.lineno} compiled"] = None
        return True

    def _for(self, node: ast.For, scope: Scope) -> Jump | None:
        if self._ran_compiled(node, scope):
            return None
        iterable = self.value(node.iter, scope)
        items = self.objects.iterate(iterable)
        return self._loop(node, scope, self.objects.length(iterable), lambda: self.advance(node, items, scope))

    def advance(self, node: ast.For, items: Iterator[Any], scope: Scope) -> bool:
        if (item := next(items, MISSING)) is not MISSING:
            self.assign(node.target, item, scope)
        return item is not MISSING

    def _while(self, node: ast.While, scope: Scope) -> Jump | None:
        self.has_while = True
        if self._ran_compiled(node, scope):
            return None
        return self._loop(node, scope, None, lambda: self.goes_on(node, scope))

    def goes_on(self, node: ast.While, scope: Scope) -> bool:
        guesses = self._arrays.guesses
        return self.truth(node.test, scope) or guesses != self._arrays.guesses

    def _loop(self, node: Any, scope: Scope, length: int | None, goes_on: Callable[[], bool]) -> Jump | None:
        if length is None:
            length = ASSUMED_ITERATIONS
        elif may_end_early(node):
            length = min(length, _MOST_ASSUMED)
        is_sampled = self._is_rehearsal and length > _LONGEST_UNSAMPLED
        weight, count = self._memory.weight, 0
        self.has_printing_loop |= _names_print(node)
        try:
            while goes_on():
                count += 1
                if is_sampled and count == 2:
                    self._memory.weight *= length - 1
                jump = self.block(node.body, scope)
                if jump and jump.keyword != "continue":
                    return None if jump.keyword == "break" else jump
                if self._pace() or (is_sampled and count == 2):
                    self._arrays.guesses += 1
                    return None
        finally:
            self._memory.weight = weight
        return self.block(node.orelse, scope)


_Handler = Callable[[Interpreter, Any, Scope], Any]

_EXPRESSIONS: dict[type, _Handler] = {
    ast.Attribute: lambda self, node, scope: self.objects.get_attribute(
        self.value(node.value, scope), _plain_name(node.attr)
    ),
    ast.BinOp: Interpreter._binary,
    ast.BoolOp: Interpreter._boolean,
    ast.Call: Interpreter._call,
    ast.Compare: Interpreter._compare,
    ast.Dict: Interpreter._dict,
    ast.FormattedValue: Interpreter._formatted,
    ast.GeneratorExp: Interpreter._generator,
    ast.IfExp: lambda self, node, scope: self.value(node.body if self.truth(node.test, scope) else node.orelse, scope),
    ast.JoinedStr: lambda self, node, scope: "".join(self._items(node.values, scope)),
    ast.Lambda: Interpreter._closure,
    ast.List: lambda self, node, scope: self._items(node.elts, scope),
    ast.ListComp: lambda self, node, scope: self.objects.listed(self._generator(node, scope)),
    ast.Name: Interpreter._name,
    ast.NamedExpr: Interpreter._named,
    ast.Slice: Interpreter._slice,
    ast.Subscript: lambda self, node, scope: self.objects.get_item(
        self.value(node.value, scope), self.value(node.slice, scope)
    ),
    ast.Tuple: lambda self, node, scope: tuple(self._items(node.elts, scope)),
    ast.UnaryOp: Interpreter._unary,
}
_STATEMENTS: dict[type, _Handler] = {
    ast.AnnAssign: Interpreter._assign,
    ast.Assert: Interpreter._assert,
    ast.Assign: Interpreter._assign,
    ast.AugAssign: Interpreter._update,
    ast.Break: lambda self, node, scope: Jump("break"),
    ast.Continue: lambda self, node, scope: Jump("continue"),
    ast.Delete: Interpreter._delete,
    ast.Expr: Interpreter._discard,
    ast.For: Interpreter._for,
    ast.FunctionDef: lambda self, node, scope: self._store(scope, node.name, self._closure(node, scope)),
    ast.Global: Interpreter._declare,
    ast.If: Interpreter._if,
    ast.Nonlocal: lambda self, node, scope: None,
    ast.Pass: lambda self, node, scope: None,
    ast.Raise: Interpreter._raise,
    ast.Return: lambda self, node, scope: (
        Jump("result", self.value(node.value, scope)) if node.value else Jump("return")
    ),
    ast.While: Interpreter._while,
}
