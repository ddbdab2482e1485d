"""Joining kernels that pass values on or read the same ones, and putting the steps in order."""

from collections import Counter
from math import prod

import networkx as nx

from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import picking
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Matmul
from clarray.ops.library.gather import Gather
from clarray.ops.schedule.groups import Group, fits
from clarray.ops.schedule.uses import Use, Uses
from clarray.ops.schedule.writes import is_next_write

_MOST_SWEEPS = 4
_MOST_REDUCTIONS, _MOST_TOTAL_BYTES = 8, 32  # a work-item keeps its totals in registers, and then in local memory
_LONGEST_ROW = 1 << 14  # that one work-group or worker takes, and so can go over again
_LONGEST_GATHERED_ROW = 1 << 10  # whose scattered elements stay in registers or a cache from sweep to sweep
_LIGHT_WORK, _FEW_ROWS = 32, 1 << 10  # more work for each of more rows is better spread over a map's lanes


def merged(groups: list[Group], required: set[Node], position: dict[Node, int], uses: Uses) -> list[Group]:
    # For each value, the other steps that need it.
    readers = Counter([*required, *(node for group in groups for node in set(group.sources))])
    steps: nx.DiGraph[Group] = nx.DiGraph()
    maker: dict[Node, Group] = {}
    last_reader: dict[Node, Group] = {}
    for group in groups:
        makers = list(dict.fromkeys(maker[node] for node in group.sources if node in maker))
        steps.add_node(group)
        steps.add_edges_from((other, group) for other in makers)
        loaded = [use.node for use in group.operands]
        read = loaded + [table for table, _ in group.tables.values()]
        siblings = [last_reader[n] for n in read if n in last_reader and n.size >= prod(group.shape) > 1]
        target = group
        for other in dict.fromkeys(makers[::-1] + siblings):
            part = _as_part_of(other, group, readers, uses)
            # A path through a third step would become a cycle.
            if part and not any(m is not other and nx.has_path(steps, other, m) for m in makers):
                steps.remove_node(group)
                steps.add_edges_from((m, other) for m in makers if m is not other)
                readers.subtract(other.results.keys() & loaded)
                other.absorb(part)
                target = other
                break
        maker.update(dict.fromkeys(group.roots, target))
        last_reader.update(dict.fromkeys(read, target))
    return list(nx.lexicographical_topological_sort(steps, key=lambda group: position[group.roots[-1]]))


def _as_part_of(first: Group, second: Group, readers: Counter[Node], uses: Uses) -> Group | None:
    """`second`, in the index space of `first`, if the two can be one kernel. It may read what `first` makes."""
    if not (first.fused and second.fused) or second.has(Matmul):
        return None
    if first.written:
        return second if readers[first.roots[-1]] == 1 and is_next_write(first, second) else None
    if any(node in first.results for node in second.read_anywhere):
        return None
    if second.tables and (first.has(Matmul) or (first.axes and _passed(first, second) and _has_gathers(second))):
        return None  # a product's kernel has no lookups, and no index may follow from a reduction
    if second.written:
        loaded = {use.node for use in second.operands}
        if not (first.axes or first.has(Matmul)) or any(readers[root] > (root in loaded) for root in first.roots):
            return None  # a write has one result
    if first.axes or second.axes:
        part = _around_reductions(first, second, uses)
    else:
        part = second if _is_next_map(first, second) else None
    if part is None:
        return None
    stores = len(first.roots) + 1 + 2 * bool(first.axes)  # a kernel that is unfused stores some terms too
    operands = {*first.operands, *first.tables, *part.operands, *part.tables}
    return part if fits(first.shape, operands, len(first.inlined | part.inlined), stores) else None


def _passed(first: Group, second: Group) -> list[Use]:
    return [use for use in second.operands if use.node in first.results]


def _has_gathers(group: Group) -> bool:
    return any(isinstance(use.node.op, Gather) for use in group.tables)


def _is_next_map(first: Group, second: Group) -> bool:
    passed = _passed(first, second)
    if any(use is not first.results[use.node] for use in passed) or (first.has(Matmul) and not passed):
        return False
    return first.shape == second.shape


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, extent in enumerate(shape) if extent != 1]


def _around_reductions(first: Group, second: Group, uses: Uses) -> Group | None:
    """`second` may be work on each row's results, another reduction, or work on each element."""
    if first.has(Matmul) or not (_passed(first, second) or (first.axes and second.axes)):
        return None
    own, every = _long_axes(second.shape), _long_axes(first.shape)
    is_per_row = len(own) != len(every)
    axes = [axis for axis in every if axis not in first.axes] if is_per_row else every
    if len(own) != len(axes) or (is_per_row and second.axes):
        return None
    along = dict(zip(axes, own, strict=True))
    space = picking(second.shape, tuple(map(along.get, range(len(first.shape)))))
    part = second.seen_from(space, first.shape, uses)
    # With equal steps and equal extents, a value can only be read where it is made.
    if any(use.index_map.steps != first.results[use.node].index_map.steps for use in _passed(first, part)):
        return None
    if not (is_per_row or _can_share_sweeps(first, part)):
        return None
    if any(first.shape[axis] != second.shape[other] for axis, other in along.items()):
        return None
    return part if not is_per_row or _is_light(first, part) else None


def _can_share_sweeps(first: Group, part: Group) -> bool:
    """It pays only if both handle the same elements."""
    if first.axes and part.axes and first.axes != part.axes:
        return False
    common = [use for use in part.operands if use in first.operands or use.node in first.results]
    if all((first if first.axes else part).is_per_row(use) for use in common):
        return False
    totals = [*first.reduced, *part.reduced]
    if len(totals) > _MOST_REDUCTIONS or sum(node.dtype.itemsize for node in totals) > _MOST_TOTAL_BYTES:
        return False
    sweeps = part.depth_after(first) + (not part.reduced)
    return sweeps == 1 or (sweeps <= _MOST_SWEEPS and _can_go_over_again(first))


def _can_go_over_again(group: Group) -> bool:
    if not _has_gathers(group):
        return _row_length(group) <= _LONGEST_ROW
    return len(group.shape) - 1 in group.axes and _row_length(group) <= _LONGEST_GATHERED_ROW


def _row_length(group: Group) -> int:
    return prod(group.shape[axis] for axis in group.axes)


def _is_light(first: Group, part: Group) -> bool:
    ops = (use.node.op for use in (*first.inlined, *part.inlined) if first.is_per_row(use))
    work = sum(op.cost for op in ops if isinstance(op, Map))
    rows = prod(extent for axis, extent in enumerate(first.shape) if axis not in first.axes)
    return work <= _LIGHT_WORK or rows <= _FEW_ROWS or 4 * work <= _row_length(first)
