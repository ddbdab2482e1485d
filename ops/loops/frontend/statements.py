"""Python's statements."""

import ast
import builtins
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache, partial
from typing import cast

import numpy as np

from clarray.ops.loops.builder import facts_if
from clarray.ops.loops.frontend.calls import RESULT, Calls
from clarray.ops.loops.frontend.composites import Flat
from clarray.ops.loops.frontend.expressions import OPERATORS
from clarray.ops.loops.frontend.liveness import names_in, read_by
from clarray.ops.loops.frontend.values import (
    ARRAYS,
    NUMBERS,
    Lazy,
    List,
    Listed,
    Selection,
    Sequence,
    Value,
    View,
    describe,
)
from clarray.ops.loops.operands import FALSE, TRUE, Operand
from clarray.ops.loops.tree import Check, Failure


class Statements(Calls):
    _path: tuple[Hashable, ...] = ()  # the statement that each function that is being inlined is at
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
            is_iterator = isinstance(value, Sequence) and not isinstance(value, Flat) and not self.frame.is_library
            if not is_iterator and not isinstance(value, Lazy | Selection):
                continue
            if name not in after[node]:
                del variables[name]
            elif following and self._leaves_lazy(name, following):
                continue
            elif not is_iterator:
                variables[name] = self._named(name, self.stored(value))
            elif not isinstance(following, ast.For) or name in self.frame.liveness.at_head[following]:
                self.decline(f"keeping the iterator `{name}`")  # each use would start it afresh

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
            case ast.Assign([ast.Tuple() | ast.List() as target], ast.GeneratorExp() as source):
                self.bind(target, self.comprehension(source))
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
                frame.variables[name] = self.closure(node)
            case ast.Expr(source):
                self.value(source)
            case ast.Delete(targets) if all(isinstance(each, ast.Name) for each in targets):
                pass
            case ast.Delete([ast.Subscript(owner, key)]):
                self.delete_item(*self.values([owner, key]))
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                self.refuse_syntax(node)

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
            return self.with_memory(value)
        return value

    def bind(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                if declared := self.frame.options.locals.get(name):
                    value = self.converted(value, declared)
                value = value if isinstance(value, ARRAYS) else self.stored(value)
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
                self.set_item(array, subscript, value)
            case _:
                self.decline("an assignment to an attribute")

    def _update(self, target: ast.expr, name: str, source: ast.expr) -> None:
        if isinstance(target, ast.Subscript):
            owner, key = self.values([target.value, target.slice])
            key = self.stored(key)
            old = self.item(owner, key)
        elif isinstance(target, ast.Name):
            old = self.present(self.lookup(target.id))
        else:
            self.decline("an assignment to an attribute")
        if is_copy := isinstance(old, Lazy | Selection):
            old = self.before(source, old)
        change = self.value(source)
        if isinstance(old, List) and name == "add":
            self.call("list.extend", old, change)
            return
        if isinstance(old, List) and name == "multiply":
            self.set_item(old, slice(None), self.operate(name, old, change))
            return
        new = self.operate(name, old, change)
        if isinstance(old, View) and not is_copy:
            if not np.can_cast(new.dtype, old.dtype, "same_kind") and not {new.dtype.kind, old.dtype.kind} <= {
                "i",
                "u",
            }:
                raise TypeError(f"a result of type {new.dtype} cannot be stored in {describe(old)}")
            self.assign(old, new)
        elif isinstance(target, ast.Subscript):
            self.set_item(owner, key, new)
        else:
            self.bind(target, new)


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
                | ast.Subscript(ast.Name(name), _, ast.Store() | ast.Del())
                | ast.AugAssign(ast.Name(name))
            ):
                found.add(name)
            case ast.Call(ast.Attribute(_, callee), [ast.Name(name), *_]) if callee.startswith("heap"):
                found.add(name)
            case ast.Call(ast.Name(callee), args) if not hasattr(builtins, callee):
                found |= {each.id for each in args if isinstance(each, ast.Name)}
    return found
