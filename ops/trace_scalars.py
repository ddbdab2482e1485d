"""The little that a plan may know of its scalars' values. All else would make plans that do not repeat."""

from collections.abc import Hashable, Sequence

from clarray.ops.elementwise import Map
from clarray.ops.node import DATA, SCALAR, Node
from clarray.ops.primitives import Matmul, View

_MODERATE = 2.0**16
_WORTH_COMPARING = 1 << 22  # flops


def scaled(node: Node) -> tuple[Node, Node | None] | None:
    """The array and the scalar, if `node` is `s * x`, `x * s`, `x / s` or `-x` in x's own inexact type."""
    op = node.op
    if not isinstance(op, Map) or op.label not in ("multiply", "divide", "negative") or node.dtype.kind not in "fc":
        return None
    array, *others = node.inputs[::-1] if op.label == "multiply" and node.inputs[0].op is SCALAR else node.inputs
    if array.dtype != node.dtype or any(other.op is not SCALAR for other in others):
        return None
    return array, others[0] if others else None


def moderate_scalings(costly: Sequence[Node]) -> list[Node]:
    """Scalars that may move from a factor to its product. An extreme one may be there to prevent overflow."""
    found = []
    factors = [factor for node in costly if type(node.op) is Matmul for factor in node.inputs]
    while factors:
        factor = factors.pop()
        if type(factor.op) is View:
            factor = factor.inputs[0]
        if parts := scaled(factor):
            array, scalar = parts
            factors.append(array)
            if scalar is not None and 1 / _MODERATE <= _magnitude(scalar.value.item()) <= _MODERATE:
                found.append(scalar)
    return found


def _magnitude(value: complex) -> float:
    return abs(value.real) + abs(value.imag)


def repeats(
    nodes: Sequence[Node], edges: Sequence[tuple[int, ...]], costly: Sequence[Node]
) -> tuple[tuple[int, int], ...]:
    """Positions of large products and routines that repeat an earlier one, equal scalars included.

    Scalars are not merged themselves: two that are equal by chance would then change a kernel.
    """
    if len({node.shape for node in costly}) == len(costly):
        return ()
    large = {node for node in costly if node.op.flops(node) >= _WORTH_COMPARING}
    if len({node.shape for node in large}) == len(large):
        return ()
    first_with: dict[Hashable, int] = {}
    firsts: list[int] = []
    for index, (node, sources) in enumerate(zip(nodes, edges, strict=True)):
        key: Hashable
        if node.op is DATA:
            key = index
        elif node.op is SCALAR:
            key = (node.dtype, node.value.tobytes())
        else:
            key = (node.op, tuple(map(firsts.__getitem__, sources)), node.shape, node.dtype)
        firsts.append(first_with.setdefault(key, index))
    return tuple((index, first) for index, first in enumerate(firsts) if first != index and nodes[index] in large)
