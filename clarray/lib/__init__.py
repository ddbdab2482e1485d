"""The parts of `numpy.lib` that work on arrays."""

from clarray import emath as scimath
from clarray.lib import stride_tricks

__all__ = ["scimath", "stride_tricks"]
