"""A plan's private copy of the graph, and the loop that applies rules to it."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

from clarray.ops.ir.node import SCALAR, Node, Op, topological
from clarray.ops.ir.symbols import Twins
from clarray.ops.tracing.trace import Entry, Outline

# Gives an equal node, or None. It can make no new scalars, since their values are not the plan's to know.
Replace: TypeAlias = Callable[[Node, "Draft"], Node | None]


class Rule(NamedTuple):
    name: str  # for `explain`; empty for mere housekeeping
    ops: tuple[type[Op], ...]
    replace: Replace


def rule(name: str, *ops: type[Op]) -> Callable[[Replace], Rule]:
    """Make a rule for nodes whose operation is one of `ops`."""
    return lambda replace: Rule(name, ops, replace)


class Draft:
    """A graph of a traced structure. Its scalars have their traced position for a value."""

    def __init__(self, outline: Outline, entries: list[Entry]) -> None:
        nodes: list[Node] = []
        for index, (op, sources, shape, dtype, _) in enumerate(entries):
            node = Node(op, tuple(nodes[source] for source in sources), (), dtype, index if op is SCALAR else None)
            node.shape, node.is_heavy = shape, True  # or each node would compare its size, which takes a guard
            nodes.append(node)
        self.nodes = nodes  # what now stands for each traced node
        self.outputs = outline.skeleton.outputs
        self.held = frozenset(index for index, interest in enumerate(outline.interests) if interest)
        self.modest = {nodes[index]: is_one_or_more for index, is_one_or_more in outline.modest}
        self.originals = {nodes[index]: nodes[first] for index, first in outline.repeats}
        self.applied: list[str] = []
        self.seen: dict[Hashable, Node] = {}  # for rules to remember nodes during one sweep
        self.twins: Twins[Node] = Twins()  # likewise
        self._survey()

    def order(self) -> list[Node]:
        return topological(self.nodes[index] for index in self.outputs)

    def is_private(self, node: Node) -> bool:
        """Whether one consumer alone needs `node`, so that a rule may dissolve it."""
        return self._uses[node] <= 1

    def sole_reader(self, node: Node) -> Node | None:
        return self._reader.get(node) if self.is_private(node) else None

    def rewrite(self, rules: tuple[Rule, ...]) -> None:
        """Apply `rules` until none matches."""
        while self._sweep(rules):
            self._survey()

    def _survey(self) -> None:
        self._order = order = self.order()
        self._uses = Counter(source for node in order for source in node.inputs)
        self._uses.update(self.nodes[index] for index in self.held.union(self.outputs))
        self._reader = {source: node for node in order for source in node.inputs}
        self._kinds = {type(node.op) for node in order}

    def _sweep(self, rules: tuple[Rule, ...]) -> bool:
        by_op = {op: [each for each in rules if issubclass(op, each.ops)] for op in self._kinds}
        if not any(by_op.values()):
            return False
        self.seen = {}
        replaced: dict[Node, Node] = {}
        with Twins[Node]() as self.twins:
            for node in self._order:
                if replaced:
                    node.inputs = tuple(replaced.get(source, source) for source in node.inputs)
                for name, _, replace in by_op[type(node.op)]:
                    if (better := replace(node, self)) is not None:
                        replaced[node] = better
                        self._uses[better] += self._uses[node]
                        self.applied += [name] if name else []
                        break
        self.nodes = [replaced.get(node, node) for node in self.nodes]
        return bool(replaced)
