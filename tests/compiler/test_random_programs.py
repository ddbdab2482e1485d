"""Seeded random programs of expressions, views and writes give NumPy's values.

Integers make every result exact. `CLARRAY_TEST_PROGRAMS` asks for more seeds.
"""

import os
import random

import numpy as np
import program_writer
import pytest
from host_schedules import ScheduleFollower, checked_against_fresh_plans
from random_steps import SHAPES, step
from support import assert_same, quick, sample

import clarray as ca
from clarray.backends.runtime import selection
from clarray.ops.schedule import planner

SEEDS = int(os.environ.get("CLARRAY_TEST_PROGRAMS", "8"))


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
    monkeypatch.setattr("clarray.backends.opencl.executor.lowering._WORTH_OVERWRITING", 0)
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
        for name in ("rewrite.fusion._MANY_RESULTS", "schedule.fusion._MANY_ELEMENTS", "ir.graph._SMALL_PART"):
            monkeypatch.setattr(f"clarray.ops.{name}", 2)
        monkeypatch.setattr("clarray.ops.schedule.writes._FEWEST_ELEMENTS", 1)
        monkeypatch.setattr(planner, "_PLAIN_PLANS", 0)
        monkeypatch.setattr(planner, "schedule", checked_against_fresh_plans(planner.schedule))
    planner._plans.cache_clear()
    yield
    planner._plans.cache_clear()


@pytest.mark.parametrize("seeds", quick([range(8 * SEEDS), range(1000, 1000 + 50 * SEEDS)], range(8 * SEEDS)), ids=str)
def test_schedules_are_right_and_can_stop_anywhere(monkeypatch, thresholds, seeds):
    follower = ScheduleFollower()
    monkeypatch.setattr(selection, "backend_for", lambda _: follower)
    for seed in seeds:
        follower.stops_after = seed % 5
        lines = program_writer.Writer(seed, edge=(4, 7, 24)[seed % 3]).program()
        for got, expected in zip(seen_by(ca, lines, seed), seen_by(np, lines, seed), strict=True):
            np.testing.assert_array_equal(got, expected, "\n".join([f"seed {seed}", *lines]), strict=True)
