"""A device groups terms otherwise than NumPy. That may change rounding, and nothing more."""

import numpy as np
import pytest
from support import check, quick

import clarray as ca

INEXACT = ["float64", "float32", "complex64", "complex128"]


def wandering(shape, dtype, rng):
    """Factors whose running products along the first axis cross most of the range, but stay in it, and are exact."""
    reach = np.finfo(dtype).maxexp * 9 // 10
    wave = reach * np.sin(np.arange(shape[0]) / 70).reshape(-1, *(1,) * (len(shape) - 1))
    powers = np.rint(0.7 * wave + rng.uniform(-0.3, 0.3, shape) * reach).astype(int)
    units = rng.choice([1, -1, 1j] if np.dtype(dtype).kind == "c" else [1, -1], shape)
    return (units * 2.0 ** np.diff(powers, axis=0, prepend=0)).astype(dtype)


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
def test_products_stay_in_range(families, budgets, rng, dtype):
    check(lambda xp, a: xp.prod(a), wandering((20_000,), dtype, rng))
    check(lambda xp, a: xp.prod(a), np.tile(np.array([2, 0.5], dtype), 5000))
    check(lambda xp, a: xp.prod(a), np.arange(4000).astype(dtype))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_products_along_axes_and_from_a_start(families, rng, dtype):
    def body(xp, a, tens):
        small = np.finfo(dtype).smallest_normal
        return a.prod(0), a.T.copy().prod(1), xp.prod(tens, initial=0), xp.prod(tens, initial=small)

    check(body, wandering((3000, 20), dtype, rng), np.full(np.finfo(dtype).maxexp + 9, 2, dtype))


@pytest.mark.parametrize(
    "factors", [[np.inf, 2, 0], [np.inf, -2, 1e-300], [np.nan, 0, 1], [-0.0, 3, 1], [1e-310, 1e300, 1e10], [1e200] * 3]
)
def test_products_of_special_values(factors):
    factors = np.array(factors + [1] * 600)
    check(lambda xp, a: (xp.prod(a), xp.cumprod(a)), factors, ulps=2)


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
def test_running_products_stay_in_range(families, budgets, rng, dtype):
    check(lambda xp, a: xp.cumprod(a), wandering((70_000,), dtype, rng))
    check(lambda xp, a: xp.cumprod(a, 0), wandering((500, 7), dtype, rng))
    check(lambda xp, a: xp.cumprod(a), np.arange(20_000).astype(dtype))


@pytest.mark.thorough
def test_products_of_stretches_and_of_updates(families, budgets, rng):
    def body(xp, a, table):
        xp.multiply.at(table, np.arange(6000) % 2, np.full(6000, 1.5))
        return xp.multiply.reduceat(a, [0, 3000]), table

    check(body, np.concatenate([np.arange(3000.0), wandering((5000,), "f8", rng)]), np.array([0, 1e-300]), ulps=3000)


@pytest.mark.parametrize("shape", [(70_001,), (3000, 5), (500,)], ids=str)
@pytest.mark.parametrize("dtype", quick(["float64", "float32"], "float64"))
def test_running_sums_and_products_never_step_back(families, budgets, rng, dtype, shape):
    weights = (rng.random(shape) * rng.choice([0, 0, 1, np.finfo(dtype).eps * 100], shape)).astype(dtype)
    weights[len(weights) // 2 : len(weights) * 2 // 3] = 0
    sums = ca.asnumpy(ca.cumsum(weights, 0))
    assert (np.diff(sums, axis=0) >= 0).all()
    np.testing.assert_allclose(sums, np.cumsum(weights, 0, np.longdouble).astype(dtype), 64 * np.finfo(dtype).eps)
    signed = ca.asnumpy(ca.cumsum(weights * rng.choice([-1, 1], shape).astype(dtype), 0))
    survival = ca.asnumpy(ca.cumprod(1 - weights / 200, 0))
    assert (np.diff(survival, axis=0) <= 0).all()
    for running in (sums, signed, survival):
        assert not np.diff(running, axis=0)[weights[1:] == 0].any()
