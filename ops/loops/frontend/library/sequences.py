"""What loops go over, and the methods of lists."""

from functools import partial, reduce
from typing import Any

from clarray.ops.loops.frontend.library import routines
from clarray.ops.loops.frontend.library.table import FUNCTIONS, known_as, shape_of
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import List, Listed, Selection, Sequence, Value
from clarray.ops.loops.operands import ONE, ZERO, Affine, affine


def _range(is_prange: bool, t: Statements, *args: Value) -> Sequence:
    if not 1 <= len(args) <= 3:
        raise TypeError("range takes one to three integers")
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

    def item(counter: Affine) -> Value:
        is_plain = not step.terms and abs(step.constant) == 1  # then no item can wrap, whatever the bounds say
        return t.pythons(start + counter * step.constant if is_plain else t.fitted(start + t.times(counter, step)))

    return Sequence(count, item, is_prange)


FUNCTIONS |= {"builtins.range": partial(_range, False), "prange": partial(_range, True)}


@known_as("builtins.len")
def length(t: Statements, value: Value) -> Value:
    if isinstance(value, Selection):
        return t.call("count_nonzero", value.mask)
    is_lazy = hasattr(value, "shape") and value.shape
    return t.pythons(value.shape[0] if is_lazy else t.sequence(value).count)


@known_as("builtins.enumerate")
def numbered(t: Statements, iterable: Value, start: Value = ZERO) -> Value:
    if isinstance(iterable, tuple) and t.integer(start) == ZERO:
        return tuple((t.literal(k), item) for k, item in enumerate(iterable))
    items, first = t.sequence(iterable), t.integer(start)
    return Sequence(items.count, lambda k: (t.pythons(t.fitted(first + k)), items.item(k)))


@known_as("builtins.zip")
def zipped(t: Statements, *iterables: Value) -> Value:
    if all(isinstance(each, tuple) for each in iterables):
        return tuple(zip(*iterables, strict=False))
    parts = list(map(t.sequence, iterables))
    count = reduce(lambda a, b: a if t.holds(b - a) else t.extreme(a, b, False), (each.count for each in parts))
    return Sequence(count, lambda k: tuple(each.item(k) for each in parts))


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


@known_as("builtins.list", "typed.List")
def to_list(t: Statements, iterable: Value = ()) -> Value:
    if isinstance(iterable, tuple):
        return t.new_list(iterable)
    items, result = t.sequence(iterable), t.new_list()
    t.resize(result, items.count)
    with t.each((items.count,)) as (k,):
        t.set_list_item(result, k, items.item(k))
    return result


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
    return t.routine(routines.contains, items, value)


@known_as("list.append")
def append(t: Statements, items: List, item: Value) -> None:
    t.append(items, item)


@known_as("list.extend")
def extend(t: Statements, items: List, others: Value) -> None:
    more, start = t.sequence(others), t.length(items)
    t.resize(items, t.fitted(start + more.count))
    with t.each((more.count,)) as (k,):
        t.set_list_item(items, start + k, more.item(k))


@known_as("list.pop")
def pop(t: Statements, items: List, index: Value = None) -> Value:
    count = t.length(items)
    position = t.position(affine(-1) if index is None else index, count, "a list")
    item = t.list_item(items, position)
    with t.each((count - 1 - position if index is not None else ZERO,), is_serial=True) as (k,):
        t.set_list_item(items, position + k, t.list_item(items, position + k + 1))
    t.resize(items, count - 1, may_grow=False)
    return item


@known_as("list.clear")
def clear(t: Statements, items: List) -> None:
    t.resize(items, ZERO)


@known_as("list.copy")
def copy(t: Statements, items: List | Listed) -> Value:
    return to_list(t, items)


@known_as("list.reverse")
def reverse(t: Statements, items: List) -> None:
    for column in t.columns_of(items):
        t.assign(column, t.call("flip", column))


@known_as("list.sort")
def sort(t: Statements, items: List) -> None:
    if items.has_tuples:
        t.decline("sorting tuples")
    t.call("ndarray.sort", t.columns_of(items)[0])


@known_as("builtins.sorted")
def in_order(t: Statements, iterable: Value) -> Value:
    sort(t, items := to_list(t, iterable))
    return items
