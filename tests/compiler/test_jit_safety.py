"""`jit` gives what the plain function gives, whatever that reads, writes and calls."""

import dataclasses
import enum
import functools
import logging
import math
import os
import sys
import sysconfig
import threading
import time
import types
import warnings
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jit_support
import numpy as np
import pytest
import scipy.special
import scipy.stats
from support import assert_same, quick

import clarray as ca

pytestmark = pytest.mark.filterwarnings("error")

SEEDS = int(os.environ.get("CLARRAY_TEST_PROGRAMS", "30"))


@pytest.fixture
def replays(monkeypatch):
    return jit_support.counted(monkeypatch, "clarray.backends.runtime.replay")


def exactly(value):
    """A copy that compares equal only if types and the signs of zeros agree too."""
    if type(value) in (list, tuple, dict):
        return type(value), [exactly(each) for each in (value.items() if type(value) is dict else value)]
    if isinstance(value, ca.Array | np.ndarray):
        return type(value), str(value.dtype), np.asarray(value).tobytes()
    return exactly(vars(value)) if dataclasses.is_dataclass(value) else (type(value), repr(value))


def history(statements, lines, decorate):
    """All that can be seen after each line of a program, and the warnings."""
    scope, seen = {"__name__": __name__}, []
    exec(jit_support.program(statements), scope)
    scope.update(f=decorate(scope["f"]), x=ca.arange(4.0), items=[1.0], result=None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        for line in lines:
            try:
                exec(line, scope)
            except (ArithmeticError, KeyError, ValueError) as error:
                scope["result"] = repr(error)
            seen.append((line, exactly([scope["result"], scope["x"], scope["items"], scope["look"]()])))
    return seen, [str(each.message) for each in caught]


def compare(statements, lines, capsys):
    (expected, _), printed = history(statements, lines, lambda f: f), capsys.readouterr().out
    got, messages = history(statements, lines, ca.jit)
    assert got == expected, statements
    assert capsys.readouterr().out == printed
    assert len(messages) <= 1
    return messages


@pytest.mark.parametrize("statement", quick(jit_support.PURE, *jit_support.PURE[::3]))
def test_each_pure_statement_replays_and_is_never_stale(statement, replays, capsys):
    lines = ["result = f(x, 1.5, 1, items)"] * 3 + list(jit_support.random_calls(0))
    assert not compare([statement], lines, capsys)
    assert replays


@pytest.mark.parametrize("statement", quick(jit_support.IMPURE, *jit_support.IMPURE[::3]))
def test_each_effect_happens_at_every_call(statement, capsys):
    compare([statement], list(jit_support.random_calls(1)), capsys)


@pytest.mark.parametrize("seed", quick(range(SEEDS), *range(3)))
def test_generated_functions_equal_the_plain_ones(seed, capsys):
    statements = jit_support.random_statements(seed, impure=seed % 3)
    messages = compare(statements, list(jit_support.random_calls(seed)), capsys)
    assert seed % 3 or not messages


def imports_a_clock(x):
    from time import perf_counter_ns

    return x + perf_counter_ns()


LOGGER, FILE, NOISE = logging.getLogger(__name__), Path(__file__), np.frompyfunc(lambda _: time.time(), 1, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + time.time(),
        imports_a_clock,
        lambda x: x + scipy.stats.norm.rvs(),
        lambda x: x + np.random.rand(),
        lambda x: x + np.random.default_rng().random(),
        lambda x: x + ca.random.default_rng().random(),
        lambda x, xp=np: x + xp.random.rand(),
        lambda x: x + getattr(np, "rand" + "om").rand(),
        lambda x: x + len(os.environ.get("HOME", "")),
        lambda x: x + len(FILE.read_text()),
        lambda x: x + NOISE(0),
        lambda x: x + threading.get_ident(),
        lambda x: x + id(x),
        lambda x: x + eval("1"),
        lambda x: LOGGER.debug("step") or x,
        lambda x: np.zeros(1).tofile(os.devnull) or x,
        lambda x: ca.config(rewrites=None) and x,
        functools.wraps(np.sin)(lambda x: x + time.time()),
    ],
)
def test_what_is_not_known_to_be_safe_runs_plain(function, replays):
    jitted = ca.jit(function)
    with pytest.warns(UserWarning, match=r"runs without jit.*line \d+ of .*test_jit_safety") as seen:
        for _ in range(3):
            jitted(ca.zeros(4))
    assert (len(seen), replays) == (1, [])


def test_installed_code_is_read_like_any_other(monkeypatch, replays):
    module = types.ModuleType("installed_model")
    module.__file__ = str(Path(sysconfig.get_path("purelib"), "installed_model.py"))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(compile("RATE = 2.0\ndef scaled(x):\n    return x * RATE", module.__file__, "exec"), vars(module))
    jitted = ca.jit(lambda x: module.scaled(x))
    for module.RATE in (2.0, 2.0, 5.0, 5.0):
        assert_same(jitted(ca.arange(4.0)), np.arange(4.0) * module.RATE)
    assert len(replays) == 2


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float
    folder: Path = Path("results")
    shift: float = dataclasses.field(default=0.0, compare=False)


class Bounds(namedtuple("Bounds", "low high")):
    @property
    def width(self):
        return (self.high - self.low) * SCALE


class Layer:
    def __init__(self):
        self.weights, self.log = ca.asarray(np.random.default_rng(0).random(4)), LOGGER

    def __repr__(self):
        return f"{self.__class__.__name__}({self.weights.shape})"

    @functools.cached_property
    def doubled(self):
        return 2 * self.weights

    def forward(self, x):
        return x * self.doubled

    def save(self, path):
        ca.save(path, self.weights)


@ca.vectorize
def halved(x):
    return x * SCALE / 2


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def with_error_state(x, t):
    with np.errstate(divide="ignore"):
        return x * np.minimum(np.float64(1) / (t - t), 2)


def imports_a_function(x, t):
    from scipy.special import gamma

    return x * t * gamma(3)


def with_a_handler(x, t):
    try:
        return x * (1 / t)
    except ZeroDivisionError:
        return x


class Scheme(enum.Enum):
    EULER, VERLET = 1, 2


SCALE, LAYER = 2.0, Layer()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, t: np.maximum(x, t) + np.where(x > 1, t, x) * np.pi,
        lambda x, t: x * np.exp(-t) * math.sqrt(2) * scipy.special.gamma(3) * np.finfo(x.dtype).eps,
        lambda x, t: x.__array_namespace__().abs(x) * t,
        lambda x, t: x * LAYER.forward(x) * t,
        lambda x, t: halved(x) * t,
        logged(lambda x, t: x * t),
        lambda x, t: x * t * scipy.special.factorial(3) * np.polynomial.legendre.leggauss(4)[1],
        imports_a_function,
        with_error_state,
        with_a_handler,
        lambda x, t: x if t in (None, "auto") else x * t,
        lambda x, t: x[np.s_[:]] * t * Scheme(2).value if Scheme.EULER in Scheme else x,
    ],
)
@pytest.mark.parametrize("kind", quick([float, np.float64], float))
def test_ordinary_functions_replay_as_their_numbers_change(function, kind, replays):
    jitted = ca.jit(function)
    for t in map(kind, range(1, 6)):
        assert_same(jitted(ca.arange(4.0), t), ca.asnumpy(function(ca.arange(4.0), t)))
    assert len(replays) >= 3


@pytest.mark.thorough
def test_numpy_scalars_keep_their_type_and_precision():
    def f(x, s):
        return x * s, s * 2, s + np.int8(1), f"{s!s}", np.all(s == [3, 3])

    jitted, x = ca.jit(f), ca.ones(4, "f4")
    for s in (np.float64(0.1), np.float64(0.2), 0.1, np.float32(0.1), np.int8(3), np.int8(4)):
        assert exactly(jitted(x, s)) == exactly(f(x, s))


def test_a_number_is_real_where_an_error_from_a_stand_in_would_be_caught():
    def f(x, s):
        try:
            return x * s[()]
        except KeyError:
            raise
        except:  # noqa: E722
            return x

    assert_same(ca.jit(f)(ca.arange(4.0), np.float64(2)), np.arange(4.0) * 2)


def test_long_arithmetic_on_numbers_replays(replays):
    def f(x, s):
        for _ in range(2000):
            s = s * s - s
        return x * s

    jitted = ca.jit(f)
    for s in (0.25, 0.5):
        assert_same(jitted(ca.arange(4.0), s), f(np.arange(4.0), s))
    assert replays


def test_parameters_that_compare_equal_are_still_told_apart(replays, monkeypatch):
    def f(x, settings, bounds):
        return x * (math.copysign(1, settings.rate) + settings.shift + bounds.width)

    for static in ((), ("settings", "bounds")):
        jitted = ca.jit(f, static_argnames=static)
        for rate, shift, scale in ((0.0, 0.0, 2.0), (-0.0, 0.0, 2.0), (0.0, 1.0, 2.0), (0.0, 1.0, 3.0)) * 2:
            monkeypatch.setitem(globals(), "SCALE", scale)
            for _ in range(2):
                given = Settings(rate, shift=shift), Bounds(1.0, 2.0)
                assert_same(jitted(ca.arange(4.0), *given), f(np.arange(4.0), *given))
    assert len(replays) >= 16


def test_arguments_that_live_for_one_call_are_not_confused():
    words, days = np.array(["up", "no", "up"]), np.arange("2020-01-01", "2020-01-04", dtype="M8[D]")
    start = days[0]
    cases = [
        (lambda x, word: x + (word == "up"), lambda k: words[k]),
        (lambda x, day: x + (day - start).astype(int), lambda k: days[k]),
        (lambda x, info: x + info.max, lambda k: np.iinfo("bhi"[k])),
    ]
    for function, argument in cases:
        jitted, x = ca.jit(function), ca.arange(4.0)
        got = [jitted(x, argument(k)) for k in range(3)]
        assert_same(got, [function(np.arange(4.0), argument(k)) for k in range(3)])


def test_an_outside_object_is_told_from_its_equal(replays):
    default = Settings(1.0)
    for order in ([default, Settings(1.0)], [Settings(1.0), default]):
        jitted = ca.jit(lambda x, settings: x * (2.0 if settings is default else 3.0))
        for settings in order * 2:
            assert_same(jitted(ca.arange(4.0), settings), np.arange(4.0) * (2 if settings is default else 3))
    assert len(replays) == 4


def converts(u):
    u = np.asarray(u, dtype=float)
    u += 1


@pytest.mark.parametrize(
    "function",
    [converts, lambda u: u * 2 if isinstance(u, np.ndarray) else 0, lambda u: u[1:], lambda u: u * float(u[0])],
)
def test_numpy_arrays_stay_numpys_at_every_plain_call(function):
    def outcomes(function):
        host = np.arange(4.0)
        results = [function(host) for _ in range(3)]
        host += 10
        return exactly([results, host])

    with pytest.warns(UserWarning, match="runs without jit"):
        assert outcomes(ca.jit(function)) == outcomes(function)


def test_handing_an_array_to_numpy_counts_as_reading_it():
    with pytest.warns(UserWarning, match="reads an array's values"):
        ca.jit(lambda x: x * np.asarray(x)[1])(ca.arange(4.0))


def test_an_array_of_indices_replays_and_is_still_checked(replays):
    jitted, x = ca.jit(lambda x, index: x[index]), ca.arange(4.0)
    for index in ([3, 0], [1, 3]):
        assert_same(jitted(x, ca.asarray(index)), np.array(index, float))
    assert len(replays) == 1
    with pytest.raises(IndexError, match="out of bounds"):
        jitted(x, ca.asarray([1, 4]))


def test_a_sum_stored_among_integers_replays_and_is_still_checked(replays):
    @ca.jit
    def f(x):
        counts = ca.zeros(2, "i4")
        counts[0] = x.sum()
        return counts

    for k in (1, 2):
        assert_same(f(ca.asarray(np.full(4, k, float))), np.array([4 * k, 0], "i4"))
    assert len(replays) == 1
    with pytest.raises(ValueError, match="NaN"):
        f(ca.asarray(np.full(4, np.nan)))


def test_a_stored_view_of_a_numpy_argument_shares_its_memory():
    host, kept = np.arange(6.0).reshape(2, 3), []
    with pytest.warns(UserWarning, match="runs without jit"):
        ca.jit(lambda u: kept.append(u.T[::-1, 1]))(host)
    host += 1
    assert exactly(kept) == exactly([host.T[::-1, 1]])


def test_a_cache_keeps_real_numbers():
    doubled = functools.cache(lambda s: 2 * s)
    jitted = ca.jit(lambda x, s: x * doubled(s))
    for s in (1.0, 1.0, 1.0, 2.0, 2.0):
        assert_same(jitted(ca.arange(4.0), s), np.arange(4.0) * 2 * s)
        assert type(doubled(s)) is float


def test_a_numpy_scalar_can_be_indexed():
    jitted = ca.jit(lambda x, s: x * np.sqrt(s)[..., None] * (not np.iterable(np.sqrt(s))))
    for s in (4.0, 9.0):
        assert_same(jitted(ca.arange(4.0), s), np.arange(4.0) * np.sqrt(s))


@pytest.mark.thorough
def test_a_replay_repeats_the_range_check_of_a_reordered_product(replays):
    def operands(small, large):
        shapes = ((128, 128), small), ((128, 128), large), (128, large)
        return [np.full(shape, value, "f4") for shape, value in shapes]

    jitted = ca.jit(lambda a, b, v: a @ b @ v)
    a, b, v = map(ca.asarray, operands(1, 1))
    product = a @ b @ v
    assert "range check" in str(ca.explain(product))
    for scales in ((1, 1), (2.0**-100, 2.0**100), (2, 2)):
        a, b, v = operands(*scales)
        assert_same(jitted(*map(ca.asarray, (a, b, v))), a @ b @ v)
    assert len(replays) == 2


def test_a_returned_container_is_the_callers_own(replays):
    @ca.jit
    def step(state):
        state["x"] += state["dt"]
        return state

    state = {"x": ca.zeros(4), "dt": 0.5}
    assert all(step(state) is state for _ in range(3))
    assert_same(state["x"], np.full(4, 1.5))
    assert len(replays) == 2


def test_arguments_that_are_also_outside_values():
    host, items, kept = np.zeros(4), [0.0], []

    def through_host(a):
        a += 1
        return ca.asarray(host) + 0

    def through_list(given):
        items.append(1.0)
        return len(given)

    def twice(a, b):
        a[0] += 1
        return b[0]

    def keep(window, array):
        kept.extend([window, window[1:], array])

    x, own = ca.zeros(8), [0.0]
    with pytest.warns(UserWarning, match="runs without jit"):
        assert_same(ca.jit(through_host)(host), np.ones(4))
        assert ca.jit(through_list)(items) == 2
        assert ca.jit(twice)(own, own) == 1
        ca.jit(keep)(x[2:6], host)
    x += 1
    assert_same(kept[:2], [np.ones(4), np.ones(3)])
    assert kept[2] is host


def test_changes_to_the_form_of_an_argument_are_not_lost():
    def fold(a):
        a.shape = (2, 2)

    def freeze(a):
        a.flags.writeable = False

    arrays = [ca.zeros(4), ca.zeros(4), ca.zeros(8)[:4], ca.zeros(8)[:4]]
    with pytest.warns(UserWarning, match="shape or the flags"):
        for jitted in (ca.jit(fold), ca.jit(freeze)):
            for each in arrays:
                jitted(each)
    assert [(each.shape, each.flags.writeable) for each in arrays] == [((2, 2), False)] * 4


def test_arrays_on_the_host_are_not_taken_for_constants():
    on_host = ca.ones(4, device="numpy")
    for function in (lambda s: ca.ones(4, device="numpy") * s, lambda s: on_host * s):
        jitted = ca.jit(function)
        with pytest.warns(UserWarning, match="runs without jit"):
            assert_same([jitted(2.0), jitted(3.0)], [np.full(4, 2.0), np.full(4, 3.0)])


def test_a_trace_holds_only_under_its_own_options(monkeypatch):
    traces, jitted = jit_support.counted(monkeypatch, "clarray._jit.traces.record"), ca.jit(lambda x: x * 2.0)
    for changes in ({}, {"fallback": "raise"}, {"rewrites": False}) * 2:
        with ca.config(**changes):
            jitted(ca.arange(4.0))
    assert len(traces) == 3


@pytest.mark.thorough
def test_single_precision_on_request_takes_its_own_trace():
    def f(x, s):
        return x * s, ca.asarray(s), ca.ones(4) * s

    jitted, x = ca.jit(f), ca.ones(4, "f4")
    for changes in ({}, {"float64": "float32"}, {}):
        with ca.config(**changes):
            for s in (0.1, 0.2, np.float64(0.1), np.float64(0.2)):
                assert exactly(jitted(x, s)) == exactly(f(x, s))


def test_clarrays_generators_draw_anew_at_each_replay(replays):
    def f(x, rng):
        return x + rng.random(4) + ca.random.random(4)

    outcomes = []
    for function in (ca.jit(f), f):
        ca.random.seed(0)
        rng, x = ca.random.default_rng(1), ca.zeros(4)
        outcomes.append([ca.asnumpy(each) for _ in range(4) for each in (function(x, rng), f(x, rng))])
        assert type(rng.__getstate__()["position"]) is int
    np.testing.assert_array_equal(*outcomes)
    assert len(replays) == 3


@pytest.fixture
def eager_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_threads_trace_and_replay_with_shared_arguments(eager_switches):
    def f(x, s):
        for _ in range(20):
            ca.evaluate(x := x * s)
        return x

    def work(jitted, shared, s):
        return [jitted(x, s) for x in (shared, ca.full(4, s), shared)]

    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            signs = [1.0, -1.0, 2.0, 0.5]
            results = pool.map(functools.partial(work, ca.jit(f), ca.arange(4.0)), signs)
            for s, got in zip(signs, results, strict=True):
                assert_same(got, [np.arange(4.0) * s**20, np.full(4, s**21), np.arange(4.0) * s**20])


def test_threads_lose_no_write_and_share_no_draw(eager_switches):
    rng, total = ca.random.default_rng(0), ca.zeros(4)

    @ca.jit
    def step(x, index):
        x[index] += 1
        return rng.random(4)

    with ThreadPoolExecutor(4) as pool:
        draws = np.array(list(pool.map(lambda k: ca.asnumpy(step(total, k % 4)), range(80))))
    assert_same(total, np.full(4, 20.0))
    np.testing.assert_array_equal(np.sort(draws, None), np.sort(ca.asnumpy(ca.random.default_rng(0).random(320))))


def test_namespaces_that_are_compared_are_watched_whole():
    first, second, x = types.SimpleNamespace(k=1), types.SimpleNamespace(k=1), ca.zeros(2, "f4")
    jitted = ca.jit(lambda x: x + (first == second))
    for fields, are_equal in [({}, 1), ({}, 1), ({"k": 2}, 0), ({"k": 1}, 1), ({"other": 1}, 0)]:
        vars(second).update(fields)
        assert_same(jitted(x), np.full(2, are_equal, "f4"))
