"""Running reductions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall

# A device may group the terms of these as it likes.
ASSOCIATIVE = frozenset((
    "add", "multiply", "maximum", "minimum", "fmax", "fmin", "logical_and", "logical_or", "logical_xor",
    "bitwise_and", "bitwise_or", "bitwise_xor", "logaddexp", "logaddexp2", "hypot", "gcd",
))  # fmt: skip


def is_associative(op: Map) -> bool:
    return op.ufunc is not None and op.ufunc.__name__ in ASSOCIATIVE


def is_inexact_product(op: Map) -> bool:
    """Whether some of the terms alone may overflow or underflow, although a reduction in order does not."""
    return op.ufunc is np.multiply and op.dtype.kind in "fc"


@dataclass(frozen=True, slots=True)
class Scan(CustomCall):
    """Each element becomes the reduction of those up to it along `axis`.

    A second input holds a sorted int64 key for each position on the axis. The reduction restarts where it changes.
    """

    name = "scan"
    combine: Map
    axis: int

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        values, *keys = inputs
        ufunc: Any = self.combine.function
        runs = np.split(values, np.flatnonzero(np.diff(keys[0])) + 1 if keys else 1, self.axis)
        return (np.concatenate([ufunc.accumulate(run, self.axis, values.dtype) for run in runs], self.axis),)


def scan(name: str, node: Node, axis: int, keys: Node | None = None) -> Node:
    """Reduce with the table's operation `name`, which must keep the node's type."""
    if node.shape[axis] == 1 or 0 in node.shape:
        return node
    if node.dtype == FLOAT16:
        return graph.cast(scan(name, graph.cast(node, FLOAT32), axis, keys), FLOAT16)
    op = Scan(elementwise.loop(name, node.dtype, node.dtype), axis)
    return Node(op, (node,) if keys is None else (node, keys), node.shape, node.dtype)
