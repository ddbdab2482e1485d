"""Complex products and sizes with the bits of NumPy's vector loops. An iterated map magnifies other rounding."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import node_of
from clarray.accel.regions.functions import Function
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.elementwise import DIVISION, Map

_NEAR_ONE = np.full(8, (1 + 2**-30) * (1 + 1j))
_HOST_FUSES = bool((_NEAR_ONE * _NEAR_ONE)[0].real)  # the two products cancel only if both are rounded


@cache
def _product(dtype: DType) -> Map:
    return Map("multiply", np.multiply, (dtype, dtype), dtype, "fused_product_{t}({0}, {1})", library="fused")


@cache
def _size(dtype: DType) -> Map:
    return Map("absolute", np.absolute, (dtype,), dtypes.real_part(dtype), "fused_size_{t}({0})", DIVISION, "fused")


def _is_complex(value: Any) -> bool:
    return value.dtype.kind == "c" if isinstance(value, Array | np.generic) else type(value) is complex


def _is_a_square(function: Function, exponent: Any) -> bool:
    """Which ways to write it reach the vector loop depends on NumPy's version."""
    return type(exponent) in (int, float) and exponent == 2 and bool(function.call(_NEAR_ONE, exponent)[0].real)


def fused(function: Function, args: Sequence[Any]) -> Array | None:
    """The result of a call that NumPy computes with fused multiply-adds. On scalars it uses none."""
    name = function.name
    if name not in ("absolute", "multiply", "power", "square") or not _HOST_FUSES or not _is_complex(args[0]):
        return None
    if name == "square" or (name == "power" and _is_a_square(function, args[1])):
        name, args = "multiply", (args[0], args[0])
    if name == "power" or not _is_complex(args[-1]) or not any(type(each) is Array and each.ndim for each in args):
        return None
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in args))
    op = _product(dtype) if name == "multiply" else _size(dtype)
    return Array(graph.apply(op, *(node_of(each, dtype) for each in args)))
