"""The little that a plan may know of its scalars' values. All else would make plans that do not repeat."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from clarray.ops.elementwise import Map
from clarray.ops.node import DATA, SCALAR, Node, topological
from clarray.ops.primitives import Matmul, View

_SCALINGS = (np.multiply, np.divide, np.negative)
_MODERATE = 2.0**16
_WORTH_COMPARING = 1 << 22  # flops


def scaled(node: Node) -> tuple[Node, Node | None] | None:
    """The array and the scalar, if `node` is `s * x`, `x * s`, `x / s` or `-x` in x's own inexact type."""
    op = node.op
    if not isinstance(op, Map) or op.ufunc not in _SCALINGS or node.dtype.kind not in "fc":
        return None
    array, *others = node.inputs[::-1] if op.ufunc is np.multiply and node.inputs[0].op is SCALAR else node.inputs
    if array.dtype != node.dtype or any(other.op is not SCALAR for other in others):
        return None
    return array, others[0] if others else None


def scalings(costly: Sequence[Node]) -> list[Node]:
    """Scalars that could move from a factor to its product."""
    found = []
    factors = [factor for node in costly if type(node.op) is Matmul for factor in node.inputs]
    while factors:
        factor = factors.pop()
        if type(factor.op) is View:
            factor = factor.inputs[0]
        if parts := scaled(factor):
            array, scalar = parts
            factors.append(array)
            found += [scalar] if scalar else []
    return found


def moderate(nodes: Sequence[Node], scalars: Sequence[int]) -> tuple[int, ...]:
    """Those that may. An extreme one may be there to prevent overflow."""
    return tuple([k for k in scalars if 1 / _MODERATE <= _magnitude(nodes[k].value.item()) <= _MODERATE])


def _magnitude(value: complex) -> float:
    return abs(value.real) + abs(value.imag)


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
