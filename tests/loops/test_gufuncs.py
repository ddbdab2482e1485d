"""`guvectorize`, `stencil`, and what `vectorize` has from the loop compiler."""

import functools
import pickle
import signal
import threading
import warnings

import numpy as np
import pytest
from loop_support import assert_same, interpreting, sharing_everything
from scalar_functions import collatz, plain
from support import output_of

import clarray as ca
from clarray._vectorize import methods
from clarray.types import float64, void

RNG = np.random.default_rng(0)
SQUARES = np.arange(256) ** 2 / 2
LARGE = np.arange(5000, dtype="i2")[::-1]


@pytest.fixture(params=["cpu", "gpu"])
def mapped(request):
    with interpreting(request.param):
        yield


def matvec(a, x, out):
    for i in range(a.shape[0]):
        out[i] = 0
        for j in range(a.shape[1]):
            out[i] += a[i, j] * x[j]


def extremes(x, shift, low, high):
    low[0], high[0] = x.min() + shift, x.max() + shift


def running(x, out):
    total = 0
    for k in range(len(x)):
        total += x[len(x) - 1 - k]
        out[k] = total


MATVEC = ca.guvectorize([void(float64[:, :], float64[:], float64[:])], "(m,n),(n)->(m)")(matvec)
EXTREMES = ca.guvectorize(["(i4[:], i4, i4[:], i4[:])", "(f8[:], f8, f8[:], f8[:])"], "(n),()->(),()")(extremes)
RUNNING = ca.guvectorize("(n)->(n)")(running)


@pytest.mark.parametrize("stacks", [((), ()), ((3,), ()), ((2, 3), (2, 3)), ((2, 1), (3,)), ((0,), (1,))])
def test_stacks_broadcast(mapped, stacks):
    a, x = RNG.random((*stacks[0], 4, 5)), RNG.integers(0, 9, (*stacks[1], 5))
    assert_same(MATVEC(a, x), np.einsum("...ij,...j->...i", a, x))
    assert type(MATVEC(a, x)) is np.ndarray and type(MATVEC(a, ca.asarray(x))) is ca.Array


def test_numbers_several_outputs_and_axes(mapped):
    x = RNG.integers(0, 99, (3, 4, 5), "i2")
    assert_same(EXTREMES(x, 2), (x.min(-1).astype("i4") + 2, x.max(-1).astype("i4") + 2))
    assert_same(EXTREMES(x, np.arange(4.0))[1], x.max(-1) + np.arange(4.0))
    assert_same(EXTREMES(x, 0.5, axis=1)[0], x.min(1) + 0.5)
    assert_same(EXTREMES(x, 0.5, axes=[0, ()])[0], x.min(0) + 0.5)
    assert EXTREMES([3.0, 1.0], 1) == (2, 4) and type(EXTREMES([3.0, 1.0], 1)[0]) is np.float64
    low, high = np.zeros((3, 4), "f4"), ca.zeros((4, 3)).T
    got = EXTREMES(x, 0.5, out=(low, high))
    assert got[0] is low and got[1] is high
    assert_same(got, (x.min(-1).astype("f4") + 0.5, x.max(-1) + 0.5))
    assert_same(MATVEC(x, x[:, 0, 0], axes=[(2, 0), 0, 0]), np.einsum("jbi,j->ib", x, x[:, 0, 0] * 1.0))
    total = ca.guvectorize("(f8[:], f8[:])", "(n)->()")(lambda x, out: out.fill(x.sum()))
    assert_same(total(x, axis=1, keepdims=True), x.sum(1, keepdims=True) * 1.0)


def test_outputs_that_are_inputs_and_inputs_that_are_written(mapped):
    x = RNG.integers(0, 9, (3, 4))
    expected = x[:, ::-1].cumsum(1)
    assert RUNNING(x, x) is x
    assert_same(x, expected)

    @ca.guvectorize(["(f8[:], f8[:])"], "(n),(n)->", writable_args=(1,))
    def add_to(x, total):
        total += x

    add_to(x, total := np.zeros(4, "f4"))
    assert_same(total, x.sum(0).astype("f4"))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: MATVEC(np.eye(3), np.ones(4)), ValueError, "core dimension n"),
        (lambda: MATVEC(np.ones(3), np.ones(3)), ValueError, "enough dimensions"),
        (lambda: MATVEC(np.ones((2, 3, 3)), np.ones((4, 3))), ValueError, "broadcast"),
        (lambda: MATVEC(np.ones((2, 3, 3)), np.ones(3), np.ones(3)), ValueError, "an output is a stack"),
        (lambda: MATVEC(np.eye(3) * 1j, np.ones(3)), TypeError, "no signature"),
        (lambda: MATVEC(np.eye(3), np.ones(3), axis=0), TypeError, "single shared"),
        (lambda: RUNNING(np.ones(3)), TypeError, "outputs must be passed"),
        (lambda: ca.guvectorize("n->n"), ValueError, "cannot read the layout"),
        (lambda: ca.guvectorize("(f8[:], f8)", "(n)->()")(running), TypeError, "does not match"),
        (lambda: ca.guvectorize("(n)->()")(lambda x, y: x[9])(np.ones(3), np.ones(())), IndexError, "line"),
        (lambda: ca.stencil(lambda a, k: a[k])(np.ones(3), 1), TypeError, "neighborhood"),
        (lambda: ca.stencil(lambda a: a[1])(np.eye(3)), TypeError, "over 2 axes"),
        (lambda: ca.stencil(lambda a: a.fill(0) or a[0])(np.ones(3)), TypeError, "cannot assign"),
        (lambda: ca.stencil(lambda a, b: a[0] + b[0])(np.ones(3), np.ones(2)), ValueError, "shorter"),
        (lambda: ca.stencil(lambda a: a[3], neighborhood=[(0, 1)])(np.ones(5)), IndexError, "out of bounds"),
        (lambda: ca.stencil(lambda a: a[0], standard_indexing="b"), ValueError, "no argument"),
        (lambda: ca.stencil(lambda a, b: (a if a[0] else b)[1])(np.ones(3), np.ones(3)), TypeError, "a choice between"),
        (lambda: ca.stencil(lambda a: a[1:-2:-1].sum())(np.ones(5)), TypeError, "must go forwards"),
        (lambda: ca.stencil(lambda a: a[1], cval=np.nan)(np.arange(3)), TypeError, "cval is not finite"),
        (lambda: ca.stencil(lambda a, *, k=2: a[1] * k), TypeError, "keyword-only"),
        (lambda: RUNNING(np.ones(3), np.broadcast_to(0.0, 3)), ValueError, "output array is read-only"),
        (lambda: ca.vectorize(min, identity=np.inf).reduce([3, 1]), OverflowError, "cannot start from inf"),
        (lambda: ca.stencil("wrap"), ValueError, "mode"),
        (lambda: ca.get_thread_id, AttributeError, "reduction"),
    ],
)
def test_bad_input(interpreted, call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_an_operation_with_kernels_of_its_own(interpreted):
    @ca.guvectorize(["(f8[:, :], f8, f8[:])"], "(n,n),()->()")
    def norm(a, scale, out):
        out[0] = np.linalg.svd(a)[1][0] * scale

    a = RNG.random((3, 4, 4))
    assert_same(norm(a, 2), expected := 2 * np.linalg.norm(a, 2, (1, 2)))
    assert_same(norm(a, 2, out=a[::-1, 0, 0]), expected)


def test_python_numbers_choose_a_signature_as_in_numpy(interpreted):
    scaled = ca.guvectorize(["(f4, f4, f4[:])", "(f8, f8, f8[:])"], "(),()->()")(lambda x, y, out: out.fill(x * y))
    for x in (3.0, np.int16([3]), np.float32([3])):
        assert scaled(x, 0.1).dtype == np.multiply(x, 0.1).dtype


def laplace(a):
    return a[0, 1] + a[0, -1] + a[-1, 0] + a[2, 0] - 4 * a[0, 0]


def laplace_in_numpy(a, border=0.0):
    out = np.full(a.shape, border)
    out[1:-2, 1:-1] = a[1:-2, 2:] + a[1:-2, :-2] + a[:-3, 1:-1] + a[3:, 1:-1] - 4 * a[1:-2, 1:-1]
    return out


def weighted(a, b, weights, scale):
    return (a[-1:2] * weights).sum() * scale + b[0]


LAPLACE = ca.stencil(laplace)


@pytest.mark.parametrize("shape", [(6, 5), (2, 5), (0, 1)])
def test_a_stencil_and_its_border(mapped, shape):
    a = RNG.random(shape)
    assert_same(LAPLACE(a), laplace_in_numpy(a))
    assert_same(ca.stencil(cval=np.nan)(laplace)(ca.asarray(a)), laplace_in_numpy(a, np.nan))
    out = np.ones(shape)
    assert LAPLACE(a, out=out) is out
    assert_same(out, laplace_in_numpy(a, 1.0))


def test_a_stencil_of_several_arguments_and_one_in_place(mapped):
    a, b, weights = RNG.random(7), RNG.random(8), np.array([1, 2, 3])
    got = ca.stencil(weighted, standard_indexing=("weights",))(a, b, weights, scale=2)
    assert_same(got, np.pad(2 * np.correlate(a, weights) + b[1:6], 1))
    expected = a.cumsum()
    assert_same(ca.stencil(lambda a: a[-1] + a[0])(a, out=a), expected)


def test_all_three_inside_njit(mapped):
    doubled = ca.vectorize("i4(f8)")(lambda x: 2 * x)

    @ca.njit
    def program(a, reach):
        for _ in range(ca.get_num_threads() // ca.get_num_threads() + 1):
            a = LAPLACE(a)
        means = ca.stencil(lambda x: x[-reach : reach + 1].mean(), neighborhood=((-reach, reach),))(a[2])
        sums = np.empty_like(a)
        RUNNING(a, sums)
        return means, sums, MATVEC(a, a[1]), doubled(a)

    b = laplace_in_numpy(laplace_in_numpy(a := RNG.random((6, 5))))
    means = np.pad(np.convolve(b[2], np.ones(3) / 3, "valid"), 1)
    assert_same(program(a, 1), (means, b[:, ::-1].cumsum(1), b @ b[1], (2 * b).astype("i4")))


def test_a_vectorized_function_takes_its_outputs_in_njit_too(mapped):
    halved, both = ca.vectorize(lambda x: x / 2), ca.vectorize(lambda x, y: (y, x))

    def swap_and_halve(a, b):
        both(a, b, a, b)
        halved(a[:-1], out=a[1:])
        return halved(b, b)

    for function in (swap_and_halve, ca.njit(swap_and_halve)):
        a, b = np.array([2.0, 4, 6]), np.array([8.0, 10, 12])
        assert function(a, b) is b
        assert (a.tolist(), b.tolist()) == ([8, 4, 5], [1, 2, 3])
        with pytest.raises(TypeError, match="float64"):
            function(np.arange(3), np.arange(3))
    with pytest.raises((TypeError, ValueError), match="out"):
        halved(a, a, b)


def steps_of(kernel):
    return [v.last_way.plan.kernel.outline.steps for known in kernel.compiled.variants.values() for v in known]


def test_they_run_in_parallel_on_the_device(families):
    matvec_here, laplace_here = pickle.loads(pickle.dumps(MATVEC)), ca.stencil(laplace)
    a, x = RNG.random((40, 6, 5)), RNG.random(5)
    with sharing_everything():
        assert_same(matvec_here(ca.asarray(a), x), a @ x)
        assert_same(laplace_here(a[:, 0].copy()), laplace_in_numpy(a[:, 0]))
        assert ca.vectorize(lambda a, b: a + b).reduce(np.arange(99)) == 99 * 49
    assert "parallel: a reduction" in methods.reduce_row.report()
    assert all(steps_of(laplace_here._kernel)) and all(steps_of(*matvec_here._kernels.values()))


def test_pickles_name_public_paths(interpreted):
    add = ca.vectorize(["f4(f4, f4)"], identity=1)(lambda a, b: a + b)
    nth = ca.njit("f8(f8[:], i8)")(lambda a, k: a[k])
    stored = pickle.dumps((add, nth, ca.stencil(cval=7)(lambda a: a[1]), EXTREMES))
    assert b"clarray._" not in stored
    add, nth, shifted, both = pickle.loads(stored)
    assert (add.reduce(np.float32([1, 2])), nth(np.ones(2), 1), both([1.0, 2.0], 1)) == (4, 1, (2, 3))
    assert shifted(np.arange(3)).tolist() == [1, 2, 7]


def test_the_compiler_is_imported_at_first_use():
    code = "import sys, clarray as nb; nb.vectorize(abs), nb.f8[:], nb.guvectorize('(n)->()'), nb.stencil(lambda a: a)"
    assert output_of(f"{code}; print([name for name in sys.modules if 'loops.frontend' in name])") == "[]"


def test_a_small_table_is_part_of_a_map(monkeypatch):
    lookup, pixels = ca.vectorize(lambda k: SQUARES[k] + 1), ca.asarray(np.uint8([0, 3, 255]))
    with ca.profile() as profile:
        got = lookup(pixels)
    assert profile.launches == 0
    assert_same(got, SQUARES[[0, 3, 255]] + 1)
    assert_same(lookup([-1, 2]), SQUARES[[-1, 2]] + 1)
    with pytest.raises(IndexError, match=r"index 256 is out of bounds.*line"):
        lookup([1, 256])
    monkeypatch.setitem(globals(), "SQUARES", SQUARES.copy())
    SQUARES[3] = 9
    assert lookup(pixels)[1] == 10


def test_a_huge_unsigned_index_does_not_count_from_the_end():
    k = np.uint64([3, 2**64 - 1])
    lookup = ca.vectorize(lambda k: SQUARES[k] + (1, 2, 3, 4)[k])
    assert_same(lookup(k[:1]), SQUARES[[3]] + 4)
    with pytest.raises(IndexError, match="out of bounds"):
        lookup(k)
    assert ca.vectorize(lambda k: len(SQUARES[:k]))(k).tolist() == [3, len(SQUARES)]


def test_a_large_table_and_several_results(mapped):
    both, k = ca.vectorize(lambda k, scale: (LARGE[k] * LARGE[k], k * scale)), np.array([[0, 7], [4999, 9999]])
    got = both(k, np.float32([1, 2]), where=k < 5000)
    assert_same(got, (np.array([[4999**2, 4992**2], [0, 0]]), np.array([[0.0, 14], [4999, 0]])))
    with pytest.raises(IndexError, match="9999"):
        both(k, 1)


def test_several_results_and_fast_math():
    x = RNG.random(9)
    split = ca.vectorize(lambda x, y: (x * y + 1, x > y) if y else (0, False), fastmath=True)
    assert_same(split(x, 0.5), (x * 0.5 + 1, x > 0.5))
    assert [each.dtype for each in ca.vectorize(divmod, otypes="fi")(x, 0.5)] == ["f4", "i4"]


def test_the_methods_of_a_ufunc(mapped):
    add, subtract = ca.vectorize(lambda a, b: a + b, identity=0), ca.vectorize(lambda a, b: a - b)
    a = RNG.integers(0, 9, (3, 4, 5))
    assert_same(add.reduce(a, (0, 2), keepdims=True), a.sum((0, 2), keepdims=True))
    assert_same(add.reduce(a.astype("u1") * 20, None, where=a > 3, initial=1), (a * 20)[a > 3].sum() + 1)
    assert_same(add.reduce(a[:0]), a[:0].sum(0))
    for method, more in (("reduce", [1]), ("accumulate", [1]), ("outer", [a[0]]), ("reduceat", [[0, 3, 1], 2])):
        assert_same(getattr(subtract, method)(a, *more), getattr(np.subtract, method)(a, *more))
    ours, numpys = a.copy(), a.copy()
    subtract.at(ours, ([0, 0, 2], 1), a[0, 0]), np.subtract.at(numpys, ([0, 0, 2], 1), a[0, 0])
    assert_same(ours, numpys)
    for array, axis, words in ((a, None, "not reorderable"), (a[:0], 0, "no identity")):
        with pytest.raises(ValueError, match=words):
            subtract.reduce(array, axis)
    for name in ("reduce_row", "reduce_rows", "accumulate_rows", "reduce_stretches", "update_at"):
        report = getattr(methods, name).report()
        assert "in Python" not in report and "line" in report


def test_a_lookup_after_and_or_or(interpreted):
    def looked_up(n):
        if n < 3 and SQUARES[n] > 0:
            return 1
        return 2 if n > 4 or SQUARES[n] > 9 else 3

    assert_same(ca.vectorize(looked_up)(np.arange(7)), plain(looked_up, np.arange(7)))


def test_a_vectorized_function_may_use_the_rest_of_the_compiler(interpreted):
    def mixed(n):
        digits = [n // 10**k % 10 for k in (0, 1)]
        return sum(digits) + (n in (3, 4)) + np.interp(n, SQUARES, SQUARES) + np.arange(n).sum()

    assert_same(ca.vectorize(mixed)(np.arange(15)), plain(mixed, np.arange(15)))
    draws = np.asarray(ca.vectorize(lambda low: low + np.random.random())(np.ones(50)))
    assert len(set(draws)) == 50 and draws.min() >= 1 and draws.max() < 2


def test_methods_and_partial_functions_compile(interpreted):
    class Model:
        rate = 2

        def scaled(self, x):
            return x * self.rate

    scaled, shifted = ca.vectorize((model := Model()).scaled), ca.vectorize(functools.partial(lambda a, b: a - b, 9))
    assert scaled(shifted([1, 2])).tolist() == [16, 14]
    model.rate = 0.5
    assert scaled([1, 2]).tolist() == [0.5, 1]


def test_a_loop_of_a_length_that_jit_is_given():
    @ca.vectorize
    def halved(x, times):
        for _ in range(times):
            x = x / 2
        return x

    jitted = ca.jit(lambda x, times: halved(x, times) + 1)
    assert [jitted(ca.ones(3), times)[0] for times in (2, 3, 2, 9)] == [1 + 0.5**times for times in (2, 3, 2, 9)]


def test_jit_replays_a_loop_that_may_be_long():
    steps, n = ca.vectorize(collatz), np.arange(1, 41)
    jitted = ca.jit(lambda n: steps(n))
    with warnings.catch_warnings(action="error"):
        for shift in range(3):
            assert_same(jitted(ca.asarray(n + shift)), plain(collatz, n + shift))


def escape(c, limit):
    z, count = 0j, 0
    while abs(z) <= 2 and count < limit:
        z, count = z * z + c, count + 1
    return count


def test_a_loop_that_counts_is_a_map_unless_it_may_be_long():
    c, compiled = ca.asarray(np.array([1 + 1j, 0.4, -0.8 + 0.3j])), ca.vectorize(escape)
    for limit, is_lazy in ((100, True), (10**9, False)):
        with ca.profile() as profile:
            got = compiled(c, limit)
        assert (profile.launches == 0) == is_lazy
        assert_same(got, plain(escape, np.asarray(c), np.array(limit)))


def test_ctrl_c_stops_a_vectorized_loop_that_never_ends(families):
    steps, n = ca.vectorize(collatz), np.arange(1, 41)
    with sharing_everything():
        steps(n)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            steps(n - 1)
        assert_same(steps(n), plain(collatz, n))


@pytest.mark.thorough
def test_a_long_vectorized_loop_beyond_the_budget(tiny_budget, monkeypatch):
    monkeypatch.setattr("clarray._loops.regions.cpu_beside", lambda _: None)
    n = np.arange(300_000).reshape(600, 500) % 27 + 1
    assert_same(ca.vectorize(collatz)(n), plain(collatz, np.arange(1, 28))[n - 1])


@pytest.mark.thorough
def test_they_agree_with_numba(interpreted):
    numba, a = pytest.importorskip("numba"), RNG.random((6, 5), "f4")
    options = {"cval": 2.0, "neighborhood": ((-2, 2), (-1, 1))}
    assert_same(ca.stencil(laplace, **options)(a), numba.stencil(laplace, **options)(a))
    given = ["void(f4[:], f4, f4[:], f4[:])", "void(f8[:], f8, f8[:], f8[:])"], "(n),()->(),()"
    ours, theirs = (each.guvectorize(*given)(extremes) for each in (ca, numba))
    for shift in (1.5, np.float64(2), np.arange(5, dtype="i2")):
        assert_same(ours(a, shift, axis=0), theirs(a, shift, axis=0))
    assert_same(ours(np.int16([[1, 2]]), 0.1), theirs(np.int16([[1, 2]]), 0.1))
