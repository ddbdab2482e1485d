"""The small names that Numba programs use beside the decorators."""

import operator
import os
from collections.abc import Callable
from typing import Any

from clarray import types

__all__ = ["get_num_threads", "literal_unroll", "set_num_threads"]

_KEEP_NUMBA = "keep Numba for it, and pass it NumPy arrays"
_ADVICE = {
    "cfunc": _KEEP_NUMBA,
    "cuda": "write the kernel's loops in a function under njit",
    "experimental": "pass a class's fields as arguments, or as a named tuple",
    "extending": "compiled functions can call plain Python functions",
    "get_thread_id": "use a reduction in a prange loop, or a prange over range(get_num_threads())",
    "objmode": "move that code outside the compiled function",
    "typed": "use a plain list, or an array in place of a dictionary",
    "typeof": "write the type with clarray.types",
}
_threads = os.cpu_count() or 1


def get_num_threads() -> int:
    """How many parts a program should cut its own work into: the number of cores, unless `set_num_threads` gave one."""
    return _threads


def set_num_threads(n: int) -> None:
    """Set what `get_num_threads` returns. Parallel loops still use the whole device."""
    global _threads
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    _threads = operator.index(n)


def literal_unroll(container: Any) -> Any:
    """The tuple itself. A compiled loop over a tuple of different types needs no marking here."""
    return container


get_num_threads._inlined = lambda t: t.outside("the number of threads", get_num_threads)  # type: ignore[attr-defined]
literal_unroll._inlined = lambda t, container: container  # type: ignore[attr-defined]
get_num_threads.__module__ = set_num_threads.__module__ = literal_unroll.__module__ = "clarray"


def or_numbas(find: Callable[[str], Any]) -> Callable[[str], Any]:
    """A module's `__getattr__`, which also has the names of Numba's types that are not NumPy's, such as `f8`."""

    def find_either(name: str) -> Any:
        if name in _ADVICE:
            raise AttributeError(f"module 'clarray' has no attribute {name!r}, as Numba has: {_ADVICE[name]}")
        try:
            return find(name)
        except AttributeError:
            if name in types.__all__:
                return getattr(types, name)
            raise

    return find_either
