"""Which values are stored, and which are computed inside the kernels that need them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import prod

from clarray.ops.ir import graph, symbols
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.indexmap import IndexMap, identity, moves, picking
from clarray.ops.ir.node import DATA, NEVER, Node
from clarray.ops.ir.primitives import Assign, CustomCall, Matmul, Reduce, Roll, View
from clarray.ops.library.assembly import Pad
from clarray.ops.library.gather import Gather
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
        position = {node: index for index, node in enumerate(order)}
        return merged(_Partition(position, required, uses).groups, required, position, uses)


def _is_far_larger(size: int, other: int) -> bool:
    return size >= _MANY_ELEMENTS and size >= 16 * other


def _may_overwrite(node: Node) -> bool:
    return isinstance(node.op, Assign) or (isinstance(node.op, CustomCall) and node.op.overwrites)


def _unviewed(node: Node) -> Node:
    return node.inputs[0] if isinstance(node.op, View) else node


def _read_whole_or_again(order: Iterable[Node]) -> dict[Node, bool]:
    """True for the values that must be stored for some reader. False for those that are read in several ways."""
    found: dict[Node, bool] = {}
    ways: defaultdict[Node, set[Node | None]] = defaultdict(set)
    for node in order:
        for place, source in enumerate(node.inputs):
            if isinstance(node.op, Map | View | Reduce) or (place and isinstance(node.op, Assign | Gather)):
                ways[source].add(node if isinstance(node.op, View) else None)
            elif not is_generated(source):
                found[source] = True
    return {node: False for node, each in ways.items() if len(each) > 1} | found


class _Partition:
    """From the outputs backwards, each node either joins the kernels that read it or starts its own."""

    def __init__(self, order: dict[Node, int], required: set[Node], uses: Uses) -> None:
        self.groups: list[Group] = []
        self._uses = uses
        self._stored = set(required)
        self._readers: defaultdict[Node, list[tuple[Group, Use]]] = defaultdict(list)
        self._cost: dict[Node, int] = {}
        self._position = order
        self._overwritten_at = {node.inputs[0]: at for node, at in order.items() if _may_overwrite(node)}
        self._gathers_by = Counter(_unviewed(n.inputs[1]) for n in order if isinstance(n.op, Gather))
        self._read_whole_or_again = _read_whole_or_again(order)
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
            base = _unviewed(source)
            is_costly = isinstance(base.op, Map) and self._cost[base] > 2 * LOAD_COST
            if is_costly and symbols.apply(_is_far_larger, node.size, base.size):
                self._stored.add(base)
                self._cost[source] = LOAD_COST

    def _cost_of(self, node: Node) -> int:
        if is_generated(node):
            return 0
        if isinstance(node.op, Gather):  # its loads are scattered, so it is never worth repeating
            return CHEAP + LOAD_COST
        if not isinstance(node.op, Map | View):
            return LOAD_COST
        own = node.op.cost if isinstance(node.op, Map) else 0
        behind = sum(map(self._cost_to_readers, set(node.inputs)))
        return min(own + behind, 100 * CHEAP)

    def _cost_to_readers(self, node: Node) -> int:
        """Costs start again after a value that will be stored. So of a loop's cheap steps, every second one is."""
        is_always, cost = self._read_whole_or_again.get(node), self._cost[node]
        is_loaded = node in self._stored or is_always or (is_always is not None and cost > CHEAP)
        return LOAD_COST if is_loaded else cost

    def _place(self, node: Node) -> None:
        if isinstance(node.op, View) or (isinstance(node.op, Map | Gather | Roll | Pad) and self._should_inline(node)):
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
        if not isinstance(node.op, Map) and not all(self._suits_a_lookup(*reader) for reader in readers):
            return False
        if self._cost[node] > CHEAP:
            evaluations = sum(prod(group.shape) for group, _ in readers)
            repeats = evaluations > node.size and (len(readers) > 1 or evaluations > _FEW_ELEMENTS)
            if repeats or len(readers) > 4:
                return False
        added: defaultdict[Group, list[Use]] = defaultdict(list)
        for group, use in readers:
            added[group] += self._uses.inputs_of(use)
        return all(
            fits(group.shape, {*group.operands, *group.tables, *uses}, len(group.inlined) + len(readers), 1)
            for group, uses in added.items()
        )

    def _suits_a_lookup(self, group: Group, use: Use) -> bool:
        node = use.node
        if self._position[group.roots[0]] > self._overwritten_at.get(_unviewed(node.inputs[0]), NEVER):
            return False  # the write would have to copy the table
        # Beyond the budget a table is read box by box. A roll's or a pad's may have gaps.
        own = moves(use.index_map.steps)
        is_box = len({axis for axis, _, _ in own}) == len({axis for _, axis, _ in own}) == len(own)
        return is_box and (isinstance(node.op, Roll | Pad) or all(abs(distance) == 1 for _, _, distance in own))

    def _is_worth_a_kernel(self, gather: Node) -> bool:
        """Whether it could compute its indices, or share them with other gathers. If not, one program serves all."""
        if not any(
            is_generated(each) or self._gathers_by[each] > 1 or (isinstance(each.op, Map) and each not in self._stored)
            for each in map(_unviewed, gather.inputs[1:])
        ):
            return False
        use = self._uses.whole(gather)
        return fits(gather.shape, {use, *self._uses.inputs_of(use)}, 1, 1)

    def _inline(self, group: Group, use: Use) -> None:
        group.inlined[use] = None
        if isinstance(use.node.op, Gather | Roll | Pad):
            group.tables[use] = self._stored_view(use.node.inputs[0], strided=True)
        for each in self._uses.inputs_of(use):
            self._read(group, each)

    def _read(self, group: Group, use: Use) -> None:
        if use not in group.operands:
            group.operands[use] = None
            self._readers[use.node].append((group, use))

    def _stored_view(self, node: Node, strided: bool) -> tuple[Node, IndexMap]:
        """Store `node`, or the value of which it is a view."""
        source, index_map = node, identity(node.shape)
        if strided and isinstance(node.op, View) and not is_generated(base := node.inputs[0]):
            stored_anyway = base in self._stored or not isinstance(base.op, Map | Gather | Roll | Pad)
            if stored_anyway or 2 * node.size >= base.size:
                source, index_map = base, node.op.index_map
        self._stored.add(source)
        return source, index_map

    def _read_whole(self, group: Group, nodes: Sequence[Node], strided: bool) -> None:
        largest_first = sorted(nodes, key=lambda node: -node.size)  # a large one may store what small ones are views of
        sources = {node: self._stored_view(node, strided) for node in largest_first}
        group.whole_inputs += [(*sources[node], node.shape) for node in nodes]

    def _start_group(self, node: Node) -> Group:
        op = node.op
        is_call = isinstance(op, CustomCall) and not isinstance(op, Pad)
        is_call = is_call and not (isinstance(op, Gather) and self._is_worth_a_kernel(node))
        if is_call or (graph.only_reshapes(node) and not (isinstance(op, View) and is_generated(node.inputs[0]))):
            group = Group(node.shape, [node], fused=False)
            sources = node.inputs[: len(node.inputs) - getattr(op, "numbers", 0)]
            self._read_whole(group, sources, strided=is_call)
            return group
        result = self._uses.whole(node.inputs[-1] if isinstance(op, Reduce | Assign) else node)
        group = Group(result.node.shape, [node], fused=True, results={node: result})
        if isinstance(op, Matmul):
            self._read_whole(group, node.inputs, strided=True)
        elif isinstance(op, Map | View | Gather | Roll | Pad):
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
