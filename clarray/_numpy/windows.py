"""Window functions."""

import math
from typing import Any

from clarray._core.array import Array
from clarray._core.interop.device import creates
from clarray._numpy import ufuncs
from clarray._numpy.creation import arange, ones
from clarray._numpy.signals import i0

__all__ = ["bartlett", "blackman", "hamming", "hanning", "kaiser"]


def _span(M: Any) -> Array:
    """M points from -1 to 1, or one point at 0."""
    length = float(M)
    return arange(1 - length, length, 2) / (length - 1 or 1)


@creates
def bartlett(M: int) -> Array:
    """A window of `M` points in the shape of a triangle."""
    return 1 - abs(_span(M))


@creates
def hanning(M: int) -> Array:
    """Hann's window of `M` points: one period of a cosine, from 0 up to 1 and back."""
    return 0.5 + 0.5 * ufuncs.cos(math.pi * _span(M))


@creates
def hamming(M: int) -> Array:
    """Hamming's window of `M` points: one period of a cosine, from 0.08 up to 1 and back."""
    return 0.54 + 0.46 * ufuncs.cos(math.pi * _span(M))


@creates
def blackman(M: int) -> Array:
    """Blackman's window of `M` points, made of a constant and two cosines."""
    if M == 1:  # the three terms add up to slightly less
        return ones(1)
    angle = math.pi * _span(M)
    return 0.42 + 0.5 * ufuncs.cos(angle) + 0.08 * ufuncs.cos(2 * angle)


@creates
def kaiser(M: int, beta: float) -> Array:
    """Kaiser's window of `M` points, which is the narrower the larger `beta` is."""
    return i0(beta * ufuncs.sqrt(1 - _span(M) ** 2)) / i0(float(beta))
