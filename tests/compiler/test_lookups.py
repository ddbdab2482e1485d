"""Rolls, pads and gathers inside the kernels that read them."""

import itertools
import os

import numpy as np
import pytest
from host_schedules import ScheduleFollower, checked_against_fresh_plans
from random_lookups import program
from support import assert_same, check, quick, sample

import clarray as ca
from clarray.backends.runtime import selection
from clarray.ops.rewrite import forwarding
from clarray.ops.schedule import planner, writes

SEEDS = int(os.environ.get("CLARRAY_TEST_PROGRAMS", "8"))


@pytest.fixture
def any_slabs(monkeypatch):
    """Let small writes share kernels, and be forwarded, too."""
    for module in (writes, forwarding):
        monkeypatch.setattr(module, "_FEWEST_ELEMENTS", 1)
        monkeypatch.setattr(module, "_MOST_PARTS", 64)
    planner._plans.cache_clear()
    yield
    planner._plans.cache_clear()


def launches(result):
    with ca.profile() as p:
        ca.evaluate(result)
    return p.launches


def life(xp, grid):
    near = sum(xp.roll(xp.roll(grid, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    return ((near == 3) | ((grid == 1) & (near == 2))).astype(np.uint8)


def test_a_periodic_stencil_is_one_launch(families):
    host = sample((13, 600), bool).astype(np.uint8)
    result = life(ca, ca.asarray(host))
    assert launches(result) == 1
    assert_same(result, life(np, host))


def test_a_gather_joins_its_indices_and_its_sum(families):
    table, weights, index = sample(50, "i4"), sample((90, 7), "i4"), sample((90, 7), "i1") // 3
    x, w, i = map(ca.asarray, (table, weights, index))
    result = (w * x[i]).sum(1)
    assert launches(result) == 1
    assert_same(result, (weights * table[index]).sum(1))


def test_gathers_by_one_index_share_a_step():
    x, y, order = ca.asarray(sample(50)), ca.asarray(sample(50, "i2")), ca.asarray(np.arange(50)[::-1])
    assert str(ca.explain(x[order], y[order])).count(" = ") == 1


def test_a_gather_behind_a_held_view_is_made_once():
    host, index = sample((30, 8), "i4"), np.arange(5) * 3
    turned = ca.asarray(host)[index].T.copy()
    assert_same(turned + 1, host[index].T + 1)
    assert "gather" not in str(ca.explain(turned + 1))


@pytest.mark.parametrize(("shape", "axis", "steps"), [((9, 500), 1, 1), ((9, 5000), 1, 2), ((500, 9), 0, 2)])
def test_only_short_rows_are_gathered_in_each_sweep(shape, axis, steps):
    terms = ca.asarray(sample(50))[ca.asarray(sample(shape, "i8")) % 50]
    terms = terms - terms.max(axis, keepdims=True)
    plan = str(ca.explain(terms))
    assert (plan.count(" = "), plan.count("gather")) == (steps, 1)


def test_a_wide_neighbourhood_takes_few_steps():
    u = ca.asarray(sample((20, 20)))
    total = sum(ca.roll(u, shift, (0, 1)) for shift in itertools.product(range(-2, 3), repeat=2))
    assert str(ca.explain(total)).count(" = ") <= 3


def test_changing_shifts_need_no_new_plans():
    host = sample((50, 60), "i8")
    u = ca.asarray(host)
    with ca.profile() as p:
        for shift in range(5, 45):
            assert_same(ca.roll(u, (shift, -shift), (0, 1)) - u, np.roll(host, (shift, -shift), (0, 1)) - host)
    assert p.plans <= 2
    assert p.launches == 40


@pytest.mark.thorough
def test_small_steps_of_changing_sizes(families):
    """They are lowered with symbols, and share launches."""

    def growing(xp, x, index):
        for n in range(30, 70):
            part = xp.roll(x[:n], n // 3) + x[index[:n]]
            part[1:] = part[1:] - part[:-1]
            x[:n] = part
            x[index[n // 2 : n] // 3] = part[: n - n // 2]
        return x

    check(growing, sample(80, "i8"), np.arange(80) * 7 % 160 - 80)


def test_a_gather_is_not_put_off_past_a_write_to_its_table():
    x, index = ca.asarray(sample(1000)), np.arange(5)
    before = x[index]
    x[:2] = 0
    change = before - x[3:8]
    del before
    assert "step 1: float64[5] = gather" in str(ca.explain(change, x)).replace("float32", "float64")


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_scatter_overwrites_only_what_nothing_else_needs(families, is_kept):
    def scattered(xp, x, index):
        old = x.reshape(5, 8).copy() if is_kept else xp.zeros(1)
        x[index] = x[:5]
        x[index[::-1] - 1] = 3
        return x, old

    for _ in range(3):  # later runs take the short way
        check(scattered, sample(40, "i8"), np.array([3, 1, 3, -1, 2]))


def test_indices_are_still_checked_at_their_line():
    x, index = ca.asarray(sample(10)), ca.arange(6)
    with pytest.raises(IndexError, match="index 10 is out of bounds"):
        x[2 * index]


@pytest.mark.thorough
def test_rolls_along_many_axes_and_of_other_types(budgets):
    check(lambda xp, a: xp.roll(a.T, 1, tuple(range(11))) + a, sample((2,) * 11, "f2"))
    check(lambda xp, a: xp.roll(a, (1, 2, 3, 4), (0, 1, 2, 3)).conj(), sample((5, 6, 7, 8), "c8"))
    check(lambda xp, a, i: [(a[i] + 1)[3] * 2, xp.roll(a, 7)[5] + 1], sample(3000, "i2"), np.arange(9) * 300)


@pytest.mark.thorough
def test_under_jit():
    def step(xp, u, index, shift):
        return (xp.roll(u, shift, 1) + u[index]).sum(1)

    jitted, host = ca.jit(lambda *arguments: step(ca, *arguments)), sample((30, 40), "i8")
    for shift in (1, 1, 1, 7, 7, 0, -1):
        index = np.roll(np.arange(-15, 15), shift)
        assert_same(jitted(ca.asarray(host), ca.asarray(index), shift), step(np, host, index, shift))
    with pytest.raises(IndexError):
        jitted(ca.asarray(host), ca.asarray(index + 10**9), 1)


@pytest.mark.parametrize("seed", quick(range(SEEDS // 4), 0))
def test_random_programs_on_the_device(budgets, families, any_slabs, seed):
    assert_same(program(ca, seed, 4), program(np, seed, 4))


@pytest.mark.parametrize("with_symbols", [False, True])
def test_random_schedules_are_right_and_can_stop_anywhere(monkeypatch, any_slabs, with_symbols):
    follower = ScheduleFollower()
    monkeypatch.setattr(selection, "backend_for", lambda _: follower)
    if with_symbols:
        monkeypatch.setattr(planner, "_PLAIN_PLANS", 0)
        monkeypatch.setattr(planner, "schedule", checked_against_fresh_plans(planner.schedule))
    for seed in range(with_symbols, 4 * SEEDS, 2):
        follower.stops_after = seed % 5
        assert_same(program(ca, seed, 10), program(np, seed, 10), note=f"seed {seed}")


MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


@pytest.mark.parametrize("mode", quick(MODES, "constant", "symmetric"))
def test_a_stencil_on_a_padded_array_is_one_launch(families, mode):
    def blur(xp, x):
        padded = xp.pad(x, 1, mode)
        return sum(padded[i : i + 13, j : j + 600] for i in range(3) for j in range(3))

    host = sample((13, 600), "i4")
    result = blur(ca, ca.asarray(host))
    assert launches(result) == 1
    assert_same(result, blur(np, host))


@pytest.mark.parametrize("mode", quick(MODES, "constant", "reflect"))
def test_views_of_a_padded_array(budgets, mode):
    def body(xp, x):
        padded = xp.pad(x.T, ((2, 0), (3, 8)), mode)
        parts = padded[::-2, ::-3] * 2, padded.T[1:] * 2, padded[0] + padded[:, -1:], padded[1:].sum(1)
        x[...] = xp.pad(x, ((0, 0), (4, 1)), mode)[:, 1:-4] - x
        return *parts, x, xp.pad(xp.pad(xp.broadcast_to(x[0], (3, 90)), 2, mode), 1, mode)

    check(body, sample((70, 90), "i8"))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["bool", "float16", "complex64"])
def test_pads_of_other_types_and_constants(families, dtype):
    def body(xp, x):
        return [xp.pad(x, 1, constant_values=value) for value in (0, -0.0, 1)], xp.pad(x, (0, 1), "edge")

    check(body, sample((2, 3, 17), dtype))


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("axis", [0, 1])
def test_ghost_cells_are_a_pad(axis):
    host, s = sample((40, 40), "i4"), np.s_
    pads = [(s[-2:], s[:3]), (s[:1], s[-1:]), (s[2:0:-1], s[-2:-4:-1]), (s[-1:], s[:0]), (s[:0], s[:-3:-1])]
    others = [(s[:2], s[-2:]), (s[-1:], s[-1:]), (s[:1], s[-2:-1]), (s[-4::2], s[:1]), (s[:], s[:1]), (s[:], s[:0])]

    def joined(xp, x, ends):
        before, after = (x[(s[:],) * axis + (end,)] for end in ends)
        return xp.concatenate([before, x, after], axis)

    for ends, view in itertools.product(pads + others, (s[:], s[::-2, 3:])):
        result = joined(ca, ca.asarray(host)[view] + 0 if view == s[:] else ca.asarray(host)[view].copy(), ends)
        assert ("pad" in str(ca.explain(result))) == (ends in pads), ends
        assert_same(result, joined(np, host[view], ends))


def test_pads_of_different_arrays_in_one_kernel(families):
    def body(xp, x):
        return xp.pad(x, 1)[:20, :30] + xp.pad(x.T[:19, :28], 1, "edge")[:20] + xp.pad(x[:18, ::2], 1)[:, :30]

    check(body, sample((40, 60), "i4"))
