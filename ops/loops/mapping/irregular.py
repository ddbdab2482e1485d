"""Parallel forms of loops whose stores go where the data says: histograms, scatters and selections.

Each gives the result of the serial loop, whatever the order in which work-items run, or None if it does not apply.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from clarray.ops.ir.dtypes import INT64
from clarray.ops.ir.elementwise import Map
from clarray.ops.loops import cleanup, operations
from clarray.ops.loops.mapping import effects
from clarray.ops.loops.mapping.effects import effects_of, rewritten
from clarray.ops.loops.mapping.nests import Rewriter
from clarray.ops.loops.operands import ONE, ZERO, Affine, Var, affine, constant
from clarray.ops.loops.reductions import Uses, carried_by
from clarray.ops.loops.sizes import is_bounded
from clarray.ops.loops.tree import (
    Allocate,
    Assign,
    Base,
    Body,
    Check,
    CheckIndex,
    For,
    If,
    Let,
    Load,
    Request,
    Statement,
    Store,
    Verdict,
    accesses_in,
    bodies_of,
    contains,
    defined_in,
    operands_of,
    read_in,
    walk,
)

SELDOM_RUN = "it stands in for a parallel form, in a rare case"

_INT32 = np.dtype(np.int32)
_ADD = operations.ufunc("add", INT64, INT64)
_STRETCH = 1 << 30  # iterations, so that an int32 can number them
_MOST_PARTS = 1 << 15
_PARTS_IN_BLOCK = 128
_LEAST_SHARE = 8  # iterations


@dataclass(eq=False)
class AtomicUpdate(Store):
    """Combines its value into the element, which other work-items may be doing too."""

    op: Map = _ADD  # an integer sum, or the maximum of int32s


def with_atomic_sums(loop: For) -> Body | None:
    """For `counts[k] += n`. Sums of integers do not depend on their order."""
    bases, uses, accesses = loop.verdict.array_reductions, Uses(loop), accesses_in(loop.body)
    for base in bases:
        op = uses.array_reduction_of([each for each in accesses if each.base is base])
        if op is None or op.ufunc is not np.add or base.dtype.kind not in "iu" or base.dtype.itemsize < 4:
            return None

    def atomically(statement: Statement) -> Body:
        if isinstance(statement, Load) and statement.base in bases:
            return [Let(statement.var, None, (constant(0, statement.var.dtype),))]
        if isinstance(statement, Store) and statement.base in bases:
            return [AtomicUpdate(statement.base, statement.index, statement.value, op=bases[statement.base])]
        if isinstance(statement, For) and (own := statement.verdict.array_reductions) and own.keys() <= bases.keys():
            return [replace(statement, verdict=Verdict("", statement.verdict.reductions, statement.verdict.updates))]
        return [statement]

    return rewritten([loop], atomically)


def with_last_writers(loop: For) -> Body | None:
    """For `a[where[k]] = x`. Two passes find the last iteration that writes each element, and only that one does."""
    own = effects_of([loop])
    bases = {each.base for each in accesses_in(loop.body) if isinstance(each, Store)}
    if len(bases) != 1 or effects.may_overlap(own.stored, own.loaded) or not effects.is_tied_only_by_memory(loop):
        return None
    (base,) = bases
    if base.may_repeat or not effects.is_invariant([*base.operands, *base.shape], own.writes):
        return None
    if not all(map(is_bounded, base.shape)) or contains(loop.body, Allocate) or effects.has_parallel_loops(loop.body):
        return None
    w = Rewriter(loop)
    writers = w.scratch(base.shape, _INT32)

    def in_pass(number: int, k: Affine, statement: Statement) -> Body:
        if not isinstance(statement, Store):
            return [statement]
        inner = Rewriter(loop)
        if number == 0:
            inner.store(writers, statement.index, ZERO)
        elif number == 1:
            larger = operations.ufunc("maximum", _INT32, _INT32)
            inner.emit(AtomicUpdate(writers, statement.index, inner.cast(k, _INT32), op=larger))
        else:
            last, mine = inner.load(writers, statement.index), inner.cast(k, _INT32)
            inner.emit(If(inner.compute(operations.ufunc("equal", _INT32, _INT32), last, mine), [statement]))
        return inner.statements

    with w.serial(w.steps_in(loop.count, affine(_STRETCH))) as stretch:
        first = w.times(stretch, affine(_STRETCH))
        length = w.extreme(w.distance(first, loop.count), affine(_STRETCH), is_larger=False)
        for number in range(3):
            with w.parallel(length) as k:
                body = effects.body_at(loop, first + k)
                w.extend(rewritten(body, lambda each, number=number, k=k: in_pass(number, k, each)))  # type: ignore[misc]
    return w.statements


def _derived_from(cell: Var, loop: For) -> set[Var]:
    derived = {cell}
    for each in [*walk(loop.body)] * 2:  # twice, for what an inner loop carries
        if isinstance(each, Let | Assign) and not derived.isdisjoint(read_in([each])):
            derived.update(defined_in([each]))
    return derived


def _without_wrapping(loop: For, cell: Var) -> For:
    """The loop for a count that is never negative, so that as an index it is never counted from the end."""
    derived = _derived_from(cell, loop)
    indices = {e.var: e.index for e in walk(loop.body) if isinstance(e, CheckIndex) and e.index.as_var in derived}

    def plainly(statement: Statement) -> Body:
        if not isinstance(statement, CheckIndex) or statement.var not in indices:
            return [effects.substituted(statement, indices)]
        w, index, extent = Rewriter(loop), statement.index, statement.extent
        w.emit(Check(w.compare("less", index, extent), statement.failure, (index, extent)))
        w.set(statement.var, index)
        return w.statements

    return replace(loop, body=rewritten(loop.body, plainly)) if indices else loop


def _counting_part(loop: For, cell: Var) -> For | None:
    """The loop with only what its running count needs, unless that needs its stores or its checks of the count."""
    derived = _derived_from(cell, loop)
    dropped = [each for each in walk(loop.body) if isinstance(each, Check) and not derived.isdisjoint(read_in([each]))]

    def counting(statement: Statement) -> Body:
        if isinstance(statement, Assign) and isinstance(statement.value, Affine) and not statement.value.as_var:
            w = Rewriter(loop)  # `Uses` looks for sums only in `Let`
            w.emit(Assign(statement.cell, affine(w.define(None, statement.value))))
            return w.statements
        return [] if isinstance(statement, Store) or statement in dropped else [statement]

    result = Request("finish", (affine(cell),))
    part = replace(loop, body=cleanup.pruned([*rewritten(loop.body, counting), result], keeps_shapes=True)[:-1])
    order = list(walk(loop.body))
    unchecked = order[order.index(dropped[0]) :] if dropped else []
    if any(isinstance(each, Load) and each in unchecked for each in walk(part.body)):
        return None
    return None if effects.may_overlap(effects_of([part]).loaded, effects_of([loop]).stored) else part


def _lists_in(loop: For) -> list[Body]:
    return [body for each in walk([loop]) for body in bodies_of(each)]


def _only_increment(loop: For, part: For, running: set[Var]) -> tuple[Body, Var, Affine] | None:
    """The statements among which the count grows, its value before that, and by how much. No growth is ever undone."""
    cells = {each.cell for each in walk(part.body) if isinstance(each, Assign)}
    for body in _lists_in(part):
        uses = [var for each in body for var in read_in([each]) if var in running and var not in cells]
        if len(uses) != len(set(uses)):
            return None
    found = []
    for body in _lists_in(loop):
        for each in body:
            is_update = isinstance(each, Let | Assign) and not running.isdisjoint(defined_in([each]))
            for value in operands_of(each) if is_update else ():
                if isinstance(value, Affine) and not value.as_var:
                    found += [(body, var, value - affine(var)) for var, _ in value.terms if var in running]
    return found[0] if len(found) == 1 else None


def _filling_part(loop: For, part: For, running: set[Var], must_grow: bool) -> For | None:
    """The loop, if its iterations are independent once each knows the count."""
    varying = defined_in([loop])
    pairs = effects.conflicts(loop.body, loop.body, varying)
    appended = [pair for pair in pairs if not effects.is_within_iteration(*pair, loop.counter, varying)]
    if not appended:
        return None if must_grow else loop
    if (increment := _only_increment(loop, part, running)) is None:
        return None
    body, count, growth = increment
    beside = accesses_in(body)
    if any(each not in beside for each in accesses_in(loop.body) if any(each.base is a.base for a, _ in appended)):
        return None
    if not all(effects.is_within_iteration(*pair, count, varying) for pair in appended):
        return None
    if growth == ONE:
        return loop
    if loop.kind != "array" or growth.interval != (0, 1) or len(appended) > 1:
        return None

    # The front end stores each element of a selection, and lets the next overwrite one that is not picked.
    def if_picked(statement: Statement) -> Body:
        w = Rewriter(loop)
        w.emit(If(w.compare("equal", growth, ONE), [statement]))
        return w.statements if statement is appended[0][0] else [statement]

    return replace(loop, body=rewritten(loop.body, if_picked))


def _add_up(w: Rewriter, cell: Var, array: Base, start: Affine, stop: Affine) -> None:
    with w.serial(w.distance(start, stop)) as k:
        w.emit(Assign(cell, w.compute(_ADD, w.read(cell), w.load(array, (start + k,)))))


def _run_share(w: Rewriter, loop: For, part: Affine, share: Affine) -> None:
    first = w.times(part, share)
    with w.serial(w.extreme(w.distance(first, loop.count), share, is_larger=False)) as k:
        w.extend(effects.body_at(loop, first + k))


def with_running_count(loop: For) -> Body | None:
    """For `if is_wanted: out[n] = x; n += 1`. Each part of the loop counts, learns where it starts, and then runs."""
    cells = carried_by(loop)
    if len(cells) != 1 or cells[0].dtype != INT64 or not effects.always_finishes(loop):
        return None
    (cell,), original = cells, loop
    loop = _without_wrapping(loop, cell)
    if contains(loop.body, Allocate) or (counting := _counting_part(loop, cell)) is None:
        return None
    reduction = Uses(counting).reduction_of(cell)
    if not reduction or reduction[0].ufunc is not np.add:
        return None
    if (filling := _filling_part(loop, counting, reduction[1], must_grow=loop is not original)) is None:
        return None
    body = _counted_and_filled(counting, filling, cell)
    if loop is original:
        return body
    w = Rewriter(loop)
    is_negative = w.compare("less", cast(Affine, w.read(cell)), ZERO)
    return [*w.statements, If(is_negative, [replace(original, verdict=Verdict(SELDOM_RUN))], body)]


def _counted_and_filled(counting: For, filling: For, cell: Var) -> Body:
    loop, w, block = filling, Rewriter(filling), affine(_PARTS_IN_BLOCK)
    least = ONE if contains(loop.body, For) else affine(_LEAST_SHARE)
    share = w.extreme(w.steps_in(loop.count, affine(_MOST_PARTS)), least, is_larger=True)
    parts = w.extreme(w.steps_in(loop.count, share), affine(_MOST_PARTS), is_larger=False)
    counts, block_counts = (w.scratch((affine(n),), INT64) for n in (_MOST_PARTS, _MOST_PARTS // _PARTS_IN_BLOCK))
    start = w.read(cell)
    total = w.cell(start)
    with w.parallel(parts) as part:
        w.emit(Assign(cell, ZERO))
        _run_share(w, counting, part, share)
        w.store(counts, (part,), w.read(cell))
    with w.parallel(w.steps_in(parts, block), Verdict("", {total: _ADD})) as k:
        own = w.cell(ZERO)
        _add_up(w, own, counts, first := w.times(k, block), w.extreme(first + block, parts, is_larger=False))
        w.store(block_counts, (k,), subtotal := w.read(own))
        w.emit(Assign(total, w.compute(_ADD, w.read(total), subtotal)))
    with w.parallel(parts) as part:
        w.emit(Assign(cell, start))
        _add_up(w, cell, block_counts, ZERO, blocks := w.quotient(part, block))
        _add_up(w, cell, counts, w.times(blocks, block), part)
        _run_share(w, filling, part, share)
    w.emit(Assign(cell, w.read(total)))
    return w.statements
