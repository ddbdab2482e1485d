"""What `njit` takes, gives and refuses. Most of it needs no device, and so runs on the interpreter."""

import math
import operator
import pickle
import random
import signal
import threading

import numpy as np
import pytest
from loop_support import assert_same, check, sharing_everything

import clarray as ca
from clarray import types
from clarray._loops.functions import CompiledFunction
from clarray.ops.loops.frontend.environment import Options
from clarray.ops.loops.frontend.rules import NUMBA, NUMPY

SCALE = 2.0


def shifted(a, b, k):
    for i in range(len(a) - k):
        a[i + k] = b[i] + 1


EXPRESSIONS = [
    lambda a, v: (np.allclose(a, a.T), np.nanmean(a), np.nanmax(v), np.argwhere(a > 0.5), np.polyval(v, a), np.sinc(v)),
    lambda a, v: (np.repeat(a, 2), np.repeat(a, 3, 1), np.linalg.norm(v, 1), np.linalg.norm(v, np.inf), np.nansum(v)),
    lambda a, v: (np.histogram(a, 3), np.histogram(v, 4, (0, 0.5)), np.bincount((v * 3).astype(np.int64))),
    lambda a, v: (a[::-1, 1:-1] * v[1:-1], a[-7:9, 3:1], a[..., None][1], a.T[1:][::2], v[np.array([0, -1, 2])]),
    lambda a, v: (a.sum(axis=0), a.max(axis=1), a.mean(), v.std(), np.argmax(a), a.argmin(axis=0), (a > 0.5).any()),
    lambda a, v: (a @ v, v @ a, a @ a.T, v.dot(v), np.outer(v, v), np.cross(v[:3], v[1:]), np.trace(a)),
    lambda a, v: (a.reshape(2, -1), a.T.ravel(), np.hstack((a, a)), np.vstack((a, v)), np.roll(v, -1), np.diff(a)),
    lambda a, v: (np.sort(a.ravel()), np.argsort(v), np.median(a), np.cumsum(v), np.searchsorted(np.sort(v), a)),
    lambda a, v: (
        a[a > 0.5],
        a[a > 0.2].mean(),
        a[v > 0.3],
        np.where(v > 0.3)[0],
        np.where(a > 0.5, a, 0),
        a.clip(0.2, 1),
    ),
    lambda a, v: (np.linalg.inv(a), np.linalg.cholesky(a @ a.T), np.linalg.norm(v * 1e-200) * 1e200 > 0 or True),
    lambda a, v: (np.linspace(0, 1, 4), np.arange(1, 9, 3), np.arange(0.5, 2), np.eye(3), np.triu(a, 1), np.diag(v)),
    lambda a, v: (
        round(v[0] * 9),
        round(v[0], 2),
        -7 // 2,
        int(-9 * v[0]) % 4,
        v[0] ** -2,
        abs(v[0] + 1j),
        math.erf(v[0]),
    ),
    lambda a, v: (sum([x * y for x, y in zip(v, a[0]) if x > 0.1]), max(v), sorted(v)[1], 2 in (1, len(a) - 2)),  # noqa: B905
]


@pytest.mark.parametrize("function", EXPRESSIONS)
def test_numpys_functions_inside_a_kernel(function, interpreted):
    compiled = check(function, lambda rng, _: (rng.random((4, 4)), rng.random(4)))
    assert not compiled.compiled.host.regions and "_in_python" not in vars(compiled.compiled)


def test_types_are_numbas():
    numba = pytest.importorskip("numba")
    context = numba.core.registry.cpu_target.typing_context
    numba.core.registry.cpu_target.target_context.refresh()
    kinds = list(map(np.dtype, "? u1 i1 i4 u4 i8 u8 f4 f8 c8".split()))  # noqa: SIM905
    for name, function in {"add": operator.add, "divide": operator.truediv}.items():
        for a, b in ((a, b) for a in kinds for b in kinds):
            x, y = map(numba.from_dtype, (a, b))
            on_numbers, on_arrays = (context.resolve_function_type(function, (p, y), {}).return_type for p in (x, x[:]))
            assert numba.from_dtype(NUMBA.operator(name, [a, b]).dtype) == on_numbers
            assert numba.from_dtype(NUMBA.ufunc(name, [a, b]).dtype) == on_arrays.dtype
            assert numba.from_dtype(NUMBA.joined([a, b])) == context.unify_types(x, y)


def test_an_unsigned_number_is_inverted_and_negated_in_its_own_width(interpreted):
    assert ca.njit(lambda a: (~a[0], -a[0], ~a[0] + 4))(np.uint32([3])) == (2**32 - 4, 2**32 - 3, 2**32)


def test_a_range_truncates_floats_as_numbas_does(interpreted):
    assert ca.njit(lambda n: list(range(-n / 4, n / 2)))(7) == [-1, 0, 1, 2]


def test_whole_array_functions_stay_in_the_graph_with_numbas_types(interpreted):
    result = ca.njit(lambda x: x * 0.5 + 1)(ca.ones(3, "float32"))
    assert result.dtype == "float64" and result._read().inputs and result.tolist() == [1.5] * 3


@pytest.mark.parametrize("wrap", [np.asarray, ca.asarray])
def test_arguments_that_overlap_give_pythons_answer(wrap):
    compiled = ca.njit(shifted)
    with sharing_everything():
        for k in (0, 1, 3):
            expected, given = np.arange(40), wrap(np.arange(40))
            shifted(expected[2:], expected[:-2], k)
            compiled(given[2:], given[:-2], k)
            assert given.tolist() == expected.tolist()


def test_earlier_expressions_do_not_see_a_write_and_no_array_goes_to_the_host():
    a, b = ca.zeros(5000, int), ca.arange(5000)
    before, view, compiled = a + 7, a[:2], ca.njit(shifted)
    with sharing_everything(), ca.profile() as profile:
        compiled(a, b, 0)
    assert profile.bytes_to_host < 4000 and (int(before[1]), view.tolist()) == (7, [1, 2])


def test_an_index_out_of_range_names_its_line_and_touches_nothing_else():
    memory = np.zeros(12, int)
    with pytest.raises(
        IndexError, match=r"index 4 is out of bounds for axis 0 with size 4, in shifted, line \d+ .*b\[i\]"
    ):
        ca.njit(shifted)(memory[2:8], np.arange(4), 0)
    assert memory.tolist() == [0, 0, 1, 2, 3, 4, *[0] * 6]


def test_errors_of_the_running_function(interpreted):
    @ca.njit
    def checked(a, n):
        assert n >= 0, "negative {count}"
        if n > 9:
            raise KeyError("too many")
        a[:n] = np.ones(2)
        return 1 / (n - 2)

    for n, kind, text in [
        (-1, AssertionError, "{count}"),
        (10, KeyError, "many"),
        (3, ValueError, "length 2 to length 3"),
        (2, ZeroDivisionError, "line"),
    ]:
        with pytest.raises(kind, match=text):
            checked(np.zeros(5), n)


def test_what_cannot_be_compiled_is_refused_with_its_line_and_advice(interpreted):
    def with_text(n):
        return len(f"{n}")

    def with_a_generator(n):
        yield n

    for function in (with_text, with_a_generator):
        with pytest.raises(ca.UnsupportedError, match=rf"(?s)line {function.__code__.co_firstlineno + 1} .*Instead"):
            ca.njit(function)(1)
    with pytest.raises(ca.UnsupportedError, match="read-only"):
        ca.njit(shifted)(np.broadcast_to(0, 3), np.ones(3), 0)
    with pytest.raises(TypeError, match="takes no dict"):
        ca.njit(shifted)({}, {}, 0)


def test_signatures_convert_numbers_and_survive_pickling(interpreted):
    for signature in ("f4(f4[:], i8)", types.float32(types.float32[:], types.int64)):
        compiled = pickle.loads(pickle.dumps(ca.njit(signature, cache=True, nogil=True)(halved)))
        assert compiled(np.float32([1, 0.2]), 1.9) == float(np.float32(0.1))
        with pytest.raises(TypeError, match="no signature"):
            compiled(np.ones(2), 1)


def halved(a, k):
    return a[k] / 2


def test_globals_are_followed(interpreted, monkeypatch):
    compiled = ca.njit(lambda x: x * SCALE)
    assert compiled(1) == 2
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert compiled(1) == 3


def test_random_numbers_do_not_depend_on_where_they_are_drawn():
    @ca.njit
    def draws(n):
        np.random.seed(5)
        out = np.empty((n, 3))
        for i in range(n):
            out[i] = np.random.rand(), np.random.normal(2, 3), random.randint(1, 6)
        return out

    with sharing_everything():
        out = draws(40_000)
    np.testing.assert_allclose([out.mean(0), out.std(0)], [[0.5, 2, 3.5], [12**-0.5, 3, (35 / 12) ** 0.5]], rtol=0.03)
    with ca.config(device="numpy"):
        assert_same(draws(5), out[:5])


def test_further_distributions(interpreted):
    @ca.njit
    def means(n):
        np.random.seed(1)
        total, r = np.zeros(5), np.random
        for _ in range(n):
            total += np.array([r.weibull(2), r.pareto(5), r.rayleigh(2), abs(r.laplace(1, 2) - 1), r.geometric(0.3)])
        return total / n

    np.testing.assert_allclose(means(1000), [math.gamma(1.5), 0.25, (2 * math.pi) ** 0.5, 2, 1 / 0.3], rtol=0.1)


def test_functions_of_the_c_library_are_accurate():
    def values(x, out):
        for i, v in enumerate(x):
            out[i, :6] = math.erf(v), math.erfc(v), math.tanh(v), math.atan2(v, -v), math.hypot(v, v), math.lgamma(v)
            out[i, 6:] = math.tan(v), math.sinh(v), math.expm1(v), math.cbrt(v), math.asinh(v), math.gamma(v)

    for dtype in (np.float32, np.float64):
        x = np.array([-3.5, -1e-9, 0.3, 4.7, 8.5], dtype)
        values(x, expected := np.empty((5, 12)))
        ca.njit(values)(x, got := np.empty((5, 12), dtype))
        np.testing.assert_allclose(got, expected, rtol=16 * np.finfo(dtype).eps)


def test_the_report_tells_what_became_of_each_loop():
    @ca.njit
    def three(a):
        total = 0.0
        for i in range(len(a)):
            total += a[i]
        for i in range(1, len(a)):
            a[i] += a[i - 1]
        return total

    with sharing_everything():
        assert three(np.ones(5000)) == 5000
    first = three.py_func.__code__.co_firstlineno
    assert f"line {first + 3}: for i in range(len(a)):\n    parallel: a reduction into `total`" in three.report()
    assert "serial: iterations may touch the same elements of `a`" in three.report()


def test_ctrl_c_stops_a_loop_that_never_ends():
    @ca.njit
    def endless(a, step):
        for i in range(len(a)):
            while a[i] < 3:
                a[i] += step

    with sharing_everything():
        endless(a := np.zeros(40), 1.0)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            endless(np.zeros(40), 0.0)
        endless(b := np.zeros(40), 1.0)
    assert a.tolist() == b.tolist() == [3] * 40


def test_serial_work_leaves_a_gpu_for_the_cpu(portable_gpu, real_backend, monkeypatch):
    if not real_backend.device.traits.is_cpu:
        pytest.skip("needs a CPU device")
    monkeypatch.setattr("clarray._loops.regions.cpu_beside", lambda _: real_backend)
    a, compiled = ca.asarray(np.zeros(50_000, int)), ca.njit(shifted)
    compiled(a, a, 1)
    assert np.asarray(a)[-1] == 49_999 and "too little of the work is parallel" in compiled.report()


def test_arrays_beyond_the_budget_go_through_in_bands_or_are_refused():
    def smoothed(a):
        out, total = np.zeros_like(a), 0.0
        for i in range(1, len(a) - 1):
            out[i] = a[i - 1] + a[i + 1]
            total += a[i, 0]
        a[0] = total
        return out

    def scattered(a):
        for i in range(len(a)):
            a[i * i % len(a), 0] += 1

    with sharing_everything(), ca.config(memory_limit="256KiB"):
        check(smoothed, lambda rng, n: (rng.random((n, 40)),), size=1000, wrap=ca.asarray)
        with pytest.raises(MemoryError, match="loops of scattered need"):
            ca.njit(scattered)(ca.asarray(np.zeros((1000, 40))))


def test_the_rules_of_python_and_numpy_can_take_the_place_of_numbas(interpreted):
    def scaled(a, n):
        total = 0
        for i in range(n):
            total += a[i] * 0.5
        return total, a * 2.0, n // 2

    total, doubled, half = CompiledFunction(scaled, Options(), NUMPY).inner_call(np.ones(3, "float32"), 3)
    assert (type(total), doubled.dtype, type(half)) == (np.float32, np.float32, int)
    assert (total, doubled.tolist(), half) == (1.5, [2, 2, 2], 1)


def test_print_and_names_that_only_a_later_turn_reads(interpreted, capsys):
    @ca.njit
    def gaps(a):
        for k, x in enumerate(a):
            if k > 0:
                print("gap", x - last)  # noqa: F821
            last = x
        else:
            return last

    assert gaps([1, 4, 9]) == 9 and capsys.readouterr().out == "gap 3\ngap 5\n"


def test_a_loop_that_stays_in_python_says_so(interpreted, monkeypatch):
    monkeypatch.setattr("clarray._loops.functions._MANY_TURNS", 3)

    @ca.njit
    def spectra(a, out):
        for i in range(len(a)):
            out.append(np.abs(np.fft.fft(a[i])).max())

    with pytest.warns(UserWarning, match="runs slowly, in Python"):
        spectra(np.ones((4, 2)), out := [0.0])
    assert list(map(float, out)) == [0, 2, 2, 2, 2] and "in Python: " in spectra.report()


def test_floats_that_no_integer_holds_become_the_lowest():
    x = np.array([np.inf, -np.inf, np.nan, 3e9, -3e9, -1.5, 2**31 - 0.5])
    narrow, wide = ca.njit(lambda x: (x.astype(np.int32), x.astype(np.int64)))(x)
    assert narrow.tolist() == [-(2**31)] * 5 + [-1, 2**31 - 1]
    assert wide.tolist() == [-(2**63)] * 3 + [3 * 10**9, -3 * 10**9, -1, 2**31 - 1]
