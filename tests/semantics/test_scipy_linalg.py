"""`clarray.scipy.linalg` beside SciPy. Errors are bounded by the condition number, or judged by residuals."""

import inspect
import pickle
import warnings

import numpy as np
import pytest
import scipy.linalg
from factorisations import assert_within_condition
from support import INEXACT, assert_same, is_since, quick, sample, scaled_residual

import clarray as ca
from clarray.scipy import linalg

OURS = sorted(name for name, each in vars(linalg).items() if inspect.isfunction(each) and name[0] != "_")


def adjoint(a):
    return a.conj().mT


def positive_definite(shape, dtype, seed=0):
    a = sample(shape, dtype, seed)
    return a @ adjoint(a) + shape[-1] * np.eye(shape[-1], dtype=dtype)


def least_squares(la, a):
    """With the types of SciPy 1.17. Its successor widens int16 to float64, and gives sums of squares a complex type."""
    is_theirs = la is scipy.linalg
    a = a.astype(np.result_type(a, "f4")) if is_theirs else a
    x, squares, _, singular = la.lstsq(a[:, :3], a[:, 3:])
    return [x, squares.real if is_theirs else squares, singular]


@pytest.mark.parametrize("name", OURS)
def test_arguments_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (linalg, scipy.linalg))
    if is_since(scipy, "1.18.0" if name == "eigvals" else "1.17.0"):  # older releases have fewer, or others
        # A bare object marks the default of an argument that SciPy has deprecated.
        expected = [each.replace(default=None) if type(each.default) is object else each for each in theirs.values()]
        assert [each.replace(annotation=each.empty) for each in ours.values()] == expected
    assert pickle.loads(pickle.dumps(getattr(linalg, name))) is getattr(linalg, name)
    assert getattr(linalg, name).__doc__.endswith(f"scipy.linalg.{name}.html")


class TestOnTheInterpreter:
    @pytest.fixture(autouse=True)
    def interpreted(self):
        with ca.config(device="numpy"):
            yield

    @pytest.mark.parametrize("dtype", [*INEXACT, "int16", "int32"])
    def test_results_and_their_types(self, dtype):
        a = (3 * positive_definite((5, 5), dtype if dtype in INEXACT else "f8")).astype(dtype)
        for call in (
            lambda la: [la.inv(a), la.det(a), la.pinv(a[:3]), la.pinvh(a), la.svdvals(a[:3]), la.eigvalsh(a)],
            lambda la: [la.cholesky(a), la.cholesky(a, lower=True), la.cho_solve(la.cho_factor(a), a[0])],
            lambda la: [*la.qr(a[:, :3]), *la.qr(a[:, :3], mode="economic"), *la.qr(a[:, :3], mode="r")],
            lambda la: [*la.qr(a[:, :3], mode="raw")[0], la.qr(a[:, :3], mode="raw")[1], la.hessenberg(a)],
            lambda la: [*la.lu(a[::-1, :3]), *la.lu(a[2::-1], permute_l=True), *la.lu(a[::-1], p_indices=True)],
            lambda la: least_squares(la, a),
        ):
            for got, expected in zip(call(linalg), call(scipy.linalg), strict=True):
                if np.ndim(expected):
                    assert_within_condition(got, expected, 2 * len(a) * np.linalg.cond(a))
                else:  # a determinant is worked in a's type, and given in double precision
                    assert got.dtype == expected.dtype
                    assert abs(got.item() / expected - 1) < 10 * np.finfo(np.result_type(a, "f4")).eps

    @pytest.mark.parametrize("lower", [False, True])
    @pytest.mark.parametrize("transposed", [False, True])
    def test_solve_reads_only_the_assumed_structure(self, lower, transposed):
        a, b, rows = positive_definite((6, 6), "c16"), sample((2, 6, 3), "f8"), np.arange(6)[:, None]
        half, depth = (np.tril if lower else np.triu)(np.ones((6, 6), bool)), rows - rows.T
        for structure, is_read, meant in (
            (None, True, a),
            ("banded", True, a),
            ("her", half, a),
            ("positive definite", half, a),
            ("sym", half, np.where(half, a, a.T)),
            ("diagonal", depth == 0, a * (depth == 0)),
            ("tridiagonal", abs(depth) < 2, a * (abs(depth) < 2)),
            ("upper triangular", depth <= 0, np.triu(a)),
            ("lower triangular", depth >= 0, np.tril(a)),
        ):
            given, meant = np.where(is_read, a, np.nan), meant.T if transposed else meant
            x = linalg.solve(given, b, lower, check_finite=False, assume_a=structure, transposed=transposed)
            assert max(scaled_residual(meant, *pair) for pair in zip(ca.asnumpy(x), b, strict=True)) < 1, structure

    @pytest.mark.parametrize("structure", [None, "pos", "tridiagonal", "upper triangular"])
    def test_solve_warns_where_no_digit_is_sure(self, structure):
        def matrix(smallest):
            return np.stack([np.eye(3), np.diag([1, smallest, 1])])

        with warnings.catch_warnings(action="error"):
            linalg.solve(matrix(1e-14), np.ones(3), assume_a=structure)
        with pytest.warns(scipy.linalg.LinAlgWarning, match="rcond = 1e-17") as caught:
            linalg.solve(matrix(1e-17), np.ones(3), assume_a=structure)
        assert caught[0].filename == __file__
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            linalg.solve(matrix(0), np.ones(3), assume_a=structure)

    def test_only_scipys_cholesky_works_small_integers_in_single_precision(self):
        a, b = np.array([[4, 2], [2, 5]], "i2"), np.array([6, 7], "i2")
        for module, dtype in ((linalg, "f4"), (ca.linalg, "f8")):
            assert_same(module.cho_factor(a)[0], np.array([[2, 1], [0, 2]], dtype))
            assert_same(module.cho_solve(module.cho_factor(a.astype("f4")), b), np.ones(2, dtype))

    def test_inv_warns_of_a_hilbert_matrix(self):
        with pytest.warns(scipy.linalg.LinAlgWarning):
            linalg.inv(scipy.linalg.hilbert(13))

    def test_a_determinant_and_a_length_beyond_single_precision(self):
        assert_same(linalg.det(np.diag(np.full(4, 2.0**100, "f4"))), np.float64(2.0**400))
        assert_same(linalg.norm(np.array([3, 4], "f4") * 2.0**100), np.float32(5 * 2.0**100))

    def test_ranks(self):
        a = np.stack([np.diag([1, 1e-3, 1e-20]), np.diag([1, 1, 0.5])])
        assert_same(linalg.pinv(a, return_rank=True)[1], np.array([2, 3]))
        assert_same(linalg.pinvh(a, atol=0.6, return_rank=True)[1], np.array([1, 2]))
        assert_same(linalg.lstsq(a, np.ones(3), 0.01)[2], np.array([1, 3]))

    def test_subsets_of_eigenvalues(self):
        a = np.stack([np.diag([3.0, 1, 2, 4]), np.diag([9.0, 2.5, 3, 0])])
        assert_same(linalg.eigvalsh(a, subset_by_index=[1, 2]), np.array([[2, 3], [2.5, 3]]))
        values, vectors = linalg.eigh(a, subset_by_value=(1, 3))
        assert_same((values, abs(vectors).argmax(1)), (np.array([[2, 3], [2.5, 3]]), np.array([[2, 0], [1, 2]])))
        assert linalg.eigh(a[0], subset_by_value=(5, 6))[1].shape == (4, 0)

    def test_special_matrices(self):
        c, r = sample(4, "c8"), np.arange(3)
        for arguments in ((c,), (c, r), (r, c[:1]), (5,)):
            assert_same(linalg.toeplitz(*arguments), scipy.linalg.toeplitz(*arguments))
        assert_same(linalg.toeplitz([c, 2 * c], r)[1], scipy.linalg.toeplitz(2 * c, r))
        matrix = linalg.toeplitz(r)
        matrix[0, 1] = 7  # it is no view of overlapping windows
        assert_same(matrix, np.array([[0, 7, 2], [1, 0, 1], [2, 1, 0]]))
        for blocks in ((), (c, 2, np.ones((2, 0)), np.eye(2, dtype="i1")), ([[True]], [False, True])):
            assert_same(linalg.block_diag(*blocks), scipy.linalg.block_diag(*blocks))
        assert_same(linalg.block_diag(np.ones((3, 1, 1)), [2])[2], np.diag([1.0, 2]))

    @pytest.mark.parametrize(
        ("error", "call"),
        [
            (ValueError, lambda la: la.solve(np.ones((2, 3)), np.ones(2))),
            (ValueError, lambda la: la.solve(np.eye(2), np.ones(3))),
            (ValueError, lambda la: la.solve(np.eye(2), [1, np.nan])),
            (ValueError, lambda la: la.solve(np.eye(2), np.ones(2), assume_a="round")),
            (np.linalg.LinAlgError, lambda la: la.inv(np.zeros((2, 2)))),
            (ValueError, lambda la: la.det(np.ones(2))),
            (ValueError, lambda la: la.lu(np.ones(2))),
            (ValueError, lambda la: la.lstsq(np.eye(2), np.ones(3))),
            (ValueError, lambda la: la.pinv(np.eye(2), atol=-1)),
            (ValueError, lambda la: la.qr(np.eye(2), mode="reduced")),
            (ValueError, lambda la: la.svd(np.eye(2), lapack_driver="jacobi")),
            (ValueError, lambda la: la.norm([np.inf])),
            (np.linalg.LinAlgError, lambda la: la.cholesky(-np.eye(2))),
            (np.linalg.LinAlgError, lambda la: la.eigh(np.eye(2), -np.eye(2))),
            (ValueError, lambda la: la.eigh(np.eye(2), np.eye(3))),
            (ValueError, lambda la: la.eigh(np.eye(2), np.eye(2), type=4)),
            (ValueError, lambda la: la.eigh(np.eye(2), subset_by_index=[0, 2])),
            (ValueError, lambda la: la.eigh(np.eye(2), driver="gv")),
            (np.linalg.LinAlgError, lambda la: la.expm(np.ones((2, 3)))),
        ],
    )
    def test_errors_are_scipys(self, error, call):
        for module in (scipy.linalg, linalg):
            with pytest.raises(error):
                call(module)

    def test_other_names_and_cases_are_announced(self):
        a = positive_definite((3, 3), "f8")
        with pytest.warns(ca.HostFallbackWarning, match="scipy.linalg.sqrtm"):
            assert_same(linalg.sqrtm(ca.asarray(a)), scipy.linalg.sqrtm(a))
        with pytest.warns(ca.HostFallbackWarning, match="qr with pivoting"):
            assert_same(linalg.qr(ca.asarray(a), pivoting=True), scipy.linalg.qr(a, pivoting=True))
        assert linalg.LinAlgError is np.linalg.LinAlgError

    @pytest.mark.parametrize("dtype", INEXACT)
    def test_exponentials_of_normal_matrices(self, dtype):
        """Their condition number is their norm. These norms take each degree of approximant, and then squarings."""
        q, values = np.linalg.qr(sample((6, 6), np.result_type(dtype, "f8"))).Q, np.linspace(-1, 0.3, 6)
        sizes = np.array([0, 0.005, 0.1, 0.4, 1, 2, 40, 200])
        stack = (sizes[:, None, None] * (q * values @ adjoint(q))).astype(dtype)
        together = linalg.expm(stack)
        for size, a, among_others in zip(sizes, stack, together, strict=True):
            for got in (linalg.expm(a), among_others):
                assert_within_condition(got, (q * np.exp(size * values) @ adjoint(q)).astype(dtype), 2 * max(size, 1))

    def test_exponentials_that_are_easily_overscaled(self):
        """Against exact values. A norm of 1e17 would ask for 55 squarings, which would leave no digit."""
        for big in (1e4, 1e17, 1e200):
            expected = np.array([[np.e, big * np.sinh(1)], [0, 1 / np.e]])
            assert_same(linalg.expm(np.array([[1, big], [0, -1]])), expected, ulps=4)
            assert_same(linalg.expm(np.array([[1, 0], [big, -1]])), expected.T, ulps=4)
        full = np.array([[1, 1e17], [1e-17, -1]])
        root = np.sqrt(2)
        assert_same(linalg.expm(full), np.cosh(root) * np.eye(2) + np.sinh(root) / root * full, ulps=16)

    @pytest.mark.parametrize(("dtype", "bits"), [("f4", 40), ("f8", 20), ("f8", 40), ("f8", 900), ("c16", 400)])
    def test_an_exponential_of_unknowns_in_very_different_units(self, dtype, bits):
        a, units = 3 * sample((5, 5), dtype), np.exp2(np.linspace(0, bits, 5)).astype(dtype)
        expected = scipy.linalg.expm(a.astype(np.result_type(dtype, "f8"))).astype(dtype)
        ratios = np.stack([units / units[:, None], units[:, None] / units, np.ones_like(a)])
        for got in (*(linalg.expm(a * ratios) / ratios), linalg.expm(a * ratios[0]) / ratios[0]):
            assert_same(got, expected, ulps=200, scale=abs(expected).max())

    def test_an_exponential_whose_largest_entry_comes_from_a_high_power(self):
        n, rate = 30, 2.0**30
        expected = scipy.linalg.toeplitz(np.eye(n)[0], np.cumprod([1, *(rate / np.arange(1, n))]))
        assert_same(linalg.expm(rate * np.eye(n, k=1)), expected, ulps=200)

    def test_an_exponential_whose_powers_overflow(self):
        for rate in (1e6, 1e7, 1e20):
            a = np.array([[-2, 1], [1, -2]], "f4") * rate
            assert_same(linalg.expm([a, a / rate])[0], np.zeros((2, 2), "f4"))

    @pytest.mark.parametrize(("dtype", "rate"), [("f4", 1e12), ("f4", 1e30), ("f8", 1e20), ("c16", 1e40)])
    def test_an_exponential_with_no_digit_left_is_nan(self, dtype, rate):
        turning, absorbing = np.array([[0, 1], [-1, 0]], dtype), np.array([[-1, 1], [0, 0]], dtype)
        x = linalg.expm([turning * rate, turning, absorbing * rate])
        assert ca.isnan(x[0]).all()
        assert_same(x[1:], np.array([scipy.linalg.expm(turning), [[0, 1], [0, 1]]], dtype), ulps=8, scale=1)
        chain = np.array([[-2, 1, 1], [1, -2, 1], [0, 0, 0]], dtype)
        assert_same(linalg.expm(chain * rate), np.array([[0, 0, 1]] * 3, dtype), ulps=16, scale=1)

    @pytest.mark.parametrize(("dtype", "fast", "slow"), [("f4", 1e8, 1e3), ("f8", 1e20, 1e6)])
    def test_a_slow_decay_beside_a_huge_one_keeps_its_few_digits(self, dtype, fast, slow):
        x = linalg.expm(np.array([[-fast, fast, 0], [slow, -2 * slow, slow], [0, 0, 0]], dtype))
        assert abs(x - np.array([0, 0, 1], dtype)).max() < 8 * np.finfo(dtype).eps * fast / slow

    def test_a_stiff_chain_of_decays(self):
        rates = np.array([1e9, 1e-3, 0])
        x = linalg.expm(np.diag(-rates) + np.diag(rates[:2], -1))
        middle = rates[0] / (rates[0] - rates[1]) * np.exp(-rates[1])
        assert_same(x[:, 0], np.array([0, middle, 1 - middle]), ulps=8, scale=1)

    def test_exponentials_at_the_edges(self):
        assert_same(linalg.expm(np.diag([1000, 1, -1000])), np.diag([np.inf, np.e, 0]))
        assert_same(linalg.expm(2), np.exp([[2]]))
        assert_same(linalg.expm(np.ones((0, 3, 3), "f4")), np.ones((0, 3, 3), "f4"))
        x = ca.asnumpy(linalg.expm([[[np.nan, 1], [1, 1]], [[0, 9], [-9, 0]]]))
        assert np.isnan(x[0]).all()
        assert abs(x[1, 0] - [np.cos(9), np.sin(9)]).max() < 1e-14


@pytest.fixture(params=quick(["numpy", None], "numpy"))
def anywhere(request):
    with ca.config(device=request.param):
        yield


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_generalised_eigenvalues(anywhere, kind):
    n, lower = 20, kind != 2
    a, b = (
        sample((2, n, n), "c16" if ca.asarray(0).device.kind == "numpy" else None),
        positive_definite((n, n), "f8", 1),
    )
    a, half = a + adjoint(a), np.tril if lower else np.triu
    w, v = map(ca.asnumpy, linalg.eigh(half(a), half(b), lower=lower, type=kind))
    residual = {1: a @ v - b @ v * w[:, None], 2: a @ b @ v - v * w[:, None], 3: b @ a @ v - v * w[:, None]}[kind]
    allowed = n * np.finfo(w.dtype).eps * np.linalg.cond(b)
    assert abs(residual).max() < allowed * abs(w).max() * abs(b @ v if kind == 1 else v).max()
    assert abs(adjoint(v) @ (np.linalg.inv(b) if kind == 3 else b) @ v - np.eye(n)).max() < allowed


@pytest.mark.parametrize("budgets", quick(["roomy", "tiny"], "roomy"), indirect=True)
def test_lu_on_the_device(budgets):
    for shape in ((2, 40, 25), (25, 40)):
        a = sample(shape)
        p, lower, upper = map(ca.asnumpy, linalg.lu(a, p_indices=True))
        bound = min(shape[-2:]) * np.finfo(a.dtype).eps * (abs(lower) @ abs(upper))
        assert np.all(abs(np.take_along_axis(a, p.argsort()[..., None], -2) - lower @ upper) <= bound)
        assert abs(lower).max() == 1


@pytest.mark.thorough
def test_solve_and_expm_on_the_device(budgets):
    a, b = sample((40, 40)), sample(40, seed=1)
    assert scaled_residual(a, ca.asnumpy(linalg.solve(a, b)), b) < 1
    values, q = np.linalg.eigh(a.astype("f8") + a.T)
    assert_within_condition(linalg.expm(a + a.T), (q * np.exp(values) @ q.T).astype(a.dtype), 2 * abs(values).max())
