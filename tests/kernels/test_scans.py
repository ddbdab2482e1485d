"""Running reductions, and the ufunc methods that are built on them."""

import numpy as np
import pytest
from support import DTYPES, assert_same, check, quick, sample

import clarray as ca


@pytest.mark.parametrize("shape", [(2,), (257,), (70_001,), (3000, 3), (3, 3000), (70, 90), (5, 300, 7)], ids=str)
def test_sums_along_every_axis(families, budgets, shape):
    check(lambda xp, a: [xp.cumsum(a, axis) for axis in range(a.ndim)], sample(shape, "int64"))


def test_sums_of_views(families, budgets):
    check(lambda xp, a: [a[::-2].cumsum(0), a.T.cumsum(1), a[:, 1:].cumsum(2)], sample((40, 9, 11), "int64"))


def test_float32_sums_are_accurate(families, budgets):
    terms = np.full(200_000, 0.1, np.float32)
    exact = np.cumsum(terms, dtype=np.float64)
    np.testing.assert_allclose(ca.asnumpy(ca.cumsum(terms)), exact, rtol=1e-5)
    assert abs(np.cumsum(terms)[-1] / exact[-1] - 1) > 1e-3


@pytest.mark.parametrize(
    "case",
    quick(
        [
            ("maximum", "float64"), ("subtract", "int64"), ("multiply", "int8"), ("logical_xor", "bool"),
            ("minimum", "float16"), ("bitwise_xor", "uint16"), ("fmax", "complex128"), ("not_equal", "bool"),
        ],
        ("subtract", "int64"),
    ),
    ids=str,
)  # fmt: skip
def test_other_reductions(families, budgets, case):
    name, dtype = case
    a = sample((2500, 2), dtype)
    if a.dtype.kind == "f":
        a[2000, 0] = np.nan
    check(lambda xp, a: getattr(xp, name).accumulate(a | 1 if name == "multiply" else a, dtype=dtype), a)


@pytest.mark.thorough
def test_complex_products(families, budgets):
    check(lambda xp, a: xp.cumprod(a), np.exp(1j * sample(3000)), ulps=500, scale=1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_types_are_those_of_numpy(interpreted, dtype):
    def body(xp, a):
        return xp.cumsum(a), xp.cumprod(a, 1), xp.cumsum(a, 0, "complex64"), xp.logical_or.accumulate(a)

    check(body, np.array([[1, 2, 0], [3, 1, 2]], dtype))


def test_keywords_and_edges(interpreted):
    def body(xp, a):
        return (
            xp.cumulative_sum(a, axis=-1, include_initial=True),
            xp.cumulative_prod(a[0], include_initial=True, dtype="float32"),
            xp.cumulative_sum(a[:0], axis=0, include_initial=True),
            xp.cumulative_sum(a[0, 0]),
            xp.cumsum(a[:0]),
            xp.cumsum(a[0, 0], axis=0),
            xp.cumsum(a, 1, out=xp.zeros((2, 3))),
            xp.cumsum(a / 2, 1, out=xp.zeros((2, 3), int)),
            xp.divide.accumulate(a, axis=1),
        )

    check(body, np.arange(1, 7).reshape(2, 3))


def updated(ufunc, a, *args):
    ufunc.at(a, *args)
    return a


@pytest.mark.parametrize(
    "body",
    [
        lambda xp, a: updated(xp.add, a, [0, 2, 0, -3], 1),
        lambda xp, a: updated(xp.add, a.T, ([[0], [0], [3]], [1, 1, 2]), xp.asarray([1, 2, 3])),
        lambda xp, a: updated(xp.subtract, a, (slice(1, None), [3, 3, 0]), [[1], [2]]),
        lambda xp, a: updated(xp.maximum, a, [1, 1], a[::2] * 2),
        lambda xp, a: updated(xp.multiply, a, a > 5, 2),
        lambda xp, a: updated(xp.multiply, a, [1, 1], 1.5),
        lambda xp, a: updated(xp.floor_divide, a, [2, 0, 2], [[2], [3], [2]]),
        lambda xp, a: updated(xp.negative, a, [0, 1, 0]),
        lambda xp, a: updated(xp.add, a.astype("uint8"), [0, 0], np.int64(-200)),
        lambda xp, a: updated(xp.add, a.astype("uint8"), [0, 0], 200),
        lambda xp, a: updated(xp.add, a.astype("float32"), [0, 0], 0.5),
        lambda xp, a: updated(xp.add, a.reshape(3, 2, 2), ([0, 0], slice(None), [1, 1]), [[1, 2], [3, 4]]),
        lambda xp, a: updated(xp.add, a, (1, 2), 5),
        lambda xp, a: updated(xp.add, a, [1], 5),
        lambda xp, a: updated(xp.add, a, [], 5),
        lambda xp, a: xp.add.reduceat(a, [0, 3, 1, 1, 2], axis=1),
        lambda xp, a: xp.subtract.reduceat(a.ravel(), xp.asarray([2, 7])),
        lambda xp, a: xp.add.reduceat(a > 4, [1]),
        lambda xp, a: xp.minimum.reduceat(a, [0, 2], out=xp.zeros((2, 4))),
        lambda xp, a: xp.add.reduceat(a, []),
    ],
)
def test_at_and_reduceat(interpreted, body):
    check(body, np.arange(12).reshape(3, 4))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32", "float64"])
@pytest.mark.parametrize("columns", [3, 400])
def test_dense_updates_use_bincount(families, budgets, rng, dtype, columns):
    table, terms = sample((20, columns), dtype), sample((2, 1500), dtype, seed=1)
    key = rng.integers(-19, 0, 1500), rng.integers(columns, size=(2, 1500))
    table[0] = -0.0  # which nothing updates
    for name in ("add", "subtract"):
        result = updated(getattr(ca, name), ca.asarray(table), key, terms)
        assert "bincount" in str(ca.explain(result))
        assert_same(result, updated(getattr(np, name), table.copy(), key, terms), ulps=16, scale=8)
        assert result[0].tobytes() == table[0].tobytes()


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (ValueError, lambda xp, a: xp.cumulative_sum(a)),
        (np.exceptions.AxisError, lambda xp, a: xp.cumsum(a, 2)),
        (ValueError, lambda xp, a: xp.cumsum(a, 0, out=xp.zeros(3))),
        (ValueError, lambda xp, a: xp.add.accumulate(a, axis=None)),
        (ValueError, lambda xp, a: xp.negative.accumulate(a)),
        (TypeError, lambda xp, a: xp.add.accumulate(a[0, 0])),
        (TypeError, lambda xp, a: xp.less.accumulate(a)),
        (IndexError, lambda xp, a: xp.add.at(a, [3], 1)),
        (ValueError, lambda xp, a: xp.add.at(a, [0])),
        (ValueError, lambda xp, a: xp.negative.at(a, [0], 1)),
        (ValueError, lambda xp, a: xp.add.at(a, [0], a)),
        (IndexError, lambda xp, a: xp.add.reduceat(a, [0, -1])),
    ],
)
def test_mistakes(interpreted, error, mistake):
    for xp in (np, ca):
        with pytest.raises(error):
            mistake(xp, xp.ones((3, 4)))


@pytest.mark.thorough
def test_scatter_add_is_accurate_and_repeats(families, budgets, rng):
    places, terms = rng.geometric(0.01, 3000) % 1500, sample((3000, 2), "float32")
    first, second = (updated(ca.add, ca.zeros((1500, 2), "float32"), places, terms) for _ in range(2))
    assert_same(first, ca.asnumpy(second))
    assert_same(first, updated(np.add, np.zeros((1500, 2)), places, terms).astype("float32"), ulps=4, scale=8)


@pytest.mark.thorough
def test_updates_that_depend_on_their_order(budgets, rng):
    places = rng.integers(0, 2000, 1500)
    check(lambda xp, a, b: updated(xp.divide, a, places, b), sample(2000), sample(1500, seed=1))
