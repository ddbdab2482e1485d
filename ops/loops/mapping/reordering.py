"""Changing the order of iterations, so that parallel loops lie next to each other and can be collapsed.

Each rewrite gives the statements that replace a loop, or None if it does not apply.
"""

from collections import Counter
from dataclasses import replace

from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import INT64
from clarray.ops.loops.mapping import effects
from clarray.ops.loops.mapping.effects import effects_of, is_invariant
from clarray.ops.loops.mapping.nests import REARRANGED, Rewriter
from clarray.ops.loops.operands import ZERO, Affine, Var, affine, value_of
from clarray.ops.loops.sizes import Sizes, is_bounded
from clarray.ops.loops.tree import (
    Access,
    Allocate,
    Assign,
    Body,
    Check,
    CheckIndex,
    For,
    Let,
    Load,
    Store,
    Verdict,
    While,
    allocated_in,
    contains,
    defined_in,
    read_in,
    target_of,
    walk,
)


def has_no_effects(body: Body) -> bool:
    """So that it may be run again. It may still fail."""
    return not contains(body, Store, For, While, Allocate)


def _shared_conflicts(loop: For) -> list[tuple[Access, Access]]:
    """Arrays that each iteration makes for itself do not count."""
    private = allocated_in(loop.body)
    pairs = effects.conflicts(loop.body, loop.body, defined_in([loop]))
    return [(a, b) for a, b in pairs if not private.issuperset(a.base.memory.buffers)]


def with_parallel_loops_outside(loop: For, sizes: Sizes) -> Body | None:
    """For a serial loop over independent columns: each column runs all turns of the loop."""
    inner = [each for each in loop.body if isinstance(each, For)]
    others: Body = [each for each in loop.body if not isinstance(each, For)]
    if not inner or not has_no_effects(others):
        return None
    first, varying = inner[0], defined_in([loop])
    if not all(each.is_parallel and not each.verdict.reductions for each in inner):
        return None
    if not is_invariant([first.count], varying) or not all(sizes.are_equal(each.count, first.count) for each in inner):
        return None
    body: Body = []
    for each in loop.body:
        body += effects.body_at(each, affine(first.counter)) if isinstance(each, For) else [each]
    serial = replace(loop, body=body, verdict=Verdict(REARRANGED))
    if not loop.verdict.is_aligned:
        own = effects_of([loop])
        if not effects.is_tied_only_by_memory(loop) or (own.may_fail and own.writes_arguments):
            return None
        if not all(effects.is_within_iteration(*pair, first.counter, varying) for pair in _shared_conflicts(serial)):
            return None
    w = Rewriter(loop)
    if contains(others, Check, CheckIndex):  # they must fail even if there are no columns
        with w.only_if(w.compare("less_equal", first.count, ZERO)):
            w.emit(replace(serial, body=others))
    places = tuple(place for each in inner for place in (each.place, *each.joined))
    deeper = with_parallel_loops_outside(serial, sizes)
    return [*w.statements, replace(first, body=deeper or [serial], verdict=Verdict(), joined=places)]


def with_serial_loop_outside(loop: For) -> Body | None:
    """The reverse, for a parallel loop round a serial one that holds more parallel loops."""
    if not loop.body or loop.verdict.reductions:
        return None
    *before, inner = loop.body
    if not isinstance(inner, For) or inner.is_parallel or not effects.has_parallel_loops(inner.body):
        return None
    if not is_invariant([inner.count], defined_in([loop])) or not effects.is_tied_only_by_memory(inner):
        return None
    if _repeatable(before, loop) != before:
        return None
    return [replace(inner, body=[replace(loop, body=[*before, *inner.body])], verdict=Verdict(REARRANGED))]


def _pivot_of(loop: For) -> Affine | None:
    """The one iteration whose stores other iterations may read, as with row k in Floyd and Warshall's algorithm."""
    varying, pivots = defined_in([loop]), set[Affine]()
    for a, b in _shared_conflicts(loop):
        if not isinstance(a, Store) or effects.is_within_iteration(a, b, loop.counter, varying):
            continue
        gaps = [
            theirs - rest
            for ours, theirs in effects.paired_subscripts(a, b, varying)
            if ours.factor_of(loop.counter) == 1
            and is_invariant([rest := ours.replaced(loop.counter, ZERO), theirs], varying)
        ]
        if not gaps or isinstance(b, Store):
            return None
        pivots.add(gaps[0])
    return pivots.pop() if len(pivots) == 1 else None


def split_at_pivot(loop: For) -> Body | None:
    """Three parallel phases: the iterations before the pivot, the pivot, and those after it."""
    if not effects.is_tied_only_by_memory(loop) or (pivot := _pivot_of(loop)) is None:
        return None
    w = Rewriter(loop)
    low, high = (
        w.extreme(w.extreme(w.fitted(end), loop.count, is_larger=False), ZERO, is_larger=True)
        for end in (pivot, pivot + 1)
    )

    def by_phase(phase: Affine, *values: Affine) -> Affine:
        """The variable does not tell how it is computed, so that estimates take it for half the loop."""
        var = Var(INT64)
        var.low, var.high, var.ceiling = 0, loop.count.interval[1], loop.count
        later = w.choose(w.compare("equal", phase, affine(1)), values[1], values[2])
        w.emit(Let(var, elementwise.where(INT64), (w.compare("equal", phase, ZERO), values[0], later)))
        return affine(var)

    with w.serial(affine(3)) as phase:
        start = by_phase(phase, ZERO, low, high)
        with w.parallel(by_phase(phase, low, high - low, loop.count - high)) as k:
            w.extend(effects.body_at(loop, start + k))
    return w.statements


def _repeatable(statements: Body, loop: For) -> Body:
    """Those of a parallel loop's first statements that give the same values at any later time."""
    stored = effects_of([loop]).stored
    definitions = Counter(target_of(each) for each in walk(statements))
    unstable = {var for var, count in definitions.items() if var and count > 1} | (
        definitions.keys() & loop.verdict.reductions.keys()
    )
    found: Body = []
    for each in statements:
        is_simple = isinstance(each, Let | Assign) or (
            isinstance(each, Load) and not effects.may_overlap([each.base.memory], stored)
        )
        if is_simple and target_of(each) not in unstable and unstable.isdisjoint(read_in([each])):
            found.append(each)
        else:
            unstable.update(defined_in([each]))
    return found


def _needed_by(users: Body, candidates: Body) -> Body:
    wanted, found = effects_of(users).reads, []
    for each in reversed(candidates):
        if target_of(each) in wanted:
            found.append(each)
            wanted |= effects_of([each]).reads
    return found[::-1]


def _cut(loop: For, position: int, may_save: bool = True) -> Body | None:
    """Two loops. The second computes again what it can of the first's values, and gets the rest through arrays."""
    head, tail = loop.body[:position], loop.body[position:]
    repeatable = _repeatable(head, loop)
    once = [each for each in head if each not in repeatable]
    wanted = effects_of(tail).reads
    saved = [var for var in defined_in(once) if var in wanted]
    if saved and not (may_save and is_bounded(loop.count) and loop.verdict.updates.isdisjoint(saved)):
        return None
    w, here = Rewriter(loop), (affine(loop.counter),)
    cells = {each.cell for each in walk(head) if isinstance(each, Assign)}
    saves: Body = []
    restores: Body = []
    for var in saved:
        array, loaded = w.scratch((loop.count,), var.dtype), Var(var.dtype) if var in cells else var
        saves.append(Store(array, here, value_of(var)))
        restores += [Load(loaded, array, here), *[Assign(var, value_of(loaded))] * (var in cells)]
    kept = {*once, *_needed_by([*once, *saves], repeatable)}
    first = [*(each for each in head if each in kept), *saves]
    for body in (first, [*_needed_by(tail, repeatable), *restores, *tail]):
        own = defined_in(body)
        reductions = {cell: op for cell, op in loop.verdict.reductions.items() if cell in own}
        w.emit(replace(loop, body=body, verdict=replace(loop.verdict, reductions=reductions)))
    return w.statements


def distributed(loop: For, is_head_safe: bool) -> Body | None:
    """A parallel loop cut in two beside its first inner nest, so that this can be shared by itself.

    `is_head_safe` says that the statements before that nest may be run again for each of its iterations.
    """
    nests = [k for k, each in enumerate(loop.body) if isinstance(each, For) and effects.has_parallel_loops([each])]
    if not nests or any(contains([each], Allocate) for each in loop.body if not isinstance(each, For)):
        return None
    if len(nests) > 1:
        return _cut(loop, nests[1])
    head, inner, tail = loop.body[: nests[0]], loop.body[nests[0]], loop.body[nests[0] + 1 :]
    assert isinstance(inner, For)
    wants_tail_apart = not has_no_effects(tail) and not (inner.is_parallel and inner.verdict.reductions)
    if wants_tail_apart and (halves := _cut(loop, nests[0] + 1, may_save=False)):
        return halves
    if (wants_tail_apart or not is_head_safe) and _repeatable(head, loop) != head:
        return _cut(loop, nests[0])
    return None
