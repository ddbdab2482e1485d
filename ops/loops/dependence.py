"""Which loops may run their iterations at once.

Two accesses *conflict* if one is a store and they may name the same element. Each test writes down the inequalities
that a conflict between two iterations would satisfy, and asks the prover to rule them out.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement

from clarray.ops.ir.elementwise import Map
from clarray.ops.loops import flattening, inequalities
from clarray.ops.loops.builder import UNJUDGED
from clarray.ops.loops.operands import Affine, Var, affine, newest_in
from clarray.ops.loops.prover import Prover
from clarray.ops.loops.reductions import Uses, carried_by
from clarray.ops.loops.sizes import is_bounded
from clarray.ops.loops.tree import (
    Access,
    Allocate,
    Base,
    Body,
    Check,
    For,
    Let,
    Request,
    Store,
    Verdict,
    accesses_in,
    allocated_in,
    contains,
    leaves,
    walk,
)
from clarray.ops.loops.trust import Origins

Later = Callable[[Affine], Affine]  # a value as the second of two iterations has it
Question = Callable[[Later], Sequence[Affine]]  # inequalities that tell the two iterations apart


def _may_share_memory(a: Base, b: Base, loop: For) -> bool:
    if newest_in([a.memory.selector, b.memory.selector]) < loop.serial:
        return a.memory.may_be(b.memory)
    return not set(a.memory.buffers).isdisjoint(b.memory.buffers)


def _conflicts(accesses: Sequence[Access], loop: For) -> Iterator[tuple[Access, Access]]:
    """Arrays that each iteration makes for itself do not count."""
    private = allocated_in(loop.body)
    distinct = {(each.base, each.index, each.facts, type(each)): each for each in accesses}
    shared = [each for each in distinct.values() if not private.issuperset(each.base.memory.buffers)]
    for a, b in combinations_with_replacement(shared, 2):
        if (isinstance(a, Store) or isinstance(b, Store)) and _may_share_memory(a.base, b.base, loop):
            yield a, b


def _are_comparable(a: Access, b: Access, loop: For) -> bool:
    """Whether equal elements have equal subscripts."""
    return a.base is b.base and not a.base.may_repeat and newest_in(a.base.operands) < loop.serial


def _has_own_slice(a: Access, b: Access, loop: For) -> bool:
    """The usual case: on some axis both have the same subscript, which differs from iteration to iteration."""
    return any(
        x == y and x.factor_of(loop.counter) and newest_in([x.replaced(loop.counter, affine(0))]) < loop.serial
        for x, y in zip(a.index, b.index, strict=True)
    )


def _guard_against(a: Access, b: Access, loop: For, question: Question, prover: Prover) -> tuple[Affine, ...] | None:
    """That `a`, and `b` in another iteration of the loop, name one element while the question's inequalities hold."""

    @cache
    def twin(var: Var) -> Var:
        if var.newest < loop.serial:
            return var
        other = Var(var.dtype)
        other.low, other.high = var.low, var.high
        return other

    def later(value: Affine) -> Affine:
        return inequalities.renamed(value, twin)

    if not _are_comparable(a, b, loop):
        return None
    first, second = flattening.subscripts_of(a, b, loop, prover)
    facts = [*a.facts, *prover.completed([*first, *a.facts])]
    facts += map(later, [*b.facts, *prover.completed([*second, *b.facts])])
    gaps = [x - later(y) for x, y in zip(first, second, strict=True)]
    return prover.guard_against([*gaps, *(-gap for gap in gaps)], [*facts, *question(later)])


def _is_ruled_out(pairs: Sequence[tuple[Access, Access]], loop: For, question: Question, prover: Prover) -> bool:
    guards = []
    for a, b in pairs:
        for first, second in ((a, b), (b, a))[: 1 + (a is not b)]:
            guards.append(_guard_against(first, second, loop, question, prover))
            if guards[-1] is None:
                return False
    return prover.accept(guards)


def _is_after(counter: Var) -> Question:
    return lambda later: [later(affine(counter)) - affine(counter) - 1]


def dependent_bases(loop: For, prover: Prover) -> list[Base]:
    """The arrays through which one iteration may affect another."""
    found: dict[Base, None] = {}
    for a, b in _conflicts(accesses_in(loop.body), loop):
        if (a.base in found and b.base in found) or (_are_comparable(a, b, loop) and _has_own_slice(a, b, loop)):
            continue
        if not _is_ruled_out([(a, b)], loop, _is_after(loop.counter), prover):
            found |= dict.fromkeys((a.base, b.base))
    return list(found)


def may_overwrite(earlier: Body, inner: For, prover: Prover) -> bool:
    """Whether a loop may store to what the statements before it load."""
    loads, stores = accesses_in(earlier), [each for each in accesses_in([inner]) if isinstance(each, Store)]
    pairs = [(a, b) for a in loads for b in stores if a.base.memory.may_be(b.base.memory)]
    return not prover.accept([_guard_against(a, b, inner, lambda _: [], prover) for a, b in pairs])


def _structural_obstacle(loop: For) -> str:
    if leaves(loop.body):
        return "it can end early, by `break` or `return`"
    for statement in walk(loop.body):
        if isinstance(statement, Request):
            return "it can return" if statement.kind == "finish" else f"it calls `{statement.kind}`"
        if isinstance(statement, Allocate) and (statement.keeps or not all(map(is_bounded, statement.shape))):
            return "it grows a list" if statement.keeps else "it makes an array whose size depends on data"
    raises = any(isinstance(each, Check) and each.failure.is_users for each in walk(loop.body))
    if raises and loop.kind != "prange":
        return "it can raise, and the first iteration to do so must be the last"
    return ""


def _sole_inner_loop(loop: For) -> For | None:
    others = [each for each in loop.body if not isinstance(each, Let)]
    return others[0] if len(others) == 1 and isinstance(others[0], For) else None


def _skew(loop: For, prover: Prover) -> int | None:
    """The least s for which no iteration (i, j) depends on one with a larger j + s * i."""
    inner = _sole_inner_loop(loop)
    if inner is None or inner.is_parallel or _structural_obstacle(inner) or carried_by(inner):
        return None
    if newest_in([inner.count.replaced(loop.counter, affine(0))]) >= loop.serial:
        return None
    pairs = list(_conflicts(accesses_in(inner.body), loop))
    for skew in (0, 1):
        front = affine(inner.counter) + affine(loop.counter) * skew

        def goes_back(later: Later, front: Affine = front) -> list[Affine]:
            return [*_is_after(loop.counter)(later), front - later(front) - 1]

        if _is_ruled_out(pairs, loop, goes_back, prover):
            return skew
    return None


def _is_aligned(loop: For, prover: Prover) -> bool:
    """Whether it holds parallel loops of one length, and no iteration of those conflicts with a different one."""
    inner = [each for each in loop.body if isinstance(each, For)]
    others = [each for each in loop.body if not isinstance(each, For)]
    if not inner or any(contains([each], Store, For, Allocate) for each in others):
        return False
    if any(not each.is_parallel or each.verdict.reductions or each.count != inner[0].count for each in inner):
        return False
    counters = {access: each.counter for each in inner for access in accesses_in([each])}
    guards = []
    for a, b in _conflicts([*counters, *accesses_in(others)], loop):
        if a not in counters or b not in counters:
            return False
        for first, second in ((a, b), (b, a)):

            def differ(later: Later, low: Var = counters[first], high: Var = counters[second]) -> list[Affine]:
                return [later(affine(high)) - affine(low) - 1]

            guards.append(_guard_against(first, second, loop, differ, prover))
    return newest_in([inner[0].count]) < loop.serial and prover.accept(guards)


def _accesses_to(base: Base, loop: For) -> list[Access]:
    return [each for each in accesses_in(loop.body) if _may_share_memory(each.base, base, loop)]


def _array_reductions(loop: For, bases: list[Base], uses: Uses, is_trusted: bool) -> dict[Base, Map]:
    """Arrays that it only combines values into can be given a copy for each part of the loop."""
    found = {}
    for base in bases:
        own = _accesses_to(base, loop)
        if is_trusted and all(map(Origins(loop).has_own_elements, own)):
            continue
        is_alone = all(each.base is base for each in own) and _are_comparable(own[0], own[0], loop)
        if is_alone and newest_in(base.shape) < loop.serial and (op := uses.array_reduction_of(own)):
            found[base] = op
    return found


def _judged(loop: For, prover: Prover, trusts_prange: bool) -> Verdict:
    if obstacle := _structural_obstacle(loop):
        return Verdict(obstacle)
    uses = Uses(loop)
    reductions = {cell: uses.reduction_of(cell) for cell in carried_by(loop)}
    if cell := next((cell for cell, found in reductions.items() if found is None), None):
        return Verdict(f"`{cell.name}` is carried from one iteration to the next")
    bases = [] if loop.is_parallel else dependent_bases(loop, prover)
    is_trusted = loop.kind == "prange" and trusts_prange
    verdict = Verdict(array_reductions=_array_reductions(loop, bases, uses, is_trusted))
    for cell, found in reductions.items():
        assert found
        verdict.reductions[cell] = found[0]
        verdict.updates |= found[1]
    others = [base for base in bases if base not in verdict.array_reductions]
    if others and is_trusted:
        origins = Origins(loop)
        shared = [base for base in others if origins.is_shared(_accesses_to(base, loop))]
        others, verdict.is_trusted = shared or others, not shared
    if others and not verdict.is_trusted:
        verdict.array_reductions = {}
    if (others and not verdict.is_trusted) or verdict.array_reductions:
        name = next(iter(verdict.array_reductions or others)).name
        verdict.obstacle = f"iterations may touch the same elements of {f'`{name}`' if name else 'an array'}"
        if not reductions:
            verdict.skew = _skew(loop, prover)
            verdict.is_aligned = _is_aligned(loop, prover)
    return verdict


def judge(body: Body, prover: Prover, trusts_prange: bool) -> None:
    """Give each loop its verdict, inner ones first. One that the front end made parallel needs only its reductions."""
    for loop in [each for each in walk(body) if isinstance(each, For)][::-1]:
        if loop.is_parallel or loop.verdict.obstacle == UNJUDGED:
            loop.verdict = _judged(loop, prover, trusts_prange)
