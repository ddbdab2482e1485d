"""A device groups terms otherwise than NumPy. That may change rounding, and nothing more."""

import numpy as np
import pytest
import support
from support import assert_same, check, quick, sample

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


def matrices(dtype, *scales, n=48):
    """Positive, so that each element of a product is accurate. A scale of one stands for 2/3 of the range."""
    unit = 2.0 ** (np.finfo(dtype).maxexp * 2 // 3)
    return [((1 + abs(sample((n, n), seed=k))) / n * unit**scale).astype(dtype) for k, scale in enumerate(scales)]


CHAINS = {
    "matmul": lambda xp, a, b, c: a @ b @ c[0],
    "number": lambda xp, a, b, c: xp.ones(48, a.dtype) @ (a @ b) @ c[0],
    "scaled": lambda xp, a, b, c: (a @ b / 3) @ c[0],
    "einsum": lambda xp, a, b, c: xp.einsum("ij,jk,k", a, b, c[0]),
}


@pytest.mark.parametrize("chain", quick(CHAINS, "matmul"))
@pytest.mark.parametrize("dtype", quick(["float64", "float32", "complex64"], "float64"))
def test_a_chain_has_the_range_of_its_written_order(budgets, dtype, chain):
    for scales in [(0, 0, 0), (-1, 1, 1), (1, -1, -1)]:
        check(CHAINS[chain], *matrices(dtype, *scales), ulps=64)
    a, b, c = matrices(dtype, 0, 0, -1)  # one row alone underflows
    a[0, 1:], a[0, 0], b[0] = 0, 1 / c[0, 0], c[0]
    check(CHAINS[chain], a, b, c, ulps=64)


@pytest.mark.parametrize("chain", quick(CHAINS, "matmul"))
@pytest.mark.parametrize("special", quick([0, np.nan], 0))
def test_zeros_and_nan_in_the_data_keep_the_cheap_order(chain, special):
    a, b, c = matrices(support.USUAL_DTYPE, 0, 0, 0)
    a[3] = b[5] = special
    with ca.profile() as profile:
        check(CHAINS[chain], a, b, c, ulps=64)
    assert profile.flops < len(a) ** 3


@pytest.mark.parametrize(("zero_in", "most_launches"), [(0, 3), (1, 8)])
def test_zeros_cost_a_chain_few_launches(zero_in, most_launches):
    given = matrices(support.USUAL_DTYPE, 0, 0, 0)
    given[zero_in][3] = 0
    a, b, c = map(ca.asarray, given)
    with ca.profile() as profile:
        ca.evaluate(a @ b @ c[0])
    assert profile.launches <= most_launches


@pytest.mark.parametrize("shape", quick([(4, 4), (300, 512)], (4, 4)), ids=str)
def test_a_scaling_keeps_its_effect_on_the_range(shape):
    check(lambda xp, a: (a / 1e4).T @ (a / 1e4), np.full(shape, 1e20, "f4"), ulps=64)
    check(lambda xp, a: (a * 1e4).T @ (a * 1e4), np.full(shape, 1e-23, "f4"), ulps=64)


@pytest.mark.thorough
def test_an_inverse_times_a_vector_has_the_range_of_a_product():
    def body(xp, a, b):
        return xp.linalg.inv(a) @ b

    check(body, np.float32([[1e10, 1e10], [1e10, -1e10]]), np.float32([3e38, -2e38]), ulps=8)
    check(body, np.float32([[1e-30, 1e-30], [0, 1]]), np.float32([0, 1e-20]), ulps=8)


@pytest.mark.thorough
def test_a_replayed_chain_checks_its_range_again():
    chain = ca.jit(lambda a, b, c, s: (s * a) @ b @ c[0])
    for scales, s in [((0, 0, 0), 2.0), ((-1, 1, 1), 2.0), ((1, 1, 0), 1e-25), ((0, 0, 0), 3.0)]:
        a, b, c = matrices("float32", *scales)
        assert_same(chain(*map(ca.asarray, (a, b, c)), s), (s * a) @ b @ c[0], ulps=64)


@pytest.mark.parametrize("length", quick([1009, 17, 2 * 4099], 1009))
def test_a_transform_with_a_large_prime_factor_has_the_whole_range(length):
    info = np.finfo("f4")
    for size in (info.max / length / 2, info.smallest_normal * 100):
        line = np.full(length, size, "c8")
        check(lambda xp, a: xp.fft.fft(a), line, ulps=16, scale=float(size) * length)
        check(lambda xp, a: xp.fft.ifft(a), line, ulps=16, scale=float(size))


def test_uneven_slopes_have_the_whole_range(interpreted):
    check(
        lambda xp, f, x: xp.gradient(f, x)[1:-1],
        np.float32([3e38, -3e38, 2e38, 0]),
        np.float32([0, 10, 40, 45]),
        ulps=8,
    )
    check(
        lambda xp, f, x: xp.gradient(f, x),
        np.float32([0, 1e36, 0, 1e36]),
        np.float32([0, 1, 1e4, 2e4]),
        ulps=8,
        scale=1e36,
    )


def test_a_gap_has_a_slope_between_evenly_spaced_places(interpreted):
    check(lambda xp, f, x: xp.gradient(f, x), np.array([1, np.nan, 3, 4, np.inf, 9]), np.arange(6.0))


@pytest.mark.parametrize("name", quick(["exp", "sinh", "cosh"], "exp"))
def test_exponentials_reach_the_largest_number(families, name):
    edge = np.log(np.finfo(float).max) + (name != "exp") * np.log(2)
    x = np.concatenate([edge - 10.0 ** -np.arange(-1, 12), [edge + 1e-9, 800, 1e200, np.inf, np.nan, 0]])
    check(lambda xp, x: getattr(xp, name)(x), np.concatenate([x, -x[x != 800]]), ulps=4)


@pytest.mark.parametrize("tiny", [3e-308, 5e-324, 1e-280])
def test_shares_of_tiny_shapes_are_all_or_nothing(interpreted, tiny):
    rng = ca.random.default_rng(0)
    for shares in (rng.beta(tiny, 3 * tiny, 4000), rng.dirichlet([tiny, 0, 3 * tiny], 4000)[:, 0]):
        assert set(shares.tolist()) == {0, 1}
        assert abs(shares.mean() - 0.25) < 0.03


def test_ratios_of_tiny_and_huge_freedom_are_numbers(interpreted):
    rng = ca.random.default_rng(0)
    assert not rng.f(3e-308, 1e17, 100).any()
    assert not rng.noncentral_f(3e-308, 1e17, 0, 100).any()
