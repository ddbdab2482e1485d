"""Which of some evenly spaced bins a value is in, by arithmetic in place of a search."""

from functools import cache
from typing import Any

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import FLOAT32, FLOAT64, INT32, DType, HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node


def _on_host(x: Any, low: Any, high: Any, step: Any, scale: Any, count: Any) -> Any:
    is_inside = (x >= low) & (x <= high)
    k = np.minimum((np.where(is_inside, x - low, 0) * scale).astype(INT32), count - 1)
    left, right = (each.astype(x.dtype) * step + low for each in (k, k + 1))
    return np.where(is_inside, k - (x < left) + ((x >= right) & (k < count - 1)), count)


@cache
def _even_bin(dtype: DType) -> Map:
    code = "even_bin_{t}({0}, {1}, {2}, {3}, {4}, {5})"
    return Map("bin", _on_host, (*(dtype,) * 5, INT32), INT32, code, cost=12, library="even_bins")


def bin_numbers(values: Node, edges: HostArray) -> Node | None:
    """Each value's bin as int32, or else the number of bins. None if arithmetic does not give just these edges."""
    dtype, count = edges.dtype, len(edges) - 1
    if dtype not in (FLOAT32, FLOAT64) or np.result_type(values.dtype, dtype) != dtype or count >= 2**24:
        return None
    low, high, numbers = edges[0], edges[-1], np.arange(count + 1, dtype=dtype)
    with np.errstate(all="ignore"):
        step, scale = (high - low) / count, count / (high - low)
        is_near = (abs((edges - low) * scale - numbers) < 1).all()
        if not is_near or (numbers * step + low != edges)[:-1].any():
            return None
    scalars = (graph.scalar(each, dtype) for each in (low, high, step, scale))
    return graph.apply(_even_bin(dtype), graph.cast(values, dtype), *scalars, graph.scalar(count, INT32))
