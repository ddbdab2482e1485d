"""Lists, dictionaries, sets, heaps, None and recursion under `njit`, each against plain Python."""

import heapq

import numpy as np
import pytest
from loop_support import interpreting

import clarray as ca

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def first_above(v, limit):  # noqa: RET503
    for i in range(len(v)):
        if v[i] > limit:
            return i


@program
def values_that_may_be_none(v, k):
    best, last_row = None, None
    for i, x in enumerate(v):
        if best is None or x > best:
            best = x
        if k[i] == 2:
            last_row = v[i:]
    if last_row is not None:
        last_row += 1
    found, missing = first_above(v, 0.5), first_above(v, 9)
    return best, found, missing, -1 if missing is None else missing, found == 0, not missing, v[found], v.tolist()


@program
def integers_among_float_keys(v, k):
    counts = {0.5: 1}
    counts[k[0]] = 2
    return counts[k[0]], len(counts)


@program
def ranges_that_paths_choose(v, k):
    turns = range(3) if v[0] < 0.5 else range(9, 1, -2)
    return [i * i for i in turns], 5 in turns, len(turns), list(turns) if turns else [0]


@program
def methods_of_lists(v, k):
    items = list(range(8))
    items.insert(-2, items.pop(0))
    items.remove(3)
    del items[1]
    items[:3] = items[2::-1]
    items[1:2] = [7, 7, 7]
    items[::4] = items[1::4]
    del items[-2:]
    pairs = [(k[i], v[i]) for i in range(len(v))]
    return items + [1], items.index(7), items.count(7), sorted(pairs, reverse=True), pairs[0] <= pairs[1]  # noqa: RUF005


@program
def a_list_that_changes_under_its_loop(v, k):
    items, total = [1, 2, 3], 0
    for i, x in enumerate(items):
        if i < 3:
            items.append(x * 2)
    for x, y in zip(items, k):  # noqa: B905
        total += x * y + items.pop()
    return items, total


@program
def heaps(v, k):
    heap = [(0.5, -1)]
    for i, x in enumerate(v):
        heapq.heappush(heap, (x, i))
    least, plain = heapq.heappop(heap), list(k)
    heapq.heapify(plain)
    return least, heapq.heappushpop(heap, (0.7, 0)), heap, heapq.heapreplace(plain, 2), plain


@program
def dictionaries(v, k):
    counts, cells = {}, {(0, 0.0): 1}
    for i in range(60):
        key = i * i % 23 - k[i % len(k)]
        counts[key] = counts.get(key, 0) + 1
        if i % 7 == 0:
            del counts[key]
        elif (key % 2, -0.0) in cells:
            cells[key % 2, -0.0] += i
    cells.setdefault((1, v[0]), 4)
    return list(counts.items()), counts.pop(99, -1), counts.get(99), len(counts), sum(cells.values()), cells


@program
def sets(v, k):
    sums = {0}
    for x in k[:4]:
        wider = set(sums)
        for total in sums:
            wider.add(total + 3 * x)
        sums = wider
    sums.discard(0)
    return sums, sums.intersection(k), sorted(sums.union({1, 2}).difference({x % 2 for x in k}))


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def quicksort(a, low, high):
    if low >= high:
        return
    at = low
    for j in range(low, high):
        if a[j] < a[high]:
            a[at], a[j] = a[j], a[at]
            at += 1
    a[at], a[high] = a[high], a[at]
    quicksort(a, low, at - 1)
    quicksort(a, at + 1, high)


def queens(columns, row=0):
    if row == len(columns):
        return 1
    total = 0
    for column in range(len(columns)):
        for other in range(row):
            if abs(columns[other] - column) in (0, row - other):
                break
        else:
            columns[row] = column
            total += queens(columns, row=row + 1)
    return total


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))


def reaches(edges, seen, node, goal):
    seen.append(node)
    for other in edges[node : node + 2]:
        if other == goal or (other not in seen and reaches(edges, seen, other, goal)):
            return True
    return False


def halves(a):
    return a[0] if len(a) == 1 else halves(a[len(a) // 2 :])


@program
def recursion(v, k):
    quicksort(v, 0, len(v) - 1)
    seen = [-1]
    return (
        fibonacci(7),
        v.tolist(),
        queens(np.zeros(5, np.int64)),
        ackermann(2, 2),
        reaches(k, seen, 4, 9),
        seen,
        halves(v),
    )


def deep(n, step=1):
    return 0 if n <= 0 else n + deep(n - step)


def first_only(a):
    if len(a) > 1 and (len(a) > 2 or first_only(a[:1]) > 0):
        return 1.0
    return a[0]


@program
def deep_recursion(v, k):
    return deep(100 + k[0]), first_only(v[:1])


@program
def whole_lists(v, k):
    items = [x for x in k]  # noqa: C416
    alias, before = items, items.copy()
    items *= 2
    pairs = [(x % 2, -x) for x in k]
    return len(alias), alias is items, before is items, before == items, 2 * before == items, max(pairs), min(pairs)


def arguments():
    rng = np.random.default_rng(0)
    return rng.random(7), rng.integers(0, 4, 7)


@pytest.mark.parametrize("function", PROGRAMS)
def test_containers(function):
    with interpreting("gpu"):
        assert (compiled := ca.njit(function))(*arguments()) == function(*arguments())
    assert "_in_python" not in vars(compiled.compiled)


@pytest.mark.thorough
@pytest.mark.parametrize("function", [values_that_may_be_none, heaps, dictionaries, recursion, deep_recursion])
def test_containers_on_the_device(function):
    assert ca.njit(function)(*arguments()) == function(*arguments())


def copied(items, same, pairs):
    part, array = items[:], np.asarray(items)
    part[0] = array[1] = 9
    same[2] = 7
    return part, items * 2, items + same, items == part, bool(same[:1]), items is same, items


def swapped(items, same, pairs):
    pairs[0], pairs[1] = pairs[1], pairs[0]
    return sum([k for k, _ in pairs]) & 1, (1, 0.5) in pairs, max(pairs), pairs[1:]


def lengthened(items, same, pairs):
    items += [4]
    return len(same)


@pytest.mark.parametrize("function", [copied, swapped, lengthened])
def test_lists_that_are_passed_in_stay_lists(function, interpreted):
    plain, given = ((items, items, [(1, 2.5), (2, 0.5)]) for items in ([0, 2, 3], [0, 2, 3]))
    assert repr((ca.njit(function)(*given), given)) == repr((function(*plain), plain))


def test_numbas_typed_containers_convert_their_items(interpreted):
    numba = pytest.importorskip("numba")
    from numba.typed import Dict, List

    @ca.njit
    def typed(x):
        items, table = List.empty_list(numba.int8), Dict.empty(numba.int64, value_type=numba.float32)
        items.append(300)
        table[1] = x
        return items, table, numba.get_num_threads() > 0

    assert typed(0.1) == ([44], {1: float(np.float32(0.1))}, True)


def merge_sort(a):
    return a if len(a) < 2 else np.sort(np.concatenate((merge_sort(a[:1]), merge_sort(a[1:]))))


def endless(a):
    return endless(a)


@pytest.mark.parametrize(
    ("function", "kind", "text"),
    [
        (lambda v: {1: 2}[len(v)], KeyError, "not in the dictionary"),
        (lambda v: first_above(v, 9) + 1, TypeError, "it is None"),
        (lambda v: heapq.heappop(list(v[:0])), IndexError, "empty"),
        (lambda v: list(v).index(5), ValueError, "not in the list"),
        (lambda v: {len(v): 1, 2.5: 3}, TypeError, "first key is an integer"),
        (endless, ca.UnsupportedError, "this kind of recursion"),
        (merge_sort, ca.UnsupportedError, r"(?s)recursion that needs a 1-d array.*Instead"),
    ],
)
def test_errors(function, kind, text, interpreted):
    with pytest.raises(kind, match=text):
        ca.njit(function)(np.ones(3))
