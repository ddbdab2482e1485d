"""A loop that `jit` compiles means what it does in Python and NumPy. These run on the interpreter."""

import dataclasses
import enum
import functools
import os
import textwrap

import loop_programs
import numpy as np
import pytest
from exact_support import compare, defined, mixed_program
from loop_support import interpreting
from support import quick

import clarray as ca

SEEDS = int(os.environ.get("CLARRAY_TEST_PROGRAMS", "400"))


@pytest.fixture(autouse=True)
def backwards():
    with interpreting("gpu"):
        yield


def looped(body, before="s = 0", after="s"):
    lines = f"{before}\nfor i in range(n):\n{textwrap.indent(body, '    ')}\nreturn {after}"
    return defined(f"import math, numpy as np\ndef program(a, m, n):\n{textwrap.indent(lines, '    ')}\n")


def arguments(dtype="f8", n=4):
    return np.array([3, 1, 4, 2], dtype), np.arange(16).reshape(4, 4).astype(dtype), n


COMPILED = [
    "s += a[i]", "s += a[i] * 0.5 + i", "s = max(s, a[i] - 3)", "s += (i > 0) + (i > 1)", "s = s * 31 % 1009 + i * n",
    "s = 0 <= i < 2", "s += math.sqrt(a[i]) + 2**-1 + i**3", "s = a[i] ** 3 + m[i].sum()", "m[i] += a; s = len(m[i])",
    "if a[i] > 9: s = a[i]", "s = sum(m[i, k] * k for k in range(i) if k != 1)", "a, m[i, 0] = a[::-1], i",
    "s = a[i].item() + bool(a[i]) + int(a[i] / 2) + a.size", "a[:] = (m.T.reshape(-1) * 2)[:4]",
    "a = np.sort(a); s = np.cumsum(a)[i].copy()",
    "s = 1j * a[i]", "s = a[i] * 1j", "s = 2j - (a[i] if i else 0.5)", "s = (1j if i else a[i] * 1j) == a[i]",
    "s = np.float32(s) + 1", "s = (a < 300).sum() + (1 << i)", "if a[i] == 4: return i, a[:i]", "assert n < 9, f'{n}'",
]  # fmt: skip
LEFT = [
    "s = a[~np.zeros(4, 'u8')[i]]", "s = a[: ~np.zeros(4, 'u8')[i]].sum()",
    "s = s * 2**40 + 7", "s += 1 << 61", "s = 10 ** (9 * i)", "s = 2 ** (1 - i)", "a[i] = 7; s = 1 / (i - 2)",
    "a[i] = 0; s = math.sqrt(1 - i)", "s = math.exp(400 * i)", "s = (1.0 - i) ** 0.5", "a[i + 1] = i", "s = 1 >> -i",
    "if i: s = t\nif i > 1: t = i", "a[i] = 9\nif i == 2: raise KeyError(f'{i}')", "s = int(a[i] * np.inf)",
    "s = np.int8(100 * i)", "k = np.zeros(2, 'u1'); k += a; s = k", "z = a * 1j; z.real[i] = 5; s = z",
    "f = m[:, 0].ravel(); f[i] = 99", "f = m[:, ::2].reshape(-1); f[i] = 99", "s = i.dtype", "s = max(a)",
    "k = np.ones(2, 'i1'); k[0] = a[i] * 60.0; s = k", "s = [i]; t = s; t += [2]", "s = a[True]",
    "f = lambda c=i: c; i = 7; s = f()", "s = 2**53 + i > 2.0**53", "s = (i > 2).real", "s = round(a[i] > 2)",
    "s = math.floor(np.int64(2**60 + i))", "s = math.ldexp(1.0, np.int64(i))", "s = math.trunc(np.float32(i))",
    "for s in range(a[i] > 2): pass", "for j, s in reversed(enumerate(a)): pass",
]  # fmt: skip


@pytest.mark.parametrize("body", COMPILED)
def test_what_is_compiled_keeps_its_types(body):
    for dtype, n in (("f8", 4), ("f4", 4), ("u1", 4), ("f4", 0)):
        assert not compare(looped(body), *arguments(dtype, n))


@pytest.mark.parametrize("body", LEFT)
def test_what_a_kernel_would_get_wrong_is_left_to_python(body):
    assert compare(looped(body), *arguments())


@pytest.mark.parametrize("n", [0, 2])
def test_names_that_only_the_loop_assigns(n):
    for after in ("i", "row"):
        assert not compare(looped("row = m[i] * 2", after=after), *arguments(n=n))


def test_a_float_that_no_turn_changes_keeps_its_digits():
    function = looped("if a[i] > 9: s = a[i]", before="s = 0.1")
    assert not compare(function, *arguments("f4"))


@pytest.mark.parametrize("n", [0, 1, 3])
def test_a_name_that_starts_as_none(n):
    function = looped("if last is not None: s += a[i] - last\nlast = a[i]", "s, last = 0, None", "s, last")
    assert not compare(function, *arguments(n=n))


def test_a_sum_into_an_array_of_no_dimensions():
    assert not compare(looped("s += a[i]", "s = t = np.zeros(())", "s, t"), *arguments())


def test_a_list_that_the_loop_picks_stays_the_same_object():
    compare(looped("if a[i] > 3: s = t", "s, t = [0, 0], [1, 2]", "s is t"), *arguments())


def test_numpys_results_share_memory_beside_clarrays():
    a, m, n = arguments()
    function = looped("s += a[i]; t = m * i; u = t[1:].T", after="s, t, u, np.shares_memory(t, u)")
    assert not compare(function, ca.asarray(a), m, n)


def test_finally_sees_the_turn_that_returned():
    def function(a):
        try:
            for i in range(len(a)):
                if a[i] > 3:
                    return
        finally:
            a[0] = i

    compare(function, arguments()[0])


def test_a_closure_sees_each_turn():
    assert compare(looped("s += 1; a[i] = peek()", before="s = 0\npeek = lambda: s"), *arguments())


def test_new_values_belong_to_the_library_that_they_came_from():
    body = "s += a[i]; t = m[i] * 2; u = np.sqrt(i); v = np.zeros(len(a)); w = np.array(a)"
    function = looped(body, after="s, t, u, v, w")
    a, m, n = arguments()
    assert not compare(function, ca.asarray(a), m, n)


def test_asarray_copies_the_other_librarys_array():
    a, m, n = arguments()
    function = looped("old = np.asarray(a); a[i] = 0; s += old[i]")
    assert not compare(function, a, m, n)
    assert compare(function, ca.asarray(a), m, n)
    assert compare(looped("ca.asarray(a)[i] = 0", before="import clarray as ca; s = 0"), a, m, n)


class Scheme(enum.Enum):
    EULER, VERLET = 1, 2


@dataclasses.dataclass
class Spring:
    x: np.ndarray
    stiffness: float = 2.0
    scheme: Scheme = Scheme.EULER
    log: object = None
    damping = 0.5

    @property
    def force(self):
        return -self.stiffness * self.x

    def pull(self, by):
        return self.force * by * self.damping

    def run(self, settings, scaled):
        for _ in range(settings["turns"]):
            if self.scheme is Scheme.EULER:
                self.x += scaled(self.pull(settings["dt"]))


@ca.njit
def by_numbas_rules(x):
    return x * 0.1


def test_objects_dictionaries_and_functions():
    spring, scaled = Spring(np.arange(3.0), log={1, 2}), functools.partial(lambda x, by: x * by, by=3)
    assert not compare(Spring.run, spring, {"turns": 4, "dt": 0.1}, scaled)

    def calls_njit(a):
        for x in a:
            last = by_numbas_rules(x)
        return last

    assert not compare(calls_njit, np.ones(3, "f4"))


def test_random_numbers_are_those_of_the_plain_function():
    def walk(x, rng):
        for i in range(len(x)):
            x += rng.normal(1, 2, len(x)) + rng.random(4, "f4") + rng.uniform(-1, 1) + rng.exponential(2)
            if rng.integers(2, 5) > 2:
                x[i] = rng.standard_normal()
        return rng.random(2)

    assert not compare(walk, ca.zeros(4), ca.random.default_rng(1))


def test_loops_under_try_and_with_and_with_else():
    def function(a):
        k, found = 0, -1
        try:
            with np.errstate(divide="ignore"):
                while a[k] < 5:
                    k += 1
                else:
                    found = k
        except IndexError:
            return "none", k
        return found

    assert not compare(function, np.array([1, 2, 7]))
    assert compare(function, np.array([1, 2, 3]))


@pytest.mark.parametrize("seed", quick(range(0, SEEDS, 20), 0, 20))
def test_generated_loops_on_numbers_of_all_types(seed):
    left = []
    for each in range(seed, seed + 20):
        text, values = mixed_program(each)
        print(text, values)
        left.append(compare(defined(text), *values))
    assert not all(left)


@pytest.mark.parametrize("seed", quick(range(20), *range(4)))
def test_generated_nests(seed):
    function, text = loop_programs.program(seed)
    if "for " in text:
        compare(function, *loop_programs.arguments(seed))
