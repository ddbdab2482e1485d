"""Stream compaction."""

from dataclasses import dataclass

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import INT64, HostArray
from clarray.ops.ir.node import Node, from_two
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.ir.structure import facts_of
from clarray.ops.library.gather import Gather
from clarray.ops.tracing.draft import Draft, rule

_SPARSE = 8  # where fewer than one in so many are selected, positions cost less than reading every value
_LONG = 1 << 19  # below so many elements, launches cost more than positions, which several selections can share


@dataclass(frozen=True, slots=True)
class Compact(CustomCall):
    """A mask of one dimension, and the number of its true elements, give their positions in order.

    With an array of the mask's shape between the two, they give its elements at those positions.
    """

    name = "compact"

    @property
    def numbers(self) -> int:
        return 1

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        mask, *values, _ = inputs
        return (values[0][mask] if values else np.flatnonzero(mask),)


_COMPACT = Compact()


def compact(mask: Node, count: int) -> Node:
    """The C-order positions of the `count` true elements of a mask of any shape."""
    if count == 0:
        return graph.full((0,), 0, INT64)
    # With one node for the count, a plan sees that selections by this mask have the same positions.
    facts = facts_of(mask)
    number = facts.get("count as a node") or facts.setdefault("count as a node", graph.scalar(count, INT64))
    return from_two(_COMPACT, graph.reshape(mask, (mask.size,)), number, (count,), INT64)


@rule("", Gather)
def select_without_positions(node: Node, draft: Draft) -> Node | None:
    table, positions = node.inputs[:2]
    if not isinstance(positions.op, Compact) or len(positions.inputs) > 2:
        return None
    mask, count = positions.inputs
    if table.shape != mask.shape or mask.size < _LONG or _SPARSE * node.size < mask.size:
        return None
    return Node(positions.op, (mask, table, count), node.shape, node.dtype)
