"""Kernels are compiled in worker processes, which are few, and whose troubles cost the user's process nothing."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import psutil
import pyopencl as cl
import pytest
from support import assert_same, environment_with, output_of, quick, sample

import clarray as ca
from clarray.backends import runtime
from clarray.backends.opencl import qualification
from clarray.backends.opencl.compiler import binaries, building, programs, workers
from clarray.backends.support import child, locks, progress


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def pool(device, monkeypatch, tmp_path):
    """A new pool beside an empty cache. `started` lists its processes."""
    pool, start = workers.CompilePool(device.handle), psutil.Popen.__init__
    pool.started = []

    def noted(process, *arguments, **options):
        start(process, *arguments, **options)
        pool.started.append(process)

    monkeypatch.setattr(psutil.Popen, "__init__", noted)
    monkeypatch.setattr(workers, "pool_for", lambda handle: pool)
    with ca.config(cache_dir=tmp_path):
        yield pool
    pool.dismiss()


def source_of(number):
    return f"kernel void k(global int *x) {{ x[0] = {number}; }}"


def result_of(device, number, compiler=None):
    kernel = (compiler or programs.Compiler(device.context, device.traits)).build("k", source_of(number), 1).kernel
    buffer, result = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, 4), np.zeros(1, "int32")
    kernel(device.queue, (1,), (1,), buffer)
    cl.enqueue_copy(device.queue, result, buffer)
    return result[0]


def expecting(device, numbers):
    compiler = programs.Compiler(device.context, device.traits)
    compiler.upcoming = lambda: [programs.whole_source(device.traits, source_of(each), 1) for each in numbers]
    return compiler


@pytest.fixture
def no_compiling_here(monkeypatch):
    monkeypatch.delattr(building, "from_source")


def test_one_worker_serves_lone_kernels_and_is_replaced_if_it_is_killed(device, pool, no_compiling_here):
    assert [result_of(device, 1), result_of(device, 2), len(pool.started)] == [1, 2, 1]
    pool.started[0].kill()
    assert [result_of(device, 3), len(pool.started)] == [3, 2]


def test_idle_workers_end_and_a_warm_cache_starts_none(device, pool, monkeypatch):
    monkeypatch.setattr(workers, "FIRST_IDLE_SECONDS", 0.01)
    result_of(device, 1)
    until(lambda: not pool.started[0].is_running())
    compiler = programs.Compiler(device.context, device.traits)
    compiler.upcoming = lambda: pytest.fail("rehearsed")
    assert [result_of(device, 1, compiler), len(pool.started)] == [1, 1]


def test_upcoming_kernels_are_shared_among_workers_and_need_no_files(device, pool, no_compiling_here, tmp_path):
    pool._most, compiler = 2, expecting(device, range(6))
    (tmp_path / "file").touch()
    with ca.config(cache_dir=tmp_path / "file/cache"), ca.profile() as profile:
        assert result_of(device, 0, compiler) == 0
        assert len(pool._shift.unclaimed) == 5
        assert [result_of(device, each, compiler) for each in range(6)] == [*range(6)]
        compiler.upcoming = expecting(device, range(7)).upcoming
        assert result_of(device, 6, compiler) == 6
    assert (profile.compiles, len(pool.started), len(pool._shift.unclaimed)) == (7, 2, 0)


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(lambda xp, a: xp.tanh(a + 1).cumsum(0).max(axis=1), id="plan"),
        pytest.param(lambda xp, a: xp.linalg.det(a), id="call", marks=pytest.mark.thorough),
    ],
)
def test_kernels_are_started_before_they_are_needed(describe_device, pool, monkeypatch, request, program):
    describe_device(vendor=request.node.name)  # so that it has built nothing
    claim, were_started, host = pool.claim, [], sample((40, 40)) / 40 + np.eye(40)
    monkeypatch.setattr(pool, "claim", lambda key, job: were_started.append(pool.has(key)) or claim(key, job))
    assert_same(program(ca, ca.asarray(host)), program(np, host), ulps=64, scale=30)
    assert any(were_started)


def test_further_workers_are_shared_with_other_processes(device, pool, tmp_path):
    pool._most, compiler = 2, expecting(device, range(4))
    with locks.in_turn(tmp_path / f"workers/{workers.platform.node()}-1.lock", 0):
        assert [result_of(device, each, compiler) for each in range(4)] == [*range(4)]
    assert len(pool.started) == 1


@pytest.mark.parametrize("obstacle", ["no python", "no device"])
def test_without_a_worker_kernels_are_compiled_here(device, pool, monkeypatch, obstacle):
    if obstacle == "no python":
        monkeypatch.setattr(child, "bare_command_for", lambda work: ["no such program"])
    else:
        monkeypatch.setattr(building, "address_of", lambda handle: {"platform": "", "model": [], "place": 0})
    assert [result_of(device, 1), result_of(device, 2)] == [1, 2]
    assert len(pool.started) == (obstacle == "no device")


def test_workers_go_before_the_budget_shrinks(describe_device, pool, monkeypatch):
    memory = describe_device(shares_host_memory=False, vendor="crowded").device.memory
    x = ca.asarray(sample(999))
    ca.evaluate(x + 1)
    budget, create = memory.limits.device, memory.pool.create

    def crowded(*arguments):
        if pool.started[0].is_running():
            raise cl.MemoryError("out of memory")
        return create(*arguments)

    monkeypatch.setattr(memory.pool, "create", crowded)
    assert_same(ca.asarray(sample(54_321)), sample(54_321))
    assert (memory.limits.device, pool.started[0].is_running()) == (budget, False)


def test_a_worker_starts_early_unless_the_last_process_needed_none(device, pool):
    pool.expect_work()
    until(lambda: pool.started)
    pool.dismiss()
    pool.expect_work()
    assert not pool._shift.threads
    result_of(device, 1)
    pool.dismiss()
    pool.expect_work()
    assert pool._shift.threads


def test_dismissing_workers_leaves_nobody_waiting(pool):
    jobs = [pool.start(str(each), {"source": source_of(each), "flags": [], "outside_flags": ""}) for each in range(9)]
    pool.dismiss()
    assert all(job.done() for job in jobs)


def read_a_map(x):
    return ca.asnumpy(ca.arcsinh(x) * x - ca.ceil(x))


def read_after_other_steps(x):
    return ca.asnumpy((x * 2 + 1).astype("uint16").cumsum(dtype="uint16"))


def call_at_once(x):
    return ca.asnumpy(ca.linalg.cholesky(x[:1].reshape(1, 1) + 9))


@pytest.mark.parametrize("slow", quick([read_a_map, read_after_other_steps, call_at_once], read_a_map))
def test_other_threads_work_while_one_waits_for_the_compiler(describe_device, pool, monkeypatch, tmp_path, slow):
    """They compute a value that it is computing too, and then replace the array that it comes from."""
    describe_device(vendor=slow.__name__)  # so that it has built nothing
    host, claim, gate, is_waiting = np.arange(99, dtype="f4"), pool.claim, Future(), threading.Event()
    x = ca.asarray(host)
    ca.evaluate(x + x)
    shared = x + x

    def in_the_background():
        with ca.config(cache_dir=tmp_path):
            return slow(shared)

    def held_up(*job):
        is_waiting.set()
        return claim(*job) if gate.done() else gate

    with ThreadPoolExecutor(1) as threads:
        monkeypatch.setattr(pool, "claim", held_up)
        result = threads.submit(in_the_background)
        try:
            assert is_waiting.wait(60)
            assert runtime.lock.acquire(timeout=60)
            runtime.lock.release()
            assert_same(shared, 2 * host)
            x += x
            assert_same(x, 2 * host)
        finally:
            gate.set_result(None)
    with ca.config(device="numpy"):
        np.testing.assert_allclose(result.result(), slow(ca.asarray(2 * host)), 1e-5)


def test_a_worker_imports_little_of_clarray():
    *python, code = child.bare_command_for(building.work)
    listing = f"{code.rpartition('; ')[0]}; print(*sys.modules)"
    ours = [name for name in output_of(listing).split() if name.startswith("clarray.")]
    assert python[0] == sys.executable
    assert building.__name__ in ours
    assert len(ours) < 15


@pytest.mark.parametrize("wanted", [True, False])
def test_long_compiling_is_announced_once(device, pool, monkeypatch, capsys, wanted):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(programs, "_notice", progress.Notice("compiling"))
    monkeypatch.setattr(pool, "_most", int(wanted))
    with ca.config(progress=wanted):
        assert [result_of(device, 1), result_of(device, 2)] == [1, 2]
    assert capsys.readouterr().err == "compiling\n" * wanted


def test_short_waits_add_up_until_there_is_a_pause(monkeypatch, capsys):
    notice, shown = progress.Notice("compiling"), []
    for start in (0, 1, 2, 3, 100, 200, 201, 202):
        with ca.config(progress=True), monkeypatch.context() as patch:
            patch.setattr(progress.time, "monotonic", iter([start, start + 0.7]).__next__)
            notice.begin_wait()
            notice.update()
        shown += [start] * bool(capsys.readouterr().err)
    assert shown == [2, 202]


SCAN = """
import os, signal, threading, psutil, clarray as ca
from clarray.backends.opencl.compiler import workers
x = ca.asarray([1, 2, 3])
{}
try:
    print(x.cumsum())
except (ca.DeviceError, KeyboardInterrupt) as error:
    print(repr(error))
print(x + 1)
"""


@pytest.fixture
def faulty(real_backend, tmp_path):
    """Run code where the compiler gains a fault after the device has passed its trial."""
    device = real_backend.device
    key = qualification._key(qualification.read_traits(device.handle))
    verdict = binaries.load(key)
    with ca.config(cache_dir=tmp_path):
        binaries.save(key, verdict)
    (tmp_path / "sitecustomize.py").write_text("import standin_compiler; standin_compiler.install()")
    path = os.pathsep.join([str(tmp_path), environment_with()["PYTHONPATH"]])
    return lambda fault, code: output_of(code, STANDIN_FAULT=fault, PYTHONPATH=path, CLARRAY_CACHE_DIR=tmp_path)


@pytest.mark.parametrize(
    ("fault", "setting", "words"),
    [
        ("abort on scans", "", "LLVM ERROR: Cannot select"),
        pytest.param("hang on scans", "workers.SECONDS = 15", "no answer in 15 s", marks=pytest.mark.thorough),
    ],
    ids=["abort", "hang"],
)
def test_a_compiler_that_stops_costs_an_error_in_words(faulty, fault, setting, words):
    # The first worker starts when the device opens, so the setting comes before that.
    first = f"from clarray.backends.opencl.compiler import workers\n{setting}"
    error, after = faulty(fault, first + SCAN.format("")).splitlines()
    assert all(each in error for each in ("DeviceError", "could not compile the kernel scan", "saved as", words))
    assert after == "[2 3 4]"


@pytest.mark.thorough
def test_ctrl_c_ends_the_wait_for_a_compiler_that_hangs(faulty):
    press = "workers.SECONDS = 1000; threading.Timer(5, signal.raise_signal, [signal.SIGINT]).start()"
    assert faulty("hang on scans", SCAN.format(press)).splitlines() == ["KeyboardInterrupt()", "[2 3 4]"]


@pytest.mark.thorough
def test_a_busy_worker_ends_with_its_parent(faulty):
    leave = "threading.Timer(5, lambda: (print(psutil.Process().children()[0].pid, flush=True), os._exit(0))).start()"
    worker = int(faulty("hang on scans", SCAN.format(leave)))

    def has_ended():
        try:
            return psutil.Process(worker).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(has_ended)


@pytest.mark.thorough
@pytest.mark.skipif(not hasattr(signal, "SIGPIPE"), reason="needs SIGPIPE")
def test_a_dead_worker_does_not_kill_a_program_that_dies_of_broken_pipes(faulty):
    setting = """
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
ca.evaluate(x * x)
for each in psutil.Process().children():
    each.kill()
    while each.status() != psutil.STATUS_ZOMBIE:
        pass
"""
    error, after = faulty("reject scans", SCAN.format(setting)).splitlines()
    assert ("no scans" in error, after) == (True, "[2 3 4]")
