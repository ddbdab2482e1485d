"""Helpers for comparing clarray with NumPy."""

import itertools
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest

import clarray as ca

ROOT = Path(__file__).parents[2]
INEXACT = ["float32", "float64", "complex64", "complex128"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES = ["bool", *INTEGERS, "float16", *INEXACT]
USUAL_DTYPE = "float64"  # of samples and of quick tests; `--old-laptop` makes it float32

# Arrays over 8 KiB are cut into tiles of 512 elements, and two dozen of those fit.
TINY = {"memory_limit": "96KiB", "max_buffer": "8KiB"}


def quick(values, *chosen):
    """Parameters of which only `chosen` run in the quick suite. Each new kernel costs it half a second."""
    chosen = [USUAL_DTYPE if each == "float64" and USUAL_DTYPE in values else each for each in chosen]
    return [value if value in chosen else pytest.param(value, marks=pytest.mark.thorough) for value in values]


def is_since(module, version):
    """For what older releases of NumPy and SciPy cannot do, or get wrong, and so are no reference for."""
    return np.lib.NumpyVersion(module.__version__) >= version


def sample(shape, dtype=None, seed=0):
    """Random values: normal ones, or integers from the type's whole range."""
    rng, dtype = np.random.default_rng(seed), np.dtype(USUAL_DTYPE if dtype is None else dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.standard_normal(shape)
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values, dtype)


def assert_same(got, expected, ulps=0, scale=0, note=""):
    """Shape and type are NumPy's. Values are within `ulps` of their own size, or of `scale`."""
    if isinstance(expected, tuple | list):
        ca.evaluate(*got)
        for index, (one, other) in enumerate(zip(got, expected, strict=True)):
            assert_same(one, other, ulps, scale, f"{note} result {index}")
        return
    assert isinstance(got, ca.Array), f"{note}: {type(got)}"
    got, expected = ca.asnumpy(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), note
    if ulps and expected.dtype.kind in "fc":
        tolerance = ulps * float(np.finfo(expected.dtype).eps)
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * scale, err_msg=note)
    else:
        np.testing.assert_array_equal(got, expected, err_msg=note)


def check(body, *inputs, ulps=0, scale=0):
    """Run `body(xp, *arrays)` on NumPy and on clarray, each with its own copy of the inputs, and compare."""
    with np.errstate(all="ignore"):
        expected = body(np, *(np.array(each) for each in inputs))
    assert_same(body(ca, *(ca.asarray(each) for each in inputs)), expected, ulps, scale)


def scaled_residual(a, x, b):
    """‖Ax - b‖ / (‖A‖ ‖x‖ ε min(n, 2√n)), in double precision and at any scale. A stable solve gives under 1.

    It is infinite if x is zero or not finite.
    """
    eps, wide = float(np.finfo(x.dtype).eps), np.result_type(a, x, b, np.float64)
    a, x, b = (np.asarray(each, wide) for each in (a, x, b))
    a_size, x_size = abs(a).max(), abs(x).max()
    if not 0 < x_size < np.inf:
        return np.inf if x.any() or b.any() else 0.0
    a, x = a / a_size, x / x_size
    with np.errstate(over="ignore"):
        residual = np.linalg.norm(a @ x - b / a_size / x_size)
    n = a.shape[-1]
    return residual / (np.linalg.norm(a) * np.linalg.norm(x) * min(n, 2 * n**0.5) * eps)


def evaluate_until_ctrl_c(array, moment):
    """Send Ctrl-C just before the launch of this number. Returns whether there were so many."""
    launch, calls = cl.enqueue_nd_range_kernel, itertools.count()

    def interrupted(*arguments):
        if next(calls) == moment:
            signal.raise_signal(signal.SIGINT)
        return launch(*arguments)

    with mock.patch.object(cl, "enqueue_nd_range_kernel", interrupted), suppress(KeyboardInterrupt):
        ca.evaluate(array)
    return next(calls) > moment


def environment_with(**variables):
    """For a new process that imports this checkout, and the tests' helpers."""
    path = os.pathsep.join([str(ROOT), str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    return {**os.environ, "PYTHONPATH": path, **{name: str(value) for name, value in variables.items()}}


def run_python(code, timeout=300, **variables):
    """Run code in a new process, and return the finished process."""
    environment = environment_with(**variables)
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout, check=False)


def output_of(code, **options):
    process = run_python(code, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()
