"""Steps for a GPU: as many iterations as can run at once, with neighbouring work-items on neighbouring elements.

A loop can often be run in several ways. Each gets an estimate of its time for the sizes of the call, and the best wins.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from typing import NamedTuple

from clarray.ops.loops import cleanup, dependence
from clarray.ops.loops.mapping import nests
from clarray.ops.loops.mapping.costs import cost_of
from clarray.ops.loops.mapping.nests import Rewriter
from clarray.ops.loops.operands import ONE, Affine, Var, affine, variables_in
from clarray.ops.loops.prover import Prover
from clarray.ops.loops.sizes import GUESSED_COUNT, Sizes, is_bounded
from clarray.ops.loops.tree import (
    Allocate,
    Assign,
    Body,
    Check,
    CheckIndex,
    For,
    If,
    Let,
    Statement,
    Store,
    While,
    accesses_in,
    bodies_of,
    contains,
    defined_in,
    read_in,
    walk,
    with_bodies,
)

# In nanoseconds.
_ALONE = 12.0  # an operation of a work-item that waits for memory with no others to hide that
_CROWDED = 60.0  # and with all work-items busy
_NARROW_STEP = 600.0
_SCATTERED = 4.0  # how much slower a step is whose work-items read far apart
_MOST_LANES = 1024
_WARP = 32


class Gpu(NamedTuple):
    items: int  # that can be busy at once
    group: int
    wide_step: float  # what it costs to have all groups meet, in nanoseconds
    scratch_bytes: int


class Plan(NamedTuple):
    body: Body
    nanoseconds: float


def _has_no_effects(body: Body) -> bool:
    return not contains(body, Store, For, While, Allocate)


def _unit_uses(body: Body, counter: Var) -> tuple[int, int]:
    """How many accesses move to a neighbouring element with this counter, and how many move further."""
    near = far = 0
    for access in accesses_in(body):
        moves = [
            (stride, factor)
            for position, stride in zip(access.index, access.base.strides, strict=True)
            if (factor := position.factor_of(counter))
        ]
        is_near = len(moves) == 1 and moves[0][0] == ONE and abs(moves[0][1]) == 1
        near, far = near + is_near, far + (bool(moves) and not is_near)
    return near, far


def _around_first_loop(loop: For) -> tuple[Body, For, Body] | None:
    """If statements that can be repeated lead up to a parallel loop."""
    for position, each in enumerate(loop.body):
        if isinstance(each, For):
            before = loop.body[:position]
            is_free = each.is_parallel and _has_no_effects(before)
            return (before, each, loop.body[position + 1 :]) if is_free else None
    return None


class _Mapper:
    def __init__(self, gpu: Gpu, sizes: Sizes) -> None:
        self._gpu, self._sizes, self._prover = gpu, sizes, Prover(None)
        self._known: dict[Statement, Plan] = {}

    def _best_for(self, statement: Statement) -> Plan:
        if statement not in self._known:
            self._known[statement] = min(self._ways(statement), key=lambda plan: plan.nanoseconds)
        return self._known[statement]

    def best(self, body: Body) -> Plan:
        plans = list(map(self._best_for, body))
        return Plan([each for plan in plans for each in plan.body], sum(plan.nanoseconds for plan in plans))

    def _ways(self, statement: Statement) -> Iterator[Plan]:
        inner = [self.best(each) for each in bodies_of(statement)]
        time = max((each.nanoseconds for each in inner), default=_ALONE * cost_of([] if inner else [statement]).own)
        if isinstance(statement, For | While):
            time *= self._sizes.count(statement.count) if isinstance(statement, For) else GUESSED_COUNT
        yield Plan([with_bodies(statement, [each.body for each in inner])], time)
        if not isinstance(statement, For):
            return
        if statement.is_parallel:
            yield from self._parallel_ways(statement)
        elif statement.verdict.is_aligned:
            yield from self._parallel_ways(_only_loop(nests.aligned(statement)))
        if statement.verdict.skew is not None:
            yield self.best(nests.wavefront(statement, 1))
        if statement.verdict.array_reductions:
            yield self.best(nests.with_private_copies(statement, self._gpu.items // 4, self._gpu.scratch_bytes // 32))

    def _parallel_ways(self, loop: For) -> Iterator[Plan]:
        yield self._collapsed(loop)
        expanded = nests.with_expanded_arrays(loop) if is_bounded(loop.count) else None
        if expanded and self._bytes_in(expanded[:-1]) <= self._gpu.scratch_bytes // 4:
            yield self.best(expanded)
        if (parts := _around_first_loop(loop)) is None:
            return
        before, inner, after = parts
        if dependence.may_overwrite(before, inner, self._prover):
            return
        if inner.verdict.reductions and is_bounded(loop.count) and not contains(before, Check, CheckIndex):
            if all(cell in defined_in(before) for cell in inner.verdict.reductions) and not contains(inner.body, Store):
                yield from self._split_ways(loop, before, inner, after)
        elif not inner.verdict.reductions and not loop.verdict.reductions and contains(after, Store):
            first, rest = replace(loop, body=[*before, inner]), replace(loop, body=[*before, *after])
            if not (defined_in([inner]).keys() & read_in(after).keys()):
                yield self.best([first, rest])

    def _split_ways(self, loop: For, before: Body, inner: For, after: Body) -> Iterator[Plan]:
        rows, length = max(self._sizes.count(loop.count), 1), self._sizes.count(inner.count)
        near, far = _unit_uses(inner.body, inner.counter)
        wanted = min(max(self._gpu.items // rows, _WARP if near > far else 1), _MOST_LANES, length // 4)
        lanes = 1 << max(wanted, 1).bit_length() - 1
        if (
            lanes > 1
            and self._sizes.most(loop.count) * lanes * 16 * len(inner.verdict.reductions) <= self._gpu.scratch_bytes
        ):
            own = [each for each in before if not (isinstance(each, Assign) and each.cell in loop.verdict.reductions)]
            *setup, first, second = nests.split_reductions(loop, own, inner, after, lanes)
            assert isinstance(first, For) and isinstance(second, For)
            shared = self._step(first, 1.0 if near > far and lanes >= _WARP // 2 else _SCATTERED)
            if not read_in(own).keys() & loop.verdict.reductions.keys() or not loop.verdict.reductions:
                joined = self._step(second, 1.0)
                yield Plan([*setup, *shared.body, *joined.body], shared.nanoseconds + joined.nanoseconds)

    def _can_join(self, outer: list[For], loop: For) -> tuple[Body, For, Body] | None:
        """Whether the loop's statements can be run for each iteration of its inner loop."""
        if (parts := _around_first_loop(loop)) is None:
            return None
        before, inner, after = parts
        count = inner.count
        for each in outer:
            count = count.replaced(each.counter, affine(0))
        varies = not defined_in(outer[0].body).keys().isdisjoint(variables_in([count]))
        if varies or contains(before, Check, CheckIndex) or not _has_no_effects(after):
            return None
        if any(not isinstance(each, Let | Assign) for each in after):
            return None
        # Its reductions must go straight on into the outer loop's, with nothing else added on the way.
        copies = [
            each for each in walk([*before, *after]) if isinstance(each, Let) and each.var in outer[0].verdict.updates
        ]
        is_passed_on = inner.verdict.reductions.keys() <= outer[0].verdict.updates and all(
            each.op is None and len(list(read_in([each]))) == 1 and _is_plain_copy(each) for each in copies
        )
        return parts if is_passed_on and not dependence.may_overwrite(before, inner, self._prover) else None

    def _collapsed(self, loop: For) -> Plan:
        """One loop over a whole nest. A triangular one runs over its box, and skips what lies outside."""
        nest, layers = [loop], []
        while parts := self._can_join(nest, nest[-1]):
            layers.append(parts)
            nest.append(parts[1])
        scores = [_unit_uses(nest[-1].body, each.counter) for each in nest]
        order = sorted(range(len(nest)), key=lambda k: scores[k][0] - scores[k][1])
        near, far = scores[order[-1]]
        slowdown = _SCATTERED if far > near else 1.0
        if not layers:
            return self._step(loop, slowdown)
        w, counts = Rewriter(loop), list[Affine]()
        for depth, each in enumerate(nest):
            count = each.count
            for outer, longest in list(zip(nest[:depth], counts, strict=True))[::-1]:
                count = w.longest(count, replace(outer, count=longest))
            counts.append(w.extreme(count, affine(0), is_larger=True))
        body = nest[-1].body
        for before, inner, after in layers[::-1]:
            if any(inner.count.factor_of(each.counter) for each in nest):
                test = Rewriter(loop)
                is_inside = test.compare("less", test.fitted(affine(inner.counter)), inner.count)
                body = [*test.statements, If(is_inside, body)]
            body = [*before, *body, *after]
        with w.parallel(w.product(counts), loop.verdict) as position:
            for k, index in zip(order, w.unravel(position, tuple(counts[k] for k in order)), strict=True):
                w.set(nest[k].counter, index)
            w.extend(body)
        *setup, whole = w.statements
        step = self._step(replace(_only_loop([whole]), joined=(*loop.joined, *(each.place for each in nest))), slowdown)
        return Plan([*setup, *step.body], step.nanoseconds)

    def _bytes_in(self, body: Body) -> float:
        """Of the arrays that it makes."""
        made = [each for each in walk(body) if isinstance(each, Allocate)]
        if not all(is_bounded(extent) for each in made for extent in each.shape):
            return float("inf")
        return sum(
            self._sizes.most_elements(each.shape) * buffer.dtype.itemsize
            for each in made
            for buffer in each.memory.buffers
        )

    def _step(self, loop: For, slowdown: float) -> Plan:
        gpu, count, work = self._gpu, self._sizes.count(loop.count), cost_of(loop.body).typical(self._sizes) + 4
        private = self._bytes_in(loop.body)
        items = min(gpu.items, gpu.scratch_bytes // private // gpu.group * gpu.group) if private else gpu.items
        if items < gpu.group:
            return Plan([loop], float("inf"))
        narrow = _NARROW_STEP + ceil(count / gpu.group) * work * _ALONE
        wide = gpu.wide_step + work * max(ceil(count / items) * _ALONE, count / gpu.items * _CROWDED * slowdown)
        return Plan([replace(loop, is_step=True)], min(narrow, wide))


def _is_plain_copy(let: Let) -> bool:
    return not isinstance(let.args[0], Affine) or let.args[0].as_var is not None


def _only_loop(body: Body) -> For:
    (loop,) = body
    assert isinstance(loop, For)
    return loop


def mapped(body: Body, gpu: Gpu, sizes: Sizes) -> Plan:
    plan = _Mapper(gpu, sizes).best(body)
    return Plan(cleanup.pruned(plan.body), plan.nanoseconds)
