"""What updates learn about index arrays. It stays in the facts of the first of them, for a loop to use again.

Results are the same whether or not it was at hand.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import prod

from clarray.backends import runtime
from clarray.backends.host import tracing
from clarray.backends.runtime import placements
from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.dtypes import BOOL, INT32, INT64, Shape
from clarray.ops.ir.layout import dense
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Reshape, View
from clarray.ops.ir.structure import facts_of
from clarray.ops.library import gather
from clarray.ops.library.gather import Walks
from clarray.ops.library.sorting import Sort

_MOST_KEPT = 8  # analyses of one array's views, such as the corners of a mesh's cells
_SCATTERS_BEFORE_ANALYSIS = 3  # which together take about as long as it does


@dataclass
class _Analysis:
    in_order: tuple[Node, ...] | None = None
    winners: Node | None = None
    scatters: int = 0


def _analysis_of(indices: Sequence[Node], extents: Shape) -> _Analysis:
    """The one that is kept for these indices, or a new one."""
    if tracing.tracer.get() is not None:  # a trace must show how each value follows from the arguments
        return _Analysis()
    key: list[Hashable] = [extents, placements.backend_of(*indices)]
    origins = []
    for index in indices:
        while isinstance(index.op, View | Reshape) or index.op is elementwise.cast(INT64):
            key.append((index.op, index.shape))
            index = index.inputs[0]
        origins.append(index)
        key.append(facts_of(index).setdefault("identity", object()))  # the node itself could make a cycle
    is_small = prod(graph.broadcast_shapes(*(each.shape for each in indices))) <= sum(each.size for each in origins)
    if not is_small:
        return _Analysis()
    kept: dict[Hashable, _Analysis] = facts_of(origins[0]).setdefault("analyses", {})
    analysis = kept[tuple(key)] = kept.pop(tuple(key), _Analysis())
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    return analysis


def _number(value: int) -> Node:
    return graph.scalar(value, INT64)


def places_of(indices: Sequence[Node], extents: Shape) -> Node:
    """The C-order positions that indices name among axes of these extents, as a vector."""
    places = _number(0)
    for index, extent in zip(indices, extents, strict=True):
        from_end = graph.call("multiply", graph.call("less", index, _number(0)), _number(extent))
        places = graph.call("add", graph.call("multiply", places, _number(extent)), graph.call("add", index, from_end))
    return graph.reshape(graph.cast(places, INT32 if prod(extents) < 2**31 else INT64), (places.size,))


def _sorted(indices: Sequence[Node], extents: Shape) -> tuple[Node, ...]:
    return runtime.call(Sort(("values", "order")), places_of(indices, extents))


@runtime.exclusive
def sorted_places(indices: Sequence[Node], extents: Shape) -> tuple[Node, Node]:
    """The places in order, and the stable permutation that puts them so."""
    analysis = _analysis_of(indices, extents)
    if analysis.in_order is None:
        analysis.in_order = _sorted(indices, extents)
    places, permutation = analysis.in_order
    return graph.cast(places, INT64), graph.cast(permutation, INT64)


def only_last(places: Node, extent: int) -> Node:
    """Sorted places, in which each that comes again is `extent`, so that a scatter drops it."""
    if places.size == 1:
        return places
    earlier, later = (dense(places.shape).indexed((part,)) for part in (slice(-1), slice(1, None)))
    comes_again = graph.call("equal", graph.read(places, earlier), graph.read(places, later))
    is_dropped = graph.write(graph.full(places.shape, False, BOOL), earlier, comes_again)
    return graph.apply(elementwise.where(INT64), is_dropped, _number(extent), places)


@runtime.exclusive
def scatter(table: Node, walks: Walks, indices: Sequence[Node], values: Node, conflicts: bool) -> Node:
    """`gather.scatter`, for indices that do not vary along the walked axes.

    A GPU takes three launches to settle which value a place gets. An index that keeps coming loses its duplicates.
    """
    plain = gather.scatter(table, walks, indices, values, conflicts)
    if plain is table or plain.op != gather.Scatter(walks, conflicts=True) or len(indices) > 1:
        return plain
    if placements.backend_of(plain).info.kind == "cpu":
        return plain
    (index,), (axis,) = indices, gather.indexed_axes(walks, len(table.shape))
    analysis = _analysis_of(indices, (table.shape[axis],))
    analysis.scatters += 1
    if analysis.scatters <= _SCATTERS_BEFORE_ANALYSIS:
        return plain
    if analysis.winners is None:
        places, permutation = (graph.cast(each, INT64) for each in _sorted(indices, (table.shape[axis],)))
        blank, lasts = graph.full(places.shape, 0, INT64), only_last(places, table.shape[axis])
        analysis.winners = gather.scatter(blank, (None,), [permutation], lasts, conflicts=False)
    return gather.scatter(table, walks, [graph.reshape(analysis.winners, index.shape)], values, conflicts=False)
