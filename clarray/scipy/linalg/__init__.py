"""`scipy.linalg` on the device. The `overwrite_` flags only give leave: no input is ever changed."""

import scipy.linalg as _scipy_linalg

from clarray._core.interop.boundary import guard as _guard
from clarray._core.support import help_texts as _help_texts
from clarray.scipy._fallbacks import scipy_fallbacks as _scipy_fallbacks
from clarray.scipy.linalg._banded import *
from clarray.scipy.linalg._eigen import *
from clarray.scipy.linalg._exponential import *
from clarray.scipy.linalg._factorisations import *
from clarray.scipy.linalg._least_squares import *
from clarray.scipy.linalg._solve import *
from clarray.scipy.linalg._special_matrices import *

_guard(__name__, _scipy_linalg)
_help_texts.link(globals(), "scipy.linalg")

# These are the same objects in both modules, so the guard must not replace them.
from clarray.linalg import lu_factor as lu_factor  # noqa: E402
from clarray.linalg import lu_solve as lu_solve  # noqa: E402
from clarray.linalg import schur as schur  # noqa: E402
from clarray.linalg import solve_triangular as solve_triangular  # noqa: E402

__getattr__ = _scipy_fallbacks("scipy.linalg")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
