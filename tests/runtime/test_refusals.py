"""The Nth allocation, transfer, build, launch or spill fails or is interrupted, for every N.

Either the result is right or the error is clear. Arrays keep their values, and the next computation works.
"""

import errno
import itertools
import sys
from contextlib import contextmanager

import numpy as np
import pyopencl as cl
import pytest
from support import TINY, USUAL_DTYPE, assert_same, quick, sample, scaled_residual

import clarray as ca
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.memory.residency import Residency
from clarray.backends.opencl.memory.spill import SpillFile
from clarray.backends.runtime import selection

ORDER = 64 if USUAL_DTYPE == "float64" else 90  # about 32 KiB, so that a solve must spill
HOST, RIGHT, BALLAST = sample((ORDER, ORDER)), sample(ORDER, seed=1), sample((90, 90), "int64")
CHANGED = np.concatenate([HOST[:1], HOST[1:] + HOST[:-1]])


def driver_error(kind, code):
    return kind(cl._cl._ErrorRecord(msg="", code=getattr(cl.status_code, code), routine="clSomething"))


def out_of_memory(number):
    """Drivers say it in three ways."""
    return [
        driver_error(cl.MemoryError, "MEM_OBJECT_ALLOCATION_FAILURE"),
        driver_error(cl.RuntimeError, "OUT_OF_RESOURCES"),
        driver_error(cl.RuntimeError, "OUT_OF_HOST_MEMORY"),
    ][number % 3]


PLACES = {
    "allocation": (Residency, "allocate"),
    "transfer": (cl, "enqueue_copy"),
    "read": (cl._cl, "_enqueue_read_buffer"),
    "build": (cl.Program, "build"),
    "launch": (cl, "enqueue_nd_range_kernel"),
    "flush": (cl.CommandQueue, "flush"),
    "wait": (cl.Event, "wait"),
    "spill": (SpillFile, "write"),
}
# What is raised, then what the user may see of it, and in which words.
ERRORS = {
    "refused": (out_of_memory, (), ""),
    "failed": (lambda _: driver_error(cl.LogicError, "INVALID_OPERATION"), ca.DeviceError, "clarray info"),
    "interrupted": (lambda _: KeyboardInterrupt(), KeyboardInterrupt, ""),
    "full": (lambda _: OSError(errno.ENOSPC, "No space left on device"), OSError, "spill_dir"),
}


def cases(*places):
    return [f"{error} {place}" for place in places for error in ("refused", "failed", "interrupted")]


class Fault:
    def __init__(self, case, number):
        error, place = case.split()
        (self._make, self._seen, self._words), (self._owner, self._name) = ERRORS[error], PLACES[place]
        self.number, self.has_struck = number, False

    @contextmanager
    def armed(self):
        """Within it the call with this number raises, and only a clear error may come of that."""
        real, calls = getattr(self._owner, self._name), itertools.count()

        def failing(*args, **kwargs):
            if next(calls) == self.number:
                self.has_struck = True
                raise self._make(self.number)
            return real(*args, **kwargs)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self._owner, self._name, failing)
            try:
                yield
            except self._seen as error:
                assert self.has_struck
                assert self._words in str(error)
            else:
                assert not (self.has_struck and self._seen is KeyboardInterrupt), "the interrupt was lost"


def faults(case, stride=1):
    """One for each call, until the work ends before the fault."""
    for number in itertools.count(0, stride):
        yield (fault := Fault(case, number))
        if not fault.has_struck:
            assert number > 0
            return


def solve_despite(fault, spill_dir):
    # A changed limit undoes the shrinking that follows a refusal.
    limits = TINY | {"memory_limit": (96 << 10) + fault.number, "host_memory_limit": "16KiB"}
    with ca.config(**limits, spill_dir=spill_dir):
        ballast, a = ca.asarray(BALLAST), ca.asarray(HOST)
        a[1:] += a[:-1]
        with fault.armed():
            assert scaled_residual(CHANGED, ca.asnumpy(ca.linalg.solve(a, RIGHT)), RIGHT) < 1
        assert_same([a, ballast], [CHANGED, BALLAST])
        assert scaled_residual(CHANGED, ca.asnumpy(ca.linalg.solve(a, RIGHT)), RIGHT) < 1


@pytest.mark.parametrize("stride", quick([17, 1], 17))
@pytest.mark.parametrize(
    "case", [*cases("allocation", "transfer", "read", "launch", "flush"), "full spill", "interrupted spill"]
)
def test_a_solve_beyond_memory(tmp_path, case, stride):
    for fault in faults(case, stride):
        solve_despite(fault, tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("case", cases("transfer", "wait"))
def test_a_solve_whose_tiles_travel_in_the_background(portable_gpu, monkeypatch, tmp_path, case):
    users = [each for name, each in sys.modules.items() if name.startswith("clarray") and "LARGE_BYTES" in vars(each)]
    assert users
    for module in users:
        monkeypatch.setattr(module, "LARGE_BYTES", 1024)
    for fault in faults(case, stride=7):
        solve_despite(fault, tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("case", cases("build"))
def test_a_failed_build_is_tried_again(device, monkeypatch, tmp_path, case):
    for fault in faults(case):
        fresh = OpenCLBackend(device.handle, device.traits, device.queue)  # a GPU has room for only so many contexts
        monkeypatch.setattr(selection, "backend_for", lambda _, fresh=fresh: fresh)
        solve_despite(fault, tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("case", cases("allocation", "launch"))
@pytest.mark.parametrize("stages_at_once", [1000, 1])
def test_work_in_place_happens_once(monkeypatch, case, stages_at_once):
    monkeypatch.setattr("clarray.backends.opencl.executor.run._MOST_STAGES", stages_at_once)
    monkeypatch.setattr("clarray.backends.opencl.executor.lowering._WORTH_OVERWRITING", 0)

    def update(xp):
        x, rows = xp.asarray(HOST.round()), xp.asarray([3, 9, 3])
        x += 1
        xp.add.at(x, rows, 1)
        x[1:9] += x[:8]
        x[rows] += 2
        for _ in range(3):
            x[1:9] += x[:8]
        return x

    for fault in faults(case):
        with ca.config(memory_limit=(64 << 20) + fault.number):
            x = update(ca)
            with fault.armed():
                ca.evaluate(x)
            assert_same(x, update(np))
