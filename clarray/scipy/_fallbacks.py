"""Running SciPy's own functions on copies, for what the device cannot do."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from clarray._core.interop.host import _mapped, from_host, public_names, run_on_host


class HasTwinInSciPy:
    """A sparse array or a linear operator, which SciPy's functions get in SciPy's own form."""

    def to_scipy(self) -> Any:
        raise NotImplementedError


def run_in_scipy(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Announce the fallback `name`, call `function` on host copies, and bring its results and what it wrote back."""

    keyed = []  # an array in DOK format is a dict, whose values must not be taken for results of their own

    def with_twins(*args: Any, **kwargs: Any) -> Any:
        result = function(*_mapped(_leave, args), **_mapped(_leave, kwargs))
        if isinstance(result, dict) and type(result).__module__.startswith("scipy.sparse"):
            keyed.append(result)
        return None if keyed else result

    result = run_on_host(with_twins, name, args, kwargs)
    return keyed[0] if keyed else _mapped(functools.partial(_come_back, name), result)


def _leave(item: Any) -> Any:
    if type(item) is _OnHost:
        return item.__wrapped__
    if type(item) is np.ndarray and item.dtype == object:  # of blocks
        return np.frompyfunc(_leave, 1, 1)(item)
    return item.to_scipy() if isinstance(item, HasTwinInSciPy) else item


def _come_back(name: str, item: Any) -> Any:
    kind = type(item)
    if kind.__name__ == "SuperLU" or inspect.isroutine(item):  # factors, or a function that solves with them
        return _OnHost(item, f"{name}(...)")
    if kind.__module__.startswith("scipy.sparse"):
        from clarray.scipy.sparse._base import from_scipy

        return from_scipy(item)
    return item


class _OnHost:
    """Stands for a class or an object of SciPy's. Calls of it, and of its methods, are fallbacks."""

    def __init__(self, theirs: Any, name: str) -> None:
        self.__wrapped__, self.__doc__, self._name = theirs, theirs.__doc__, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return run_in_scipy(self.__wrapped__, self._name, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__name__":
            raise AttributeError(name)
        value = getattr(self.__wrapped__, name)
        if inspect.isroutine(value):
            return _OnHost(value, f"{self._name}.{name}")
        return _come_back(self._name, from_host(value))

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(_leave(instance) if type(instance) is _OnHost else instance, self.__wrapped__)

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(subclass, self.__wrapped__)

    def __mro_entries__(self, bases: tuple[type, ...]) -> tuple[type]:
        return (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"<{self._name}, on the host>"


def scipy_fallbacks(module_name: str) -> Callable[[str], Any]:
    """The `__getattr__` of our module of that name, which offers the rest of SciPy's as host fallbacks.

    It also answers for `__all__`, which then has both kinds of name. Exceptions, warnings and submodules are SciPy's.
    """
    ours = f"clarray.{module_name}"

    @functools.cache
    def find(name: str) -> Any:
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        module = importlib.import_module(module_name)
        if name == "__all__":
            return sorted(public_names(vars(sys.modules[ours])).union(module.__all__))
        if name not in module.__all__:
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        theirs, title = getattr(module, name), f"{module_name}.{name}"
        if isinstance(theirs, type):
            return theirs if issubclass(theirs, BaseException) else _OnHost(theirs, title)
        if not callable(theirs):
            return theirs

        @functools.wraps(theirs)
        def on_host(*args: Any, **kwargs: Any) -> Any:
            return run_in_scipy(theirs, title, args, kwargs)

        on_host.__module__ = ours
        on_host.__doc__ = f"A host fallback: SciPy's `{name}` runs on copies of the arrays.\n\n{theirs.__doc__ or ''}"
        return on_host

    return find
