"""Removing what nothing needs, and moving values out of the loops in which they do not change."""

from collections import defaultdict

from clarray.ops.loops.operands import Var, variables_in
from clarray.ops.loops.tree import (
    Allocate,
    Block,
    Body,
    Check,
    CheckIndex,
    Exit,
    For,
    Let,
    Load,
    Request,
    Statement,
    Store,
    While,
    bodies_of,
    operands_of,
    target_of,
    walk,
    with_bodies,
)


def pruned(body: Body, keeps_shapes: bool = False) -> Body:
    """Without the statements that have no effect, and whose values no effect needs. A mapping may need shapes."""
    parents: dict[Statement, list[Statement]] = defaultdict(list)
    definitions: dict[Var, list[Statement]] = defaultdict(list)
    pending: Body = []
    for statement in walk(body):
        for child in (each for inner in bodies_of(statement) for each in inner):
            parents[child].append(statement)
        if var := target_of(statement):
            definitions[var].append(statement)
        if isinstance(statement, Store | Check | CheckIndex | Allocate | Request | Exit | While):
            pending.append(statement)
    needed: set[Statement] = set()
    while pending:
        if (statement := pending.pop()) not in needed:
            needed.add(statement)
            pending += parents[statement]
            shape = statement.base.shape if keeps_shapes and isinstance(statement, Load | Store) else ()
            for var in variables_in((*operands_of(statement), *shape)):
                pending += definitions.pop(var, ())
    return _only(body, needed, {each.label for each in needed if isinstance(each, Exit)})


def _only(body: Body, kept: set[Statement], labels: set[int]) -> Body:
    result: Body = []
    for each in filter(kept.__contains__, body):
        bodies = [_only(inner, kept, labels) for inner in bodies_of(each)]
        result += bodies[0] if isinstance(each, Block) and each.label not in labels else [with_bodies(each, bodies)]
    return result


def hoisted(body: Body) -> Body:
    """Each value is computed before the loops in which it stays the same, so that their bounds can be moved."""
    result: Body = []
    for statement in body:
        bodies = [hoisted(inner) for inner in bodies_of(statement)]
        if isinstance(statement, For | While):
            bodies = [_without_invariants(bodies[0], statement.serial, result)]
        result.append(with_bodies(statement, bodies))
    return result


def _without_invariants(body: Body, serial: int, moved: Body) -> Body:
    kept: Body = []
    for statement in body:
        if isinstance(statement, Let) and statement.var.newest < serial:
            moved.append(statement)
        elif isinstance(statement, For | While):
            kept.append(statement)
        else:
            bodies = [_without_invariants(inner, serial, moved) for inner in bodies_of(statement)]
            kept.append(with_bodies(statement, bodies))
    return kept
