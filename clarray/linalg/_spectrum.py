"""What `eigh` and `svd` do around their custom calls: scaling, the way out for large matrices, and the check."""

from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._numpy import ufuncs
from clarray._numpy.elementwise import where
from clarray.backends import runtime
from clarray.linalg._block_jacobi import decompose_in_blocks
from clarray.linalg._inputs import store_if_large
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import DType, HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.linalg.spectral import DoesNotFit, Eigh, Svd


def scaled(a: Array) -> tuple[Array, Array]:
    """Each matrix over a power of two near its largest entry, and those powers (..., 1).

    A matrix that is not finite becomes zeros, and its power NaN, so no iteration ever sees it.
    """
    store_if_large(a._read())
    sizes = ufuncs.maximum(abs(a.real), abs(a.imag)) if a.dtype.kind == "c" else abs(a)
    largest = sizes.max((-2, -1), keepdims=True)
    scale = Array(graph.apply(_power_of_two(largest.dtype), largest._read()))
    return where(ufuncs.isnan(scale), 0, a * (1 / scale)), scale[..., 0]


def decompose(op: Eigh | Svd, a: Array, scale: Array, failure: str) -> list[Array]:
    """The custom call's results for scaled matrices, with the scale put back."""
    try:
        values, *vectors = map(Array, runtime.call(op, a._read()))
    except DoesNotFit as error:
        if error.largest < 2:
            raise
        values, *vectors = decompose_in_blocks(op, a, error.largest // 2)
    values = values * scale
    has_failed = ufuncs.isnan(values).any()
    evaluate(values, has_failed)
    if has_failed:
        raise LinAlgError(failure)
    return [values, *vectors]


@cache
def _power_of_two(dtype: DType) -> Map:
    """It and its reciprocal are normal numbers."""
    most = -np.finfo(dtype).minexp

    def on_host(x: HostArray) -> Any:
        return np.where(np.isfinite(x), np.ldexp(dtype.type(1), np.clip(np.frexp(x)[1] - 1, -most, most)), np.nan)

    code = f"isfinite({{0}}) ? ldexp(({{T}})1, clamp(ilogb({{0}}), -{most}, {most})) : ({{T}})NAN"
    return Map("power of two", on_host, (dtype,), dtypes.real_part(dtype), code)
