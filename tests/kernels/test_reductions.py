import itertools

import numpy as np
import pytest
from support import assert_same, check, quick, sample

import clarray as ca

pytestmark = pytest.mark.usefixtures("budgets")


def test_every_set_of_axes(families):
    axes = [each for count in range(4) for each in itertools.combinations(range(3), count)]
    check(lambda xp, x: [x.sum(axis, keepdims=len(axis) == 1) for axis in axes], sample((14, 33, 20), "i8"))


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (5000, 3), (17, 513), (129, 64), (70_000, 1), (2, 16)])
def test_awkward_shapes(families, shape):
    check(lambda xp, x: [x.sum(), x.sum(0), x.sum(1), x.T[::-1].sum(1)], sample(shape, "i8"))


@pytest.mark.parametrize("dtype", quick(["bool", "int8", "float16", "float32", "complex128"], "float32"))
def test_types(dtype):
    x = sample((40, 70), dtype)
    check(lambda xp, x: [x.max(1), x.argmin(1), x.any(1), xp.count_nonzero(x, axis=1)], x)
    check(lambda xp, x: [x.sum(1), x.mean(1), x.var(1, ddof=1)], x, ulps=16, scale=1)


def test_other_reductions():
    x = 1 + sample((60, 50)) / 100
    check(lambda xp, x: [x.prod(1), x.min(1), x.std(1), xp.ptp(x, 1), x.trace(1), (x > 0.98).all(1)], x, ulps=64)


def test_nan_wins_and_the_first_extreme_counts():
    x = np.zeros(3000)
    x[[700, 2900]] = 5
    check(lambda xp, x: [x.argmax(), x.argmin(), x.reshape(30, 100).argmax(keepdims=True)], x)
    x[[1500, 2000]] = np.nan
    check(lambda xp, x: [x.max(), x.min(), x.argmax(), x.argmin()], x)


def test_initial_where_and_out():
    def body(xp, x, out):
        x.sum(1, out=out)
        return out, x.max(1, initial=0.5, where=x < 1), x.mean(1, where=x > 0), x[:0].max(0, initial=3)

    check(body, sample((50, 60)), np.zeros(50), ulps=16, scale=1)


def test_empty_arrays():
    check(lambda xp, x: [x.sum(), x.prod(0), x.sum(1), x.max(1), x.all()], np.zeros((0, 3)))
    with pytest.raises(ValueError, match="no identity"):
        ca.zeros(0).max()
    with pytest.raises(ValueError, match="empty sequence"):
        ca.zeros(0).argmax()


def test_bad_axes():
    with pytest.raises(np.exceptions.AxisError):
        ca.ones(3).sum(1)
    with pytest.raises(ValueError, match="repeated axis"):
        ca.ones((3, 3)).sum((0, -2))


def test_float32_sums_stay_accurate(families):
    tenth = np.float32(0.1)
    assert_same(ca.full(2**22, tenth).sum(), tenth * 2**22, ulps=32)
    assert_same(ca.full((2**20, 20), tenth).sum(0), np.full(20, tenth * 2**20), ulps=32)
    assert_same((1e4 + ca.arange(10_000) % 2).astype("f4").var(), np.float32(0.25), ulps=32)
