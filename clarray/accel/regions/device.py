"""What a region asks of clarray. Only this module, `rounding` and `elements.compiling` import the package."""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np

from clarray import dropin
from clarray._core import control
from clarray._core.array import Array
from clarray._core.support.namespace import unguarded
from clarray._loops import njit
from clarray.accel.regions import rounding
from clarray.accel.regions.functions import Function
from clarray.accel.regions.memory import NOT_FINITE, Place
from clarray.accel.regions.values import Unsuitable
from clarray.backends import runtime
from clarray.backends.base import Backend
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.opencl.compiler import binaries
from clarray.backends.opencl.memory import copiers
from clarray.backends.opencl.memory.transfers import LARGE_BYTES
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.runtime import selection
from clarray.backends.support import interrupts, options
from clarray.ops.ir.layout import Layout

_FETCHES_FOR_EACH_VERDICT = 32
_NOTHING, _NAN = np.float32(0), np.float32("nan")


def settings(choice: str | None) -> AbstractContextManager[Any]:
    """Whatever the user has set for clarray's own arrays, a region keeps NumPy's precision and is quiet."""
    changes: dict[str, Any] = {"fallback": "raise", "float64": "float64", "progress": False}
    if choice is not None:
        changes["device"] = options.parse("device", choice)
    return options.Change(changes, is_for_a_block=True)


def open_backend(around_first_use: Callable[[], AbstractContextManager[None]], may_interpret: bool) -> Backend:
    """A device's first use on a machine includes its trial, which takes many seconds."""
    key = binaries.key_of("accel has opened", repr(options.current().device))
    with nullcontext() if (is_known := binaries.has(key)) else around_first_use():
        backend = selection.current_backend()
    if backend is INTERPRETER and not may_interpret:
        raise Unsuitable("there is no device")
    if not is_known:
        binaries.save(key, b"yes")
    return backend


@lru_cache(maxsize=512)
def _counterpart(path: str) -> Callable[..., Any]:
    if path.startswith("linalg.") and (routine := dropin._IN_NUMPYS_PRECISION.get(path.removeprefix("linalg."))):
        return routine
    found: Callable[..., Any] = operator.attrgetter(path)(unguarded)
    return found


@lru_cache(maxsize=512)
def _compiled(dispatcher: Any) -> Any:
    names = ("error_model", "fastmath", "parallel")
    return njit(
        dispatcher.py_func, **{name: value for name, value in dispatcher.targetoptions.items() if name in names}
    )


class Device:
    """For one run of a region. The checks add up to one number, which is finite if they all pass."""

    def __init__(self) -> None:
        self._verdict: Any = None
        self._checks: list[Array] = []
        self._fetches = self._starts = 0

    @staticmethod
    def upload(array: Any) -> Array:
        return unguarded.asarray(array).copy() if array.ndim else unguarded.array(array)

    @staticmethod
    def blank(like: Any) -> Array:
        return unguarded.zeros(like.shape, like.dtype)

    @staticmethod
    def array_of(result: Any) -> Array:
        return result if type(result) is Array else unguarded.asarray(result)

    @staticmethod
    def view(owner: Array, place: Place) -> Array:
        start, beyond = divmod(place.offset, size := owner.itemsize)
        view = owner._view(Layout(start, place.shape, tuple([each // size for each in place.strides])))
        return view if place.dtype == owner.dtype else view.imag if beyond else view.real

    @staticmethod
    def call(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if function.path.startswith("."):
            return getattr(args[0], function.name)(*args[1:], **kwargs)
        if function.ufunc and not kwargs and (result := rounding.fused(function, args)) is not None:
            return result
        return (_counterpart(function.path) if function.path else function.call)(*args, **kwargs)

    @staticmethod
    def call_compiled(dispatcher: Any, args: Sequence[Any]) -> tuple[Any, dict[int, Array], int | None]:
        """Call Numba's function on copies. Gives its result, the arguments that it changed, and which it returned."""
        copies = {index: each.copy() for index, each in enumerate(args) if isinstance(each, Array)}
        before = {index: each._read() for index, each in copies.items()}
        result = _compiled(dispatcher)(*(copies.get(index, each) for index, each in enumerate(args)))
        returned = next((index for index, each in copies.items() if each is result), None)
        if isinstance(result, Array) and any(result.base is each for each in copies.values()):
            raise Unsuitable(f"{dispatcher.__name__} returns a view of an argument")
        return result, {index: each for index, each in copies.items() if each._read() is not before[index]}, returned

    @staticmethod
    def run_loop(loop: Any, inputs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Array]]:
        from clarray.accel.elements import compiling  # few scripts need the loop compiler, which is slow to import

        return compiling.run(loop, inputs)

    def require_finite(self, values: Array) -> None:
        self._checks.append(values.sum() if values.ndim else values.copy())

    def forbid(self, condition: Any) -> None:
        if isinstance(condition, Array):
            self._checks.append(unguarded.where(condition.any(), _NAN, _NOTHING))
        elif condition:
            raise Unsuitable(NOT_FINITE)

    def start(self, arrays: Sequence[Array] = ()) -> None:
        """Start to compute these arrays, along with the checks so far, which would keep old values alive."""
        if self._checks:
            checks, self._checks = self._checks, []
            self._verdict = sum(checks, _NOTHING if self._verdict is None else self._verdict)
            del checks
            control.evaluate(self._verdict, *arrays)
        elif arrays:
            control.evaluate(*arrays)

    def keep_up(self) -> None:
        """Start the checks so far. Read them ever more rarely, since NaNs in the input fail the very first."""
        self.start()
        self._starts += 1
        if self._starts.bit_count() == 1:
            self.verify()

    def verify(self) -> None:
        self.start()
        if self._verdict is not None and not math.isfinite(abs(control.asnumpy(self._verdict))):
            raise Unsuitable(NOT_FINITE)
        self._verdict = None

    def fetch(self, array: Array) -> Any:
        if self._checks:
            self.start([array])
        self._fetches += 1
        if self._fetches % _FETCHES_FOR_EACH_VERDICT == 0:  # a loop that waits for convergence might never end
            self.verify()
        return control.asnumpy(array)

    def fetch_into(self, target: Any, array: Array) -> None:
        """Touching a second array's pages would take as long as the download."""
        with runtime.lock:
            storage = array._read().value if target.nbytes >= LARGE_BYTES else None
            if isinstance(storage, TiledStorage) and storage.is_whole and (block := storage.only_tile.block):
                storage.device.memory.transfers.download(block, target)
                return
        self._copy_on_host(target, self.fetch(array))

    @staticmethod
    def _copy_on_host(target: Any, values: Any) -> None:
        if target.nbytes < 2 * copiers.PIECE_BYTES:
            target[...] = values
        else:
            copiers.copy_together(target, values)

    def write_all(self, pairs: Sequence[tuple[Any, Any]]) -> None:
        """Ctrl-C must not leave some of the user's arrays written and others not."""
        with runtime.lock, interrupts.held:
            for target, values in pairs:
                self._copy_on_host(target, values)

    wait = staticmethod(control.synchronize)
