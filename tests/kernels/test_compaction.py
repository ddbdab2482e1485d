"""Selecting from a line by a mask, which copies values without making their positions."""

import pytest
from support import check, quick, sample

import clarray as ca


@pytest.fixture(autouse=True)
def short_lines_too(monkeypatch):
    monkeypatch.setattr("clarray.ops.library.compact._LONG", 0)


@pytest.mark.parametrize("dtype", quick(["float64", "float32", "int16", "bool", "complex128"], "float64"))
def test_types_and_views(families, budgets, rng, dtype):
    values, mask = sample(9001, dtype), rng.random(9001) < 0.6
    mask[2000:5000] = False
    check(lambda xp, a, keep: [a[keep], a[:0:-2][keep[1::2]]], values, mask)


@pytest.mark.parametrize(("share", "gathers"), [(0.5, False), (0.01, True)])
def test_only_a_sparse_mask_becomes_positions(rng, share, gathers):
    values, mask = ca.asarray(sample(9001)), rng.random(9001) < share
    with ca.profile() as profile:
        ca.evaluate(values[mask])
    assert ("gather" in profile.kernel_seconds) == gathers


def test_a_vector_that_keeps_shrinking(families, rng):
    """From some turn on, its launches are bound to the lengths and not lowered again."""
    masks = [rng.random(40000) < 0.9 for _ in range(24)]

    def body(xp, a):
        kept = []
        for mask in masks:
            a = a[xp.asarray(mask[: len(a)])]
            kept.append(int(a[-1]))
        return a, xp.asarray(kept)

    check(body, rng.integers(1 << 40, size=40000))
