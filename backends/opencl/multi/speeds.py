"""How fast devices are beside each other. The figures are kept on disk, so that later runs share work alike."""

import contextvars
import time
from collections.abc import Sequence
from math import isqrt

import numpy as np

from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.compiler import binaries
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import FLOAT32
from clarray.ops.ir.node import DATA, Node
from clarray.ops.tracing.trace import trace

_SMALLEST_ORDER, _LARGEST_ORDER = 128, 4096
_LONG_ENOUGH = 0.01  # seconds


def relative(backends: Sequence[OpenCLBackend]) -> tuple[float, ...]:
    models = [(t.name, t.driver, t.kind, t.compute_units) for t in (each.device.traits for each in backends)]
    if len(set(models)) == 1:
        return (1.0,) * len(backends)
    return tuple(_remembered(backend, repr(model)) for backend, model in zip(backends, models, strict=True))


def _remembered(backend: OpenCLBackend, model: str) -> float:
    backend.follow_options()
    largest = min(_LARGEST_ORDER, isqrt(backend.device.memory.limits.whole // FLOAT32.itemsize))
    key = binaries.key_of("speed", model, str(largest))
    if stored := binaries.load(key):
        return float(stored)
    speed = contextvars.Context().run(_measured, backend, largest)  # unseen by profiles and `jit`
    binaries.save(key, repr(speed).encode())
    return speed


def _measured(backend: OpenCLBackend, largest: int) -> float:
    """Operations a second in a float32 product that is large enough to time."""
    order = min(_SMALLEST_ORDER, largest)
    while (seconds := _product_seconds(backend, order)) < _LONG_ENOUGH and 2 * order <= largest:
        order *= 2
    return 2 * order**3 / seconds


def _product_seconds(backend: OpenCLBackend, order: int) -> float:
    values = np.random.default_rng(0).random((order, order), FLOAT32)
    matrix = Node(DATA, (), values.shape, FLOAT32, backend.store(values, FLOAT32))
    times = []
    for _ in range(3):  # the first compiles
        start = time.perf_counter()
        backend.compute(*trace([graph.matmul(matrix, matrix)]))
        backend.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
