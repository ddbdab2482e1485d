"""Which values are stored, and which are computed inside the kernels that need them."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

from clarray.ops.ir import graph, symbols
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.indexmap import identity, picking
from clarray.ops.ir.node import DATA, Node
from clarray.ops.ir.primitives import Assign, CustomCall, Matmul, Reduce, Reshape, View
from clarray.ops.schedule.formula import CHEAP, LOAD_COST
from clarray.ops.schedule.groups import Group, fits
from clarray.ops.schedule.merging import merged
from clarray.ops.schedule.uses import Use, Uses

_FEW_ELEMENTS = 1 << 16  # so few that a launch costs more than any repeated work
_MANY_ELEMENTS = 1 << 20


__all__ = ["Group", "fuse"]


def fuse(order: list[Node], required: set[Node]) -> list[Group]:
    """Group a graph into steps, in an order in which they can run. `required` nodes get stored."""
    with Uses() as uses:
        groups = _Partition(order, required, uses).groups
        return merged(groups, required, {node: index for index, node in enumerate(order)}, uses)


def _is_far_larger(size: int, other: int) -> bool:
    return size >= _MANY_ELEMENTS and size >= 16 * other


class _Partition:
    """From the outputs backwards, each node either joins the kernels that read it or starts its own."""

    def __init__(self, order: list[Node], required: set[Node], uses: Uses) -> None:
        self.groups: list[Group] = []
        self._uses = uses
        self._stored = set(required)
        self._readers: defaultdict[Node, list[tuple[Group, Use]]] = defaultdict(list)
        self._cost: dict[Node, int] = {}
        for node in order:
            self._store_widely_broadcast_inputs(node)
            self._cost[node] = self._cost_of(node)
        for node in reversed(order):
            if node.op is not DATA:
                self._place(node)
        self.groups.reverse()

    def _store_widely_broadcast_inputs(self, node: Node) -> None:
        """Computing a small value for each element of a large one would make the large one look worth storing."""
        for source in node.inputs if isinstance(node.op, Map | View) else ():
            base = source.inputs[0] if isinstance(source.op, View) else source
            is_costly = isinstance(base.op, Map) and self._cost[base] > 2 * LOAD_COST
            if is_costly and symbols.apply(_is_far_larger, node.size, base.size):
                self._stored.add(base)
                self._cost[source] = LOAD_COST

    def _cost_of(self, node: Node) -> int:
        if is_generated(node):
            return 0
        if not isinstance(node.op, Map | View):
            return LOAD_COST
        own = node.op.cost if isinstance(node.op, Map) else 0
        behind = sum(LOAD_COST if s in self._stored else self._cost[s] for s in set(node.inputs))
        return min(own + behind, 100 * CHEAP)

    def _place(self, node: Node) -> None:
        if isinstance(node.op, View) or (isinstance(node.op, Map) and self._should_inline(node)):
            for group, use in self._readers[node]:
                del group.operands[use]
                self._inline(group, use)
        elif self._readers[node] and not is_generated(node):
            self._stored.add(node)
        if node in self._stored:
            self.groups.append(self._start_group(node))

    def _should_inline(self, node: Node) -> bool:
        if node in self._stored:
            return False
        readers = self._readers[node]
        if self._cost[node] > CHEAP:
            evaluations = sum(prod(group.shape) for group, _ in readers)
            repeats = evaluations > node.size and (len(readers) > 1 or evaluations > _FEW_ELEMENTS)
            if repeats or len(readers) > 4:
                return False
        added: defaultdict[Group, list[Use]] = defaultdict(list)
        for group, use in readers:
            added[group] += self._uses.inputs_of(use)
        return all(
            fits(group.shape, list({*group.operands, *uses}), len(group.inlined) + len(readers), 1)
            for group, uses in added.items()
        )

    def _inline(self, group: Group, use: Use) -> None:
        group.inlined[use] = None
        for each in self._uses.inputs_of(use):
            self._read(group, each)

    def _read(self, group: Group, use: Use) -> None:
        if use not in group.operands:
            group.operands[use] = None
            self._readers[use.node].append((group, use))

    def _read_whole(self, group: Group, nodes: Sequence[Node], strided: bool) -> None:
        sources = {}
        for node in sorted(nodes, key=lambda node: -node.size):  # a large one may store what small ones are views of
            sources[node] = node, identity(node.shape)
            if strided and isinstance(node.op, View) and not is_generated(base := node.inputs[0]):
                stored_anyway = base in self._stored or not isinstance(base.op, Map)
                if stored_anyway or 2 * node.size >= base.size:
                    sources[node] = base, node.op.index_map
            self._stored.add(sources[node][0])
        group.whole_inputs += [(*sources[node], node.shape) for node in nodes]

    def _start_group(self, node: Node) -> Group:
        op = node.op
        if isinstance(op, CustomCall | Reshape) or (graph.only_reshapes(node) and not is_generated(node.inputs[0])):
            group = Group(node.shape, [node], fused=False)
            sources = node.inputs[: len(node.inputs) - getattr(op, "numbers", 0)]
            self._read_whole(group, sources, strided=isinstance(op, CustomCall))
            return group
        result = self._uses.whole(node.inputs[-1] if isinstance(op, Reduce | Assign) else node)
        group = Group(result.node.shape, [node], fused=True, results={node: result})
        if isinstance(op, Matmul):
            self._read_whole(group, node.inputs, strided=True)
        elif isinstance(op, Map | View):
            self._inline(group, result)
        elif isinstance(op, Assign):
            self._read(group, result)
            self._read_whole(group, node.inputs[:1], strided=False)
            group.written = op.index_map
        elif isinstance(op, Reduce):
            self._read(group, result)
            self._reduce(group, node, op.axes)
        return group

    def _reduce(self, group: Group, node: Node, axes: tuple[int, ...]) -> None:
        rank = len(group.shape)
        present = [axis for axis in range(rank) if axis not in axes or len(node.shape) == rank]
        space = picking(node.shape, tuple(present.index(axis) if axis in present else None for axis in range(rank)))
        group.axes = tuple(axis for axis in axes if group.shape[axis] != 1)
        group.reduced[node], group.depths[node] = group.results[node], 1
        group.results[node] = self._uses.seen_from(space, self._uses.whole(node))
