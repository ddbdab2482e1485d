"""`numpy.emath`: functions whose results are complex if any argument lies outside the real domain.

That decides the result's type, so it is looked at in the call.
"""

import numpy as _np

from clarray._core.array import Array as _Array
from clarray._core.values.operands import ArrayLike as _ArrayLike
from clarray._numpy import ufuncs as _ufuncs
from clarray._numpy.creation import asarray as _asarray

__all__ = ["arccos", "arcsin", "arctanh", "log", "log2", "log10", "logn", "power", "sqrt"]


def _in_domain(given: _ArrayLike, up_to_one: bool = False) -> _Array:
    x = _asarray(given)
    if x.dtype.kind == "c" or not (abs(x) > 1 if up_to_one else x < 0).any():
        return x
    return x.astype(_np.complex64 if x.dtype.char in "bBhHf" else _np.complex128)


def sqrt(x: _ArrayLike) -> _Array:
    """The square root, which is complex if any element is negative.

    The values decide the result's type, so the call waits for the device.
    """
    return _ufuncs.sqrt(_in_domain(x))


def log(x: _ArrayLike) -> _Array:
    """The natural logarithm, which is complex if any element is negative.

    The values decide the result's type, so the call waits for the device.
    """
    return _ufuncs.log(_in_domain(x))


def log2(x: _ArrayLike) -> _Array:
    """The logarithm to base 2, which is complex if any element is negative.

    The values decide the result's type, so the call waits for the device.
    """
    return _ufuncs.log2(_in_domain(x))


def log10(x: _ArrayLike) -> _Array:
    """The logarithm to base 10, which is complex if any element is negative.

    The values decide the result's type, so the call waits for the device.
    """
    return _ufuncs.log10(_in_domain(x))


def logn(n: _ArrayLike, x: _ArrayLike) -> _Array:
    """The logarithm to base `n`, which is complex if any argument is negative.

    The values decide the result's type, so the call waits for the device.
    """
    return log(x) / log(n)


def power(x: _ArrayLike, p: _ArrayLike) -> _Array:
    """`x ** p`, which is complex if any of `x` is negative.

    The values decide the result's type, so the call waits for the device.
    """
    exponent = _asarray(p)
    is_reciprocal = exponent.dtype.kind == "i" and (exponent < 0).any()
    return _ufuncs.power(_in_domain(x), exponent * 1.0 if is_reciprocal else exponent)


def arccos(x: _ArrayLike) -> _Array:
    """The inverse of the cosine, which is complex if any element lies beyond -1 or 1.

    The values decide the result's type, so the call waits for the device.
    """
    return _ufuncs.arccos(_in_domain(x, up_to_one=True))


def arcsin(x: _ArrayLike) -> _Array:
    """The inverse of the sine, which is complex if any element lies beyond -1 or 1.

    The values decide the result's type, so the call waits for the device.
    """
    return _ufuncs.arcsin(_in_domain(x, up_to_one=True))


def arctanh(x: _ArrayLike) -> _Array:
    """The inverse of `tanh`, which is complex if any element lies beyond -1 or 1.

    The values decide the result's type, so the call waits for the device.
    """
    return _ufuncs.arctanh(_in_domain(x, up_to_one=True))
