"""A vectorized function gives the numbers that the plain function gives."""

import math
import random

import numpy as np
import pytest
from scalar_functions import collatz, from_cell, plain, without_source
from support import assert_same, quick, sample

import clarray as ca

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
MASK = 2**64 - 1


def lambdas(texts, parameters):
    return {text: from_cell(f"f = lambda {parameters}: {text}\n", f"<{text}>") for text in texts}


@pytest.fixture(params=quick(["source", "bytecode"], "source"))
def as_plain(request):
    """Check functions, each under a description, on the same arrays. They share few kernels."""

    def check(functions, *arrays, ulps=0):
        inputs, got = list(map(ca.asarray, arrays)), {}
        for text, function in functions.items():
            source, bytecode = (ca.vectorize(each)(*inputs) for each in (function, without_source(function)))
            assert source.dtype == bytecode.dtype, text
            got[text] = source if request.param == "source" else bytecode
        ca.evaluate(*got.values())
        rows = list(zip(*(each.ravel().tolist() for each in np.broadcast_arrays(*arrays)), strict=True))
        for text, result in got.items():
            expected = [functions[text](*row) for row in rows]
            if ulps and result.dtype.kind in "fc":
                expected = pytest.approx(expected, ulps * np.finfo(result.dtype).eps, 0)
            assert result.ravel().tolist() == expected, text

    return check


def edges(code):
    low, high = np.iinfo(code).min, np.iinfo(code).max
    return np.array([low, low + 1, 1, 7, high // 2 + 1, high - 1, high], code)


@pytest.mark.parametrize("code", quick(["i1", "i2", "i4", "u1", "u2", "u4"], "u1"))
def test_narrow_integers_do_not_wrap(as_plain, code):
    texts = ["(a + b + a) / 3", "a - b", "-a * 1000 + ~b", "(abs(a) << 20) + (a if a > b else -300) + max(a, 70000)"]
    as_plain(lambdas(texts, "a, b"), edges(code), edges(code)[:, None])


def test_narrow_integers_beside_single_precision_and_in_place():
    pixels, x = ca.asarray(np.uint8([200, 250])), np.float32([0.5, 2])
    assert_same(ca.vectorize(lambda p, x: (p + p) * x)(pixels, x), np.float32([200, 1000]))
    assert_same(ca.vectorize(lambda p: min(p + 50, 255))(pixels, out=pixels), np.uint8([250, 255]))


def test_half_precision_is_only_for_the_result():
    length = ca.vectorize(lambda x: math.sqrt(x * x * 1e6) / 1000)
    assert_same(length(np.float16([300, -0.5])), np.float16([300, 0.5]))


def test_numpys_own_scalars_keep_their_width():
    def scrambled(x):
        h = np.uint32(x)
        for _ in range(3):
            h = (h ^ (h >> 13)) * np.uint32(0x85EBCA6B)
        return h

    with np.errstate(over="ignore"):
        assert_same(ca.vectorize(scrambled)(np.arange(9)), plain(scrambled, np.arange(9)))


@pytest.mark.parametrize("code", quick(INTEGERS, "i8"))
def test_comparisons_do_not_wrap(as_plain, code):
    texts = ["a < u", "u >= a", "a == u", "-1 < u", "a < 2**63", "a != 300", "u < 10**30", "a > -1e30", "a <= 2.0**63"]
    as_plain(
        lambdas([" + ".join(f"({text}) * {2**k}" for k, text in enumerate(texts))], "a, u"),
        edges(code)[:, None],
        edges("u8"),
    )


@pytest.mark.thorough
def test_a_python_integer_as_an_argument():
    below = ca.vectorize(lambda x, k: x < k)
    got = [below(np.uint8([10, 200]), 300), below(edges("u8"), -1), below(edges("i8"), 2**63)]
    assert_same(got, [np.ones(2, bool), np.zeros(7, bool), np.ones(7, bool)])
    with pytest.raises(OverflowError, match="beyond 64 bits"):
        below(1, 2**64)


@pytest.mark.thorough
def test_unsigned_and_signed_64_bits_stay_integers(as_plain):
    texts = ["u % a", "a % u", "a // u", "u // 2 // a", "u & a", "(u * 0x9E3779B97F4A7C15 ^ u >> 33) & (2**64 - 1)"]
    texts += ["a % 2**64", "u % 9 * (a % 5 - 3)", "math.gcd(u, a)", "int(u)", "round(u // 2, -3)"]
    as_plain(lambdas(texts, "a, u"), edges("i8")[:, None], edges("u8")[1:])


def test_a_hash_with_a_large_start(as_plain):
    def fnv(n):
        h = 14695981039346656037
        for k in range(8):
            h = ((h ^ (n >> 8 * k) & 255) * 1099511628211) & MASK
        return h

    as_plain({"fnv": fnv}, edges("i8"))


def test_what_comes_from_a_uint64_may_be_negative(as_plain):
    texts = ["(u >> 33) % 201 - 100", "(u >> 63) * 2 - 1", "((u & 255) - 128) / 128", "u & (u - 1)"]
    texts += [
        "max(s - 384, 0) + (255 - s) * 1000",
        "abs(s - u // 2)",
        "(-1 if u > 7 else 1) * s + max(s + (u % 9 - 5), 0)",
    ]
    as_plain(lambdas(texts, "u, s"), edges("u8")[:, None], np.uint64([0, 3, 765]))


@pytest.mark.thorough
def test_a_negative_argument_beside_a_uint64():
    f = ca.vectorize(lambda u, k: max(u + k, 0) + u * k + u // k)
    for k in (5, -5):
        assert f(np.uint64([1, 50]), k).tolist() == [max(u + k, 0) + u * k + u // k for u in (1, 50)]


def test_a_helper_that_is_reloaded():
    def helper(x, k=2):
        return x * k

    f, x = ca.vectorize(lambda x: helper(x)), np.array([1, 2])
    f(x)
    helper.__defaults__ = (5,)
    scaled = f(x)
    helper.__code__ = (lambda x, k: x + k).__code__
    assert_same([scaled, f(x)], [x * 5, x + 5])


@pytest.mark.thorough
def test_a_difference_with_a_uint64_is_exact_or_an_error():
    difference = ca.vectorize(lambda u, k: u - k)
    assert difference(np.uint64([0, 2**63]), 1).tolist() == [-1, 2**63 - 1]
    for u, k in ((2**63, 0), (2**63 - 1, -1), (2**64 - 1, -2)):
        with pytest.raises(OverflowError, match=r"np\.uint64"):
            difference(np.uint64([u]), k)
    assert ca.vectorize(lambda u: np.uint64(u - 1))(np.uint64([2**64 - 1])).tolist() == [2**64 - 2]


@pytest.mark.thorough
def test_a_product_of_32_bit_integers_is_exact(as_plain):
    texts = ["a * b", "(a * 2654435761 + b) % 1000", "a * b / 2**64", "a * b > b", "a * b // (a | 2) - 9 * b"]
    as_plain(lambdas(texts, "a, b"), edges("u4")[:, None], edges("u4"))


def test_an_integer_is_exact_until_its_name_is_given_a_float(as_plain):
    def seconds(t):
        if t > 0:
            t = t - 1700000000123456789
            t = t / 1000
        return t * 1.0

    def draws(t):
        mean = 0.0
        for k in range(3):
            r = t + k
            r = r % 1000
            r = r / 8
            mean += r
        return mean

    t = 1700000000123456789 + np.arange(4) * 1001
    as_plain({"draws": draws}, t)
    assert_same(ca.vectorize(seconds)(t), plain(seconds, t))


def random_control_flow(rng):
    def block(depth, in_loop):
        lines = []
        for _ in range(rng.randint(1, 3)):
            x, y, z = rng.sample("abtu", 3)
            match rng.randrange(6 if depth else 3):
                case 0:
                    lines += [f"{x}, {y} = {y}, {rng.choice([x, z, '3'])}"]
                case 1:
                    lines += [f"{x} = {y}"]
                case 2:
                    lines += [f"{x} = ({x} * 7 + {y}) % 1009 - 300"]
                case 3:
                    leave = rng.choice([[], [f"return {x} - {z}"], *[["break"], ["continue"]] * in_loop])
                    lines += [f"if {x} < {y}:", *block(depth - 1, in_loop), *(f"    {each}" for each in leave)]
                case 4:
                    lines += [f"if {x} & 1:", *block(depth - 1, in_loop), "else:", *block(depth - 1, in_loop)]
                case 5:
                    lines += [f"for {rng.choice([x, 'k'])} in range({y} % 4):", *block(depth - 1, True)]
        return [f"    {line}" for line in lines]

    lines = ["def f(a, b):", "    t, u = 1, a", "    for _ in range(2):", *(f"    {each}" for each in block(3, True))]
    return "\n".join([*lines, *block(2, False), "    return a + 3 * b + 5 * t + 7 * u\n"])


@pytest.mark.parametrize("seed", quick(range(4), 0))
def test_random_control_flow(as_plain, seed):
    rng = random.Random(seed)
    texts = [random_control_flow(rng) for _ in range(4)]
    functions = {text: from_cell(text, f"<flow {k}>") for k, text in enumerate(texts)}
    as_plain(functions, np.arange(-5, 6), np.arange(-4, 9)[:, None])


def test_constants_are_exact(as_plain):
    texts = ["x * 10**23 / 2**64", "x + (10**30 + 1) % 7", "x * (1 << 70)", "x + math.log(10**400)", "x < 2**53 + 1"]
    as_plain(lambdas(texts, "x"), np.array([1.0, 2.0**53]))


def test_a_number_beyond_single_precision_is_not_lost(as_plain):
    x = np.float32([0, 3, np.inf])
    as_plain(lambdas(["x < 1e-300", "x > 1e300", "max(x, 1e-300)", "x * 1e60 / 1e59", "x * 10**50"], "x"), x, ulps=2)
    assert_same(ca.vectorize(lambda x, tiny: x + tiny)(x, 1e-300), x.astype(float) + 1e-300)


def test_an_integer_power_that_is_used_as_a_float(as_plain):
    texts = [
        "1.5 * 20**k",
        "x / (-3) ** k",
        "float(k**21)",
        "x * (-1) ** k",
        "x < 10**k",
        "math.floor(x) / 2 + min(int(x), 255)",
    ]
    as_plain(lambdas(texts, "k, x"), np.array([-7, -2, 0, 3, 15, 40]), np.array([[1e30], [-2.5]]), ulps=4)


@pytest.mark.parametrize("where", [None, "numpy"])
def test_an_integer_power_is_exact_or_an_error(where):
    power = ca.vectorize(lambda a, k: a**k)
    a, k = np.array([3, -2, -1, 0, 3037000499]), np.array([39, 63, -3, 0, 2])
    with ca.config(device=where):
        assert power(a, k).tolist() == [3**39, -(2**63), -1, 1, 3037000499**2]
        for pair in ((3, 40), (2, 63), (2, 64), (-2, 65), (2, -1), (3037000500, 2), (2**32, 4)):
            with pytest.raises(OverflowError, match="cannot have Python's value"):
                power(np.append(a, pair[0]), np.append(k, pair[1]))
        assert power(a[:0], k[:0]).shape == (0,)


@pytest.mark.parametrize(("code", "exponent", "ends"), [("i8", 3, (-(2**21), 2**21 - 1)), ("u8", 2, (0, 2**32 - 1))])
def test_a_constant_exponent_is_checked_to_the_last_base(code, exponent, ends):
    power = ca.vectorize(lambda a: a**exponent)
    assert power(np.array(ends, code)).tolist() == [end**exponent for end in ends]
    for beyond in (end + np.sign(end) for end in ends if end):
        with pytest.raises(OverflowError):
            power(np.array([1, beyond], code))


def test_no_loop_runs_on_a_power_that_failed():
    with pytest.raises(OverflowError):
        ca.vectorize(lambda k: collatz(2**k))(np.array([3, 64]))


def test_a_power_that_must_fit_waits_for_nothing():
    def f(a, b):
        total = (a - b) ** 2
        for k in range(1, 10):
            total += (-1) ** k * k**3
        return total

    a = ca.asarray(edges("u2"))
    with ca.profile() as profile:
        got = ca.vectorize(f)(a, a[::-1])
    assert profile.launches == 0
    assert_same(got, plain(f, edges("u2"), edges("u2")[::-1]))


def test_rounding_is_pythons(as_plain):
    x, n = np.array([0.15, 0.25, 0.35, 2.675, -1.005, 1e308, 1250.0]), np.array([25, 35, -15, 2**60 + 1, 4, 0, 1250])
    as_plain(
        lambdas(
            ["round(x, 1)", "round(x, 2)", "round(x, -2)", "round(x, n % 3)", "round(n, -1)", "round(n, 1)"], "x, n"
        ),
        x,
        n,
    )


def total(x):
    t = 0.0
    for _ in range(10**4):
        t += x
    return t


def total_from_an_integer(x):
    t, k = 0, 0
    while k < 10**4:
        before = t
        t, k = before + x, k + 1
    return t


def total_from_float(x):
    t = float(x)
    for _ in range(10**4):
        t += x
    return t


def total_of_totals(x):
    t = 0j
    for _ in range(2):
        s = 0.0
        for _ in range(10**4):
            s += x
        t += s
    return t


def clamped(x):
    """It has Python floats and a loop, but nothing accumulates from one."""
    y, scale = 0.0, np.sqrt(4) / math.sqrt(16)
    y += x
    last, z = 0.0, y
    for k in range(4):
        last = z * scale / (k + 1) ** 2
        z += x
        if z > 1:
            z = 1.0
    return last if x > 1e-300 else round(x, 1) + math.floor(x)


def test_an_accumulator_that_starts_as_a_python_number_is_a_double(as_plain):
    functions = {each.__name__: each for each in (total, total_from_an_integer, total_from_float, total_of_totals)}
    as_plain(functions, np.float32([0.1, 1e-3]))


def test_a_device_without_doubles(describe_device):
    describe_device(has_double=False)
    x = np.float32([0.1, 0.7, -0.33])
    with ca.config(fallback="raise"):
        assert_same(ca.vectorize(clamped)(x), plain(clamped, x).astype("f4"), ulps=4)
    with pytest.warns(ca.HostFallbackWarning, match="float64"):
        assert_same(ca.vectorize(total)(x), plain(total, x))


def test_a_request_for_single_precision_holds_inside(describe_device):
    describe_device(has_double=False)
    x, n, summed = np.float32([0.5, 3]), np.uint8([200, 2]), ca.vectorize(total)
    mixed = ca.vectorize(["f8(f8, i8, f8)"])(lambda x, n, scale: np.float64(x) * scale + n / 4 + 2**-n)
    assert summed(x).dtype == np.float64
    with ca.config(float64="float32", fallback="raise"):
        assert_same([summed(x), mixed(x, n, 0.5)], [x * 10**4, np.float32([50.25, 2.25])])


@pytest.mark.thorough
def test_under_jit_each_call_is_checked():
    power = ca.vectorize(lambda k, base, scale: (base**k + 1) * scale)
    f, k = ca.jit(lambda k, base, scale: power(k, base, scale)), ca.asarray([1, 30])
    for base in (2, 3, 4):
        assert f(k, base, 0.5).tolist() == [(base + 1) * 0.5, (base**30 + 1) * 0.5]
    with pytest.raises(OverflowError):
        f(k, 5, 0.5)


def random_integer_function(rng):
    """One whose values stay within 64 bits, for arguments within 32."""

    def value(depth):
        if depth == 0:
            return rng.choice(["a", "b", "t", "a", "b", "3", "-200", "70000", "2**31"])
        x, y, z = (value(depth - 1) for _ in range(3))
        forms = [
            f"{x} {rng.choice('+-&|^')} {y}",
            f"{x} * ({y} % 1000) // 999",
            f"{x} {rng.choice(['//', '%'])} ({y} or 7)",
            f"{rng.choice(['-', '~', 'abs'])}({x})",
            f"({x} << {y} % 9) >> 8",
            f"{rng.choice(['min', 'max'])}({x}, {y})",
            f"({x} % 50 - 25) ** ({y} % 7)",
            f"{x} if {y} {rng.choice(['<', '>=', '=='])} {rng.choice([z, '10**20', '2.5'])} else {z}",
        ]
        return f"({rng.choice(forms)})"

    head = rng.choice([f"if {value(1)} < {value(1)}:", "for k in range(b % 4):"])
    lines = ["t = 1", f"t = {value(1)}", head, f"    {rng.choice('abt')} = {value(2)}", f"return {value(2)} + t"]
    return "def f(a, b):\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("seed", quick(range(6), 0))
def test_random_integer_functions(as_plain, seed):
    rng = random.Random(seed)
    a, b = (
        np.append(edges(code), sample(9, code, seed)) for code in rng.sample(["i1", "i2", "i4", "u1", "u2", "u4"], 2)
    )
    texts = [random_integer_function(rng) for _ in range(4)]
    as_plain({text: from_cell(text, f"<{k}>") for k, text in enumerate(texts)}, a, b[:, None])
