"""Devices without float64, and the option by which a user asks for single precision."""

import numpy as np
import pytest
from support import assert_same, sample

import clarray as ca


@pytest.fixture
def no_float64(describe_device, monkeypatch):
    device = describe_device(has_double=False).device
    build = device.build

    def checked(name, source, group_size):
        assert "cl_khr_fp64" not in source
        return build(name, source, group_size)

    monkeypatch.setattr(device, "build", checked)


def test_float64_is_an_announced_fallback_that_names_the_option(no_float64):
    x = sample((20, 20))
    with ca.profile() as profile, pytest.warns(ca.HostFallbackWarning, match='float64="float32"'):
        assert_same(ca.linalg.solve(ca.asarray(x) / 3, x), np.linalg.solve(x / 3, x), ulps=1000, scale=3)
    assert profile.fallbacks > 0
    assert_same(ca.asarray(x, "f4") * 2, x.astype("f4") * 2)


def test_only_the_float64_steps_fall_back(no_float64):
    def body(xp, x):
        y = x * 2
        mean = y[::2].sum(dtype="float64") / 50
        return (y * mean.astype("float32")), mean

    x = sample(100, "float32")
    with ca.config(fallback="allow"), ca.profile() as profile:
        got = body(ca, ca.asarray(x))
        ca.evaluate(*got)
    assert (profile.launches, profile.fallbacks) == (2, 1)
    assert_same(got, body(np, x), ulps=2)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_parts_of_float64_arrays_are_read_without_float64_kernels(dtype, no_float64, budgets):
    host = sample((70, 40), dtype)
    with ca.config(fallback="allow"):
        x = ca.asarray(host) + 1
        ca.evaluate(x)
    for part in (np.s_[:, :3], np.s_[5:60, 7:9], np.s_[1]):
        assert_same(x[part], host[part] + 1)
