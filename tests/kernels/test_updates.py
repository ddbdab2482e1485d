"""Sums by atomic additions, and index arrays that come again."""

import gc
import math
import weakref

import numpy as np
import pytest
from support import assert_same, check, quick, sample

import clarray as ca
from clarray._core.indexing import analysis
from clarray.ops.library import bincount

BINS = 5000  # more than local memory holds


def updated(ufunc, a, *args):
    ufunc.at(a, *args)
    return a


def launches(work):
    with ca.profile() as profile:
        ca.evaluate(work())
    return profile.launches


def exact_sums(places, terms):
    return np.array([math.fsum(terms[places % BINS == place]) for place in range(50)])


@pytest.mark.parametrize("spread", [0, 8, 200], ids=["no strays", "some strays", "mostly strays"])
def test_atomic_sums_are_exact_in_any_order(portable_gpu, rng, spread):
    places = rng.integers(50, size=3000) - BINS * rng.integers(2, size=3000)
    terms = (1 + rng.random(3000)) * rng.choice([-1, 1], 3000) * 2.0 ** rng.normal(0, spread, 3000).round()
    first, second = (
        ca.asnumpy(updated(ca.add, ca.zeros(BINS), places[order], terms[order]))
        for order in (np.arange(3000), rng.permutation(3000))
    )
    assert first.tobytes() == second.tobytes()
    np.testing.assert_allclose(first[:50], exact_sums(places, terms), rtol=2**-51 * bool(spread))
    assert not first[50:].any()


def test_atomic_sums_have_room_for_all_carries(portable_gpu):
    for term in (2 - 2**-52, 2**-52 - 2, 1.0, -1.0):
        assert ca.bincount(np.full(4096, 7), np.full(4096, term), BINS)[7].item() == 4096 * term
        assert updated(ca.add, ca.zeros(BINS), np.full(4096, 7), np.full(4096, term))[7].item() == 4096 * term


@pytest.mark.parametrize("bins", [50, BINS])
@pytest.mark.parametrize("name", ["add", "subtract"])
def test_the_sign_of_a_sum_that_is_zero(families, name, bins):
    groups = [[], [0.0], [-0.0], [0.0, -0.0], [3.0, -3.0], [1e-300, -1e-300], [-2.5], [0.0] * 2500, [-0.0] * 2500]
    places, terms = np.repeat(range(len(groups)), list(map(len, groups))), np.concatenate(groups)
    for start in (0.0, -0.0):
        got, expected = (updated(getattr(xp, name), xp.asarray(np.full(bins, start)), places, terms) for xp in (ca, np))
        assert ca.asnumpy(got).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", quick(["float32", "complex64", "uint8"], "float32"))
def test_the_sign_of_rows_whose_subtracted_terms_cancel(dtype):
    places, terms = [0, 0, 1, 1, 2, 3], np.array([[0.0], [-0.0], [3], [-3], [0.0], [-0.0]])
    terms = (abs(terms) if dtype == "uint8" else terms).astype(dtype)
    start = np.full((5, 2), -0.0).astype(dtype)
    got, expected = (updated(xp.subtract, xp.array(start), places, terms) for xp in (ca, np))
    assert ca.asnumpy(got).tobytes() == expected.tobytes()


@pytest.mark.parametrize(("dtype", "count"), [("float64", 5), ("int64", 3)])
def test_launches_of_a_dense_update(portable_gpu, rng, dtype, count):
    table, terms = ca.asarray(sample(BINS, dtype)), ca.asarray(sample(3000, dtype))
    places = ca.asarray(rng.integers(-BINS, BINS, 3000))
    counts = [launches(lambda: updated(ca.add, table, places, terms)) for _ in range(2)]
    assert counts[0] > counts[1] == count  # the first has the check of the bounds too


@pytest.mark.parametrize("bins", [50, BINS])
def test_sums_over_slices_that_move_and_grow(families, rng, bins):
    numbers, weights = rng.integers(bins, size=9000), rng.integers(-99, 99, 9000) / 4
    on_device = ca.asarray(numbers), ca.asarray(weights)
    for step in range(24):
        part = slice(step, 3 + 370 * step, 1 + step % 2)
        got = ca.bincount(on_device[0][part], on_device[1][part], bins)
        assert_same(got, np.bincount(numbers[part], weights[part], bins))


@pytest.fixture
def sorts(monkeypatch):
    calls, real = [], analysis._sorted
    monkeypatch.setattr(analysis, "_sorted", lambda *arguments: calls.append(None) or real(*arguments))
    return calls


def test_indices_are_sorted_once_until_they_change(interpreted, sorts, rng):
    def body(xp, table, edges, terms):
        for step in range(4):
            xp.add.at(table, edges[:, 0], terms * step)
            xp.maximum.at(table, edges[:, 1], terms)
            xp.minimum.at(table, (edges[:, 0], edges[:, 1] // 100), terms[:, 0])
            xp.maximum.at(table[:-1], edges[:, 1], terms)  # where negative indices mean other places
            if step == 2:
                edges[0] = 1
        return table

    check(body, sample((9, 3), "int64"), rng.integers(-8, 8, (30, 2), "int32"), sample((30, 3), "int64"))
    assert len(sorts) == 2 * 3 + 4  # one of the four has a new second index at each step


def test_jit_does_not_take_an_analysis_for_a_constant(interpreted, rng):
    terms, indices = sample(30), [ca.asarray(rng.permutation(30) % 9) for _ in range(3)]

    def largest(places, terms):
        return updated(ca.maximum, ca.zeros(9), places, terms)

    compiled = ca.jit(largest)
    for places in indices:
        largest(places, terms)
        assert_same(compiled(places, ca.asarray(terms)), updated(np.maximum, np.zeros(9), ca.asnumpy(places), terms))


def test_an_analysis_goes_with_its_index_array(interpreted, rng):
    places = ca.asarray(rng.integers(9, size=(20, 30)))
    for row in places:
        ca.maximum.at(ca.zeros((9, 9)), (row, row), 1)
    kept = [weakref.ref(each) for each in places._read().facts["analyses"].values()]
    assert len(kept) == analysis._MOST_KEPT
    gc.disable()
    try:
        del places, row
        assert not any(each() for each in kept)
    finally:
        gc.enable()


def test_a_scatter_whose_index_keeps_coming_takes_one_launch(portable_gpu, sorts, rng):
    index, expected = rng.integers(-40, 40, (10, 30)), np.zeros((2, 40), int)
    places, table, counts = ca.asarray(index), ca.asarray(expected), []
    walks = (0, None, None)
    for step in range(6):
        expected[:, index] = values = sample((2, 10, 30), "int64", step)
        node = analysis.scatter(table._read(), walks, [places[None]._read()], ca.asarray(values)._read(), True)
        table = ca.Array(node)
        del node
        counts.append(launches(lambda table=table: table))
        assert_same(table, expected)
    assert (counts[1:3], counts[4:], len(sorts)) == ([3, 3], [1, 1], 1)


@pytest.mark.parametrize("bins", [3, 257, 1024, 2500])
def test_weights_in_bins_that_share_an_owner(portable_gpu, rng, bins):
    numbers, weights = rng.integers(bins, size=9001), rng.integers(-99, 99, 9001) / 4
    numbers[1000:3000] = rng.choice(np.arange(1, bins, 256), 2000)
    assert_same(ca.bincount(numbers, weights, bins), np.bincount(numbers, weights, bins))


@pytest.fixture
def prologues(monkeypatch):
    """Lets small sums have them. No other test has these sizes, so none shares their plans."""
    monkeypatch.setattr(bincount, "_WORTH_A_PROLOGUE", 3001)


@pytest.mark.parametrize("bins", [50, BINS])
@pytest.mark.parametrize("dtype", quick(["float64", "float32", "int32"], "float32"))
def test_cheap_terms_are_not_stored(families, prologues, rng, bins, dtype):
    places, terms = rng.integers(bins, size=3001), rng.integers(-99, 99, (2, 6002)).astype(dtype)
    table, index, (u, v) = ca.asarray(np.zeros(bins, dtype)), ca.asarray(places), ca.asarray(terms)
    stored = ca.asarray(terms[0, :3001].astype(np.promote_types(dtype, "int64")))
    plain = [launches(lambda: updated(ca.subtract, table, index, stored)) for _ in range(2)][1]
    for factor in (2, 3):
        expected = updated(np.subtract, np.array(table), places, factor * terms[0, ::-2] + terms[1, 3001:])
        assert launches(lambda: updated(ca.subtract, table, index, factor * u[::-2] + v[3001:])) == plain  # noqa: B023
        assert_same(table, expected)


@pytest.mark.thorough
def test_cheap_terms_of_any_kind(budgets, prologues, rng):
    def body(xp, places, x):
        held = x * 4
        terms = [lambda: x > 0, lambda: xp.where(x > 0, x, 0.5), lambda: held, lambda: held - 1, lambda: x[:1] * x]
        sums = [xp.bincount(places, each(), 60) for each in terms]
        return [*sums, held, updated(xp.add, xp.zeros(BINS), places, 1.5), updated(xp.add, x, places, x[::-1] * 2)]

    check(body, rng.integers(50, size=3003), rng.integers(-99, 99, 3003).astype("float32"))


@pytest.mark.thorough
@pytest.mark.parametrize("bins", [7, BINS])
def test_sums_have_the_same_bits_whether_terms_are_stored_or_not(families, prologues, rng, bins):
    places, (x, y) = ca.asarray(rng.integers(bins, size=9007)), ca.asarray(rng.normal(size=(2, 9007)))
    held = x * y * 0.3
    ca.evaluate(held)
    assert np.array_equal(ca.asnumpy(ca.bincount(places, x * y * 0.3)), ca.asnumpy(ca.bincount(places, held)))
