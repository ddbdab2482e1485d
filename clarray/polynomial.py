"""`numpy.polynomial`. Series keep their coefficients on the host and evaluate on the device. The rest are fallbacks."""

import importlib as _importlib
import sys as _sys
from types import ModuleType as _ModuleType
from typing import Any as _Any

from clarray import _series
from clarray._core.interop.host import numpy_fallbacks as _numpy_fallbacks

__path__: list[str] = []  # a package, so that the families can be imported


def _family(name: str) -> _ModuleType:
    module = _sys.modules[f"{__name__}.{name}"] = _ModuleType(f"{__name__}.{name}")
    lent = _numpy_fallbacks(f"numpy.polynomial.{name}", lends_the_rest=True)

    def find(member: str) -> _Any:
        found = lent(member)
        if (name, member) in _series.FAMILIES.values():
            return _series.evaluating(name, member, found)
        return _series.series_class(member) if member in _series.FAMILIES else found

    vars(module).update(__getattr__=find, __dir__=lambda: lent("__all__"))
    return module


chebyshev, hermite, hermite_e = _family("chebyshev"), _family("hermite"), _family("hermite_e")
laguerre, legendre, polynomial = _family("laguerre"), _family("legendre"), _family("polynomial")


def __getattr__(name: str) -> _Any:
    module = _importlib.import_module("numpy.polynomial")
    if name != "__all__" and name not in module.__all__:
        raise AttributeError(f"module 'clarray.polynomial' has no attribute {name!r}")
    return _series.series_class(name) if name in _series.FAMILIES else getattr(module, name)


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
