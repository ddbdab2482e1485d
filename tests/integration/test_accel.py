"""A script gives the same results, output, warnings and errors under accel. Every region that can go is sent."""

import ast
import math
import sys
from collections import Counter

import accel_support
import numpy as np
import pytest
from accel_support import check
from support import ROOT

from benchmarks.programs import PROGRAMS
from clarray.accel import costs, last_run, offloading, probes, sites
from clarray.accel.regions import device, functions, models, recipes, runs
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import selection


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    monkeypatch.setattr(sites.settings, "is_forced", True)
    monkeypatch.setattr(sites.settings, "is_on", True)
    monkeypatch.setattr(offloading, "_are_others_running", lambda: False)  # pytest's, or an earlier test's


# Each of these is one region from its first line to its last.
WHOLE = {
    "scalars": "s = (a * 2).sum(); n = (a > 0.5).sum(); t = np.allclose(a + 0, a); z = 1j * s; f = float(s) + a.max()",
    "orders": "c = a.T * 2; d = np.exp(a.T)[::2]; e = (a.T + 1).copy(); f = np.zeros_like(c); g = c.astype('f4')",
    "axes": "c = (a[:, None] * b).transpose(2, 0, 1) + 1; d = c.sum(axis=1); e = np.concatenate([c, c]); f = c.ravel()",
    "views": "c = a + 1; d = c[2:, ::-2]; e = c.T; d += 1; f = c.reshape(-1); g = e.reshape(-1); h = np.asarray(c)",
    "writes": "a += 1; w = a[3]; w *= b[0]; a[a > 2] = 0; b[[1, 1, 2], 3] += v[:3]; a[1:] = a[:-1]; v[2] = a.sum()",
    "out": "np.multiply(a, b, a); c = np.add(a, 1, out=b); np.fill_diagonal(a, 3); v.fill(2)",
    "complex": "z = a + 1j * b; r = z.real; r += 1; i = z.imag * 2; c = abs(z); d = np.fft.ifft(np.fft.fft(z)).real",
    "integers": "k = (a * 100).astype(np.int8); w = k * k * 77; q = k // 7; u = k.astype('u1') - 9; m = k % (k + 1)",
    "linalg": "x = np.linalg.solve(a + b, v); s = np.linalg.slogdet(b); s.sign; i = np.linalg.inv(b.astype('f4'))",
    "eigenvectors": "c = a @ a.T; w, u = np.linalg.eigh(c); p = u * w; t = np.linalg.svd(p)[0]",
    "einsum": "c = np.einsum('ij,kj->ik', a, b); d = np.einsum('ii->i', c); d += 1; e = np.add.outer(v, v)",
    "ties": "k = np.round(np.tile(a, 9) * 3).ravel(); i = np.argsort(k); j = np.argsort(k, kind='stable')",
    "lists": "c = [a * k for k in range(3)]; d = {'s': c[1].sum()}; e = c; e.append((a.min(), 1)); t = sum(c[:2])",
    "printing": "c = a * 2; print('%.3f' % c.sum(), f'{c[0, 0]:.3f}', c[0, :2].round(2), c.shape, sep='|'); c += 1",
    "selections": "c = a[a > 0.5]; n = len(c); i, j = np.nonzero(a > 2); d = a[1:, [0, 2]]; e = b[None, 1, v > 0.5]",
    "splits": "n = np.bincount((v * 3).astype(int)); c = np.split(a + 1, n.cumsum()[:-1]); d = np.hsplit(b, n[:1])",
    "missing_values": "a[0, 0] = np.nan; c = np.nanmean(a); d = a[~np.isnan(a)] * 2",
}


@pytest.mark.parametrize("name", WHOLE)
def test_whole_regions(interpreted, name):
    lines = WHOLE[name].split("; ")
    outcome = check("\n".join(lines))
    assert outcome.error is None
    assert outcome.regions[-1] == (1, len(lines)), outcome.reasons


SCRIPTS = {
    "functions": """
        import functools
        total = 0
        def scaled(x, /, k=2, *rest, shift=0.5, **named):
            global total
            def inner(y):
                return y * k + shift
            total += x.sum()
            return inner(x), len(rest) + len(named)
        c, n = scaled(a, 3, 4, shift=1, other=2)
        d = functools.partial(scaled, k=5)(b)[0]
        e = (lambda x: x @ x)(a)
    """,
    "objects": """
        class Grid:
            rate = 0.1
            def __init__(self, u):
                self.u, self.history, self.steps = u, [], 0
            @property
            def mean(self):
                return self.u.mean()
            def step(self):
                self.u = self.u - self.rate * self.u
                self.steps += 1
                self.history.append(self.mean)
        grid = Grid(a)
        history = grid.history
        for _ in range(7):
            grid.step()
        assert history is grid.history
    """,
    "closures": """
        def outer():
            x = a * 1
            def double():
                nonlocal x
                x = x * 2
            def read():
                return x + 1
            print(len(rng.random(2)))
            for _ in range(3):
                x = x + 1
                double()
                y = read()
            return y, read
        c, read = outer()
        d = read()
    """,
    "loops_with_foreign_calls": """
        def work(u):
            kept = []
            for step, t in enumerate(np.linspace(0, 1, 30)):
                u = u * 0.9 + t
                if step % 7 == 3:
                    kept.append(rng.random() + u.sum())
                    continue
                if step == 26:
                    break
                u += 1
            return u, kept, step, t
        c = work(a)
        while a.sum() > 1:
            a *= 0.7
            if 5 < a.sum() < 9:
                print(rng.integers(9))
        for row in b:
            row /= row.sum()
        else:
            print("ended")
    """,
    "returns": """
        def search(u):
            rng.random()
            try:
                for k in range(50):
                    u = u / 2
                    if u.max() < 0.01:
                        return k
            finally:
                print(u.max().round(5))
        def nothing(u):
            rng.random()
            u += 1
            if u.any():
                return
            u += 1
        k, none = search(a), nothing(b)
    """,
    "generators": """
        def halves(u):
            for _ in range(3):
                u = u / 2
                sent = yield u * 2
                u += sent or 0
        items = iter(halves(a))
        c = a + next(items)
        d = [each + 1 for each in items]
        pairs = zip(a + 1, b)
        e = next(pairs)[0] * 2
    """,
    "exception_half_way": """
        def step(u, k):
            u += 1
            print(k)
            return u[k * 4] * 2
        for k in range(9):
            c = step(a, k)
    """,
    "singular": "a[3] = 0\nb += 1\nc = np.linalg.inv(a + 0)",
    "divide": "a[0, 0] = 0\nc = np.where(a > 0, b / a, 0)\nd = b * 2",
    "hidden_overflow": "c = 1 / np.exp(a * 1000)\nd = np.tanh(b * 1e308 * 9)\ne = (np.log(a - 0.5) > 0).sum()",
    "overwritten_overflow": "b *= 2\na[2:4] *= 1e308 / a[2:4]\na[:] = 0\nc = (b * 1e300).astype('f4').min()",
    "integers": "k = (a * 3).astype(int)\nq = 5 // k\nw = (b * 1e30).astype(int)\ns = (k + 2**62).max() * 4",
    "overflow_beside_a_write": "a[1:, 1:] = b[1:, 1:] * 1e308\na[0] = 1\na[:, 1:] = 0",
    "empty": "c = (a * 2)[a > 2].mean()\nd = (a + 1j).astype(float)",
    "errstate": """
        with np.errstate(all="ignore"):
            c = np.log(a - 0.5)
        with np.errstate(under="warn"):
            d = a * 1e-300 * 1e-300
        with np.errstate(invalid="raise"):
            b += 1
            e = np.sqrt(a - 0.5)
    """,
    "subclasses": """
        class Tagged(np.ndarray):
            def __array_finalize__(self, parent):
                print("finalize")
        c = a * 2
        m = np.ma.masked_greater(a, 0.5) * c
        s, t = m.sum(), a.view(Tagged) + c
        e = np.array(["x", "y"]) == "x"
        big = a.astype(">f8") + 1
    """,
    "shared_memory": """
        other = np.frombuffer(memoryview(a), float)
        windows = np.lib.stride_tricks.sliding_window_view(v, 3)
        bits = b.view(np.int64)
        a += 1
        c = other * 2
        v *= 2
        d = windows.sum(axis=1)
        b[:] = 1
        e = bits + 1
    """,
    "writes_by_position": "c = a * 1\nnp.clip(c, 0.2, 0.4, b)\nnp.cumsum(c, 0, None, a)\nnp.nan_to_num(v, False)",
    "views_of_dicts": """
        c = a * 2
        d, e = {"x": c, "y": 1}, {"y": 1, "x": 2}
        print("%s" % d.keys(), d.keys() == e.keys())
        c += 1
        first, second = [1], [2]
        max(first, second).append(3)
    """,
    "dict_that_a_loop_goes_through": """
        fields = {"old": 0, "a": a, "b": b, "v": v}
        del fields["old"]
        for name in fields:
            fields[name] = fields[name] * 2
    """,
    "dict_of_attributes": """
        import types
        state = types.SimpleNamespace(u=a)
        fields = vars(state)
        c = a + 1
        fields["u"] = c
        d = state.u * 2
    """,
    "no_dimensions": "c = np.asarray((a * 2).sum())\nd = np.flip(c)\nc += 1",
    "overlapping_vectors": "c = a.ravel() * 2\nc[::2] = c[:72]\nc[::-1] = c",
    "overflow_under_updates": "b[2:4] *= 1e308\nb[1:5] += 1\nnp.divide(1, b[1:6], out=b[1:6])",
    "slices_without_numbers": "a[0] = np.nan\nwith np.errstate(all='ignore'):\n    c = np.nanmax(a * 2, axis=1)",
    "strict_cast": "k = (a * 9).astype(int)\nnp.multiply(k, 2, out=b, casting='no')",
    "lists_that_do_not_fit": """
        k = (a * 9).astype("u1")
        try:
            k += 1
            k[0] = [300] * 12
        except OverflowError:
            c = k + np.array([300] * 12, "u1")
    """,
    "one_tuple": "c = (a * 2, a.sum())\nd = c\nrng.random()\nprint(c is d)",
    "read_only": "a.flags.writeable = False\nb += 1\na += b",
    "bad_cast": "k = (a * 9).astype(int)\nk += 1\nk += 0.5",
    "resize": "c = v * 2\nv += c\nv.resize(20)\nc.resize(3)",
    "given_operands": "c = rng.random((3, 12)) @ a\nd = np.linalg.solve(b, rng.random(12))\ne = rng.random((2, 5)) @ a",
    "callbacks": """
        import scipy.optimize, timeit
        def misfit(x):
            return ((b @ x - v) ** 2).sum()
        best = scipy.optimize.minimize_scalar(lambda t: misfit(t * v), bounds=(0, 1), method="bounded").x.round(4)
        timeit.timeit(lambda: misfit(v), number=2)
    """,
    "readers_of_code": """
        import cloudpickle, inspect, numba, types
        def square(x):
            "Text."
            y = x * x
            return y + 1
        source, names = inspect.getsource(square), list(inspect.signature(square).parameters)
        c = square(a)
        d = cloudpickle.loads(cloudpickle.dumps(square))(a)
        def twice(x):
            return 2 * x
        e, code, text = numba.njit(twice)(3.0), twice.__code__.co_code.hex(), square.__doc__
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_scripts(interpreted, name):
    if "numba" in SCRIPTS[name]:
        pytest.importorskip("numba")
    outcome = check(SCRIPTS[name])
    failing = ("exception_half_way", "singular", "errstate", "read_only", "bad_cast", "strict_cast", "given_operands")
    failing += ("lists_that_do_not_fit",)
    if name != "resize" or sys.version_info < (3, 14):  # from then on NumPy may refuse a global, under plain Python too
        assert (outcome.error is not None) == (name in failing)
    if name in ("functions", "objects", "closures", "loops_with_foreign_calls", "returns", "given_operands"):
        assert [each for each in outcome.regions if each[0] > 0], outcome.reasons


@pytest.mark.thorough
def test_numbas_functions_go_through_njit():
    pytest.importorskip("numba")
    outcome = check("""
        import numba
        @numba.njit
        def scan(x, y):
            out = np.empty_like(x)
            for i in range(len(x)):
                out[i] = y[i] = y[i - 1] + x[i]
            return out if x[0] > 0 else y
        @numba.njit
        def shifted(x):
            return x[0] + shift
        shift = 1
        first = scan(v, b[0]), shifted(v)
        shift = 2
        c = scan(v, b[1]) * 2
        d = scan(-v, v)
        e = shifted(v + 1)
    """)
    assert 14 in dict(outcome.regions) and "outside variable shift" in outcome.reasons[16], outcome.reasons


def test_a_loop_with_a_helper_and_prints_is_one_region_on_the_device():
    outcome = check("""
        def laplacian(u):
            return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        for step in range(8):
            a[1:-1, 1:-1] += 0.1 * laplacian(a)
            if step % 4 == 0:
                print(step, f"{a.sum():.6f}")
    """)
    assert outcome.regions[-1] == (3, 6)


def test_real_arithmetic_has_numpys_bits():
    text = "c = (a * b + a) / b - a / 3 + np.sqrt(a) + 0.1 * b**2"
    expected, got = (accel_support.run(text, each) for each in (False, True))
    assert got.regions[-1] == (1, 1) and np.array_equal(got.variables["c"], expected.variables["c"])


def test_a_loop_repeats_neither_its_models_nor_its_checks(interpreted, monkeypatch):
    calls = Counter()
    for owner, name in (models, "predict"), (device.Device, "require_finite"):
        plain = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, name=name, plain=plain: calls.update([name]) or plain(*args))
    monkeypatch.setattr(recipes, "_known", {})
    check("for k in range(50):\n    a[1:-1] += 0.1 * k * (a[2:] - a[:-2])\n    a[4:6] *= 0.5")
    assert 0 < calls["predict"] < 10 and 0 < calls["require_finite"] < 5


def test_nans_in_the_input_end_a_long_loop_early(interpreted, monkeypatch):
    done, close = [], runs.Run.close
    monkeypatch.setattr(runs.Run, "close", lambda run: done.append(run.arrays.operations) or close(run))
    check("a[0, 0] = np.nan\nfor k in range(60):\n    c = np.exp(-k * a)")
    assert 10 < max(done) < 60


def test_the_devices_infinities_bring_numpys_warnings():
    assert len(check("c = 1 / np.exp(a * 1000)").warnings) == 1


@pytest.mark.thorough
def test_functions_agree_with_numpy_in_type_and_order(interpreted):
    """Each with a matrix in either order, and a vector, wherever NumPy takes that."""
    paths = [each.path for each in functions._BY_ID.values() if not each.name.startswith("empty")]
    lines = [f"np.{path}({operands})" for path in paths for operands in ("a", "a.T", "v", "a.T, b.T", "k, k")]
    lines += [f"{operand}.{name}()" for name in functions.METHODS for operand in ("a.T", "k")]
    prelude = f"{accel_support.PRELUDE}k = np.array([2, 1, 1, 3, 1, 1, 2])\n"
    suitable = [line for line in lines if accel_support.run(f"c = {line}", False, prelude).error is None]
    regions = sum(any(last == 1 for _, last in check(f"c = {line}", prelude).regions) for line in suitable)
    assert regions > len(suitable) / 2


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_program_is_one_region(interpreted, name):
    source = (ROOT / "benchmarks" / "programs.py").read_text(encoding="utf-8")
    prelude = f"{source}\nrun = PROGRAMS[{name!r}][0](np, {max(PROGRAMS[name][1] // 10, 16 + 900 * (name == 'pca'))})\n"
    expected, got = (accel_support.run("result = run()", each, prelude) for each in (False, True))
    assert got.regions[-1] == (1, 1), got.reasons[1]
    results = [each if isinstance(each, tuple) else [each] for each in (got[0]["result"], expected[0]["result"])]
    for one, other in zip(*results, strict=True):
        assert (type(one), one.dtype, one.strides) == (type(other), other.dtype, other.strides)
        assert np.linalg.norm(one - other) <= 100 * PROGRAMS[name][3] * np.linalg.norm(other)


@pytest.fixture
def by_cost(monkeypatch):
    """The cost model decides, with the rates of an ideal device that is open already."""
    monkeypatch.setattr(sites.settings, "is_forced", False)
    monkeypatch.setattr(probes, "rates_for", lambda *_: costs.Rates())
    monkeypatch.setattr(offloading._Device, "rates", costs.Rates())
    monkeypatch.setattr(offloading._Device, "is_open", True)
    monkeypatch.setattr(sys, "gettrace", lambda: None)  # coverage's
    monkeypatch.setattr(offloading, "_LOOKING_SECONDS", math.inf)
    monkeypatch.setattr(sites.ledger, "balance", 1e3)


def test_work_must_pay_for_its_transfers(by_cost):
    outcome = check("""
        c = a @ b
        x = rng.random(300_000)
        y = x[:5000] + 1
        rng.random()
        z = (np.sin(x) * np.sin(x + 1) + np.sin(x + 2)).sum()
    """)
    assert outcome.regions == [(5, 5)]
    assert "small" in outcome.reasons[1] and "no faster" in outcome.reasons[3] and "random" in outcome.reasons[2]


def test_a_small_gain_does_not_start_the_device(by_cost, monkeypatch):
    monkeypatch.setattr(offloading._Device, "is_open", False)
    monkeypatch.setattr(sites.ledger, "balance", 0.0)
    monkeypatch.setattr(offloading, "_ESTIMATES_MARGIN", math.inf)
    outcome = check("x = rng.random(600_000)\ny = np.sin(x)\nz = np.cos(y).sum()")
    assert not outcome.regions and "too little to pay for starting" in outcome.reasons[2]
    assert outcome.reasons[3].startswith("with line 5 it would save")  # the first look has covered this line


@pytest.mark.parametrize("earlier", ["no device", "a fast one", "a slow one", "a slow one long ago"])
def test_earlier_runs_decide_whether_the_device_starts(by_cost, interpreted, monkeypatch, tmp_path, earlier):
    monkeypatch.setenv("CLARRAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(offloading._Device, "is_open", False)
    monkeypatch.setattr(offloading._Device, "startup_seconds", None)
    monkeypatch.setattr(sites.ledger, "balance", 2.0)
    started = []
    monkeypatch.setattr(offloading, "_attempt", lambda *args: started.append(args))
    if earlier != "no device":
        (tmp_path / "kernels").mkdir()
        rates = costs.Rates()
        rates.device["functions"] = 1.0 if "slow" in earlier else 0.0
        rates.measured["functions"] = 0 if "long ago" in earlier else math.inf
        last_run.keep(rates)
    check("x = rng.random(600_000)\nz = np.sin(x).sum()")
    assert bool(started) == (earlier in ("a fast one", "a slow one long ago"))


@pytest.mark.parametrize(
    ("script", "is_rehearsed"),
    [
        ("x = rng.random((300, 300))\nfor k in range(9):\n    x[1:] += np.sin(x[:-1])", False),
        ("x = rng.random((300, 300))\nfor k in range(10**6):\n    x[1:] += 1\n    if k == 9: break", True),
        ("x = rng.random(5000)\nfor i in range(1, 5000):\n    x[i] += x[i - 1]", True),
        ("def f(x):\n    return x[:, None] - x[:3]\nx = rng.random(3000)\nf(x)", True),
        ("class C: pass\nc = C()\nc.u = [np.ones(600_000)]\nc.u[0].sum()", True),
    ],
    ids=["brief", "many iterations", "elements", "pairs", "a large array in an object"],
)
def test_only_what_may_take_long_is_rehearsed(by_cost, monkeypatch, script, is_rehearsed):
    def finished(self, value=None):  # with a steady clock
        self.least_seconds = 1e-4
        return value

    plans = []
    monkeypatch.setattr(offloading._Device, "is_open", False)
    monkeypatch.setattr(offloading, "_Plan", plans.append)
    monkeypatch.setattr(offloading, "_SHORTEST_PAUSE", 0)
    monkeypatch.setattr(sites.Site, "finished", finished)
    check(script)
    assert bool(plans) == is_rehearsed


LONG_LOOP = "x = rng.random(600_000)\nfor k in range({}):\n    y = np.sin(x)\n    {}"


@pytest.mark.parametrize(
    ("script", "has_gpu", "starts"),
    [
        (LONG_LOOP.format(10**4, "1 / (2 - k)"), False, True),
        (LONG_LOOP.format(10**4, "if y.max() < 1: break"), True, False),
        (LONG_LOOP.format(350, "1 / (2 - k)"), True, True),
        (LONG_LOOP.format(350, "1 / (2 - k)"), False, False),
        (LONG_LOOP.format(10**4, "1 / (2 - k)").replace("\nfor", "\nx[::50] = np.nan\nrng.random()\nfor"), True, False),
    ],
    ids=["a large gain", "a loop that may end early", "a fair gain on a GPU", "a fair gain on a CPU", "data with gaps"],
)
def test_only_a_likely_gain_starts_the_device(by_cost, monkeypatch, tmp_path, script, has_gpu, starts):
    """Each loop ends within three iterations, which no rehearsal can know."""
    monkeypatch.setenv("CLARRAY_CACHE_DIR", str(tmp_path))
    (tmp_path / "kernels").mkdir()
    last_run.keep_kind(has_gpu)
    for name, value in ("is_open", False), ("is_gpu", False), ("startup_seconds", None):
        monkeypatch.setattr(offloading._Device, name, value)
    monkeypatch.setattr(sites.ledger, "balance", 0.0)
    monkeypatch.setattr(sites.Site, "finished", lambda self, value=None: value)  # so that no clock decides
    started = []
    monkeypatch.setattr(offloading, "_attempt", lambda *args: started.append(args))
    check(script)
    assert bool(started) == starts


def test_large_results_come_straight_into_their_arrays(monkeypatch):
    fetched, fetch = [], device.Device.fetch
    monkeypatch.setattr(device.Device, "fetch", lambda self, array: fetched.append(array.size) or fetch(self, array))
    assert check("x = rng.random((400, 400))\nc = x.T * 2").regions[-1] == (2, 2)
    assert 400 * 400 not in fetched or selection.current_backend() is INTERPRETER


def test_a_tracer_sees_every_line(by_cost, monkeypatch):
    monkeypatch.setattr(sys, "gettrace", lambda: print)
    assert not check("x = rng.random(300_000)\nz = np.sin(x).sum()").regions


def test_small_arrays_stay_in_numpy_whatever_the_clock_says(by_cost, monkeypatch):
    monkeypatch.setattr(sites.Site, "host_scale", 1e6)
    assert not check("for _ in range(9):\n    v += 1\n    v *= np.linalg.norm(v) ** -1").regions


def test_quick_code_loses_its_sites(by_cost, monkeypatch):
    monkeypatch.setattr(sites, "_QUICK_SECONDS", math.inf)
    known = len(sites.every_site)
    check("def f(x):\n    return x + 1\nfor i in range(5000):\n    v = f(v)")
    runs = Counter({type(each.node): each.on_host.runs for each in sites.every_site[known:]})
    assert 0 < runs[ast.Return] < 50 and 0 < runs[ast.Assign] < 50


@pytest.mark.parametrize("dtype", ["complex128", pytest.param("complex64", marks=pytest.mark.thorough)])
def test_complex_arithmetic_has_numpys_bits(dtype):
    text = f"c, w = (a + 1j * b).astype('{dtype}'), (b - 1j * a).astype('{dtype}'); "
    text += "z = ((c**2 + w) * c * (0.3 + 0.7j)) ** 2.0 / w; z *= np.power(z, 2) ** 3; size = abs(np.square(w) + c)"
    expected, got = (accel_support.run(text, each) for each in (False, True))
    assert got.regions == [(1, 1)]
    for name in ("z", "size"):
        np.testing.assert_array_equal(got.variables[name], expected.variables[name], strict=True)
