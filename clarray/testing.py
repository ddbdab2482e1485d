"""`numpy.testing`, on copies of the arrays that it is given."""

import importlib as _importlib
from typing import Any as _Any

from clarray._core.interop.host import with_host_arguments as _with_host_arguments


def __getattr__(name: str) -> _Any:
    module = _importlib.import_module("numpy.testing")
    if name != "__all__" and name not in module.__all__:
        raise AttributeError(f"module 'clarray.testing' has no attribute {name!r}")
    member = getattr(module, name)
    return _with_host_arguments(member) if name.startswith("assert_") else member


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
