"""Loops whose index moves repeat their plans."""

import numpy as np
import pytest
from support import assert_same, quick, sample

import clarray as ca
from clarray.ops.schedule import planner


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


def test_new_places_need_no_new_plans():
    ca.evaluate(*march(ca, range(500), rows=2000))
    misses = planner.schedule.cache_info().misses
    ca.evaluate(*march(ca, range(500, 2000), rows=2000))
    assert planner.schedule.cache_info().misses - misses < 10


def test_a_wide_stencil_still_fuses():
    image = ca.asarray(sample((40, 40)))
    blurred = sum(image[i : i + 30, j : j + 30] for i in range(9) for j in range(9))
    assert "read part" not in repr(ca.explain(blurred))


def test_explain_shows_moving_views():
    history = march(ca, range(400))[1]
    history[399] = 1
    assert "write part" in ca.explain(history)._repr_html_()


def test_reading_elements_needs_no_kernel():
    array = ca.asarray(sample(3000))
    with ca.profile() as profile:
        assert [float(array[index]) for index in range(200)] == list(sample(3000)[:200])
    assert profile.launches == 0
