"""Every portable kernel under Oclgrind, a strict OpenCL 1.2 that reports races and stray accesses.

It runs in a process of its own, as `oclgrind python test_other_drivers.py DEVICE JOB`.
"""

import dataclasses
import os
import re
import shutil
import subprocess
import sys
import warnings

import pyopencl as cl
import pytest
import tour
from support import ROOT

import clarray as ca
from clarray.backends import selection
from clarray.backends.opencl.backend import OpenCLBackend

pytestmark = pytest.mark.thorough

DEVICES = {
    "cpu": {"kind": "cpu"},
    "old laptop GPU": {"kind": "gpu", "max_group": 256, "has_double": False},
}
ARGUMENT_BYTES, LOCAL_BYTES = 1024, 32 << 10
NVIDIA_ONLY = {"lu_panel_grid"}


def simulate(device, jobs, cache):
    """The names of the kernels that the jobs launched."""
    assert shutil.which("oclgrind"), "these tests need Oclgrind: install the package oclgrind"
    log = cache / "findings"
    command = ["oclgrind", "--data-races", "--max-errors", "5", "--log", log, sys.executable, __file__, device, *jobs]
    path = os.pathsep.join(map(str, [ROOT, ROOT / "tests"]))
    environment = {**os.environ, "PYTHONPATH": path, "CLARRAY_CACHE_DIR": str(cache), "CLARRAY_DEVICE": "oclgrind"}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert log.read_text() == ""
    assert process.returncode == 0, process.stderr[-4000:]
    return set(process.stdout.split())


@pytest.mark.parametrize("device", DEVICES)
def test_every_kernel_runs_clean(tmp_path, device):
    launched = simulate(device, [job.__name__ for job in tour.JOBS], tmp_path)
    texts = "".join(path.read_text() for path in (ROOT / "backends/opencl/kernels").glob("*.cl"))
    written = set(re.findall(r"KERNEL void (\w+)", texts)) - NVIDIA_ONLY - {"self_test"}
    assert written - launched == set(), "add a job to tour.py"


def run(name, jobs):
    """Run jobs on the simulator, within the limits that every device has, and print the kernels' names."""
    warnings.simplefilter("error", ca.HostFallbackWarning)
    simulator, choose = selection.current_backend().device, selection.backend_for
    backend = OpenCLBackend(simulator.handle, dataclasses.replace(simulator.traits, compute_units=2, **DEVICES[name]))
    selection.backend_for = lambda choice: choose(choice) if choice == "numpy" else backend
    device = backend.device
    build, launch = device.build, device.launch

    def checked_build(name, source, group_size):
        assert group_size <= device.traits.max_group, name
        if not device.traits.has_double:
            assert "double" not in re.sub(r"//.*", "", source), name
        # The simulator lacks the instructions that these stand for.
        source = re.sub(r"__builtin_(sqrt|fabs|copysign|floor|ceil|trunc|rint)f?\(", r"\1(", source)
        program = build(name, source, group_size)
        used = program.kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device.handle)
        assert used <= LOCAL_BYTES, name
        print(name)
        return program

    def checked_launch(program, label, groups, blocks, *structs):
        assert 8 * len(blocks) + sum(map(len, structs)) <= ARGUMENT_BYTES, label
        launch(program, label, groups, blocks, *structs)

    device.build, device.launch = checked_build, checked_launch
    for job in jobs:
        getattr(tour, job)("float64" if device.traits.has_double else "float32")


if __name__ == "__main__":
    run(sys.argv[1], sys.argv[2:])
