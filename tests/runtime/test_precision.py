"""Devices without float64, and the option by which a user asks for single precision."""

import runpy

import numpy as np
import pytest
from support import ROOT, assert_same, sample

import clarray as ca
from clarray.backends.runtime import selection
from clarray.ops.ir.node import Node
from clarray.ops.schedule import precision

TWELVE = runpy.run_path(str(ROOT / "benchmarks" / "programs.py"))["PROGRAMS"]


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


@pytest.fixture
def single():
    with ca.config(float64="float32"):
        yield


@pytest.mark.parametrize(
    "code",
    [
        "xp.zeros(2), xp.eye(2), xp.full(2, 0.5), xp.array([1.5]), xp.asarray(np.ones(2)), xp.ones(2, complex)",
        "i / 2, i * 0.5, i + v.astype('f4'), xp.sqrt(i), i * 1j, v * np.float64(2), v.astype(float)",
        "i.mean(), i.std(), v.sum(dtype=float), xp.cumsum(v, dtype='f8'), xp.average(i, weights=v), xp.cov(m)",
        "xp.arange(1000, 1001, 0.001), xp.linspace(0, 1, 7), xp.logspace(0, 2, 3), xp.geomspace(1, 8, 4)",
        "xp.where(i > 1, 0.5, 1), xp.select([i > 1], [i], 0.5), xp.array([v, i]), xp.block([v, i]), xp.r_[v, i]",
        "xp.quantile(i, 0.3), xp.nanpercentile(v, [10, 55]), xp.median(i), xp.interp(i, xp.arange(4), v)",
        "*xp.histogram(i, 3, density=True), xp.bincount(i, v), xp.histogram2d(i, v, 2)[0], xp.sort_complex(i)",
        "xp.searchsorted(xp.arange(4), v), xp.isin(i, [0.0, 3.0]), xp.digitize(i, [0.5, 2.5]), xp.gradient(i)",
        "xp.linalg.solve(m, i), xp.linalg.det(m), xp.linalg.norm(i), xp.linalg.lstsq(m, v)[0], xp.linalg.pinv(m)",
        "xp.fft.fft(i), xp.fft.fftfreq(4), xp.convolve(i, v), xp.polyfit(i, v, 1), xp.hanning(4), m @ v",
    ],
)
def test_no_double_is_made_in_single_precision(code, interpreted, single, monkeypatch):
    create = Node.__init__

    def watched(node, *arguments):
        create(node, *arguments)
        assert not precision.needs_double(node)

    host = {"i": np.array([3, 0, 2, 1]), "v": sample(4, "f8"), "m": np.eye(4, dtype=int) * 5 + 1}
    expected = eval(f"[{code}]", {"xp": np, "np": np, **host})
    monkeypatch.setattr(Node, "__init__", watched)
    monkeypatch.setattr(selection.current_backend(), "has_double", False)
    got = eval(f"[{code}]", {"xp": ca, "np": np, **{name: ca.asarray(each) for name, each in host.items()}})
    narrow = {"float64": "float32", "complex128": "complex64"}
    assert_same(got, [each.astype(narrow.get(each.dtype.name, each.dtype)) for each in expected], ulps=16, scale=4)


def test_arrays_made_before_keep_their_type_and_values(interpreted):
    host = sample(5, "float64")
    x, ratios = ca.asarray(host), ca.arange(5) / 3
    with ca.config(float64="float32"):
        x[1:] += 1
        host[1:] += 1
        assert_same([x * 2, ratios, ca.isin(x, x)], [host * 2, np.arange(5) / 3, np.ones(5, bool)])
        assert_same(ca.arange(4).view("f8"), np.arange(4).view("f8"))
        assert (ca.arange(5) / 3).dtype == "float32"
    assert (ca.arange(5) / 3).dtype == "float64"


def test_the_option_takes_a_name_or_a_type():
    for value in ("float32", np.float32, np.dtype("f4")):
        with ca.config(float64=value):
            assert ca.zeros(1).dtype == "float32"
    with pytest.raises(ValueError, match="'float32' or 'float64'"):
        ca.config(float64="float16")


@pytest.mark.parametrize("traits", [{}, {"kind": "gpu", "max_group": 256, "compute_capability": None}])
def test_weights_are_added_exactly_without_float64(traits, single, describe_device, budgets):
    describe_device(has_double=False, **traits)
    numbers, weights = np.arange(20_000) % 7, sample(20_000, "float32") + 100
    weights[:4] = np.inf, -np.inf, np.nan, -1e9
    assert_same(ca.bincount(numbers, weights), np.bincount(numbers, weights).astype("float32"), ulps=4)


@pytest.mark.thorough
@pytest.mark.parametrize("name", TWELVE)
def test_programs_stay_on_a_device_without_float64(name, no_float64, single):
    program, size, _, _ = TWELVE[name]
    with ca.profile() as profile:
        results = program(ca, size)()
        outputs = [ca.asnumpy(each) for each in (results if isinstance(results, tuple) else [results])]
    assert profile.fallbacks == 0
    expected = program(np, size)()
    for got, wanted in zip(outputs, expected if isinstance(expected, tuple) else [expected], strict=True):
        assert got.dtype not in ("float64", "complex128")
        assert np.linalg.norm(got - wanted) <= 1e-3 * np.linalg.norm(wanted)
