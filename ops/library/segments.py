"""Segmented reductions."""

from dataclasses import dataclass
from typing import Any

from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall


@dataclass(frozen=True, slots=True)
class ReduceSegments(CustomCall):
    """Values and int64 starts (n,), which are in bounds for `axis`, give the reduction of each of n segments.

    A segment ends at the next start, and the last one with the axis. If that would leave it empty, it has one element.
    """

    name = "reduce segments"
    combine: Map
    axis: int

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        values, starts = inputs
        ufunc: Any = self.combine.function
        return (ufunc.reduceat(values, starts, self.axis, values.dtype),)


def reduce_segments(name: str, node: Node, starts: Node, axis: int) -> Node:
    """Reduce with the table's operation `name`, which must keep the node's type."""
    shape = (*node.shape[:axis], starts.size, *node.shape[axis + 1 :])
    if 0 in shape:
        return graph.full(shape, 0, node.dtype)
    if node.dtype == FLOAT16:
        return graph.cast(reduce_segments(name, graph.cast(node, FLOAT32), starts, axis), FLOAT16)
    return Node(ReduceSegments(elementwise.loop(name, node.dtype, node.dtype), axis), (node, starts), shape, node.dtype)
