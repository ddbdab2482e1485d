"""What `jit` does with loops and branches, on the device."""

import jit_support
import numpy as np
import pytest
from exact_support import assert_alike

import clarray as ca

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def traces(monkeypatch):
    return jit_support.counted(monkeypatch, "clarray._jit.traces.record")


def sweep(u, weight, reach):
    total = 0.0
    for i in range(1, len(u) - 1):
        u[i] = weight * (u[i - 1] + u[i + reach])
        total += u[i]
    return total


def smoothed(u, weight, reach=1):
    u += 1
    return u * sweep(u, weight, reach)


def test_a_loop_over_elements_is_one_step_of_a_trace(traces):
    jitted = ca.jit(smoothed)
    for weight in (0.3, 0.4, 0.1):
        u, expected = ca.arange(500.0), np.arange(500.0)
        with ca.profile() as profile:
            got = np.asarray(jitted(u, weight))
        assert_alike([got, np.asarray(u)], [smoothed(expected, weight), expected])
        assert profile.launches < 10
    assert len(traces) == 1
    assert f"line {sweep.__code__.co_firstlineno + 2}: for i in range(1, len(u) - 1):\n    compiled" in jitted.report()


def test_an_error_in_a_compiled_loop_is_pythons_own():
    jitted = ca.jit(smoothed)
    jitted(ca.arange(100.0), 0.3, 1)
    for _ in range(2):
        with pytest.raises(IndexError, match=r"index 100 is out of bounds for axis 0 with size 100$"):
            jitted(u := ca.arange(100.0), 0.3, 50)
        with pytest.raises(IndexError):
            smoothed(expected := np.arange(100.0), 0.3, 50)
        assert_alike(np.asarray(u), expected)


def halvings(x):
    count = 0
    while x.sum() > 1:
        x *= 0.5
        count += 1
    return count, x + count


def test_a_loop_that_array_values_end():
    jitted = ca.jit(halvings)
    for value in (100.0, 100.0, 7.0, 0.0):
        assert_alike(*(each(ca.asarray(np.full(4, value))) for each in (jitted, halvings)))
    with pytest.warns(UserWarning, match="reads an array's values"):  # NumPy is quicker for so few turns
        assert_alike(jitted(np.ones(4)), halvings(np.ones(4)))


def test_each_way_through_the_branches_gets_a_trace(traces):
    @ca.jit
    def clipped(x):
        x += 1
        if x.sum() > 0:
            return x
        return -x

    for value in (1.0, -5.0, 2.0, -3.0, -4.0):
        assert clipped(ca.asarray(np.full(3, value))).tolist() == [abs(value + 1)] * 3
    assert len(traces) == 2


def test_few_turns_and_large_steps_are_traced(monkeypatch):
    def relax(u, turns):
        for _ in range(turns):
            u = u * 0.5 + 1
        return u

    monkeypatch.setattr("clarray._jit.loops._LARGE_STEP", {"cpu": 1000, "gpu": 1000})
    for turns, reason in ((5, "it has few turns"), (70, "its steps are large")):
        jitted = ca.jit(relax)
        assert_alike(np.asarray(jitted(ca.zeros(2000), turns)), relax(np.zeros(2000), turns))
        assert f"in Python: {reason}" in jitted.report()


def test_a_long_loop_that_is_not_compiled_says_so_once(monkeypatch):
    def history(x):
        kept = []
        for _ in range(80):
            kept.append(x := x + 1)
        return kept[-1]

    monkeypatch.setattr("clarray._jit.loops._MANY_TURNS", 70)
    jitted, line = ca.jit(history), history.__code__.co_firstlineno + 2
    with pytest.warns(UserWarning, match=rf"turn by turn, in Python, because .*\(line {line} of") as seen:
        assert [jitted(ca.zeros(n)).tolist() for n in (1, 2)] == [[80], [80, 80]]
    assert len(seen) == 1


def peaks_by_row(a):
    found = []
    for row in a:
        count = 0
        for j in range(3):
            if row[j] > 0.5:
                count += 1
        found.append(count)
    return found


def test_short_loops_on_numpys_arrays_cost_few_launches_and_offers(monkeypatch):
    offers, a = jit_support.counted(monkeypatch, "clarray._loops.exact._home_of"), np.eye(500, 3)
    with ca.profile() as profile, pytest.warns(UserWarning, match="reads an array's values"):
        assert ca.jit(peaks_by_row)(a) == peaks_by_row(a)
    assert profile.launches < 10
    assert len(offers) < 20


def test_any_very_long_trace_says_so(monkeypatch):
    monkeypatch.setattr("clarray._jit.steps._MANY_OPERATIONS", 50)
    with pytest.warns(UserWarning, match="unrolls into very many steps"):
        assert float(ca.jit(lambda x: sum(x[k] for k in range(40)))(ca.ones(40))) == 40


def test_a_function_with_effects_still_has_its_loops_compiled(capsys):
    @ca.jit
    def announced(u):
        print("sweeping")
        return sweep(u, 0.3, 1)

    for _ in range(2):
        assert_alike(announced(np.arange(5000.0)), sweep(np.arange(5000.0), 0.3, 1))
    assert capsys.readouterr().out == "sweeping\n" * 2
    assert "it uses `print`" in announced.report() and "compiled" in announced.report()


def test_a_function_under_njit_is_replayed(traces):
    @ca.njit
    def running(a, by):
        for i in range(1, len(a)):
            a[i] += a[i - 1] * by

    jitted = ca.jit(lambda a, by: running(a, by.sum()) or a * 2)
    for by in (1.0, 2.0):
        assert jitted(ca.ones(3), ca.asarray([by])).tolist() == [2, 2 + 2 * by, 2 + 2 * by + 2 * by**2]
    assert len(traces) == 1


def test_each_replay_of_a_loop_draws_the_next_numbers(traces):
    def wander(x, rng):
        for _ in range(100):
            x += rng.normal(0, 0.1, len(x)) + ca.random.rand()
        return x

    outcomes = []
    for function in (ca.jit(wander), wander):
        ca.random.seed(0)
        rng = ca.random.default_rng(1)
        outcomes.append([function(ca.zeros(4), rng) for _ in range(3)] + [rng.random(), ca.random.rand()])
    assert_alike(*outcomes)
    assert len(traces) == 1


def test_arrays_beyond_the_budget():
    def shuffled(a):
        for i in range(80):
            a[i * i % len(a)] += 1

    expected = np.zeros((100, 400))
    shuffled(expected)
    with ca.config(memory_limit="256KiB"):
        ca.jit(shuffled)(a := ca.asarray(np.zeros((100, 400))))
        assert_alike(np.asarray(a), expected)


def test_a_view_with_repeated_elements_takes_each_write():
    @ca.jit
    def add_positions(view):
        for i in range(len(view)):
            view[i] += i

    add_positions(np.lib.stride_tricks.as_strided(cell := np.zeros(1), (5000,), (0,)))
    assert cell[0] == sum(range(5000))
