"""`njit`: a function of loops, compiled as Numba would. The compiler is imported when one is first called."""

import functools
import operator
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from clarray._core.support import pickling, tracebacks
from clarray.ops.loops.errors import UnsupportedError as UnsupportedError

if TYPE_CHECKING:
    from clarray._loops.functions import CompiledFunction

# They ask for what always holds here, or for what has no meaning on a device.
_WITHOUT_EFFECT = (
    "boundscheck", "cache", "debug", "forceinline", "inline", "looplift", "no_cpython_wrapper", "nogil", "nopython",
)  # fmt: skip


def check_options(decorator: str, others: Mapping[str, Any], target: str = "cpu", identity: Any = None) -> None:
    """Those of Numba's that several decorators take."""
    if unknown := [name for name in others if name not in _WITHOUT_EFFECT]:
        raise TypeError(f"{decorator} has no option {unknown[0]!r}")
    if target not in ("cpu", "parallel", "cuda"):
        raise ValueError(f"target must be 'cpu', 'parallel' or 'cuda', not {target!r}")
    if not isinstance(identity, int | float | complex | np.number | np.bool_ | None) and identity != "reorderable":
        raise ValueError(f"identity must be a number, None or 'reorderable', not {identity!r}")


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self._reduced = function, args

    def __reduce__(self) -> Any:
        return self._reduced


def pickled(decorated: Any, function: FunctionType, decorator: Callable[..., Any], *args: Any) -> Any:
    """For `__reduce__`: its name if that will do, and else `decorator(*args)(function)`."""
    return pickling.by_name(decorated) or (operator.call, (_Call(decorator, args), pickling.ByValue(function)))


def prange(*bounds: int) -> range:
    """`range`, for a loop whose iterations may run at once in a function with `njit(parallel=True)`."""
    return range(*bounds)


class Dispatcher:
    """A function under `njit`."""

    def __init__(self, function: FunctionType, signatures: tuple[Any, ...], options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func = function
        self._signatures, self._options = signatures, options
        if signatures or options.get("locals"):
            self.compiled  # noqa: B018  # so that a wrong one is refused where it is written

    @functools.cached_property
    def compiled(self) -> "CompiledFunction":
        from clarray._loops import functions, signatures

        return functions.CompiledFunction(self.py_func, signatures.options_for(self._signatures, **self._options))

    def __repr__(self) -> str:
        return f"<compiled function {self.py_func.__qualname__}>"

    def __reduce__(self) -> Any:
        from clarray._loops import signatures

        texts = [signatures.as_text(signatures.parse(each)) for each in self._signatures]
        return pickled(self, self.py_func, functools.partial(njit, **self._options), texts)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.compiled.call(args, kwargs)
        except tracebacks.BAD_INPUT as error:
            tracebacks.shorten(error)
            raise

    def report(self) -> str:
        """What became of each loop in the calls so far, and why, by line."""
        from clarray._loops import report

        return report.of(self.compiled)

    def parallel_diagnostics(self, signature: Any = None, level: int = 1) -> None:
        """Print the report. This is Numba's name for that."""
        print(self.report())


def njit(
    function_or_signatures: Any = None,
    signatures: Any = (),
    /,
    *,
    parallel: Any = False,
    fastmath: Any = False,
    error_model: str = "python",
    locals: Mapping[str, Any] | None = None,
    **others: Any,
) -> Any:
    """Compile a function of loops over numbers and arrays, with Numba's rules for types, and run it on the device.

    Use it bare, or with Numba's signatures and options. Loops run in parallel where their iterations are proved
    independent, and with `parallel=True` also wherever they use `prange`. `f.report()` tells what became of each.
    NumPy arrays are changed in place, and results are NumPy's unless an argument is a clarray array.
    An index out of range is an `IndexError`, and Python that cannot be compiled an `UnsupportedError`.
    """
    check_options("njit", others)
    if error_model not in ("python", "numpy"):
        raise ValueError(f"error_model must be 'python' or 'numpy', not {error_model!r}")
    options = {"parallel": bool(parallel), "fastmath": fastmath, "error_model": error_model, "locals": locals}

    def decorate(function: Callable[..., Any], given: Any) -> Dispatcher:
        if not isinstance(function, FunctionType):
            raise TypeError(f"njit can only compile a function written in Python, not {function!r}")
        return Dispatcher(function, tuple(given) if isinstance(given, list) else (given,) if given else (), options)

    if callable(function_or_signatures) and not hasattr(function_or_signatures, "return_type"):
        return decorate(function_or_signatures, signatures)
    return functools.partial(decorate, given=function_or_signatures)


njit.__module__ = "clarray"
