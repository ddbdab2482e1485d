"""NumPy-style arrays whose expressions run as a few fused OpenCL kernels."""

from clarray import dropin as dropin
from clarray import linalg as linalg
from clarray._core.array import Array as Array
from clarray._core.control import *
from clarray._core.host import numpy_fallbacks as _numpy_fallbacks
from clarray._numpy.constants import *
from clarray._numpy.creation import *
from clarray._numpy.elementwise import *
from clarray._numpy.files import *
from clarray._numpy.products import *
from clarray._numpy.reductions import *
from clarray._numpy.ufuncs import *
from clarray._numpy.views import *
from clarray._version import __version__ as __version__
from clarray.backends.errors import DeviceError as DeviceError
from clarray.backends.errors import HostFallbackWarning as HostFallbackWarning
from clarray.ops.plan import Plan as Plan

__getattr__ = _numpy_fallbacks("numpy")
