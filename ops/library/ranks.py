"""The values at a few places of sorted rows, found without sorting."""

from dataclasses import dataclass

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.library.sorting import sortable_type

_MOST_RANKS = 255
_LONG_ROWS = range(4097, 2**31)  # a shorter one is sorted in fewer steps


@dataclass(frozen=True, slots=True)
class Ranked(CustomCall):
    """Rows (m, n) of a sortable type and int64 ranks (m, r) give the values (m, r) that a sort would put there."""

    name = "select"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        rows, ranks = inputs
        return (np.take_along_axis(np.sort(rows), ranks, -1),)


def selected(rows: Node, ranks: Node) -> Node | None:
    """The values at `ranks`, which rows have to themselves or share. None where a sort should find them."""
    length, count = rows.shape[-1], ranks.shape[-1]
    if rows.dtype.kind == "c" or not rows.size or not 0 < count <= _MOST_RANKS or length not in _LONG_ROWS:
        return None
    lines, shape, dtype = rows.size // length, (*rows.shape[:-1], count), sortable_type(rows.dtype)
    table = graph.reshape(graph.cast(rows, dtype), (lines, length))
    places = graph.reshape(graph.broadcast(ranks, shape), (lines, count))
    return graph.reshape(graph.cast(Node(Ranked(), (table, places), places.shape, dtype), rows.dtype), shape)
