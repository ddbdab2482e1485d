"""Small conversions that many compositions share."""

from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import WEAK, ArrayLike, node_of
from clarray.ops.ir import dtypes, elementwise, graph


def operand(value: ArrayLike) -> Any:
    """An array, unless it is one of Python's numbers, which must keep its weak type."""
    return value if type(value) in WEAK else Array(node_of(value))


def as_result(a: Array) -> Array:
    """With no dimensions, `a` then behaves as NumPy's scalars do."""
    return Array(a._read())


def from_parts(real: Array, imag: Array) -> Array:
    dtype = dtypes.promoted(real.dtype, imag.dtype, np.complex64)
    return Array(graph.apply(elementwise.from_components(dtype), real._read(), imag._read()))
