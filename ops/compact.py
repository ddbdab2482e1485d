"""Stream compaction."""

from dataclasses import dataclass

import numpy as np

from clarray.ops import graph
from clarray.ops.dtypes import INT64, HostArray
from clarray.ops.node import Node
from clarray.ops.primitives import Routine


@dataclass(frozen=True, slots=True)
class Compact(Routine):
    """A mask of one dimension gives the positions of its `count` true elements, in order."""

    name = "compact"
    count: int

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        return (np.flatnonzero(inputs[0]),)


def compact(mask: Node, count: int) -> Node:
    """The C-order positions of the `count` true elements of a mask of any shape."""
    if count == 0:
        return graph.full((0,), 0, INT64)
    return Node(Compact(count), (graph.reshape(mask, (mask.size,)),), (count,), INT64)
