"""Calls of functions that are written in Python. Each is inlined."""

import ast
import inspect
from functools import lru_cache, partial
from types import FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from clarray.ops.loops.frontend import recursion
from clarray.ops.loops.frontend.control import Control
from clarray.ops.loops.frontend.environment import Callee, Declared, Options, Signature
from clarray.ops.loops.frontend.expressions import Comprehension, Keywords
from clarray.ops.loops.frontend.frames import Closure, Frame
from clarray.ops.loops.frontend.liveness import Liveness, assigned_by
from clarray.ops.loops.frontend.values import (
    ARRAYS,
    NUMBERS,
    Conflict,
    Value,
    describe,
)
from clarray.ops.loops.parameters import parameters_of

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


class Calls(Control):
    active: list[ast.AST]  # the functions that are being inlined

    def give_back(self, value: Value) -> None:
        self.frame.variables = {RESULT: self.stored(value)}
        self.jump(self.frame.returns)

    def comprehension(self, node: Comprehension, stops_at: bool | None = None) -> Value:
        return self.inline(_as_function(node, stops_at), self.frame.function, self.frame.options, {}, self.frame)

    def call_function(self, callee: Callee, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
        function, options = callee.function, callee.options
        if callee.is_elementwise and any(isinstance(each, ARRAYS) for each in args):
            return self.stored(self.mapped(lambda *items: self.call_function(callee, items, keywords), *args))
        for name in ("__code__", "__defaults__", "__kwdefaults__"):  # IPython's autoreload replaces these
            self.environment.watch((id(function), name), partial(getattr, function, name))
        signature = parameters_of(function)
        given = signature.bind(*args, **keywords).arguments
        variables = {name: self._argument(each, given) for name, each in signature.parameters.items()}
        declared = self.declared(options, variables)
        definition = self.environment.definition_of(function)
        if not self.rules.has_weak_numbers:  # which a stack cannot tell from NumPy's
            definition, options = recursion.to_inline(function, options, self.environment)
        result = self.inline(definition, function, options, variables)
        return self.as_declared(result, declared)

    def _argument(self, parameter: inspect.Parameter, given: dict[str, Value]) -> Value:
        if parameter.kind is parameter.VAR_KEYWORD:
            return Keywords(given.get(parameter.name, {}))
        if parameter.name in given:
            return given[parameter.name]
        return () if parameter.kind is parameter.VAR_POSITIONAL else self.constant_for(parameter.default)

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
        defaults = dict(zip(names[::-1], closure.defaults[::-1], strict=False))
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
            self.refuse("this kind of recursion", "use a loop, with a list or an array as its stack")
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
        self.run(self.frame.statements)
        if self.is_reachable:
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
def _as_function(node: Comprehension, stops_at: bool | None) -> ast.FunctionDef:
    """A comprehension, as a nested function that appends to a list, or that searches."""
    if stops_at is None:
        text = "_items = []\n _items.append(0)\n return _items"
    else:
        text = f"pass\n if 0: return {stops_at}\n return {not stops_at}"
    definition = cast(ast.FunctionDef, ast.parse(f"def items():\n {text}").body[0])
    if isinstance(inner := definition.body[1], ast.If):
        inner.test = node.elt if stops_at else ast.UnaryOp(ast.Not(), node.elt)
    else:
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
