"""SciPy's graph algorithms. All are host fallbacks."""

from clarray.scipy._fallbacks import scipy_fallbacks as _scipy_fallbacks

__getattr__ = _scipy_fallbacks("scipy.sparse.csgraph")
