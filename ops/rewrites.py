"""Rules that replace a node by a cheaper equivalent, and the loop that applies them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import TypeAlias

from clarray.ops import graph
from clarray.ops.elementwise import Map
from clarray.ops.indexmap import picking
from clarray.ops.node import Node, topological
from clarray.ops.primitives import Matmul, Reshape


@dataclass
class Draft:
    """A plan's private copy of the graph while it is rewritten."""

    nodes: list[Node]  # what now stands for each traced node
    outputs: tuple[int, ...]
    held: frozenset[int]  # traced nodes that the user can still reach
    applied: list[str] = field(default_factory=list)
    _uses: Counter[Node] = field(default_factory=Counter)

    def order(self) -> list[Node]:
        return topological(self.nodes[index] for index in self.outputs)

    def is_private(self, node: Node) -> bool:
        """Whether one consumer alone needs `node`, so that a rule may dissolve it."""
        return self._uses[node] <= 1

    def rewrite(self, rules: Iterable["Rule"]) -> None:
        """Apply `rules` until none matches."""
        rules = tuple(rules)
        while self._sweep(rules):
            pass

    def _sweep(self, rules: Sequence["Rule"]) -> bool:
        order = self.order()
        self._uses = Counter(source for node in order for source in node.inputs)
        self._uses.update(self.nodes[index] for index in self.held.union(self.outputs))
        replaced: dict[Node, Node] = {}
        for node in order:
            node.inputs = tuple(replaced.get(source, source) for source in node.inputs)
            for rule in rules:
                if (better := rule(node, self)) is not None:
                    replaced[node] = better
                    self._uses[better] += self._uses[node]
                    self.applied.append(rule.__name__.replace("_", " "))
                    break
        self.nodes = [replaced.get(node, node) for node in self.nodes]
        return bool(replaced)


Rule: TypeAlias = Callable[[Node, Draft], Node | None]


def reshape_before_map(node: Node, draft: Draft) -> Node | None:
    """A reshape of stored values is free, while one in mid-chain would cut the chain in two."""
    if not isinstance(node.op, Reshape):
        return None
    (source,) = node.inputs
    if not isinstance(source.op, Map) or not draft.is_private(source):
        return None
    if any(operand.shape not in (source.shape, ()) for operand in source.inputs):
        return None
    operands = [graph.reshape(operand, node.shape) if operand.shape else operand for operand in source.inputs]
    return graph.apply(source.op, *operands)


def thin_product_as_sum(node: Node, draft: Draft) -> Node | None:
    """Products with a vector, and stacks of tiny ones, are bound by memory: a fused sum suits them."""
    if not isinstance(node.op, Matmul):
        return None
    *batch, m, n = node.shape
    if min(m, n) > 1 and (m * n > 64 or prod(batch) < 64):
        return None
    a, b = node.inputs
    rank = len(batch)
    shape = (*node.shape, a.shape[-1])
    rows = graph.view(a, picking(a.shape, (*range(rank), rank, None, rank + 1)), shape)
    columns = graph.view(b, picking(b.shape, (*range(rank), None, rank + 1, rank)), shape)
    return graph.reduce("add", graph.call("multiply", rows, columns), (rank + 2,))


# Algebra, which the option `rewrites` turns off.
OPTIONAL: tuple[Rule, ...] = (reshape_before_map,)
# How operations reach kernels. These run last, so that the algebra sees whole products.
LOWERING: tuple[Rule, ...] = (thin_product_as_sum,)
