"""SciPy's sparse arrays, on the device. Any other name of `scipy.sparse` runs in SciPy, as a host fallback."""

from clarray._core.support import help_texts as _help_texts
from clarray.scipy._fallbacks import scipy_fallbacks as _scipy_fallbacks
from clarray.scipy.sparse import csgraph as csgraph
from clarray.scipy.sparse import linalg as linalg
from clarray.scipy.sparse._base import issparse as issparse
from clarray.scipy.sparse._classes import *
from clarray.scipy.sparse._construct import *

_help_texts.link(globals(), "scipy.sparse")

__getattr__ = _scipy_fallbacks("scipy.sparse")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
