"""Elements that the host knows, so that a loop which tests one after another need not wait for the device.

A page is a copy of consecutive elements of a value. It is kept among the node's facts, as "page".
"""

from math import prod
from operator import add
from typing import Any, NamedTuple

from clarray.backends.host import tracing
from clarray.backends.support import locks
from clarray.ops.ir import graph, tiling
from clarray.ops.ir.dtypes import HostArray, Shape
from clarray.ops.ir.layout import Slicing
from clarray.ops.ir.node import Node, from_computed
from clarray.ops.ir.structure import facts_of
from clarray.ops.ir.tiling import Box

MOST_BYTES = 256 << 10  # a value up to this size is one page
_PART_BYTES = 4096  # of a larger one. Reading these takes no longer than reading one element


class _Page(NamedTuple):
    first: int
    values: HostArray


def _position(index: tuple[int, ...], shape: Shape) -> int:
    position = 0
    for axis, at in enumerate(index):
        position = position * shape[axis] + at
    return position


def box_around(node: Node, index: tuple[int, ...]) -> Box:
    """The page in which this element lies."""
    count = prod(node.shape) if node.nbytes <= MOST_BYTES else _PART_BYTES // node.dtype.itemsize
    sizes = tiling.slab_shape(node.shape, count)
    corner = [at - at % size for at, size in zip(index, sizes, strict=True)]
    return tuple(map(range, corner, map(min, map(add, corner, sizes), node.shape)))


def keep(node: Node, box: Box, values: HostArray) -> None:
    facts_of(node)["page"] = _Page(_position(tuple(span.start for span in box), node.shape), values.reshape(-1))


def _find(node: Node, index: tuple[int, ...]) -> tuple[HostArray, int] | None:
    """The values of the node's page, and this element's place in them. A replay by `jit` could not know either."""
    if not node.facts or (page := node.facts.get("page")) is None or tracing.tracer.get() is not None:
        return None
    place = _position(index, node.shape) - page.first
    return (page.values, place) if 0 <= place < len(page.values) else None


def element(node: Node, index: tuple[int, ...]) -> Any:
    """None if it is not known. The caller holds the runtime's lock."""
    return None if (found := _find(node, index)) is None else found[0][found[1]]


def read_element(node: Node, slicing: Slicing) -> Node:
    """`graph.read_slice` for one element, which is a scalar if it is known."""
    with locks.runtime:
        number = element(node, slicing[2]) if slicing[0] == node.shape else None
    return graph.read_slice(node, slicing) if number is None else from_computed(number, node.dtype, node.placement)


def write_element(node: Node, slicing: Slicing, scalar: Node) -> Node:
    """`graph.write_slice` for a scalar in one element. The new value takes over the page. The caller holds the lock."""
    if slicing[0] != node.shape or (found := _find(node, slicing[2])) is None:
        return graph.write_slice(node, slicing, scalar)
    values, place = found
    if values[place].tobytes() == scalar.value.tobytes():
        return node
    written = graph.write_slice(node, slicing, scalar)
    facts_of(written)["page"] = facts_of(node).pop("page")
    values[place] = scalar.value
    return written
