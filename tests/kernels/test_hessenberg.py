"""`eig`, `eigvals`, `schur` and `hessenberg`, judged as LAPACK's tests judge them."""

import numpy as np
import pytest
import scipy.linalg
from support import INEXACT, assert_same, quick, sample

import clarray as ca
from clarray.linalg import _schur
from clarray.linalg._eigenvectors import vectors_of_triangle
from clarray.scipy import linalg

pytestmark = pytest.mark.filterwarnings("ignore:the QR iteration:clarray.HostFallbackWarning")

LIMIT = 3  # in units of n ε. LAPACK's own tests allow 20


@pytest.fixture(autouse=True)
def small_orders_too(monkeypatch):
    monkeypatch.setattr(_schur, "LEAST_ORDER", 2)


def adjoint(a):
    return a.conj().mT


def norm(a):
    return np.linalg.matrix_norm(a, ord=1)


def hard_matrices(n, dtype):
    limits, steps, rng = np.finfo(dtype), np.arange(n), np.random.default_rng(n)
    random = sample((n, n), np.result_type(dtype, float), seed=n)
    q, order = np.linalg.qr(random).Q, rng.permutation(n)
    reducible = random * (steps[:, None] <= np.maximum(steps, (steps >= n // 4) * (3 * n // 4)))
    turns = np.kron(np.eye(n), [[0, 1], [-1, 0]])[:n, :n]
    matrices = {
        "random": random,
        "Hermitian": random + adjoint(random),
        "reducible": reducible[order][:, order],
        "Jordan block": np.eye(n) + np.eye(n, k=1),
        "nilpotent": np.triu(random, 1),
        "hidden Jordan block": q @ np.eye(n, k=1) @ adjoint(q),
        "defective pairs": turns + np.eye(n, k=2),
        "nearly real pairs": np.eye(n) + turns * limits.eps**2 + np.triu(random, 2),
        "equal pairs": turns,
        "cyclic": np.roll(np.eye(n), 1, 0),
        "ones": np.ones((n, n)),
        "zero": np.zeros((n, n)),
        "huge": random * (float(limits.max) / (20 * n)),
        "tiny": random * (float(limits.smallest_normal) * 1e4),
    }
    return {name: a.astype(dtype) for name, a in matrices.items()}


def moderate(a, *others):
    """In double precision, and over a's largest entry."""
    scale = abs(a).max((-2, -1), keepdims=True).astype(float)
    return [each.astype(complex) / np.where(scale, scale, 1) for each in (a, *others)]


def check_eig(a, note="", left=True):
    values, *sides = map(ca.asnumpy, linalg.eig(a, left=left))
    eps, n = np.finfo(a.dtype).eps, a.shape[-1]
    assert values.dtype == np.result_type(a, np.complex64)
    wide, w = moderate(a, values[..., None, :])
    for vectors, matrix, factors in zip(sides[::-1], (wide, adjoint(wide)), (w, w.conj()), strict=False):
        assert vectors.dtype == (values.dtype if values.imag.any() else a.dtype), note
        residuals = np.linalg.norm(matrix @ vectors - vectors * factors, axis=-2).max(-1)
        assert np.all(residuals <= LIMIT * n * eps * np.linalg.matrix_norm(wide, ord=2)), note
        assert abs(np.linalg.norm(vectors.astype(complex), axis=-2) - 1).max() <= (n / 2 + 4) * eps, note
        assert np.all((abs(vectors.real) * (vectors.imag == 0)).max(-2) >= abs(vectors).max(-2) * (1 - 4 * eps)), note
        if a.dtype.kind != "c":
            *stack, first = np.nonzero(values.imag > 0)
            assert np.array_equal(values[*stack, first + 1], values[*stack, first].conj()), note
            assert np.array_equal(vectors.mT[*stack, first + 1], vectors.mT[*stack, first].conj()), note
            assert not vectors.mT[values.imag == 0].imag.any(), note


def assert_similar(a, t, z, note=""):
    """a = z t z^H, with a unitary z."""
    allowed, (wide, t) = LIMIT * a.shape[-1] * np.finfo(a.dtype).eps, moderate(a, t)
    assert np.all(norm(z @ t @ adjoint(z) - wide) <= 2 * allowed * norm(wide)), note
    assert np.all(norm(adjoint(z.astype(complex)) @ z - np.eye(a.shape[-1])) <= 2 * allowed), note


def check_schur(a, note="", **options):
    t, z, *count = (ca.asnumpy(each) for each in ca.linalg.schur(a, **options))
    assert t.dtype == z.dtype == (np.result_type(a, np.complex64) if options.get("output") else a.dtype)
    assert not np.tril(t, -1 if t.dtype.kind == "c" else -2).any(), note
    is_block = t.diagonal(-1, -2, -1) != 0
    assert not (is_block[..., 1:] & is_block[..., :-1]).any(), note
    assert_similar(a, t, z, note)
    return t, *count


@pytest.mark.parametrize("dtype", INEXACT)
def test_hard_matrices_on_the_interpreter(interpreted, dtype):
    for n in (2, 3, 20):
        for name, a in hard_matrices(n, dtype).items():
            check_eig(a, name)
            check_schur(a, name)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("families", "dtype"),
    [("native", "float64"), pytest.param("portable", "float32", marks=pytest.mark.exhaustive)],
    indirect=["families"],
)
def test_hard_matrices(families, dtype):
    for name, a in hard_matrices(67, dtype).items():
        check_eig(a, name, left=False)


@pytest.mark.parametrize("dtype", quick(["float64", "complex128"], "float64"))
def test_reduction_around_the_edges_of_panels(families, dtype):
    for shape in ((3, 3), (33, 33), (34, 34), (2, 66, 66)):
        a = sample(shape, dtype)
        h, q = map(ca.asnumpy, linalg.hessenberg(a, calc_q=True))
        assert not np.tril(h, -2).any()
        assert_similar(a, h, q)


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_stacks_beyond_the_budget():
    a = sample((2, 3, 70, 70))
    with ca.config(memory_limit="384KiB"), ca.profile() as profile:
        check_eig(a, left=False)
    assert (profile.fallbacks, profile.peak_device_bytes <= 384 << 10) == (1, True)


@pytest.mark.parametrize("budgets", quick(["roomy", "tiny"], "roomy"), indirect=True)
def test_back_substitution_scales_against_overflow(families, budgets):
    """In a Jordan block each row multiplies by 1 / ε. Every vector is then the first unit vector."""
    n = 131
    jordan, random = np.eye(n) + np.eye(n, k=1), np.triu(sample((n, n), "f8"))
    t = np.stack([jordan, random]).astype(sample(0).dtype)
    w, eps = t.diagonal(0, 1, 2), np.finfo(t.dtype).eps
    x = ca.asnumpy(vectors_of_triangle(ca.asarray(t), ca.asarray(w), is_left=False))
    assert not np.tril(x, -1).any()
    x = x / abs(x).max(1, keepdims=True)
    assert np.all(abs(x[0, 0]) == 1)
    assert np.all(abs(t @ x - x * w[:, None]).max((1, 2)) <= LIMIT * eps * norm(t))


@pytest.mark.thorough
def test_a_matrix_beyond_the_budget_is_left_to_the_host(tiny_budget):
    a = sample((40, 40), "f8")
    with pytest.warns(ca.HostFallbackWarning, match="^numpy.linalg.eigvals"):
        assert_same(ca.linalg.eigvals(a), np.linalg.eigvals(a))
    with pytest.warns(ca.HostFallbackWarning, match="hessenberg beyond the budget"):
        assert_same(linalg.hessenberg(a), scipy.linalg.hessenberg(a))


class TestConventions:
    @pytest.fixture(autouse=True)
    def interpreted(self):
        with ca.config(device="numpy"):
            yield

    @pytest.mark.parametrize("dtype", [*INEXACT, "int16"])
    def test_types_are_numpys_and_scipys(self, dtype):
        general = (9 * sample((5, 5), "f8" if dtype == "int16" else dtype)).astype(dtype)
        for a in (general, np.triu(general), np.stack([general, np.triu(general)])):
            assert [each.dtype for each in ca.linalg.eig(a)] == [each.dtype for each in np.linalg.eig(a)]
            assert ca.linalg.eigvals(a).dtype == np.linalg.eigvals(a).dtype
        for a in (general, np.triu(general)):
            assert [each.dtype for each in linalg.eig(a)] == [each.dtype for each in scipy.linalg.eig(a)]
            assert [each.dtype for each in linalg.schur(a)] == [each.dtype for each in scipy.linalg.schur(a)]
        assert ca.linalg.eig(general)._fields == ("eigenvalues", "eigenvectors")
        assert_same(linalg.eigvals(general, homogeneous_eigvals=True)[1].real.astype("f8"), np.ones(5))

    def test_balancing_keeps_the_accuracy_of_a_badly_scaled_matrix(self):
        """It is similar to a Hermitian matrix, whose eigenvalues have condition number 1."""
        n, symmetric = 20, sample((20, 20), "f8")
        symmetric, grades = symmetric + symmetric.T, 2.0 ** np.linspace(-200, 200, n).round()
        values, vectors = map(ca.asnumpy, ca.linalg.eig(symmetric * grades[:, None] / grades))
        allowed = LIMIT * n * np.finfo(float).eps * np.linalg.norm(symmetric, 2)
        assert abs(np.sort(values) - np.linalg.eigvalsh(symmetric)).max() < allowed
        vectors = vectors / grades[:, None]
        assert abs((symmetric @ vectors - vectors * values) / np.linalg.norm(vectors, axis=0)).max() < allowed

    def test_isolated_eigenvalues_are_exact(self):
        order, diagonal = np.random.default_rng(0).permutation(9), np.logspace(-30, 30, 9)
        a = (np.tril(sample((9, 9), "f8"), -1) + np.diag(diagonal))[order][:, order]
        assert_same(ca.sort(ca.linalg.eigvals(a).real), diagonal)

    @pytest.mark.parametrize("output", [{}, {"output": "complex"}])
    def test_sorted_schur_forms(self, output):
        a = sample((12, 12), "f8") / 2
        values = np.linalg.eigvals(a)
        choices = {"lhp": values.real < 0, "ouc": abs(values) > 1, lambda x: x.real > 0.5: values.real > 0.5}
        for sort, is_chosen in choices.items():
            t, count = check_schur(a, sort=sort, **output)
            assert count == is_chosen.sum()
            assert abs(np.trace(t[:count, :count]) - values[is_chosen].sum()) < 1e-13
        assert check_schur(np.stack([a, -a]), sort="rhp", **output)[1].sum() == 12

    def test_a_pair_is_chosen_with_either_of_its_values(self):
        a = sample((12, 12), "f8")
        assert check_schur(a, sort=lambda x, y: y < 0)[1] == np.count_nonzero(np.linalg.eigvals(a).imag)

    @pytest.mark.parametrize("name", ["eig", "eigvals", "schur"])
    def test_the_qr_iteration_is_announced_and_counted(self, name):
        function, a = getattr(ca.linalg, name), sample((3, 9, 9))
        with pytest.warns(ca.HostFallbackWarning, match=f"QR iteration of .*linalg.{name} "), ca.profile() as profile:
            function(a)
        assert profile.fallbacks == 1
        assert profile.flops > 0
        with ca.config(fallback="raise"), pytest.raises(ca.HostFallbackWarning):
            function(a)

    def test_small_matrices_and_pairs_are_left_to_the_host(self, monkeypatch):
        monkeypatch.setattr(_schur, "LEAST_ORDER", 5)
        a, b = sample((4, 4)), sample((6, 6))
        for ours, theirs, arguments in (
            (ca.linalg.eig, np.linalg.eig, [a]),
            (ca.linalg.eigvals, np.linalg.eigvals, [a]),
            (linalg.schur, scipy.linalg.schur, [a]),
            (linalg.eig, scipy.linalg.eig, [b, b.T]),
        ):
            with pytest.warns(ca.HostFallbackWarning, match=rf"^\w+\.linalg\.{theirs.__name__} "):
                assert_same(ours(*map(ca.asarray, arguments)), theirs(*arguments))

    def test_bad_input(self):
        nan = np.full((3, 3), np.nan)
        with pytest.raises(np.linalg.LinAlgError, match="infs or NaNs"):
            ca.linalg.eig(nan)
        for function in (linalg.eig, linalg.schur, linalg.hessenberg):
            with pytest.raises(ValueError, match="infs or NaNs"):
                function(nan)
            with pytest.raises(ValueError, match="square"), ca.config(fallback="allow"):
                function(np.ones((3, 4)))
        for options in ({"output": "quaternion"}, {"sort": "up"}):
            with pytest.raises(ValueError, match="must"):
                linalg.schur(np.eye(3), **options)
