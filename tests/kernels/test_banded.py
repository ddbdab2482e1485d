"""`solve_banded`: systems whole and in chunks, judged by their residuals and by LAPACK's verdict on singularity."""

import numpy as np
import pytest
import scipy.linalg
from factorisations import settings
from support import assert_same, quick, sample

import clarray as ca
from clarray.backends.opencl.kernels.banded import tiled
from clarray.scipy.linalg import _banded, solve_banded


def product(upper, ab, x):
    y, n = np.zeros_like(x), ab.shape[-1]
    for k, diagonal in zip(range(upper, -n, -1), np.moveaxis(ab, -2, 0), strict=False):
        rows, columns = slice(max(-k, 0), max(n - k, 0)), slice(max(k, 0), n + min(k, 0))
        y[..., rows, :] += diagonal[..., columns, None] * x[..., columns, :]
    return y


def backward_error(upper, ab, x, b):
    """The worst ‖Ax - b‖ / (‖A‖ ‖x‖ ε) of any system and column, in the maximum norm."""
    eps, (ab, x) = np.finfo(x.dtype).eps, (each.astype(np.result_type(each, "f8")) for each in (ab, x))
    norm = product(upper, abs(ab), np.ones(x.shape)).max(-2)
    return (abs(product(upper, ab, x) - b).max(-2) / (norm * abs(x).max(-2))).max() / eps


def assert_solves(lower, upper, ab, b, limit=4):
    x = ca.asnumpy(solve_banded((lower, upper), ab, b))
    assert (x.shape[-2:], x.dtype) == (b.shape[-2:], ab.dtype)
    assert backward_error(upper, ab, x, b) < limit, (lower, upper, ab.shape)


def constant(n, *values):
    return np.repeat(np.array(values, float)[:, None], n, 1)


def conserving(up, down):
    """A tridiagonal matrix whose rows add up to zero."""
    return np.stack([np.append(0, -up), np.append(up, 0) + np.append(0, down), np.append(-down, 0)])


@pytest.fixture
def chunks(families, describe_device, monkeypatch):
    """Cut short systems too. It gives a list that says, for each, whether the chunks' answer was rejected."""
    if ca.asarray(0).device.kind == "cpu":
        describe_device(compute_units=64)
    verdicts, confirmed, eliminated = [], _banded._confirmed, _banded._eliminated
    monkeypatch.setattr(tiled, "_SHORTEST_CUT_ON_A_CPU", 100)
    monkeypatch.setattr(tiled, "_SHORTEST_CUT_ON_A_GPU", 100)

    def confirming(*arguments):
        verdicts.append(False)
        return confirmed(*arguments)

    def eliminating(*arguments, may_reorder):
        if not may_reorder:
            verdicts[-1] = True
        return eliminated(*arguments, may_reorder)

    monkeypatch.setattr(_banded, "_confirmed", confirming)
    monkeypatch.setattr(_banded, "_eliminated", eliminating)
    return verdicts


@settings
def test_stacks_that_need_pivoting(families, budgets, dtype):
    for stack, n, k in (((), 2, 1), ((70,), 64, 1), ((2, 3), 9, 5), ((), 1500, 2), ((), 5, 400)):
        assert_solves(1, 1, sample((*stack, 3, n), dtype), sample((*stack, n, k), dtype, 1))
    assert_solves(1, 1, constant(64, 1, 0, 1).astype(dtype), sample((3, 64, 1), dtype))


def test_the_order_of_elimination_is_lapacks(families):
    """Small integers and pivots that are powers of two leave no rounding, if the same pivots are chosen."""
    ab = np.stack([conserving(*np.ones((2, 40))) for _ in range(3)])
    ab[:, 1, -1] += [1, 2, 2.0**-40]
    b = np.arange(41.0) % 3
    assert_same(solve_banded((1, 1), ab, b), np.stack([scipy.linalg.solve_banded((1, 1), each, b) for each in ab]))


@pytest.mark.parametrize("band", quick([(2, 1), (0, 1), (2, 0), (4, 4), (9, 6)], (2, 1)), ids=str)
def test_other_narrow_bands(budgets, band):
    lower, upper = band
    for n in (lower + upper + 1, 150):
        ab = sample((3, lower + upper + 1, n))
        ab[:, upper] += 0 if lower and upper else 4  # a random triangle's inverse would overflow
        ab[:, 0, :upper] = ab[:, -1, n - lower :] = np.nan  # these lie outside the matrix
        x = ca.asnumpy(solve_banded(band, ab, b := sample((n, 2)), check_finite=False))
        assert backward_error(upper, ab, x, b) < 4


@pytest.mark.parametrize("dtype", quick(["float64", "float32", "complex128"], "float64"))
def test_long_systems_are_cut_into_chunks(chunks, budgets, dtype):
    for shape, k in (((3, 101), 1), ((2, 3, 1234), 3), ((3, 9001), 1)):
        ab = sample(shape, dtype) + np.array([[0], [4 * (dtype != "float64")], [0]], dtype)
        assert_solves(1, 1, ab, sample((shape[-1], k), dtype, 1))
    assert chunks == [False] * 3


def test_chunks_are_stable_without_a_dominant_diagonal(chunks):
    """A row may take part in every step of its chunk, so errors can reach that many times LAPACK's."""
    n = 9000
    for diagonals in ((-1, 2, -1), (-1, 1.999, -1), (-1, 0.7, -1), (0.5, 2, -2.5), (1, 0, 1)):
        assert_solves(1, 1, constant(n, *diagonals), sample((n, 1), "f8"), limit=60)
    assert chunks == [False] * 5


def test_the_scale_of_rows_does_not_matter_to_chunks(chunks):
    n = 3000
    scales, ab, x = 10 ** (60 * sample(n, "f8").clip(-2, 2)), constant(n, -1, 3, -1), sample(n, "f8", 1)
    ab *= [np.roll(scales, 1), scales, np.roll(scales, -1)]
    assert_same(solve_banded((1, 1), ab, product(1, ab, x[:, None])[:, 0]), x, ulps=5 * 4, scale=1)  # cond is 5
    assert chunks == [False]


@pytest.mark.parametrize("contrast", [1e3, 1e6, 1e9, 1e12])
def test_the_scale_of_columns_does_not_matter_to_chunks(chunks, contrast):
    """Layers of two materials. The chunks alone would lose as many digits as the contrast has."""
    n = 3000
    ab, b = constant(n, -1, 2.5, -1) * np.where(np.arange(n) // 97 % 2, contrast, 1), np.ones(n)
    assert_same(solve_banded((1, 1), ab, b), scipy.linalg.solve_banded((1, 1), ab, b), ulps=9 * 64)  # cond is 9
    assert chunks == [False] or contrast > 1e6


def test_a_solution_that_underflows_is_accepted(chunks):
    assert_solves(1, 1, constant(3000, -1, 9, -1), np.eye(3000, 1))
    assert chunks == [False]


@pytest.mark.thorough
@pytest.mark.exhaustive
@pytest.mark.parametrize("band", [(2, 2), (1, 0), (0, 2), (5, 3)], ids=str)
def test_chunks_of_other_bands(chunks, band):
    lower, upper = band
    ab = sample((lower + upper + 1, 30_011), "f8")
    ab[upper] += 0 if lower == upper else 9
    assert_solves(lower, upper, ab, sample((30_011, 2), "f8"))
    assert chunks == [False]


@pytest.mark.parametrize("n", [7, 9001])
def test_what_lapack_finds_singular_raises(chunks, n):
    ones, is_left = np.ones(n - 1), np.arange(n - 1) < n // 3
    zero_column, block = constant(n, 1, 4, 1), constant(n, 1, 4, 1)
    zero_column[:, n // 2] = 0
    block[:, 1:5] = [[1, 0, 3, 0], [4, 1, 9, 4], [0, 3, 0, 1]]
    for ab in (
        conserving(ones, ones),
        conserving(ones, 2 * ones),
        conserving(1.0 + is_left, 2.0 - is_left),
        constant(n, 1, 0, 1),
        zero_column,
        block,
    ):
        with pytest.raises(np.linalg.LinAlgError, match="singular matrix"):
            scipy.linalg.solve_banded((1, 1), ab, np.ones(n))
        with pytest.raises(np.linalg.LinAlgError, match="singular matrix"):
            solve_banded((1, 1), np.stack([constant(n, 1, 4, 1), ab]), np.ones(n))


def test_doubtful_chunks_give_way_to_lapacks_order(chunks):
    ab, b = conserving(*np.ones((2, 2000))), np.arange(2001.0) % 3
    ab[1, -1] += 2.0**-50
    assert_same(solve_banded((1, 1), ab, b), scipy.linalg.solve_banded((1, 1), ab, b))
    b[5] = ab[1, 700] = np.nan
    assert np.isnan(ca.asnumpy(solve_banded((1, 1), ab, b, check_finite=False))).all()
    assert chunks == [True, True]


def test_a_watchdog_gets_short_launches(describe_device, monkeypatch):
    describe_device(has_watchdog=True, compute_units=1)
    monkeypatch.setattr("clarray.backends.opencl.launch.watchdog._OPERATIONS_PER_UNIT", 10**6)
    with ca.profile() as profile:
        assert_solves(1, 1, sample((3, 2000)), sample((2000, 1)))
    assert profile.launches >= 10


def test_a_stack_takes_few_launches_and_reads_one_flag():
    ab, b = ca.asarray(sample((5000, 3, 16))), ca.asarray(sample((5000, 16, 1)))
    with ca.profile() as profile:
        ca.evaluate(solve_banded((1, 1), ab, b, check_finite=False))
    assert profile.launches <= 4
    assert profile.bytes_to_host <= 4
    with ca.profile() as profile:
        ca.evaluate(solve_banded((1, 1), ab, b))
    assert profile.bytes_to_host <= 4


@pytest.mark.parametrize("band", [(1, 1), (0, 0), (20, 20)], ids=str)
def test_what_is_not_finite_is_refused_before_what_is_singular(interpreted, band):
    ones = np.ones((sum(band) + 1, 30))
    for ab, b in ((ones * np.nan, ones[0]), (0 * ones, ones[0] * np.inf), (ones * np.inf, np.ones((30, 0)))):
        with pytest.raises(ValueError, match="infs or NaNs"):
            solve_banded(band, ab, b)


@pytest.mark.thorough
def test_a_cpu_takes_a_wide_band_in_one_sweep():
    with ca.profile() as profile:
        assert_solves(100, 100, sample((201, 600)), sample((600, 1)), limit=20)
    assert profile.launches < 20 or ca.asarray(0).device.kind != "cpu"


def test_a_long_system_stays_within_the_budget():
    with ca.config(memory_limit="1MiB"), ca.profile() as profile:
        assert_solves(1, 1, sample((3, 100_000)), sample((100_000, 1)))
    assert profile.peak_device_bytes <= 1 << 20
    with ca.config(max_buffer=64), pytest.raises(MemoryError, match="solve_banded needs a max_buffer"):
        solve_banded((1, 1), sample((3, 20)), sample(20), check_finite=False)


@pytest.mark.parametrize("device_name", quick(["numpy", None], "numpy"))
def test_wide_bands_are_factored_in_panels(monkeypatch, device_name):
    for name, value in (("_WIDEST_ON_A_CPU", 0), ("_WIDEST_ON_A_GPU", 0), ("_PANEL", 16)):
        monkeypatch.setattr(_banded, name, value)
    with ca.config(device=device_name):
        for lower, upper, n in ((5, 5, 70), (20, 19, 64), (9, 8, 4), (0, 3, 17), (3, 0, 33)):
            ab = sample((2, lower + upper + 1, n))
            ab[:, upper] += 0 if lower and upper else 4
            assert_solves(lower, upper, ab, sample((n, 2)))
        ab[1, :, 20] = 0
        with pytest.raises(np.linalg.LinAlgError, match="singular matrix"):
            solve_banded((lower, upper), ab, np.ones(n))


def test_conventions(interpreted):
    ab, b = sample((3, 5), "f8") + constant(5, 0, 4, 0), sample(5, "f8")
    for left, right in (
        (ab, b),
        (ab.astype("f4"), b.astype("c8")),
        (ab.astype("i1"), b.astype("f4")),
        (ab[:, :1], [2.0]),
    ):
        assert_same(solve_banded((1, 1), left, right), scipy.linalg.solve_banded((1, 1), left, right), ulps=8, scale=1)
    assert_same(solve_banded((0, 0), ab[1:2], b), b / ab[1])
    assert_same(solve_banded((1, 1), ab, np.ones((2, 5, 0))), np.ones((2, 5, 0)))
    mixed = np.stack([scipy.linalg.solve_banded(band, ab, b) for band in ((2, 0), (1, 1), (2, 0))])
    assert_same(solve_banded(([2, 1, 2], [0, 1, 0]), ab, b), mixed)
    for band, right, words in (((1, 2), b, "l\\+u\\+1"), ((3, -1), b, "negative"), ((1, 1), b[:4], "not compatible")):
        with pytest.raises(ValueError, match=words):
            solve_banded(band, ab, right)
    with pytest.raises(ValueError, match="infs or NaNs"):
        solve_banded((1, 1), ab, b * np.inf)
