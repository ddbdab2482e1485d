"""Seeded random programs of expressions, views and writes give NumPy's values.

Integers make every result exact. `CLARRAY_TEST_PROGRAMS` asks for more seeds.
"""

import os
import random

import numpy as np
import program_writer
import pytest
from host_schedules import ScheduleFollower
from support import assert_same, quick, sample

import clarray as ca
from clarray.backends import selection
from clarray.ops import moving, planner

SEEDS = int(os.environ.get("CLARRAY_TEST_PROGRAMS", "8"))
SHAPES = [(36, 36), (36, 36), (12, 3, 36), (1296,), (36,)]


def random_slice(rng, extent, length):
    step = rng.choice([each for each in (1, 1, 1, -1, 2, -3) if abs(each) * (length - 1) < extent])
    reach = abs(step) * (length - 1)
    low = rng.randint(0, extent - 1 - reach)
    return slice(low, low + reach + 1, step) if step > 0 else slice(low + reach, low - 1 if low else None, step)


def window(rng, x, shape):
    """Some view of `x` that broadcasts to `shape`."""
    x = x.T if rng.random() < 0.3 else x
    x = x[(0,) * max(x.ndim - len(shape), 0) + (...,)]
    wanted = shape[len(shape) - x.ndim :]
    return x[(*(random_slice(rng, n, m if m <= n else 1) for n, m in zip(x.shape, wanted, strict=True)), ...)]


def expression(rng, xp, arrays, shape, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return window(rng, rng.choice(arrays), shape)
    a, b = (expression(rng, xp, arrays, shape, depth - 1) for _ in range(2))
    return rng.choice([lambda: a + b, lambda: a * 3 - b, lambda: xp.where(a > b, a, -b)])()


def step(rng, xp, arrays):
    x = rng.choice(arrays)
    part = x[(*(random_slice(rng, n, rng.randint((n + 1) // 2, n)) for n in x.shape), ...)]
    action = rng.choice(
        ["map", "map", "view", "reshape", "write", "update", "update", "sum", "product", "drop", "read"]
    )
    if action == "map":
        arrays.append((x + expression(rng, xp, arrays, x.shape)).copy("C"))
    elif action == "view":
        arrays.append(part.T if rng.random() < 0.5 else part)
    elif action == "reshape":
        arrays.append(x.reshape(rng.choice([n for n in range(1, 40) if x.size % n == 0]), -1))
    elif action == "write":
        part[...] = expression(rng, xp, arrays, part.shape)
    elif action == "update":
        target = rng.choice([x, part])
        target += expression(rng, xp, arrays, target.shape, depth=1)
    elif action == "sum":
        arrays.append((x * x).sum(rng.randrange(x.ndim), keepdims=True).copy("C"))
    elif action == "product" and x.ndim == 2 and x.shape[0] < 100:
        arrays.append((x @ (x + 1).T - x[:, :1]).copy("C"))
    elif action == "drop" and len(arrays) > 2:
        del arrays[rng.randrange(len(arrays))]
    elif action == "read" and xp is ca:
        ca.evaluate(x)


def run(xp, seed):
    rng = random.Random(seed)
    arrays = [xp.asarray(sample(shape, "i8", seed + index)) for index, shape in enumerate(SHAPES)]
    for _ in range(20):
        step(rng, xp, arrays)
    return arrays


@pytest.mark.parametrize("seed", quick(range(SEEDS), 0))
def test_on_the_device(budgets, seed):
    for got, expected in zip(run(ca, seed), run(np, seed), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("seed", quick(range(100, 100 + SEEDS // 3), 100))
def test_evaluated_together_and_overwriting_in_place(monkeypatch, seed):
    monkeypatch.setattr("clarray.backends.opencl.routines.whole._WORTH_OVERWRITING", 0)
    for _ in range(2):  # the second time in batches
        assert_same(run(ca, seed), run(np, seed))


def test_on_the_interpreter():
    with ca.config(device="numpy"):
        for seed in range(20 * SEEDS):
            assert_same(run(ca, seed), run(np, seed), note=f"seed {seed}")


def seen_by(xp, lines, seed):
    """Each value that a program looks at, and then all its arrays: evaluated together, or one by one."""
    seen = []
    evaluate = ca.evaluate if xp is ca else lambda *arrays: None
    scope = program_writer.names(xp, evaluate, lambda array: seen.append(np.array(array)))
    exec("\n".join(lines), scope)
    held = program_writer.arrays_in(scope)
    evaluate(*(scope[name] for name in held if seed % 2))
    return seen + [np.array(scope.pop(name)) for name in held]


@pytest.fixture(params=["as small", "as large"])
def thresholds(request, monkeypatch):
    """Let small programs take the ways that are meant for large arrays and long loops."""
    if request.param == "as large":
        for name in ("rewrite_fusion._MANY_RESULTS", "fusion._MANY_ELEMENTS", "moving._MANY_PLACES"):
            monkeypatch.setattr(f"clarray.ops.{name}", 2)
        monkeypatch.setattr(moving, "_SMALL_PART", 2)
        moving._routines.cache_clear()
    yield
    moving._routines.cache_clear()
    planner.schedule.cache_clear()


@pytest.mark.parametrize("seeds", quick([range(8 * SEEDS), range(1000, 1000 + 50 * SEEDS)], range(8 * SEEDS)), ids=str)
def test_schedules_are_right_and_can_stop_anywhere(monkeypatch, thresholds, seeds):
    follower = ScheduleFollower()
    monkeypatch.setattr(selection, "backend_for", lambda _: follower)
    for seed in seeds:
        follower.stops_after = seed % 5
        lines = program_writer.Writer(seed, edge=(4, 7, 24)[seed % 3]).program()
        for got, expected in zip(seen_by(ca, lines, seed), seen_by(np, lines, seed), strict=True):
            np.testing.assert_array_equal(got, expected, "\n".join([f"seed {seed}", *lines]), strict=True)
