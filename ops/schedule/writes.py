"""Which writes can share a kernel: those to large parts of one array that lie apart, as `f[0]` and `f[1]` do."""

from math import prod
from operator import le
from typing import NamedTuple

from clarray.ops.ir import symbols
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Matmul
from clarray.ops.schedule.groups import Group, fits

# Smaller parts, or more of them, are a loop's steps, whose kernels should repeat.
_FEWEST_ELEMENTS, _MOST_PARTS = 1 << 12, 32


class _Part(NamedTuple):
    index_map: IndexMap
    shape: Shape
    is_table: bool = False

    def touches(self, other: "_Part") -> bool:
        (low, high), (other_low, other_high) = (each.index_map.bounds(each.shape) for each in (self, other))
        return all(map(le, (*low, *other_low), (*other_high, *high)))


def is_next_write(first: Group, second: Group) -> bool:
    """Whether the kernel of `first`, a write, can also make `second`, which alone needs its result."""
    between = first.roots[-1]
    if not second.written or second.roots[-1].inputs[0] is not between or first.axes or first.has(Matmul):
        return False
    if len(first.roots) > 1 or not symbols.apply(_are_like_slabs, first.shape, second.shape, between.shape):
        return False
    operands, count = {*first.operands, *first.tables, *second.operands, *second.tables}, len(first.targets) + 1
    if not fits(first.shape, operands, len(first.inlined | second.inlined), count):
        return False
    if not fits(first.shape, set(), 0, 2 * count):  # the results may go through a copy
        return False
    base = first.stored_as(between.inputs[0])
    earlier, later = ([_Part(where, each.shape) for where in each.targets] for each in (first, second))
    reads = _reads(first, base), _reads(second, base), _reads(second, between)
    return bool(symbols.apply(_are_independent, earlier, later, *reads))


def _are_like_slabs(first: Shape, second: Shape, whole: Shape) -> bool:
    return first == second and prod(first) >= _FEWEST_ELEMENTS and _MOST_PARTS * prod(first) >= prod(whole)


def _reads(group: Group, value: Node) -> list[_Part]:
    parts = [_Part(use.index_map, group.shape) for use in group.operands if group.stored_as(use.node) is value]
    tables = ((use, view) for use, (node, view) in group.tables.items() if group.stored_as(node) is value)
    return parts + [_Part(view, use.node.inputs[0].shape, is_table=True) for use, view in tables]


def _are_independent(
    earlier: list[_Part], later: list[_Part], first_reads: list[_Part], old_reads: list[_Part], new_reads: list[_Part]
) -> bool:
    """Writes that overlap their reads go through a copy, so they join only their like."""

    def overlap(targets: list[_Part], reads: list[_Part]) -> bool:
        return any(target != read and target.touches(read) for target in targets for read in reads)

    if any(target.touches(part) for target in earlier for part in later + new_reads):
        return False
    both = overlap(earlier + later, first_reads + old_reads + new_reads)
    return overlap(earlier, first_reads) == overlap(later, new_reads) == both
