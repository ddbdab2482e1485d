import numpy as np
import pytest
import scipy.linalg
from factorisations import assert_within_condition, settings
from support import assert_same, check, quick, sample

import clarray as ca


def errors(a, q, r):
    """The worst column's relative residual, and the loss of orthogonality, in units of ε."""
    eps, wide = np.finfo(a.dtype).eps, np.result_type(a, "f8")
    sizes = np.maximum(abs(a).max(-2, keepdims=True), np.finfo(a.dtype).smallest_normal)
    a, q, r = a.astype(wide) / sizes, q.astype(wide), r.astype(wide) / sizes
    residual = np.linalg.norm(q @ r - a, axis=-2) / np.maximum(np.linalg.norm(a, axis=-2), 1)
    gram = q.conj().swapaxes(-1, -2) @ q - np.eye(q.shape[-1])
    return np.array([residual.max(), np.linalg.norm(gram, axis=-2).max()]) / eps


def assert_factors(a, mode="reduced"):
    q, r = map(ca.asnumpy, ca.linalg.qr(a, mode))
    # NumPy works in double precision whatever the type, so LAPACK is asked through SciPy.
    expected = scipy.linalg.qr(a, mode="economic" if mode == "reduced" else "full")
    assert [(each.shape, each.dtype) for each in (q, r)] == [(each.shape, each.dtype) for each in expected]
    assert not np.tril(r, -1).any()
    assert (errors(a, q, r) <= 4 * np.maximum(errors(a, *expected), 2)).all(), a.shape


def with_singular_values(shape, values, dtype="float64"):
    u, v = (
        np.linalg.qr(sample((n, len(values)), np.result_type(dtype, "f8"), n + side)).Q for side, n in enumerate(shape)
    )
    return (u * values @ v.conj().T).astype(dtype)


@settings
def test_sizes_around_block_edges(families, budgets, dtype):
    for shape in ((1, 1), (5, 1), (1, 5), (8, 10), (18, 18), (33, 32), (65, 34), (20, 70), (70, 46), (291, 3)):
        assert_factors(sample(shape, dtype))
    assert_factors(sample((70, 9), dtype), "complete")


@pytest.mark.parametrize("shape", [(256, 256), (257, 130), (274, 274), (130, 400), (700, 600), (70_000, 18)])
def test_larger_matrices(shape):
    assert_factors(sample(shape))


@pytest.mark.thorough
def test_one_column_beyond_a_block(budgets):
    for shape in ((8, 9), (17, 17), (70, 33), (257, 129)):
        assert_factors(sample(shape))


def test_a_column_need_not_fit(tiny_budget):
    assert_factors(sample((3000, 10)))


@settings
def test_hard_matrices(families, budgets, dtype):
    shape, limits = (300, 36), np.finfo(dtype)
    a, huge = sample(shape, dtype), float(limits.max)
    for hard in (
        with_singular_values(shape, np.geomspace(1, limits.eps, 36), dtype),
        with_singular_values(shape, np.ones(5), dtype),
        np.zeros(shape),
        a * np.geomspace(huge**0.8, huge**-0.8, 36),
        a * np.geomspace(huge**-0.4, huge**0.4, 300)[:, None],
        a * (huge / 256),
        a * (limits.smallest_normal / limits.eps),
    ):
        assert_factors(hard.astype(dtype))


@settings
def test_a_constant_matrix(families, budgets, dtype):
    """What is left shrinks by ε at each step until it underflows. Equal terms round alike, so errors grow with m."""
    a = np.ones((300, 36), dtype)
    assert (errors(a, *map(ca.asnumpy, ca.linalg.qr(a))) < len(a)).all()


def test_tiny_rows_keep_their_accuracy(families):
    check(lambda xp, a: xp.linalg.qr(a, "r"), np.array([[1, 1], [0, 1e-250], [0, 1e-250]]), ulps=4)


@settings
def test_reflectors_are_lapacks(families, budgets, dtype):
    tall, wide = sample((300, 20), dtype), sample((20, 40), dtype)
    # A triangle needs no reflections, so its condition does not count.
    for a, condition in ((tall, np.linalg.cond(tall)), (wide, np.linalg.cond(wide[:, :20])), (np.triu(tall), 1)):
        matrix = ca.asarray(a)
        for got, expected in zip(ca.linalg.qr(matrix, "raw"), np.linalg.qr(a, "raw"), strict=True):
            assert_within_condition(got, expected, condition)
        assert_same(matrix, a)


@pytest.mark.thorough
@pytest.mark.parametrize("shape", [(200, 4, 4), (2, 2, 20, 11), (2, 40, 40), (2, 280, 5)])
def test_stacks(families, budgets, shape):
    assert_factors(sample(shape))


def test_a_stack_takes_few_launches():
    for shape in ((5000, 4, 4), (50, 64, 64)):
        a = ca.asarray(sample(shape))
        with ca.profile() as p:
            ca.evaluate(*ca.linalg.qr(a))
        assert p.launches <= 12
        assert p.flops == pytest.approx(8 / 3 * a.size * shape[-1], abs=2)


def test_nan_spoils_only_later_columns(families):
    a = sample((40, 40))
    a[7, 5] = np.nan
    r = ca.asnumpy(ca.linalg.qr(a, "r"))
    assert np.isfinite(r[:, :5]).all()
    assert np.isnan(r[5:, -1]).all()


def assert_least_squares(a, b, **options):
    """Errors grow with the root of the sums' length, and with the condition number of what is not cut off."""
    x, residuals, rank, values = ca.linalg.lstsq(a, b, **options)
    expected = np.linalg.lstsq(a, b, **options)
    assert (type(rank), rank) == (type(expected[2]), expected[2])
    condition = expected[3][0] / expected[3][rank - 1] if rank else 1
    for got, wanted in zip((x, residuals, values), (*expected[:2], expected[3]), strict=True):
        assert_within_condition(got, wanted, 2 * condition * max(a.shape) ** 0.5)


@pytest.mark.parametrize("budgets", quick(["roomy", "tiny"], "roomy"), indirect=True)
@pytest.mark.parametrize("shape", [(300, 20), (20, 300)])
def test_least_squares(budgets, shape):
    a, b = sample(shape), sample((shape[0], 3), seed=1)
    assert_least_squares(a, b)
    a[5] = a[1]
    a[:, 4] = a[:, 2]
    assert_least_squares(a, b)


class TestConventions:
    @pytest.fixture(autouse=True)
    def interpreted(self):
        with ca.config(device="numpy"):
            yield

    @pytest.mark.parametrize("mode", ["reduced", "complete", "r", "raw"])
    @pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 4, 4), (0, 0), (3, 0), (0, 3), (0, 3, 2), (2, 3, 0)])
    def test_modes(self, mode, shape):
        for a in (sample(shape, "complex64"), sample(shape, "int8")):
            check(lambda xp, a: xp.linalg.qr(a, mode), a, ulps=16, scale=1)

    def test_results_have_names_and_q_is_lazy(self):
        with ca.profile() as p:
            result = ca.linalg.qr(sample((30, 30)))
            ca.evaluate(result.R)
        assert result._fields == ("Q", "R")
        assert p.flops == 4 * 30**3 // 3

    @pytest.mark.parametrize("shape", [(9, 4), (4, 9), (5, 5), (1, 1), (0, 3), (3, 0), (0, 0)])
    @pytest.mark.parametrize("right", [(), (2,), (0,)])
    def test_least_squares_shapes_and_types(self, shape, right):
        for left_type, right_type in (("f4", "f4"), ("c16", "f4"), ("i1", "c8")):
            assert_least_squares(sample(shape, left_type), sample((shape[0], *right), right_type, 1))

    @pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
    def test_rank(self, shape):
        b, graded = sample(shape[0], "float64"), with_singular_values(shape, np.geomspace(1, 1e-7, 8), "complex128")
        for rcond in (0.5, 3e-3):
            assert_least_squares(graded, b, rcond=rcond)
        assert [ca.linalg.lstsq(graded, b, rcond)[2] for rcond in (None, -1, 0, 2)] == [8] * 4
        for a in (np.zeros(shape), np.ones(shape), sample(shape, "float64") * 1e300, sample(shape, "float64") * 1e-300):
            assert_least_squares(a, b)

    def test_bad_input(self):
        with pytest.raises(ValueError, match="Unrecognized mode"):
            ca.linalg.qr(np.eye(2), "economy")
        with pytest.raises(np.linalg.LinAlgError, match="two-dimensional"):
            ca.linalg.qr(np.ones(2))
        for left, right in (((3,), (3,)), ((2, 3, 3), (3,)), ((3, 3), ()), ((3, 3), (4,))):
            with pytest.raises(np.linalg.LinAlgError, match="imension"):
                ca.linalg.lstsq(np.ones(left), np.ones(right))
        with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
            ca.linalg.lstsq([[1, np.nan], [2, 3], [4, 5]], np.ones(3))


@pytest.mark.thorough
def test_least_squares_on_a_device_without_float64(describe_device):
    describe_device(has_double=False)
    a, b = sample((300, 6), "f4"), sample(300, "f4", 1)
    a[:, 4] = a[:, 2]
    with ca.config(fallback="raise"):
        assert_least_squares(a, b)


@pytest.mark.parametrize(
    "shape", [(150, 150), (181, 181), (400, 300), (32_000, 1), (1600, 20), (3, 9000), (2000, 4, 4)]
)
def test_the_budget_holds_near_the_largest_whole_matrix(shape):
    a = sample(shape)
    with ca.config(memory_limit="1MiB"), ca.profile() as p:
        q, r = map(ca.asnumpy, ca.linalg.qr(a))
    assert p.peak_device_bytes <= 1 << 20
    assert (errors(a, q, r) < 16).all()


@pytest.mark.thorough
@pytest.mark.parametrize("max_group", [1, 128])
def test_small_work_groups(describe_device, max_group):
    describe_device(kind="gpu", max_group=max_group, compute_units=2, compute_capability=None)
    assert_factors(sample((150, 35), "complex128"))
