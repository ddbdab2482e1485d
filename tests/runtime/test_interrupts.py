"""Ctrl-C may arrive between any two calls, not only where the driver is called."""

import gc
import itertools
import signal
import sys

import numpy as np
import pytest
from support import assert_same, sample

import clarray as ca


def evaluate_with_ctrl_c(arrays, moment):
    """Whether evaluation lasted until that moment, counted in calls."""
    calls = itertools.count()

    def count(frame, event, _):
        if event in ("call", "c_return") and next(calls) == moment:
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(count)
    try:
        ca.evaluate(*arrays)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    assert next(calls) <= moment, "the interrupt was lost"
    return False


@pytest.mark.parametrize(("limits", "stride"), [({}, 1), ({"memory_limit": "96KiB", "max_buffer": "8KiB"}, 401)])
def test_ctrl_c_at_any_moment(monkeypatch, limits, stride):
    monkeypatch.setattr("clarray.backends.opencl.executor.lowering._WORTH_OVERWRITING", 0)
    host = sample(12000, "float32")

    def program(xp):
        a, b = xp.asarray(host.copy()), xp.asarray(host + 1)
        a[1:] += a[:-1]
        b += 1
        return [a, b]

    with ca.config(**limits):
        assert_same(program(ca), program(np))
        for moment in itertools.count(0, stride):
            arrays = program(ca)
            was_interrupted = evaluate_with_ctrl_c(arrays, moment)
            assert_same(arrays, program(np))
            if not was_interrupted:
                break
    assert moment > 20 * stride
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_no_python_code_runs_when_arrays_go(tiny_budget, tmp_path):
    """Python would discard a KeyboardInterrupt that was raised there."""
    np.save(tmp_path / "x.npy", sample(9000))
    with ca.config(host_memory_limit="16KiB", spill_dir=tmp_path):
        arrays = [ca.asarray(sample(30_000)), ca.load(tmp_path / "x.npy", mmap_mode="r"), ca.asarray(sample(9))]
        arrays.append(arrays[1][:1000] + 1)
    calls = []
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    arrays.clear()
    sys.setprofile(None)
    assert calls == []
