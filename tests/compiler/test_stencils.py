"""Stencil steps, writes that share a launch, and cheap steps that share a pass."""

import random

import numpy as np
import pytest
from support import assert_same, check, evaluate_until_ctrl_c, quick, sample

import clarray as ca


def relax(xp, u):
    u[1:-1, 1:-1] += u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:] - u[1:-1, :-2]
    return u


def test_a_step_copies_its_frame_in_its_own_launch(families):
    host = sample((70, 90), "i4")
    u = relax(ca, ca.asarray(host))
    with ca.profile() as p:
        assert_same(u, relax(np, host))
    assert p.launches == 1


@pytest.mark.parametrize("dtype", quick(["i1", "f2", "c16"], "i1"))
def test_frames_of_any_widths(families, dtype):
    """Regions touch any sides of the array, and have up to three axes after those that they cover are joined."""
    rng = random.Random(0)

    def step(xp, u, ends):
        region = tuple(slice(before, n - after) for (before, after), n in zip(ends, u.shape, strict=True))
        old = u.copy()
        u[region] = -u[tuple(slice(sum(pair), None) for pair in ends)]
        return u, old

    for shape in [(9, 25, 60), (1, 31, 700), (20_000, 1, 1), (300, 2, 40)] * 3:
        ends = [(rng.randint(0, 1), rng.randint(0, 2)) if n > 20 else (0, 0) for n in shape]
        check(lambda xp, u, ends=ends: step(xp, u, ends), sample(shape, dtype))


@pytest.mark.thorough
def test_regions_that_are_turned_or_lie_across_rows(families):
    def steps(xp, u):
        u[-2:0:-1, 1:] = u[2:, :-1] + 1
        u.T[1:, 1:-1] = u[2:, 1:].T * 2
        u.reshape(-1)[5:-70] = u.reshape(-1)[75:] - 3
        u.reshape(-1, 20)[:, 1:] = u.reshape(-1, 20)[:, :-1] + 4
        return u

    check(steps, sample((50, 60), "i4"))


def test_every_second_cheap_step_is_stored():
    host = sample((12, 12))
    d = ca.asarray(host)
    for k in range(12):
        d, host = ca.minimum(d, d[:, k, None] + d[k]), np.minimum(host, host[:, k, None] + host[k])
    assert str(ca.explain(d)).count(" = ") == 6
    assert_same(d, host)


def collide(xp, f):
    total = f.sum(0, dtype=f.dtype)
    for i in range(3):
        f[i] += total * (i + 2)
    return f


def stream(xp, f):
    for i in range(3):
        f[i] = xp.roll(f[i], i + 1, 1)
    return f


def stream_two(xp, f):
    for i in (0, 2):
        f[i] = xp.roll(f[i], i + 1, 1)
    return f


def stream_last_two(xp, f):
    for i in (2, 1):
        f[i] = xp.roll(f[i], i, 0)
    return f


def swap_and_add(xp, f):
    f[0] = f[1] + f[2]
    f[1] = f[0] - f[1]
    return f


def stacked(xp, f):
    return xp.stack([f[0] + f[1], f[1] * 2, f[2] - 1])


SLABS = {collide: 2, stream: 1, stream_two: 2, stream_last_two: 2, swap_and_add: 2, stacked: 1}


@pytest.mark.parametrize("step", quick(SLABS, collide, stream))
def test_writes_to_slabs_share_a_launch_if_they_are_independent(families, step):
    host = sample((3, 64, 70), "i4")
    result = step(ca, ca.asarray(host))
    with ca.profile() as p:
        assert_same(result, step(np, host))
    assert p.launches == SLABS[step]


@pytest.mark.parametrize("step", quick([collide, stream, stream_two, stacked], stream))
def test_writes_to_slabs_survive_an_interrupt(budgets, step):
    host = sample((3, 64, 70), "i4")
    for moment in (0, 1, 2, 9, 20):
        result = step(ca, ca.asarray(host))
        evaluate_until_ctrl_c(result, moment)
        assert_same(result, step(np, host.copy()))
