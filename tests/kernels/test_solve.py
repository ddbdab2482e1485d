import numpy as np
import pytest
import scipy.linalg
from factorisations import assert_as_stable_as_lapack, assert_within_condition, settings
from support import INEXACT, assert_same, check, quick, sample, scaled_residual

import clarray as ca


def assert_solves(a, b):
    x = ca.asnumpy(ca.linalg.solve(ca.asarray(a), ca.asarray(b)))
    assert (x.shape, x.dtype) == (b.shape, a.dtype)
    assert_as_stable_as_lapack(a, x, b)


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
def test_residuals(families, budgets, dtype):
    for n, right in ((2, ()), (15, (3,)), (16, (40,)), (17, ()), (65, (70,)), (130, ())):
        assert_solves(sample((n, n), dtype), sample((n, *right), dtype, 1))


@pytest.mark.parametrize("n", [127, 128, 129, 257, 1100, 2100])
def test_larger_systems(n):
    assert_solves(sample((n, n)), sample((n, 300), seed=1))


@settings
def test_factors_are_lapacks(families, budgets, dtype):
    """A solve can be stable with the wrong pivots. The sizes lie at the edges of the kernels."""
    for n in (1, 2, 7, 16, 17, 32, 33, 64, 65, 127, 128, 129):
        a = sample((n, n), dtype)
        a[-1, 0] = 9
        lu, pivots = ca.linalg.lu_factor(a)
        expected = scipy.linalg.lu_factor(a)
        assert_same(pivots, expected[1])
        assert_within_condition(lu, expected[0], np.linalg.cond(a))


@pytest.mark.parametrize("n", [16, 128, 256])
def test_the_first_of_equal_rows_is_the_pivot(families, n):
    a = np.roll(scipy.linalg.hadamard(n, "float64"), 5, axis=0)  # whose elimination is exact
    assert_same(ca.linalg.lu_factor(a)[1], scipy.linalg.lu_factor(a)[1])


def test_a_slightly_larger_row_is_the_pivot(families):
    assert_same(ca.linalg.lu_factor([[1 + 2.0**-40, 2], [-1 - 2.0**-39, 3]])[1], np.array([1, 1], "int32"))


def test_a_small_system_takes_two_launches_and_reads_one_flag(families):
    a, b = ca.asarray(sample((100, 100))), ca.asarray(sample(100, seed=1))
    with ca.profile() as p:
        ca.evaluate(ca.linalg.solve(a, b))
    assert (p.launches, p.bytes_to_host) == (2, 1)


@pytest.mark.parametrize("n", [100, 140])
def test_pivoting_is_essential(families, budgets, n):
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
        ((2, 130, 130), (130,)),
        ((20, 20), (2, 3, 20, 5)),
        ((2, 1, 9, 9), (3, 9, 2)),
        ((1, 1), (1,)),
    ],
)
def test_stacks_broadcast(families, budgets, left, right):
    a, b = sample(left) + 9 * np.eye(left[-1]), sample(right)
    assert_within_condition(ca.linalg.solve(a, b), np.linalg.solve(a, b), np.linalg.cond(a).max())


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
    matrix, b, condition = ca.asarray(a), sample(120, "f4"), np.linalg.cond(a)
    assert_within_condition(ca.linalg.solve(matrix.T, ca.asarray(b)[::2]), np.linalg.solve(a.T, b[::2]), condition)
    assert_within_condition(ca.linalg.solve(matrix * 1.0, matrix), np.eye(60), condition)
    assert_same(matrix, a)


def test_empty_systems():
    check(lambda xp: [xp.linalg.solve(xp.ones((0, 0)), xp.ones(0)), xp.linalg.solve(xp.eye(3), xp.ones((3, 0)))])


def test_a_singular_matrix_raises_at_the_call(families, budgets):
    large = [sample((n, n)) * (np.arange(n) != zero) for n, zero in ((70, 50), (128, 127), (140, 0), (140, 139))]
    for a in (np.array([[1.0, 2], [2, 4]]), *large, np.stack([np.eye(3), np.zeros((3, 3))])):
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            ca.linalg.solve(a, np.ones(a.shape[-1]))


@pytest.mark.parametrize("n", [40, 140])
def test_nan_spreads_without_an_error(families, n):
    a = sample((n, n))
    a[7, 3] = np.nan
    among_zeros = np.diag(np.where(np.arange(n) == 7, np.nan, 1))
    for each in (a, among_zeros):
        assert np.isnan(ca.asnumpy(ca.linalg.solve(each, np.ones(n)))).all()


@pytest.mark.thorough
def test_a_long_stack_of_middling_order():
    """NVIDIA cards factor it in panels."""
    a = sample((300, 70, 70))
    a[299] = np.add.outer(np.arange(70), np.arange(70))
    assert_same(ca.linalg.slogdet(a).sign, np.append(np.linalg.slogdet(a[:299]).sign, 0))
    assert_solves(a[:299], sample((299, 70, 1), seed=1))


def test_bad_shapes():
    for a in (ca.ones(3), ca.ones((3, 4))):
        with pytest.raises(np.linalg.LinAlgError):
            ca.linalg.solve(a, ca.ones(3))
    with pytest.raises(ValueError, match="needs b of shape"):
        ca.linalg.solve(ca.eye(3), ca.ones(4))


def test_a_system_too_large_to_keep_moves_its_factors_once():
    a, b = sample((384, 384)), sample((384, 2), seed=1)
    with ca.config(memory_limit=a.nbytes // 4):
        matrix = ca.asarray(a)
        with ca.profile() as direct:
            x = ca.asnumpy(ca.linalg.solve(matrix, b))
        with ca.profile() as by_factors:
            y = ca.asnumpy(ca.linalg.lu_solve(ca.linalg.lu_factor(matrix, check_finite=False), b))
    assert_as_stable_as_lapack(a, x, b)
    assert_as_stable_as_lapack(a, y, b)
    assert direct.flops == by_factors.flops
    assert direct.bytes_to_host < a.nbytes * (1 + 1 / 4)  # the factors, and the part of a that began on the device
    assert direct.bytes_to_device < 0.8 * by_factors.bytes_to_device


@pytest.mark.parametrize("n", quick([200, 400], 200))
def test_elimination_with_views_and_columns_in_several_buffers(n):
    a, b = sample((n, n)), sample((n, 4), "f4", 1)
    with ca.config(memory_limit="1MiB", max_buffer="8KiB" if n == 400 else None):
        x = ca.asnumpy(ca.linalg.solve(ca.asarray(a).T, ca.asarray(b)[::-1]))
    assert_as_stable_as_lapack(a.T, x, b[::-1])


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", INEXACT)
def test_each_height_of_panel(dtype):
    """NVIDIA cards have a kernel for each, and one for few right-hand sides."""
    for shape in ((33, 33), (3, 130, 130), (515, 515), (2051, 70), (4300, 300), (8500, 140), (17000, 70), (34000, 40)):
        a = sample(shape, dtype)
        lu, pivots = map(ca.asnumpy, ca.linalg.lu_factor(a))
        rows, n = shape[-2:]
        product = (np.tril(lu, -1) + np.eye(rows, n)) @ np.triu(lu[..., :n, :])
        for matrix, steps in zip(product.reshape(-1, rows, n), pivots.reshape(-1, n), strict=True):
            for j in reversed(range(n)):
                matrix[[j, steps[j]]] = matrix[[steps[j], j]]
        assert abs(product - a).max() < 10 * n * np.finfo(dtype).eps
        assert abs(np.tril(lu, -1)).max() < (1.42 if a.dtype.kind == "c" else 1.00001)
    assert_solves(sample((515, 515), dtype), sample((515, 3), dtype, 1))


def test_extreme_values_in_a_large_system():
    n = 300
    a, b = sample((n, n), "float64"), sample(n, "float64", seed=1)
    x = ca.linalg.solve(a * 2.0**1000, b * 2.0**1000)
    assert_as_stable_as_lapack(a, x, b)
    assert_within_condition(x, np.linalg.solve(a, b), np.linalg.cond(a))
    tiny = np.diag(np.full(n, 2.0**-1060))  # whose inverse overflows
    assert_same(ca.linalg.solve(tiny[::-1], tiny.diagonal() * np.arange(n)), np.arange(n)[::-1] * 1.0)
    a[7, 3] = np.array(-1).view(np.float64)  # the NaN whose bits are all ones
    assert np.isnan(ca.asnumpy(ca.linalg.solve(a, b))).all()
    a[:, 3] = 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        ca.linalg.solve(a, b)
