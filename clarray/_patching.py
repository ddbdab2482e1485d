"""Standing in for NumPy's own functions, where the device is faster."""

import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from clarray.accel import costs
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import selection
from clarray.backends.support import frames
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import HostArray

PRODUCTS = ("matmul", "multi_dot")
_LEAST_SECONDS = 5e-3  # in NumPy, below which a call is not worth opening a device for

_lock = threading.Lock()
_thresholds: list[float | None] = []  # one for each open block


def _pays(name: str, arrays: list[HostArray], threshold: float | None) -> bool:
    if not (flops := costs.flops_of(name, arrays)) or flops < (threshold or 0):
        return False
    is_product, dtype = name not in costs.FACTORISATIONS, np.result_type(*arrays)
    result_size = flops / 2 / max(arrays[0].shape[-1], 1) if is_product else arrays[-1].size
    work = {**costs.work_of(name, arrays, ()), "up": sum(each.nbytes for each in arrays)}
    work["down"] = result_size * dtype.itemsize
    if threshold is None and costs.Rates().on_host(work) < _LEAST_SECONDS:
        return False
    backend = selection.current_backend()
    needs_double = dtypes.is_double(dtype) or not is_product  # NumPy factors every type in double
    has_double = backend.has_double and dtypes.is_double(dtypes.checked(dtypes.FLOAT64))
    if backend is INTERPRETER or (needs_double and not has_double):
        return False
    if threshold is not None:
        return True
    from clarray.accel import probes  # it needs the rest of clarray

    rates = probes.rates_for(backend, work)
    return costs.pays(rates.on_host(work), rates.on_device(work))


class _StandIn:
    """Calls the device's routine or NumPy's. For all else, such as a ufunc's attributes, it is NumPy's."""

    def __init__(self, name: str, original: Callable[..., Any], on_device: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original, updated=())
        self._name, self._original, self._on_device = name, original, on_device

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # clarray's own steps on the host must stay there.
        is_ours = frames.is_internal_call()
        if not is_ours and self._suits(args, kwargs):
            with suppress(np.linalg.LinAlgError):  # NumPy has the last word on matrices that are singular or not finite
                return self._on_device(*args, **kwargs)
        return self._original(*args, **kwargs)

    def _suits(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        open_blocks = _thresholds[-1:]
        if not open_blocks or not args:
            return False
        if self._name in costs.FACTORISATIONS:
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
