"""Special functions against SciPy's."""

import numpy as np
import pytest
import scipy.special
from support import DTYPES, assert_same, is_since, quick, sample

import clarray as ca

ELEMENTWISE = ["erf", "erfc", "expit", "logit", "gamma", "gammaln"]
EDGES = [
    0,
    -0.0,
    1,
    -1,
    2,
    -3,
    0.5,
    0.5001,
    0.25,
    1e-30,
    -1e-30,
    1 - 1e-7,
    20,
    -20,
    200,
    -1000,
    np.inf,
    -np.inf,
    np.nan,
]
INF, NAN = np.inf, np.nan


def check_special(name, x, *args, ulps=8, scale=0, **options):
    with np.errstate(all="ignore"):
        expected = getattr(scipy.special, name)(x, *args, **options)
    got = getattr(ca.special, name)(ca.asarray(x), *args, **options)
    assert_same(got, expected, ulps, scale, f"{name} {args} {options}")


@pytest.mark.parametrize("name", quick(ELEMENTWISE, "erf", "expit", "gammaln"))
@pytest.mark.parametrize("dtype", quick(["float32", "float64"], "float64"))
def test_values_and_edges(name, dtype):
    x = np.concatenate([EDGES, 2 * sample(500), np.linspace(0, 1, 101)]).astype(dtype)
    # OpenCL allows these functions 16 roundings. The log of gamma has zeros, where errors are absolute.
    check_special(name, x, ulps=16, scale=1 if name == "gammaln" else float(np.finfo(dtype).tiny) * 1e7)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_types(interpreted, name):
    for dtype in ("bool", "int32", "uint64", "float32", "float64"):
        check_special(name, np.arange(4).astype(dtype))
    assert getattr(ca.special, name)(0.5).shape == ()


def test_out_where_and_dtype(interpreted):
    x, out = sample(6, "float64"), ca.ones(6)
    assert ca.special.erf(x, out, where=x > 0) is out
    assert_same(out, np.where(x > 0, scipy.special.erf(x), 1))
    assert ca.special.erf(x, dtype="float32").dtype == "float32"
    with pytest.raises(TypeError, match="cast"):
        ca.special.erf(x, out=ca.ones(6, int))
    with pytest.raises(TypeError, match="loop"):
        ca.special.erf(x, dtype=int)


def test_complex_arguments_are_an_announced_fallback():
    with pytest.warns(ca.HostFallbackWarning, match="erf"):
        check_special("erf", sample(4, "complex128"))


def test_functions_fuse(families):
    x = ca.asarray(sample(1000))
    with ca.profile() as profile:
        ca.evaluate(0.5 * x * (1 + ca.special.erf(x / 2**0.5)) + ca.special.expit(x))
    assert profile.launches == 1


@pytest.mark.parametrize("name", quick(["logsumexp", "softmax", "log_softmax"], "logsumexp"))
def test_sums_on_the_device(budgets, name):
    x = 300 * sample((60, 50))
    x[0], x[1, 0], x[2, 0], x[3, 0] = -INF, INF, NAN, -INF
    check_special(name, x, 1, scale=1)


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_axes_and_types(interpreted, name):
    for axis in (None, 0, -1, (0, 2)):
        check_special(name, 50 * sample((3, 4, 5)), axis, scale=1)
    for dtype in DTYPES[1:] if name == "logsumexp" and is_since(scipy, "1.15.0") else ("int64", "float32"):
        check_special(name, np.arange(5).astype(dtype), scale=1)
    check_special(name, np.array(2.0))


@pytest.mark.parametrize("return_sign", [False, True])
def test_logsumexp_with_weights(interpreted, return_sign):
    cases = [
        ([0, -40], None), ([-INF, -INF], None), ([INF, 1], None), ([INF, -INF], None), ([NAN, 1], None), ([], None),
        ([1, 1], [1, -1]), ([1, 2], [1, -1]), ([1000, 1], [0, 2]), ([INF, 1], [0, 2]), ([1, 2], [0, 0]),
        ([INF, INF], [1, -1]), ([INF, 1], [-1, 1]), ([1, 1, 0], [1, -1, 3]), ([1, 0], [1, -9]), ([[1, 2], [3, 4]], 2),
        ([1 + 2j, 3 - 5j], None), ([1 + 2j, 3 - 5j], [2j, -1]),
    ]  # fmt: skip
    if not is_since(scipy, "1.15.0"):  # it rounded the one to 0, and refused the other
        cases = [case for case in cases if case[0] not in ([0, -40], [])]
    for a, b in cases:
        for keepdims in (False, True):
            a = np.array(a) * 1.0
            check_special("logsumexp", a, -1, b if b is None else np.array(b, a.dtype), keepdims, return_sign)
