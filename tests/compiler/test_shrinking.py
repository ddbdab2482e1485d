"""Loops that keep selecting from their arrays, which have another length at each step."""

import numpy as np
import pytest

import clarray as ca


def leaving(xp, energy, steps):
    """Notes the step at which each particle falls below a threshold."""
    names, left_at = xp.arange(len(energy)).copy()[::-1], xp.zeros(len(energy), "int64")
    for step in range(steps):
        energy = energy * 0.99
        is_out = energy < 1
        left_at[names[is_out]] = step + 1
        stays = ~is_out
        energy, names = energy[stays], names[stays]
    return left_at, energy


def test_new_counts_need_no_new_plans(rng):
    for _ in range(3):
        energy = rng.uniform(1, 2, 3000).astype("float32")
        with ca.profile() as profile:
            found = [ca.asnumpy(each) for each in leaving(ca, ca.asarray(energy), 40)]
        for got, expected in zip(found, leaving(np, energy, 40), strict=True):
            np.testing.assert_array_equal(got, expected)
    assert profile.plans <= 10


def test_indices_taken_from_checked_ones_are_still_checked_against_a_shorter_axis():
    index = ca.asarray(np.array([0, 7, 2, -8]))
    assert ca.arange(8)[index].tolist() == [0, 7, 2, 0]
    assert ca.arange(3)[index[ca.asarray([0, 2])]].tolist() == [0, 2]
    for taken in (index[ca.asarray([1, 2])], index[index < 1]):
        with pytest.raises(IndexError, match="out of bounds"):
            ca.arange(7)[taken]
