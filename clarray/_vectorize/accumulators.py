"""Finding the variables that a loop updates from their own values, as in `total += x`."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from clarray.ops.loops.frontend.liveness import names_in, read_by


@lru_cache(maxsize=1024)
def accumulators_of(definition: ast.AST) -> dict[str, int]:
    """For each, the first line of the last loop that updates it. What it is given before that line is a start."""
    lines: defaultdict[str, int] = defaultdict(int)
    for loop in (node for node in ast.walk(definition) if isinstance(node, ast.For | ast.While)):
        sources: defaultdict[str, set[str]] = defaultdict(set)
        for target, source in (pair for node in ast.walk(loop) for pair in _assignments(node)):
            for name in names_in([target], ast.Store):
                sources[name] |= read_by(source)
        for name in (name for name in sources if _comes_from_itself(name, sources)):
            lines[name] = max(lines[name], min(each.lineno for each in loop.body))
    return dict(lines)


def _comes_from_itself(name: str, sources: dict[str, set[str]]) -> bool:
    found = set(sources[name])
    while more := {each for known in found for each in sources.get(known, ())} - found:
        found |= more
    return name in found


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
