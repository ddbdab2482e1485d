"""`numpy.linalg` on the device."""

from numpy.linalg import LinAlgError

from clarray._core.host import numpy_fallbacks
from clarray.linalg._solve import solve

__all__ = ["LinAlgError", "solve"]

__getattr__ = numpy_fallbacks("numpy.linalg")
