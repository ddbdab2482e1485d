import itertools

import numpy as np
import pytest
import scipy.linalg.blas
from support import INEXACT, assert_same, quick, sample

import clarray as ca

PREFIXES = dict(zip(INEXACT, "sdcz", strict=True))
REAL_NAMES = {"hemv": "symv", "her": "syr", "her2": "syr2", "hemm": "symm", "herk": "syrk", "her2k": "syr2k"}
REAL_NAMES |= {"dotc": "dot", "dotu": "dot", "gerc": "ger", "geru": "ger"}


def reference(name, dtype):
    prefix, is_complex = PREFIXES[dtype], dtype.startswith("complex")
    if name == "iamax":
        return getattr(scipy.linalg.blas, f"i{prefix}amax")
    if name in ("rot", "asum") and is_complex:
        return getattr(
            scipy.linalg.blas, {"crot": "csrot", "zrot": "zdrot", "casum": "scasum", "zasum": "dzasum"}[prefix + name]
        )
    return scipy.linalg.blas.get_blas_funcs(name if is_complex else REAL_NAMES.get(name, name), dtype=dtype)


def compare(name, dtype, *args, **options):
    def converted(convert):
        each = [convert(value) if isinstance(value, np.ndarray) else value for value in (*args, *options.values())]
        return each[: len(args)], dict(zip(options, each[len(args) :], strict=True))

    positional, named = converted(np.array)
    expected = reference(name, dtype)(*positional, **named)
    if isinstance(expected, float | complex):
        expected = np.asarray(expected, dtype if isinstance(expected, complex) else np.finfo(dtype).dtype)
    positional, named = converted(ca.asarray)
    assert_same(getattr(ca.blas, name)(*positional, **named), expected, ulps=16, scale=8, note=f"{name} {named.keys()}")


def flags(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*map(range, choices.values()))]


def poisoned(a, lower, unit=False):
    """NaN wherever BLAS must not look."""
    unused = np.triu(np.ones(a.shape, bool), int(not unit))
    return np.where(unused if lower else unused.T, np.nan, a).astype(a.dtype)


@pytest.mark.parametrize("dtype", INEXACT)
def test_level_1(interpreted, dtype):
    x, y = sample(11, dtype), sample(11, dtype, 1)
    for options in ({}, {"n": 4}, {"incx": 2}, {"offx": 3, "offy": 1}, {"n": 3, "incx": -2, "offy": 2, "incy": 3}):
        compare("axpy", dtype, x, y, a=-1.5, **options)
        compare("rot", dtype, x, y, 0.6, 0.8, **options)
        for name in ("swap", "dot", "dotc", "dotu"):
            compare(name, dtype, x, y, **options)
    for options in ({}, {"n": 4}, {"incx": 2}, {"offx": 3, "incx": 3}):
        compare("scal", dtype, 2.5, x, **options)
        for name in ("nrm2", "asum", "iamax"):
            compare(name, dtype, x, **options)


@pytest.mark.parametrize("dtype", INEXACT)
def test_level_2(interpreted, dtype):
    a, x, y = sample((5, 5), dtype) + 4 * np.eye(5, dtype=dtype), sample(11, dtype, 1), sample(12, dtype, 2)
    alpha = 1.5 - 1j if dtype.startswith("complex") else 1.5
    strides = {"offx": 1, "incx": 2, "offy": 2, "incy": -2}
    for trans in range(3):
        compare("gemv", dtype, alpha, a[:3], x, trans=trans)
        compare("gemv", dtype, alpha, a[:3], x, 0.5, y, trans=trans, **strides)
    for name in ("ger", "gerc", "geru"):
        compare(name, dtype, alpha, x, y)
        compare(name, dtype, alpha, x[:5], y[:5], incx=-1, a=a)
    for lower in (0, 1):
        half = poisoned(a, lower)
        for name in ("hemv",) if dtype.startswith("complex") else ("symv", "hemv"):
            compare(name, dtype, alpha, half, x, lower=lower)
            compare(name, dtype, alpha, half, x, 0.5, y, lower=lower, **strides)
        for name in ("syr", "her"):
            compare(name, dtype, 1.5, x, lower=lower, incx=2)
            compare(name, dtype, 1.5, x, lower=lower, offx=2, n=5, a=half)
        for name in ("her2",) if dtype.startswith("complex") else ("syr2", "her2"):
            compare(name, dtype, alpha, x, y, lower=lower)
            compare(name, dtype, alpha, x, y, lower=lower, n=5, a=half, **strides)
    for options, name in itertools.product(flags(lower=2, trans=3, diag=2), ("trmv", "trsv")):
        compare(name, dtype, poisoned(a, options["lower"], options["diag"]), x, offx=1, incx=2, **options)


@pytest.mark.parametrize("dtype", INEXACT)
def test_level_3(interpreted, dtype):
    a, b, c = (sample((5, 5), dtype, seed) + 4 * np.eye(5, dtype=dtype) for seed in range(3))
    alpha = 1.5 - 1j if dtype.startswith("complex") else 1.5
    for options in flags(trans_a=3, trans_b=3):
        compare("gemm", dtype, alpha, a, b, alpha, c, **options)
    for options, name in itertools.product(flags(side=2, lower=2), ("symm", "hemm")):
        other = b[:3] if options["side"] else b[:, :3]
        compare(name, dtype, alpha, poisoned(a, options["lower"]), other, 0.5, 2 * other, **options)
    for lower, (one, two, turn) in itertools.product((0, 1), (("syrk", "syr2k", 1), ("herk", "her2k", 2))):
        for trans, (p, q) in ((0, (a[:, :3], b[:, :3])), (turn, (a[:3], b[:3]))):
            compare(one, dtype, 1.5, p, trans=trans, lower=lower)
            compare(one, dtype, 1.5, p, 0.5, poisoned(c, lower), trans=trans, lower=lower)
            compare(two, dtype, alpha, p, q, 0.5, c, trans=trans, lower=lower)
    for options, name in itertools.product(flags(side=2, lower=2, trans_a=3, diag=2), ("trmm", "trsm")):
        other = b[:3] if options["side"] else b[:, :3]
        compare(name, dtype, alpha, poisoned(a, options["lower"], options["diag"]), other, **options)


def test_what_a_zero_multiplies_is_not_read(interpreted):
    a, nan = sample((4, 4), "float64"), np.full((4, 4), np.nan)
    for zero in (0, ca.zeros(())):
        assert_same(ca.blas.gemm(1, a, a, zero, nan), a @ a)
        assert_same(ca.blas.gemm(zero, nan, a, 2, a), 2 * a)
        assert_same(ca.blas.gemv(1, a, a[0], zero, nan[0]), a @ a[0], ulps=8, scale=1)
        assert np.isfinite(np.triu(ca.asnumpy(ca.blas.syrk(1, a, zero, nan)))).all()


def test_arguments_change_only_where_scipy_changes_them(interpreted):
    x, y, c = ca.ones(3), ca.zeros(3), ca.ones((3, 3))
    assert ca.blas.axpy(x, y, a=2) is y
    ca.blas.swap(x, y)
    ca.blas.scal(3, y)
    ca.blas.gemm(1, c, c, 1, c)
    assert_same([x, y, c], [np.full(3, 2.0), np.full(3, 3.0), np.ones((3, 3))])
    assert ca.blas.gemm(1, c, c, 1, c, overwrite_c=1) is c
    assert_same(c, np.full((3, 3), 4.0))


def test_nrm2_neither_overflows_nor_underflows(interpreted):
    for size in (1e-30, 1e30, 0, np.inf):
        assert_same(ca.blas.nrm2(np.array([3, 4], "f4") * np.float32(size)), np.float32(5 * size), ulps=4)


def test_bad_arguments(interpreted):
    a, x = ca.ones((3, 3)), ca.ones(3)
    for call in (
        lambda: ca.blas.axpy(x, x[:2]),
        lambda: ca.blas.scal(2, x, incx=0),
        lambda: ca.blas.gemv(1, a, x, trans=3),
        lambda: ca.blas.gemv(1, x, x),
        lambda: ca.blas.gemm(1, a, a, 1, a[:1]),
        lambda: ca.blas.symv(1, a[:2], x),
        lambda: ca.blas.trsm(1, a, a[:2]),
        lambda: ca.blas.herk(1, a * 1j, trans=1),
    ):
        with pytest.raises(ValueError):
            call()


@pytest.mark.parametrize("dtype", quick(["float64", "complex64"], "float64"))
def test_on_the_device(budgets, dtype):
    a, b = sample((40, 40), dtype) / 8 + np.eye(40, dtype=dtype), sample((40, 40), dtype, 1)
    compare("gemm", dtype, 1.5, a, b, 0.5, b)
    compare("hemv", dtype, 1.5, poisoned(a, 1), b[0], lower=1)
    compare("trsm", dtype, 1.5, poisoned(a, 1), b, lower=1)


def test_calls_fuse():
    a, x = ca.asarray(sample((40, 40))), ca.asarray(sample(40))
    for result in (ca.tanh(ca.blas.gemm(2, a, a, 3, a, trans_a=1)), ca.blas.dot(ca.blas.scal(2, x.copy()), x)):
        steps = [kind for _, kind in ca.explain(result).to_networkx().nodes(data="kind")]
        assert steps.count("kernel") == 1


@pytest.mark.parametrize("n", [0, 1, 32, 33, 150])
def test_an_infinity_reaches_only_the_rows_that_trmm_multiplies_it_into(interpreted, n):
    a, b = abs(sample((n, n))), sample((n, 3), seed=1)
    b[n // 2 : n // 2 + 1, 0] = np.inf
    for lower in (0, 1):
        is_used = np.tri(n, dtype=bool) if lower else np.tri(n, dtype=bool).T
        expected = 2 * np.where(is_used[..., None], a[..., None] * b, 0).sum(axis=1)
        assert_same(ca.blas.trmm(2, poisoned(a, lower), b, lower=lower), expected, ulps=16, scale=n**0.5)
        assert_same(ca.blas.trmm(2, a.T, b.T, side=1, lower=1 - lower), expected.T, ulps=16, scale=n**0.5)


def test_an_infinity_in_the_triangle_or_in_complex_data_stays_one(interpreted):
    a, b = np.array([[1, np.nan], [np.inf, 1]]), np.ones((2, 1))
    assert_same(ca.blas.trmm(1, a, b, lower=1), np.array([[1], [np.inf]]))
    assert_same(ca.blas.trmv(a, b[:, 0], lower=1), np.array([1, np.inf]))
    assert_same(ca.blas.trmm(1, a + 0j, b, lower=1).real, np.array([[1], [np.inf]]))


@pytest.mark.thorough
def test_trmm_in_several_levels_on_the_device(budgets):
    compare("trmm", "float64", 1.5, poisoned(sample((130, 130)), 1), sample((130, 40), seed=1), lower=1)
