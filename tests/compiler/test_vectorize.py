import cmath
import functools
import inspect
import math
import pickle
import random

import cloudpickle
import numpy as np
import pytest
import scipy.special
from scalar_functions import collatz, from_cell, plain, without_source
from support import assert_same, output_of, quick, sample

import clarray as ca

SCALE = 2.0


def escape(c, limit=50):
    z = 0j
    for count in range(limit):
        if abs(z) > 2:
            return count
        z = z * z + c
    return limit


def mixture(x, y):
    """A bit of everything."""
    total, sign = 0, 1
    for k in range(9, 0, -2):
        if k == 5 or not -1 < x < 1.5:
            continue
        total += sign * x**k / k
        total, sign = total / 2, -sign
        if total > 0.3 and y < 0:
            break
    x = (x > 0) + (y > 0) + math.floor(y) + round(x)
    root = cmath.sqrt(complex(x, y)).conjugate()
    return max(total, y, -1) + x**2 + root.imag + math.erf(y) * np.exp(y) + (x and y) + math.log(abs(y), 3) + 2**-1


def helper(x, offset=1):
    return x * SCALE + offset


def test_mandelbrot_is_one_kernel_with_the_arithmetic_around_it(families, budgets):
    x, y = np.linspace(-2, 1, 70), np.linspace(-1, 1, 40)[:, None]
    counts = ca.vectorize(escape)(ca.asarray(x) + 1j * ca.asarray(y)) * 2 + 1
    assert len([kind for _, kind in ca.explain(counts).to_networkx().nodes(data="kind") if kind != "input"]) == 1
    assert_same(counts, plain(escape, x + 1j * y) * 2 + 1)


@pytest.mark.parametrize("where", [None, "numpy"])
def test_control_flow_and_functions(where):
    with ca.config(device=where):
        assert_same(ca.vectorize(collatz)(np.arange(1, 200)), plain(collatz, np.arange(1, 200)))
        x, y = sample(300), sample(300, seed=1)
        assert_same(ca.vectorize(mixture)(x, y), plain(mixture, x, y), ulps=64, scale=1)


def test_bytecode_serves_where_there_is_no_source():
    x, y, counts = sample(300), sample(300, seed=1), np.arange(1, 301)
    cases = [(escape, x + 1j * y), (collatz, counts), (mixture, x, y)]
    cases.append((lambda x: helper(SCALE if x > 0 else -math.pi, offset=x.real or 1), x))
    got = [ca.vectorize(without_source(function))(*inputs) for function, *inputs in cases]
    assert_same(got, [plain(*case) for case in cases], ulps=64, scale=1)
    with pytest.raises(TypeError, match=r"build set.*line"):
        ca.vectorize("f8(f8)")(without_source(lambda x: len({x, 1})))(x)


def test_an_edited_file_is_not_believed():
    function = from_cell("def f(x):\n    return x + 1\n")
    from_cell("def f(x):\n    return x - 5\n")
    assert_same(ca.vectorize(function)(np.arange(3)), np.arange(1, 4))


def test_lambdas_calls_and_changed_globals(monkeypatch):
    inner, outer = ca.vectorize(lambda x: x + 1), ca.vectorize(lambda x: helper(inner(x), offset=math.pi))
    x = sample(10)
    assert_same(outer(x), (x + 1) * 2 + math.pi)
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert_same(outer(x), (x + 1) * 5 + math.pi)


def test_types_follow_numpy_or_the_signature():
    x = np.arange(4, dtype="f4")
    assert ca.vectorize(helper)(x, 2.5).dtype == np.float32
    assert ca.vectorize(helper, otypes=[int])(x).dtype == np.int64
    typed = ca.vectorize(["int32(int32, int32)", "f8(f8, f8)"], target="parallel")(helper)
    assert typed(np.arange(4, dtype="i2"), 1).dtype == np.int32
    out = ca.zeros(4)
    assert typed(x, 1, out=out) is out
    assert_same(out, np.arange(4.0) * 2 + 1)
    with pytest.raises(TypeError, match="no signature"):
        typed(x * 1j, 1)
    with pytest.raises(TypeError, match="cannot read the signature"):
        ca.vectorize("real(real)")(collatz)


def test_pythons_numbers_are_narrowed_only_beside_an_array_of_their_kind(interpreted):
    """As in Numba."""
    add = ca.vectorize(["i4(i4, i4)", "i8(i8, i8)", "f4(f4, f4)", "f8(f8, f8)"])(lambda a, b: a + b)
    for args in ((0.1, 0.2), (1e300, 1), (2**40, 1), (np.int16([1]), 0.1), (np.float32([1]), 0.1), (np.int32([1]), 2)):
        assert_same(add(*args), np.add(*args), ulps=0)
    assert_same(ca.vectorize(lambda x: x + add(0.1, 0.2))(np.zeros(1)), np.array([0.1 + 0.2]), ulps=0)
    assert ca.vectorize(["f4(f4)"])(lambda x: x)(0.1).dtype == np.float32  # which Numba refuses


def test_a_cell_travels_to_another_process(tmp_path):
    f = ca.vectorize(from_cell("def g(x):\n    return x * 3\n\ndef f(x):\n    return g(x) if x > 1 else -x\n"))
    for dumps in (cloudpickle.dumps, pickle.dumps):
        (tmp_path / "f").write_bytes(dumps(f))
        code = f"import pickle; print(pickle.load(open({str(tmp_path / 'f')!r}, 'rb'))([1, 2]))"
        assert output_of(code) == "[-1  6]"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return len(f'{x}')", "an f-string"),
        ("try: return x\n    except ValueError: return 0", "`try`"),
        ("return len(str(x))", "a call of `str`"),
        ("return 'text'", "type str"),
        ("return f(x)", "recursion"),
        ("return math.sqrt(x * 1j)", "complex number"),
        ("return x * 10**23", "beyond 64 bits"),
        ("return x + 10**10**10", "an integer of over"),
    ],
)
def test_unsupported_python_names_the_construct_and_line(body, words):
    with pytest.raises(ca.UnsupportedError, match=f"{words}.*line 3 of <cell>"):
        ca.vectorize("i8(i8)")(from_cell(f"def f(x):\n    x = x + 1\n    {body}\n"))(ca.arange(3))


@pytest.mark.parametrize(
    ("body", "error"),
    [("return missing", NameError), ("if x: return 1", TypeError), ("assert x, 'zero'; return x", AssertionError)],
)
def test_a_function_raises_what_python_would(interpreted, body, error):
    with pytest.raises(error):
        ca.vectorize(from_cell(f"def f(x):\n    x = x - 1\n    {body}\n"))(ca.arange(3))


def test_what_cannot_be_compiled_is_an_announced_fallback(interpreted):
    digits = ca.vectorize(lambda n: len(str(n)))
    with pytest.warns(ca.HostFallbackWarning, match="a call of `str`.*line"), ca.profile() as profile:
        assert_same(digits(ca.asarray([5, 1234])), np.array([1, 4]))
    assert profile.fallbacks == 1
    with ca.config(fallback="raise"), pytest.raises(ca.HostFallbackWarning):
        digits(5)


def random_function(rng):
    def value(depth=2):
        if depth == 0:
            return rng.choice(["x", "y", "t", "2", "0.5"])
        a, b, c = (value(depth - 1) for _ in range(3))
        return rng.choice([f"({a} + {b})", f"({a} * {b} % 7)", f"min({a}, {b})", f"({a} if {b} > {c} else -{c})"])

    def statements(indent, depth):
        for _ in range(rng.randint(1, 3)):
            head = rng.choice(["", "", f"if {value(1)} < {value(1)}:", "for k in range(abs(y) % 4):"][: 2 + 2 * depth])
            yield " " * indent + (head or f"{rng.choice('xt')} {rng.choice(['=', '+='])} {value()}")
            yield from statements(indent + 4, depth - 1) if head else ()

    return "\n".join(["def f(x, y):", "    t = 1", *statements(4, 2), "    return x + t", ""])


@pytest.mark.parametrize("seed", quick(range(3), 0))
def test_random_functions_match_plain_python(seed):
    functions = [from_cell(random_function(random.Random(8 * seed + k)), f"<cell {k}>") for k in range(8)]
    x, y = sample(200), np.arange(-100, 100)
    inputs = ca.asarray(x), ca.asarray(y)
    got = [ca.vectorize(f)(*inputs).astype(float) for f in functions]
    got += [ca.vectorize(without_source(f))(*inputs).astype(float) for f in functions]
    assert_same(got, [plain(f, x, y).astype(float) for f in functions] * 2)


def in_degrees(function):
    @functools.wraps(function)
    def wrapper(x, full_turn=360):
        return function(x * math.tau / full_turn)

    return wrapper


def test_a_wrapper_has_its_own_parameters_whatever_signature_it_copied(interpreted):
    def inner(x):
        return 2 * x

    inner.__signature__ = inspect.signature(lambda x, out=None, full_turn=1: x)
    wrapped, x = in_degrees(inner), np.array([30.0, 45.0])
    got = [ca.vectorize(wrapped)(x), ca.vectorize(lambda x: wrapped(x))(x), ca.vectorize(wrapped)(x, 400)]
    assert_same(got, [wrapped(x), wrapped(x), wrapped(x, 400)])


def test_decorators_are_kept():
    sine, root = in_degrees(lambda x, full_turn=1: math.sin(x)), in_degrees(np.sqrt)
    cached, whole = functools.cache(in_degrees(ca.jit(helper))), ca.vectorize(otypes=[int])(sine.__wrapped__)

    def mixed(x):
        return sine(x) + root(x) + cached(x)

    x = np.array([30.0, 45.0])
    got = [ca.vectorize(each)(x) for each in (sine, mixed, lambda x: whole(x))]
    angle = x * math.tau / 360
    assert_same(got, [np.sin(angle), np.sin(angle) + np.sqrt(angle) + helper(angle), np.zeros(2, int)], ulps=8)


def test_a_decorator_is_compiled_or_refused(interpreted):
    class Doubled:
        def __init__(self, function):
            functools.update_wrapper(self, function)

        def __call__(self, x):
            return 2 * self.__wrapped__(x)

    starred, doubled = functools.wraps(helper)(lambda *args, **named: 2 * helper(*args, **named)), Doubled(helper)
    assert ca.vectorize("f8(f8)")(lambda x: starred(x, offset=3))(1.0) == 10
    with pytest.raises(TypeError, match="a call of `helper`"):
        ca.vectorize("f8(f8)")(lambda x: doubled(x))(1.0)


@pytest.mark.thorough
def test_numbas_decorators_keep_their_signatures():
    numba = pytest.importorskip("numba")
    cut, free = numba.njit("i8(f8)")(lambda x: x), numba.njit(lambda x: x / 2)
    ufunc = numba.vectorize(["i8(f8)"])(lambda x: 3 * x)
    x = np.array([2.5, -7.5])
    free(1)
    assert_same(ca.vectorize(lambda x: cut(x) + free(x) + ufunc(x))(x), np.trunc(x) + x / 2 + np.trunc(3 * x))


def test_a_helpers_signature_is_chosen_by_the_values_that_can_come():
    same = ca.vectorize(["i1(i1)", "u1(u1)", "i4(i4)"])(lambda x: x)
    pixels, f = np.uint8([3, 250]), ca.vectorize(lambda x: same(x) + same(x) + same(x * 100))
    assert_same(f(pixels), pixels.astype(int) * 102)
    with pytest.raises(OverflowError, match="outside the type"):
        f(np.array([2**40]))


@pytest.mark.parametrize("where", [None, "numpy"])
def test_elements_that_a_mask_leaves_out_are_not_run(where):
    steps = ca.vectorize(collatz)
    with ca.config(device=where):
        x = ca.asarray([[0, 6], [7, -1]])
        written, kept, mask = x.copy(), x.copy(), x > 0
        written[mask] = steps(x[mask]) + 1
        steps(x, out=kept, where=mask)
        got = [written, kept, steps(x, where=mask), (x[mask] * steps(x[mask])).sum()]
        assert_same(got, list(map(np.array, ([[0, 9], [17, -1]], [[0, 8], [16, -1]], [[0, 8], [16, 0]], 160))))


def test_a_masked_element_is_not_checked():
    k, power = np.array([3, -1, 99]), ca.vectorize(lambda k: 1j * (2**k + 1))
    assert_same(power(k, where=k == 3), np.array([9j, 0, 0]))


def test_special_functions_and_clarrays_own_names():
    def mixed(x):
        return ca.where(x > 0, scipy.special.gammaln(x), ca.special.expit(x)) if x < 1 else float("inf")

    x = sample(20)
    expected = np.where(x < 1, np.where(x > 0, scipy.special.gammaln(x), scipy.special.expit(x)), np.inf)
    assert_same(ca.vectorize(mixed)(x), expected, ulps=64, scale=1)


def test_functions_of_math_are_compiled():
    x = sample(20)
    with ca.config(fallback="raise"):
        assert_same(ca.vectorize(math.erf)(x), plain(math.erf, x).astype(x.dtype), ulps=16)
        assert_same(ca.vectorize(max)(x, 0.5), np.maximum(x, 0.5))


@pytest.mark.parametrize(
    ("function", "options", "arguments"),
    [
        ({1: 2.5, 2: 4.0}.get, {}, [[1, 2, 1]]),
        (lambda row: row.sum(), {"signature": "(n)->()"}, [np.eye(3)]),
        (lambda index, table: table[index], {"excluded": [1]}, [[0, 2], (5, 6, 7)]),
    ],
)
def test_numpys_other_forms_are_announced_fallbacks(interpreted, function, options, arguments):
    with pytest.warns(ca.HostFallbackWarning, match="vectorize"):
        got = ca.vectorize(function, **options)(ca.asarray(arguments[0]), *arguments[1:])
    assert_same(got, np.vectorize(function, **options)(*arguments))


def test_data_that_no_device_holds_is_an_announced_fallback(interpreted):
    with pytest.warns(ca.HostFallbackWarning, match="vectorize"):
        assert ca.vectorize(lambda word, more=1: len(word) + more)(np.array(["ab", "c"])).tolist() == [3, 2]
    with pytest.warns(ca.HostFallbackWarning, match="vectorize"):
        assert ca.vectorize(lambda n: "x" * n, otypes=[object])(ca.arange(3)).tolist() == ["", "x", "xx"]


def test_a_selection_times_a_time_span(interpreted):
    days = ca.arange(3)
    with pytest.warns(ca.HostFallbackWarning):
        assert np.array_equal(days[days > 0] * np.timedelta64(1, "D"), np.array([1, 2], "m8[D]"))


def test_a_cpu_reads_large_numpy_arrays_in_place(device):
    @ca.vectorize
    def scaled(x, k, factor):
        return x / k if k > 1 else x * factor

    x = np.linspace(1, 2, 1 << 16, dtype=np.float32).reshape(256, 256)
    k = (np.arange(x.size) % 3).astype(np.int8).reshape(x.shape)
    expected = np.asarray(scaled(ca.asarray(x), ca.asarray(k), 0.1))
    with ca.profile() as profile:
        result = scaled(x, k, 0.1)
        x[:] = 0
    assert type(result) is ca.Array and (profile.bytes_to_device == 0 or not device.traits.is_cpu)
    np.testing.assert_array_equal(np.asarray(result), expected, strict=True)
