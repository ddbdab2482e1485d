"""Small jobs that between them launch every portable kernel, each checked against NumPy."""

from unittest import mock

import numpy as np
from support import TINY, assert_same, check, sample, scaled_residual

import clarray as ca


def maps(real):
    def body(xp, a):
        b = a * a.T + a
        b[1:, ::2] -= a[:-1, 1::2]
        return a + 1, b, xp.tanh(a[::-1]) * xp.arange(34, dtype=a.dtype), xp.exp(a * 1j), abs(a) ** 1.5 // 0.25

    check(body, sample((34, 34), real), ulps=16, scale=1)


@mock.patch("clarray.backends.opencl.launch.maps._WORTH_TILING", 0)
def transposing_maps(real):
    check(lambda xp, a, b: a.T + b, sample((35, 41), real), sample((41, 35), real))


def many_operands(real):
    """More arrays, axes and scalars than one kernel's arguments can describe."""

    def body(xp, a, square):
        total = sum(a[k].transpose(np.roll(range(6), k)) * (k + 0.5j) for k in range(40))
        product = sum((square[k : k + 9, :9] * (k + 0.5) for k in range(40)), square[:9] @ square[:9].T)
        return total, total.sum((1, 3)), product

    check(body, sample((40, *[2] * 6), real), sample((49, 9), real), ulps=16, scale=500)


def reductions(real):
    check(lambda xp, a: [a.sum(0), a.sum(1), a.max(), a.argmin(1), a.std()], sample((37, 70), real), ulps=16, scale=8)
    check(lambda xp, a: [a.sum(), a.reshape(-1, 3).min(0)], sample(40_002, real), ulps=16, scale=200)


def products(real):
    for dtype in (real, np.result_type(real, 1j)):
        a, b = sample((19, 21), dtype), sample((2, 21, 13), dtype, 1)
        check(lambda xp, a, b: [a @ b, b[0].T @ a.T * 2 - 1, a @ b[0, :, 0]], a, b, ulps=16, scale=8)
    check(lambda xp, a: a[:3] @ a[3:].T, sample((5, 2050), real), ulps=16, scale=100)


def solves(real):
    for dtype, n in ((real, 37), (np.result_type(real, 1j), 9)):
        a, b = sample((n, n), dtype), sample((n, 3), dtype, 1)
        assert scaled_residual(a, ca.asnumpy(ca.linalg.solve(a, b)), b) < 1
    check(
        lambda xp, a: xp.linalg.solve(a, a[0]), sample((70, 4, 4), real) + 9 * np.eye(4, dtype=real), ulps=64, scale=1
    )


def factors(real):
    a = sample((41, 35), real)
    check(lambda xp, a: xp.linalg.cholesky(a), a.T @ a + np.eye(35, dtype=real), ulps=64, scale=8)
    q, r = map(ca.asnumpy, ca.linalg.qr(a))
    assert abs(q @ r - a).max() < 100 * np.finfo(real).eps


@mock.patch("clarray.backends.opencl.launch.small_spectrum.LARGEST", 12)
def spectra(real):
    """The kernels for large matrices start early here, since a simulator would take minutes to reach them."""
    for n in (6, 11, 19):
        a = sample((n, n), real)
        a += a.T
        values, vectors = map(ca.asnumpy, ca.linalg.eigh(a))
        assert abs(a @ vectors - vectors * values).max() < 10 * n * np.finfo(real).eps
        check(lambda xp, a: xp.linalg.eigvalsh(a), a, ulps=64, scale=n)
    check(lambda xp, a: xp.linalg.svdvals(a), sample((7, 5), real), ulps=64, scale=1)
    a = sample((19, 19), real)
    u, values, vh = map(ca.asnumpy, ca.linalg.svd(a))
    assert abs(u * values @ vh - a).max() < 10 * len(a) * np.finfo(real).eps


def sorts(real):
    short, long = sample((5, 37), real), sample(2100, real)
    check(lambda xp, a, b: [xp.sort(a), xp.argsort(b), xp.searchsorted(xp.sort(a[0]), a[1])], short, long)
    with ca.config(**TINY):
        check(lambda xp, a: xp.sort(a), long)
    # What longer rows get: a radix sort on a GPU, and on a CPU several workers.
    with mock.patch.multiple("clarray.backends.opencl.launch.sorting", _WOVEN_PER_UNIT=0, _LEAST_CPU_SHARE=1024):
        check(lambda xp, a: xp.argsort(a, kind="stable"), sample(4100, real).round(2))


def order_statistics(real):
    check(lambda xp, a: xp.quantile(a, [0.1, 0.5], method="lower"), sample(4100, real))


def tallies(real):
    check(lambda xp, a: xp.histogram(a, 12)[0], sample(2100, real))
    numbers = np.arange(2100) ** 2 % 5000
    check(lambda xp, n: xp.bincount(n), numbers)
    if real == "float64":  # in which weights are always added
        check(lambda xp, a: xp.histogram(a, 12, weights=a * a)[0], sample(2100, real), ulps=64, scale=2100)
        check(lambda xp, n, w: [xp.bincount(n, w), xp.bincount(n % 700, w)], numbers, sample(2100), ulps=64, scale=10)


def selections(real):
    def body(xp, a, rows):
        b = a.copy()
        b[rows, 3] = 1
        return a[rows], b, a[a > 0], xp.bincount(rows), xp.roll(a, 2, 1)

    check(body, sample((23, 50), real), np.array([4, 0, 22, 4, 9]))


def scans(real):
    check(lambda xp, a: [a.cumsum(0), a.cumsum(1), a.cumsum()], sample((70, 71), real), ulps=64, scale=70)


def transforms(real):
    for n in (64, 60, 17):
        check(lambda xp, a: xp.fft.fft(a), sample((3, n), real), ulps=16, scale=n)


def draws(real):
    def drawn():
        rng = ca.random.default_rng(0)
        values = [rng.standard_normal(50, real), rng.standard_gamma(2.5, 50, real), rng.integers(7, size=50)]
        return values + ([rng.poisson(30, 50), rng.binomial(90, 0.4, 50)] if real == "float64" else [])

    with ca.config(device="numpy"):
        expected = [ca.asnumpy(each) for each in drawn()]
    assert_same(drawn(), expected, ulps=64, scale=1)


def other_types(real):
    """The helpers for halves, integers and special functions."""
    check(lambda xp, h, i: [h * h + h, i // 7 + i % 5 + xp.gcd(i, 12)], sample(50, "float16"), sample(50, "int16"))
    check(lambda xp, a: [xp.sin(a), xp.i0(a)], sample(50, real), ulps=16, scale=1)
    assert_same(ca.special.expit(sample(50, real)), 1 / (1 + np.exp(-sample(50, real))), ulps=16)


JOBS = [
    maps,
    transposing_maps,
    many_operands,
    reductions,
    products,
    solves,
    factors,
    spectra,
    sorts,
    order_statistics,
    tallies,
    selections,
    scans,
    transforms,
    draws,
    other_types,
]
