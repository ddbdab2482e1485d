"""Taking the checks of indices out of inner loops.

Where an index moves with the counter, both ends of its range are tested before the loop. If they pass, a copy of the
loop without those checks runs, which a compiler can vectorise. Otherwise the loop runs as it was, and fails in order.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from clarray.ops.loops.mapping.nests import Rewriter
from clarray.ops.loops.operands import ZERO, Affine, Operand, Var, affine, variables_in
from clarray.ops.loops.tree import (
    Body,
    Check,
    CheckIndex,
    For,
    If,
    Let,
    Statement,
    While,
    bodies_of,
    contains,
    defined_in,
    walk,
    with_bodies,
)

_LARGEST_FACTOR = 1 << 10
_MOST_STATEMENTS = 300


def _expanded(value: Affine, sums: dict[Var, Affine]) -> Affine:
    """With the sums that may wrap written out. The result is right in its low 64 bits."""
    for var, _ in value.terms:
        if var in sums:
            return _expanded(value.replaced(var, sums[var]), sums)
    return value


def _checked_range(statement: Statement) -> tuple[Affine, Affine] | None:
    if isinstance(statement, CheckIndex):
        return statement.index, statement.extent
    if isinstance(statement, Check) and statement.failure.kind is IndexError and isinstance(statement.holds, Var):
        is_a_bound = statement.holds.op and statement.holds.op.ufunc is np.less
        return (statement.details[0], statement.details[1]) if is_a_bound and statement.details else None
    return None


def _unchecked(body: Body, passed: set[Statement]) -> Body:
    result: Body = []
    for each in body:
        if each not in passed:
            result.append(with_bodies(each, [_unchecked(inner, passed) for inner in bodies_of(each)]))
        elif isinstance(each, CheckIndex):
            result.append(Let(each.var, None, (each.index,)))
    return result


def _versions(loop: For) -> Body:
    w, passed, tests = Rewriter(loop), set[Statement](), dict[Operand, None]()
    own, copies = set(defined_in([loop])), [each for each in walk(loop.body) if isinstance(each, Let) and not each.op]
    sums = {each.var: each.args[0] for each in copies if isinstance(each.args[0], Affine)}
    for statement in walk(loop.body):
        if (found := _checked_range(statement)) is None:
            continue
        index, extent = _expanded(found[0], sums), found[1]
        first, factor = index.replaced(loop.counter, ZERO), index.factor_of(loop.counter)
        if own.isdisjoint(variables_in([first, extent])) and abs(factor) <= _LARGEST_FACTOR:
            passed.add(statement)
            for end in map(w.fitted, (first, first + (loop.count - 1) * factor)):
                tests[w.both(w.compare("less_equal", ZERO, end), w.compare("less", end, extent))] = None
    if not passed or loop.count.interval[1] <= 4:
        return [loop]
    is_safe = reduce(w.both, tests, w.compare("less", loop.count, affine(2**48)))
    return [*w.statements, If(is_safe, [replace(loop, body=_unchecked(loop.body, passed))], [loop])]


def versioned(body: Body) -> Body:
    result: Body = []
    for each in body:
        is_innermost = isinstance(each, For) and not contains(each.body, For, While)
        if isinstance(each, For) and is_innermost and len(list(walk(each.body))) <= _MOST_STATEMENTS:
            result += _versions(each)
        else:
            result.append(with_bodies(each, map(versioned, bodies_of(each))))
    return result
