"""Whole programs under `njit`, against plain Python and Numba."""

import shutil
import subprocess
import sys
import types

import bytecode_cases
import loop_programs
import numba_programs
import numpy as np
import pytest
from loop_support import check, interpreting, sharing_everything
from support import ROOT, environment_with

import clarray as ca

QUICK = ("mandelbrot", "histogram", "quicksort", "relax")
NAMES = [pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough) for name in numba_programs.CASES]


def check_generated(seed):
    function, text = loop_programs.program(seed)
    compiled = ca.njit(function)
    for n in (8, 7):
        got, expected = (loop_programs.outcome(each, loop_programs.arguments(seed, n)) for each in (compiled, function))
        assert got == expected, text


def check_colliding(seed, n=5):
    function, text = loop_programs.program(seed, collides=True)
    runs = (ca.njit(function), function)
    got, expected = (loop_programs.outcome(each, loop_programs.colliding_arguments(seed, n)) for each in runs)
    assert got == expected, text


@pytest.mark.parametrize("mapping", ["cpu", "gpu"])
@pytest.mark.parametrize("name", numba_programs.CASES)
def test_the_loop_trees_mean_what_the_programs_do(name, mapping):
    with interpreting(mapping):
        check(*numba_programs.CASES[name], size=5, parallel=True)


@pytest.mark.parametrize("mapping", ["cpu", "gpu"])
@pytest.mark.parametrize("seed", [*range(16), *(pytest.param(k, marks=pytest.mark.thorough) for k in range(16, 50))])
def test_generated_loops_may_run_in_the_order_that_a_device_gets(seed, mapping):
    with interpreting(mapping):
        check_generated(seed)


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(k, marks=pytest.mark.thorough) for k in range(8, 40))])
def test_generated_loops_whose_writes_collide_do_not_race(seed):
    with interpreting("gpu", seed):
        check_colliding(seed)


@pytest.mark.parametrize("seed", range(100, 108))
def test_a_translation_that_relies_on_no_guard(seed, monkeypatch):
    monkeypatch.setattr("clarray._loops.regions._MOST_GUARDED", 0)
    with interpreting("gpu"):
        check_generated(seed)


def test_functions_without_source_are_read_from_their_bytecode():
    for seed in range(60):
        function, text = loop_programs.program(seed)
        read = bytecode_cases.read_back(function)
        got, expected = (loop_programs.outcome(f, loop_programs.arguments(seed)) for f in (read, function))
        assert got == expected, text


def test_bytecode_of_every_shape():
    for name in ("expressions", "stars", "statements", "calls_before_branches"):
        bytecode_cases.check(getattr(bytecode_cases, name))
    for seed in range(100):
        bytecode_cases.check(*bytecode_cases.random_function(seed))


@pytest.mark.parametrize(
    "name", ["quicksort", "maze", "relax", "histogram", "kmeans", "ising", "with_graph_operations"]
)
def test_programs_without_source(name):
    function, make = numba_programs.CASES[name]
    with interpreting("cpu"):
        check(types.FunctionType(function.__code__.replace(co_filename="<string>"), function.__globals__), make, 5)


@pytest.mark.parametrize("name", NAMES)
def test_programs_on_the_device(name):
    with sharing_everything():
        check(*numba_programs.CASES[name], parallel=True)
        check(*numba_programs.CASES[name], size=12, wrap=ca.asarray, parallel=True)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(2))
def test_generated_loops_on_the_device_agree_with_numba(seed, families):
    numba, function = pytest.importorskip("numba"), loop_programs.program(seed)[0]
    with sharing_everything():
        got = loop_programs.outcome(ca.njit(function), loop_programs.arguments(seed))
    assert got == loop_programs.outcome(numba.njit(boundscheck=True)(function), loop_programs.arguments(seed))


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_no_race_and_no_stray_access_under_oclgrind(kind, tmp_path):
    assert shutil.which("oclgrind"), "this test needs Oclgrind: install the package oclgrind"
    command = [
        "oclgrind",
        "--data-races",
        "--max-errors",
        "5",
        "--log",
        tmp_path / "log",
        sys.executable,
        __file__,
        kind,
    ]
    paths = f"{ROOT}:{ROOT / 'tests/support'}"
    environment = environment_with(CLARRAY_DEVICE="oclgrind", PYTHONPATH=paths)
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert (tmp_path / "log").read_text() == ""
    assert process.returncode == 0, process.stderr[-4000:]


def simulate(kind, jobs):
    import dataclasses
    import re

    from clarray.backends.opencl.backend import OpenCLBackend
    from clarray.backends.runtime import selection

    simulator, choose = selection.current_backend().device, selection.backend_for
    traits = dataclasses.replace(simulator.traits, kind=kind, max_group=4, compute_units=2, has_double=True)
    backend = OpenCLBackend(simulator.handle, traits)
    selection.backend_for = lambda choice: choose(choice) if choice == "numpy" else backend
    build = backend.device.build
    # The simulator lacks the instructions that these stand for.
    builtins = re.compile(r"__builtin_(sqrt|fabs|copysign|floor|ceil|trunc|rint)f?\(")
    backend.device.build = lambda name, source, size: build(name, builtins.sub(r"\1(", source), size)
    with sharing_everything(), np.errstate(all="ignore"):
        for job in jobs or [*QUICK, "bodies", "edit_distance", *map(str, range(4)), "colliding1"]:
            print(job, file=sys.stderr, flush=True)
            if job in numba_programs.CASES:
                check(*numba_programs.CASES[job], size=5, parallel=True)
            else:
                (check_generated if job.isdecimal() else check_colliding)(int(job.removeprefix("colliding")))


if __name__ == "__main__":
    simulate(sys.argv[1], sys.argv[2:])
