"""`numpy.emath`, as host fallbacks."""

from clarray._core.host import numpy_fallbacks as _numpy_fallbacks

__getattr__ = _numpy_fallbacks("numpy.lib.scimath", __name__)


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
