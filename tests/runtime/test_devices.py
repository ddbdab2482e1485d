"""Several devices in one process. The second is the machine's own, or else the first again in another context."""

import functools
import itertools
import json
import pickle
import threading
from contextlib import suppress

import numpy as np
import pyopencl as cl
import pytest
from support import TINY, assert_same, output_of, quick, sample

import clarray as ca
from clarray.backends.opencl.multi import shared_run, speeds, team
from clarray.backends.runtime import placements, selection
from clarray.backends.support import interrupts, options


@functools.cache
def second_device():
    if len(found := ca.devices()) > 1:
        return found[1]
    return selection.backend_named(cl.Context([selection.backend_for(0).device.handle])).info


@pytest.fixture(autouse=True)
def device(real_backend, monkeypatch):
    """Always the real one. The others are forgotten, or later tests would run as in a program with several."""
    monkeypatch.setattr(placements, "in_use", set())
    return real_backend.device


@pytest.fixture
def first():
    return ca.devices()[0]


@pytest.fixture
def second():
    return second_device()


def backend(device):
    return selection.backend_named(device)


MAKERS = {
    "array": lambda **on: ca.array([[1.0, 2]], order="F", **on),
    "asarray": lambda **on: ca.asarray(np.ones(3), **on),
    "number": lambda **on: ca.asarray(2.0, **on),
    "zeros": lambda **on: ca.zeros((2, 3), **on).T,
    "nothing": lambda **on: ca.empty(0, **on),
    "full_like": lambda **on: ca.full_like(np.ones(3), 2, **on),
    "arange": lambda **on: ca.arange(3, **on),
    "linspace": lambda **on: ca.linspace(0, 1, 3, retstep=True, **on)[0],
    "logspace": lambda **on: ca.logspace(0, 1, 3, **on),
    "identity": lambda **on: ca.identity(3, **on),
    "tri": lambda **on: ca.tri(3, **on),
    "indices": lambda **on: ca.indices((2, 2), sparse=True, **on)[1],
    "fromfunction": lambda **on: ca.fromfunction(lambda i: i + 1, (3,), **on),
    "fromiter": lambda **on: ca.fromiter(range(3), float, **on),
    "from_dlpack": lambda **on: ca.from_dlpack(np.ones(3), **on),
    "hanning": lambda **on: ca.hanning(4, **on),
    "fftfreq": lambda **on: ca.fft.fftfreq(4, **on),
    "normal": lambda **on: ca.random.default_rng(0).normal(size=3, **on),
    "rand": lambda **on: ca.random.rand(3, **on),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_arrays_are_made_where_they_are_asked_for(make, first, second):
    here, there = make(), make(device=second)
    with ca.config(device=second):
        by_default = make()
    with pytest.raises(ValueError, match="different devices"):
        here + there
    assert (here.device, there.device, (by_default + there).device) == (first, second, second)


def test_a_device_is_named_by_index_kind_name_or_entry(first):
    for choice in (0, first.kind, first.name[2:].upper(), first, pickle.loads(pickle.dumps(first))):
        assert ca.ones(2, device=choice).device == first
    for choice, error in ((99, ValueError), ("abacus", ValueError), (1.5, TypeError), ([0, "cpu"], ValueError)):
        with pytest.raises(error, match="device"):
            ca.ones(2, device=choice)


def test_new_arrays_follow_their_models(first, second):
    model = ca.ones((2, 2), device=second)
    for made in (ca.zeros_like(model), np.ones_like(model), ca.zeros(2, like=model), ca.array(model), model.copy()):
        assert made.device == second
    with ca.profile() as profile:
        assert ca.zeros_like(model, device=first).device == first
    assert profile.launches == 0


def test_work_runs_where_its_operands_are(first, second):
    x = sample(100)
    a, b = ca.asarray(x), ca.asarray(x, device=second)
    with ca.profile() as profile:
        results = a + a, x + b, b + x
        ca.evaluate(*results)
    assert profile.launches_by_device.keys() == {first, second}
    assert (profile.bytes_to_device, profile.bytes_to_host) == (2 * x.nbytes, 0)
    assert [each.device for each in results] == [first, second, second]
    assert_same(results, [x + x] * 3)


def test_to_device_copies_unless_the_array_is_there(first, second, budgets):
    x = sample((60, 50))
    a = ca.asarray(x)
    assert a.to_device(first) is ca.asarray(a, device=first) is a
    for part in (np.transpose, lambda m: m, lambda m: m[:0], lambda m: m[1, 2]):
        moved = part(a).to_device(second)
        assert (moved.device, moved.flags.f_contiguous) == (second, part(x).flags.f_contiguous)
        assert_same(moved, part(x))
    moved = ca.asarray(a, device=second)
    moved[...] = 0
    assert (a.device, moved.device) == (first, second)
    assert_same(a, x)
    with pytest.raises(ValueError, match="avoid copy"):
        ca.asarray(a, device=second, copy=False)


def assign(a, b, key=...):
    a[key] = b


MIXTURES = {
    "add": lambda a, b: a + b,
    "pending": lambda a, b: ca.exp(a.T) * (b + 1),
    "in place": lambda a, b: a.__iadd__(b),
    "assignment": assign,
    "assignment to a part": lambda a, b: assign(a, b[0], 0),
    "out": lambda a, b: ca.add(b, b, out=a),
    "matmul": lambda a, b: a @ b,
    "concatenate": lambda a, b: ca.concatenate([a, b]),
    "list": lambda a, b: ca.array([a, b]),
    "solve": lambda a, b: ca.linalg.solve(a, b),
    "jit": lambda a, b: ca.jit(lambda x, y: x + y)(a, b),
}


@pytest.mark.parametrize("mix", MIXTURES.values(), ids=MIXTURES)
def test_mixing_devices_is_refused_and_loses_nothing(mix, first, second):
    x, y = sample((3, 3)), sample((3, 3), seed=1)
    a, b = ca.asarray(x), ca.asarray(y, device=second)
    with pytest.raises(ValueError, match="to_device") as caught:
        mix(a, b)
    assert str(first) in str(caught.value)
    assert str(second) in str(caught.value)
    assert (a.device, b.device) == (first, second)
    assert_same([a, b], [x, y])


def test_arrays_stay_when_the_default_changes(first, second):
    a, loose = ca.ones(100), ca.add(np.ones(100), np.ones(100))
    with ca.config(device=second), ca.profile() as profile:
        assert_same([a + np.ones(100), loose], [np.full(100, 2.0)] * 2)
        assert a.device == first
        assert (loose + ca.ones(100)).device == second  # made of host data alone, it follows as that would
    assert profile.launches_by_device.keys() == {first}


def test_the_interpreter_does_all_work_while_it_is_the_default(first, second):
    x = sample(100)
    b = ca.asarray(x, device=second)
    with ca.config(device="numpy"), ca.profile() as profile:
        made, twice = ca.asarray(x), b + b
        assert made.device == b.device != second
        assert_same(twice, x + x)
    assert profile.launches == 0
    assert (twice.device, (made + b).device, made.device) == (second, second, first)
    assert_same(twice + b, x + x + x)
    with ca.profile() as profile:
        on_host = b.to_device("numpy")
        assert_same(on_host * x, x * x)
    assert (on_host.device.kind, profile.launches, profile.fallbacks) == ("numpy", 0, 0)


def test_each_device_has_its_own_budget(first, second):
    x = sample((200, 200), "float32")
    with ca.config(memory_limit={first: "1MiB", second: "96KiB"}):
        for device, limit in ((first, 1 << 20), (second, 96 << 10)):
            a = ca.asarray(x, device=device)
            assert_same(a + a, x + x)
            assert backend(device).device.memory.limits.device == limit
        assert backend(second).bytes_in_use() <= 96 << 10 < x.nbytes
        with ca.config(memory_limit="2MiB"):
            assert options.current().memory_limit_of(backend(second).device.traits.identity) == 2 << 20
    for limits in ({"numpy": "1MiB"}, {first: "lots"}, {99: "1MiB"}):
        with pytest.raises(ValueError, match=r"memory_limit|device"):
            ca.config(memory_limit=limits)


def test_jit_replays_on_the_device_of_its_arguments(first, second):
    x, calls = sample(100), []
    added = ca.jit(lambda a, b: (a + b, a.copy()))
    for device in (first, second) * 2:
        a = ca.asarray(x, device=device)
        with ca.profile() as profile:
            calls.append(added(a, x))
        assert profile.launches_by_device.keys() == {device}
        assert [each.device for each in calls[-1]] == [device] * 2
        assert_same(calls[-1], (x + x, x))


def written(xp, a, x):
    a[...] = 0
    a[1:, ::2] = x[1:, ::2]
    a[x > 1] = 5
    return a


COMPOSITIONS = {
    "written": written,
    "pad": lambda xp, a, x: xp.pad(a, 2),
    "triu": lambda xp, a, x: xp.triu(a) @ x,
    "diag": lambda xp, a, x: xp.diag(a[0]),
    "concatenate": lambda xp, a, x: xp.concatenate([x, a]),
    "gather": lambda xp, a, x: a[np.array([3, 0, 0])],
    "take": lambda xp, a, x: xp.take(x, xp.argsort(a[0])),
    "insert": lambda xp, a, x: xp.insert(a[0], [1, 3], [7.0, 8.0]),
    "unique": lambda xp, a, x: xp.unique(a, return_counts=True)[1],
    "histogram": lambda xp, a, x: xp.histogram(a, 4)[0],
    "quantile": lambda xp, a, x: xp.quantile(a, [0.2, 0.7], axis=0),
    "interp": lambda xp, a, x: xp.interp(a[0], [-9, 0, 9], [1, 2, 0]),
    "gradient": lambda xp, a, x: xp.gradient(a, axis=0),
    "convolve": lambda xp, a, x: xp.convolve(a[0], [1, 2, 1]),
    "polyfit": lambda xp, a, x: xp.polyfit(x[1], a[0], 1),
    "fft": lambda xp, a, x: xp.fft.fft(a, 17),
    "solve": lambda xp, a, x: xp.linalg.solve(x, a),
    "inv": lambda xp, a, x: xp.linalg.inv(a),
    "lstsq": lambda xp, a, x: xp.linalg.lstsq(x[:, :3], a)[0],
    "matrix_power": lambda xp, a, x: xp.linalg.matrix_power(a, 0),
    "eigvalsh": lambda xp, a, x: xp.linalg.eigvalsh(a),
    "pinv": lambda xp, a, x: xp.linalg.pinv(a),
}


@pytest.mark.parametrize("name", quick(list(COMPOSITIONS), "written"))
def test_compositions_follow_their_operands(name, second):
    x = sample((6, 6))
    with ca.profile() as profile:
        result = COMPOSITIONS[name](ca, ca.asarray(x, device=second), x)
        assert_same(result, COMPOSITIONS[name](np, x.copy(), x), ulps=1000, scale=1)
    assert result.device == second
    assert profile.launches_by_device.keys() == {second}


def test_a_plan_shows_the_kernels_of_its_device(second):
    a = ca.ones(3, device=second)
    assert selection.backend_for(ca.explain(a + a)._options.device) is backend(second)


def test_random_numbers_follow_their_parameters(second):
    rng, means = ca.random.default_rng(0), ca.zeros(4, device=second)
    for drawn in (rng.normal(means, np.ones(4)), rng.choice(means, 2), rng.random(out=means)):
        assert drawn.device == second


@pytest.mark.filterwarnings("ignore::clarray.HostFallbackWarning")
def test_a_host_fallback_returns_to_its_operands(second):
    assert ca.linalg.eigvals(ca.asarray(sample((3, 3)), device=second)).device == second


@pytest.fixture
def both(first, second, monkeypatch):
    """Equal shares, of operations that would be too small to share."""
    monkeypatch.setattr(team, "_LARGE_ELEMENTS", 1000)
    with ca.config(device={first: 1, second: 1}):
        yield {first, second}


SHARED = {
    "map": lambda xp, a, b: a + b,
    "product": lambda xp, a, b: a @ b,
    "views": lambda xp, a, b: a[::-1, 3:] * b.T[:, :-3] + xp.arange(67.0) * a[:, :1],
    "rolls": lambda xp, a, b: xp.roll(a[::-1], (1, -3), (0, 1))[::-1] * xp.roll(b, 40, 0).T,
    "pads": lambda xp, a, b: xp.pad(a[::-1], 1)[2:, :-2] * xp.pad(b, 2, "reflect").T[:-4, 4:],
    "gathers": lambda xp, a, b: a[xp.arange(70) * 3 % 70] + b[5][xp.arange(4900).reshape(70, 70) % 61],
    "product with a formula": lambda xp, a, b: xp.tanh(a @ b.T + b[0]) - a,
    "stack of products": lambda xp, a, b: a.reshape(35, 14, 10) @ b[:10, :9],
    "wide product": lambda xp, a, b: a[:2] @ xp.tile(b, 8),
    "transform of rows": lambda xp, a, b: xp.fft.rfft(a),
    "transform of columns": lambda xp, a, b: xp.fft.fft(a, axis=0),
    "among other steps": lambda xp, a, b: xp.cumsum(a @ b, axis=0) @ a - (a @ b).sum(),
}


@pytest.mark.parametrize("name", quick(list(SHARED), "map", "product", "rolls"))
def test_large_operations_are_shared(name, both, budgets):
    x, y = sample((70, 70)), sample((70, 70), seed=1)
    a, b = ca.asarray(x), ca.asarray(y)
    with ca.profile() as profile:
        ca.evaluate(result := SHARED[name](ca, a, b))
    assert profile.launches_by_device.keys() == both
    expected = SHARED[name](np, x, y)
    assert_same(result, expected, ulps=200, scale=abs(expected).max())
    assert_same([a, b], [x, y])


def test_a_large_table_is_not_sent_for_a_small_result(both, first):
    x = sample((200, 100))
    a = ca.asarray(x)
    with ca.profile() as profile:
        ca.evaluate(result := a[ca.arange(20) * 7 % 200] + 1)
    assert profile.launches_by_device.keys() == {first}
    assert_same(result, x[np.arange(20) * 7] + 1)


def test_bands_stay_where_they_were_computed(both, first):
    x = sample((64, 64))
    a = ca.asarray(x)
    ca.evaluate(b := a + a)
    with ca.profile() as profile:
        ca.evaluate(c := b + a)
    assert (profile.bytes_to_device, profile.launches_by_device.keys()) == (0, both)
    assert "computed" in c._repr_html_()
    assert_same(c[30:34], (x + x + x)[30:34])
    with ca.config(device=None), ca.profile() as profile:
        assert_same(c + c, 2 * (x + x + x))
    assert (profile.bytes_to_device, profile.launches_by_device.keys()) == (x.nbytes // 2, {first})


def test_shares_decide_the_bands(first, second):
    x = sample((1024, 1024))
    with ca.config(device={first: 3, second: 1}):
        a = ca.asarray(x)
        with ca.profile() as profile:
            ca.evaluate(a + a)
        assert profile.bytes_to_device == x.nbytes // 4
        with ca.profile() as profile:
            ca.evaluate(a[:8] + a[:8])
        assert profile.launches_by_device.keys() == {first}


def test_the_devices_work_at_the_same_time(both, monkeypatch):
    meeting = threading.Barrier(2, timeout=60)
    run_on = shared_run.SharedRun._run_on
    monkeypatch.setattr(shared_run.SharedRun, "_run_on", lambda *job: (meeting.wait(), run_on(*job))[1])
    a = ca.asarray(x := sample((64, 64)))
    assert_same(a + a, x + x)


def test_what_one_device_has_run_alone_is_still_shared(both, first, second):
    with ca.config(device=first):
        a = ca.asarray(sample((64, 64)))
        ca.evaluate(a + a)
    with ca.profile() as profile:
        ca.evaluate(a + a)
    assert profile.launches_by_device.keys() == {first, second}


def test_a_failure_on_one_device_loses_nothing(both, second, monkeypatch):
    a = ca.asarray(x := sample((64, 64)))
    result = a + a
    with monkeypatch.context() as patch:
        patch.setattr(backend(second).device, "launch", lambda *args, **kwargs: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            ca.evaluate(result)
    assert_same([result, a], [x + x, x])


def test_an_interrupt_stops_every_device_and_loses_nothing(both, tiny_budget, monkeypatch):
    a = ca.asarray(x := sample((200, 200)))
    result, run_on = a + a, shared_run.SharedRun._run_on
    meeting = threading.Barrier(2, interrupts.held._note, timeout=60)
    with monkeypatch.context() as patch, ca.profile() as profile, pytest.raises(KeyboardInterrupt):
        patch.setattr(shared_run.SharedRun, "_run_on", lambda *job: (meeting.wait(), run_on(*job))[1])
        ca.evaluate(result)
    with ca.profile() as whole:
        assert_same(result, x + x)
    assert profile.launches < whole.launches // 2


def test_an_interrupted_write_is_not_computed_from_its_own_first_half(both, tiny_budget, monkeypatch):
    def edit(x):
        x[:, 0] = (x @ x)[3]
        return x

    launch, values = cl.enqueue_nd_range_kernel, np.rint(9 * sample((64, 64)))
    for moment in itertools.count():
        x, calls = edit(ca.asarray(values)), itertools.count()
        shared = ca.asarray(values) * 2

        def interrupted(*arguments, calls=calls, moment=moment):
            if next(calls) == moment:
                raise KeyboardInterrupt
            return launch(*arguments)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(cl, "enqueue_nd_range_kernel", interrupted)
            ca.evaluate(x, shared)
        assert_same(x, edit(values.copy()))
        if next(calls) <= moment:
            break
    assert moment > 4


def test_jit_replays_shared_work(both):
    x, added = sample((64, 64)), ca.jit(lambda a: a + a)
    a = ca.asarray(x)
    for _ in range(3):
        with ca.profile() as profile:
            a, x = added(a), x + x
        assert profile.launches_by_device.keys() == both
    assert_same(a, x)


def test_profiles_name_the_devices(both, tmp_path):
    a = ca.asarray(sample((64, 64)))
    with ca.profile() as profile:
        ca.evaluate(a + a)
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    threads = " ".join(event["args"]["name"] for event in events if event["name"] == "thread_name")
    assert all(str(device) in threads and str(device) in repr(profile) for device in both)


@pytest.mark.thorough
def test_a_slow_device_gets_only_what_pays(portable_gpu, second, monkeypatch):
    monkeypatch.setattr(speeds, "relative", lambda members: (30.0, 1.0))
    pair = team.Team([portable_gpu, backend(second)], None)
    monkeypatch.setattr(selection, "backend_for", lambda choice: pair)
    x = sample((1024, 1024))
    for a, limits, devices in ((x, {}, 1), (x[:200, :200], TINY, 2)):
        with ca.config(**limits), ca.profile() as profile:
            assert_same(ca.asarray(a) + a, a + a)
        assert len(profile.launches_by_device) == devices


@pytest.mark.thorough
def test_unlike_devices_are_timed_once(portable_gpu, second, tmp_path):
    with ca.config(cache_dir=tmp_path):
        measured = speeds.relative([portable_gpu, backend(second)])
        assert measured == speeds.relative([portable_gpu, backend(second)])
    assert min(measured) > 1e6
    assert measured[0] != measured[1]


@pytest.mark.parametrize(
    "devices", [[], [0, 0], [0, "numpy"], [0, 99], {0: 1, "cpu": 0}, "0,", "0=1,cpu=much"], ids=str
)
def test_bad_lists_of_devices_are_refused(devices):
    with pytest.raises(ValueError, match="device"):
        ca.config(device=devices)


def test_two_equal_devices_chosen_in_the_environment(monkeypatch, real_backend):
    if "Portable Computing Language" not in real_backend.device.handle.platform.name:
        monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)  # PoCL supplies the second device
    code = """
        import numpy as np, clarray as ca
        x = np.arange(2**20, dtype="f4").reshape(1024, -1)
        a = ca.asarray(x)
        with ca.profile() as profile:
            assert (np.asarray(a + a) == x + x).all()
        assert list(profile.launches_by_device.values()) == [1, 1]
        print(sorted(each.index for each in profile.launches_by_device), a.device.index, a.to_device(1).device.index)
    """
    choice = "0,1" if ca.devices()[0].kind == "cpu" else "0=1,1=1"
    assert output_of(code, POCL_DEVICES="pthread pthread", CLARRAY_DEVICE=choice) == "[0, 1] 0 1"


@pytest.mark.parametrize("shapes", [[(130, 70), (70, 66)], [(2, 64, 65), (2, 65, 200)]])
def test_float16_products_are_shared(both, monkeypatch, shapes):
    monkeypatch.setattr("clarray.ops.linalg.halves._FEWEST_MULTIPLICATIONS", 0)
    a, b = (np.rint(9 * sample(shape)).astype("f2") for shape in shapes)
    product = ca.asarray(a)[..., ::-1, :] @ ca.asarray(b)
    assert "float16 product" in ca.explain(product).rewrites
    with ca.profile() as profile:
        assert np.array_equal(product, a[..., ::-1, :] @ b)
    assert profile.launches_by_device.keys() == both
