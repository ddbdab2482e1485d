"""Joining, rolling and padding on the device, and what they cost."""

import numpy as np
import pytest
from support import DTYPES, assert_same, check, quick, sample

import clarray as ca


@pytest.mark.parametrize("axis", [0, 1, None])
def test_concatenate_views_and_expressions(budgets, families, axis):
    check(lambda xp, a, b: xp.concatenate([a[::-1], b.T, a + 1], axis), sample((70, 45)), sample((45, 70), seed=1))


@pytest.mark.parametrize("dtype", quick(DTYPES, "uint8"))
def test_every_type(budgets, dtype):
    check(lambda xp, a: xp.concatenate([a, a[:0], a[5:]]), sample(9000, dtype))


def test_pieces_that_fit_make_a_result_that_does_not(tiny_budget):
    check(lambda xp, a: xp.block([[a, a[:, :7]] * 3] * 5), sample((30, 33)))


def test_a_result_that_fits_from_pieces_that_do_not(tiny_budget):
    check(lambda xp, a: xp.concatenate([a[::40], a[-3:], a.diagonal()[None]]), sample((90, 90)))


def test_thousands_of_pieces(budgets):
    a = sample((3000, 3))
    assert_same(ca.stack(list(ca.asarray(a))[::-1]), a[::-1])


def test_a_joined_array_is_a_copy():
    def body(xp, a):
        joined = [xp.concatenate([a]), xp.concatenate([a, a]), xp.roll(a, 0), xp.tile(a, 1), xp.pad(a, 0)]
        joined[0][0] = 5
        a[1] = 7
        return [a, *joined]

    check(body, sample(6))


def test_splitting_gives_views():
    def body(xp, a):
        xp.split(a, 3)[1][...] = 0
        xp.rot90(a)[0] = 1
        return a

    check(body, sample((6, 4)))


def test_lists_of_arrays_stay_on_the_device():
    a = sample(9)
    x = ca.asarray(a)
    with ca.profile() as p:
        nested = ca.array([[x[0], x[1]], [x[2], x[3]], x[4:6]])
        ca.evaluate(nested)
    assert p.bytes_to_host == 0
    assert_same(nested, a[:6].reshape(3, 2))


def test_a_few_columns_fuse_with_their_neighbours():
    a = sample(5000)
    x = ca.asarray(a)
    with ca.profile() as p:
        assert_same(ca.column_stack([x, x + 1, x]) * 2, np.column_stack([a, a + 1, a]) * 2)
    assert p.launches == 1


def test_large_pieces_are_computed_in_place():
    a = sample(50_000)
    x = ca.asarray(a)
    with ca.profile() as p:
        assert_same(ca.concatenate([x + 1, x[1:] + 2]), np.concatenate([a + 1, a[1:] + 2]))
    assert p.launches == 2


@pytest.mark.parametrize(("shift", "axis"), [(5, 0), (-70, 1), ((3, 9), (0, 1)), (11, None)])
def test_roll(budgets, shift, axis):
    check(lambda xp, a: xp.roll(a.T, shift, axis), sample((45, 71)))


def _neighbours(xp, u):
    return xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 2, 1) + xp.roll(xp.roll(u, -1, 1), 1, 0)


def test_periodic_stencil(budgets):
    check(lambda xp, u: _neighbours(xp, _neighbours(xp, u)), sample((67, 90)))


@pytest.mark.parametrize(
    "mode", quick(["constant", "edge", "wrap", "reflect", "symmetric", "maximum"], "reflect", "constant")
)
def test_pad(budgets, mode):
    check(lambda xp, a: xp.pad(a, ((2, 90), (3, 1)), mode), sample((40, 50)))


def test_pad_with_a_constant_for_each_side(budgets):
    check(lambda xp, a: xp.pad(a + 1, ((2, 90), (0, 1)), constant_values=((1, 2), (3, 4))), sample((40, 50)))
