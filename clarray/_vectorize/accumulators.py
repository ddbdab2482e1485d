"""Finding the variables that a loop updates from their own values, as in `total += x`."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

import networkx as nx

Loop = list[ast.stmt]  # the statements that repeat


def loops_in(statements: list[ast.stmt]) -> list[Loop]:
    return [node.body for node in _walk(statements) if isinstance(node, ast.For | ast.While)]


def assigned_in(statements: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in _walk(statements) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def accumulators_of(loops: list[Loop]) -> dict[str, int]:
    """For each, the first line of the last loop that updates it. What it is given before that line is a start."""
    lines: defaultdict[str, int] = defaultdict(int)
    for loop in loops:
        flow: nx.DiGraph[str] = nx.DiGraph()
        for target, source in (pair for node in _walk(loop) for pair in _assignments(node)):
            read = [node.id for node in ast.walk(source) if isinstance(node, ast.Name)]
            flow.add_edges_from((name, written) for name in read for written in assigned_in([target]))
        cycles = [group for group in nx.strongly_connected_components(flow) if len(group) > 1]
        for name in set(nx.nodes_with_selfloops(flow)).union(*cycles):
            lines[name] = max(lines[name], min(each.lineno for each in loop))
    return dict(lines)


def _walk(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for root in roots for node in ast.walk(root))


def _assignments(node: ast.AST) -> Iterable[tuple[ast.AST, ast.AST]]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(sources)):
            return zip(targets, sources, strict=False)
        case ast.Assign(targets, source):
            return [(target, source) for target in targets]
        case ast.AnnAssign(target, _, ast.expr() as source):
            return [(target, source)]
        case ast.AugAssign(target):
            return [(target, node)]
    return []
