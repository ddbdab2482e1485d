"""Random numbers: the stream against known answers, and distributions against SciPy's."""

import copy
import pickle

import numpy as np
import pytest
from scipy import stats
from support import INTEGERS, assert_same, quick

import clarray as ca
from clarray.ops.functions.random import philox
from clarray.random import default_rng

UNLIKELY = 1e-4  # every test is seeded, so this is no rate of flaky failures
COUNT = 40_000

CONTINUOUS = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("standard_normal", (), stats.norm()),
    ("normal", (3, 2), stats.norm(3, 2)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
    ("standard_exponential", (), stats.expon()),
    ("exponential", (3,), stats.expon(scale=3)),
    ("standard_gamma", (1,), stats.gamma(1)),
    ("gamma", (0.1, 2), stats.gamma(0.1, scale=2)),
    ("gamma", (4.5, 2), stats.gamma(4.5, scale=2)),
    ("gamma", (1e12,), stats.gamma(1e12)),
    ("beta", (2, 5), stats.beta(2, 5)),
    ("beta", (0.2, 0.6), stats.beta(0.2, 0.6)),
    ("chisquare", (3,), stats.chi2(3)),
    ("noncentral_chisquare", (0.5, 30), stats.ncx2(0.5, 30)),
    ("f", (3, 7), stats.f(3, 7)),
    ("noncentral_f", (3, 7, 2), stats.ncf(3, 7, 2)),
    ("standard_t", (2.5,), stats.t(2.5)),
    ("standard_cauchy", (), stats.cauchy()),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("weibull", (1.7,), stats.weibull_min(1.7)),
    ("rayleigh", (2,), stats.rayleigh(scale=2)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (3,), stats.powerlaw(3)),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("wald", (2, 3), stats.invgauss(2 / 3, scale=3)),
]
DISCRETE = [
    ("integers", (-3, 14), stats.randint(-3, 14)),
    *(("poisson", (mean,), stats.poisson(mean)) for mean in (0.3, 9.9, 10, 35, 1e4, 1e9)),
    *(("binomial", p, stats.binom(*p)) for p in ((1, 0.3), (19, 0.5), (20, 0.5), (90, 0.95), (400, 0.7), (10**9, 0.1))),
    ("negative_binomial", (2.5, 0.2), stats.nbinom(2.5, 0.2)),
    ("geometric", (0.15,), stats.geom(0.15)),
    ("logseries", (0.9,), stats.logser(0.9)),
]
CASES = {f"{name}{args}": (name, args, reference) for name, args, reference in CONTINUOUS + DISCRETE}
KERNELS = ["random()", "normal(3, 2)", "gamma(0.1, 2)", "gamma(4.5, 2)", "integers(-3, 14)"]
KERNELS += [case for case in CASES if case.startswith(("poisson", "binomial"))]


def drawn(name, *args, seed=1, **options):
    return ca.asnumpy(getattr(default_rng(seed), name)(*args, **options))


def assert_follows(values, reference):
    if values.dtype.kind == "f":
        assert stats.kstest(values, reference.cdf).pvalue > UNLIKELY
        return
    edges = np.unique(reference.ppf([0.001, *np.linspace(0.02, 0.98, 40), 0.999]))
    edges = edges[reference.cdf(edges) < 1]
    observed = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    assert_counts(observed, np.diff([0, *reference.cdf(edges), 1]))
    assert reference.support()[0] <= values.min() <= values.max() <= reference.support()[1]


def assert_counts(observed, chances):
    assert stats.chisquare(observed, np.sum(observed) * np.asarray(chances)).pvalue > UNLIKELY


def generator_at(key, position):
    generator = default_rng(0)
    generator.__setstate__({**generator.__getstate__(), "key": key, "position": position})
    return generator


def test_philox_gives_the_known_answers_of_random123(families):
    ones = 2**64 - 1
    for key, position, attempt, expected in (
        (0, 0, 0, (0xE169C58D_6627E8D5, 0x9B00DBD8_BC57AC4C)),
        (ones, ones, ones, (0x41C83B0E_408F276D, 0x6D5451FD_A20BC7C6)),
        (0x299F31D0_A4093822, 0x85A308D3_243F6A88, 0x03707344_13198A2E, (0x94FDCCEB_D16CFE09, 0x24126EA1_5001E420)),
    ):
        assert philox(key, position, attempt) == expected
    # Positions wrap, so the second word here has the counter zero.
    assert generator_at(0, ones).bytes(16)[8:] == (0xE169C58D_6627E8D5).to_bytes(8, "little")


@pytest.mark.parametrize("case", CASES)
def test_distributions(interpreted, case):
    name, args, reference = CASES[case]
    values = drawn(name, *args, size=COUNT)
    assert values.dtype == getattr(np.random.default_rng(), name)(*args, size=1).dtype
    assert_follows(values, reference)
    assert getattr(default_rng(), name)(*args).shape == ()
    assert drawn(name, *args, size=(0, 3)).shape == (0, 3)


@pytest.mark.parametrize("case", quick(CASES, *KERNELS))
def test_the_device_has_the_interpreters_values(case):
    name, args, _ = CASES[case]
    with ca.config(device="numpy"):
        expected = drawn(name, *args, size=5000)
    is_exact = name in ("random", "uniform") or expected.dtype.kind == "i"
    np.testing.assert_allclose(drawn(name, *args, size=5000), expected, 1e-11 * (not is_exact), 1e-14 * (not is_exact))


@pytest.mark.parametrize("case", quick(KERNELS[:6], "normal(3, 2)", "integers(-3, 14)"))
def test_tiling_changes_no_bit(families, case):
    name, args, _ = CASES[case]
    whole = drawn(name, *args, size=(70, 90))
    with ca.config(memory_limit="96KiB", max_buffer="8KiB"):
        np.testing.assert_array_equal(drawn(name, *args, size=(70, 90)), whole)


@pytest.mark.parametrize("case", ["random()", "standard_normal()", "standard_exponential()", "standard_gamma(1,)"])
def test_single_precision_needs_no_doubles(describe_device, case):
    describe_device(has_double=False)
    name, args, reference = CASES[case]
    values = drawn(name, *args, size=COUNT, dtype="float32")
    assert values.dtype == "float32"
    assert_follows(values, reference)


def test_draws_fuse_and_take_no_memory():
    generator = default_rng(2)
    with ca.profile() as profile:
        inside = float((generator.random(10**6) ** 2 + generator.random(10**6) ** 2 < 1).mean())
    assert abs(4 * inside - np.pi) < 0.007
    assert profile.largest_buffer < 10**5


def test_values_depend_only_on_how_many_came_before(interpreted):
    generator = default_rng(3)
    first, second = generator.beta(1, 2, 5), generator.beta(1, 2, (2, 3))
    np.testing.assert_array_equal(
        [*ca.asnumpy(second).flat, *ca.asnumpy(first)], np.roll(drawn("beta", 1, 2, 11, seed=3), 6)
    )


def test_streams_are_uncorrelated(interpreted):
    parent = default_rng(0)
    generators = [parent, parent, *parent.spawn(2), *parent.spawn(1), default_rng(1)]
    correlations = np.corrcoef([ca.asnumpy(each.normal(size=COUNT)) for each in generators])
    assert abs(correlations - np.eye(6)).max() < 4.5 / COUNT**0.5


def test_integers_are_unbiased_where_most_bits_matter():
    values = drawn("integers", 3 << 62, size=COUNT, dtype="uint64")
    assert_counts(np.bincount((values % 3).astype(int)), [1 / 3] * 3)
    assert_counts(np.bincount((values >> 62).astype(int)), [1 / 3] * 3)
    stream = default_rng(1)._stream
    with np.errstate(over="ignore"):
        first, second = philox(stream.key, np.uint64(stream.position) + np.arange(200, dtype="uint64"))
    exact = [(high << 64 | low) * (3 << 62) >> 128 for high, low in zip(first.tolist(), second.tolist(), strict=True)]
    assert values[:200].tolist() == exact
    with ca.config(device="numpy"):
        np.testing.assert_array_equal(drawn("integers", 3 << 62, size=COUNT, dtype="uint64"), values)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_reach_the_ends_of_their_type(interpreted, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert set(drawn("integers", most - 1, most + 1, 50, dtype).tolist()) == {most - 1, most}
    assert set(drawn("integers", [least], [least + 1], 50, dtype, endpoint=True).tolist()) == {least, least + 1}
    assert_follows(
        drawn("integers", least, [most + 1], 5000, dtype) + np.linspace(0, 1, 5000),
        stats.uniform(least, most - least + 1),
    )


def test_parameters_broadcast(interpreted):
    values = drawn("normal", ca.asarray([[0], [100]]), [1, 2, 3], (5000, 2, 3))
    assert_follows(((values - [[0], [100]]) / [1, 2, 3]).ravel(), stats.norm())
    assert drawn("gamma", [[1], [2]], ca.ones(3)).shape == (2, 3)
    assert drawn("integers", ca.arange(4), ca.arange(1, 5)).tolist() == [0, 1, 2, 3]
    assert set(drawn("integers", 2, size=20, dtype=bool).tolist()) == {False, True}


@pytest.mark.parametrize("device_name", quick(["numpy", None], "numpy"))
def test_degenerate_parameters(device_name):
    with ca.config(device=device_name):
        assert drawn("binomial", [0, 5, 5, 2**62 + 1], [0.5, 0, 1, 1]).tolist() == [0, 0, 5, 2**62 + 1]
        assert drawn("poisson", [0, 0]).tolist() == drawn("weibull", [0, 0]).tolist() == [0, 0]
        assert drawn("dirichlet", [0, 0]).tolist() == [0, 0]
        assert drawn("geometric", [1, 1e-300]).tolist() == [1, pytest.approx(2**63)]
        np.testing.assert_array_equal(drawn("gamma", [0, np.inf, np.nan]), [0, np.inf, np.nan])
        assert 0.4 < drawn("beta", 1e-5, 1e-5, 1000).mean() < 0.6


def test_out(interpreted):
    out = ca.zeros((2, 3), "float32")
    assert default_rng(1).random(dtype="float32", out=out) is out
    assert_same(out, drawn("random", (2, 3), "float32"))
    with pytest.raises(TypeError, match="float64"):
        default_rng(1).random(out=out)
    with pytest.raises(ValueError, match="size"):
        default_rng(1).standard_normal(6, "float32", out)


@pytest.mark.parametrize(
    "call",
    [
        "random(-1)", "random(2.5)", "random(dtype=int)", "normal(0, -1)", "normal(0, [1, -1])", "normal(1j)",
        "normal([0, 1], size=3)", "normal([0, 1], size=1)", "normal([0, 1], [1, 2, 3])", "uniform(0, np.inf)",
        "uniform(1, 0)", "integers(0)", "integers(3, 3)", "integers([1, 5], 3)", "integers(-1, 2, dtype='u1')",
        "integers(257, dtype='u1')", "integers(3, dtype=float)", "integers(2**64)", "gamma(-1)", "beta(0, 1)",
        "chisquare(0)", "poisson(-1)", "poisson(np.nan)", "poisson(1e19)", "binomial(-1, 0.5)", "binomial(3, 1.5)",
        "binomial(np.ones(2), 0.5)", "geometric(0)", "negative_binomial(1, 1e-30)", "triangular(1, 0, 2)",
        "triangular(1, 1, 1)", "dirichlet([1, -1])", "dirichlet([[1, 1]])", "multinomial(3, [0.7, 0.7, 0])",
        "multinomial(3, [])", "multinomial(-1, [1])", "multivariate_normal([0], np.eye(2))", "choice(0)", "choice([])",
        "multivariate_normal([0], [[-1]], check_valid='raise')", "multivariate_normal([0], [[-1]], method='cholesky')",
        "choice(2.5)", "choice(3, 4, False)", "choice(2, p=[0.5, 0.6])", "choice(2, p=[-0.5, 1.5])", "choice(2, p=[1])",
        "choice(2, 2, False, [1, 0])", "choice(2, p=[np.nan, 1])", "permutation(2.5)", "shuffle(3)", "shuffle((1, 2))",
        "permuted([1, 2], axis=1)", "logseries(1)",
    ],
)  # fmt: skip
def test_errors_are_numpys(interpreted, call):
    with pytest.raises((ValueError, TypeError, OverflowError)) as expected:
        eval(f"np.random.default_rng(0).{call}")
    with pytest.raises(expected.type):
        eval(f"default_rng(0).{call}")


def test_parameters_on_the_device_are_checked_at_the_call():
    with pytest.raises(ValueError, match="scale < 0"):
        default_rng().normal(0, ca.asarray([1.0, -1.0]))


@pytest.mark.parametrize("device_name", quick(["numpy", None], "numpy"))
def test_vectors(device_name):
    chances, cov = [0.1, 0, 0.4, 0.2, 0.3], np.array([[2, 1], [1, 3]])
    with ca.config(device=device_name):
        shares, counts = drawn("dirichlet", [0.5, 2, 0, 3], 5000), drawn("multinomial", 50, chances, 5000)
        points = [drawn("multivariate_normal", [1, 2], cov, 5000, method=way) for way in ("svd", "eigh", "cholesky")]
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert not shares[:, 2].any()
    assert_follows(shares[:, 1], stats.beta(2, 3.5))
    assert (counts.sum(axis=1) == 50).all()
    assert not counts[:, 1].any()
    for outcome in (0, 2, 3, 4):
        assert_follows(counts[:, outcome], stats.binom(50, chances[outcome]))
    for each in points:
        assert_follows(each @ [1, -2], stats.norm(-3, 10**0.5))
    np.testing.assert_allclose(points[0], points[1], atol=1e-12)


def test_multinomial_broadcasts(interpreted):
    counts = drawn("multinomial", [[3], [7]], [[1, 0, 0], [0, 0.5, 0], [0, 0, 0]], (4, 2, 3))
    assert (counts.sum(axis=-1) == [[3], [7]]).all()
    assert counts[0, 1, ::2].tolist() == [[7, 0, 0], [0, 0, 7]]
    assert drawn("multinomial", 4, [1]).tolist() == [4]


def test_permutations_are_equally_likely(interpreted):
    rows = drawn("permuted", np.tile([0, 1, 2], (6000, 1)), axis=1)
    assert (np.sort(rows) == [0, 1, 2]).all()
    assert_counts(np.unique(rows, axis=0, return_counts=True)[1], [1 / 6] * 6)


def test_shuffling_on_the_device():
    order = drawn("permutation", 1500)
    assert sorted(order) == list(range(1500))
    assert abs(np.corrcoef(order, np.arange(1500))[0, 1]) < 0.1
    with ca.config(device="numpy"):
        np.testing.assert_array_equal(drawn("permutation", 1500), order)


def test_shuffle_in_place(interpreted):
    matrix, order = np.arange(18).reshape(2, 9), drawn("permutation", 9)
    for x in (ca.asarray(matrix), matrix.copy()):
        default_rng(1).shuffle(x, axis=1)
        np.testing.assert_array_equal(np.asarray(x), matrix[:, order])
    letters = list("abcdefghi")
    default_rng(1).shuffle(letters)
    assert letters == ["abcdefghi"[index] for index in order]
    assert sorted(drawn("permuted", matrix).flat) == list(range(18))


@pytest.mark.parametrize("device_name", quick(["numpy", None], "numpy"))
def test_choice(device_name):
    chances = np.array([0, 0.1, 0.6, 0, 0.3, 0])
    with ca.config(device=device_name):
        counts = np.bincount(drawn("choice", 6, COUNT, p=chances), minlength=6)
        assert not counts[chances == 0].any()
        assert_counts(counts[chances > 0], chances[chances > 0])
        assert sorted(drawn("choice", 6, 3, False, chances)) == [1, 2, 4]
        for population in (1000, 8000, 10**15):
            values = drawn("choice", population, 900, replace=False)
            assert len(set(values)) == 900
            assert_follows(values[:300] / population, stats.uniform())


def test_weighted_choice_without_replacement(interpreted):
    generator = default_rng(0)
    pairs = [tuple(ca.asnumpy(generator.choice(3, 2, False, [0.6, 0.3, 0.1]))) for _ in range(600)]
    assert_counts(
        np.unique(pairs, axis=0, return_counts=True)[1], [0.45, 0.15, 0.18 / 0.7, 0.03 / 0.7, 0.2 / 3, 0.1 / 3]
    )


def test_choice_shapes_and_strings(interpreted):
    for args in ((5,), (5, (2, 3)), (0, 0), (np.ones((4, 5)),), (np.ones((4, 5)), (2, 3), True, None, 1)):
        assert drawn("choice", *args).shape == np.shape(np.random.default_rng().choice(*args))
    assert set(default_rng(0).choice(["heads", "tails"], 20)) == {"heads", "tails"}


def test_rare_distributions_are_announced_fallbacks():
    with pytest.warns(ca.HostFallbackWarning, match="zipf"):
        first, second = (drawn("zipf", 2.0, 50) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_seeds(interpreted):
    expected = drawn("random", 3, seed=5)
    for seed in ([5], np.int8(5), ca.asarray(5), np.random.SeedSequence(5), default_rng(5)):
        np.testing.assert_array_equal(drawn("random", 3, seed=seed), expected)
    assert len({ca.random.Generator(ca.random.PCG64(5)).bytes(9) for _ in range(2)}) == 1
    assert default_rng().bytes(16) != default_rng().bytes(16)
    with pytest.raises(ValueError, match="non-negative"):
        default_rng(-1)
    with pytest.raises(TypeError):
        default_rng(0.5)


def test_pickles_go_on_where_the_original_does(interpreted):
    generator = default_rng(4)
    generator.random(7), generator.spawn(1)
    twins = [pickle.loads(pickle.dumps(generator)), copy.deepcopy(generator), generator]
    assert len({twin.bytes(16) + twin.spawn(1)[0].bytes(16) for twin in twins}) == 1
    with pytest.raises(ValueError, match="format 99"):
        generator.__setstate__({**generator.__getstate__(), "format": 99})


def test_legacy_functions(interpreted):
    ca.random.seed(1)
    state = ca.random.get_state()
    assert_same(ca.random.rand(2, 3), drawn("random", (2, 3)))
    ca.random.set_state(state)
    assert_same(ca.random.randn(4), drawn("standard_normal", 4))
    assert_same(ca.random.RandomState(1).randint(9, size=5), drawn("integers", 9, size=5))
    assert 0 < float(ca.random.uniform(1, 0)) <= 1


@pytest.mark.parametrize("seed", [7, [1, 2], 2**70, np.random.SeedSequence(1)])
def test_one_seed_or_state_repeats_numpys_global_draws_too(interpreted, seed):
    def draws():
        return float(ca.random.rand()), np.random.rand()

    ca.random.seed(seed)
    state, first = ca.random.get_state(), draws()
    ca.random.seed(seed)
    assert draws() == first != draws()
    ca.random.set_state(state)
    ca.random.RandomState(0).seed(1)
    assert draws() == first
    if seed == 7:
        assert first[1] == np.random.RandomState(7).rand()


def test_single_precision_on_request_leaves_counts_and_choices_exact(interpreted):
    def counts():
        rng = ca.random.default_rng(0)
        return [rng.geometric(1e-12, 9), rng.poisson(1e15 + 1, 9), rng.choice(10**5, 999, p=np.full(10**5, 1e-5))]

    expected = [ca.asnumpy(each) for each in counts()]
    with ca.config(float64="float32"):
        np.testing.assert_equal([ca.asnumpy(each) for each in counts()], expected)
        rng = ca.random.default_rng(0)
        reals = [rng.random(9), rng.normal(size=9), rng.beta(1e-300, 1e-300, 9), rng.dirichlet([1, 2], 9)]
        assert all(each.dtype == "float32" and ca.isfinite(each).all() for each in reals)


@pytest.mark.parametrize("axis", [None, 1])
def test_strings_are_permuted_as_their_places_are(interpreted, axis):
    words = np.array(list("abcdefghijkl")).reshape(3, 4)
    places = ca.asnumpy(ca.random.default_rng(0).permuted(np.arange(12).reshape(3, 4), axis=axis))
    expected = words.ravel()[places]
    np.testing.assert_array_equal(ca.random.default_rng(0).permuted(words, axis=axis), expected, strict=True)
    assert ca.random.default_rng(0).permuted(words, axis=axis, out=words) is words
    np.testing.assert_array_equal(words, expected)
