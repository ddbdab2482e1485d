"""Kernels for stretches of an array: `reduceat`, `repeat` and packed bits."""

import itertools

import numpy as np
import pytest
from support import assert_same, check, quick, sample

import clarray as ca


def launches(function, *inputs):
    arrays = [ca.asarray(each) for each in inputs]
    ca.evaluate(function(*arrays))
    with ca.profile() as profile:
        ca.evaluate(function(*arrays))
    return profile.launches


def of_every_length(rng, extent):
    """Starts of short, long and empty segments, and then of some that overlap."""
    rising = np.sort(np.concatenate([rng.integers(0, extent // 6, 700), [0, 1024, extent // 2, extent - 1]]))
    return np.concatenate([rising, rng.integers(0, extent, 6)])


@pytest.mark.parametrize(("shape", "axis"), [((9000,), 0), ((3000, 3), 0), ((2, 3000), 1), ((2, 1100, 2), 1)], ids=str)
def test_segments_of_every_length(families, budgets, rng, shape, axis):
    starts = of_every_length(rng, shape[axis])
    check(lambda xp, a, starts: xp.add.reduceat(a, starts, axis), sample(shape, "int64"), starts)


def test_segments_of_views(families, budgets, rng):
    def body(xp, a, starts):
        return xp.add.reduceat(a[::-2, 1:], starts[::-3]), xp.add.reduceat(a.T[:, 5:], starts[1:], 1)

    check(body, sample((300, 9), "int64"), rng.integers(0, 150, 40))


@pytest.mark.parametrize(
    "case",
    quick(
        [
            ("maximum", "float32"), ("subtract", "int64"), ("multiply", "int8"), ("logical_xor", "bool"),
            ("minimum", "float16"), ("fmax", "complex64"), ("gcd", "int32"),
        ],
        ("maximum", "float32"), ("subtract", "int64"),
    ),
    ids=str,
)  # fmt: skip
def test_other_reductions_of_segments(families, budgets, rng, case):
    name, dtype = case
    values, starts = sample(5000, dtype), of_every_length(rng, 5000)
    if values.dtype.kind == "f":
        values[[100, 2000]] = np.nan
    check(lambda xp, a: getattr(xp, name).reduceat(a | 1 if name == "multiply" else a, starts, dtype=dtype), values)


@pytest.mark.parametrize("starts", [[3, 100_001], [*range(300)]], ids=["few", "one long among many"])
def test_long_float32_segments_are_accurate(families, starts):
    terms = np.full(300_000, 0.1, np.float32)
    assert_same(ca.add.reduceat(terms, starts), np.add.reduceat(terms, starts, dtype=float).astype("f4"), ulps=16)


def test_products_of_segments_stay_in_range(families):
    factors = np.ones(100_000, np.float32)
    factors[[1, 2, 50_000]] = 2.0**-60, 2.0**-60, 0
    factors[[5000, 5001]] = factors[60_000:70_000] = 2.0**100
    check(lambda xp, a: xp.multiply.reduceat(a, [0, 50_000]), factors)


def test_segments_take_few_launches_and_their_starts_one_check(families, rng):
    values, starts = sample(4000, "int64"), np.sort(rng.integers(0, 4000, 500))
    assert launches(ca.add.reduceat, values, starts) <= 2
    on_device = ca.asarray(starts)
    ca.add.reduceat(values, on_device)
    with pytest.raises(IndexError, match="out-of-bounds"):
        ca.add.reduceat(values[:2000], on_device)


def test_runs_of_every_length(families, budgets, rng):
    counts = rng.integers(0, 12, 2000) * (rng.random(2000) < 0.5)
    counts[500:1200], counts[[0, -1]], counts[1500] = 0, 0, 40_000
    check(lambda xp, a, n: [xp.repeat(a, n), xp.repeat(a[::-2], n[::2])], sample(2000, "int64"), counts)
    check(lambda xp, a: xp.repeat(a, counts[:300], 1), sample((2, 300, 2), "int64"))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "complex128"])
def test_runs_of_every_width(rng, dtype):
    check(lambda xp, a, n: xp.repeat(a, n), sample(100, dtype), rng.integers(0, 20, 100, "uint8"))


def test_runs_with_counts_from_the_host_take_one_launch(families):
    assert launches(lambda a: ca.repeat(a, np.arange(50)), sample(50, "int64")) == 1


@pytest.mark.parametrize("place", [np.asarray, ca.asarray])
def test_counts_whose_sum_wraps_round_are_refused(interpreted, place):
    for counts in ([2**62] * 4 + [5], [2**61, 0, 0, 0, 0]):
        with pytest.raises(ValueError, match="too big"):
            ca.repeat(np.arange(5), place(counts))


@pytest.mark.parametrize("shape", [(1,), (23,), (300_003,), (700, 3), (40, 64), (3, 2, 5001)], ids=str)
def test_packed_bits(budgets, rng, shape):
    values = sample(shape, "int8") * (rng.random(shape) < 0.5)
    for order in ("big", "little"):
        packed = np.packbits(values, -1, bitorder=order)
        assert_same(ca.packbits(values, -1, order), packed)
        assert_same(ca.unpackbits(packed, -1, bitorder=order), np.unpackbits(packed, -1, bitorder=order))


def test_packed_bits_of_views_and_wider_types(rng):
    values = rng.integers(0, 2, (9, 50)) << 8
    for part, axis in itertools.product([np.s_[1:], np.s_[:, 3:]], [None, 1]):
        assert_same(ca.packbits(ca.asarray(values != 0)[part], axis), np.packbits(values[part], axis))
    check(lambda xp, a: xp.packbits(a), values)
