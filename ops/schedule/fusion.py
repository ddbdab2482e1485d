"""Which values are stored, and which are computed inside the kernels that need them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import networkx as nx

from clarray.ops.ir import graph, symbols
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.indexmap import IndexMap, identity
from clarray.ops.ir.node import DATA, SCALAR, Node
from clarray.ops.ir.primitives import Assign, CustomCall, Matmul, Reduce, Reshape, View
from clarray.ops.schedule.uses import Use, Uses

_ARGUMENT_BYTES = 760  # of the 1,024 that every device has; the rest is for sizes and the product
_MOST_TERMS = 160
_CHEAP = 10  # work per element, in additions, that costs less than a trip through memory
_LOAD_COST = 2
_FEW_ELEMENTS = 1 << 16  # so few that a launch costs more than any repeated work
_MANY_ELEMENTS = 1 << 20


@dataclass(eq=False, repr=False)  # networkx puts its nodes into the messages of errors that it catches itself
class Group:
    """The nodes of one step of a plan."""

    shape: Shape  # the index space
    roots: list[Node]
    fused: bool  # a generated kernel, rather than a custom call or an alias
    results: dict[Node, Use] = field(default_factory=dict)  # the value that the kernel computes for each root
    inlined: dict[Use, None] = field(default_factory=dict)
    operands: dict[Use, None] = field(default_factory=dict)  # read element by element
    whole_inputs: list[tuple[Node, IndexMap, Shape]] = field(default_factory=list)

    @property
    def sources(self) -> list[Node]:
        """The stored values that the step reads."""
        loaded = [use.node for use in self.operands if not is_generated(use.node)]
        return loaded + [node for node, _, _ in self.whole_inputs]

    def has(self, op: type) -> bool:
        return any(isinstance(root.op, op) for root in self.roots)


def fuse(order: list[Node], required: set[Node]) -> list[Group]:
    """Group a graph into steps, in an order in which they can run. `required` nodes get stored."""
    with Uses() as uses:
        groups = _Partition(order, required, uses).groups
    return _merged(groups, required, {node: index for index, node in enumerate(order)})


def _fits(shape: Shape, operands: list[Use], terms: int, stores: int) -> bool:
    rank = 1 + sum(extent > 1 for extent in shape)
    size = 12 * rank + stores * (16 + 4 * rank)
    for node in (use.node for use in operands):
        size += max(node.dtype.itemsize, 4) if node.op is SCALAR else 16 + (8 if is_generated(node) else 4) * rank
    return size <= _ARGUMENT_BYTES and terms <= _MOST_TERMS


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
            is_costly = isinstance(base.op, Map) and self._cost[base] > 2 * _LOAD_COST
            if is_costly and symbols.apply(_is_far_larger, node.size, base.size):
                self._stored.add(base)
                self._cost[source] = _LOAD_COST

    def _cost_of(self, node: Node) -> int:
        if is_generated(node):
            return 0
        if not isinstance(node.op, Map | View):
            return _LOAD_COST
        own = node.op.cost if isinstance(node.op, Map) else 0
        behind = sum(_LOAD_COST if s in self._stored else self._cost[s] for s in set(node.inputs))
        return min(own + behind, 100 * _CHEAP)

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
        if self._cost[node] > _CHEAP:
            evaluations = sum(prod(group.shape) for group, _ in readers)
            repeats = evaluations > node.size and (len(readers) > 1 or evaluations > _FEW_ELEMENTS)
            if repeats or len(readers) > 4:
                return False
        added: defaultdict[Group, list[Use]] = defaultdict(list)
        for group, use in readers:
            added[group] += self._uses.inputs_of(use)
        return all(
            _fits(group.shape, list({*group.operands, *uses}), len(group.inlined) + len(readers), 1)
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
        elif isinstance(op, Reduce | Assign):
            self._read(group, result)
            if isinstance(op, Assign):
                self._read_whole(group, node.inputs[:1], strided=False)
        return group


def _can_merge(first: Group, second: Group, sole_reader: dict[Node, Group]) -> bool:
    """Whether two kernels over one index space can be one. `second` may read what `first` makes."""
    if not (first.fused and second.fused):
        return False
    if first.has(Reduce) or first.has(Assign) or second.has(Reduce) or second.has(Matmul):
        return False
    made = set(first.roots)
    passed = [use for use in second.operands if use.node in made]
    if any(node in made for node, _, _ in second.whole_inputs):
        return False
    if any(use is not first.results[use.node] for use in passed):
        return False
    if first.has(Matmul) and not passed:
        return False
    if second.has(Assign) and not (first.has(Matmul) and all(sole_reader.get(n) is second for n in made)):
        return False  # a write has one result
    if first.shape != second.shape:
        return False
    operands = list({*first.operands, *second.operands})
    return _fits(first.shape, operands, len(first.inlined | second.inlined), len(made) + len(second.roots))


def _merged(groups: list[Group], required: set[Node], position: dict[Node, int]) -> list[Group]:
    """Join kernels that pass values element by element, or read the same ones, and order the rest."""
    readers = Counter(node for group in groups for node in set(group.sources))
    sole_reader = {n: group for group in groups for n in group.sources if readers[n] == 1 and n not in required}
    steps: nx.DiGraph[Group] = nx.DiGraph()
    maker: dict[Node, Group] = {}
    last_reader: dict[Node, Group] = {}
    for group in groups:
        makers = list(dict.fromkeys(maker[node] for node in group.sources if node in maker))
        steps.add_node(group)
        steps.add_edges_from((other, group) for other in makers)
        loaded = [use.node for use in group.operands]
        siblings = [last_reader[n] for n in loaded if n in last_reader and n.size >= prod(group.shape) > 1]
        target = group
        for other in dict.fromkeys(makers[::-1] + siblings):
            # A path through a third step would become a cycle.
            if _can_merge(other, group, sole_reader) and not any(
                m is not other and nx.has_path(steps, other, m) for m in makers
            ):
                steps.remove_node(group)
                steps.add_edges_from((m, other) for m in makers if m is not other)
                _absorb(other, group)
                target = other
                break
        maker.update(dict.fromkeys(group.roots, target))
        last_reader.update(dict.fromkeys(loaded, target))
    return list(nx.lexicographical_topological_sort(steps, key=lambda group: position[group.roots[-1]]))


def _absorb(first: Group, second: Group) -> None:
    first.operands.update((use, None) for use in second.operands if use.node not in first.roots)
    first.results |= second.results
    first.roots += second.roots
    first.inlined |= second.inlined
    first.whole_inputs += second.whole_inputs
