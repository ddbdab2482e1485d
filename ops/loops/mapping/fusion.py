"""Joining parallel loops over the same range, and dropping the arrays that only carried values between them."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

from clarray.ops.loops.mapping import effects
from clarray.ops.loops.mapping.effects import Effects, effects_of
from clarray.ops.loops.operands import ONE, ZERO, Operand, affine, value_of
from clarray.ops.loops.sizes import Sizes
from clarray.ops.loops.tree import (
    Allocate,
    Base,
    Body,
    Buffer,
    Extents,
    For,
    Let,
    Load,
    Request,
    Statement,
    Store,
    Verdict,
    accesses_in,
    bodies_of,
    walk,
    with_bodies,
)

_MOST_PASSED = 6  # loops that a loop may move past to reach its partner

Elements = dict[tuple[Base, Extents], Operand]  # the values that they are known to have


def _parallel_loops(body: Body) -> list[For]:
    return [each for each in walk(body) if isinstance(each, For) and each.is_parallel]


def _has_one_turn(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.count == ONE


class _Fuser:
    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._effects = cache(lambda statement: effects_of([statement]))

    def everywhere(self, body: Body) -> Body:
        statements: Body = []
        for each in body:
            if isinstance(each, For) and any(map(_has_one_turn, each.body)):  # other loops become its inner ones
                each = replace(each, verdict=replace(each.verdict, skew=None, is_aligned=False))
            each = with_bodies(each, [self.everywhere(inner) for inner in bodies_of(each)])
            statements += effects.body_at(each, ZERO) if isinstance(each, For) and _has_one_turn(each) else [each]
        return self._in_list(statements)

    def _in_list(self, body: Body) -> Body:
        result: Body = []
        for each in body:
            if not (isinstance(each, For) and each.is_parallel and self._has_joined_earlier(result, each)):
                result.append(each)
        return result

    def _has_joined_earlier(self, earlier: Body, loop: For) -> bool:
        """What lies between the two goes before them if the loop needs it, and else after them."""
        needed: Body = []
        others: Body = []
        passed = 0
        for position in reversed(range(len(earlier))):
            statement = earlier[position]
            own = self._effects(statement)
            is_needed_between = any(own.must_precede(self._effects(each)) for each in needed)
            if isinstance(statement, For) and not is_needed_between and (joined := self._joined(statement, loop)):
                earlier[position:] = [*needed[::-1], joined, *others[::-1]]
                return True
            passed += isinstance(statement, For)
            if own.is_fixed or passed > _MOST_PASSED:
                break
            (needed if is_needed_between or own.must_precede(self._effects(loop)) else others).append(statement)
        return False

    def _joined(self, first: For, second: For) -> For | None:
        if not first.is_parallel or not self._sizes.are_equal(first.count, second.count):
            return None
        a, b = self._effects(first), self._effects(second)
        if a.shares_variables(b) or _would_show_after_an_error(a, b):
            return None
        added, varying = effects.body_at(second, affine(first.counter)), a.writes | b.writes
        pairs = effects.conflicts(first.body, added, varying)
        if not all(effects.is_within_iteration(*pair, first.counter, varying) for pair in pairs):
            return None
        if (body := self._joined_bodies(first.body, added)) is None:
            return None
        x, y = first.verdict, second.verdict
        verdict = Verdict("", x.reductions | y.reductions, x.updates | y.updates)
        return replace(first, body=body, verdict=verdict, joined=(*first.joined, second.place, *second.joined))

    def _joined_bodies(self, first: Body, second: Body) -> Body | None:
        """Unless their inner loops would then be harder to share among work-items."""
        ours, theirs = _parallel_loops(first), _parallel_loops(second)
        if not theirs and all(each.verdict.reductions for each in ours):
            return [*first, *second]
        if len(ours) != len(theirs):
            return None
        body = self._in_list([*first, *second])
        return body if len(_parallel_loops(body)) == len(ours) else None


def _would_show_after_an_error(a: Effects, b: Effects) -> bool:
    return (a.may_fail or b.may_fail) and (a.writes_arguments or b.writes_arguments)


def _forget(known: Elements, statement: Statement) -> None:
    """The elements that it may change."""
    for each in walk([statement]):
        if isinstance(each, Request):
            known.clear()
        elif isinstance(each, Store | Allocate):
            memory = each.base.memory if isinstance(each, Store) else each.memory
            for base, index in list(known):
                if memory.may_be(base.memory) and not (each is statement and _misses(each, base, index)):
                    del known[base, index]


def _misses(store: Statement, base: Base, index: Extents) -> bool:
    if not isinstance(store, Store) or store.base is not base or base.may_repeat:
        return False
    return any(x.terms == y.terms and x != y for x, y in zip(store.index, index, strict=True))


def _forwarded(body: Body, known: Elements) -> Body:
    """An element that has just been stored or loaded is not loaded again."""
    result: Body = []
    for each in body:
        if isinstance(each, Load):
            value = known.setdefault((each.base, each.index), own := value_of(each.var))
            result.append(each if value is own else Let(each.var, None, (value,)))
            continue
        _forget(known, each)
        if isinstance(each, Store):
            known[each.base, each.index] = each.value
        result.append(with_bodies(each, [_forwarded(inner, dict(known)) for inner in bodies_of(each)]))
    return result


def _without_unread_arrays(body: Body, results: Collection[Buffer]) -> Body:
    needed = set(results)
    needed.update(each.subject for each in walk(body) if isinstance(each, Request) and each.kind == "window")
    for each in accesses_in(body):
        if isinstance(each, Load) or len(each.base.memory.buffers) > 1:
            needed.update(each.base.memory.buffers)

    def unless_unread(statement: Statement) -> Body:
        if not isinstance(statement, Store | Allocate):
            return [statement]
        memory = statement.base.memory if isinstance(statement, Store) else statement.memory
        return [statement] * any(buffer in needed or not buffer.site for buffer in memory.buffers)

    return effects.rewritten(body, unless_unread)


def fused(body: Body, sizes: Sizes, results: Collection[Buffer]) -> Body:
    """`results` are the local arrays that the host may read."""
    return _without_unread_arrays(_forwarded(_Fuser(sizes).everywhere(body), {}), results)
