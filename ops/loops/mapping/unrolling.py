"""The last touches to a GPU's steps, which keep its work-items from waiting."""

from collections.abc import Callable
from dataclasses import replace

from clarray.ops.loops.mapping import effects
from clarray.ops.loops.mapping.nests import Rewriter
from clarray.ops.loops.operands import ZERO, Operand, Var, affine, value_of
from clarray.ops.loops.tree import (
    Assign,
    Body,
    For,
    If,
    Let,
    Load,
    Statement,
    Store,
    While,
    accesses_in,
    contains,
    defined_in,
    read_in,
    walk,
)

_STRIP = 64  # iterations


def _reads_and_writes(loop: For) -> tuple[Body, Body] | None:
    """Its statements in two lists, if all its loads can come before all its effects."""
    reads: Body = []
    writes: Body = []
    late, varying = set(loop.verdict.reductions), defined_in([loop])
    for each in loop.body:
        if not isinstance(each, Let | Load | Store | Assign) or (isinstance(each, Assign) and each.cell not in late):
            return None
        if isinstance(each, Load) and effects.may_overlap([each.base.memory], effects.effects_of(writes).stored):
            return None
        if isinstance(each, Let | Load) and late.isdisjoint(read_in([each])):
            reads.append(each)
        else:
            writes.append(each)
            late.update(defined_in([each]))
    has_fixed_arrays = all(effects.is_invariant(each.base.operands, varying) for each in accesses_in(loop.body))
    return (reads, writes) if has_fixed_arrays and contains(reads, Load) else None


def _copied(body: Body, values: dict[Var, Operand]) -> Body:
    """With new variables, which are added to `values`."""
    result: Body = []
    for each in body:
        each = effects.substituted(each, values)
        if isinstance(each, Let | Load):
            var = Var(each.var.dtype)
            var.low, var.high = each.var.low, each.var.high
            values[each.var] = value_of(var)
            each = replace(each, var=var)
        result.append(each)
    return result


def unrolled(loop: For, factor: int) -> Body | None:
    """Each iteration does several of a parallel loop's, and starts all their loads before it waits for any."""
    if (halves := _reads_and_writes(loop)) is None:
        return None
    w = Rewriter(loop)
    given = [each for each in halves[0] if isinstance(each, Let) and each.var.is_given]
    reads = [each for each in halves[0] if each not in given]
    w.extend([*given])
    count = w.steps_in(loop.count, affine(factor))
    with w.parallel(count, loop.verdict) as first:
        writes: Body = []
        for k in range(factor):
            is_inside = w.compare("less", position := w.fitted(first + count * k), loop.count)
            # A copy that lies past the end loads the first one's elements again, and does nothing with them.
            values: dict[Var, Operand] = {loop.counter: w.choose(is_inside, position, first) if k else first}
            w.extend(_copied(reads, values))
            writes += [If(is_inside, _copied(halves[1], values))] if k else _copied(halves[1], values)
        w.extend(writes)
    *setup, whole = w.statements
    assert isinstance(whole, For)
    return [*setup, replace(whole, joined=loop.joined)]


def in_strips(body: Body, is_long: Callable[[For], bool]) -> Body:
    """A long innermost loop becomes two. Only the outer one need burn fuel, so a compiler can unroll the inner."""

    def stripped(loop: Statement) -> Body:
        if not isinstance(loop, For) or loop.is_step or contains(loop.body, For, While) or not is_long(loop):
            return [loop]
        w = Rewriter(loop)
        count = w.extreme(loop.count, ZERO, is_larger=True)
        with w.serial(w.steps_in(count, affine(_STRIP))) as strip:
            first = w.times(strip, affine(_STRIP))
            with w.serial(w.extreme(w.distance(first, count), affine(_STRIP), is_larger=False), loop.verdict) as k:
                w.set(loop.counter, first + k)
                w.extend(loop.body)
        return w.statements

    return effects.rewritten(body, stripped)


def with_given_values_first(body: Body) -> Body:
    """What follows from the call's sizes is computed once, and not by each work-item or before each step."""
    given = {each.var: each for each in walk(body) if isinstance(each, Let) and each.var.is_given}
    rest = effects.rewritten(body, lambda each: [] if isinstance(each, Let) and each.var in given else [each])
    return [*sorted(given.values(), key=lambda each: each.var.serial), *rest]
