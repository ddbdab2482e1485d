import itertools

import numpy as np
import pytest
import scipy.linalg
from factorisations import assert_as_stable_as_lapack, assert_within_condition
from support import INEXACT, assert_same, check, quick, sample, scaled_residual

import clarray as ca


@pytest.mark.parametrize("dtype", [*INEXACT, "int8"])
@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (5, 5), (2, 3, 4, 4), (0, 3, 3), (2, 0, 0)])
def test_inverses_determinants_and_powers(interpreted, shape, dtype):
    def body(xp, a):
        powers = [xp.linalg.matrix_power(a, n) for n in (0, 1, 2, 5, -1, -2)]
        return [xp.linalg.inv(a), xp.linalg.det(a), *xp.linalg.slogdet(a), *powers]

    check(body, (sample(shape, dtype) / 3 + 2 * np.eye(shape[-1])[::-1]).astype(dtype), ulps=64, scale=1)


@pytest.mark.parametrize("dtype", quick(["float64", "complex64"], "float64"))
def test_inverse_and_determinant_on_the_device(budgets, dtype):
    a = sample((70, 70), dtype) / 5
    assert_as_stable_as_lapack(a, ca.linalg.inv(a), np.eye(70))
    check(lambda xp, a: [xp.linalg.det(a), *xp.linalg.slogdet(a)], a, ulps=np.linalg.cond(a))


@pytest.mark.parametrize("condition", [1e3, 1e9, 1e14])
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_inverses_of_hard_matrices_are_as_good_as_numpys(condition, scale):
    u, v = (np.linalg.qr(sample((65, 65), seed=seed))[0] for seed in (0, 1))
    a = u * np.geomspace(scale, scale / condition, 65) @ v
    ours, numpys = (scaled_residual(a, x, np.eye(65)) for x in (ca.asnumpy(ca.linalg.inv(a)), np.linalg.inv(a)))
    assert ours < 8 * numpys


def test_determinants_at_the_edges(interpreted):
    for a in (
        np.diag([1e200, 1e200, 1e-200, -1e-200]),
        np.diag([1e-200, 1e-200, 1e200, 1e200]),
        np.diag([1e200, -1e200]),
        np.array([[1.0, 2], [2, 4]]),
        np.zeros((3, 3), "c16"),
    ):
        check(lambda xp, a: [xp.linalg.det(a), *xp.linalg.slogdet(a)], a, ulps=512)
    assert ca.linalg.det([[1, 2], [3, 4]]) == -2
    assert np.isnan(ca.linalg.det([[1, np.nan], [3, 4]]).item())
    assert ca.linalg.slogdet(np.eye(2))._fields == ("sign", "logabsdet")


def test_tensors_chains_and_small_functions(interpreted):
    def body(xp, t, a, v):
        la = xp.linalg
        return [
            la.tensorinv(t), la.tensorinv(t.reshape(6, 3, 2), 1), la.tensorsolve(t, a[:2]),
            la.tensorsolve(t, a[:, :2], (1, 0)), la.multi_dot([a, a]), la.multi_dot([v, a, a.T, v]),
            la.multi_dot([a[:2], a, a, v]), la.multi_dot([v, a, a[:, :0]]), la.matmul(a, v), la.outer(v, v),
            la.cross(a, v), la.tensordot(a, a, axes=1), la.vecdot(a, v), la.trace(t, offset=1), la.diagonal(t),
            la.matrix_transpose(t),
        ]  # fmt: skip

    check(body, sample((2, 3, 3, 2)), sample((3, 3), seed=1), sample(3), ulps=64, scale=1)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (np.linalg.LinAlgError, lambda la: la.inv(np.zeros((3, 3)))),
        (np.linalg.LinAlgError, lambda la: la.inv(np.ones((2, 3)))),
        (np.linalg.LinAlgError, lambda la: la.det(np.ones(3))),
        (np.linalg.LinAlgError, lambda la: la.matrix_power(np.zeros((2, 2)), -1)),
        (np.linalg.LinAlgError, lambda la: la.tensorsolve(np.ones((2, 3, 4)), np.ones(2))),
        (np.linalg.LinAlgError, lambda la: la.multi_dot([np.eye(2), np.ones(2), np.eye(2)])),
        (TypeError, lambda la: la.inv(np.eye(2, dtype="f2"))),
        (TypeError, lambda la: la.matrix_power(np.eye(2), 1.5)),
        (ValueError, lambda la: la.multi_dot([np.eye(2)])),
        (ValueError, lambda la: la.multi_dot([np.eye(2), np.eye(2), np.eye(3)])),
        (ValueError, lambda la: la.tensorinv(np.eye(2), 0)),
        (ValueError, lambda la: la.outer(np.eye(2), np.ones(2))),
        (ValueError, lambda la: la.cross(np.ones(2), np.ones(2))),
    ],
)
def test_errors_are_numpys(interpreted, error, call):
    for xp in (np, ca):
        with pytest.raises(error):
            call(xp.linalg)


@pytest.mark.parametrize("dtype", [*INEXACT, "int16"])
def test_solve_triangular(interpreted, dtype):
    a = (sample((6, 6), "f4" if dtype == "int16" else dtype) + 5 * np.eye(6)).astype(dtype)
    for trans, lower, unit, b in itertools.product(
        (0, "T", 2), (False, True), (False, True), (a[0], a[:, :2], a[:, :0])
    ):
        expected = scipy.linalg.solve_triangular(a, b, trans, lower, unit)
        triangle = np.tril(a, -1) if lower else np.triu(a, 1)
        condition = np.linalg.cond(triangle + (np.eye(6) if unit else np.diag(a.diagonal())))
        assert_within_condition(ca.linalg.solve_triangular(a, b, trans, lower, unit), expected, condition)


def assert_factors(a):
    lu, pivots = map(ca.asnumpy, ca.linalg.lu_factor(a))
    # Older SciPy refuses empty matrices.
    expected_lu, expected_pivots = scipy.linalg.lu_factor(a) if a.size else (a, np.zeros(0, np.int32))
    np.testing.assert_array_equal(pivots, expected_pivots, strict=True)
    np.testing.assert_allclose(lu, expected_lu, rtol=0, atol=16 * max(a.shape) * np.finfo(a.dtype).eps, strict=True)


def assert_solves_with_factors(a, b):
    for factors in (ca.linalg.lu_factor(a), scipy.linalg.lu_factor(a)):
        for trans, turned in enumerate((a, a.T, a.conj().T)):
            assert scaled_residual(turned, ca.asnumpy(ca.linalg.lu_solve(factors, b, trans)), b) < 1


@pytest.mark.parametrize("dtype", INEXACT)
def test_lu(interpreted, dtype):
    for shape in ((1, 1), (7, 7), (9, 4), (4, 9), (0, 0), (3, 0)):
        assert_factors(sample(shape, dtype))
    for shape in (7, (7, 3)):
        assert_solves_with_factors(sample((7, 7), dtype), sample(shape, dtype, 1))


@pytest.mark.thorough
def test_lu_on_the_device(budgets):
    for shape in ((50, 50), (90, 40), (40, 90)):
        assert_factors(sample(shape))
    assert_solves_with_factors(sample((50, 50)), sample((50, 30), seed=1))


def test_the_request_for_single_precision_is_followed(interpreted):
    whole, older = np.array([[4, 1], [1, 3]]), ca.asarray([[4.0, 1], [1, 3]])
    la, names = ca.linalg, ("cholesky", "cond", "det", "eigvalsh", "inv", "pinv", "svdvals")
    calls = [getattr(la, name) for name in names] + [
        lambda a: la.solve(a, a), lambda a: la.lstsq(a, a)[0], lambda a: la.lstsq(a[:1], a[0, :1])[0],
        lambda a: la.lu_solve(la.lu_factor(a), a), lambda a: la.solve_triangular(a, a), lambda a: la.qr(a).Q,
    ]  # fmt: skip
    for call in calls:
        expected = ca.asnumpy(call(whole)).astype("f4")
        with ca.config(float64="float32"):
            assert_same([call(whole), call(older)], [expected] * 2, ulps=8, scale=1)
    with ca.config(float64="float32"):
        assert_same(la.pinv(np.ones((3, 3))), np.full((3, 3), 1 / 9, "f4"), ulps=8)
        assert_same(ca.blas.gemm(1, whole, whole), (whole @ whole).astype("f4"))
        assert ca.blas.gemm(1, whole, whole, 1, older, overwrite_c=1) is older
    assert_same(older, whole @ whole + whole * 1.0)


def test_scipys_checks(interpreted):
    a, b, nan = np.triu(np.ones((3, 3))), np.ones(3), np.full((3, 3), np.nan)
    with pytest.raises(np.linalg.LinAlgError, match="diagonal 1"):
        ca.linalg.solve_triangular(a - np.diag([0, 1, 0]), b)
    with pytest.warns(scipy.linalg.LinAlgWarning, match="number 2"):
        ca.linalg.lu_factor(np.ones((3, 3)))
    assert_same(ca.linalg.solve_triangular(a + np.tril(nan, -1), b, check_finite=False), np.array([0.0, 0, 1]))
    for call in (
        lambda: ca.linalg.solve_triangular(a, nan),
        lambda: ca.linalg.solve_triangular(a[:2], b),
        lambda: ca.linalg.solve_triangular(a, b, trans="X"),
        lambda: ca.linalg.lu_factor(nan),
        lambda: ca.linalg.lu_solve((a, [0, 1, 3]), b),
        lambda: ca.linalg.lu_solve((a, [0, 1]), b),
        lambda: ca.linalg.lu_solve((a, [0, 1, 2]), b[:2]),
    ):
        with pytest.raises(ValueError):
            call()
