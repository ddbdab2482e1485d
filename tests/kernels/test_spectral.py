"""Eigenvalues and singular values, judged as LAPACK's tests judge them."""

import numpy as np
import pytest
from support import INEXACT, assert_same, check, quick, sample

import clarray as ca
from clarray.ops.linalg.spectral import DoesNotFit, Eigh, Svd

# In units of n ε. LAPACK itself reaches 3 on these matrices, and its own tests allow 50.
LIMIT = 6


def adjoint(a):
    return a.conj().mT


def hermitian(a):
    return a / 2 + adjoint(a) / 2


def hard_matrices(n, dtype, is_hermitian):
    limits, steps = np.finfo(dtype), np.arange(n)
    random, other = sample((2, n, n), np.result_type(dtype, float), seed=n)
    left = np.linalg.qr(random).Q
    right = adjoint(left if is_hermitian else np.linalg.qr(other).Q)
    grades = np.logspace(0, -12, n)
    matrices = {
        "random": random,
        "graded": grades[:, None] * random * grades,
        "graded upwards": (grades[:, None] * random * grades)[::-1, ::-1],
        "ill-conditioned": left * np.logspace(0, -18, n) @ right,
        "clustered": left * (1 + 10 * limits.eps * steps / n) @ right,
        "two values": left * (-1) ** steps @ right,
        "low rank": left * (steps <= n // 3) @ right,
        "close pairs": np.diag(abs(steps - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1),
        "nilpotent": np.eye(n, k=1),
        "diagonal": np.diag(steps % 3 - 1),
        "zero": np.zeros((n, n)),
        "huge": random * (float(limits.max) / (20 * n)),
        "tiny": random * (float(limits.smallest_normal) * 1e4),
    }
    return {name: (hermitian(a) if is_hermitian else a).astype(dtype) for name, a in matrices.items()}


def assert_decomposes(a, u, values, vh, expected, note="", limit=LIMIT):
    """a = u diag(values) vh with orthonormal vectors, and the values are those that `expected(a)` finds."""
    u, values, vh = map(ca.asnumpy, (u, values, vh))
    assert (u.dtype, values.dtype, vh.dtype) == (a.dtype, a.real.dtype, a.dtype)
    allowed, k = limit * max(a.shape[-2:]) * np.finfo(a.dtype).eps, values.shape[-1]
    scale = float(abs(a).max()) or 1
    a, u, vh = a.astype(complex) / scale, u.astype(complex), vh.astype(complex)
    values, size = values.astype(float) / scale, np.linalg.matrix_norm(a, ord=1)
    residual = u[..., :k] * values[..., None, :] @ vh[..., :k, :] - a
    assert np.all(np.linalg.matrix_norm(residual, ord=1) <= allowed * size), note
    assert np.all(abs(values - expected(a)).max(-1) <= allowed * size), note
    for vectors in (u, adjoint(vh)):
        assert np.linalg.matrix_norm(adjoint(vectors) @ vectors - np.eye(vectors.shape[-1]), ord=1).max() <= allowed, (
            note
        )


def check_eigh(a, note="", limit=LIMIT):
    values, vectors = map(ca.asnumpy, ca.linalg.eigh(a))
    assert np.all(values[..., 1:] >= values[..., :-1]), note
    for each in (values, ca.linalg.eigvalsh(a)):
        assert_decomposes(a, vectors, each, adjoint(vectors), np.linalg.eigvalsh, note, limit)


def check_svd(a, note="", limit=LIMIT, **options):
    result = ca.linalg.svd(a, **options)
    assert [each.shape for each in result] == [each.shape for each in np.linalg.svd(a, **options)]
    u, values, vh = map(ca.asnumpy, result)
    assert np.all(values[..., 1:] <= values[..., :-1]) and np.all(values >= 0), note
    for each in (values, ca.linalg.svd(a, compute_uv=False, **options)):
        assert_decomposes(a, u, each, vh, np.linalg.svdvals, note, limit)


@pytest.mark.parametrize("dtype", quick(INEXACT, "float64"))
@pytest.mark.parametrize("n", quick([1, 2, 3, 7, 33, 64, 65, 97, 131], 1, 2, 3, 7, 33, 65))
def test_hard_matrices(n, dtype):
    for name, a in hard_matrices(n, dtype, is_hermitian=True).items():
        check_eigh(a, name)
    for name, a in hard_matrices(n, dtype, is_hermitian=False).items():
        check_svd(a, name)


@pytest.mark.thorough
@pytest.mark.parametrize("shape", [(70, 4, 4), (3, 20, 20), (140, 140), (2, 70, 70), (16, 66, 66)])
def test_gpu_kernels(portable_gpu, shape):
    a = sample(shape)
    check_eigh(hermitian(a))
    check_svd(a)


def test_equal_entries():
    """Their rounding errors are equal too, and add up in a block of reflectors."""
    check_eigh(np.ones((131, 131)), limit=20)
    check_svd(np.ones((131, 131)), limit=20)


@pytest.mark.parametrize("n", [5, 70])
def test_a_diagonal_matrix_gives_exact_values(n):
    values = np.arange(n) - 2.0
    assert_same(ca.linalg.eigvalsh(np.diag(values[::-1])), values)
    assert_same(ca.linalg.svdvals(np.diag(values)), np.sort(abs(values))[::-1])


@pytest.mark.parametrize("shape", [(2, 150, 4, 4), pytest.param((3, 70, 70), marks=pytest.mark.thorough)])
def test_stacks(shape):
    a = sample(shape) * np.logspace(-3, 3, shape[-3])[:, None, None]
    check_eigh(hermitian(a))
    check_svd(a)


@pytest.mark.thorough
@pytest.mark.parametrize("n", [385, 514])
def test_orders_of_several_bands_and_launches(n):
    a = sample((n, n))
    check_eigh(hermitian(a))
    check_svd(a)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_weakly_joined_copies(dtype):
    """Their values come in tight clusters, so that roots lie very near to poles."""
    place = np.arange(126) % 21
    links = [np.where(place[1:], 1, weak) for weak in np.logspace(-2, -18, 9)]
    a = np.stack([np.diag(abs(place - 10)) + np.diag(each, 1) for each in links]).astype(dtype)
    check_eigh(hermitian(a))
    check_svd(a)


@pytest.mark.parametrize("name", ["eigh", "svd"])
def test_merges_share_launches_and_never_visit_the_host(name):
    profiles = []
    for matrices in (1, 3):
        a = ca.asarray(hermitian(sample((matrices, 65, 65))))
        with ca.profile() as profile:
            ca.evaluate(*getattr(ca.linalg, name)(a))
        profiles.append(profile)
    assert profiles[1].launches < 1.2 * profiles[0].launches
    assert profiles[1].bytes_to_host <= 8


def test_a_stack_takes_a_few_launches():
    a = ca.asarray(sample((300, 4, 4)))
    with ca.profile() as profile:
        ca.evaluate(*ca.linalg.svd(a))
    assert profile.launches <= 10
    assert profile.flops > 0


def test_a_stack_beyond_the_budget(tiny_budget):
    check_svd(sample((1000, 4, 4)))


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["random", "two values", "low rank"])
def test_a_matrix_beyond_the_budget(tiny_budget, name):
    check_eigh(hard_matrices(35, "float64", is_hermitian=True)[name])
    check_svd(hard_matrices(35, "float64", is_hermitian=False)[name])


@pytest.mark.parametrize("dtype", quick(["float32", "complex128"], "float32"))
def test_the_method_for_matrices_beyond_the_budget(interpreted, monkeypatch, dtype):
    def refusing(method):
        def on_host(routine, a):
            if a.shape[-1] > 8:
                raise DoesNotFit("too large", 8)
            return method(routine, a)

        return on_host

    for routine in (Eigh, Svd):
        monkeypatch.setattr(routine, "on_host", refusing(routine.on_host))
    for name, a in hard_matrices(14, dtype, is_hermitian=True).items():
        check_eigh(a, name)
    for name, a in hard_matrices(14, dtype, is_hermitian=False).items():
        check_svd(a, name)
    check_svd(sample((2, 9, 11), dtype))


def test_a_budget_too_small_for_any_way_says_what_is_needed():
    with ca.config(max_buffer=64), pytest.raises(MemoryError, match="max_buffer of 384 B"):
        ca.linalg.eigh(np.eye(4))


def test_the_direct_way_stays_within_a_small_budget():
    a = hermitian(sample((200, 200)))
    with ca.config(memory_limit="2MiB"), ca.profile() as profile:
        values, vectors = map(ca.asnumpy, ca.linalg.eigh(a))
    assert profile.peak_device_bytes <= 2 << 20
    assert profile.flops < 5 * 200**3
    assert_decomposes(a, vectors, values, vectors.T, np.linalg.eigvalsh)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 4, 1), (1, 4), (2, 3, 3)])
@pytest.mark.parametrize("full_matrices", [False, True])
def test_svd_of_any_shape(interpreted, shape, dtype, full_matrices):
    check_svd(sample(shape, dtype), full_matrices=full_matrices)


@pytest.mark.thorough
def test_tall_and_wide_on_the_device():
    check_svd(sample((300, 70)), full_matrices=False)
    check_svd(sample((20, 45)))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_hermitian_svd(interpreted, dtype):
    check_svd(hermitian(sample((2, 5, 5), dtype)), hermitian=True)
    check_svd(np.diag([0, -2, 1]).astype(dtype), hermitian=True)


@pytest.mark.parametrize("triangle", ["L", "U", "u"])
def test_only_one_triangle_is_read(interpreted, triangle):
    a = sample((2, 5, 5), "complex128")
    expected = np.linalg.eigvalsh(a, triangle)
    unused = np.tri(5, k=-1, dtype=bool)
    a[:, unused.T if triangle == "L" else unused] = np.nan
    assert_same(ca.linalg.eigvalsh(a, triangle), expected, ulps=32, scale=1)
    assert_same(ca.linalg.eigh(a, UPLO=triangle).eigenvalues, expected, ulps=32, scale=1)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0), (3, 0), (2, 0, 3), (0, 2, 3)])
def test_empty(interpreted, shape):
    a = np.empty(shape, "complex64")
    check(lambda xp, a: [*xp.linalg.svd(a), *xp.linalg.svd(a, False), xp.linalg.svdvals(a), xp.linalg.pinv(a)], a)
    assert_same(ca.linalg.matrix_rank(a), np.zeros(shape[:-2], np.intp))
    if shape[-1] == shape[-2]:
        check(lambda xp, a: [*xp.linalg.eigh(a), xp.linalg.eigvalsh(a)], a)


@pytest.mark.parametrize("n", [3, 70])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["eigh", "eigvalsh", "svd", "svdvals"])
def test_what_is_not_finite_is_refused(name, value, n):
    a = sample((n, n))
    a[2, 1] = value
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        getattr(ca.linalg, name)(a)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda xp: xp.linalg.eigh(xp.ones((2, 3))), np.linalg.LinAlgError),
        (lambda xp: xp.linalg.eigvalsh(xp.ones(3)), np.linalg.LinAlgError),
        (lambda xp: xp.linalg.eigh(xp.eye(2), "X"), ValueError),
        (lambda xp: xp.linalg.svd(xp.ones(3)), np.linalg.LinAlgError),
        (lambda xp: xp.linalg.svd(xp.ones((2, 3)), hermitian=True), np.linalg.LinAlgError),
        (lambda xp: xp.linalg.svdvals(xp.eye(2, dtype="float16")), TypeError),
        (lambda xp: xp.linalg.pinv(xp.eye(2), 0.1, rtol=0.1), ValueError),
        (lambda xp: xp.linalg.matrix_rank(xp.eye(2), 0.1, rtol=0.1), ValueError),
    ],
)
def test_errors_are_numpys(call, error):
    with pytest.raises(error) as expected:
        call(np)
    with pytest.raises(error) as got:
        call(ca)
    assert str(got.value) == str(expected.value)


@pytest.mark.parametrize("options", [{}, {"rcond": 0.5}, {"rtol": None}, {"rtol": [0.01, 0.9]}])
def test_pinv(interpreted, options):
    for a in (sample((2, 5, 3), "complex128"), sample((2, 3, 5)), np.zeros((2, 2, 3)), np.ones((2, 3, 3))):
        check(lambda xp, a: xp.linalg.pinv(a, **options), a, ulps=32, scale=1)
    a = hermitian(sample((2, 4, 4), "complex128"))
    check(lambda xp, a: xp.linalg.pinv(a, hermitian=True, **options), a, ulps=32, scale=1)


@pytest.mark.parametrize("options", [{}, {"tol": 2}, {"rtol": 0.3}, {"tol": [1, 3]}])
def test_matrix_rank(interpreted, options):
    factor = sample((2, 6, 3))
    check(lambda xp, a: xp.linalg.matrix_rank(a, **options), factor @ sample((3, 5), seed=1))
    check(lambda xp, a: xp.linalg.matrix_rank(a, hermitian=True, **options), -factor @ factor.mT)
    assert [int(ca.linalg.matrix_rank(a, **options)) for a in ([0, 0], [0, 1], 3)] == [0, 1, 1]


@pytest.mark.parametrize("n", [20, 90])
def test_rank_deficient_on_the_device(n):
    a = sample((n, 7)) @ sample((7, n), seed=1)
    assert ca.linalg.matrix_rank(a) == 7
    check(lambda xp, a: xp.linalg.pinv(a, rtol=None), a, ulps=n, scale=1)
