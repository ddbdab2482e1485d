import numpy as np
import pytest
import scipy.linalg
from factorisations import assert_as_stable_as_lapack, assert_within_condition, settings
from support import assert_same, check, is_since, quick, sample, scaled_residual

import clarray as ca


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def positive_definite(shape, dtype="float64", condition=100.0):
    q = np.linalg.qr(sample(shape, np.result_type(dtype, "f8"))).Q
    a = q * np.geomspace(1, 1 / condition, shape[-1]) @ adjoint(q)
    return ((a + adjoint(a)) / 2).astype(dtype)


def backward_error(a, factor):
    """The largest element of L L^H - A, beside its row's and column's diagonal, in units of ε."""
    wide = np.result_type(a, "f8")
    roots = np.sqrt(a.diagonal(0, -2, -1).real.astype("f8"))[..., None]
    factor = factor.astype(wide) / roots
    return abs(factor @ adjoint(factor) - a / roots / adjoint(roots)).max() / np.finfo(a.dtype).eps


def assert_factors(a):
    factor = ca.asnumpy(ca.linalg.cholesky(a))
    assert (factor.shape, factor.dtype) == (a.shape, a.dtype)
    assert not np.triu(factor, 1).any()
    diagonal = factor.diagonal(0, -2, -1)
    assert (diagonal.real > 0).all()
    assert not diagonal.imag.any()
    # NumPy works in double precision whatever the type, so LAPACK is asked through SciPy.
    expected = np.stack([scipy.linalg.cholesky(each, lower=True) for each in a.reshape(-1, *a.shape[-2:])])
    assert backward_error(a, factor) <= 4 * max(backward_error(a, expected.reshape(a.shape)), 1), a.shape


@settings
def test_sizes_around_block_edges(families, budgets, dtype):
    for n in (1, 2, 8, 9, 32, 33, 64, 65, 131):
        assert_factors(positive_definite((n, n), dtype))


@pytest.mark.parametrize("n", quick([288, 289, 1100], 288, 289))
def test_larger_matrices(n):
    assert_factors(positive_definite((n, n)))


@settings
def test_hard_matrices(families, budgets, dtype):
    n, limits = 70, np.finfo(dtype)
    a, grades = positive_definite((n, n), dtype), np.geomspace(limits.max**0.4, limits.max**-0.4, n)
    for hard in (
        positive_definite((n, n), dtype, condition=1e-2 / limits.eps),
        a * grades * grades[:, None],
        a * grades[::-1] * grades[::-1, None],
        a * (limits.max / 2),
        a * (limits.smallest_normal / limits.eps),
    ):
        assert_factors(hard.astype(dtype))


@pytest.mark.thorough
@pytest.mark.parametrize("shape", [(300, 4, 4), (2, 3, 20, 20), (3, 70, 70)])
def test_stacks(families, budgets, shape):
    assert_factors(positive_definite(shape))


def test_a_stack_takes_few_launches():
    for shape in ((5000, 4, 4), (50, 64, 64)):
        a = ca.asarray(positive_definite(shape))
        with ca.profile() as p:
            ca.linalg.cholesky(a)
        assert p.launches <= 8
        assert p.flops == a.size * shape[-1] // 3


@pytest.mark.parametrize("dtype", quick(["float64", "complex128"], "float64"))
@pytest.mark.parametrize("upper", [False, True])
def test_only_one_triangle_is_read(budgets, upper, dtype):
    a = positive_definite((70, 70), dtype)
    expected = np.linalg.cholesky(a, upper=upper)
    a[np.tril_indices(70, -1) if upper else np.triu_indices(70, 1)] = np.nan
    matrix = ca.asarray(a)
    assert_within_condition(ca.linalg.cholesky(matrix, upper=upper), expected, np.linalg.cond(expected))
    assert_same(matrix, a)


@pytest.mark.parametrize("families", quick(["native", "portable"], "native"), indirect=True)
def test_an_indefinite_matrix_raises_at_the_call(families, budgets):
    late = positive_definite((70, 70))
    late[66, 66] = -1
    for a in (np.array([[1.0, 3], [3, 1]]), np.ones((2, 2)), late, np.stack([np.eye(3), np.zeros((3, 3))])):
        with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
            ca.linalg.cholesky(a)
    with pytest.raises(np.linalg.LinAlgError, match=r"^67-th leading minor"):
        ca.linalg.cho_factor(late, lower=True)


def test_nan_spreads_without_an_error(families):
    a = positive_definite((40, 40))
    a[7, 3] = np.nan
    factor = ca.asnumpy(ca.linalg.cholesky(a))
    assert np.isfinite(factor[:7]).all()
    assert np.isnan(factor[-1, 7:]).all()


@pytest.mark.thorough
def test_the_factor_is_known_to_be_triangular():
    n = 100
    a, b = positive_definite((n, n)), sample(n)
    lower, upper = ca.linalg.cholesky(a), ca.linalg.cholesky(a, upper=True)
    with ca.profile() as p:
        solutions = [ca.asnumpy(ca.linalg.solve(last, ca.linalg.solve(lower, b))) for last in (lower.T, upper)]
    assert p.flops < 10 * n**2
    assert all(scaled_residual(a, x, b) < 1 for x in solutions)


@pytest.mark.parametrize("lower", [False, True])
def test_cho_solve(budgets, lower):
    a, b = positive_definite((70, 70)), sample((70, 3))
    assert_as_stable_as_lapack(a, ca.linalg.cho_solve(ca.linalg.cho_factor(a, lower), b), b)


class TestConventions:
    @pytest.fixture(autouse=True)
    def interpreted(self):
        with ca.config(device="numpy"):
            yield

    @pytest.mark.parametrize("upper", [False, True])
    def test_types_and_empty_shapes(self, upper):
        for a in (np.array([[4, 2], [2, 5]]), np.eye(2, dtype=bool), np.ones((0, 0), "f4"), np.ones((0, 3, 3), "c8")):
            check(lambda xp, a: xp.linalg.cholesky(a, upper=upper), a)

    @pytest.mark.parametrize("lower", [False, True])
    @pytest.mark.parametrize(
        ("left", "right"), [((5, 5), (5,)), ((5, 5), (2, 5, 3)), ((3, 5, 5), (5,)), ((5, 5), (5, 0)), ((0, 0), (0,))]
    )
    def test_cho_solve_takes_scipys_factors_and_ours(self, lower, left, right):
        a, b = positive_definite(left, "complex128"), sample(right, "float32")
        for module in (scipy.linalg, ca.linalg) if a.ndim == 2 or is_since(scipy, "1.16.0") else [ca.linalg]:
            factor, _ = module.cho_factor(a, lower=lower)
            assert_within_condition(ca.linalg.cho_solve((factor, lower), b), np.linalg.solve(a, b), condition=100)

    def test_bad_input(self):
        for a in (np.ones(3), np.ones((3, 4))):
            with pytest.raises(np.linalg.LinAlgError):
                ca.linalg.cholesky(a)
            with pytest.raises(ValueError, match="square"):
                ca.linalg.cho_factor(a)
            with pytest.raises(ValueError, match="square"):
                ca.linalg.cho_solve((a, True), np.ones(3))
        with pytest.raises(ValueError, match="incompatible dimensions"):
            ca.linalg.cho_solve((np.eye(3), True), np.ones(4))
        with pytest.raises(TypeError, match="float16"):
            ca.linalg.cholesky(np.eye(2, dtype="f2"))

    def test_check_finite(self):
        a = np.array([[4, 2], [np.nan, 5]])
        with pytest.raises(ValueError, match="infs or NaNs"):
            ca.linalg.cho_factor(a)
        factor = ca.linalg.cho_factor(a, check_finite=False)
        assert_same(factor[0], np.array([[2.0, 1], [0, 2]]))
        with pytest.raises(ValueError, match="infs or NaNs"):
            ca.linalg.cho_solve(factor, [1, np.inf])
        assert not np.isfinite(ca.asnumpy(ca.linalg.cho_solve(factor, [1, np.inf], check_finite=False))).any()


@pytest.mark.thorough
@pytest.mark.parametrize("shape", [(181, 181), (500, 500), (2, 5, 57, 57)])
def test_the_budget_holds_near_the_largest_whole_matrix(families, shape):
    with ca.config(memory_limit="1MiB"), ca.profile() as p:
        assert_factors(positive_definite(shape))
    assert p.peak_device_bytes <= 1 << 20


@pytest.mark.thorough
def test_work_groups_of_one(describe_device):
    describe_device(kind="gpu", max_group=1, compute_units=2, compute_capability=None)
    assert_factors(positive_definite((70, 70)))


def test_solving_with_a_factor_needs_no_further_check():
    a = sample((9, 9))
    factor = ca.linalg.cholesky(a @ a.T + np.eye(9))
    with ca.profile() as profile:
        x = ca.linalg.solve(factor.T, ca.linalg.solve(factor, a))
    assert (profile.launches, profile.bytes_to_host) == (0, 0)
    assert scaled_residual(a @ a.T + np.eye(9), ca.asnumpy(x), a) < 1
