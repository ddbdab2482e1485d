import dataclasses
import json
import os
import subprocess
import sys
import time
from math import prod

import numpy as np
import psutil
import pytest
import rigged_tuner
from support import INEXACT, check, environment_with, sample

import clarray as ca
from clarray._cli import bench_cases, main
from clarray.backends.opencl.compiler import tuning_file
from clarray.backends.opencl.executor import lowering
from clarray.backends.opencl.kernels.gemm import gemm, gemm_choice, gemm_launch, gemm_nvidia, gemm_portable
from clarray.backends.opencl.kernels.gemm.gemm_family import Factor, Problem
from clarray.backends.opencl.tuning import trial, tuner
from clarray.backends.opencl.tuning.journal import STARTED, WITHDRAWN, Journal, Outcome
from clarray.ops.schedule import planner

FLOAT32 = np.dtype("float32")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """One folder for all these tests, so that their workers share compiled kernels."""
    return tmp_path_factory.mktemp("cache")


def forget_launches():
    for cached in (gemm_launch._prepare, lowering.lowering, planner._plans):
        cached.cache_clear()


@pytest.fixture(autouse=True)
def untuned(cache, device):
    with ca.config(cache_dir=cache):
        yield
        tuning_file.forget(device.traits)
    forget_launches()
    gemm_launch._unbuildable.clear()


@pytest.fixture
def family(device):
    return gemm_choice.family_for(device, FLOAT32)


@pytest.fixture
def candidates(family, device):
    return family.candidates(device.traits, FLOAT32, "large")


@pytest.fixture
def stored(family, device, candidates):
    """The second candidate, stored for products of every size."""
    for size in ("large", "medium", "small"):
        entry = family.entry(family.candidates(device.traits, FLOAT32, size)[1])
        tuning_file.store(device.traits, family.entry_name(FLOAT32, size), entry)
    forget_launches()
    return candidates[1]


def rig(patch, plan, log):
    """The rigged tuner's products are so small that most candidates would be the same launch."""
    rigged_tuner.rig(patch, plan, log)
    patch(tuner.Search, "_distinct", lambda self, candidates: candidates)


RIGGED_RUN = """
import sys, rigged_tuner
rigged_tuner.rig(setattr, ["slow", "good", "hang"], sys.argv[1])
rigged_tuner.tuner.Search._distinct = lambda self, candidates: candidates
rigged_tuner.main(["tune", "float32"])
"""


def trials(log):
    """The process id and the candidate of each worker so far."""
    return [tuple(map(int, line.split())) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def wait_until(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.thorough
def test_each_kind_of_bad_candidate_costs_only_itself(monkeypatch, tmp_path, capsys, device, family, candidates):
    plan = ["slow", "crash", "hang", "miscompile", "edge", "good"]
    rig(monkeypatch.setattr, plan, tmp_path / "log")
    run_worker = tuner._run_worker

    def impatient(job, seconds):
        return run_worker(job, 1 if job["parameters"] == candidates[2]._asdict() else seconds)

    monkeypatch.setattr(tuner, "_run_worker", impatient)
    with ca.config(progress=True):
        assert main(["tune", "GEMM", "Float32", "--budget", "1000", "--time-limit", "100"]) == 0
    text, bar = capsys.readouterr()
    for candidate, status in zip(candidates[1:], ["crash", "hang", "compile error", "wrong result"], strict=False):
        assert f"{tuple(candidate)}: {status}" in text
    assert all(word in text for word in ("before", "after", "6/6"))
    assert "6/6" in bar
    assert family.tuned(device.traits, FLOAT32, "large") == candidates[5]
    assert all(has_ended(pid) for pid, _ in trials(tmp_path / "log"))
    path = tuning_file.path_for(device.traits)
    assert list(path.parent.iterdir()) == [path]
    assert os.name != "posix" or path.stat().st_mode & 0o077 == path.parent.stat().st_mode & 0o077 == 0


@pytest.mark.thorough
def test_a_killed_run_goes_on_where_it_was(monkeypatch, tmp_path, capsys, cache, request, device, family, candidates):
    if request.config.getoption("--as-gpu"):
        pytest.skip("another process would see the real device")
    log = tmp_path / "log"
    command = [sys.executable, "-c", RIGGED_RUN, str(log)]
    with subprocess.Popen(command, env=environment_with(CLARRAY_CACHE_DIR=cache)) as run:
        try:
            wait_until(lambda: len(trials(log)) == 3 or run.poll() is not None)
        finally:
            run.kill()
    wait_until(lambda: has_ended(trials(log)[2][0]))
    assert family.tuned(device.traits, FLOAT32, "large") == candidates[1]

    rig(monkeypatch.setattr, ["slow", "good", "overrun"], log)
    assert main(["tune", "float32"]) == 0
    assert [place for _, place in trials(log)] == [0, 1, 2, 2]
    text = capsys.readouterr().out
    assert "going on after 2 of 3" in text
    assert f"{tuple(candidates[2])}: wrong result" in text


def test_the_budget_ends_a_trial_without_blaming_it(monkeypatch, tmp_path, capsys, device, family, stored):
    rig(monkeypatch.setattr, ["hang", "hang"], tmp_path / "log")
    for _ in range(3):
        assert main(["tune", "float32", "--budget", "0.1"]) == 0
        text = capsys.readouterr().out
        assert "Candidates left: 2" in text
        assert "Left out" not in text
    assert family.tuned(device.traits, FLOAT32, "large") == stored
    assert main(["tune", "--reset"]) == 0
    assert not list(tuning_file.path_for(device.traits).parent.iterdir())


@pytest.mark.parametrize(
    ("outcomes", "winner"),
    [
        ([("ok", "", 1, 1), ("ok", "", 0.99, 1), ("ok", "", 2, 1)], 0),
        ([("ok", "", 1, 1), ("ok", "", 0.9, 1), ("ok", "", 1.6, 2)], 2),
        ([("crash",), ("ok", "", 2, 2), ("ok", "", 3, 3)], 1),
        ([("crash",), ("hang",), ("crash",)], 0),
    ],
)
def test_the_default_gives_way_only_to_a_clear_gain(monkeypatch, device, candidates, outcomes, winner):
    search = tuner.Search(device, FLOAT32, "large")
    for candidate, outcome in zip(candidates, outcomes, strict=False):
        monkeypatch.setattr(tuner, "_run_worker", lambda job, seconds, outcome=outcome: Outcome(*outcome))
        search.attempt(candidate, 1, 1)
    assert search.best() == candidates[winner]


def test_candidates_that_give_the_same_launch_are_left_out(describe_device):
    device = describe_device(kind="cpu", vector_bytes=32, shares_host_memory=True).device

    def largest_blocks(cores):
        traits = dataclasses.replace(device.traits, compute_units=cores)
        return {each.largest_block for each in tuner.Search(device.described_by(traits), FLOAT32, "large").candidates}

    assert [largest_blocks(cores) for cores in (2, 4, 16)] == [{528, 1056, 2112}, {528, 1056}, {1056}]


@pytest.mark.parametrize(("rate", "side"), [(1e12, 256), (5e6, 128), (1e3, 32)])
def test_a_slow_driver_is_timed_on_smaller_products(monkeypatch, device, rate, side):
    device.memory.follow_options()
    monkeypatch.setattr(trial.Product, "seconds", lambda product, multiply: prod(product._shape) / rate)
    assert trial._affordable(device, FLOAT32, [(1, 256, 256, 256)], [None]) == [(1, side, side, side)]


def test_the_journal_survives_damage_and_a_candidate_that_stops_the_machine(tmp_path):
    path = tmp_path / "journal"
    path.write_bytes(b'\xff\x00\n[[], "hang", ""]\n["zero", "ok", "", 0, 0]\n7\n["torn", "ok", "", 1.')
    journal = Journal(path)
    journal.record("whole", Outcome("ok", "", 1, 2))
    for key, states in {"once": [STARTED], "twice": [STARTED] * 2, "patient": [STARTED, WITHDRAWN] * 2}.items():
        for state in states:
            journal.record(key, Outcome(state))
    journal = Journal(path)
    assert journal.outcome("whole") == Outcome("ok", "", 1, 2)
    assert journal.outcome("twice").status == "crash"
    assert [journal.outcome(key) for key in ("zero", "torn", "once", "patient")] == [None] * 4


def test_a_file_of_format_1_is_read(device, family, candidates):
    traits = device.traits
    entry = {"kernel": family.entry(candidates[1])["kernel"], "parameters": candidates[1]._asdict()}
    content = {
        "format": 1,
        "device": {"name": traits.name, "platform": traits.platform, "driver": traits.driver},
        "results": {f"matmul/{family.name}/float32/large": entry, "a later routine": [1]},
    }
    tuning_file.path_for(traits).parent.mkdir(exist_ok=True)
    tuning_file.path_for(traits).write_text(json.dumps(content))
    assert family.tuned(traits, FLOAT32, "large") == candidates[1]
    assert family.tuned(dataclasses.replace(traits, driver="newer"), FLOAT32, "large") == candidates[0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:100],
        lambda text: "",
        lambda text: "[" * 100_000,
        lambda text: "[1]",
        lambda text: text.replace('"format": 1', '"format": 2'),
        lambda text: text.replace('"driver": "', '"driver": "another '),
        lambda text: text.replace('"kernel": "', '"kernel": "older '),
        lambda text: text.replace('"depth": ', '"depth": -'),
        lambda text: json.dumps(json.loads(text) | {"results": 3}),
    ],
)
def test_a_bad_file_costs_only_the_tuning(device, family, candidates, stored, damage):
    path = tuning_file.path_for(device.traits)
    path.write_text(damage(path.read_text()))
    assert family.tuned(device.traits, FLOAT32, "large") == candidates[0]
    tuning_file.store(device.traits, family.entry_name(FLOAT32, "large"), family.entry(stored))
    assert family.tuned(device.traits, FLOAT32, "large") == stored


def test_a_failed_write_leaves_the_old_file(monkeypatch, device, stored):
    path = tuning_file.path_for(device.traits)
    before = path.read_bytes()

    def full(handle):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        tuning_file.store(device.traits, "another", {})
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


def multiply(m, k, n):
    check(lambda xp, a, b: a @ b, sample((m, k), "float32"), sample((k, n), "float32", 1), ulps=8, scale=k)


@pytest.mark.parametrize("builds", [True, False])
def test_products_use_stored_parameters_if_they_build(monkeypatch, device, family, stored, builds):
    places = []

    def variant(traits, problem, parameters):
        places.append(family.candidates(traits, FLOAT32, family.size_of(traits, problem)).index(parameters))
        made = family.variant(traits, problem, parameters)
        return made if builds or places[-1] == 0 else made._replace(text="#error no\n")

    noting = family._replace(variant=variant)
    monkeypatch.setattr(gemm, "family_for", lambda device, dtype: family if device.is_rehearsal else noting)
    multiply(50, 60, 70)
    assert [*dict.fromkeys(places)] == ([1] if builds else [1, 0])  # a step starts again after it has waited
    places.clear()
    tuning_file.path_for(device.traits).unlink()  # it is not read again
    multiply(51, 61, 71)
    assert set(places) == {1 if builds else 0}


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in INEXACT])
def test_candidates_keep_to_the_device_limits(device, dtype):
    for group in (1, 4, 64, 256):
        traits = dataclasses.replace(device.traits, kind="gpu", max_group=group, local_memory=32 << 10)
        for side, rows, columns, depth in gemm_portable.candidates(traits, dtype, "large"):
            assert 0 < side**2 <= group
            assert depth * (side * rows + 4 + side * columns + 4) * dtype.itemsize <= 32 << 10
    for family in gemm_nvidia.families_for(hopper(device), np.finfo(dtype).dtype):
        for size in family.tuned_sizes:
            for tiling in family.candidates(traits, dtype, size):
                assert tiling.group_size <= 256
                assert tiling.group_size % tiling.tile_rows == tiling.group_size % tiling.tile_columns == 0
                assert tiling.depth * np.finfo(dtype).dtype.itemsize % 128 == 0


def hopper(device):
    return dataclasses.replace(device.traits, kind="gpu", max_group=1024, compute_units=132, compute_capability=(9, 0))


@pytest.mark.parametrize("dtype", [FLOAT32, np.dtype("float64")])
def test_matrix_units_get_tiles_and_parts_that_fill_the_device(device, dtype):
    traits = hopper(device)
    family = gemm_nvidia.families_for(traits, dtype)[0]

    def problem(m, n, k):
        return Problem(dtype, 1, m, n, k, Factor(k, 1, True), Factor(1, n, True), 1, 0)

    shapes = {"large": (8192, 8192, 8192), "medium": (1024, 1024, 1024), "small": (100_000, 12, 512)}
    for size, shape in shapes.items():
        assert (family.size_of(traits, problem(*shape)), family.parts(traits, problem(*shape))) == (size, 1)
    assert family.parts(traits, problem(256, 256, 100_000)) == 132 // 4


def test_matrix_units_are_chosen_by_card_and_type(device):
    def names(capability, dtype):
        traits = dataclasses.replace(device.traits, compute_capability=capability)
        return [family.name for family in gemm_nvidia.families_for(traits, np.dtype(dtype))]

    assert names((9, 0), "float32") == ["hopper", "nvidia"]
    assert names((9, 0), "float64") == names((10, 0), "float32") == names((8, 0), "float64") == ["nvidia"]
    assert names((9, 0), "int32") == names((8, 6), "float32") == names(None, "float32") == []


@pytest.mark.thorough
def test_portable_tiles_that_are_not_square(portable_gpu):
    device, family = portable_gpu.device, gemm_portable.FAMILY
    device.memory.follow_options()
    a, b = sample((131, 37), "float32"), sample((37, 133), "float32", 1)
    for tiling in [(16, 8, 4, 16), (8, 4, 4, 32)]:
        c, result = device.empty((131, 133), FLOAT32), np.empty((131, 133), FLOAT32)
        factors = device.upload(a, FLOAT32), device.upload(b, FLOAT32)
        gemm.multiply_with(device, family, gemm_portable.Tiling(*tiling), c, *factors)
        device.memory.transfers.download(c.block, result)
        np.testing.assert_allclose(result, a @ b, atol=1e-4)


@pytest.mark.thorough
def test_the_real_worker_passes_the_default(monkeypatch, device, candidates):
    monkeypatch.setattr(tuner, "_timed_shapes", lambda device, size: [(1, 600, 70, 50)])
    search = tuner.Search(device, np.dtype("complex64"), "large")
    search.attempt(search.default, 200, 200)
    assert search.outcomes()[search.default].status == "ok"


@pytest.mark.parametrize("arguments", [["float8"], ["--budget", "0"], ["--budget", "nan"], ["--time-limit", "soon"]])
def test_bad_arguments(arguments, capsys):
    with pytest.raises(SystemExit):
        main(["tune", *arguments])
    assert repr(arguments[-1]) in capsys.readouterr().err


def test_what_cannot_be_tuned_is_a_message(describe_device, capsys):
    assert main(["tune", "--device", "numpy"]) == 2
    describe_device(has_double=False)
    assert main(["tune", "float64"]) == 2
    assert "no double precision" in capsys.readouterr().err


@pytest.mark.parametrize("name", bench_cases.CASES)
def test_each_benchmark_tells_right_from_wrong(name):
    case = bench_cases.CASES[name](FLOAT32, 24, False)
    result = case.work(np, *case.inputs)
    if isinstance(result, tuple):
        spoiled = (*result[:-1], result[-1][::-1])
    else:
        spoiled = np.roll(result, 1) if result.dtype.kind == "i" else result * 1.01 + 0.01
    assert case.error(result) <= case.tolerance < case.error(spoiled)


def test_bench_gives_the_mean_over_shapes(monkeypatch, capsys):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    options = ["--device", "numpy", "--size", "8", "--repeats", "1", "--peers", "numpy", "--dtypes", "FLOAT64"]
    assert main(["bench", *options, "--only", "shapes", "qr", "--json"]) == 0
    report, log = capsys.readouterr()
    ratios = [row["results"]["NumPy"]["ratio"] for row in json.loads(report)["benchmarks"]]
    assert len(ratios) == 7
    assert f"geometric mean: {prod(ratios[:6]) ** (1 / 6):.2f}x NumPy" in log
