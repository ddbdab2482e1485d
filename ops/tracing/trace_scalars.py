"""The little that a plan may know of its scalars' values. All else would make plans that do not repeat."""

from collections import Counter
from collections.abc import Hashable, Sequence
from math import hypot

import numpy as np

from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import DATA, SCALAR, Node, topological
from clarray.ops.ir.primitives import Matmul, View

_MODEST = 16  # a value that is this much smaller loses four bits at most, and only next to the smallest normal number
_WORTH_COMPARING = 1 << 22  # flops


def scaled_array(node: Node) -> Node | None:
    """x, if `node` is `s * x`, `x * s`, `x / s` or `-x` in x's own inexact type."""
    op = node.op
    if not isinstance(op, Map) or op.ufunc not in (np.multiply, np.divide, np.negative) or node.dtype.kind not in "fc":
        return None
    array, *others = node.inputs[::-1] if op.ufunc is np.multiply and node.inputs[0].op is SCALAR else node.inputs
    is_scaled = array.shape and array.dtype == node.dtype and all(other.op is SCALAR for other in others)
    return array if is_scaled else None


def scalings(costly: Sequence[Node]) -> list[Node]:
    """The scalars that scale a factor of a product."""
    factors = [factor for node in costly if type(node.op) is Matmul for factor in node.inputs]
    inner = [factor.inputs[0] if type(factor.op) is View else factor for factor in factors]
    return [each for node in inner if scaled_array(node) for each in node.inputs if each.op is SCALAR]


def modest(nodes: Sequence[Node], scalars: Sequence[int]) -> tuple[tuple[int, bool], ...]:
    """The positions of those whose size is near one, each with whether it is one or more."""
    sizes = [(k, hypot(nodes[k].value.real, nodes[k].value.imag)) for k in scalars]
    return tuple([(k, size >= 1) for k, size in sizes if 1 / _MODEST <= size <= _MODEST])


def comparable(nodes: Sequence[Node], costly: Sequence[int]) -> list[int]:
    """Positions behind large products and custom calls that would repeat each other if their scalars were equal."""
    large = [node for node in map(nodes.__getitem__, costly) if node.op.flops(node) >= _WORTH_COMPARING]
    if len(large) < 2:
        return []
    first_with: dict[Hashable, Node] = {}
    firsts: dict[Node, Node] = {}
    for node in nodes:
        key = node if node.op is DATA else (node.op, tuple(map(firsts.get, node.inputs)), node.shape, node.dtype)
        firsts[node] = first_with.setdefault(key, node)
    counts = Counter(firsts[node] for node in large)
    behind = set(topological(node for node in large if counts[firsts[node]] > 1))
    return [index for index, node in enumerate(nodes) if node in behind]


def repeats(
    nodes: Sequence[Node], edges: Sequence[tuple[int, ...]], comparable: Sequence[int]
) -> tuple[tuple[int, int], ...]:
    """Positions of large products and custom calls that repeat an earlier one, equal scalars included.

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
