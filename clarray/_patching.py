"""Standing in for NumPy's own functions, where the device is faster."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import selection
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import HostArray

# About what a call costs the host, in flops of a matrix product for each m n min(m, n) of its matrices.
WEIGHTS = {
    "cholesky": 1, "cond": 20, "det": 2, "eigh": 20, "eigvalsh": 10, "inv": 4, "lstsq": 10, "matrix_power": 2,
    "matrix_rank": 20, "pinv": 40, "qr": 8, "slogdet": 2, "solve": 2, "svd": 40, "svdvals": 20,
}  # fmt: skip
PRODUCTS = ("matmul", "multi_dot")
_PER_MATRIX = 20_000  # LAPACK's overhead for each matrix of a stack
_FEWEST_FLOPS = {"products": 2e9, "factorisations": 2e10}  # those are many launches in a row
_FEWEST_FLOPS_PER_BYTE = 50  # below this the transfers take longer than NumPy would
_FEWEST_WITHOUT_BLAS = 2.5e8  # NumPy multiplies integers and float16 in plain loops

_lock = threading.Lock()
_thresholds: list[float | None] = []  # one for each open block


def _product_flops(arrays: list[HostArray]) -> float:
    """For a chain, this is the cheapest pair's count, which no order can be far below."""
    counts = []
    for a, b in pairwise(arrays):
        rows, columns = a.shape[-2] if a.ndim > 1 else 1, b.shape[-1] if b.ndim > 1 else 1
        counts.append(2.0 * max(a.size * columns, b.size * rows) if a.ndim and b.ndim else 0.0)
    return min(counts, default=0.0)


def _factorisation_flops(name: str, a: HostArray) -> float:
    if a.ndim < 2:
        return 0.0
    return float(WEIGHTS[name] * a.size * min(a.shape[-2:]) + _PER_MATRIX * prod(a.shape[:-2]))


def _pays(name: str, arrays: list[HostArray], threshold: float | None) -> bool:
    is_product = name not in WEIGHTS
    flops = _product_flops(arrays) if is_product else _factorisation_flops(name, arrays[0])
    if not flops or flops < (_FEWEST_WITHOUT_BLAS if threshold is None else threshold):
        return False
    backend, dtype = selection.current_backend(), np.result_type(*arrays)
    needs_double = dtypes.is_double(dtype) or not is_product  # NumPy factors every type in double
    has_double = backend.has_double and dtypes.is_double(dtypes.checked(dtypes.FLOAT64))
    if backend is INTERPRETER or (needs_double and not has_double):
        return False
    if threshold is not None:
        return True
    if flops < _FEWEST_FLOPS_PER_BYTE * sum(array.nbytes for array in arrays):
        return False
    if is_product and (dtype.kind in "iu" or dtype == dtypes.FLOAT16):
        return True
    return backend.is_large_gpu and flops >= _FEWEST_FLOPS["products" if is_product else "factorisations"]


class _StandIn:
    """Calls the device's routine or NumPy's. For all else, such as a ufunc's attributes, it is NumPy's."""

    def __init__(self, name: str, original: Callable[..., Any], on_device: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original, updated=())
        self._name, self._original, self._on_device = name, original, on_device

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # clarray's own steps on the host must stay there.
        is_ours = sys._getframe(1).f_globals.get("__name__", "").startswith("clarray.")
        if not is_ours and self._suits(args, kwargs):
            with suppress(np.linalg.LinAlgError):  # NumPy has the last word on matrices that are singular or not finite
                return self._on_device(*args, **kwargs)
        return self._original(*args, **kwargs)

    def _suits(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        open_blocks = _thresholds[-1:]
        if not open_blocks or not args:
            return False
        if self._name in WEIGHTS:
            arrays = list(args[: 2 if self._name in ("solve", "lstsq") else 1])
        elif kwargs.keys() - {"out", "dtype", "casting"} or type(kwargs.get("out")) not in (np.ndarray, type(None)):
            return False
        else:
            arrays = list(args[0] if self._name == "multi_dot" and isinstance(args[0], list | tuple) else args)
        is_plain = all(type(each) is np.ndarray and each.dtype in dtypes.SUPPORTED for each in arrays)
        return is_plain and _pays(self._name, arrays if self._name == "multi_dot" else arrays[:2], open_blocks[0])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __eq__(self, other: object) -> bool:
        """`__array_function__` and `__array_ufunc__` are given the original, and may compare it with this."""
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __reduce__(self) -> str:
        """Pickle by name, as functions are."""
        return self._name


@contextmanager
def patched(routines: Mapping[tuple[Any, str], Callable[..., Any]], threshold: float | None) -> Iterator[None]:
    """Replace each (module, name) while any block is open. A stand-in that outlives them calls NumPy."""
    with _lock:
        for (module, name), on_device in routines.items() if not _thresholds else ():
            setattr(module, name, _StandIn(name, getattr(module, name), on_device))
        _thresholds.append(threshold)
    try:
        yield
    finally:
        with _lock:
            del _thresholds[-1 - _thresholds[::-1].index(threshold)]
            for module, name in routines if not _thresholds else ():
                if isinstance(stand_in := getattr(module, name), _StandIn):
                    setattr(module, name, stand_in._original)
