"""A function that no one kernel can hold, rewritten as Python that offers each of its loops to the compiler.

    for ...: ...     becomes     _outcome = _host.loop(0, (a, b))
                                 if _outcome is None:
                                     for ...: ...      # whose inner loops are offered in turn
                                 elif _outcome.has_returned:
                                     return _outcome.value
                                 else:
                                     x, y = _outcome.value

Operators and calls go through `_host` too, which gives them the types of the rules and keeps arrays on the device.
"""

import ast
import copy
from types import CellType, CodeType, FunctionType
from typing import Any

from clarray.ops.loops.frontend.environment import Options
from clarray.ops.loops.frontend.expressions import OPERATORS
from clarray.ops.loops.frontend.liveness import Liveness, assigned_by
from clarray.ops.loops.translate import Region

_HOST = "_clarray_host"
_OFFER = f"""
_clarray_outcome = {_HOST}.loop({{number}}, ({{inputs}}))
if _clarray_outcome is None:
    pass
elif _clarray_outcome.has_returned:
    return _clarray_outcome.value
else:
    ({{outputs}}) = _clarray_outcome.value
"""


def _helper(name: str, *args: ast.expr, keywords: Any = ()) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(_HOST, ast.Load()), name, ast.Load()), list(args), list(keywords))


def _at(node: ast.AST, statements: list[ast.stmt]) -> list[ast.stmt]:
    for each in (each for statement in statements for each in ast.walk(statement)):
        ast.copy_location(each, node)
    return statements


def _jumps_out(loop: ast.For | ast.While) -> bool:
    return any(isinstance(each, ast.Break | ast.Continue) for statement in loop.orelse for each in ast.walk(statement))


class _Rewriter(ast.NodeTransformer):
    """Works on a copy of the tree. The regions keep the original's nodes."""

    def __init__(self, function: FunctionType, statements: list[ast.stmt], names: list[str], options: Options) -> None:
        self._function, self._options, self._liveness = function, options, Liveness(statements)
        self._locals = assigned_by(*statements) | set(names)
        self.statements = copy.deepcopy(statements)
        pairs = zip(statements, self.statements, strict=True)
        self._originals = {new: old for a, b in pairs for old, new in zip(ast.walk(a), ast.walk(b), strict=True)}
        self.regions: list[Region] = []

    def _loop(self, node: ast.For | ast.While) -> Any:
        original: Any = self._originals[node]
        if original not in self._liveness.after or _jumps_out(node):  # in a nested function, or under `with` or `try`
            return self.generic_visit(node)
        outputs = sorted(assigned_by(original) & self._liveness.after[original])
        inputs = sorted(Liveness([original], frozenset(outputs)).at_start & self._locals)
        text = _OFFER.format(
            number=len(self.regions),
            inputs="".join(f"{n}, " for n in inputs),
            outputs="".join(f"{n}, " for n in outputs),
        )
        count = ast.Expr(_helper("turn", ast.Constant(len(self.regions))))
        self.regions.append(Region(self._function, [original], tuple(inputs), tuple(outputs), self._options))
        offer: Any = _at(node, ast.parse(text).body)
        self.generic_visit(node)
        node.body[:0] = _at(node, [count])
        offer[1].body = [node]
        return offer

    visit_For = visit_While = _loop

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return ast.copy_location(
            _helper("operate", ast.Constant(OPERATORS[type(node.op)]), node.left, node.right), node
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        name, target = ast.Constant(OPERATORS[type(node.op)]), node.target
        if isinstance(target, ast.Name):
            return ast.copy_location(
                ast.Assign([target], _helper("update", name, ast.Name(target.id, ast.Load()), node.value)), node
            )
        if not isinstance(target, ast.Subscript):
            return node
        key = ast.Subscript(ast.Attribute(ast.Name(_HOST, ast.Load()), "key", ast.Load()), target.slice, ast.Load())
        item = ast.Starred(_helper("item", target.value, key), ast.Load())
        return ast.copy_location(ast.Expr(_helper("update_item", name, item, node.value)), node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = ast.copy_location(_helper("function", node.func), node)
        return node


def rewritten(
    function: FunctionType, statements: list[ast.stmt], names: list[str], options: Options, host: Any
) -> tuple[FunctionType, list[Region]]:
    """The new function takes each argument by position."""
    rewriter, code = _Rewriter(function, statements, names, options), function.__code__
    outer: Any = ast.parse(f"def outer({', '.join((_HOST, *code.co_freevars))}):\n def inner({', '.join(names)}): pass")
    inner = outer.body[0].body[0]
    inner.name = "the function"  # which none of its own names can mean
    shared = {
        name
        for each in statements
        for node in ast.walk(each)
        if isinstance(node, ast.Global | ast.Nonlocal)
        for name in node.names
    }
    unbound = "".join(f"{name} = " for name in sorted(assigned_by(*statements) - set(names) - shared))
    _at(statements[0], [outer.body[0]])
    inner.body = _at(statements[0], ast.parse(f"{unbound}{_HOST}.unbound").body) + rewriter.statements
    rewriter.generic_visit(inner)
    found = compile(ast.fix_missing_locations(outer), code.co_filename, "exec")
    for _ in range(2):
        found = next(each for each in found.co_consts if isinstance(each, CodeType))
    cells = {_HOST: CellType(host), **dict(zip(code.co_freevars, function.__closure__ or (), strict=True))}
    closure = tuple(cells[name] for name in found.co_freevars)
    return FunctionType(
        found.replace(co_name=code.co_name), function.__globals__, None, None, closure
    ), rewriter.regions


def is_rewritten(function: FunctionType) -> bool:
    """As a nested function is, with the one around it."""
    return _HOST in function.__code__.co_freevars
