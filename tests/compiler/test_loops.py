"""Loops over slices that move repeat their plans, and their small steps share launches. Neither changes a value."""

import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pyopencl as cl
import pytest
from host_schedules import ScheduleFollower, checked_against_fresh_plans
from loop_writer import LoopWriter, results_of
from support import assert_same, evaluate_until_ctrl_c, quick, sample

import clarray as ca
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.executor import executable, lowering
from clarray.backends.runtime import selection
from clarray.ops.schedule import planner

SEEDS = int(os.environ.get("CLARRAY_TEST_PROGRAMS", "8"))


@pytest.fixture
def follower(monkeypatch):
    backend = ScheduleFollower()
    monkeypatch.setattr(selection, "backend_for", lambda _: backend)
    return backend


def forget_plans():
    for cache in (planner._plans, lowering.lowering, executable._section):
        cache.cache_clear()


def march(xp, steps, rows=400):
    forcing, field, history = xp.asarray(sample((rows, 6))), xp.asarray(sample((6, rows))), xp.zeros(rows)
    before = field.copy()
    for t in steps:
        field[::-1, t] += forcing[t] + field[:, t - 1]
        history[t] = field[2, t]
    return field, history, before


@pytest.mark.parametrize("budgets", quick(["roomy", "tiny"], "roomy"), indirect=True)
def test_values(budgets):
    assert_same(march(ca, range(400)), march(np, range(400)))


def test_values_in_the_interpreter(interpreted):
    assert_same(march(ca, range(400)), march(np, range(400)))


def assert_like_numpy(program):
    for got, expected in zip(results_of(program, ca, ca.evaluate), results_of(program, np), strict=True):
        np.testing.assert_array_equal(got, expected, program, strict=True)


@pytest.mark.parametrize("seed", quick(range(5 * SEEDS), *range(6)))
def test_random_loops_get_the_plans_that_would_be_made_for_them(follower, monkeypatch, seed):
    monkeypatch.setattr(planner, "schedule", checked_against_fresh_plans(planner.schedule))
    follower.stops_after = seed % 3 * 7
    assert_like_numpy(LoopWriter(seed).program())


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_random_loops_on_the_device(budgets, monkeypatch, seed):
    monkeypatch.setattr(lowering, "_PLAIN_LOWERINGS", 0)
    assert_like_numpy(LoopWriter(seed, reads=seed % 2).program(statements=2))


def slide(x, y, i):
    x[i : i + 8] += 0.5 * y[i + 1 : i + 9]


def grow(x, y, i):
    x[i] = y[:i] @ x[:i] * 1e-3 + y[i]


def shrink(x, y, i):
    x[i:] = x[i:] * 0.5 + y[i:]


def jump(x, y, i):
    first, length = random.Random(i).randrange(50), random.Random(-i).randrange(2, 9)
    x[i % 9] += y[first : first + length].sum() * y[first % 3]


def read(x, y, i):
    x[i] = float((y[i:] * 2).sum())


@pytest.mark.parametrize("step", [slide, grow, shrink, jump, read])
@pytest.mark.parametrize("steps", quick([1000, 20_000], 1000))
def test_the_number_of_plans_does_not_grow_with_a_loop(follower, step, steps):
    forget_plans()
    hosts = sample((2, steps + 9), "f8")
    x, y = map(ca.asarray, hosts)
    with ca.profile() as profile:
        for i in range(steps):
            step(x, y, i)
            step(*hosts, i)
        assert_same(x, hosts[0], ulps=steps, scale=np.abs(hosts[0]).max())
    assert 1 <= profile.plans <= 10


def append(xp, x, y, i):
    x[0] += xp.concatenate([y[:i], x[3:5], y[i + 4 :]])[i]


def lag(xp, x, y, i):
    x[i] = y @ xp.roll(y, i)


@pytest.mark.parametrize("step", [append, lag])
def test_joining_other_extents_takes_no_new_plan(follower, step):
    forget_plans()
    hosts = np.rint(9 * sample((2, 400), "f8"))
    x, y = map(ca.asarray, hosts)
    with ca.profile() as profile:
        for i in range(20, 380):
            step(ca, x, y, i)
            step(np, *hosts, i)
        assert_same(x, hosts[0])
    assert profile.plans <= 10


def test_products_gathers_and_joins_that_move(families, monkeypatch):
    def loop(xp):
        a, rows = xp.asarray(np.rint(4 * sample((40, 40)))), xp.asarray(np.arange(40) * 7 % 40)
        total = xp.zeros_like(a)
        for i in range(2, 14):
            total[i : i + 12, :12] += a[i : i + 12, i : i + 20] @ a[:20, i : i + 12]
            total[:i] -= a[rows[i : 2 * i]]
            total += xp.concatenate([a[i:], a[:i]])
        return total

    monkeypatch.setattr(lowering, "_PLAIN_LOWERINGS", 0)
    forget_plans()
    assert_same(loop(ca), loop(np))


def substitute(lower, b, x, after_each=lambda x: None):
    for i in range(len(x)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
        after_each(x)
    return x


def system(xp, n):
    return (
        xp.asarray(sample((n, n)) + n * np.eye(n, dtype=sample(1).dtype)),
        xp.asarray(sample(n)),
        xp.asarray(sample(n)),
    )


def test_small_steps_share_launches_and_keep_their_bits(families):
    n = 600
    forget_plans()
    with ca.profile() as profile:
        first = ca.asnumpy(substitute(*system(ca, n)))
    assert profile.launches <= n // 5
    np.testing.assert_allclose(first, substitute(*system(np, n)), atol=np.finfo(first.dtype).eps * abs(first).max() * 8)
    assert_same(substitute(*system(ca, n)), first)
    assert_same(substitute(*system(ca, n), after_each=ca.evaluate), first)


def test_a_gpu_gets_a_launch_for_each_call_of_a_function_that_may_be_slow(portable_gpu):
    @ca.vectorize
    def halved_below_one(value):
        while value >= 1:
            value /= 2
        return value

    x = ca.asarray(np.full(61, 3, "f4"))
    with ca.profile() as profile:
        for i in range(60):
            x[i + 1] = halved_below_one(x[i] * 8)
        ca.evaluate(x)
    assert profile.launches >= 60
    assert_same(x, np.array([3] + [0.75] * 60, "f4"))


def accumulate(xp, n=150):
    """Each step would show if it ran twice, and each write overlaps what it reads in every third step."""
    x, kept = xp.asarray(np.rint(9 * sample(n + 9))), []
    for i in range(n):
        x[i : i + 2] -= x[i + i % 3 + 1 : i + i % 3 + 3]
        if i % 50 == 0:
            kept.append(x.copy())
    return [x, *kept]


@pytest.mark.parametrize("error", [KeyboardInterrupt, cl.MemoryError])
def test_no_step_runs_twice_after_a_fault(monkeypatch, error):
    launch = cl.enqueue_nd_range_kernel
    for moment in itertools.count():
        calls, x = itertools.count(), ca.asarray(sample(99))

        def failing(*arguments, calls=calls, moment=moment):
            if next(calls) == moment:
                raise error("refused")
            return launch(*arguments)

        expected = sample(99)
        for i, array in itertools.product(range(36), (x, expected)):  # not yet enough to run by itself
            array[i : i + 8] += array[i + 9 : i + 17]
            if i == 17:
                array *= 2
        with monkeypatch.context() as patch, ca.config(memory_limit=(64 << 20) + moment):
            patch.setattr(cl, "enqueue_nd_range_kernel", failing)
            with pytest.raises(error) if error is KeyboardInterrupt and moment < 3 else nullcontext():
                ca.evaluate(x)
        assert_same(x, expected)
        if next(calls) <= moment:
            break
    assert moment == 3


def test_a_write_to_a_few_elements_does_not_copy_their_tile(tiny_budget):
    def edit(x):
        x[7, 3:9] = 1
        x[50, 3:9] += 2
        return x

    x = ca.asarray(sample((64, 64)))
    with ca.profile() as profile:
        ca.evaluate(edit(x))
    assert profile.launches == 2
    before = x.copy()
    expected = edit(sample((64, 64)))
    assert_same([edit(x), before], [edit(expected.copy()), expected])


def edit_directly(x):
    x[50, 3:9] += 2
    x[:, 5] += 1
    x[:, 6] = 4
    x[3, 1:] += x[3, :-1]
    x[9, :4] += x[40, :4]
    return x


def edit_through_rolls(x):
    x[1:-1] = (np.roll(x, 1, 0) + np.roll(x, -1, 0))[1:-1]
    return x


def edit_through_part_of_a_product(x):
    x[:, 0] = (x @ x)[3]
    return x


@pytest.mark.parametrize("edit", [edit_directly, edit_through_rolls, edit_through_part_of_a_product])
def test_a_write_to_tiles_happens_once(tiny_budget, edit):
    values = np.rint(9 * sample((64, 64)))
    for moment in itertools.count():
        x = edit(ca.asarray(values))
        was_interrupted = evaluate_until_ctrl_c(x, moment)
        assert_same(x, edit(values.copy()))
        if not was_interrupted:
            break
    assert moment > (10 if edit is edit_directly else 4)


def test_writes_that_overlap_now_and_then():
    assert_same(accumulate(ca), accumulate(np))


def test_jit_replays_an_unrolled_loop_to_the_bit(monkeypatch):
    monkeypatch.setattr("clarray._jit.loops._FEWEST_TURNS", 1000)
    jitted = ca.jit(substitute)
    for scale in (1, 2, 3):
        lower, b, x = system(ca, 100)
        assert_same(jitted(lower, b * scale, x.copy()), ca.asnumpy(substitute(lower, b * scale, x)))


def test_threads_that_loop_at_once():
    with ThreadPoolExecutor(3) as threads:
        for result in threads.map(lambda _: accumulate(ca), range(3)):
            assert_same(result, accumulate(np))


def test_queued_launches_keep_their_tables_when_a_profile_changes_the_queue():
    results = []
    for first in range(6):
        with ca.profile() if first % 3 == 2 else nullcontext():
            results.append(march(ca, range(first, 400)))
    assert_same(results, [march(np, range(first, 400)) for first in range(6)])


def test_equal_views_in_a_stencil_of_a_stencil_are_read_once():
    for n in (50, 60, 70):
        x = ca.asarray(sample(n))
        first = x[1:] - x[:-1]
        second = first[1:] - first[:-1]
        del first
        (stage,) = ca.explain(second)._schedule.stages
        assert len(stage.step.loads) == 3


def test_reading_elements_needs_no_kernel():
    array = ca.asarray(sample(3000))
    with ca.profile() as profile:
        assert [float(array[index]) for index in range(200)] == list(sample(3000)[:200])
    assert profile.launches == 0


def test_elements_are_read_a_page_at_a_time_and_never_stale(monkeypatch):
    host, fetch, reads = sample((3, 700)), OpenCLBackend.fetch, []
    array = ca.asarray(host)
    monkeypatch.setattr(OpenCLBackend, "fetch", lambda *given: reads.append(0) or fetch(*given))
    assert [float(array[index]) for index in np.ndindex(3, 700)] == list(host.flat)
    assert len(reads) <= 7
    ca.asnumpy(array[2, 698])[...] = 7
    before = array.copy()
    array[2, 699] = 5
    assert [float(each[2, k]) for each in (array, before) for k in (698, 699)] == [host[2, 698], 5, *host[2, 698:]]


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64", "int8", "bool"])
def test_every_kind_of_step_gives_the_same_bits_in_a_merged_launch(families, monkeypatch, dtype):
    halved = ca.vectorize(lambda x: x / 2 if x > 0 else 1.5)

    def loop():
        a, x, z = ca.asarray(sample((60, 60), dtype)), ca.asarray(sample(60, dtype)), ca.asarray(sample(60, "f4"))
        with ca.profile() as profile:
            for i in range(14, 46):
                x[i - 14 : i] = (a[i - 14 : i, i:] * x[i:]).sum(1) * x.dtype.type(1)
                z[i:] = ca.sin(z[i:]) + halved(z[i - 1]) * ca.arange(60 - i, dtype="f4")
                a[i, :i] = x[:i] * (z[:i].max() > 9)
            ca.evaluate(a, x, z)
        return profile.launches, [ca.asnumpy(each).tobytes() for each in (a, x, z)]

    launches, together = loop()
    monkeypatch.setattr(executable, "_LONG_GRAPH", 10**9)
    forget_plans()
    more_launches, alone = loop()
    forget_plans()
    assert together == alone
    assert launches < more_launches
