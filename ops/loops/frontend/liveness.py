"""Which names may still be read at each point of a function."""

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Names = frozenset[str]


def names_in(nodes: Iterable[ast.AST | None], context: type[ast.expr_context]) -> Names:
    found = (each for node in nodes if node for each in ast.walk(node))
    return frozenset(each.id for each in found if isinstance(each, ast.Name) and isinstance(each.ctx, context))


def read_by(*nodes: ast.AST | None) -> Names:
    """A comprehension's own variables do not count."""
    found: set[str] = set()
    for node in filter(None, nodes):
        if isinstance(node, ast.Name):
            found |= set() if isinstance(node.ctx, ast.Store) else {node.id}
        elif isinstance(node, ast.ListComp | ast.GeneratorExp):
            own = names_in((each.target for each in node.generators), ast.Store)
            found |= (read_by(*ast.iter_child_nodes(node)) - own) | read_by(node.generators[0].iter)
        else:
            found |= read_by(*ast.iter_child_nodes(node))
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                found.add(node.target.id)
    return frozenset(found)


def assigned_by(*nodes: ast.AST) -> Names:
    inner = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.FunctionDef))
    return names_in(nodes, ast.Store) | {each.name for each in inner}


class _Jumps(NamedTuple):
    on_break: Names
    on_continue: Names


class Liveness:
    def __init__(self, statements: Sequence[ast.stmt], at_end: Names = frozenset()) -> None:
        closures = (
            each for node in statements for each in ast.walk(node) if isinstance(each, ast.FunctionDef | ast.Lambda)
        )
        self._captured = frozenset(name for each in closures for name in _free_in(each))
        self.after: dict[ast.stmt, Names] = {}
        self.at_head: dict[ast.stmt, Names] = {}  # of loops
        self.at_start = self._before(statements, at_end, _Jumps(frozenset(), frozenset()))

    def _before(self, statements: Sequence[ast.stmt], live: Names, jumps: _Jumps) -> Names:
        for node in reversed(statements):
            self.after[node] = live = live | self._captured
            live = self._before_one(node, live, jumps)
        return live

    def _before_one(self, node: ast.stmt, live: Names, jumps: _Jumps) -> Names:
        match node:
            case ast.If(test, then, otherwise):
                return read_by(test) | self._before(then, live, jumps) | self._before(otherwise, live, jumps)
            case ast.For() | ast.While():
                return self._before_loop(node, live, jumps)
            case ast.Break():
                return jumps.on_break
            case ast.Continue():
                return jumps.on_continue
            case ast.Return() | ast.Raise():
                return read_by(node)
            case ast.Assign(targets):
                return (live - names_in(targets, ast.Store)) | read_by(node)
            case ast.Try() | ast.TryStar() | ast.With() | ast.Match():  # any of them may hold a jump
                return live | jumps.on_break | jumps.on_continue | read_by(node)
        return live | read_by(node)

    def _before_loop(self, node: ast.For | ast.While, live: Names, jumps: _Jumps) -> Names:
        """What a turn reads before it assigns is found by one pass, and a second tells the body of it."""
        test, target = (None, node.target) if isinstance(node, ast.For) else (node.test, None)
        head = self._before(node.orelse, live, jumps) | read_by(test) | self.at_head.get(node, frozenset())
        while True:
            body = self._before(node.body, head, _Jumps(live, head))
            wider = head | (body - names_in([target], ast.Store)) | read_by(target)
            if wider == head:
                break
            head = wider
        self.at_head[node] = head
        return head | read_by(node.iter) if isinstance(node, ast.For) else head


def _free_in(function: ast.FunctionDef | ast.Lambda) -> Names:
    own = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    return read_by(function) - own - names_in([function], ast.Store)
