"""Stream compaction."""

from dataclasses import dataclass

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import INT64, HostArray
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.library.gather import Gather
from clarray.ops.tracing.draft import Draft, rule

_SPARSE = 8  # where fewer than one in so many are selected, positions cost less than reading every value


@dataclass(frozen=True, slots=True)
class Compact(CustomCall):
    """A mask of one dimension gives the positions of its `count` true elements, in order.

    With a second input of the same shape, it gives that input's elements at those positions.
    """

    name = "compact"
    count: int

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        mask, *values = inputs
        return (values[0][mask] if values else np.flatnonzero(mask),)


def compact(mask: Node, count: int) -> Node:
    """The C-order positions of the `count` true elements of a mask of any shape."""
    if count == 0:
        return graph.full((0,), 0, INT64)
    return Node(Compact(count), (graph.reshape(mask, (mask.size,)),), (count,), INT64)


@rule("", Gather)
def select_without_positions(node: Node, draft: Draft) -> Node | None:
    table, positions = node.inputs[:2]
    if not isinstance(positions.op, Compact) or len(positions.inputs) > 1:
        return None
    (mask,) = positions.inputs
    if table.shape != mask.shape or _SPARSE * node.size < mask.size:
        return None
    return Node(positions.op, (mask, table), node.shape, node.dtype)
