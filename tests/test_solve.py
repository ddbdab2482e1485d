import numpy as np
import pytest
from support import INEXACT, check, quick, sample, scaled_residual

import clarray as ca


def assert_solves(a, b):
    x = ca.asnumpy(ca.linalg.solve(ca.asarray(a), ca.asarray(b)))
    assert (x.shape, x.dtype) == (b.shape, a.dtype)
    assert scaled_residual(a, x, b) < 1, a.shape


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
def test_residuals(families, budgets, dtype):
    for n, right in ((2, ()), (15, (3,)), (16, (40,)), (17, ()), (65, (70,)), (130, ())):
        assert_solves(sample((n, n), dtype), sample((n, *right), dtype, 1))


@pytest.mark.parametrize("n", [127, 128, 129, 257, 1100, 2100])
def test_larger_systems(n):
    assert_solves(sample((n, n)), sample((n, 300), seed=1))


def test_pivoting_is_essential(families, budgets):
    n = 100
    tiny_diagonal = sample((n, n))
    np.fill_diagonal(tiny_diagonal, 1e-20)
    far_pivots = np.eye(n)[::-1] + np.triu(sample((n, n)), 1)[::-1] / n
    for a in (
        tiny_diagonal,
        far_pivots,
        np.roll(np.eye(n), 1, 0),
        sample((n, n)) * np.logspace(-8, 8, n)[:, None],
    ):
        assert_solves(a, sample(n, seed=1))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((200, 4, 4), (200, 4, 2)),
        ((3, 40, 40), (40,)),
        ((20, 20), (2, 3, 20, 5)),
        ((2, 1, 9, 9), (3, 9, 2)),
        ((1, 1), (1,)),
    ],
)
def test_stacks_broadcast(families, budgets, left, right):
    check(
        lambda xp, a, b: xp.linalg.solve(a, b),
        sample(left) + 9 * np.eye(left[-1]),
        sample(right),
        ulps=256,
        scale=1,
    )


@pytest.mark.parametrize("kind", quick([(4, "f8"), (1, "f4"), (3, "c8"), (8, "f8")], (4, "f8")), ids=str)
def test_long_stacks_of_tiny_systems(kind):
    n, dtype = kind
    a, b = sample((3, 100, n, n), dtype), sample((100, n, 3), dtype, 1)
    x = ca.asnumpy(ca.linalg.solve(ca.asarray(a).mT, b))
    assert all(scaled_residual(a[i, k].T, x[i, k], b[k]) < 1 for i in range(3) for k in range(100))
    a[2, 50] = 0
    with pytest.raises(np.linalg.LinAlgError):
        ca.linalg.solve(a, b)


def test_views_and_mixed_types(budgets):
    a = np.random.default_rng(0).integers(-9, 9, (60, 60)) + 90 * np.eye(60, dtype=int)
    check(
        lambda xp, a, b: (xp.linalg.solve(a.T, b[::2]), xp.linalg.solve(a * 1.0, a), a),
        a,
        sample(120, "f4"),
        ulps=64,
        scale=1,
    )


def test_empty_systems():
    check(lambda xp: [xp.linalg.solve(xp.ones((0, 0)), xp.ones(0)), xp.linalg.solve(xp.eye(3), xp.ones((3, 0)))])


def test_a_singular_matrix_raises_at_the_call(families, budgets):
    large = sample((70, 70))
    large[:, 50] = 0
    for a in (np.array([[1.0, 2], [2, 4]]), large, np.stack([np.eye(3), np.zeros((3, 3))])):
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            ca.linalg.solve(a, np.ones(a.shape[-1]))


def test_nan_spreads_without_an_error(families):
    a = sample((40, 40))
    a[7, 3] = np.nan
    assert np.isnan(ca.asnumpy(ca.linalg.solve(a, np.ones(40)))).all()


def test_bad_shapes():
    for a in (ca.ones(3), ca.ones((3, 4))):
        with pytest.raises(np.linalg.LinAlgError):
            ca.linalg.solve(a, ca.ones(3))
    with pytest.raises(ValueError, match="needs b of shape"):
        ca.linalg.solve(ca.eye(3), ca.ones(4))
