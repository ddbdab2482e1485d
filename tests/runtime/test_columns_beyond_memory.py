"""Work along a leading axis needs a little of every tile at once, and must not take a launch for each piece."""

import numpy as np
import pytest
from sliceable import Sliceable
from support import assert_same, quick, sample

import clarray as ca

WORK = {
    "median": lambda xp, x: xp.median(x, 0),
    "quantile": lambda xp, x: xp.quantile(x, [0.25, 0.75], 0, method="lower"),
    "sort": lambda xp, x: xp.sort(x, 0),
    "partition": lambda xp, x: xp.partition(x, 7, 0)[7],
}
# Columns that are selected from, that are sorted, that do not fit, and of a stack.
SHAPES = {"long": (8192, 120), "short": (1000, 1000), "too long": (125_000, 8), "stack": (5000, 10, 20)}


@pytest.fixture(autouse=True)
def a_quarter_of_the_data():
    with ca.config(memory_limit="2MiB"):
        yield


def launches(work, x):
    with ca.profile() as profile:
        ca.evaluate(result := work(ca, x))
    return result, profile.launches


@pytest.mark.parametrize("name", quick(WORK, "median"))
@pytest.mark.parametrize("shape", quick(SHAPES, "long", "too long"))
def test_about_as_few_launches_as_std(device, name, shape):
    host = sample(SHAPES[shape])
    _, usual = launches(lambda _, x: x.std(0), ca.asarray(host))
    result, count = launches(WORK[name], ca.asarray(host))
    assert_same(result, WORK[name](np, host), ulps=2)
    if name in ("median", "quantile") and (shape != "short" or device.traits.is_cpu):
        assert count <= 2 * usual
    else:  # a GPU's sort has passes of its own, and runs are merged
        assert count <= (8 if device.traits.is_cpu else 32) * usual


def test_the_columns_of_a_file_are_read_in_one_pass():
    source = Sliceable(host := sample(SHAPES["long"]), (64, 120))
    with ca.config(host_memory_limit="1MiB"):
        assert_same(ca.median(ca.from_array(source, assume_unchanged=True), 0), np.median(host, 0), ulps=2)
    assert set(source.visits.values()) == {1}
