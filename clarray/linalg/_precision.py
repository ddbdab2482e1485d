"""When single precision is not enough. NumPy works it in double, and its cut-offs count on that."""

import math

import numpy as np

from clarray._core.array import Array
from clarray.backends.runtime import placements
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT64, DType, Shape
from clarray.ops.ir.node import Node

_MARGIN = 128  # roundings, so that a value which counts has two correct digits


def widest_type(dtype: DType, *nodes: Node) -> DType:
    """The double-precision form of `dtype`, unless the nodes' device or the options rule that out."""
    return dtypes.checked(np.result_type(dtype, FLOAT64)) if placements.backend_of(*nodes).has_double else dtype


def noise(shape: Shape, dtype: DType) -> float:
    """How large a singular value that should be zero can come out, beside the largest.

    Constant matrices, whose rounding errors add up, reach about half of this.
    """
    shorter, longer = sorted(max(side, 1) for side in shape[-2:])
    return (min(shorter, 8 * math.sqrt(shorter)) + math.log2(longer)) * float(np.finfo(dtype).eps)


def standard_rtol(matrix: Array) -> float:
    """The Array API's cut-off, which `matrix_rank` has by default."""
    return max(matrix.shape[-2:]) * float(np.finfo(matrix.dtype).eps)


def needs_double(matrix: Array, values: Array, cutoff: Array | float) -> bool:
    """Whether a singular value that may exceed the cut-off is too small for single precision, and double is at hand."""
    if not values.size or widest_type(matrix.dtype, matrix._read()) == matrix.dtype:
        return False
    error, largest = noise(matrix.shape, matrix.dtype), values.max(-1, keepdims=True)
    is_small = values < max(error, _MARGIN * float(np.finfo(matrix.dtype).eps)) * largest
    return bool((is_small & (values + error * largest > cutoff)).any())


def significant(matrix: Array, values: Array, cutoff: Array) -> Array:
    """Which singular values count. Single precision raises a cut-off, unless it is zero, above its rounding errors."""
    is_kept: Array = values > cutoff
    if not dtypes.is_double(values.dtype):
        is_kept &= (cutoff == 0) | (
            values > noise(matrix.shape, values.dtype) * values.max(-1, keepdims=True, initial=0)
        )
    return is_kept


def widened(matrix: Array) -> Array:
    return matrix.astype(widest_type(matrix.dtype, matrix._read()))
