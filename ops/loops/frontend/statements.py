"""Python's statements, and calls."""

import ast
import builtins
import inspect
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache, partial
from types import FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from clarray.ops.loops.builder import facts_if
from clarray.ops.loops.frontend.control import Control
from clarray.ops.loops.frontend.environment import Callee, Declared, Options, Signature
from clarray.ops.loops.frontend.expressions import OPERATORS
from clarray.ops.loops.frontend.frames import Closure, Frame
from clarray.ops.loops.frontend.liveness import Liveness, assigned_by, names_in, read_by
from clarray.ops.loops.frontend.values import (
    ARRAYS,
    NUMBERS,
    Conflict,
    Lazy,
    List,
    Listed,
    Selection,
    Value,
    View,
    describe,
)
from clarray.ops.loops.operands import FALSE, TRUE, Operand
from clarray.ops.loops.tree import Check, Failure

RESULT = "the result"  # the name under which `return` carries its value
_NEVER = 10**6  # the distance between types that do not convert


@lru_cache(maxsize=1024)
def _analysed(definition: ast.FunctionDef | ast.Lambda) -> tuple[list[ast.stmt], Liveness]:
    if isinstance(definition, ast.FunctionDef):
        return definition.body, Liveness(definition.body)
    statements: list[ast.stmt] = [ast.copy_location(ast.Return(definition.body), definition)]
    return statements, Liveness(statements)


def signature_for(signatures: tuple[Signature, ...], given: list[Declared | None]) -> Signature:
    """The first that has these types, or else the one to which they convert best."""

    def distance(actual: Declared | None, wanted: Declared | None) -> int:
        if wanted is None or actual == wanted:
            return 0
        if actual is None or actual.ndim is not None or wanted.ndim is not None:
            return _NEVER
        if actual.dtype.kind == "c" and wanted.dtype.kind != "c":
            return _NEVER
        return 1 if np.can_cast(actual.dtype, wanted.dtype) else 100 if actual.dtype.kind == wanted.dtype.kind else 200

    def total(each: Signature) -> int:
        return sum(map(distance, given, each.arguments)) if len(given) == len(each.arguments) else _NEVER

    if total(best := min(signatures, key=total)) >= _NEVER:
        names = [
            "?" if each is None else f"{each.dtype}{f'[{each.ndim}-d]' * (each.ndim is not None)}" for each in given
        ]
        raise TypeError(f"no signature takes ({', '.join(names)})")
    return best


class Statements(Control):
    active: list[ast.AST]  # the functions that are being inlined
    _path: tuple[Hashable, ...] = ()  # the statement that each of them is at
    _sites: Counter[Hashable]

    def site(self) -> Hashable:
        self._sites[self._path] += 1
        return self._path, self._sites[self._path]

    def sites_used(self) -> object:
        return Counter(self._sites)

    def restore_sites(self, state: object) -> None:
        self._sites = Counter(cast("Counter[Hashable]", state))

    def run(self, statements: list[ast.stmt]) -> None:
        outer = self._path
        try:
            for node, following in zip(statements, [*statements[1:], None], strict=False):
                if self.is_reachable:
                    self._path = (*outer, node)
                    with self.blaming(node):
                        self._statement(node)
                        self._settle(node, following)
        finally:
            self._path = outer

    def _settle(self, node: ast.stmt, following: ast.stmt | None) -> None:
        """Compute the array expressions that names stand for, unless the next statement can take them as they are."""
        variables, after = self.frame.variables, self.frame.liveness.after
        for name, value in list(variables.items()) if self.is_reachable else ():
            if not isinstance(value, Lazy | Selection):
                continue
            if name not in after[node]:
                del variables[name]
            elif not (following and self._leaves_lazy(name, following)):
                variables[name] = self._named(name, self.stored(value))

    def _leaves_lazy(self, name: str, node: ast.stmt) -> bool:
        if not isinstance(node, ast.Assign | ast.AugAssign | ast.Return) or not node.value or self.may_write(node):
            return False
        targets = (
            node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AugAssign) else []
        )
        uses = sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node.value))
        is_rebound = isinstance(node, ast.Assign) and name in names_in(targets, ast.Store)
        lives_on = name in self.frame.liveness.after[node] and not is_rebound and not isinstance(node, ast.Return)
        is_aliased = any(isinstance(each, ast.ListComp | ast.GeneratorExp | ast.Lambda) for each in ast.walk(node))
        if (
            is_aliased
            or name in read_by(*targets)
            or (isinstance(node, ast.AugAssign) and name in names_in(targets, ast.Store))
        ):
            return False
        writes = isinstance(node, ast.AugAssign) or not all(isinstance(each, ast.Name) for each in targets)
        return not writes and uses == 0 if lives_on else uses <= 1

    def _named(self, name: str, value: Value) -> Value:
        if isinstance(value, View) and not value.base.name and not self.frame.is_library and name != RESULT:
            value.base.name = name
        return value

    def _statement(self, node: ast.stmt) -> None:
        frame = self.frame
        match node:
            case ast.Assign([target], source) | ast.AnnAssign(target, _, ast.expr() as source):
                self.bind(target, self.value(source))
            case ast.Assign(targets, source):
                value = self._changeable(self.stored(self.value(source)), targets)
                for target in targets:
                    self.bind(target, value)
            case ast.AugAssign(target, op, source):
                self._update(target, OPERATORS[type(op)], source)
            case ast.If(test, then, otherwise):
                if not self._keeps_extreme(node):
                    sides = partial(self.run, then), partial(self.run, otherwise)
                    self.choose_path(self.test(test), *sides, frame.liveness.after[node])
            case ast.For() | ast.While():
                self.loop_statement(node)
            case ast.Break() | ast.Continue():
                self.jump(frame.loops[-1][isinstance(node, ast.Continue)])
            case ast.Return(source):
                self.give_back(source and self.value(source))
            case ast.Raise(error):
                self._raise_unless(FALSE, error)
                self.is_reachable = False
            case ast.Assert(test, message):
                error = ast.Call(ast.Constant(AssertionError), [message] if message else [], [])  # type: ignore[arg-type]
                self._raise_unless(self.test(test), error)
            case ast.FunctionDef(name):
                frame.variables[name] = Closure(node, frame)
            case ast.Expr(source):
                self.value(source)
            case ast.Delete(targets) if all(isinstance(each, ast.Name) for each in targets):
                pass
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                self.refuse_syntax(node)

    def give_back(self, value: Value) -> None:
        self.frame.variables = {RESULT: self.stored(value)}
        self.jump(self.frame.returns)

    def _keeps_extreme(self, node: ast.If) -> bool:
        """`if x > best: best = x` is `best = max(best, x)`, which may be a reduction."""
        match node:
            case ast.If(
                ast.Compare(left, [ast.Gt() | ast.Lt() as op], [right]), [ast.Assign([ast.Name(name)], new)], []
            ):
                sides, wanted = [ast.dump(left), ast.dump(right)], [ast.dump(new), ast.dump(ast.Name(name, ast.Load()))]
                is_plain = (
                    not self.may_write(new)
                    and "random" not in ast.unparse(new)
                    and name not in self.frame.options.locals
                )
                if sorted(sides) == sorted(wanted) and is_plain and isinstance(self.frame.variables.get(name), NUMBERS):
                    is_larger = isinstance(op, ast.Gt) == (sides == wanted)
                    self.frame.variables[name] = self.pick(is_larger, self.lookup(name), self.value(new))
                    return True
        return False

    def _raise_unless(self, holds: Operand, error: ast.expr | None) -> None:
        kind, args = (error.func, error.args) if isinstance(error, ast.Call) else (error, [])
        found = kind and self.value(kind)
        if not (isinstance(found, type) and issubclass(found, BaseException)):
            self.refuse("this `raise`", "name a class of exception, as in `raise ValueError('text')`")
        message = self.value(args[0]) if len(args) == 1 and not isinstance(args[0], ast.JoinedStr) else None
        if args and not isinstance(message, str):
            self.refuse("an exception whose message is not constant text", "give it one string")
        if not self.prover.assumes(holds) and holds != TRUE:
            self.emit(Check(holds, Failure(found, message or "", self.place, is_users=True)))
        self.scope.facts += facts_if(holds, True)

    def _changeable(self, value: Value, targets: list[ast.expr]) -> Value:
        """A list display gets memory if the function does more with the name than read its items."""
        names = {each.id for each in targets if isinstance(each, ast.Name)}
        if isinstance(value, Listed) and names and (not value or names & _changed_in(tuple(self.frame.statements))):
            return self.new_list(value)
        return value

    def bind(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                if declared := self.frame.options.locals.get(name):
                    value = self.converted(value, declared)
                value = self.stored(value) if isinstance(value, tuple) else value
                self.frame.variables[name] = self._named(name, self._changeable(value, [target]))
            case ast.Tuple(targets) | ast.List(targets):
                items = self.unpacked(self.stored(value), len(targets))
                if len(items) != len(targets) or any(isinstance(each, ast.Starred) for each in targets):
                    raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} names")
                for each, item in zip(targets, items, strict=True):
                    self.bind(each, item)
            case ast.Subscript(owner, key):
                value = self.stored(value) if self.may_write(target) else value
                array, subscript = self.values([owner, key])
                self._set_item(array, subscript, value)
            case _:
                self.decline("an assignment to an attribute")

    def _set_item(self, owner: Value, key: Value, value: Value) -> None:
        if isinstance(owner, List) and not isinstance(key, slice):
            self.set_list_item(owner, self.position(key, self.length(owner), "a list"), value)
        elif isinstance(owner, ARRAYS):
            self.assign_subscript(self.view(owner), key, value)
        elif isinstance(owner, List | Listed):
            self.decline("this change to a list")
        else:
            raise TypeError(f"{describe(owner)} has no items to assign")

    def _update(self, target: ast.expr, name: str, source: ast.expr) -> None:
        if isinstance(target, ast.Subscript):
            owner, key = self.values([target.value, target.slice])
            key = self.stored(key)
            old = self.item(owner, key)
        elif isinstance(target, ast.Name):
            old = self.lookup(target.id)
        else:
            self.decline("an assignment to an attribute")
        change = self.value(source)
        if isinstance(old, List) and name == "add":
            self.call("list.extend", old, change)
            return
        new = self.operate(name, old, change)
        if isinstance(old, View):
            if not np.can_cast(new.dtype, old.dtype, "same_kind") and not {new.dtype.kind, old.dtype.kind} <= {
                "i",
                "u",
            }:
                raise TypeError(f"a result of type {new.dtype} cannot be stored in {describe(old)}")
            self.assign(old, new)
        elif isinstance(target, ast.Subscript):
            self._set_item(owner, key, new)
        else:
            self.bind(target, new)

    def comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Value:
        return self.inline(_as_function(node), self.frame.function, self.frame.options, {}, self.frame)

    def call_function(self, callee: Callee, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
        function, options = callee.function, callee.options
        if callee.is_elementwise and any(isinstance(each, ARRAYS) for each in args):
            return self.stored(self.mapped(lambda *items: self.call_function(callee, items, keywords), *args))
        for name in ("__code__", "__defaults__"):  # IPython's autoreload replaces these
            self.environment.watch((id(function), name), partial(getattr, function, name))
        bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
        bare.__kwdefaults__ = function.__kwdefaults__
        signature = inspect.signature(bare)
        given = signature.bind(*args, **keywords).arguments
        variables = {
            name: given[name]
            if name in given
            else ()
            if each.kind is each.VAR_POSITIONAL
            else self.constant_for(each.default)
            for name, each in signature.parameters.items()
        }
        declared = self.declared(options, variables)
        result = self.inline(self.environment.definition_of(function), function, options, variables)
        return self.as_declared(result, declared)

    def declared(self, options: Options, variables: dict[str, Value]) -> Declared | None:
        """Convert the arguments as a signature says, and give its result's type."""
        if not options.signatures:
            return None
        given = [
            Declared(each.dtype, len(self.array(each).shape)) if isinstance(each, ARRAYS)
            else Declared(self.number(each).dtype) if isinstance(each, NUMBERS) else None
            for each in variables.values()
        ]  # fmt: skip
        chosen = signature_for(options.signatures, given)
        for name, wanted in zip(list(variables), chosen.arguments, strict=True):
            variables[name] = self.as_declared(variables[name], wanted)
        return chosen.result

    def as_declared(self, value: Value, declared: Declared | None) -> Value:
        return self.converted(value, declared.dtype) if declared and declared.ndim is None else value

    def call_closure(self, closure: Closure, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
        parameters, home = closure.definition.args, closure.frame
        names = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
        defaults = dict(zip(names[::-1], map(self.value, parameters.defaults[::-1]), strict=False))
        variables = defaults | dict(zip(names, args, strict=False)) | keywords
        if len(args) > len(names) or variables.keys() != set(names):
            raise TypeError(f"the function takes ({', '.join(names)})")
        return self.inline(closure.definition, home.function, home.options, variables, home)

    def inline(
        self,
        definition: ast.FunctionDef | ast.Lambda,
        function: FunctionType,
        options: Options,
        variables: dict[str, Value],
        enclosing: Frame | None = None,
    ) -> Value:
        if definition in self.active:
            self.refuse("recursion, which OpenCL does not have,", "use a loop, with a list or an array as its stack")
        statements, liveness = _analysed(definition)
        variables = {name: self.stored(value) for name, value in variables.items()}
        name = enclosing.name if enclosing else function.__name__
        is_library = function.__module__.startswith("clarray.ops.") if function.__module__ else False
        local_names = assigned_by(*statements) | set(variables)
        frame = Frame(function, name, statements, liveness, options, variables, local_names, enclosing, is_library)
        outer = self.frame, self.raises_on_zero, self.checks_indices
        self.frame, self.checks_indices = frame, not is_library
        self.raises_on_zero = self.raises_on_zero and options.raises_on_zero and not is_library
        self.active.append(definition)
        try:
            self.block(frame.returns, [RESULT], self._body)
        finally:
            self.active.pop()
            self.frame, self.raises_on_zero, self.checks_indices = outer
        self.is_reachable = True  # after a function that always raises, nothing runs anyway
        if isinstance(result := frame.variables.get(RESULT), Conflict):
            raise TypeError(f"{name} returns {result.reason}")
        return result

    def _body(self) -> None:
        frame = self.frame
        self.run(frame.statements)
        gives_values = any(each.variables[RESULT] is not None for each in frame.returns.arrivals)
        if self.is_reachable and gives_values:
            self.check(FALSE, TypeError, f"{frame.name} ended without returning a value")
            self.is_reachable = False
        elif self.is_reachable:
            self.give_back(None)

    def request(self, kind: str, subject: Value) -> None:
        """Have the host act on a value."""
        raise NotImplementedError

    def routine(self, function: Any, *args: Value) -> Value:
        """A call of one of the library's functions that are written in Python."""
        return self.call_function(Callee(function), args, {})

    def module_attribute(self, owner: ModuleType | Any, name: str) -> Value:
        if not hasattr(owner, name):
            raise TypeError(f"{describe(owner)} has no attribute `{name}`")
        return self.outside((id(owner), name), partial(getattr, owner, name))


@lru_cache(maxsize=1024)
def _changed_in(statements: tuple[ast.stmt, ...]) -> set[str]:
    """The names that are rebound or aliased, have methods called or items assigned, or go to the user's functions."""
    nodes = [each for statement in statements for each in ast.walk(statement)]
    stores = Counter(each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    found = {name for name, count in stores.items() if count > 1}
    for node in nodes:
        match node:
            case ast.Assign(_, ast.Name(name)):
                found.add(name)
            case (
                ast.Attribute(ast.Name(name))
                | ast.Subscript(ast.Name(name), _, ast.Store())
                | ast.AugAssign(ast.Name(name))
            ):
                found.add(name)
            case ast.Call(ast.Name(callee), args) if not hasattr(builtins, callee):
                found |= {each.id for each in args if isinstance(each, ast.Name)}
    return found


@lru_cache(maxsize=1024)
def _as_function(node: ast.ListComp | ast.GeneratorExp) -> ast.FunctionDef:
    """A comprehension, as a nested function that appends to a list."""
    definition = cast(
        ast.FunctionDef, ast.parse("def items():\n _items = []\n _items.append(0)\n return _items").body[0]
    )
    inner = definition.body[1]
    cast(Any, inner).value.args = [node.elt]
    for generator in node.generators[::-1]:
        for condition in generator.ifs[::-1]:
            inner = ast.If(condition, [inner], [])
        inner = ast.For(generator.target, generator.iter, [inner], [])
    definition.body[1] = inner
    for each in ast.walk(definition):
        if isinstance(each, ast.stmt):
            ast.copy_location(each, node)
    return definition
