import itertools

import numpy as np
import pytest
from support import DTYPES, assert_same, check, quick, sample

import clarray as ca

SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 5e-324]


def awkward(shape, dtype="float64", seed=0):
    """Random values, half of which are ties, extremes, NaNs and zeros of both signs."""
    rng, values = np.random.default_rng(seed), sample(shape, dtype, seed)
    for part in (values.real, values.imag) if values.dtype.kind == "c" else (values,):
        if part.dtype.kind != "b":
            pool = SPECIAL if part.dtype.kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
            part[...] = np.where(rng.random(shape) < 0.5, part, rng.choice(np.array(pool, part.dtype), shape))
    return values


def assert_sorts(values, axis=-1):
    a, order = ca.asarray(values), np.argsort(values, axis, kind="stable")
    assert_same(ca.argsort(a, axis), order)
    got, expected = ca.sort(a, axis), np.take_along_axis(values, order, axis)
    assert_same(got, expected)
    if values.dtype.kind == "f":
        assert (np.signbit(ca.asnumpy(got)) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize(
    "shape", [(2,), (300, 7), (40, 64), (9, 256), (3, 257), (2, 2048), (2049,), (2, 4500), (20001,)]
)
def test_rows_of_any_length(families, budgets, shape):
    assert_sorts(awkward(shape))


@pytest.mark.parametrize("dtype", quick(DTYPES, "float32", "int64", "uint64"))
def test_every_dtype(families, dtype):
    assert_sorts(awkward((5, 50), dtype))
    assert_sorts(awkward(5000, dtype))
    assert_sorts(awkward(9000, dtype))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_other_widths_beyond_the_budget(tiny_budget, dtype):
    assert_sorts(awkward(9001, dtype))


@pytest.mark.parametrize("values", [np.full(9000, 3.0), np.arange(9000.0), -np.arange(9000.0), np.arange(9000.0) % 4])
def test_ordered_input_and_bytes_that_never_vary(families, budgets, values):
    assert_sorts(values)


def _uneven(rng, shape):
    """Keys that defeat a scale: they share their leading bits, at one depth or at all."""
    normal, is_rare = rng.standard_normal(shape), rng.random(shape) < 0.002
    yield np.where(is_rare, 0, 1e9 + normal)
    yield np.where(is_rare, normal, np.nan)
    yield np.where(is_rare, normal, 0.0 * normal)
    yield normal * 2.0 ** rng.integers(-1070, 1000, shape)
    yield normal.round(1) + 1e-13 * rng.integers(3, size=shape)
    yield rng.integers(2**63, size=shape) >> rng.integers(63, size=shape)
    yield np.where(is_rare, np.iinfo("int64").min, np.iinfo("int64").max - rng.integers(2, size=shape))
    yield np.sort(normal.astype("float32"))[..., ::-1]


@pytest.mark.parametrize("shape", [(700, 17), (21, 1024), (21, 1025), (2, 70_001), (300_000,)])
def test_unevenly_spread_keys(families, rng, shape):
    for values in _uneven(rng, shape):
        assert_sorts(values)


def _launches_to_sort(values):
    keys = ca.asarray(values)
    with ca.profile() as profile:
        ca.evaluate(ca.sort(keys))
    return profile.launches


def test_only_bytes_that_tell_keys_apart_take_passes(portable_gpu, rng):
    assert _launches_to_sort(rng.integers(200, size=9000)) == 3
    assert _launches_to_sort(rng.integers(2**62, size=9000)) == 9
    assert _launches_to_sort(rng.integers(2**62, size=9000) >> rng.integers(62, size=9000)) == 24


@pytest.mark.thorough
@pytest.mark.parametrize("crowd", [2, 121, 128, 129, 200, 300])
def test_keys_that_tie_in_their_leading_bytes(families, rng, crowd):
    """Only the first row is sampled. The others have crowds at their ends, and across the edge of a tile."""
    values = np.sort(rng.integers(-(2**63), 2**63, size=(4, 9000)))
    for row, start in enumerate([0, 2000, 9000 - crowd], 1):
        values[row, start : start + crowd] = (values[row, start] & -256) + rng.integers(100, size=crowd)
    assert_sorts(rng.permuted(values, axis=1))


@pytest.mark.thorough
def test_ties_among_the_least_and_greatest_keys(families, rng):
    values = rng.integers(2**64, size=(2, 9000), dtype="uint64")
    values[1, :50] = rng.integers(40, size=50)
    values[1, 50:100] = ~values[1, :50]
    assert_sorts(values)


@pytest.mark.thorough
def test_any_axis_and_views(budgets):
    values = awkward((30, 20, 10))
    for axis in range(3):
        assert_sorts(values, axis)
    check(
        lambda xp, a: [xp.sort(a[::-2, 3]), xp.sort(a, None), xp.sort(a.ravel()[7:]), xp.sort(a.ravel()[::-2])], values
    )
    check(lambda xp, a: xp.sort(xp.broadcast_to(a[0, :, :1], (20, 300))), values)


@pytest.mark.parametrize("length", [100, 5000, 9000])
def test_descending_is_stable_with_nan_last(families, budgets, length):
    values = awkward(length)
    order = np.argsort(-values, kind="stable")
    assert_same([ca.argsort(values, descending=True), ca.sort(values, descending=True)], [order, values[order]])
    integers = awkward(length, "int64")
    assert_same(ca.argsort(integers, descending=True), np.argsort(~integers, kind="stable"))


@pytest.mark.parametrize("dtype", quick(DTYPES, "float64", "complex64"))
def test_searchsorted(families, dtype):
    values = awkward((30, 100), dtype, seed=1)
    for length, side in itertools.product([1, 2, 777], ["left", "right"]):
        check(lambda xp, a, v: xp.searchsorted(a, v, side), np.sort(awkward(length, dtype)), values)  # noqa: B023


def test_searchsorted_beyond_the_budget(families, tiny_budget):
    check(lambda xp, a, v: xp.searchsorted(a, v, "right"), np.sort(awkward(3000)), awkward(2500, seed=1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_compositions(interpreted, dtype):
    values = awkward((4, 5, 60), dtype)
    for axis in range(3):
        assert_sorts(values, axis)
        check(lambda xp, a: xp.lexsort(a, axis - 1), values)  # noqa: B023
    for each in (values[:0], values[..., :0], values[..., :1]):
        assert_sorts(each)
    check(lambda xp, a: xp.sort_complex(a), values)
    check(lambda xp, a: xp.argsort(a, None, stable=True), values)
    check(lambda xp, a: xp.partition(a, [3, -1])[..., [3, -1]], values)
    check(lambda xp, a: xp.take_along_axis(a, xp.argpartition(a, 2, axis=1), 1)[:, 2], values)


def assert_partitions(values, kth):
    expected, order = np.sort(values), ca.asnumpy(ca.argpartition(values, kth))
    assert (np.sort(order) == np.arange(values.shape[-1])).all()
    for got in (ca.asnumpy(ca.partition(values, kth)), np.take_along_axis(values, order, -1)):
        np.testing.assert_array_equal(got[..., kth], expected[..., kth])
        np.testing.assert_array_equal(np.sort(got), expected)
        for k in kth:
            np.testing.assert_array_equal(np.sort(got[..., :k]), expected[..., :k])


@pytest.mark.parametrize("where", quick(["interpreted", "device", "portable_gpu"], "interpreted"))
@pytest.mark.parametrize("dtype", ["float64", "int16"])
def test_partitions_of_long_rows(request, where, dtype):
    request.getfixturevalue(where)
    values = sample((2, 5001), dtype).round(1)
    if dtype == "float64":
        values[0, ::3] = np.nan
    for kth in ([0], [4000, 17, -1, 17]):
        assert_partitions(values, kth)


def test_a_partition_whose_sample_misleads(rng):
    """The split's middle bin then misses the wanted place."""
    length, gap = 4096, 32
    sampled = [i * gap + (i * 0x9E3779B9 % 2**32 >> 8) % gap for i in range(length // gap)]
    for shift in (-100, 100):
        values = rng.standard_normal(length)
        values[sampled] += shift
        assert_partitions(values, [length // 2])


@pytest.mark.parametrize("shape", [(9, 3000), (70_001,)])
def test_partitions_of_unevenly_spread_keys(rng, shape):
    for values in _uneven(rng, shape):
        for kth in ([-1], [1500], [1100, 1200]):
            assert_partitions(values, kth)


def test_keywords(interpreted):
    values = sample(50)
    check(lambda xp, a: xp.searchsorted(a, [0.1, 2], sorter=xp.argsort(a)), values)
    check(lambda xp, a: [xp.searchsorted(xp.sort(a), 0), xp.searchsorted(a[:0], a), xp.searchsorted(a, [])], values)
    check(lambda xp, a: xp.searchsorted(xp.arange(5, dtype="int8"), [1.5, 300]), values)
    check(lambda xp, a: [xp.argsort(a[0]), xp.lexsort((a, a > 0)), xp.lexsort([3, 1])], values)
    for edges, right in itertools.product([[-1, 0, 0, 1], [1, 0, -1], [0], []], [False, True]):
        check(lambda xp, a: xp.digitize(a.round(), edges, right), values)  # noqa: B023
    numbers = np.array([1 + 2j, complex(np.nan, 0), 1 + 3j, 2])
    assert_same(ca.argsort(numbers, descending=True), np.array([3, 2, 0, 1]))


def test_sorting_in_place_is_seen_by_views(interpreted):
    def body(xp, a):
        row = a[1]
        a.sort(axis=0)
        xp.sort(a[:, :1])[...] = 0
        return row

    check(body, sample((4, 5)))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (np.exceptions.AxisError, lambda xp, a: xp.sort(a, 1)),
        (np.exceptions.AxisError, lambda xp, a: xp.sort(a[0])),
        (ValueError, lambda xp, a: xp.sort(a, kind="bubble")),
        (ValueError, lambda xp, a: xp.sort(a, kind="stable", stable=True)),
        (ValueError, lambda xp, a: xp.argsort(a, order="name")),
        (ValueError, lambda xp, a: xp.partition(a, 5)),
        (TypeError, lambda xp, a: xp.argpartition(a, 1.0)),
        (ValueError, lambda xp, a: xp.partition(a, 1, kind="quick")),
        (TypeError, lambda xp, a: xp.lexsort(())),
        (ValueError, lambda xp, a: xp.lexsort((a, a[1:]))),
        (ValueError, lambda xp, a: xp.searchsorted(a, 1, "middle")),
        (ValueError, lambda xp, a: xp.searchsorted(a[None], 1)),
        (ValueError, lambda xp, a: xp.searchsorted(a, 1, sorter=[0, 1])),
        (ValueError, lambda xp, a: xp.searchsorted(a, 1, sorter=[9] * 5)),
        (TypeError, lambda xp, a: xp.searchsorted(a, 1, sorter=a)),
        (ValueError, lambda xp, a: xp.digitize(a, [0, 2, 1])),
        (TypeError, lambda xp, a: xp.digitize(a * 1j, [0, 1])),
    ],
)
def test_errors_are_numpys(interpreted, error, call):
    for xp in (np, ca):
        with pytest.raises(error):
            call(xp, xp.arange(5.0))
