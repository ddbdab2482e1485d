"""CLBlast's matrix product, for benchmarks only."""

import ctypes
import ctypes.util
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from clarray.backends.base import Backend
from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.support.errors import DeviceError
from clarray.ops.ir.dtypes import HostArray

_ROW_MAJOR, _NO_TRANSPOSE = 101, 111

Fetch = Callable[[], HostArray]


def load(backend: Backend) -> Callable[[HostArray, HostArray], Callable[[], Fetch]] | None:
    """If CLBlast is installed: a function from square factors to work that multiplies them on this device."""
    if not isinstance(backend, OpenCLBackend) or not (name := ctypes.util.find_library("clblast")):
        return None
    try:
        library = ctypes.CDLL(name)
    except OSError:
        return None
    device = backend.device

    def prepare(a: HostArray, b: HostArray) -> Callable[[], Fetch]:
        is_double = a.dtype == np.float64
        gemm, number = (library.CLBlastDgemm, ctypes.c_double) if is_double else (library.CLBlastSgemm, ctypes.c_float)
        matrices = [device.upload(each, a.dtype) for each in (a, b, np.zeros_like(a))]
        n, queue = ctypes.c_size_t(len(a)), ctypes.c_void_p(device.queue.int_ptr)
        left, right, out = ((ctypes.c_void_p(each.block.buffer.int_ptr), ctypes.c_size_t(0), n) for each in matrices)
        arguments: list[Any] = [
            _ROW_MAJOR,
            _NO_TRANSPOSE,
            _NO_TRANSPOSE,
            n,
            n,
            n,
            number(1),
            *left,
            *right,
            number(0),
            *out,
        ]

        def fetch() -> HostArray:
            result = np.empty_like(a)
            cl.enqueue_copy(device.queue, result, matrices[2].block.buffer)
            return result

        def work() -> Fetch:
            if status := gemm(*arguments, ctypes.byref(queue), None):
                raise DeviceError(f"CLBlast failed with status {status}: leave it out with --peers")
            device.queue.finish()
            return fetch

        return work

    return prepare
