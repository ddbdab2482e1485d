"""A function, rewritten so that it offers each of its loops to the compiler, and is else the same.

    for i in items:     becomes     _loop = _host.enter(site, items)
        ...                         if _loop.ran(locals()):
                                        x = _loop.variables["x"]     # for each name that is read afterwards
                                    else:
                                        for i in _loop.turns(): ...  # whose inner loops are offered in turn

A `while` loop is offered before some of its turns. A call goes to `_host.function(f)`, which is `f` rewritten.
"""

import __future__

import ast
import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any

from clarray._loops import outside
from clarray.ops.loops.errors import UnsupportedError
from clarray.ops.loops.frontend.liveness import Liveness, read_by

HOST, SITES, ITEMS = "_clarray_host", "_clarray_sites", "_clarray_items"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
_SEEING_LOCALS = frozenset(("locals", "vars", "dir", "eval", "exec", "breakpoint", "_getframe", "currentframe"))
_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_ITERATORS = ("range", "prange", "enumerate", "zip", "reversed", "ndindex", "ndenumerate")
_WITHOUT_EFFECTS = (*_ITERATORS, "len", "min", "max", "int", "abs")

_FOR = """
{loop} = {host}.enter({sites}[{number}], None)
if {loop}.ran({host}.locals()):
    pass
else:
    {loop}.turns()
"""
_WHILE = """
{loop} = {host}.enter({sites}[{number}])
while not ({loop}.is_due() and {loop}.ran({host}.locals())) and None:
    pass
else:
    if {loop}.has_run:
        pass
"""


@dataclass(eq=False)
class Site:
    """One loop of a function."""

    function: FunctionType  # with its globals, and none of its closure's values
    node: ast.For | ast.While
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    obstacle: str | None  # why it can never be compiled


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Down to the nested scopes, without what is in them."""
    yield node
    if not isinstance(node, _SCOPES + _COMPREHENSIONS):
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


def _assigned(*statements: ast.stmt) -> set[str]:
    nodes = [node for statement in statements for node in _own_nodes(statement)]
    names = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    return names | {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def _called_name(node: ast.Call) -> str:
    return getattr(node.func, "id", None) or getattr(node.func, "attr", "")


def _is_repeatable_iterator(node: ast.expr) -> bool:
    """The kernel makes such an iterator again. Anything else that a loop goes over is one of its inputs."""
    calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
    is_iterator = isinstance(node, ast.Call) and _called_name(node) in _ITERATORS
    return is_iterator and all(_called_name(each) in _WITHOUT_EFFECTS for each in calls)


def _parsed(text: str, place: ast.AST) -> list[Any]:
    statements = ast.parse(text).body
    for node in (node for statement in statements for node in ast.walk(statement)):
        vars(node).update(lineno=place.lineno, end_lineno=place.lineno, col_offset=0, end_col_offset=0)  # type: ignore[attr-defined]
    return statements


class _Rewriter(ast.NodeTransformer):
    """Works on a copy of the tree. The sites keep the original's nodes."""

    def __init__(self, function: FunctionType, statements: list[ast.stmt]) -> None:
        code = function.__code__
        empty_cells = tuple(CellType() for _ in code.co_freevars)
        self._function = FunctionType(code, function.__globals__, function.__name__, None, empty_cells)
        self._liveness, self._read = Liveness(statements), read_by(*statements)
        nodes = [node for statement in statements for node in _own_nodes(statement)]
        self._scopes = [node for node in nodes if isinstance(node, (*_SCOPES, ast.GeneratorExp))]
        self._tries = [node for node in nodes if isinstance(node, ast.Try | ast.TryStar)]
        self._globals = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        self._locals = (_assigned(*statements) - self._globals).union(code.co_varnames, code.co_cellvars)
        self.statements = copy.deepcopy(statements)
        pairs = zip(statements, self.statements, strict=True)
        self._originals = {new: old for a, b in pairs for old, new in zip(ast.walk(a), ast.walk(b), strict=True)}
        self.sites: list[Site] = []

    def _obstacle(self, loop: ast.For | ast.While) -> str | None:
        code, inside = self._function.__code__, set(ast.walk(loop))
        captured = read_by(*(each for each in self._scopes if each not in inside)).intersection(code.co_cellvars)
        if shared := _assigned(loop) & captured.union(self._globals, code.co_freevars):
            return f"it assigns to `{min(shared)}`, which other functions can see"
        read_at_last = read_by(*(last for each in self._tries if loop in ast.walk(each) for last in each.finalbody))
        if (shared := _assigned(loop) & read_at_last) and any(isinstance(node, ast.Return) for node in inside):
            return f"it returns to a `finally` that reads `{min(shared)}`"
        if any(isinstance(node, ast.Break | ast.Continue) for each in loop.orelse for node in ast.walk(each)):
            return "its `else` has a `break` or `continue`"
        return None

    def _site(self, loop: ast.For | ast.While) -> Site:
        """Under `try` and `with`, any name that the function reads may be read afterwards."""
        code = self._function.__code__
        live = self._liveness.after.get(loop, self._read).union(code.co_cellvars)
        outputs, obstacle = _assigned(loop) & live & self._locals, self._obstacle(loop)
        if isinstance(loop, ast.For) and not _is_repeatable_iterator(loop.iter):
            loop = ast.copy_location(ast.For(loop.target, ast.Name(ITEMS, ast.Load()), loop.body, loop.orelse), loop)
        inputs = Liveness([loop], frozenset(outputs)).at_start & self._locals.union(code.co_freevars, [ITEMS])
        return Site(self._function, loop, tuple(sorted(inputs)), () if obstacle else tuple(sorted(outputs)), obstacle)

    def _offer(self, template: str, node: ast.For | ast.While) -> tuple[list[Any], list[ast.stmt]]:
        """The statements of the template, and those that follow a compiled run."""
        number, site = len(self.sites), self._site(self._originals[node])  # type: ignore[arg-type]
        self.sites.append(site)
        self.generic_visit(node)
        loop = f"_clarray_loop{number}"
        lines = [f"if {loop}.has_returned: return {loop}.value"]
        lines += [f"if {name!r} in {loop}.variables: {name} = {loop}.variables.pop({name!r})" for name in site.outputs]
        offer = template.format(loop=loop, host=HOST, sites=SITES, number=number)
        return _parsed(offer, node), _parsed("\n".join(lines), node)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        (entry, choice), ending = self._offer(_FOR, node)
        entry.value.args[1], node.iter = node.iter, choice.orelse[0].value
        choice.body, choice.orelse = ending, [node]
        return [entry, choice]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        (entry, loop), ending = self._offer(_WHILE, node)
        loop.test.values[1], loop.body = node.test, node.body
        loop.orelse[0].body, loop.orelse[0].orelse = ending, node.orelse
        return [entry, loop]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if _called_name(node) not in ("resize", "super"):  # these look at who refers to an array, and at the frame
            (call,) = _parsed(f"{HOST}.function(None)", node)
            call.value.args[0], node.func = node.func, call.value
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        """A nested function is rewritten when it is called."""
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_Lambda = visit_FunctionDef


def _parameters(code: CodeType) -> str:
    names = iter(code.co_varnames)
    parts = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    if code.co_posonlyargcount:
        parts.insert(code.co_posonlyargcount, "/")
    if code.co_flags & inspect.CO_VARARGS:
        parts.append(f"*{next(names)}")
    elif keywords:
        parts.append("*")
    return ", ".join(
        parts + keywords + [f"**{next(names)}" for _ in range(bool(code.co_flags & inspect.CO_VARKEYWORDS))]
    )


def _has_private_names(statements: list[ast.stmt]) -> bool:
    """Inside a class, Python has renamed those."""
    nodes = (node for statement in statements for node in ast.walk(statement))
    names = (str(getattr(node, field, "")) for node in nodes for field in ("id", "attr", "arg"))
    return any(name.startswith("__") and not name.endswith("__") for name in names)


def rewritten(function: FunctionType) -> tuple[CodeType, list[Site]] | None:
    """The new code, whose closure also has `HOST` and `SITES`. None if it could not be the same."""
    code = function.__code__
    if code.co_flags & _SUSPENDING or not _SEEING_LOCALS.isdisjoint(code.co_names):
        return None
    try:
        definition = outside.definition_of(function)
    except UnsupportedError:
        return None
    body: Any = definition.body
    statements = body if isinstance(body, list) else [ast.copy_location(ast.Return(body), body)]
    if _has_private_names(statements):
        return None
    rewriter = _Rewriter(function, statements)
    shared = ", ".join((HOST, SITES, *code.co_freevars))
    (outer,) = _parsed(f"def outer({shared}):\n def _clarray_inner({_parameters(code)}): pass", statements[0])
    outer.body[0].body = rewriter.statements
    rewriter.generic_visit(outer.body[0])
    flags = code.co_flags & __future__.annotations.compiler_flag
    found = compile(ast.fix_missing_locations(ast.Module([outer], [])), code.co_filename, "exec", flags, True)
    for _ in range(2):
        found = next(each for each in found.co_consts if isinstance(each, CodeType))
    return found.replace(co_name=code.co_name, co_qualname=code.co_qualname), rewriter.sites
