import dataclasses
import math
import pickle
import types
from collections import namedtuple

import jit_support
import numpy as np
import pytest
from random_steps import SHAPES, step
from support import assert_same, quick, sample

import clarray as ca

pytestmark = pytest.mark.filterwarnings("error")

RATE = 0.5
Pair = namedtuple("Pair", "first second")


class Choices:
    """Repeatable choices. `jit` rightly refuses to trace the module `random`."""

    def __init__(self, seed):
        self.state = seed

    def random(self):
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return self.state / 2**64

    def randrange(self, count):
        return int(self.random() * count)

    def randint(self, low, high):
        return low + self.randrange(high - low + 1)

    def choice(self, items):
        return items[self.randrange(len(items))]


@pytest.fixture
def traces(monkeypatch):
    return jit_support.counted(monkeypatch, "clarray._jit.traces.record")


def decay(x):
    return x * RATE


def test_one_trace_serves_changing_arrays_and_scalars(budgets, monkeypatch, traces):
    @ca.jit
    def update(x, dt, count=1):
        return x + (dt / 2 + count) * x if dt > 0 else -x

    x = sample(3000, "f4")
    for dt in (0.1, 0.2, 0.3):
        assert_same(update(ca.asarray(x), dt, count=int(dt * 10)), x + (dt / 2 + int(dt * 10)) * x)
    assert len(traces) == 1
    assert_same(update(ca.asarray(x), -1.0, count=1), -x)
    assert len(traces) == 2
    given = ca.asarray(x)
    monkeypatch.setattr("clarray.ops.schedule.planner.schedule", None)  # a replay plans nothing
    assert_same(update(given, 0.4, count=2), x + (0.4 / 2 + 2) * x)


def test_numbers_that_python_needs_get_a_trace_for_each_value():
    @ca.jit
    def f(x, times, width, power):
        for _ in range(times):
            x = x + math.sqrt(width)
        return x[:times] ** power, width * 2, np.float32(3) * x

    for arguments in ((2, 4.0, 2), (3, 4.0, 2), (2, 9.0, 1), (2, 4.0, 2)):
        (got, doubled, scaled), expected = f(ca.ones(5), *arguments), f.__wrapped__(np.ones(5), *arguments)
        assert_same([got, scaled], expected[::2])
        assert (type(doubled), doubled) == (float, expected[1])


def test_nested_arguments_keywords_and_static_names():
    @ca.jit(static_argnames="how")
    def f(state, how, *, scale):
        total = state["a"][0] + state["b"].second * scale
        return {"total": [getattr(total, how)(), None], "pair": Pair(total, how)}

    for how, scale in (("sum", np.float32(2)), ("max", np.float32(3)), ("sum", np.float32(4))):
        result = f({"a": [ca.ones(3)], "b": Pair(0, ca.arange(3.0))}, how, scale=scale)
        assert_same(result["total"][0], getattr(1 + np.arange(3.0) * scale, how)())
        assert (result["total"][1], result["pair"].second) == (None, how)
    with pytest.raises(ValueError, match="no parameter"):
        ca.jit(decay, static_argnames=["y"])
    with pytest.raises(TypeError, match="hashable"):
        f({}, [], scale=1)


def test_changes_in_place_and_aliases(budgets):
    def f(a, b):
        a += 1
        b[1:] *= 2
        return a, b[::2], a + b

    jitted = ca.jit(f)
    choices = [lambda x, y: (x, y), lambda x, y: (x, x), lambda x, y: (x[:-1], x[1:]), lambda x, y: (x[5:9], y[7:11])]
    for choose in [*choices, *choices, lambda x, y: (x[20:24], y[1:5])]:
        outcomes = []
        for xp, function in ((ca, jitted), (np, f)):
            x, y = xp.asarray(sample(2000)), xp.asarray(sample(2000, seed=1))
            arguments = choose(x, y)
            same, view, total = function(*arguments)
            assert same is arguments[0]
            view += 100
            outcomes.append([x, y, total])
        assert_same(*outcomes)


def test_numpy_arrays_are_accepted_and_changed_in_place():
    @ca.jit
    def f(x):
        x += 1
        return x * 2

    x = np.zeros(4)
    f(x)
    assert_same(f(x), np.full(4, 4.0))
    np.testing.assert_array_equal(x, 2)


def test_results_of_different_calls_are_independent():
    constant = ca.jit(lambda x: (ca.asarray(np.ones(100_000)), x.copy()))
    x = ca.zeros(100_000)
    for _ in range(3):
        ones, copy = constant(x)
        assert (float(ones.sum()), float(copy.sum())) == (100_000, 0)
        ones += 1
        copy += 1
        ca.evaluate(ones, copy)


def test_a_singular_matrix_still_raises(traces):
    @ca.jit
    def f(a, b):
        b += 1
        return ca.linalg.solve(a, b)

    for seed in range(3):
        a = sample((5, 5), seed=seed)
        assert_same(f(ca.asarray(a), ca.zeros(5)), np.linalg.solve(a, np.ones(5)), ulps=1000, scale=1)
    assert len(traces) == 1
    b = ca.zeros(5)
    with pytest.raises(np.linalg.LinAlgError):
        f(ca.zeros((5, 5)), b)
    assert_same(b, np.ones(5))


def test_reading_values_runs_unjitted_with_one_warning():
    @ca.jit
    def f(x):
        x += 1
        if float(x.sum()) > 0:
            return x
        return -x

    with pytest.warns(UserWarning, match=f"line {f.__wrapped__.__code__.co_firstlineno + 3} of") as seen:
        results = [f(ca.full(3, value)) for value in (1.0, -5.0, 2.0)]
    assert len(seen) == 1
    assert_same(results, [np.full(3, value) for value in (2.0, 4.0, 3.0)])


def test_outside_values_are_never_stale(monkeypatch):
    settings, table, weights, bias = types.SimpleNamespace(gain=1.0), {"k": [1.0]}, ca.ones(3), np.zeros(3)

    def f(x):
        return decay(x) * settings.gain + table["k"][0] * weights + bias + offset

    jitted, x, offset = ca.jit(f), ca.arange(3.0), 0.0
    changes = [
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "RATE", 3.0),
        lambda: setattr(settings, "gain", 2.0),
        lambda: table["k"].__setitem__(0, 7.0),
        lambda: weights.__setitem__(1, 5),
        lambda: bias.__setitem__(2, 9),
    ]
    for change in changes:
        change()
        assert_same([jitted(x), jitted(x)], [ca.asnumpy(f(x))] * 2)
    offset = 4.0
    assert_same(jitted(x), ca.asnumpy(f(x)))


def test_effects_that_a_replay_would_lose_run_unjitted():
    total, rng, count = ca.zeros(3), np.random.default_rng(0), 0

    def accumulate(x):
        total[...] += x

    def counted(x):
        nonlocal count
        count += 1
        return x * count

    def extend(items):
        items.append(items[-1] + 1)

    jitted = [ca.jit(each) for each in (accumulate, counted, extend, lambda x: x + rng.random())]
    x, items = ca.ones(3), [ca.ones(3)]
    with pytest.warns(UserWarning, match="runs without jit"):
        results = [[f(items if f is jitted[2] else x) for f in jitted] for _ in range(3)]
    assert_same([total, items[-1]], [np.full(3, 3.0), np.full(3, 4.0)])
    assert [float(each[1][0]) for each in results] == [1, 2, 3]
    assert len({float(each[3][0]) for each in results}) == 3


def test_methods_nesting_and_pickling():
    class Model:
        gain = 2.0

        @ca.jit
        def apply(self, x):
            return ca.jit(decay)(x) * self.gain

    model = Model()
    assert_same(model.apply(ca.ones(3)), np.ones(3))
    model.gain = 4.0
    assert_same(model.apply(ca.ones(3)), np.full(3, 2.0))
    assert_same(pickle.loads(pickle.dumps(ca.jit(decay)))(ca.ones(3)), np.full(3, 0.5))


@pytest.mark.parametrize("seed", quick(range(4), 0))
def test_random_programs_give_the_same_with_and_without(seed):
    def program(xp, arrays):
        rng, arrays = Choices(seed), list(arrays)
        for _ in range(10):
            step(rng, xp, arrays)
        return arrays

    jitted = ca.jit(lambda arrays: program(ca, arrays))
    for data in range(3):
        inputs = [sample(shape, "i8", data + index) for index, shape in enumerate(SHAPES)]
        given = [ca.asarray(each) for each in inputs]
        assert_same([*jitted(given), *given], [*program(np, inputs), *inputs])


def test_awkward_arguments_give_what_the_plain_function_does():
    @dataclasses.dataclass(frozen=True)
    class State:
        values: ca.Array

    x = ca.asarray(np.arange(8.0))
    buffer = bytearray(1)
    cases = [
        (lambda a: a + 1, lambda k: x[x > k]),
        (lambda part: x[part] + 1, lambda k: slice(k, None)),
        (lambda state: state.values + 1, lambda k: State(x + k)),
        (lambda number: x + number if type(number) is float else x + 100, float),
        (lambda data: x + data[0], lambda k: buffer.__setitem__(0, k) or buffer),
    ]
    for function, argument in cases:
        jitted = ca.jit(function)
        for k in range(4):
            assert_same(jitted(argument(k)), ca.asnumpy(function(argument(k))))


@dataclasses.dataclass
class Particles:
    x: ca.Array
    v: ca.Array
    time: float = 0.0
    name: str = "dust"

    def advance(self, dt):
        self.x += dt * self.v
        self.v = self.v - dt * self.x
        self.time += dt
        return self

    def advanced(self, dt):
        return dataclasses.replace(self, x=self.x + dt * self.v, time=self.time + dt)


@pytest.mark.parametrize("method", [Particles.advance, Particles.advanced])
def test_the_arrays_and_numbers_of_an_object_change_freely(method, traces):
    outcomes = []
    for function in (ca.jit(method), method):
        states = [Particles(ca.zeros(3), ca.ones(3)), Particles(ca.ones(3), ca.ones(3))]
        for count in range(8):
            states[count % 2] = function(states[count % 2], 0.1 * count)
        assert [(type(each), type(each.time), each.name) for each in states] == [(Particles, float, "dust")] * 2
        outcomes.append([ca.asnumpy(ca.asarray(part)) for each in states for part in (each.x, each.v, each.time)])
    np.testing.assert_allclose(*map(np.hstack, outcomes), rtol=1e-14)
    assert len(traces) == 2


def test_an_object_that_is_given_twice_or_fails_midway():
    def drift(first, second, rate):
        first.time += 1.0
        first.x += second.time
        return 1 / rate

    outcomes = []
    for function in (ca.jit(drift), drift):
        a, b = (Particles(ca.zeros(2), ca.zeros(2)) for _ in range(2))
        for pair in [(a, b), (a, b), (b, a), (a, a), (b, b), (a, b)]:
            function(*pair, 1.0)
        with pytest.raises(ZeroDivisionError):
            function(a, b, 0.0)
        outcomes.append([(each.x.tolist(), type(each.time), each.time) for each in (a, b)])
    assert outcomes[0] == outcomes[1]


def test_scipy_linalg_replays():
    linalg = pytest.importorskip("clarray.scipy.linalg", exc_type=ImportError)
    jitted = ca.jit(lambda a: linalg.block_diag(a, 2 * a))
    for number in (1.0, 2.0, 3.0):
        assert jitted(ca.asarray([[number]])).tolist() == [[number, 0], [0, 2 * number]]


def test_a_call_that_is_not_replayed_leaves_numpy_arguments_where_they_are():
    @ca.jit
    def total(x):
        return float(x.sum())

    x = np.ones(1000)
    with pytest.warns(UserWarning, match="runs without jit"):
        total(x)
    with ca.profile() as seen:
        assert total(x) == 1000
    assert not seen.bytes_to_device


@pytest.mark.parametrize("view", [lambda a: a.T, lambda a: a[:, :2]])
def test_a_numpy_argument_keeps_the_views_of_its_own_layout(view):
    def function(a):
        a.ravel()[0] += 1
        a.T.reshape(-1)[1] += 2
        return a.flatten("K")

    jitted, given, expected = ca.jit(function), np.arange(6.0).reshape(2, 3), np.arange(6.0).reshape(2, 3)
    jitted(view(given).copy())
    with pytest.warns(UserWarning, match="not contiguous in C order"):
        assert jitted(view(given)).tolist() == function(view(expected)).tolist()
    assert given.tolist() == expected.tolist()
