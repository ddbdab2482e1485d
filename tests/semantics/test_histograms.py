import itertools

import numpy as np
import pytest
from support import DTYPES, assert_same, check, quick, sample

import clarray as ca


def same_call(name, *arrays, ulps=0, **options):
    check(lambda xp, *own: getattr(xp, name)(*own, **options), *arrays, ulps=ulps, scale=1)


@pytest.mark.parametrize("bins", [1, 200, 700, 4096, 5000])
def test_bincount(families, budgets, rng, bins):
    numbers = rng.integers(bins, size=5003)
    same_call("bincount", numbers)
    same_call("bincount", numbers, sample(5003, "int16").astype(float))  # whole numbers add exactly in any order


@pytest.mark.thorough
@pytest.mark.parametrize(("bins", "limits"), [(3_000_000, {}), (6000, {"memory_limit": "96KiB", "max_buffer": "8KiB"})])
def test_bincount_with_many_bins(rng, bins, limits):
    numbers = rng.integers(bins, size=5000).repeat(2)
    with ca.config(**limits):
        same_call("bincount", numbers)
        same_call("bincount", numbers, sample(10000), ulps=2)


@pytest.mark.parametrize("bins", [50, 5000])
def test_weighted_sums_are_repeatable_and_keep_bins_apart(families, rng, bins):
    numbers = rng.integers(50, size=30000)
    weights = sample(30000) * 10.0 ** (10 * numbers - 250)
    weights[:2] = np.nan, np.inf
    first, *others = (ca.asnumpy(ca.bincount(numbers, weights, bins)) for _ in range(3))
    assert all(each.tobytes() == first.tobytes() for each in others)
    np.testing.assert_allclose(first, np.bincount(numbers, weights, bins), rtol=1e-13)


def test_sums_in_many_bins_span_all_floats(families, rng):
    tiny, huge, inf = 5e-324, 1.7e308, np.inf
    rows = [
        [tiny, 3 * tiny],
        [2.3e-308, -tiny],
        [huge, huge],
        [-huge, -huge],
        [huge, -huge],
        [1e300, 1e-300],
        [0, -0.0],
    ]
    rows += [[inf, -1], [-inf, 1], [inf, -inf], [np.nan, inf], [1, 2**-52], [-1, 2**-53], [2.0**53, -1], [0.1, -0.3]]
    with np.errstate(all="ignore"):
        same_call("bincount", np.arange(len(rows)).repeat(2), np.ravel(rows), minlength=5000)
    mostly_one_bin = rng.integers(5000, size=40_000) * (rng.random(40_000) < 0.1)
    same_call("bincount", mostly_one_bin, rng.integers(-(2**30), 2**30, 40_000) / 64)
    wrapping = rng.integers(-(2**63), 2**63, 40_000)
    sums = ca.histogram(mostly_one_bin, np.arange(5001), weights=wrapping)[0]
    np.add.at(expected := np.zeros(5000, np.int64), mostly_one_bin, wrapping)
    assert_same(sums, expected)


def test_histogram_on_the_device(budgets):
    values = np.concatenate([sample(3000).round(1), [np.nan, np.inf, -np.inf, -2, 2]])
    same_call("histogram", values, bins=40, range=(-2, 2))


@pytest.mark.parametrize("dtype", quick(["float64", "float32"], "float64"))
def test_values_beside_every_edge(rng, dtype):
    for low, width, bins in [(0.1, 7.6, 33), (-1e3, 0.37, 100), (1e-30, 1e-28, 7), (-5, 10, 4096)]:
        edges = np.histogram_bin_edges(np.array([low, low + width], dtype), bins)
        values = np.concatenate([edges, np.nextafter(edges[1:], edges[0]), np.nextafter(edges[:-1], edges[-1])])
        same_call("histogram", values, bins=bins)


def test_bincount_measures_its_numbers_once(rng):
    numbers = ca.asarray(rng.integers(200, size=5003))
    counts = ca.bincount(numbers)
    with ca.profile() as profile:
        ca.bincount(numbers, sample(5003)), counts[numbers]
    assert profile.launches == 0
    with pytest.raises(IndexError):
        counts[:-1][numbers]


@pytest.mark.thorough
def test_other_forms_on_the_device(families, budgets, rng):
    values = sample((3000, 2))
    same_call("histogram", values[:, 0], weights=sample(3000, "int16").astype("int32"), bins=7)
    same_call("histogram2d", *values.T, bins=(5, 6))
    check(lambda xp, a, w: xp.bincount(a[3::2], w[:2:-2]), rng.integers(9, size=3001, dtype="int32"), np.arange(3001.0))


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each != "bool" and "complex" not in each])
def test_edge_rules(interpreted, dtype):
    values = np.arange(101).astype(dtype) if "int" in dtype else (np.arange(101) / 10).astype(dtype)
    for bins, limits in itertools.product([1, 10, 33], [None, (0.1, 7.7), (2, 9), (3, 3)]):
        same_call("histogram", values, bins=bins, range=limits)
    for bins in ([0, 1, 1, 2.5, 10], [0, 100], [-np.inf, 3, np.inf], [3], [1, 2, 2]):
        same_call("histogram", values, bins=bins)
    for each in (values[:0], values[5:6], values[1:].reshape(10, 10), sample(100, dtype)):
        same_call("histogram", each)
    same_call("histogram", values, density=True, ulps=2)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8", "complex128"])
def test_weights(interpreted, dtype):
    weights = (np.arange(300) % 3).astype(dtype) * (1 + 2j if "complex" in dtype else 1)
    for bins, density in itertools.product([8, 5000, [-1, 0, 2]], [False, True]):
        same_call("histogram", sample(300), bins=bins, weights=weights, density=density, ulps=2)


@pytest.mark.parametrize("rule", ["auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt"])
def test_estimators(interpreted, rule):
    for values in (sample(500), np.exp(sample(90, "float32")), sample(400, "int8"), np.ones(5), np.ones(0)):
        same_call("histogram", values, bins=rule)
    same_call("histogram_bin_edges", sample(500), bins=rule, range=(-1, 0.5))


def test_several_dimensions(interpreted):
    points, weights = sample((400, 3)).round(1), np.arange(400)
    for options in (
        {},
        {"bins": (2, 3, 4), "range": [(-1, 1), None, (0, 2)]},
        {"bins": [[-1, 0, 1], 3, [0, 0.5, 2]], "density": True},
        {"bins": 20, "weights": weights},
        {"bins": 20},
    ):
        for sample_of in (lambda a: a, lambda a: list(a.T)):
            totals, edges = ca.histogramdd(sample_of(ca.asarray(points)), **options)
            expected, expected_edges = np.histogramdd(points, **options)
            assert_same([totals, *edges], [expected, *expected_edges], ulps=2)
    for bins in (4, (3, 5), [-1, 0, 1], [[-1, 0, 1], 4]):
        same_call("histogram2d", points[:, 0], points[:, 1], bins=bins)
    check(lambda xp, a: [xp.histogramdd(a[:, 0])[0], xp.histogramdd(a[:0])[0]], points)


def test_bincount_keywords(interpreted):
    for dtype, minlength in itertools.product(["bool", "uint8", "int16", "uint32"], [0, 9, 5000]):
        same_call("bincount", np.array([1, 0, 3, 3], dtype), minlength=minlength)
        same_call("bincount", np.array([1, 0, 3, 3], dtype), np.float32([1, 2, 3, 4]), minlength=minlength)
    same_call("bincount", np.zeros(0, int), minlength=3)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda xp, a: xp.bincount(a / 2)),
        (ValueError, lambda xp, a: xp.bincount(a - 1)),
        (ValueError, lambda xp, a: xp.bincount(a.astype("int8") - 1)),
        (ValueError, lambda xp, a: xp.bincount(a[None])),
        (ValueError, lambda xp, a: xp.bincount(a, minlength=-1)),
        (ValueError, lambda xp, a: xp.bincount(a, a[1:])),
        (TypeError, lambda xp, a: xp.bincount(a, a * 1j)),
        (ValueError, lambda xp, a: xp.histogram(a, 0)),
        (TypeError, lambda xp, a: xp.histogram(a, 2.5)),
        (ValueError, lambda xp, a: xp.histogram(a, [2, 1])),
        (ValueError, lambda xp, a: xp.histogram(a, "best")),
        (TypeError, lambda xp, a: xp.histogram(a, "auto", weights=a)),
        (ValueError, lambda xp, a: xp.histogram(a, range=(1, 0))),
        (ValueError, lambda xp, a: xp.histogram(a * np.nan)),
        (ValueError, lambda xp, a: xp.histogram(a, weights=a[1:])),
        (ValueError, lambda xp, a: xp.histogram2d(a, a[1:])),
        (ValueError, lambda xp, a: xp.histogramdd([a, a], bins=[1, 2, 3])),
    ],
)
def test_errors_are_numpys(interpreted, error, call):
    for xp in (np, ca):
        with pytest.raises(error):
            call(xp, xp.arange(5))
