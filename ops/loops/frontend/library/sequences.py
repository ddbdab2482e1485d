"""What loops go over."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from clarray.ops.ir.dtypes import INT64
from clarray.ops.loops.frontend.composites import Flat, FlatView, Live, Range, Rows, Table
from clarray.ops.loops.frontend.library import routines
from clarray.ops.loops.frontend.library.table import known_as, shape_of
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import ARRAYS, Selection, Sequence, Value
from clarray.ops.loops.operands import ONE, ZERO, Affine


@known_as("builtins.range")
def to_range(t: Statements, *args: Value) -> Range:
    if not 1 <= len(args) <= 3:
        raise TypeError("range takes one to three integers")
    if not t.rules.has_weak_numbers:  # Numba truncates floats
        args = tuple(t.converted(each, INT64) if t.number(each).dtype.kind == "f" else each for each in args)
    start, stop, step = [*[ZERO] * (len(args) == 1), *map(t.integer, args), ONE][:3]
    if t.holds(step - 1):
        count = t.steps_in(t.distance(start, stop), step)
    elif t.holds(-step - 1):
        count = t.steps_in(t.distance(stop, start), t.fitted(-step))
    else:
        t.check(is_moving := t.compare("not_equal", step, ZERO), ValueError, "range() arg 3 must not be zero")
        distance = t.choose(t.compare("less", ZERO, step), t.distance(start, stop), t.distance(stop, start))
        size = t.choose(is_moving, t.extreme(step, t.fitted(-step), is_larger=True), ONE)
        count = t.steps_in(distance, t.extreme(size, ONE, is_larger=True))
    return Range(t, start, step, count)


@known_as("prange")
def parallel_range(t: Statements, *args: Value) -> Sequence:
    return replace(t.sequence(to_range(t, *args)), is_prange=True)


@known_as("builtins.len")
def length(t: Statements, value: Value) -> Value:
    if isinstance(value, Selection):
        return t.call("count_nonzero", value.mask)
    if isinstance(value, Table):
        return t.call("table.__len__", value)
    is_lazy = hasattr(value, "shape") and value.shape
    return t.pythons(value.shape[0] if is_lazy else t.sequence(value).count)


def _in_step(t: Statements, parts: list[Sequence], item: Callable[[Affine], Value]) -> Sequence:
    """As long as the shortest of the parts is."""

    def shortest(counts: list[Affine]) -> Affine:
        return reduce(lambda a, b: a if t.holds(b - a) else t.extreme(a, b, False), counts)

    def count_now() -> Affine:
        return shortest([each.count_now() if isinstance(each, Live) else each.count for each in parts])

    count = shortest([each.count for each in parts])
    lists = tuple(items for each in parts if isinstance(each, Live) for items in each.lists)
    return Live(count, item, lists=lists, count_now=count_now) if lists else Sequence(count, item)


@known_as("builtins.enumerate")
def numbered(t: Statements, iterable: Value, start: Value = ZERO) -> Value:
    if isinstance(iterable, tuple) and t.integer(start) == ZERO:
        return tuple((t.literal(k), item) for k, item in enumerate(iterable))
    items, first = t.sequence(iterable), t.integer(start)
    return _in_step(t, [items], lambda k: (t.pythons(t.fitted(first + k)), items.item(k)))


@known_as("builtins.zip")
def zipped(t: Statements, *iterables: Value) -> Value:
    if all(isinstance(each, tuple) for each in iterables):
        return tuple(zip(*iterables, strict=False))
    parts = list(map(t.sequence, iterables))
    return _in_step(t, parts, lambda k: tuple(each.item(k) for each in parts))


@known_as("builtins.reversed")
def backwards(t: Statements, iterable: Value) -> Value:
    items = t.sequence(iterable)
    return Sequence(items.count, lambda k: items.item(items.count - 1 - k))


def _positions(t: Statements, shape: tuple[Affine, ...], item: Any) -> Sequence:
    """A loop over it is a nest, which passes all its counters. Anything else passes their flat position."""

    def at(position: Any) -> Value:
        return item(position if isinstance(position, tuple) else t.unravelled(position, shape))

    return Sequence(t.product(shape), at, parts=tuple(Sequence(extent, item) for extent in shape))


@known_as("ndindex")
def ndindex(t: Statements, *shape: Value) -> Value:
    extents = shape_of(t, shape[0] if len(shape) == 1 else shape)
    return _positions(t, extents, lambda index: tuple(map(t.pythons, index)))


@known_as("ndenumerate")
def ndenumerate(t: Statements, arr: Value) -> Value:
    view = t.view(arr)
    return _positions(t, view.shape, lambda index: (tuple(map(t.pythons, index)), t.at(view, index)))


@known_as("flat")
def flat(t: Statements, a: Value) -> Value:
    """A view where the elements lie in order, since a write must reach the array."""
    view = t.view(a)
    if len(view.shape) == 1 or t.placement(view)[1] == t.c_strides(view.shape):
        return FlatView(**vars(t.view(t.call("as_vector", view))))
    items = _positions(t, view.shape, partial(t.at, view))
    return Flat(t.size(view.shape), items.item, parts=items.parts, view=view)


@known_as("builtins.tuple")
def to_tuple(t: Statements, iterable: Value) -> Value:
    return tuple(t.unpacked(iterable))


@known_as("builtins.sum")
def total(t: Statements, iterable: Value, start: Value = None) -> Value:
    start = t.literal(0) if start is None else start
    if isinstance(iterable, tuple):
        return reduce(partial(t.operate, "add"), iterable, start)
    return t.routine(routines.total, iterable, start)


@known_as("contains")
def contains(t: Statements, items: Value, value: Value) -> Value:
    if isinstance(items, Table):
        return t.call("table.__contains__", items, value)
    if isinstance(items, Rows):
        t.decline("a search in a list of lists")
    return t.routine(routines.contains, t.call("as_vector", items) if isinstance(items, ARRAYS) else items, value)


@known_as("numba.literal_unroll")
def unrolled(t: Statements, items: Value) -> Value:
    return items


@known_as("numba.get_num_threads")
def thread_count(t: Statements) -> Value:
    """Programs use it to cut their work into parts."""
    return t.literal(os.cpu_count() or 1)


@known_as("builtins.slice")
def to_slice(t: Statements, *bounds: Value) -> slice:
    return slice(*bounds)


@known_as("builtins.ord")
def code_point(t: Statements, character: Value) -> Value:
    return t.literal(ord(character))
