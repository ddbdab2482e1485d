"""`numpy.linalg` on the device."""

from numpy.linalg import LinAlgError as LinAlgError

from clarray._core.interop.host import numpy_fallbacks as _numpy_fallbacks
from clarray.linalg._cholesky import *
from clarray.linalg._determinants import *
from clarray.linalg._eigen import *
from clarray.linalg._least_squares import *
from clarray.linalg._lu import *
from clarray.linalg._norms import *
from clarray.linalg._products import *
from clarray.linalg._qr import *
from clarray.linalg._schur import *
from clarray.linalg._solve import *
from clarray.linalg._svd import *

__getattr__ = _numpy_fallbacks("numpy.linalg")
