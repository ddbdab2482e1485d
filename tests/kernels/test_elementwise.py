import operator

import numpy as np
import pytest
from support import DTYPES, INTEGERS, assert_same, check, quick, sample

import clarray as ca
from clarray.ops.ir.elementwise import CHEAP, UFUNCS

pytestmark = pytest.mark.usefixtures("budgets")

EXACT = [name for name, row in UFUNCS.items() if row.cost == CHEAP and name != "hypot"]
EXACT += ["divide", "sqrt", "reciprocal", "floor_divide", "remainder", "fmod", "gcd", "lcm", "nextafter", "spacing"]
ROUNDED = [name for name in UFUNCS if name not in EXACT and name != "ldexp"]


def edge_pairs(dtype):
    """Every pair of awkward values, then random ones."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        edges = [0, -0.0, 1, -1, 0.5, -2.5, 3, 7, np.inf, -np.inf, np.nan, np.finfo(dtype).max]
    elif dtype.kind == "b":
        edges = [False, True]
    else:
        limits = np.iinfo(dtype)
        edges = [0, 1, 2, 7, limits.bits - 1, limits.bits, limits.max, limits.min] + [-1, -7] * (dtype.kind == "i")
    grids = np.meshgrid(*[np.array(edges, dtype)] * 2)
    return [np.concatenate([grid.ravel(), sample(1100, dtype, seed)]) for seed, grid in enumerate(grids)]


def compare(names, x, y, ulps=0, scale=0):
    """All results are evaluated together, which takes few kernels."""
    cases, operands = {}, (ca.asarray(x), ca.asarray(y))
    for name in names:
        count = getattr(np, name).nin
        with np.errstate(all="ignore"):
            try:
                expected = getattr(np, name)(*(x, y)[:count])
            except TypeError:
                with pytest.raises(TypeError):
                    getattr(ca, name)(*operands[:count])
                continue
        cases[name] = getattr(ca, name)(*operands[:count]), expected
    ca.evaluate(*(got for got, _ in cases.values()))
    for name, (got, expected) in cases.items():
        assert_same(got, expected, ulps, scale, name)


@pytest.mark.parametrize("dtype", quick(["bool", *INTEGERS, "float16", "float32", "float64"], "int32", "float32"))
def test_exact_ufuncs_give_numpys_values(dtype):
    x, y = edge_pairs(dtype)
    names = set(EXACT) - {"deg2rad", "radians", "rad2deg", "degrees"}
    if x.dtype.kind != "f":
        names -= {"reciprocal", "sqrt", "divide", "rint", "fabs", "copysign", "heaviside", "signbit", "lcm"}
        names -= {"nextafter", "spacing"}
    compare(sorted(names), x, y)


@pytest.mark.parametrize("dtype", quick(["float32", "float64"], "float64"))
def test_rounded_ufuncs_are_close(dtype):
    compare([*ROUNDED, "radians", "degrees"], *edge_pairs(dtype), ulps=16, scale=0.1)


@pytest.mark.parametrize("dtype", quick(["complex64", "complex128"]))
def test_complex_ufuncs_are_close(dtype):
    compare(sorted(set(UFUNCS) - {"ldexp"}), sample(1200, dtype), sample(1200, dtype, 1), ulps=32, scale=1)


@pytest.mark.parametrize("dtype", quick(["complex64", "complex128"], "complex64"))
def test_each_part_of_a_complex_exponential_is_accurate(rng, dtype):
    """Even one that is tiny beside the other, as near whole quarter turns."""
    angles = np.concatenate([np.arange(1, 3001) * np.pi / 2, 10 ** rng.uniform(-12, 12, 3000)])
    sizes = rng.choice([-1, 1], 6000) * 10 ** rng.uniform(-6, 2.84 if dtype == "complex128" else 1.6, 6000)
    z = (sizes.clip(-600) + 1j * angles * rng.choice([-1, 1], 6000)).astype(dtype)
    results = [ca.exp(on_device := ca.asarray(z)), ca.sinh(on_device), ca.cosh(on_device)]
    ca.evaluate(*results)
    for got, function in zip(results, (np.exp, np.sinh, np.cosh), strict=True):
        expected = function(z.astype("complex128")).astype(dtype)
        assert_same(ca.asarray(ca.asnumpy(got).view(z.real.dtype)), expected.view(z.real.dtype), ulps=10)


@pytest.mark.parametrize("dtype", quick(["float16", "float32", "float64"], "float16"))
def test_ufuncs_with_two_results(dtype):
    x, y = edge_pairs(dtype)
    x[-3:] = np.finfo(dtype).smallest_subnormal * np.array([1, -3, 2], dtype)
    check(lambda xp, x, y: [*xp.frexp(x), *xp.modf(x), *xp.divmod(x, y), xp.nextafter(x, y), xp.spacing(x)], x, y)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_remainders_beside_whole_multiples(rng, dtype):
    divisors = sample(3000, dtype)
    multiples = (divisors * np.rint(2 ** rng.uniform(0, 60, 3000))).astype(dtype)
    near = np.stack([multiples, np.nextafter(multiples, 0), -np.nextafter(multiples, 2 * multiples)])
    check(lambda xp, a, b: [xp.fmod(a, b), a % b], near, divisors)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_values_do_not_disturb_their_neighbours(rng, dtype):
    """A driver's vector functions choose their method by all lanes at once."""
    ordinary = (rng.choice([-1, 1], (2, 40_000)) * 10 ** rng.uniform(-6, 2, (2, 40_000))).astype(dtype)
    limits = np.finfo(dtype)
    special = np.array([0, -0.0, 1, -2, np.inf, -np.inf, np.nan, limits.max, limits.tiny, limits.tiny / 8], dtype)
    x, y = np.where(rng.random(ordinary.shape) < 0.08, rng.choice(special, ordinary.shape), ordinary)
    compare(ROUNDED, x, y, ulps=16, scale=0.1)


def test_small_angles_beside_huge_ones():
    x = np.geomspace(1e-30, 1, 3000, dtype="f4")
    x[::3] = 1e30
    check(lambda xp, x: [xp.sin(x), xp.cos(x), xp.tan(x)], x, ulps=8)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_special_values(dtype):
    limits = np.finfo(dtype)
    edges = [0, -0.0, 1, -2.5, 100, -750, np.inf, -np.inf, np.nan, limits.max, limits.tiny]
    z = np.array([complex(x, y) for x in edges for y in edges], dtype)
    names = ["sqrt", "exp", "exp2", "log", "sinh", "cosh", "tanh", "arcsinh", "arccos", "arctanh", "reciprocal"]
    on_device = ca.asarray(z)
    ca.evaluate(results := [getattr(ca, name)(on_device) for name in names])
    for name, result in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            got, expected = (np.asarray(each).view(limits.dtype) for each in (result, getattr(np, name)(z)))
        sign_is_free = np.repeat(np.isnan(expected).reshape(-1, 2).any(1), 2)
        got, expected = (np.where(sign_is_free, abs(each), each) for each in (got, expected))
        np.testing.assert_allclose(got, expected, rtol=512 * limits.eps, atol=limits.tiny, err_msg=name)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions_at_the_ends_of_the_range(dtype):
    limits = np.finfo(dtype)
    tiny = np.array([1 + 1j, -3 + 2j, 700 - 900j], dtype) * limits.smallest_subnormal
    check(lambda xp, z: [xp.sqrt(z), xp.log(z)], tiny, ulps=4)
    # Both parts are finite, though the size is not.
    result = ca.exp2(ca.asarray(np.array([limits.maxexp + 1j], dtype)))
    assert_same(result / 4, np.array([2.0 ** (limits.maxexp - 2) * 2**1j], dtype), ulps=8)


@pytest.mark.thorough
def test_complex_branch_cuts_follow_the_sign_of_zero():
    z = np.array([complex(x, y) for x in (-2, -0.5, 0.5, 2) for y in (0.0, -0.0)])
    z = np.concatenate([z, np.array([complex(each.imag, each.real) for each in z])])
    compare(["sqrt", "log", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"], z, z, ulps=8, scale=1)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("dtype", quick(DTYPES, "float64"))
def test_casts_to_every_type(dtype):
    values = sample(1200, dtype) if np.dtype(dtype).kind in "biu" else abs(sample(1200, dtype) * 20).astype(dtype)
    check(lambda xp, x: [x.astype(target) for target in DTYPES], values)


def test_promotion_is_numpys():
    others = [
        True,
        3,
        2.5,
        1j,
        np.float32(2),
        np.int64(2),
        np.array(2.0),
        *(np.ones(2, each) for each in DTYPES),
    ]
    for dtype in DTYPES:
        x = np.ones(2, dtype)
        for other in others:
            for function in (operator.add, operator.truediv, operator.eq):
                assert function(ca.asarray(x), other).dtype == function(x, other).dtype
                assert function(other, ca.asarray(x)).dtype == function(other, x).dtype


def test_python_integers_out_of_range():
    x = np.array([0, 200], np.uint8)
    check(lambda xp, x: [x > 300, x == -1, x >= -5, x < 2**70, x / 300], x)
    with pytest.raises(OverflowError):
        ca.asarray(x) + 300


def test_signed_and_unsigned_compare_exactly():
    check(
        lambda xp, a, b: [a < b, b <= a, a == b],
        np.array([-1, 2**62 + 1, 5]),
        np.array([2**64 - 1, 2**62, 5], "u8"),
    )


@pytest.mark.parametrize("dtype", quick(["float64", "float32", "float16"], "float64"))
def test_small_whole_powers_round_as_well_as_numpys(dtype, device):
    limits = np.finfo(dtype)
    edges = [
        0,
        -0.0,
        2,
        -3,
        np.inf,
        -np.inf,
        np.nan,
        limits.max,
        -limits.tiny,
        limits.max ** (1 / 3),
        -(limits.tiny**0.3),
    ]
    x = np.concatenate([sample(2000, dtype), np.array(edges, dtype)])
    with np.errstate(all="ignore"):
        for exponent in (3, 4, 7.0, 12, 16):
            power = x**exponent
            may_be_flushed = dtype == "float32" and not device.traits.keeps_subnormals
            kept = x[~(may_be_flushed & (power != 0) & (abs(power) < limits.tiny))]
            check(lambda xp, x, n=exponent: [x**n, xp.signbit(x**n) & (x == x)], kept, ulps=1, scale=limits.tiny)


@pytest.fixture
def flushing(describe_device, monkeypatch):
    """The device, asked to flush subnormal numbers to zero."""
    compiler = describe_device(name="a device that flushes", keeps_subnormals=False).device.compiler
    monkeypatch.setattr(compiler, "flags", [*compiler.flags, "-cl-denorms-are-zero"])


def test_neighbours_are_exact_where_subnormals_are_flushed(flushing):
    sizes = np.array([0, 1e-45, 3e-45, 1e-40, 2.0**-126, 2.0**-104, 2.0**-103, 1, np.finfo("f4").max, np.inf], "f4")
    x, y = np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2)
    check(lambda xp, x, y: [xp.nextafter(x, y).view("i4"), xp.spacing(x)], x, y)


def test_tiny_powers_round_once_where_subnormals_are_flushed(flushing):
    x = np.linspace(0.0045, 0.008, 1000, dtype="f4")
    assert_same(ca.asarray(x) ** 16, (x.astype("f8") ** 16).astype("f4"), ulps=1)


def test_powers():
    check(lambda xp, x: [x**2, x**0.5, x**-1, x**1], np.array([4, -np.inf, 0.3, -0.0], "f4"))
    check(lambda xp, x: [x**3, 2**x, x**x], np.arange(9))
    for exponent in (-1, ca.asarray([1, -1])):
        with pytest.raises(ValueError, match="negative integer powers"):
            ca.arange(2) ** exponent


def test_no_contraction_inside_a_fused_kernel():
    check(lambda xp, x, y: x * x - y * y + x / 3, sample(3000, "f4"), sample(3000, "f4"))


def test_broadcasting_and_where(families):
    inputs = sample((40, 1, 30)), sample((7, 1)), sample(30)
    check(lambda xp, a, b, c: xp.where(a > b, a * c, 0.5) + xp.clip(c, -1, b), *inputs)


def test_high_rank():
    check(lambda xp, a, b: a.T + b, sample((2,) * 12), sample((2, 1) * 6))


def test_in_place_operators_keep_the_type_and_shape():
    def body(xp, x, y):
        alias = x
        x += y
        x *= 2
        return alias

    check(body, sample((50, 60), "f4"), sample(60))
    integers = ca.arange(3)
    with pytest.raises(TypeError, match="Cannot cast"):
        integers += 0.5
    with pytest.raises(ValueError, match="non-broadcastable"):
        integers += ca.ones((2, 3), int)
    assert_same(integers, np.arange(3))


def test_results_without_dimensions_behave_as_scalars():
    def body(xp, x):
        total = first = x.sum()
        total += 1
        element, cell = x[0], xp.zeros(())
        alias = cell
        cell += 2
        x[0] = 9
        return first, total, element, alias

    check(body, np.arange(4.0))


def test_out_where_and_dtype():
    def body(xp, x, y):
        xp.add(x, 1, out=y, where=x > 0)
        xp.multiply(x[0], 2, y[1])
        return y, xp.add(x, x, dtype="f4"), xp.subtract.outer(x[0], x[1])

    check(body, sample((40, 50)), sample((40, 50), seed=1))


def test_clipping_keeps_the_sign_of_a_zero():
    x = ca.asarray(np.array([-0.0, 0.0], "f4"))
    assert_same([ca.signbit(x.clip(0, 1)), ca.signbit(x.clip(-1, 0))], [np.array([True, False])] * 2)


def test_round_and_complex_parts():
    check(
        lambda xp, x, z: [x.round(), x.round(2), (x * 99).round(-1), z.real, z.imag],
        sample(50),
        sample(50, "c8"),
    )


def test_mismatched_shapes_fail_at_the_line():
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(3,\) \(4,\)"):
        ca.ones(3) + ca.ones(4)
