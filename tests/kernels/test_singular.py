"""Singular and nearly singular matrices, and matrices too large to factor."""

import numpy as np
import pytest
import scipy.linalg
from support import INEXACT, assert_same, check, output_of, quick, sample

import clarray as ca
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.support import options
from clarray.ops.linalg import singularity
from clarray.ops.linalg.spectral import Svd


def singular_matrices(n, dtype):
    """Every entry is exact, but elimination rounds."""
    rng = np.random.default_rng(n)
    digits, links = rng.integers(1, 10, (n, n)), np.triu(rng.integers(1, 4, (n, n)), 1)
    links, random, twins = links + links.T, sample((n, n), dtype), [0, *range(n - 1)]
    unit = 1 + 2j if np.dtype(dtype).kind == "c" else 1
    matrices = [
        np.outer(digits[0], digits[1]) * unit,
        np.vstack([digits[1:], 3 * digits[1] - digits[-1]]) * unit,
        np.diag(links.sum(1)) - links,
        random[twins],
        random[:, twins] * 2.0**-90,
        random[:, twins] * 2.0 ** np.linspace(40, -40, n).round(),
    ]
    return np.array(matrices + [np.arange(1, n * n + 1).reshape(n, n)] * (n > 2), dtype)


def assert_all_singular(stack):
    assert not ca.asnumpy(ca.linalg.slogdet(stack).sign).any()


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
def test_small_singular_matrices_are_found(families, budgets, dtype):
    # The exact test needs the whole matrix in one buffer, and the tiny budget's hold 512 complex128 values.
    in_a_buffer = (options.current().max_buffer or 2**20) // np.dtype(dtype).itemsize
    for n in (2, 3, 5, 17, min(singularity.COLUMNS, int(in_a_buffer**0.5))):
        assert_all_singular(singular_matrices(n, dtype))


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
def test_long_stacks_mix_singular_and_regular_matrices(families, dtype):
    stack = sample((70, 4, 4), dtype)
    stack[::10] = singular_matrices(4, dtype)
    assert_same(ca.linalg.slogdet(ca.asarray(stack).mT).sign == 0, np.arange(70) % 10 == 0)


def assert_low_rank_is_found(dtype, n=40):
    i, rng = np.arange(1, n + 1), np.random.default_rng(0)
    product = rng.integers(-3, 4, (n, 31)) @ rng.integers(-3, 4, (31, n))
    assert_all_singular(np.array([np.add.outer(i, i), np.subtract.outer(i, i) ** 2, product], dtype))
    # Only a small entry of the last row tells the first two columns apart.
    regular = np.eye(n, k=1, dtype=dtype)
    regular[0, 0], regular[-1, 1] = 1, 2.0**-60
    assert ca.linalg.slogdet(regular).sign != 0


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
def test_larger_matrices_of_low_rank_are_found(families, dtype):
    assert_low_rank_is_found(dtype)
    assert_low_rank_is_found(dtype, 130)


@pytest.mark.parametrize("n", [257, 300])
def test_low_rank_is_found_beyond_the_budget(n):
    """The matrix is factored in bands of columns."""
    with ca.config(max_buffer="128KiB"):
        assert_low_rank_is_found("float32", n)
    with ca.config(memory_limit="512KiB"), pytest.raises(np.linalg.LinAlgError, match="Singular"):
        ca.linalg.solve(np.add.outer(np.arange(1.0, n + 1), np.arange(1.0, n + 1)), np.ones(n))


def test_the_interpreter_finds_low_rank(interpreted):
    assert_low_rank_is_found("float32")


@pytest.mark.parametrize("dtype", INEXACT)
def test_every_routine_sees_that_a_matrix_is_singular(interpreted, dtype):
    for a in (*singular_matrices(2, dtype), *singular_matrices(7, dtype)):
        for call in (ca.linalg.inv, lambda a: ca.linalg.solve(a, a[0]), lambda a: ca.linalg.matrix_power(a, -2)):
            with pytest.raises(np.linalg.LinAlgError, match="Singular"):
                call(a)
        with pytest.warns(scipy.linalg.LinAlgWarning):
            ca.linalg.lu_factor(a)
        assert ca.linalg.det(a) == 0 and ca.linalg.cond(a, 1) == np.inf


def test_decimal_fractions_cancel_as_in_numpy():
    """These are singular only as they are written. NumPy finds 447, and fused arithmetic under 300."""
    digits = range(1, 10)
    stack = np.array([[[a, b], [k * a, k * b]] for a in digits for b in digits for k in digits[1:]]) / 10
    assert (ca.linalg.slogdet(stack).sign == 0).sum() >= 447


@pytest.mark.parametrize("device", [None, "numpy"])
def test_nearly_singular_matrices_are_solved(device):
    with ca.config(device=device):
        assert_same(ca.linalg.solve([[1, 1], [1, 1 + 2.0**-52]], [0, 2.0**-52]), np.array([-1.0, 1]))
        for a in (scipy.linalg.hilbert(12), sample((9, 9)) * np.logspace(-15, 15, 9)[:, None]):
            assert ca.linalg.slogdet(a).sign == np.linalg.slogdet(a).sign
        assert ca.linalg.det([[1, np.inf], [0, 1e-300]]) != 0


def test_the_modulus_is_a_prime_with_an_imaginary_unit():
    assert (singularity.PRIME % np.arange(2, 2**16)).all() and singularity.PRIME < 2**31
    assert (singularity.IMAGINARY_UNIT**2 + 1) % singularity.PRIME == 0


def test_single_precision_raises_only_where_numpy_does(interpreted):
    a = np.array([[3, 1], [1, 1 / 3]], "f4")
    check(lambda xp, a: [xp.linalg.inv(a), xp.linalg.solve(a, a[0] + 1)], a, ulps=2)
    check(lambda xp, a: xp.linalg.cholesky(a), np.array([[4097, 4098], [4098, 4099.0005]], "f4"), ulps=2)


def deficient_matrices():
    groups = np.c_[np.ones(12), np.eye(3)[np.arange(12) % 3]]
    return [each.astype("f4") for each in (np.ones((3, 3)), groups, np.arange(20).reshape(4, 5), np.ones((131, 131)))]


def assert_cuts_off_noise(a):
    exact = np.linalg.pinv(a.astype("f8"), 1e-10).astype(a.dtype)
    for cutoff in ({}, {"rcond": 1e-12}):
        assert_same(ca.linalg.pinv(a, **cutoff), exact, ulps=64, scale=abs(exact).max())
        assert ca.linalg.lstsq(a, a[:, 0], **cutoff)[2] == np.linalg.matrix_rank(a)
    assert ca.linalg.matrix_rank(a) == ca.linalg.matrix_rank(a, 1e-10) == np.linalg.matrix_rank(a)


@pytest.mark.thorough
@pytest.mark.parametrize("has_double", [True, False])
def test_cut_offs_on_the_device(describe_device, has_double):
    describe_device(has_double=has_double)
    with ca.config(fallback="raise"):
        for a in deficient_matrices():
            assert_cuts_off_noise(a)


@pytest.mark.parametrize("has_double", [True, False])
def test_cut_offs(interpreted, monkeypatch, has_double):
    """The interpreter's singular values are NumPy's, so they get single precision's errors here."""
    exact = Svd.on_host
    monkeypatch.setattr(INTERPRETER, "has_double", has_double)

    def rounded(routine, a):
        values, *vectors = exact(routine, a)
        return values + np.finfo(a.dtype).eps / 2 * values[0], *vectors

    monkeypatch.setattr(Svd, "on_host", rounded)
    for a in deficient_matrices()[:3]:
        assert_cuts_off_noise(a)


@pytest.mark.thorough
def test_a_large_constant_matrix_has_a_pseudo_inverse():
    assert_same(ca.linalg.pinv(np.ones((131, 131))), np.full((131, 131), 131.0**-2), ulps=512)


@pytest.mark.parametrize("hermitian", [False, True])
def test_small_values_of_badly_scaled_data_are_kept(interpreted, hermitian):
    """They are above NumPy's cut-off, and below what rounding makes up for a constant matrix."""
    a = np.diag([1.0] * 19 + [3e-15])
    a[0, -1] = hermitian  # never read
    check(lambda xp, a: xp.linalg.pinv(a, hermitian=hermitian), a, ulps=4)


def test_small_values_of_a_single_precision_matrix_are_kept(interpreted):
    a = np.vander(np.arange(2000, 2020), 3).astype("f4")
    exact = np.linalg.pinv(a.astype("f8")).astype("f4")
    # The work is in double precision, so this many of single precision's roundings are lost.
    ulps = 1 + np.linalg.cond(a.astype("f8")) * np.finfo("f8").eps / np.finfo("f4").eps
    assert_same(ca.linalg.pinv(a), exact, ulps=ulps, scale=abs(exact).max() / 1024)
    check(lambda xp, a: [xp.linalg.cond(a), xp.linalg.cond(a[:3], 1), xp.linalg.matrix_rank(a, 1e-6)], a, ulps=ulps)


def test_a_well_conditioned_matrix_is_decomposed_once(interpreted):
    a = sample((9, 6), "f4")
    with ca.profile() as alone:
        ca.linalg.svdvals(a)
    with ca.profile() as both:
        ca.evaluate(ca.linalg.cond(a), ca.linalg.matrix_rank(a))
    assert both.flops == 2 * alone.flops


@pytest.mark.parametrize("order", [None, -2])
def test_the_condition_of_a_matrix_with_an_infinity(interpreted, order):
    assert_same(ca.linalg.cond([np.eye(2), [[np.inf, 1], [1, 2]]], order), np.array([1, np.inf]))


def test_a_matrix_that_fits_nowhere_is_refused():
    """In a process of its own, which can be ended if it starts on the work."""
    code = """
        import clarray as ca
        la, n = ca.linalg, 2**22
        calls = [getattr(la, name) for name in "cholesky cho_factor cond det eigh eigvalsh inv lu_factor".split()]
        calls += [getattr(la, name) for name in "matrix_rank pinv qr slogdet svd svdvals".split()]
        calls += [lambda a, f=f: f(a, a[0]) for f in (la.solve, la.lstsq, la.solve_triangular)]
        calls += [lambda a: la.cho_solve((a, True), a[0]), lambda a: la.cond(a, 1), lambda a: la.norm(a, 2)]
        for a in (ca.eye(n), ca.ones((n, n), "f4"), ca.broadcast_to(ca.asarray(1.0), (n, n))):
            for call in calls:
                try:
                    call(a)
                except MemoryError as error:
                    print("TiB" in str(error))
    """
    assert output_of(code, timeout=120).split() == ["True"] * 60
