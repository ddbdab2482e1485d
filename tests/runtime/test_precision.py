"""Devices without float64, and the option by which a user asks for single precision."""

import pickle
import runpy

import numpy as np
import pytest
from support import ROOT, assert_same, sample

import clarray as ca
from clarray import dropin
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
    x = sample((20, 20), "float64")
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
        assert_same([x - host, x @ host], [np.zeros(5), host @ host], ulps=4)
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


@pytest.mark.parametrize(
    "code",
    [
        "xp.linspace(0, 10**9 + 7, 7, dtype=int), xp.geomspace(1, 10**9 + 1, 2, True, int)",
        "xp.logspace(7.5, 9.5, 3, dtype=int)",
        "xp.round(i * 1000, -2), xp.mean(i, dtype=int), *(xp.pad(i, 2, mode) for mode in ('mean', 'linear_ramp'))",
        "xp.searchsorted(i.astype('u8'), i), xp.intersect1d(i.astype('u8'), i)",
    ],
)
def test_integers_stay_exact(code, interpreted, single):
    got, expected = (eval(f"[{code}]", {"xp": xp, "i": xp.arange(5) + 2**24 + 1}) for xp in (ca, np))
    assert_same(got, expected, ulps=0)


@pytest.mark.parametrize("owner", [np, ca])
@pytest.mark.parametrize(
    "code",
    [
        "x += xp.ones(4); x[1:] *= xp.arange(3); x -= host / 3",
        "xp.add(x, 1, out=x, where=xp.arange(4) > 2); xp.add.at(x, xp.array([0, 0]), 1)",
        "xp.put(x, [0], 0.1); xp.putmask(x, xp.arange(4) > 2, 0.1); xp.copyto(x, 0.1, where=xp.arange(4) == 1)",
        "xp.fill_diagonal(x.reshape(2, 2), 0.1)",
    ],
)
def test_writes_do_not_round_double_precision_arrays(code, owner, interpreted):
    host = sample(4, "float64")
    got, expected = owner.array(host), host.copy()
    with ca.config(float64="float32"):
        exec(code, {"xp": ca, "x": got, "host": host})
    exec(code, {"xp": np, "x": expected, "host": host})
    assert np.array_equal(got, expected)


def test_pickles_and_resizing_keep_the_type(interpreted):
    x = ca.arange(4) / 3
    with ca.config(float64="float32"):
        x.resize(5)
        assert_same(pickle.loads(pickle.dumps(x)), np.append(np.arange(4) / 3, 0))


def test_results_go_into_numpys_double_arrays_without_a_fallback(no_float64, single):
    out, ones = np.zeros((4, 2, 2)), np.ones((2, 2))
    with ca.config(fallback="raise"):
        ca.add(ones, 1, out=out[0])
        dropin.dot(ones, ones, out=out[1])
        ca.dot(ones, ones, out=out[2])
        ca.random.default_rng(0).random(out=out[3])
    assert (out[:3] == 2).all()
    assert ((out[3] > 0) & (out[3] < 1)).all()


def test_single_precision_stands_for_double_in_views_and_casts(interpreted, single):
    z, i = ca.array([1 + 2j, 3 + 4j]), ca.arange(4)
    assert_same([z.view(float), z.view(float).view(complex)], [np.float32([1, 2, 3, 4]), np.asarray(z)])
    x = ca.add(i.astype(float, casting="safe"), i, casting="safe")
    ca.putmask(x, i > 2, np.full(4, 0.5))
    assert_same(ca.einsum("i,i->i", x, i, dtype=float), np.float32([0, 2, 8, 1.5]))
    assert ca.__array_namespace_info__().default_dtypes()["real floating"] == x.dtype
    with pytest.raises(TypeError, match="Cannot cast"):
        z.astype(float, casting="safe")


def test_dask_chunks_have_the_promised_type(interpreted):
    distributed = pytest.importorskip("clarray.distributed")
    with ca.config(float64="float32"):
        x = distributed.to_dask(np.ones(4), 2)
    assert x.compute(scheduler="sync").dtype == x.dtype == "float32"


@pytest.mark.parametrize(
    ("draw", "name", "parameters"),
    [
        *[("poisson", "poisson", (mean,)) for mean in (0, 0.01, 4, 900_000)],
        *[("binomial", "binom", pair) for pair in [(1, 0.3), (7, 1), (20, 0.9), (10**12, 1e-9), (10**9, 1 - 1e-8)]],
    ],
)
def test_common_counts_are_drawn_without_float64(draw, name, parameters, no_float64, single):
    law = getattr(pytest.importorskip("scipy.stats"), name)(*parameters)
    with ca.config(fallback="raise"):
        counts = np.asarray(getattr(ca.random.default_rng(0), draw)(*parameters, 40_000))
    values, times = np.unique(counts, return_counts=True)
    assert counts.dtype == "int64"
    assert abs(times.cumsum() / counts.size - law.cdf(values)).max() < 0.01


@pytest.mark.parametrize("xp", [np, ca])
def test_weighted_choices_are_drawn_without_float64(xp, no_float64, single):
    rng, chances = ca.random.default_rng(0), [0, 0.1, 0, 0.6, 0.3, 0]
    with ca.config(fallback="raise"):
        chosen = np.bincount(np.asarray(rng.choice(6, 40_000, p=xp.array(chances))), minlength=6) / 40_000
        successes = np.asarray(rng.binomial(1, xp.array(chances), (40_000, 6))).mean(0)
    np.testing.assert_allclose([chosen, successes], [chances] * 2, rtol=0.05)


def test_random_parameters_are_checked_to_single_precision(interpreted, single):
    rng, factor = ca.random.default_rng(0), sample((6, 4), "float64")
    assert rng.multinomial(5, ca.array([0.1] * 10 + [0])).sum() == 5
    assert rng.multivariate_normal(np.zeros(6), factor @ factor.T, check_valid="raise").shape == (6,)
    with pytest.raises(ValueError, match="positive-semidefinite"):
        rng.multivariate_normal([0, 0], [[1, 1.01], [1.01, 1]], check_valid="raise")
