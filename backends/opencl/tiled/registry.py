"""Which function runs each custom call."""

import importlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from clarray.backends.opencl import kernels
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir.primitives import CustomCall

# Takes the device, the custom call, and an `Operand` for each input. It must leave its inputs unchanged.
Implementation = Callable[..., Sequence[TiledStorage]]
Function = TypeVar("Function", bound=Implementation)

# For each module of custom calls in `ops`, the module under `kernels` that runs them. It is imported at first use.
_MODULES = {
    "assembly": "indexing.assembly",
    "banded": "banded.tiled",
    "bincount": "bincount.tiled",
    "bits": "bits.tiled",
    "cholesky": "cholesky.tiled",
    "compact": "indexing.tiled_compact",
    "fft": "fft.tiled",
    "gather": "indexing.tiled_gather",
    "guarded": "gemm.guarded",
    "halves": "packed.halves",
    "hessenberg": "hessenberg.tiled",
    "lu": "lu.tiled",
    "qr": "qr.tiled",
    "ranks": "sort.tiled_ranks",
    "repeat": "scan.tiled_repeat",
    "scan": "scan.tiled",
    "segments": "scan.tiled_segments",
    "sorting": "sort.tiled_sorting",
    "sparse": "sparse.tiled",
    "spectral": "spectral.tiled",
    "symmetric": "gemm.symmetric",
}
_implementations: dict[type[CustomCall], Implementation] = {}


def implements(op: type[CustomCall]) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _implementations[op] = function
        return function

    return register


def implementation_of(op: CustomCall) -> Implementation:
    kind = type(op)
    if kind not in _implementations:
        importlib.import_module(f"{kernels.__name__}.{_MODULES[kind.__module__.rpartition('.')[2]]}")
    return _implementations[kind]
