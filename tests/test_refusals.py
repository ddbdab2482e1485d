"""The driver refuses the Nth allocation, launch or build of a tiled solve, and of work in place."""

import itertools
from contextlib import suppress

import numpy as np
import pyopencl as cl
import pytest
from support import assert_same, quick, sample, scaled_residual

import clarray as ca
from clarray.backends import selection
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.memory.residency import Residency

HOST, RIGHT = sample((64, 64)), sample(64, seed=1)
CHANGED = np.concatenate([HOST[:1], HOST[1:] + HOST[:-1]])
PLACES = {"buffer": (Residency, "allocate"), "launch": (cl, "enqueue_nd_range_kernel")}


class Fault:
    """While entered, the call of `owner.name` with this number raises."""

    def __init__(self, owner, name, error, number):
        self.owner, self.name, self.error, self.calls_left = owner, name, error, number

    def __enter__(self):
        self.real = getattr(self.owner, self.name)

        def failing(*args, **kwargs):
            self.calls_left -= 1
            if self.calls_left == -1:
                raise self.error("refused")
            return self.real(*args, **kwargs)

        setattr(self.owner, self.name, failing)

    def __exit__(self, *_):
        setattr(self.owner, self.name, self.real)


def faults(owner, name, error, stride=1):
    """One for each call, until the work ends before the fault."""
    for number in itertools.count(0, stride):
        yield (fault := Fault(owner, name, error, number))
        if fault.calls_left >= 0:
            assert number > 0
            return


def solve_despite(fault, *allowed):
    a = ca.asarray(HOST)
    a[1:] += a[:-1]
    with fault, suppress(*allowed):
        assert scaled_residual(CHANGED, ca.asnumpy(ca.linalg.solve(a, RIGHT)), RIGHT) < 1
    assert_same(a, CHANGED)
    assert scaled_residual(CHANGED, ca.asnumpy(ca.linalg.solve(a, RIGHT)), RIGHT) < 1


@pytest.mark.parametrize("stride", quick([13, 1], 13))
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_refused_memory_is_overcome(tmp_path, place, stride):
    for number, fault in enumerate(faults(*place, cl.MemoryError, stride)):
        # A changed limit undoes the shrinking.
        with ca.config(memory_limit=(200 << 10) + number, max_buffer="8KiB", spill_dir=tmp_path):
            solve_despite(fault)


@pytest.mark.thorough
@pytest.mark.parametrize(("error", "seen"), [(cl.RuntimeError, ca.DeviceError), (KeyboardInterrupt,) * 2])
def test_a_failed_build_is_tried_again(real_backend, tiny_budget, monkeypatch, error, seen):
    for fault in faults(cl, "Kernel", error):
        fresh = OpenCLBackend(real_backend.device.handle, real_backend.device.traits)
        monkeypatch.setattr(selection, "backend_for", lambda _, fresh=fresh: fresh)
        solve_despite(fault, seen)


@pytest.mark.thorough
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize(("error", "seen"), [(cl.MemoryError, ()), (cl.LogicError, ca.DeviceError)])
def test_work_in_place_happens_once(monkeypatch, place, error, seen):
    monkeypatch.setattr("clarray.backends.opencl.routines.whole._WORTH_OVERWRITING", 0)

    def update(xp):
        x, rows = xp.asarray(HOST.round()), xp.asarray([3, 9, 3])
        x += 1
        xp.add.at(x, rows, 1)
        x[1:9] += x[:8]
        x[rows] += 2
        return x

    for number, fault in enumerate(faults(*place, error)):
        with ca.config(memory_limit=(64 << 20) + number):
            x = update(ca)
            with fault, suppress(seen):
                ca.evaluate(x)
            assert_same(x, update(np))
