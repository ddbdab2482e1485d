"""Drivers with faults: each is worked round or refused in words, and none takes the user's process with it."""

import dataclasses
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from support import assert_same, check, environment_with, output_of, quick, run_python, sample

import clarray as ca
from clarray._cli import main, tour
from clarray.backends.opencl import discovery, loans, qualification
from clarray.backends.opencl.compiler import programs
from clarray.backends.opencl.kernels.gemm import gemm_choice, gemm_launch, gemm_nvidia, gemm_portable
from clarray.backends.support import child
from clarray.ops.ir.dtypes import FLOAT32, FLOAT64

USE = """
import numpy, clarray as ca, clarray._cli
from clarray.backends.opencl import discovery, qualification
discovery.candidates = lambda best=discovery.candidates()[:1]: best
{}
x = numpy.linspace(0, 1, 99, dtype="float32")
assert numpy.allclose(ca.exp(ca.tanh(x)), numpy.exp(numpy.tanh(x)))
clarray._cli.main(["info"])
"""


@pytest.fixture
def faulty(tmp_path):
    """Run code in a process whose compiler has this fault, as have those of its children."""
    (tmp_path / "sitecustomize.py").write_text("import standin_compiler; standin_compiler.install()")
    path = os.pathsep.join([str(tmp_path), environment_with()["PYTHONPATH"]])
    return lambda fault, code: run_python(code, STANDIN_FAULT=fault, PYTHONPATH=path, CLARRAY_CACHE_DIR=tmp_path)


@pytest.mark.thorough
def test_a_miscompiling_driver_gets_plainer_kernels_and_is_tried_once(faulty):
    first = faulty("miscompile forced inlining", USE.format(""))
    assert (first.returncode, first.stderr) == (0, "")
    assert "no forced inlining, after float32 functions gave wrong results" in first.stdout
    second = faulty("miscompile forced inlining", USE.format("del qualification._judge"))
    assert second.returncode == 0, second.stderr
    assert "no forced inlining" in second.stdout


@pytest.mark.thorough
def test_a_driver_that_aborts_on_wide_vectors_gets_narrower_ones(faulty, real_backend):
    traits = real_backend.device.traits
    process = faulty("abort on wide vectors", USE.format(""))
    assert (process.returncode, process.stderr) == (0, "")
    is_struck = traits.is_cpu and traits.vector_bytes > 16
    assert ("passed with vectors of 16 bytes, after" in process.stdout) == is_struck
    assert ("LLVM ERROR: Cannot select" in process.stdout) == is_struck


@pytest.mark.thorough
def test_a_driver_that_is_wrong_only_in_float64_keeps_float32(faulty):
    process = faulty("miscompile float64", USE.format("") + "print(ca.exp(ca.ones(2)))")
    assert "float64            no" in process.stdout
    assert process.stdout.endswith("[2.71828183 2.71828183]\n")
    assert "HostFallbackWarning: float64 work" in process.stderr


REFUSED = {
    "abort": ("", "LLVM ERROR: Cannot select"),
    "miscompile": ("", "gave wrong results"),
    "hang": ("qualification.SECONDS = 12", "no answer in 12 s"),
    "loop": ("qualification.BUSY_SECONDS = 4", "no answer after 4 s of work"),
    "grow": ("qualification.MEMORY = 1 << 30", "took over 1 GiB of memory"),
    "too old": ("", "unknown target CPU 'generic'"),
}


@pytest.mark.parametrize("fault", quick(REFUSED, "abort"))
def test_a_hopeless_driver_is_refused_in_words(fault, faulty, real_backend):
    setting, words = REFUSED[fault]
    process = faulty(fault, USE.format(setting))
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("HostFallbackWarning") == 1
    assert all(words in text and "was refused" in text for text in (process.stdout, process.stderr))
    assert ("conda-forge pocl" in process.stdout) == ("PoCL 3.0" in real_backend.device.traits.driver)


@pytest.fixture
def judged(tmp_path, monkeypatch, real_backend):
    """A verdict in a new cache, from attempts with these outcomes."""
    device = real_backend.device

    def judge(*outcomes, **options):
        left = list(outcomes)
        monkeypatch.setattr(qualification, "_attempt", lambda *_: left.pop(0) if len(left) > 1 else left[0])
        return qualification.verdict_on(device.handle, device.traits, **options)

    with ca.config(cache_dir=tmp_path):
        yield judge


def test_a_refusal_lasts_a_day_and_a_pass_until_the_build_options_change(judged, monkeypatch):
    wrong = qualification._Failure(qualification.probes.PROBES[0], "gave wrong results")
    assert judged(wrong).changes is None
    assert judged(None).changes is None
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert judged(None).changes == {}
    assert judged(wrong).changes == {}
    assert judged(wrong, None, again=True).changes
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-fast-relaxed-math")
    assert judged(wrong).changes is None


@pytest.mark.parametrize(("kind", "lasts"), [(child.Hung, False), (child.Killed, False), (child.Looped, True)])
def test_a_busy_machine_does_not_cost_speed_for_good(kind, lasts, judged, monkeypatch):
    assert judged(qualification._stopped(qualification.probes.PROBES[0], kind()), None).changes
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert bool(judged(None).changes) == lasts


def test_workers_that_start_together_share_one_trial(real_backend, monkeypatch, tmp_path):
    attempts, device = [], real_backend.device

    def start(_):
        with ca.config(cache_dir=tmp_path):
            return qualification.verdict_on(device.handle, device.traits).changes

    monkeypatch.setattr(qualification, "_attempt", lambda *_: attempts.append(time.sleep(0.3)))
    with ThreadPoolExecutor(4) as workers:
        assert list(workers.map(start, range(4))) == [{}] * 4
    assert len(attempts) == 1


def test_a_damaged_verdict_or_an_unusable_cache_costs_only_a_trial(judged, tmp_path):
    wrong = qualification._Failure(qualification.probes.PROBES[0], "gave wrong results")
    assert judged(wrong).changes is None
    (stored,) = (tmp_path / "kernels").iterdir()
    stored.write_bytes(stored.read_bytes()[:-3])
    assert judged(None).changes == {}
    with ca.config(cache_dir=stored / "folder"):
        assert judged(None).changes == {}


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_the_users_surroundings_are_not_held_against_the_driver(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit")
    code = f"""
        import os, signal, tempfile, threading, time
        from clarray.backends.opencl import discovery, qualification

        def press_ctrl_c():
            while True:
                os.killpg(0, signal.SIGINT)
                time.sleep(0.1)

        best = discovery.candidates()[0]
        verdict = qualification.verdict_on(best.handle, best.traits)
        del qualification._opened  # so the trial cannot run in this process
        os.chdir({str(tmp_path)!r})
        tempfile.tempdir = "no such folder"
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGINT, lambda *_: None)
        threading.Thread(target=press_ctrl_c, daemon=True).start()
        print(qualification._attempt(best.handle, best.traits, verdict.changes), flush=True)
        os._exit(0)
    """
    assert output_of(code) == "None"


@pytest.mark.skipif(sys.platform != "linux", reason="the extra `cpu` is for Linux")
def test_pocl_is_refused_where_it_cannot_wait_for_its_linker(real_backend, monkeypatch):
    monkeypatch.setattr(discovery.signal, "getsignal", lambda number: discovery.signal.SIG_IGN)
    traits = dataclasses.replace(real_backend.device.traits, driver="PoCL 3.0")
    assert "SIGCHLD" in discovery.Candidate(real_backend.device.handle, traits).opened


@pytest.mark.thorough
def test_build_options_that_lose_nan_are_refused_in_words(tmp_path):
    code = "import clarray as ca; print(ca.nansum(ca.asarray([1, ca.nan], 'f4')))"
    process = run_python(code, PYOPENCL_BUILD_OPTIONS="-cl-fast-relaxed-math", CLARRAY_CACHE_DIR=tmp_path)
    assert process.stdout == "1.0\n"
    assert not process.stderr or "without the variable PYOPENCL_BUILD_OPTIONS" in process.stderr


def test_arrays_do_not_live_on_the_backend_of_a_trial(real_backend, monkeypatch):
    monkeypatch.setattr("clarray.backends.opencl.backend._placements", {})
    handle, traits = real_backend.device.handle, real_backend.device.traits
    qualification._opened(handle, {})
    passed = type(real_backend)(handle, traits)
    assert passed.placement.backend is passed


def test_a_device_that_a_child_cannot_open_is_tried_here(real_backend, monkeypatch):
    monkeypatch.setattr(child, "command_for", lambda work: ["no such program"])
    device = real_backend.device
    changes = {"vector_bytes": device.traits.vector_bytes, "forces_inlining": device.traits.forces_inlining}
    with ca.profile() as profile:
        assert qualification._attempt(device.handle, device.traits, changes) is None
    assert profile.launches == 0
    monkeypatch.setattr(qualification.probes, "is_right", lambda backend, probe: False)
    assert qualification._attempt(device.handle, device.traits, changes).how == "gave wrong results"


def test_build_options_are_part_of_a_kernel(real_backend, monkeypatch, tmp_path):
    device, source = real_backend.device, "kernel void k(global int *x) { x[0] = VALUE; }"
    buffer, result = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, 4), np.zeros(1, "int32")
    with ca.config(cache_dir=tmp_path):
        for value in (1, 2):
            monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", f"-DVALUE={value}")
            kernel = programs.Compiler(device.context, device.traits).build("k", source, 1).kernel
            kernel(device.queue, (1,), (1,), buffer)
            cl.enqueue_copy(device.queue, result, buffer)
            assert result[0] == value


def test_a_gpu_comes_before_a_cpu_and_that_before_an_accelerator(real_backend):
    def candidate(kind, units):
        return SimpleNamespace(traits=dataclasses.replace(real_backend.device.traits, kind=kind, compute_units=units))

    ranked = sorted([candidate("accelerator", 99), candidate("cpu", 8), candidate("gpu", 1)], key=discovery._rank)
    assert [each.traits.kind for each in ranked] == ["gpu", "cpu", "accelerator"]


def test_a_driver_that_is_registered_twice_lists_its_devices_once(monkeypatch):
    once, platforms = len(discovery.candidates()), cl.get_platforms()
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms * 2)
    assert len(discovery.candidates.__wrapped__()) == once


def test_a_refused_gpu_is_not_passed_over_in_silence():
    code = """
        import dataclasses, clarray as ca
        from clarray.backends.opencl import discovery
        best = discovery.candidates()[0]
        card = discovery.Candidate(best.handle, dataclasses.replace(best.traits, name="Card", kind="gpu"))
        card.opened = "it failed its trial"
        discovery.candidates = lambda: (card, best)
        ca.asarray([1])
    """
    assert "RuntimeWarning: Card was refused: it failed its trial. clarray uses" in run_python(code).stderr


@pytest.fixture
def small_groups(describe_device, monkeypatch):
    """A GPU whose kernels all need so many registers that only 64 work-items fit a group."""
    ask, launch = cl.Kernel.get_work_group_info, cl.enqueue_nd_range_kernel

    def answer(kernel, question, handle):
        return 64 if question == cl.kernel_work_group_info.WORK_GROUP_SIZE else ask(kernel, question, handle)

    def limited(queue, kernel, items, group, *rest):
        assert group[0] <= 64
        return launch(queue, kernel, items, group, *rest)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", answer)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", limited)
    describe_device(kind="gpu", max_group=256, compute_units=2, compute_capability=None, vendor="small groups")


def test_a_kernel_that_needs_smaller_groups_gets_them(small_groups):
    def body(xp, a):
        for _ in range(3):
            a = a + a[::-1]
        return a

    for _ in range(3):  # the later runs are batches
        check(body, sample(999, "float32"))


@pytest.mark.thorough
@pytest.mark.parametrize("job", ["reductions", "products", "solves", "factors", "sorts", "scans", "transforms"])
def test_every_family_runs_in_smaller_groups(job, small_groups):
    getattr(tour, job)("float32")


def test_nvidia_kernels_that_a_driver_refuses_give_way_to_portable_ones(describe_device, monkeypatch):
    build, refused = programs.Compiler._kernel_of, []

    def without_assembly(compiler, name, source):
        if programs._is_for_nvidia(source):
            refused.append(name)
            raise ca.DeviceError("too much local memory")
        return build(compiler, name, source)

    monkeypatch.setattr(programs.Compiler, "_kernel_of", without_assembly)
    monkeypatch.setattr(gemm_choice, "_works", lambda *_: True)
    describe_device(kind="gpu", max_group=256, compute_units=2, compute_capability=(9, 0), vendor="no assembly")
    a = sample((40, 40), "float32")
    for _ in range(2):
        assert_same(ca.asarray(a) @ a, a @ a, ulps=16, scale=8)
    assert refused == ["gemm"]


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64])
def test_matrix_units_are_tried_with_their_largest_tile(dtype, describe_device, monkeypatch):
    tried = []

    def refuse(device, signature, text, group_size):
        tried.append(text)
        raise ca.DeviceError("too much local memory")

    monkeypatch.setattr(gemm_launch, "_build", refuse)
    device = describe_device(kind="gpu", max_group=1024, compute_capability=(9, 0), vendor="48 KB").device
    assert not gemm_choice._works(device, gemm_nvidia.WARPS, dtype)
    assert "#define TILE_ROWS 128\n#define TILE_COLUMNS 128\n" in tried[0]


def test_intel_gpus_get_a_tile_that_fits_their_registers(real_backend):
    limits = {"kind": "gpu", "max_group": 256, "local_memory": 32 << 10}
    traits = dataclasses.replace(real_backend.device.traits, vendor="Intel(R) Corporation", **limits)
    for dtype in (FLOAT32, FLOAT64):
        default = gemm_portable.candidates(traits, dtype, "large")[0]
        assert (default.rows, default.columns, default.fits(traits, dtype)) == (8, 4, True)


def test_info_shows_what_float32_lacks(capsys, real_backend, monkeypatch):
    traits = dataclasses.replace(real_backend.device.traits, keeps_subnormals=False, rounds_division=False)
    monkeypatch.setattr(real_backend.device, "traits", traits)
    main(["info"])
    assert "flushes subnormal numbers to zero; may round division" in capsys.readouterr().out


@pytest.mark.thorough
@pytest.mark.parametrize(("fault", "words"), [("abort on scans", "LLVM ERROR"), ("reject scans", "no scans")])
def test_check_reports_a_failed_job_and_goes_on(fault, words, faulty):
    process = faulty(fault, "import clarray._cli as cli; exit(cli.main(['check', '--only', 'scans', 'other_types']))")
    assert process.returncode == 1, process.stderr
    assert all(
        each in process.stdout
        for each in (words, "scans              float32  FAILED", "other_types        float32  ok")
    )


@pytest.mark.thorough
def test_check_passes_here():
    text = output_of("import clarray._cli as cli; exit(cli.main(['check']))", timeout=1800)
    assert text.endswith("jobs agree with NumPy.")


def test_a_queue_is_flushed_before_its_commands_are_waited_for(real_backend, monkeypatch):
    device, flushed = real_backend.device, []
    theirs, gate = cl.CommandQueue(device.context), cl.UserEvent(device.context)
    block = SimpleNamespace(buffer=None)
    loan = loans.Loan(block, [gate, cl.enqueue_marker(theirs, wait_for=[gate])], set())
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda queue: flushed.append(queue))
    is_sent = loan.events[1].command_execution_status != cl.command_execution_status.QUEUED
    try:
        loan.await_caller(device.queue)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert is_sent or flushed == [theirs]


@pytest.mark.parametrize(
    ("target", "lanes", "sizes"), [("znver3", 16, (32, 64)), ("znver3", 8, (32, 32)), ("skylake-avx512", 16, (64, 64))]
)
def test_builtins_get_no_vectors_that_the_compilers_target_lacks(target, lanes, sizes, real_backend):
    class Reported:
        type, native_vector_width_float = cl.device_type.CPU, lanes
        version = f"OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-{target}"

        def __getattr__(self, name):
            return getattr(real_backend.device.handle, name)

    traits = qualification.read_traits(Reported())
    assert (traits.vector_bytes, traits.product_bytes) == sizes
    plainest = list(qualification._ladder(traits))[-1]
    assert dataclasses.replace(traits, **plainest).product_bytes == 16
