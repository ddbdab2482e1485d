"""The methods of lists, `heapq`, and the stacks of a function that calls itself."""

from typing import Any

from clarray.ops.loops.frontend.frames import UnboundError
from clarray.ops.loops.frontend.library.table import FUNCTIONS, declared_items, inlined_as, known_as
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import NUMBERS, List, Value, View, describe
from clarray.ops.loops.operands import FALSE, ONE, ZERO, affine

_DEEPEST = 10**7  # calls that wait for a result, which is far more than Python or Numba has room for


@known_as("builtins.list", "typed.List", "list.copy")
def to_list(t: Statements, iterable: Value = ()) -> List:
    if isinstance(iterable, tuple):
        return t.new_list(iterable)
    extend(t, result := t.new_list(), iterable)
    return result


@known_as("typed.List.empty_list")
def empty_list(t: Statements, item_type: Value, allocated: Value = None) -> List:
    return t.new_list(declared=declared_items(item_type))


@known_as("list.append")
def append(t: Statements, items: List, item: Value) -> None:
    t.append(items, item)


@known_as("list.extend")
def extend(t: Statements, items: List, others: Value) -> None:
    if isinstance(others, tuple):
        for item in others:
            t.append(items, item)
        return
    more, start = t.sequence(others), t.length(items)
    t.resize(items, start + t.moderate(more.count))
    with t.each((more.count,)) as (k,):
        t.set_list_item(items, start + k, more.item(k))


@known_as("list.pop")
def pop(t: Statements, items: List, index: Value = None) -> Value:
    count = t.length(items)
    if index is None:
        t.require(count - 1, IndexError, "pop from empty list")
    position = count - 1 if index is None else t.position(index, count, "a list")
    item = t.list_item(items, position)
    if index is not None:
        with t.each((count - 1 - position,), is_serial=True) as (k,):
            t.set_list_item(items, position + k, t.list_item(items, position + k + 1))
    t.resize(items, count - 1, may_grow=False)
    return item


@known_as("list.clear")
def clear(t: Statements, items: List) -> None:
    t.resize(items, ZERO)


@known_as("list.reverse")
def turn_round(t: Statements, items: List) -> None:
    for column in t.columns_of(items):
        t.assign(column, t.call("flip", column))


@known_as("list.sort")
def sort(t: Statements, items: List, *, reverse: Value = FALSE) -> None:
    if items.has_tuples:
        t.routine(_heap_sort, items)
    else:
        t.call("ndarray.sort", t.columns_of(items)[0])
    with t.only_if(t.is_true(reverse)):
        turn_round(t, items)


@known_as("builtins.sorted")
def in_order(t: Statements, iterable: Value, *, reverse: Value = FALSE) -> List:
    sort(t, items := to_list(t, iterable), reverse=reverse)
    return items


@known_as("list.__setitem__")
def set_slice(t: Statements, items: List, key: slice, others: Value) -> None:
    """With None for the new items, the slice is deleted."""
    new = t.list_slice(items, slice(ZERO, ZERO)) if others is None else to_list(t, others)
    start, step, count = t.sliced(key, t.length(items))
    if step == ONE:
        t.routine(_splice, items, start, count, new)
        return
    t.require_equal(t.length(new), count, "a sequence of size {} cannot be assigned to an extended slice of size {}")
    with t.each((count,)) as (k,):
        t.set_list_item(items, start + t.times(k, step), t.list_item(new, k))


def _splice(items: Any, start: int, count: int, new: Any) -> None:
    if len(new) == count:
        for k in range(count):
            items[start + k] = new[k]
        return
    new.extend(items[start + count :])
    while len(items) > start:
        items.pop()
    items.extend(new)


@inlined_as("list.insert")
def insert(items: Any, index: int, item: Any) -> None:
    count = len(items)
    at = min(index, count) if index >= 0 else max(index + count, 0)
    items.append(item)
    for k in range(count, at, -1):
        items[k] = items[k - 1]
    items[at] = item


@inlined_as("list.index")
def index_of(items: Any, value: Any) -> int:
    for k in range(len(items)):
        if items[k] == value:
            return k
    raise ValueError("the value is not in the list")


@inlined_as("list.__eq__")
def are_equal(items: Any, others: Any) -> bool:
    count = 0
    while count < min(len(items), len(others)) and items[count] == others[count]:
        count += 1
    return count == len(items) == len(others)


@inlined_as("list.__mul__")
def repeated(items: Any, times: int) -> Any:
    return [item for _ in range(times) for item in items]


@inlined_as("list.remove")
def remove(items: Any, value: Any) -> None:
    items.pop(index_of(items, value))


@inlined_as("list.count")
def count_of(items: Any, value: Any) -> int:
    total = 0
    for item in items:
        total += item == value
    return total


def _rise(heap: Any, top: int, at: int, item: Any) -> None:
    while at > top and item < heap[(at - 1) >> 1]:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = item


def _sink(heap: Any, top: int, item: Any) -> None:
    """To the bottom and then back up, which takes fewer comparisons and gives the list that `heapq` does."""
    at, count = top, len(heap)
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and not heap[child] < heap[child + 1]
        heap[at] = heap[child]
        at = child
    _rise(heap, top, at, item)


@inlined_as("heapq.heappush")
def heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1, item)


@inlined_as("heapq.heapreplace")
def heapreplace(heap: Any, item: Any) -> Any:
    if len(heap) == 0:
        raise IndexError("the heap is empty")
    least = heap[0]
    _sink(heap, 0, item)
    return least


@inlined_as("heapq.heappop")
def heappop(heap: Any) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if len(heap) else last


@inlined_as("heapq.heappushpop")
def heappushpop(heap: Any, item: Any) -> Any:
    return heapreplace(heap, item) if len(heap) and heap[0] < item else item


@inlined_as("heapq.heapify")
def heapify(heap: Any) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, top, heap[top])


def _heap_sort(items: Any) -> None:
    heap = items.copy()
    heapify(heap)
    for k in range(len(items)):
        items[k] = heappop(heap)


@known_as("stack.grow")
def grow(t: Statements, depth: Value, *stacks: List) -> Value:
    """Gives the depth for which they then have room."""
    t.require(affine(_DEEPEST) - t.integer(depth), RecursionError, "maximum recursion depth exceeded")
    room = t.moderate(t.fitted(t.integer(depth) * 2 + 32))
    for stack in stacks:
        t.resize(stack, room)
    return room


@known_as("stack.put")
def save(t: Statements, stack: List, depth: Value, *values: Value) -> None:
    for value in (each for each in values if not isinstance(each, NUMBERS)):
        t.refuse(
            f"recursion that needs {describe(value)} of its own after a call,",
            "pass the same arrays to each call, with numbers that say which part to work on",
        )
    t.set_list_item(stack, t.integer(depth), values)


@known_as("stack.get")
def saved(t: Statements, stack: List, depth: Value) -> Value:
    if not stack.has_tuples:  # no trial has yet reached a call that saves
        raise UnboundError(f"the function never calls itself and returns, in {t.place}")
    return t.list_item(stack, t.integer(depth))


@known_as("stack.part")
def part(t: Statements, owner: Value, key: Value) -> Value:
    """Each turn takes it anew. Python takes it once, which for a copy is the same only if nothing changes."""
    result = t.item(owner, key)
    if not isinstance(result, View | tuple) or not isinstance(owner, View | tuple):
        t.freeze((owner, key), "a change to what a loop with a recursive call goes over a copy of")
    return result


@known_as("stack.reversed")
def backwards(t: Statements, items: Value) -> Value:
    """Each turn counts from the end anew."""
    if isinstance(items, List):
        t.freeze(items.length, "a change to the length of a list that a loop with a recursive call goes back over")
    return t.call("builtins.reversed", items)


FUNCTIONS["stack.nth"] = lambda t, items, position: t.sequence(items).item(t.integer(position))
