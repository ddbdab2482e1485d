"""Tests run real kernels on the best device, and fail if there is none."""

import dataclasses
import functools
import os

# PoCL would compile every kernel a second time for its work-group size, which only costs time here.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
# Idle BLAS threads spin, on the cores that compile kernels.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pyopencl as cl
import pytest

import clarray as ca
from clarray.backends import selection
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.memory.pool import Pool

# Arrays over 8 KiB are cut into tiles of 512 elements, and two dozen of those fit.
TINY = {"memory_limit": "96KiB", "max_buffer": "8KiB"}


def pytest_addoption(parser):
    parser.addoption("--as-gpu", action="store_true", help="run the GPU kernels everywhere, even on a CPU device")


@functools.cache
def _described(backend, **changes):
    described = OpenCLBackend(backend.device.handle, dataclasses.replace(backend.device.traits, **changes))
    if backend.device.traits.is_cpu and not described.device.traits.is_cpu:
        described.device.compiler.flags.append("-cl-opt-disable")  # optimising barriers takes PoCL ten times as long
    return described


@pytest.fixture(scope="session")
def real_backend():
    backend = selection.backend_for(None)
    assert isinstance(backend, OpenCLBackend), "no OpenCL device works: see `clarray info`"
    return backend


@pytest.fixture
def describe_device(real_backend, monkeypatch):
    """Use the real device as if it had other traits."""
    choose = selection.backend_for

    def describe(**changes):
        backend = _described(real_backend, **changes)
        monkeypatch.setattr(selection, "backend_for", lambda choice: backend if choice is None else choose(choice))
        return backend

    return describe


@pytest.fixture
def portable_gpu(describe_device):
    """The kernels and transfers that any GPU gets."""
    return describe_device(kind="gpu", max_group=256, compute_units=2, compute_capability=None)


@pytest.fixture(autouse=True)
def device(request, real_backend):
    """The device that the test runs on."""
    use_gpu_kernels = request.config.getoption("--as-gpu")
    return (request.getfixturevalue("portable_gpu") if use_gpu_kernels else real_backend).device


@pytest.fixture(params=["native", "portable"])
def families(request):
    """Run a test on the device's own kernels, and on the portable GPU ones."""
    if request.param == "portable":
        request.getfixturevalue("portable_gpu")


@pytest.fixture
def interpreted():
    """For wide tables of compositions, which would compile too many kernels."""
    with ca.config(device="numpy"):
        yield


@pytest.fixture
def tiny_budget():
    with ca.config(**TINY):
        yield


@pytest.fixture(params=["roomy", "tiny"])
def budgets(request):
    """Run a test with room to spare, and again with arrays that do not fit."""
    if request.param == "tiny":
        request.getfixturevalue("tiny_budget")


@pytest.fixture(autouse=True)
def poisoned_buffers(monkeypatch):
    """Fill each fresh or recycled buffer with NaNs, so that reading what nothing wrote shows."""

    def poisoning(method):
        def wrapper(pool, size, *args, **kwargs):
            block = method(pool, size, *args, **kwargs)
            holds_a_tile = method.__name__ == "create" and args and args[0] is not None
            if block is not None and not holds_a_tile and size <= 1 << 26:
                block.last_use = cl.enqueue_fill_buffer(pool._queues.current, block.buffer, np.uint8(255), 0, size)
            return block

        return wrapper

    monkeypatch.setattr(Pool, "create", poisoning(Pool.create))
    monkeypatch.setattr(Pool, "reuse", poisoning(Pool.reuse))


@pytest.fixture
def rng():
    return np.random.default_rng(0)
