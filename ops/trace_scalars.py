"""The little that a plan may know of its scalars' values. All else would make plans that do not repeat."""

from collections import Counter
from collections.abc import Hashable, Sequence

from clarray.ops.node import DATA, SCALAR, Node, topological

_WORTH_COMPARING = 1 << 22  # flops


def comparable(nodes: Sequence[Node], costly: Sequence[Node]) -> list[Node]:
    """The nodes behind large products and routines that would repeat each other if their scalars were equal."""
    large = [node for node in costly if node.op.flops(node) >= _WORTH_COMPARING]
    if len(large) < 2:
        return []
    first_with: dict[Hashable, Node] = {}
    firsts: dict[Node, Node] = {}
    for node in nodes:
        key = node if node.op is DATA else (node.op, tuple(map(firsts.get, node.inputs)), node.shape, node.dtype)
        firsts[node] = first_with.setdefault(key, node)
    counts = Counter(firsts[node] for node in large)
    behind = set(topological(node for node in large if counts[firsts[node]] > 1))
    return [node for node in nodes if node in behind]


def repeats(
    nodes: Sequence[Node], edges: Sequence[tuple[int, ...]], comparable: Sequence[int]
) -> tuple[tuple[int, int], ...]:
    """Positions of large products and routines that repeat an earlier one, equal scalars included.

    Scalars are not merged themselves: two that are equal by chance would then change a kernel.
    """
    first_with: dict[Hashable, int] = {}
    firsts: dict[int, int] = {}
    for index in comparable:
        node = nodes[index]
        key: Hashable
        if node.op is DATA:
            key = index
        elif node.op is SCALAR:
            key = (node.dtype, node.value.tobytes())
        else:
            key = (node.op, tuple(map(firsts.get, edges[index])), node.shape, node.dtype)
        firsts[index] = first_with.setdefault(key, index)
    twins = [(index, first) for index, first in firsts.items() if first != index]
    return tuple([(k, first) for k, first in twins if nodes[k].op.flops(nodes[k]) >= _WORTH_COMPARING])
