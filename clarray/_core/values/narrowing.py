"""One number that goes into signed integers. NumPy refuses it if it does not fit, though it lets an array wrap."""

import numpy as np

from clarray._core.values.handle import Handle
from clarray.backends import runtime
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, DType
from clarray.ops.ir.node import SCALAR, Node


def check_fit(values: list[object] | tuple[object, ...], dtype: DType) -> None:
    """Raise NumPy's error for a scalar among `values` that the signed `dtype` cannot hold. All share one wait."""
    doubtful = []
    for value in values:
        if isinstance(value, Handle):
            if value._is_scalar and _may_not_fit(node := value._read(), dtype):
                doubtful.append(node)
        elif isinstance(value, np.number):
            _assign(value, dtype)
    # A flag is fetched in place of the number, since `jit` replays only while fetched values stay the same.
    flags = {node: _fits(node, dtype) for node in doubtful if node.op is not SCALAR}
    if flags:
        runtime.evaluate([*flags, *flags.values()])
    for node in doubtful:
        if node not in flags or not runtime.fetch(flags[node]):
            _assign(runtime.fetch(node)[()], dtype)


def _assign(number: object, dtype: DType) -> None:
    np.empty(1, dtype)[0] = number


def _may_not_fit(node: Node, dtype: DType) -> bool:
    if node.dtype.kind == "c" or np.can_cast(node.dtype, dtype):
        return False
    return not node.facts or node.facts.get("reach", np.inf) > np.iinfo(dtype).max


def _fits(node: Node, dtype: DType) -> Node:
    limit = 1 << (8 * dtype.itemsize - 1)
    if node.dtype.kind == "u":
        return graph.call("less", node, graph.scalar(limit, node.dtype))
    if node.dtype.kind == "f":
        node = graph.call("trunc", graph.cast(node, FLOAT32) if node.dtype == FLOAT16 else node)
    low, high = (graph.scalar(bound, node.dtype) for bound in (-limit, limit))
    return graph.call("logical_and", graph.call("greater_equal", node, low), graph.call("less", node, high))
