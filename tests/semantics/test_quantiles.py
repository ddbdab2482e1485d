import itertools

import numpy as np
import pytest
from support import DTYPES, assert_same, check, is_since, quick, sample

import clarray as ca
from clarray._numpy.quantile_methods import METHODS
from clarray._numpy.quantiles import order_statistics

SHARES = [0, 0.1, 0.125, 0.25, 0.375, 0.5, 0.77, 1]


def with_gaps(shape, dtype="float64", share=0.2):
    values = sample(shape, dtype)
    values[np.random.default_rng(1).random(shape) < share] = np.nan
    return values


def same_call(name, values, *args, ulps=0, **options):
    check(lambda xp, a: getattr(xp, name)(a, *args, **options), values, ulps=ulps, scale=1)


def test_on_the_device(budgets):
    same_call("quantile", sample(5001), SHARES)
    same_call("median", sample(5000))
    same_call("quantile", with_gaps(5001), SHARES)


@pytest.mark.thorough
def test_rows_with_gaps_on_the_device(budgets):
    same_call("nanpercentile", with_gaps((60, 50)), [10, 50], axis=0)
    same_call("nanmedian", with_gaps((60, 50)), axis=1)


@pytest.mark.parametrize("dtype", quick(["float64", "float32", "int64", "uint32", "int8"], "float64"))
def test_selection_gives_what_a_sort_would(families, budgets, rng, dtype):
    values = sample((2, 17001), dtype)
    clustered = values if values.dtype.kind != "f" else 1 + values * np.finfo(dtype).eps * 300
    if values.dtype.kind == "f":
        values[:, :5] = np.nan, -np.nan, np.inf, -np.inf, -0.0
    for rows, count in ((values, 15), (values[0], 255), (clustered, 3), (values[:, :4200] > 0, 1)):
        rows = rows.astype(dtype)
        ranks = rng.integers(rows.shape[-1], size=(*rows.shape[:-1], count))
        ranks[..., 1:3] = [0, rows.shape[-1] - 1][: count - 1]
        assert_same(order_statistics(ca.asarray(rows), ranks), np.take_along_axis(np.sort(rows), ranks, -1))


def test_a_long_row_is_neither_sorted_nor_read_back():
    values = ca.asarray(sample(5001))
    with ca.profile() as profile:
        ca.evaluate(ca.quantile(values, SHARES))
    assert profile.bytes_to_host == 0
    assert not any("sort" in label for label in profile.kernel_seconds)


@pytest.mark.thorough
def test_long_rows_with_gaps(budgets):
    same_call("nanquantile", with_gaps((5001, 3)), SHARES, 0)
    same_call("nanmedian", with_gaps((3, 5001)), 1)
    same_call("nanmedian", with_gaps(6001))
    same_call("median", sample((2, 5000, 2)), 1)


@pytest.mark.parametrize("method", METHODS)
def test_methods(interpreted, method):
    for length, q in itertools.product([1, 2, 4, 5, 20], [SHARES, 0.3, 1, [0, 1], np.float32([0.3, 0.5])]):
        same_call("quantile", sample((3, length)), q, axis=1, method=method)
        same_call("percentile", sample(length, "int16") // 4, np.multiply(q, 100), method=method)
    same_call("nanquantile", with_gaps((30, 12)), SHARES, axis=1, method=method)
    same_call("quantile", with_gaps((30, 4)), SHARES, axis=1, method=method)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (2, 1), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes(interpreted, axis, keepdims):
    values = sample((4, 5, 6)) if axis == () else with_gaps((4, 5, 6), share=0.05)
    for prefix in ("", "nan"):
        same_call(f"{prefix}median", values, axis, keepdims=keepdims)
        same_call(f"{prefix}quantile", values, [0.2, 0.9], axis, keepdims=keepdims)
        same_call(f"{prefix}percentile", values, 30, axis, keepdims=keepdims)
    same_call("quantile", values, [[0.2], [0.9]], axis, keepdims=keepdims)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(interpreted, dtype):
    values = sample((5, 8), dtype)
    for name, axis in itertools.product(["median", "nanmedian"], [0, 1]):
        same_call(name, values, axis, ulps=1)
    if values.dtype.kind in "iuf":
        for name in ("quantile", "nanquantile"):
            same_call(name, values, [0.3], 1)
            # Older NumPy widens some results for a Python float.
            assert getattr(ca, name)(values, 0.3).dtype == np.result_type(dtype, 0.3)


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_weights(interpreted, rng, name):
    values, weights = with_gaps((6, 20), share=0.02), rng.integers(4, size=(6, 20))
    shares = SHARES if is_since(np, "2.2.0") else SHARES[1:]  # before, a value of no weight could be the least
    for axis, own in [(None, weights), (1, weights), (1, weights[0])]:
        own = np.broadcast_to(own, values.shape) if name == "nanquantile" else own
        same_call(name, values, shares, axis, method="inverted_cdf", weights=own)


def test_slices_with_no_numbers(interpreted):
    values = np.array([[np.nan, np.nan], [1, np.nan]])
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        assert_same([ca.nanmedian(values, 1), ca.nanquantile(values, 0.4, 1)], [np.array([np.nan, 1])] * 2)
    with pytest.warns(RuntimeWarning, match="empty"):
        assert_same([ca.median([]), ca.nanmedian([]), ca.nanquantile([], 0.5)], [np.float64("nan")] * 3)
    same_call("quantile", np.ones((0, 3)), [0.5], 1)
    same_call("quantile", np.ones(3), [])


def test_out_and_q_on_the_device(interpreted):
    check(lambda xp, a: xp.quantile(a, xp.linspace(0, 1, 3), 0, out=xp.empty((3, 4))), sample((5, 4)))
    check(lambda xp, a: xp.median(a, 0, out=xp.empty(4), overwrite_input=True), sample((5, 4)))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda xp, a: xp.quantile(a, 1.5)),
        (ValueError, lambda xp, a: xp.quantile(a, np.nan)),
        (ValueError, lambda xp, a: xp.percentile(a, -1)),
        (ValueError, lambda xp, a: xp.quantile(a, 0.5, method="best")),
        (TypeError, lambda xp, a: xp.quantile(a * 1j, 0.5)),
        (IndexError, lambda xp, a: xp.quantile(a[:0], 0.5)),
        (np.exceptions.AxisError, lambda xp, a: xp.median(a, 1)),
        (ValueError, lambda xp, a: xp.quantile(a, 0.5, weights=a)),
        (ValueError, lambda xp, a: xp.quantile(a, 0.5, method="inverted_cdf", weights=-a)),
        (TypeError, lambda xp, a: xp.quantile(a, 0.5, method="inverted_cdf", weights=a[1:])),
    ],
)
def test_errors_are_numpys(interpreted, error, call):
    for xp in (np, ca):
        with pytest.raises(error):
            call(xp, xp.arange(5.0))
