"""Corners of Python and NumPy, which `njit` and `jit` must both get right, in a kernel or else outside one."""

import dataclasses
import textwrap

import numpy as np
import pytest
from exact_support import assert_alike, compare, defined
from loop_support import interpreting

import clarray as ca

IN_A_KERNEL = [
    "s = 0.0\nfor x in (a + 1, a * 2): a[0] = 50; s += x[0]",
    "total = (a + 1).sum; a[0] = 50; s = total()",
    "s = a[::2].ravel(); s[0] = 9",
    "s = m[:, :1].ravel(); s[0] = 9",
    "s = m[1:].ravel(); s[0] = 9",
    "s = np.clip(a, None, None); s[0] = 9",
    "s = np.float64(a); s[0] = 9",
    "x = [0, 1, 2]; s = m[x[1:]], x[1:]",
    "a.partition(2); s = a[2]; a.sort()",
    "s = np.round(a[0] * 1e7, -5) == 3e7, np.round(a * 7, -1), np.round(a / 7, n)",
    "s = np.isclose(u, u[::-1], atol=10.0), np.average(u, weights=u), np.polyval(u[1:3], n)",
    "s = np.clip(u, 1, 254), np.clip(a.astype(np.float32), 0.0, 2.0), np.clip(u, 0.5, 9)",
    "a[a > 2] = 7, 8; s = a[a > 2] * (2, 3)",
    "s = m[m > 2].sum(keepdims=True), np.take(a, u > 3), np.array([[], []]), np.array_equal(a, u)",
    "s = np.copysign(1.0, (-0.0 * a[0]) ** 0.5), (a[1] * np.inf) ** 0.5",
    "s = [1, 2] == (1, 2), 4.0 in m",
    "x = [0]; x.append(np.uint64(2**60 + 1)); s = int(x[1]) % 8",
    "x = None if n > 1 else 2.0; s = isinstance(x, float), isinstance(list(a), list), isinstance(a[0], np.number)",
    "s = isinstance(np.float32(1), float), isinstance(n > 1, int), isinstance(u[0], (int, np.ndarray))",
    "x = [1, 2]; s = x[:]; s[0] = 7; s = s, x",
    "pairs = zip(a, a); s = 0.0\nfor x, y in pairs: s += x * y",
    "s = m.flat[2:5]; s[0] = 99; m.flat[::5] += 1; x = a.flat[:2]; a[0] = 7; s = s, x",
    "s = sum(x * x for x in a), max(x for x in a if x < 4), sorted(-x for x in a)",
    "s = any(a[i] > 3 for i in range(99)), all(a[i] > 0 for i in range(99)), all(x for x in a), any(x for x in a[:0])",
    "x, y = (2 * v for v in a[:2]); s = [x]; s.extend(v + y for v in a)",
    "s = {x / 2 for x in a}; s = sorted(s)",
    "d = {1: 5, 2: 6}; s = 2.0 in d, 2.5 in d, np.nan in d, 1j in d, d.get(1.5, 0), d[a[5]], d.pop(0.5, 3), list(d)",
    "d = {}\nfor i in range(n):\n    if (i / 2, 1) not in d: d[i, 1] = i\ns = list(d)",
    "d = {u[0], u[1]}; d.discard(456); s = -56 in d, 3 in d, len(d), -0.0 in {0.0}",
    "d = {1: 5, 2: 6}\nfor k, v in d.items(): d[k] = v + 1\nfor k in d: d[9] = 0; break\ns = list(d.items())",
]
OUTSIDE = [
    "m.T.flat[1:3] += 50; s = 0",
    "x = m.flat if n > 1 else a.flat; s = x[:3]; s[0] = 9",
    "g = (x for x in a); a[0] = 50; s = sum(g), sum(g)",
    "s = 0.0\nfor x in (a[i] for i in range(3)): a[1] = 50; s += x",
    "s = [1]; s.extend(2 * s[-1] for _ in range(n))",
    "s = [1, 2]; x = s if n > 1 else [3, 4]; x[0] = 5",
    "s = [1, 2]; x = [3] if n < 1 else s; x += [5]",
    "s = [1, 2]; x, y = s, 1; x[0] = 5",
    "s = [[0, 0], [0, 0]]\nfor row in s: row.append(1)",
    "s = m[:, ::2].reshape(6); s[0] = 99",
    "pairs = zip(a, a); s = 0.0\nfor x, y in pairs: s += x\nfor x, y in pairs: s += y",
    "d = {1: 1}; keys = d.keys(); d[2] = 2; s = len(keys)",
    "s = m.reshape(3, 2, 2)[:, [0, 1], ..., [0, 1]]",
    "s = np.linspace(-3, 1, 4, dtype=np.int64)",
    "s = np.arange(0, 3, 0.5, dtype=np.int64)",
]
ONLY_JIT = [
    "s = np.clip(n, a.astype(np.float32), 9)",
    "s = a[a > 2] * (1, 2, 3, 4, 5, 6)",
    "s = np.array([a, a[:1]])",
    "s = np.arange(a[0] * np.nan)",
]


def program(body):
    lines = textwrap.indent(body, " " * 8)
    return defined(f"import numpy as np\ndef program(a, m, u, n):\n    for _ in range(n - 2):\n{lines}\n    return s\n")


def arguments():
    return np.array([3, -1, 4, 1.5, -0.5, 2]), np.arange(12.0).reshape(3, 4), np.uint8([200, 3, 0, 255, 7, 100]), 3


def as_pythons(value):
    if isinstance(value, tuple | list):
        return type(value)(map(as_pythons, value))
    return value.item() if isinstance(value, np.generic) else value


@pytest.fixture(autouse=True)
def backwards():
    with interpreting("gpu"):
        yield


@pytest.mark.parametrize("body", IN_A_KERNEL + OUTSIDE)
def test_under_njit(body):
    lines = textwrap.indent(f"for _ in range(1): pass\n{body}\nreturn s", "    ")
    plain = defined(f"import numpy as np\ndef program(a, m, u, n):\n{lines}\n")
    compiled, given, expected = ca.njit(plain), arguments(), arguments()
    assert_alike((compiled(*given), given), (as_pythons(plain(*expected)), expected))
    assert ("_in_python" in vars(compiled.compiled)) == (body in OUTSIDE)


@pytest.mark.parametrize("body", IN_A_KERNEL + OUTSIDE + ONLY_JIT)
def test_under_jit(body):
    compare(program(body), *arguments())


@pytest.mark.parametrize(
    "loop", ["k in d: d[k + 9] = 1", "k, v in d.items(): del d[k]", "i, k in enumerate(s): s.add(7)"]
)
def test_a_loop_must_not_resize_the_dictionary_or_set_that_it_goes_over(loop):
    plain = defined(f"def program(n):\n    d, s = {{n: 1}}, {{n}}\n    for {loop}\n")
    with pytest.raises(RuntimeError, match="changed size during iteration"):
        ca.njit(plain)(3)


@pytest.mark.parametrize(
    ("body", "is_one_kernel"),
    [
        ("s = x[0] + x[1], x[0] * 2, x[0] == x[1], len(x[1:]), np.array(x).sum(), 1 if x else 0", True),
        ("s = x[0][:]\nfor row in x[:2]: row[0] += x[1][1]", True),
        ("x[0], x[1] = x[1], x[0]\nfor i in range(2): x[i][0] += i\ns = 0", False),
        ("s = x[0]\nfor i in range(2): x[i][0] += 1; s[0] *= 2\nx.sort()", False),
        ("s = x + x, [3, 2] in x", False),
        ("y = np.asarray(x); y[0] = y[1]; s = (y + y).sum(), isinstance(x, list)", True),
        ("s = x", False),
    ],
)
@pytest.mark.parametrize("repeats", [1, 2])
def test_a_list_of_lists_is_no_array(body, is_one_kernel, repeats):
    plain = defined(f"import numpy as np\ndef program(x):\n{textwrap.indent(body, '    ')}\n    return s\n")
    compiled, outcomes = ca.njit(plain), []
    for function in (compiled, plain):
        rows = [[4, 3], [1, 2]] * repeats
        outcomes.append((function(given := list(rows)), given, rows))
    assert outcomes[0] == outcomes[1]
    assert repeats > 1 or ("_in_python" not in vars(compiled.compiled)) == is_one_kernel


@dataclasses.dataclass
class Counter:
    counts: np.ndarray

    def update(self):
        self.counts[0] += 1
        return 1.0


def test_an_expression_is_computed_before_a_method_changes_what_it_reads():
    def function(counter):
        for _ in range(2):
            result = counter.counts * 2 + counter.update()
        return result

    assert not compare(function, Counter(np.zeros(2)))


def over_a_copy(items, depth):
    total = 0
    for x in items[:]:
        items.remove(x)
        total = 3 * total + x + (depth and over_a_copy(items, depth - 1))
        items.append(x)
    return total


def over_a_selection(items, is_free, depth):
    total = 0
    for x in items[is_free]:
        is_free[x] = False
        total += x + (depth and over_a_selection(items, is_free, depth - 1))
    return total


def backwards_while_it_grows(items, depth):
    total = 0
    for x in reversed(items):
        items.extend([depth] * (len(items) < 6))
        total = 3 * total + x + (depth and backwards_while_it_grows(items, depth - 1))
    return total


@pytest.mark.parametrize(
    "function",
    [
        lambda n: over_a_copy(list(range(n)), 2),
        lambda n: over_a_selection(np.arange(n), np.ones(n, np.bool_), 2),
        lambda n: backwards_while_it_grows(list(range(n)), 2),
    ],
)
def test_a_loop_with_a_recursive_call_takes_what_it_goes_over_once(function):
    assert ca.njit(function)(3) == function(3)
