"""SciPy's iterative solvers, on the device. Any other name of `scipy.sparse.linalg` is a host fallback."""

from clarray._core.support import help_texts as _help_texts
from clarray.scipy._fallbacks import scipy_fallbacks as _scipy_fallbacks
from clarray.scipy.sparse.linalg._eigen import eigsh as eigsh
from clarray.scipy.sparse.linalg._gmres import gmres as gmres
from clarray.scipy.sparse.linalg._gradients import bicgstab as bicgstab
from clarray.scipy.sparse.linalg._gradients import cg as cg
from clarray.scipy.sparse.linalg._lsqr import lsqr as lsqr
from clarray.scipy.sparse.linalg._minres import minres as minres
from clarray.scipy.sparse.linalg._operators import LinearOperator as LinearOperator
from clarray.scipy.sparse.linalg._operators import aslinearoperator as aslinearoperator
from clarray.scipy.sparse.linalg._svds import svds as svds

_help_texts.link(globals(), "scipy.sparse.linalg")

__getattr__ = _scipy_fallbacks("scipy.sparse.linalg")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
