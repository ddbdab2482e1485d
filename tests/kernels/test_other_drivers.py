"""Every portable kernel under Oclgrind, a strict OpenCL 1.2 that reports races and stray accesses.

It runs in a process of its own, as `oclgrind python test_other_drivers.py cpu|gpu|laptop [JOB ...]`.
"""

import contextlib
import dataclasses
import functools
import itertools
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import old_laptop
import pytest
from support import ROOT, environment_with

import clarray as ca
from clarray._cli import tour
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.runtime import selection

pytestmark = pytest.mark.thorough

FOR_CPUS = ("_cpu", "_serial")
NVIDIA_ONLY = {
    "gemm_hopper",
    "gemm_nvidia",
    "halves_pack",
    "lu_collect",
    "lu_panel_grid",
    "lu_relay",
    "ozaki_join",
    "ozaki_measure",
    "ozaki_split",
    "packed_hopper",
    "packed_warps",
    "substitute_relay",
    "tridiagonal_grid",
}
# The kernels for large arrays start early here, since a simulator would take minutes to reach them.
KERNELS = "clarray.backends.opencl.kernels"
THRESHOLDS = {
    "maps": [mock.patch(f"{KERNELS}.elementwise.maps._WORTH_TILING", 0)],
    "reductions": [mock.patch(f"{KERNELS}.reduce.suiting._LARGE", 2500)],
    "spectra": [mock.patch(f"{KERNELS}.spectral.small_spectrum.LARGEST", 12)],
    "sorts": [
        contextlib.nullcontext(),
        mock.patch.multiple(f"{KERNELS}.sort.sorting", _WOVEN_PER_UNIT=0, _LEAST_CPU_SHARE=1024),
    ],
}


def simulate(device, folder):
    """The sources of the kernels that the tour built."""
    assert shutil.which("oclgrind"), "these tests need Oclgrind: install the package oclgrind"
    log = folder / "findings"
    command = ["oclgrind", "--data-races", "--max-errors", "5", "--log", log, sys.executable, __file__, device]
    environment = environment_with(CLARRAY_CACHE_DIR=folder, CLARRAY_DEVICE="oclgrind")
    process = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800, check=False
    )
    assert log.read_text() == ""
    assert process.returncode == 0, process.stderr[-4000:]
    return sorted(folder.glob("*.cl"))


def assert_all_among(sources, is_wanted):
    """Each wanted file of kernels is part of one of the sources."""
    built = "".join(path.read_text() for path in sources)
    texts = {path.stem: path.read_text() for path in (ROOT / "backends/opencl/kernels").rglob("*.cl")}
    kernels = {name: text for name, text in texts.items() if re.search(r"^(KERNEL void|ENTRY\()", text, re.MULTILINE)}
    missing = {name for name, text in kernels.items() if is_wanted(name) and text not in built}
    assert missing - NVIDIA_ONLY == set(), "add a job to tour.py"


def test_every_kernel_runs_clean_as_on_a_cpu(tmp_path):
    assert_all_among(simulate("cpu", tmp_path), lambda name: name.endswith(FOR_CPUS))


def test_every_kernel_runs_clean_as_on_a_gpu_with_float64(tmp_path):
    assert_all_among(simulate("gpu", tmp_path), lambda name: not name.endswith(FOR_CPUS))


def test_every_kernel_runs_clean_as_on_an_old_laptop(tmp_path):
    sources = simulate("laptop", tmp_path)
    assert_all_among(sources, lambda name: not name.endswith(FOR_CPUS))
    # The simulator has 64-bit addresses and float64 whatever it is told. This target has neither.
    assert shutil.which("clang"), "this test needs Clang: install the package clang"
    target = ["-target", "spir", "-cl-std=CL1.2", "-Xclang", "-cl-ext=-cl_khr_fp64"]
    style = ["-Wno-bitwise-conditional-parentheses", "-Wno-constant-logical-operand"]
    command = ["clang", *target, "-fsyntax-only", "-Werror", *style, *sources]
    process = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert process.returncode == 0, process.stderr[:4000]


def run(kind, jobs):
    """Run jobs on the simulator, within the laptop's limits, and save each kernel's source in this folder."""
    warnings.simplefilter("error", ca.HostFallbackWarning)
    simulator, choose = selection.current_backend().device.handle, selection.backend_for
    traits = old_laptop.traits_on(simulator)
    backend = OpenCLBackend(
        simulator, traits if kind == "laptop" else dataclasses.replace(traits, kind=kind, has_double=True)
    )
    selection.backend_for = lambda choice: choose(choice) if choice == "numpy" else backend
    old_laptop.hold_to_limits(backend)
    build, numbers = backend.device.build, itertools.count()

    @functools.cache
    def saving_build(name, source, group_size):
        Path(f"{name}.{next(numbers)}.cl").write_text(f"#define GROUP_SIZE {group_size}\n{source}")
        # The simulator lacks the instructions that these stand for.
        source = re.sub(r"__builtin_(sqrt|fabs|copysign|floor|ceil|trunc|rint)f?\(", r"\1(", source)
        return build(name, source, group_size)

    backend.device.build = saving_build
    real = "float64" if backend.has_double else "float32"
    for job in tour.SMALL_JOBS:
        if not jobs or job.__name__ in jobs:
            for thresholds in THRESHOLDS.get(job.__name__, [contextlib.nullcontext()]):
                with thresholds:
                    job(real)


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2:])
