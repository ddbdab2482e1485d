"""Reading and writing the elements of a table that index arrays point to.

Both run over an index space. Along some of its axes they walk an axis of the table: `walks` names it, or
has None. Each other axis of the table has an int64 array of indices, which are in bounds and may count
from the end. Indices and values have the rank of the space and broadcast to it, so a row needs one index.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import HostArray, Shape
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall

Walks: TypeAlias = tuple[int | None, ...]


@dataclass(frozen=True, slots=True)
class Gather(CustomCall):
    """A table and its indices give the elements that they point to."""

    name = "gather"
    walks: Walks

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        table, *indices = inputs
        return (table[_key(self.walks, table.shape, indices)],)


@dataclass(frozen=True, slots=True)
class Scatter(CustomCall):
    """A table, values and indices give the table with the values written. The last in C order wins.

    An index may also equal its axis's extent, and then its value is dropped.
    """

    name = "scatter"
    walks: Walks
    conflicts: bool  # different values may go to one place
    overwrites = True

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        table, values, *indices = inputs
        values, *key = map(np.ravel, np.broadcast_arrays(values, *_key(self.walks, table.shape, indices)))
        kept = np.logical_and.reduce([index < extent for index, extent in zip(key, table.shape, strict=True)])
        result = table.copy()
        result[tuple(index[kept] for index in key)] = values[kept]
        return (result,)


def indexed_axes(walks: Walks, rank: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in walks]


def space_of(walks: Walks, table: Shape, indices: Sequence[Shape]) -> Shape:
    return graph.broadcast_shapes(tuple([1 if axis is None else table[axis] for axis in walks]), *indices)


def along(axis: int, rank: int, index_rank: int = 1) -> Walks:
    """Walk every axis but one, in whose place stand `index_rank` axes of the space."""
    return (*range(axis), *(None,) * index_rank, *range(axis + 1, rank))


def _key(walks: Walks, table: Shape, indices: Sequence[HostArray]) -> tuple[HostArray, ...]:
    counts = np.indices([1 if axis is None else table[axis] for axis in walks], sparse=True)
    given = iter(indices)
    return tuple(counts[walks.index(axis)] if axis in walks else next(given) for axis in range(len(table)))


def gather(table: Node, walks: Walks, indices: Sequence[Node]) -> Node:
    shape = space_of(walks, table.shape, [index.shape for index in indices])
    if 0 in shape:
        return graph.full(shape, 0, table.dtype)
    return Node(Gather(walks), (table, *indices), shape, table.dtype)


def scatter(table: Node, walks: Walks, indices: Sequence[Node], values: Node, conflicts: bool = True) -> Node:
    if 0 in space_of(walks, table.shape, [index.shape for index in indices]):
        return table
    conflicts = conflicts and any(n > 1 for n, axis in zip(values.shape, walks, strict=True) if axis is None)
    return Node(Scatter(walks, conflicts), (table, values, *indices), table.shape, table.dtype)


def placed(index: Node, axis: int, rank: int) -> Node:
    """`index` with axes of one element around it, so that it starts at `axis` of a space of this rank."""
    return graph.reshape(index, (1,) * axis + index.shape + (1,) * (rank - axis - len(index.shape)))


def take(table: Node, index: Node, axis: int) -> Node:
    """The slices along `axis` that an index array of one or more dimensions names."""
    walks = along(axis, len(table.shape), len(index.shape))
    return gather(table, walks, [placed(index, axis, len(walks))])
