"""`numpy.emath`, as host fallbacks."""

from clarray._core.host import numpy_fallbacks as _numpy_fallbacks

__getattr__ = _numpy_fallbacks("numpy.lib.scimath", __name__)
