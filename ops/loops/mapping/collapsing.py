"""Making one parallel loop of a nest, so that there are iterations enough for a GPU."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from clarray.ops.loops import dependence, operations
from clarray.ops.loops.mapping import effects
from clarray.ops.loops.mapping.nests import Rewriter
from clarray.ops.loops.mapping.reordering import has_no_effects
from clarray.ops.loops.mapping.timing import scattered_in
from clarray.ops.loops.operands import ONE, ZERO, Affine, Operand, Var, affine, constant, value_of, variables_in
from clarray.ops.loops.prover import Prover
from clarray.ops.loops.sizes import Sizes
from clarray.ops.loops.tree import (
    Assign,
    Body,
    Check,
    CheckIndex,
    For,
    If,
    Let,
    Load,
    Store,
    contains,
    defined_in,
    operands_of,
    target_of,
    walk,
)


class Layer(NamedTuple):
    """A parallel inner loop, with the statements that lead up to it and can be run again for each iteration."""

    before: Body
    inner: For
    after: Body
    around: Callable[[Body], Body]  # the whole again, with these statements in place of the inner loop


class Shared(NamedTuple):
    """Statements whose last is a parallel loop."""

    setup: Body
    loop: For
    fastest: Var  # the counter that goes up by one from each of its iterations to the next


def _first_layer(body: Body) -> Layer | None:
    position = next((k for k, each in enumerate(body) if not has_no_effects([each])), None)
    if position is None:
        return None
    before, found, after = body[:position], body[position], body[position + 1 :]
    if isinstance(found, For) and found.is_parallel:
        return Layer(before, found, after, lambda inside: [*before, *inside, *after])
    if isinstance(found, If) and (layer := _first_layer(found.then)):
        return Layer(
            [*before, *layer.before],
            layer.inner,
            [*layer.after, *found.otherwise, *after],
            lambda inside: [*before, If(found.test, layer.around(inside), found.otherwise), *after],
        )
    return None


def layer_of(loop: For) -> Layer | None:
    layer = _first_layer(loop.body)
    return None if layer is None or dependence.may_overwrite(layer.before, layer.inner, Prover(None)) else layer


def _passes_totals_on(layer: Layer, outermost: For) -> bool:
    """The inner loop's reductions must go straight on into the outer loop's, with nothing else added on the way."""
    running = outermost.verdict.updates
    for each in walk([*layer.before, *layer.after]):
        if isinstance(each, Let | Assign) and target_of(each) in running:
            value = operands_of(each)[0]
            if (isinstance(each, Let) and each.op) or (isinstance(value, Affine) and value.as_var is None):
                return False
    return layer.inner.verdict.reductions.keys() <= running


def _next_layer(nest: list[For]) -> Layer | None:
    if (layer := layer_of(nest[-1])) is None or not _passes_totals_on(layer, nest[0]):
        return None
    if not all(isinstance(each, Let | Assign) for each in layer.after):
        return None
    varying = defined_in(nest[0].body).keys() - {each.counter for each in nest}
    return layer if effects.is_invariant([layer.inner.count], varying) else None


def _with_invariants_before(loop: For) -> tuple[Body, For]:
    varying, moved = set(defined_in([loop])), list[Let]()
    for each in loop.body:
        if isinstance(each, Let) and effects.is_invariant(each.args, varying):
            moved.append(each)
            varying.discard(each.var)
    return [*moved], replace(loop, body=[each for each in loop.body if each not in moved])


def _run_on(loop: For, outer: For, inner: For, sizes: Sizes) -> bool:
    """Whether the inner loop may simply run past its end, since each array goes on there with the next row."""
    counters = {outer.counter, inner.counter}
    for each in walk(loop.body):
        if counters.isdisjoint(variables_in(operands_of(each))):
            continue
        if not isinstance(each, Load | Store) or affine(inner.counter) not in each.index[1:]:
            return False
        axis = each.index.index(affine(inner.counter), 1)
        base = each.base
        if not base.is_dense and base.strides[axis - 1 : axis + 1] != (base.shape[axis], ONE):
            return False
        row = each.index[axis - 1] - affine(outer.counter)
        rest: list[Operand] = [row, *each.index[: axis - 1], *each.index[axis + 1 :], *base.operands]
        rest += [each.value] if isinstance(each, Store) else []
        if not effects.is_invariant(rest, counters) or not sizes.are_equal(base.shape[axis], inner.count):
            return False
    return True


def collapsed(loop: For, sizes: Sizes) -> Shared | None:
    """A triangular nest runs over its box, and skips what lies outside."""
    setup, loop = _with_invariants_before(loop)
    nest, layers = [loop], list[Layer]()
    while layer := _next_layer(nest):
        layers.append(layer)
        nest.append(layer.inner)
    if not layers:
        return None
    w, counts = Rewriter(loop), dict[For, Affine]()
    may_fail = any(contains(layer.before, Check, CheckIndex) for layer in layers)
    for each in nest:
        count = each.count
        for outer in reversed(counts):
            count = w.longest(count, replace(outer, count=counts[outer]))
        # A check must be made even where the loop after it is empty.
        counts[each] = w.extreme(count, ONE if may_fail and each is not loop else ZERO, is_larger=True)
    body, is_box = nest[-1].body, not may_fail
    for layer in reversed(layers):
        if may_fail or any(layer.inner.count.factor_of(each.counter) for each in nest):
            test, is_box = Rewriter(loop), False
            is_inside = test.compare("less", affine(layer.inner.counter), layer.inner.count)
            body = [*test.statements, If(is_inside, body)]
        body = layer.around(body)
    order = sorted(nest, key=lambda each: -len(scattered_in(loop.body, each.counter)))
    if is_box and not effects.has_parallel_loops(nest[-1].body):
        for outer, inner in pairwise(order):
            if _run_on(loop, outer, inner, sizes):
                counts[outer], counts[inner] = ONE, w.times(counts[outer], counts[inner])
    shape = tuple(counts[each] for each in order)
    with w.parallel(w.box(shape), loop.verdict) as position:
        for each, index in zip(order, w.unravel(position, shape), strict=True):
            w.set(each.counter, index)
        w.extend(body)
    *counting, whole = w.statements
    assert isinstance(whole, For)
    places = tuple(place for each in nest for place in (each.place, *each.joined))
    return Shared([*setup, *counting], replace(whole, joined=places), order[-1].counter)


def can_split(loop: For, layer: Layer) -> bool:
    """Whether the inner loop is a reduction that each iteration starts for itself."""
    own, reductions = defined_in(layer.before), layer.inner.verdict.reductions
    is_unconditional = layer.inner in loop.body
    return bool(reductions) and is_unconditional and reductions.keys() <= own.keys() - loop.verdict.reductions.keys()


def split(loop: For, layer: Layer, lanes: int, fastest: Var | None) -> tuple[Shared, For]:
    """Several work-items, its *lanes*, share each inner reduction. A second loop joins their results and goes on.

    Neighbouring work-items take neighbouring iterations of the inner loop, or of the outer one if that has `fastest`.
    """
    w, inner, width = Rewriter(loop), layer.inner, affine(lanes)
    ops, order = inner.verdict.reductions, -1 if fastest else 1
    shape = (loop.count, width)[::order]
    partials = {cell: w.scratch(shape, cell.dtype) for cell in ops}
    with w.parallel(loop.count * lanes) as position:
        row, lane = w.unravel(position, shape)[::order]
        w.set(loop.counter, row)
        w.extend([each for each in layer.before if target_of(each) not in loop.verdict.reductions])
        for cell, op in ops.items():
            w.emit(Assign(cell, constant(operations.neutral(op), cell.dtype)))
        with w.serial(w.share_from(lane, inner.count, width), inner.verdict) as k:
            w.set(inner.counter, lane + k * lanes)
            w.extend(inner.body)
        for cell, scratch in partials.items():
            w.store(scratch, (row, lane)[::order], value_of(cell))
    joining = Rewriter(loop)
    with joining.serial(width) as lane:
        for cell, op in ops.items():
            partial = joining.load(partials[cell], (affine(loop.counter), lane)[::order])
            joining.emit(Assign(cell, joining.compute(op, joining.read(cell), partial)))
    *setup, first = w.statements
    assert isinstance(first, For)
    first = replace(first, joined=(*loop.joined, inner.place))
    return Shared(setup, first, fastest or inner.counter), replace(loop, body=layer.around(joining.statements))
