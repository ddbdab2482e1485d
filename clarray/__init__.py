"""NumPy-style arrays whose expressions run as a few fused OpenCL kernels."""

from clarray._startup import stays_bare as _stays_bare

if not _stays_bare():
    import numpy as _numpy_itself

    from clarray import _checkout as _checkout  # first, since it says where two subpackages are
    from clarray import blas as blas
    from clarray import dropin as dropin
    from clarray import emath as emath
    from clarray import fft as fft
    from clarray import lib as lib
    from clarray import linalg as linalg
    from clarray import polynomial as polynomial
    from clarray import random as random
    from clarray import scipy as scipy
    from clarray import special as special
    from clarray import testing as testing
    from clarray import types as types
    from clarray._core.array import Array as Array
    from clarray._core.control import *
    from clarray._core.exchange import *
    from clarray._core.interop.boundary import guard as _guard
    from clarray._core.interop.host import numpy_fallbacks as _numpy_fallbacks
    from clarray._core.support import help_texts as _help_texts
    from clarray._disk import *
    from clarray._jit import jit as jit
    from clarray._loops import UnsupportedError as UnsupportedError
    from clarray._loops import njit as njit
    from clarray._loops import prange as prange
    from clarray._loops.numba_names import *
    from clarray._loops.numba_names import or_numbas as _or_numbas
    from clarray._numpy.applying import *
    from clarray._numpy.array_api import *
    from clarray._numpy.bits import *
    from clarray._numpy.calculus import *
    from clarray._numpy.constants import *
    from clarray._numpy.constants import LENT as _LENT
    from clarray._numpy.contractions import *
    from clarray._numpy.coordinates import *
    from clarray._numpy.creation import *
    from clarray._numpy.editing import *
    from clarray._numpy.einstein import *
    from clarray._numpy.elementwise import *
    from clarray._numpy.files import *
    from clarray._numpy.flat import flatiter as flatiter
    from clarray._numpy.grids import *
    from clarray._numpy.histograms import *
    from clarray._numpy.host_io import *
    from clarray._numpy.interpolation import *
    from clarray._numpy.joining import *
    from clarray._numpy.logic import *
    from clarray._numpy.matrices import *
    from clarray._numpy.nan_reductions import *
    from clarray._numpy.overlap import *
    from clarray._numpy.padding import *
    from clarray._numpy.polynomials import *
    from clarray._numpy.products import *
    from clarray._numpy.quantiles import *
    from clarray._numpy.rearranging import *
    from clarray._numpy.reductions import *
    from clarray._numpy.scans import *
    from clarray._numpy.selecting import *
    from clarray._numpy.sets import *
    from clarray._numpy.signals import *
    from clarray._numpy.sorting import *
    from clarray._numpy.statistics import *
    from clarray._numpy.ufuncs import *
    from clarray._numpy.views import *
    from clarray._numpy.windows import *
    from clarray._vectorize import vectorize as vectorize
    from clarray._vectorize.gufunc import guvectorize as guvectorize
    from clarray._vectorize.stencils import stencil as stencil
    from clarray._version import __version__ as __version__
    from clarray.backends.support.errors import DeviceError as DeviceError
    from clarray.backends.support.errors import HostFallbackWarning as HostFallbackWarning
    from clarray.ops.plan import Plan as Plan

    _guard(__name__, _numpy_itself)
    _guard(linalg.__name__, _numpy_itself.linalg)
    _guard(emath.__name__, _numpy_itself.emath)
    _guard(fft.__name__, _numpy_itself.fft)
    _guard(lib.stride_tricks.__name__, _numpy_itself.lib.stride_tricks)

    _help_texts.link(globals(), "numpy", among=vars(_numpy_itself))
    _help_texts.link(vars(linalg), "numpy.linalg", among=vars(_numpy_itself.linalg))
    _help_texts.link(vars(linalg), "scipy.linalg")
    _help_texts.link(vars(emath), "numpy.emath")
    _help_texts.link(vars(fft), "numpy.fft")
    _help_texts.link(vars(lib.stride_tricks), "numpy.lib.stride_tricks")
    _help_texts.link(vars(special), "scipy.special")
    _help_texts.link(vars(blas), "scipy.linalg.blas")

    __getattr__ = _or_numbas(_numpy_fallbacks("numpy", lent=_LENT))


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), *(name for name in globals() if name.endswith("__"))]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext clarray` calls. It adds the magics `%%clarray_profile` and `%clarray_timeit`."""
    from clarray._display import magic

    magic.register(shell)
