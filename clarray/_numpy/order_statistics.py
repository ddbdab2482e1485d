"""The values at a few ranks, without sorting long rows."""

from clarray._core.array import Array
from clarray._core.operands import ArrayLike, node_of
from clarray._numpy import sorting
from clarray.ops import graph
from clarray.ops.node import Node
from clarray.ops.ranks import LONGEST_ROW, MOST_RANKS, Ranked
from clarray.ops.sorting import sortable_type

_LONG_ROW = 4096  # a shorter one is sorted in fewer steps


def order_statistics(rows: Array, ranks: ArrayLike) -> Array:
    """The values that would have these places in each sorted row. Rows have ranks of their own, or share them."""
    places = node_of(ranks)
    length, count = rows.shape[-1], places.shape[-1]
    places = graph.broadcast(places, (*rows.shape[:-1], count))
    if rows.dtype.kind == "c" or places.size == 0 or count > MOST_RANKS or not _LONG_ROW < length <= LONGEST_ROW:
        return sorting.gathered(sorting.sort(rows), Array(places))
    lines, dtype = rows.size // length, sortable_type(rows.dtype)
    inputs = (graph.reshape(node_of(rows, dtype), (lines, length)), graph.reshape(places, (lines, count)))
    return Array(graph.reshape(graph.cast(Node(Ranked(), inputs, (lines, count), dtype), rows.dtype), places.shape))
