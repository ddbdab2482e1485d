import functools
import itertools

import numpy as np
import pytest
from support import DTYPES, assert_same, check, is_since, quick

import clarray as ca


def repetitive(shape, dtype, kinds=9, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.integers(kinds, size=shape).astype(dtype)
    if values.dtype.kind in "fc":
        values[rng.random(shape) < 0.1] = np.nan
    return values


def everything(xp, a, **options):
    return xp.unique(a, return_index=True, return_inverse=True, return_counts=True, **options)


@pytest.mark.thorough
def test_unique_on_the_device(budgets):
    check(everything, repetitive(3000, "float64", 1500))


def test_isin_on_the_device(budgets):
    check(lambda xp, a, b: xp.isin(a, b), repetitive(3000, "float64", 4000), repetitive(1500, "float64", 4000, 1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_unique(interpreted, dtype):
    for shape, equal_nan in itertools.product([(), (0,), (1,), (6, 7)], [False, True]):
        check(functools.partial(everything, equal_nan=equal_nan), repetitive(shape, dtype))
    values = repetitive((6, 7), dtype)
    check(lambda xp, a: [xp.unique(a), xp.sort(xp.unique_values(a)), *xp.unique_all(a), *xp.unique_counts(a)], values)
    result = ca.unique_inverse(values)
    assert_same(result.values[result.inverse_indices], values)


@pytest.mark.parametrize("shape", [(30, 2), (2, 30), (20, 2, 2), (0, 3), (3, 0), (9,)])
def test_unique_slices(interpreted, shape):
    for axis, dtype in itertools.product(range(-1, len(shape)), ["int8", "float64"]):
        if len(shape) == 1 and dtype == "float64" and not is_since(np, "2.4.0"):
            continue  # before, naming the only axis kept NaNs apart
        check(functools.partial(everything, axis=axis), repetitive(shape, dtype, 2))


@pytest.mark.parametrize("dtypes", [("int64", "int64"), ("float32", "int8"), ("float64", "complex64"), ("?", "uint8")])
@pytest.mark.parametrize("sizes", [(20, 12), (0, 5), (5, 0), (0, 0)])
def test_set_operations(interpreted, dtypes, sizes):
    def body(xp, a, b):
        results = [xp.isin(a, b), xp.isin(a[:, None], b, invert=True), *xp.intersect1d(a, b, return_indices=True)]
        for function in (xp.intersect1d, xp.setdiff1d, xp.setxor1d):
            results += [function(a, b), function(xp.unique(a)[::-1], xp.unique(b), assume_unique=True)]
        return [*results, xp.union1d(a, b)]

    check(body, repetitive(sizes[0], dtypes[0], 20), repetitive(sizes[1], dtypes[1], 20, 1))


@pytest.mark.parametrize("where", ["interpreted", "device"])
@pytest.mark.parametrize("dtype", quick(["int64", "int8", "uint64"], "int64"))
def test_isin_by_comparing_by_a_table_and_by_bisection(request, rng, where, dtype):
    request.getfixturevalue(where)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = [np.array(low, dtype) + rng.integers(100, size=20_000).astype(dtype) for low in (least, most - 99)]
    values = np.stack(ends)
    for members in (values[:, :8], values[0, :40], values[1, :40], values[:, :20], values[0, :1].repeat(20)):
        check(lambda xp, a, b: xp.isin(a, b), values, members)
    assert "search" not in str(ca.explain(ca.isin(values, values[:, :8])))


def test_isin_compares_large_integers_exactly(interpreted):
    signed, unsigned = np.array([-1, 2**62, 2**62 + 1]), np.array([2**64 - 1, 2**62], np.uint64)
    assert_same([ca.isin(signed, unsigned), ca.isin(unsigned, signed)], [[False, True, False], [False, True]])


def test_errors(interpreted):
    with pytest.raises(np.exceptions.AxisError):
        ca.unique([1, 2], axis=1)
    with pytest.raises(ValueError, match="Invalid kind"):
        ca.isin([1], [1], kind="hash")
    with pytest.raises(ValueError, match="boolean or integer"):
        ca.isin([1.0], [1], kind="table")


@pytest.mark.parametrize("with_indices", [False, True])
def test_unsigned_and_signed_integers_meet_as_in_numpy(interpreted, with_indices):
    unsigned, signed = np.array([5, 2**64 - 1, 0, 9], "u8"), np.array([-1, 9, 5, 4])
    check(lambda xp, a, b: xp.intersect1d(a, b, return_indices=with_indices), unsigned, signed)
