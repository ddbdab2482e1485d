"""Tests run real kernels on the best device, and fail if there is none."""

import dataclasses
import functools
import os
import signal
import zlib

# Idle BLAS threads spin, on the cores that compile kernels.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Where bytecode may not lie beside the sources, each process that a test starts would compile them all again.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", ""):
    os.environ.setdefault("PYTHONPYCACHEPREFIX", os.path.abspath(f"{__file__}/../../.pytest_cache/bytecode"))

import numpy as np
import old_laptop
import pyopencl as cl
import pytest
import support

import clarray as ca
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.memory.pool import Pool
from clarray.backends.runtime import selection


def pytest_addoption(parser):
    parser.addoption("--as-gpu", action="store_true", help="run the GPU kernels everywhere, even on a CPU device")
    parser.addoption(
        "--old-laptop", action="store_true", help="run the core as on a small OpenCL 1.2 GPU without float64"
    )
    parser.addoption("--share", nargs=2, type=int, metavar=("K", "N"), help="run the Kth of N shares of the tests")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has background jobs ignore it
    config.option.as_gpu |= config.option.old_laptop
    if config.option.old_laptop or not selection.backend_for(None).has_double:
        support.USUAL_DTYPE = "float32"
    if config.option.old_laptop:
        config.addinivalue_line("filterwarnings", "ignore:float64 work:clarray.HostFallbackWarning")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.option.old_laptop:
        # Its own kernels are the portable ones.
        items[:] = [each for each in items if old_laptop.is_in_core(each) and _setting(each)[0] != "portable"]
    if config.option.share:
        chosen, count = config.option.share
        others = {each for each in items if zlib.crc32(each.nodeid.encode()) % count != chosen % count}
        config.hook.pytest_deselected(items=list(others))
        items[:] = [each for each in items if each not in others]
    for item in items:
        family, budget = _setting(item)
        is_a_repeat = budget == "tiny" or "complex128" in item.name
        if (is_a_repeat and item.get_closest_marker("thorough")) or (family, budget) == ("portable", "tiny"):
            item.add_marker(pytest.mark.exhaustive)
        if family == "portable":  # a second set of kernels to compile
            item.add_marker(pytest.mark.thorough)


def _setting(item):
    chosen = item.callspec.params if hasattr(item, "callspec") else {}
    return chosen.get("families"), chosen.get("budgets")


@functools.cache
def _described(handle, traits, is_held_to_limits):
    backend = OpenCLBackend(handle, traits)
    if handle.type == cl.device_type.CPU and not traits.is_cpu:
        backend.device.compiler.flags.append("-cl-opt-disable")  # optimising barriers takes PoCL ten times as long
    if is_held_to_limits:
        old_laptop.hold_to_limits(backend)
    return backend


@pytest.fixture(scope="session")
def real_backend():
    backend = selection.backend_for(None)
    assert isinstance(backend, OpenCLBackend), "no OpenCL device works: see `clarray info`"
    return backend


@pytest.fixture
def describe_device(request, real_backend, monkeypatch):
    """Use the real device as if it had other traits."""
    choose, handle, is_laptop = selection.backend_for, real_backend.device.handle, request.config.option.old_laptop
    traits = old_laptop.traits_on(handle) if is_laptop else real_backend.device.traits

    def describe(**changes):
        backend = _described(handle, dataclasses.replace(traits, **changes), is_laptop)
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
    return (request.getfixturevalue("portable_gpu") if request.config.option.as_gpu else real_backend).device


@pytest.fixture(autouse=True)
def float64_if_needed(real_backend, monkeypatch):
    """A test that turns out to need float64 kernels cannot run on a real device without them."""
    if not real_backend.has_double:
        monkeypatch.setattr(OpenCLBackend, "_announce_no_double", lambda _: pytest.skip("the device has no float64"))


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
    with ca.config(**support.TINY):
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
