"""SciPy's `linalg`, `sparse` and `sparse.linalg`, on the device."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

__all__ = ["linalg", "sparse"]


def __getattr__(name: str) -> _ModuleType:
    if name not in __all__:
        raise AttributeError(f"module 'clarray.scipy' has no attribute {name!r}: it has only linalg and sparse")
    return _import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return __all__
