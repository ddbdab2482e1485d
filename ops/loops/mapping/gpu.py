"""Steps for a GPU: as many iterations as can run at once, with neighbouring work-items on neighbouring elements.

First come the rewrites that always pay, such as fusion. After that a loop can often be run in several *ways*. Each gets
an estimate of its time for the sizes of the call, and the quickest wins.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import isqrt
from typing import NamedTuple

from clarray.ops.loops import cleanup
from clarray.ops.loops.mapping import collapsing, effects, fusion, irregular, nests, reordering, timing, unrolling
from clarray.ops.loops.mapping.collapsing import Layer
from clarray.ops.loops.mapping.costs import ENDLESS
from clarray.ops.loops.mapping.timing import WARP, Gpu
from clarray.ops.loops.operands import Var
from clarray.ops.loops.program import Program
from clarray.ops.loops.sizes import Sizes, is_bounded
from clarray.ops.loops.tree import Allocate, Body, For, Statement, While, bodies_of, contains, walk, with_bodies

_MOST_REWRITES = 8  # that follow from one, so that the search stays short
_LEAST_SPLIT = 16  # iterations of an inner reduction
_MOST_LANES = 1024
_TILES = (1, 8)  # of a wavefront
_MOST_UNROLLED = 72  # statements, so that compiling stays quick
_LEAST_UNROLLED = 512  # iterations
_COST_OF_UNROLLING = 1.15  # so that it is chosen only for a clear gain


class Way(NamedTuple):
    body: Body
    nanoseconds: float


def _in_turn(*ways: Way) -> Way:
    return Way([each for way in ways for each in way.body], sum(way.nanoseconds for way in ways))


def _quickest(ways: Iterable[Way]) -> Way:
    return min(ways, key=lambda way: way.nanoseconds)


def _power_of_two(at_most: int) -> int:
    return 1 << max(at_most, 1).bit_length() - 1


class _Mapper:
    def __init__(self, gpu: Gpu, sizes: Sizes) -> None:
        self._gpu, self._sizes = gpu, sizes
        self._depth = 0  # of rewrites within rewrites
        self._rewrites = 0  # since the outermost of those began
        self._fastest: dict[Var, Var] = {}  # for the counter of a collapsed loop

    def best(self, body: Body) -> Way:
        ways = [_quickest(self._ways(each)) if contains([each], For, While) else Way([each], 0) for each in body]
        simple = [each for each in body if not contains([each], For, While)]
        return _in_turn(*ways, Way([], timing.work_of(simple, self._sizes).latency))

    def _best_of(self, rewritten: Body | None) -> Iterator[Way]:
        """Of what a rewrite gives, if it applies and there is room for its arrays."""
        if not self._depth:
            self._rewrites = 0
        if rewritten and self._rewrites < _MOST_REWRITES and self._has_room_for(rewritten):
            self._rewrites += 1
            self._depth += 1
            way = self.best(rewritten)
            self._depth -= 1
            yield way

    def _has_room_for(self, body: Body) -> bool:
        return self._bytes_in([each for each in body if isinstance(each, Allocate)]) <= self._gpu.scratch_bytes // 4

    def _ways(self, statement: Statement) -> Iterator[Way]:
        if isinstance(statement, For) and statement.is_parallel:
            if not self._depth:  # a rewrite is made so that its loops are shared
                yield self._in_control(statement)
            yield from self._parallel_ways(statement)
        elif isinstance(statement, For) and statement.verdict.obstacle == irregular.SELDOM_RUN:
            yield Way([statement], 0)
        else:
            yield self._in_control(statement)
            if isinstance(statement, For) and statement.verdict.obstacle != nests.REARRANGED:
                yield from self._serial_ways(statement)

    def _in_control(self, statement: Statement) -> Way:
        inner = [self.best(each) for each in bodies_of(statement)]
        turns = timing.turns_of(statement, self._sizes) if isinstance(statement, For | While) else 1
        time = max(turns, 1) * max(each.nanoseconds for each in inner)
        return Way([with_bodies(statement, [each.body for each in inner])], time)

    def _serial_ways(self, loop: For) -> Iterator[Way]:
        gpu, verdict = self._gpu, loop.verdict
        yield from self._best_of(reordering.with_parallel_loops_outside(loop, self._sizes))
        for tile in _TILES if verdict.skew is not None else ():
            yield self.best(nests.wavefront(loop, tile))
        if nests.has_array_reductions(loop):
            yield from self._best_of(irregular.with_atomic_sums(loop))
            yield self.best(nests.with_private_copies(loop, gpu.items // 4, gpu.scratch_bytes // 32, interleaves=True))
        elif not verdict.array_reductions and self._sizes.count(loop.count) > 1:
            yield from self._best_of(irregular.with_last_writers(loop))
            yield from self._best_of(irregular.with_running_count(loop))

    def _parallel_ways(self, loop: For) -> Iterator[Way]:
        yield self._step(loop)
        if not effects.has_parallel_loops(loop.body):
            return
        if whole := collapsing.collapsed(loop, self._sizes):
            self._fastest[whole.loop.counter] = self._fastest.get(whole.fastest, whole.fastest)
            for way in (self._step(whole.loop), *self._ways_in_parts(whole.loop)):
                yield _in_turn(self.best(whole.setup), way)
        else:
            yield from self._ways_in_parts(loop)

    def _ways_in_parts(self, loop: For) -> Iterator[Way]:
        """For a parallel loop whose inner loops cannot be collapsed into it as they stand."""
        if not effects.has_parallel_loops(loop.body):
            return
        layer = collapsing.layer_of(loop)
        if is_bounded(loop.count):
            yield from self._best_of(nests.with_expanded_arrays(loop))
            if layer and self._sizes.count(layer.inner.count) >= _LEAST_SPLIT and collapsing.can_split(loop, layer):
                yield from self._split_ways(loop, layer)
        yield from self._best_of(reordering.distributed(loop, is_head_safe=layer is not None))
        if self._sizes.count(loop.count) < self._gpu.items:
            yield from self._best_of(reordering.with_serial_loop_outside(loop))

    def _split_ways(self, loop: For, layer: Layer) -> Iterator[Way]:
        rows, length = max(self._sizes.count(loop.count), 1), self._sizes.count(layer.inner.count)
        # More lanes than the root of the length would take longer to join than to run.
        enough = min(2 * self._gpu.items // rows, 2 * isqrt(length), length // 2, _MOST_LANES)
        along_inner = max(enough, min(length // 8, WARP))
        for lanes, fastest in ((along_inner, None), (enough, self._fastest.get(loop.counter, loop.counter))):
            if lanes > 1:
                first, second = collapsing.split(loop, layer, _power_of_two(lanes), fastest)
                self._fastest[first.loop.counter] = first.fastest
                if self._has_room_for(first.setup):
                    yield _in_turn(self.best(first.setup), self._step(first.loop), self._step(second))

    def _bytes_in(self, body: Body) -> float:
        """Of the arrays that it makes."""
        made = [each for each in walk(body) if isinstance(each, Allocate)]
        if not all(is_bounded(extent) for each in made for extent in each.shape):
            return ENDLESS
        return sum(
            self._sizes.most_elements(each.shape) * buffer.dtype.itemsize
            for each in made
            for buffer in each.memory.buffers
        )

    def _step(self, loop: For) -> Way:
        gpu, sizes, private = self._gpu, self._sizes, self._bytes_in(loop.body)
        items = min(gpu.items, int(gpu.scratch_bytes / private) // gpu.group * gpu.group) if private else gpu.items
        if items < gpu.group:
            return Way([loop], ENDLESS)
        fastest = self._fastest.get(loop.counter, loop.counter)
        gpu = gpu._replace(items=items)
        time, least = timing.of_step(loop, fastest, gpu, sizes)
        ways = [Way([timing.as_step(loop, least)], time)]
        factor = min(_power_of_two(_MOST_UNROLLED // (len(loop.body) + 2)), 8)
        is_long = is_bounded(loop.count) and sizes.count(loop.count) >= _LEAST_UNROLLED
        if factor > 1 and is_long and (body := unrolling.unrolled(loop, factor)):
            *setup, whole = body
            assert isinstance(whole, For)
            time, least = timing.of_step(loop, fastest, gpu, sizes, factor)
            ways.append(Way([*setup, timing.as_step(whole, least)], time * _COST_OF_UNROLLING))
        return _quickest(ways)


def _reordered(body: Body, sizes: Sizes, is_in_parallel: bool = False) -> Body:
    """Serial loops are cut at their pivots, and moved inside independent columns where that leaves nothing to share."""
    result: Body = []
    for old in body:
        is_inside = is_in_parallel or (isinstance(old, For) and old.is_parallel)
        new = with_bodies(old, [_reordered(inner, sizes, is_inside) for inner in bodies_of(old)])
        if not isinstance(new, For) or not isinstance(old, For) or new.is_parallel:
            result.append(new)
            continue
        if _counters_in(new.body) != _counters_in(old.body):  # what was found of its inner loops no longer holds
            new = replace(new, verdict=replace(new.verdict, skew=None, is_aligned=False))
        may_have_better_way = new.verdict.array_reductions and not is_in_parallel
        swapped = None if may_have_better_way else reordering.with_parallel_loops_outside(new, sizes)
        if swapped and any(_hides_parallel_loops(each) for each in walk(swapped)):
            swapped = None
        result += swapped or reordering.split_at_pivot(new) or [new]
    return result


def _counters_in(body: Iterable[Statement]) -> list[Var]:
    return [each.counter for each in body if isinstance(each, For)]


def _hides_parallel_loops(statement: Statement) -> bool:
    return isinstance(statement, For) and not statement.is_parallel and effects.has_parallel_loops(statement.body)


def _prepared(program: Program, sizes: Sizes) -> Body:
    body = cleanup.pruned(fusion.fused(program.body, sizes, program.escaping), keeps_shapes=True)
    reordered = _reordered(body, sizes)
    if _counters_in(walk(reordered)) == _counters_in(walk(body)):
        return body
    return cleanup.pruned(fusion.fused(reordered, sizes, program.escaping), keeps_shapes=True)


def mapped(program: Program, gpu: Gpu, sizes: Sizes) -> Way:
    way = _Mapper(gpu, sizes).best(_prepared(program, sizes))
    return Way(cleanup.pruned(unrolling.with_given_values_first(way.body)), way.nanoseconds)
