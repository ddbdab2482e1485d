"""Run-length decoding."""

from dataclasses import dataclass

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.library import gather


@dataclass(frozen=True, slots=True)
class Repeat(CustomCall):
    """Values (n,), and the int64 positions (n,) at which their runs end, give the runs. The last ends at `total`."""

    name = "repeat"
    total: int

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        values, ends = inputs
        return (np.repeat(values, np.diff(ends, prepend=0)),)


def repeat(node: Node, ends: Node, total: int, axis: int) -> Node:
    """Each slice along `axis` in a run of its own."""
    if not total:
        return graph.full((*node.shape[:axis], 0, *node.shape[axis + 1 :]), 0, node.dtype)
    if len(node.shape) > 1:
        return gather.take(node, repeat(graph.iota(ends.size), ends, total, 0), axis)
    return Node(Repeat(total), (node, ends), (total,), node.dtype)
