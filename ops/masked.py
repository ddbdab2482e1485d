"""Seeing that `x[mask] = value` can be a `where`, so that nothing is compacted."""

from clarray.ops import graph
from clarray.ops.compact import Compact
from clarray.ops.dtypes import Shape
from clarray.ops.elementwise import Map
from clarray.ops.gather import Gather, along
from clarray.ops.node import SCALAR, Node
from clarray.ops.primitives import Iota, Reshape, View

_MOST_STEPS = 64  # of a search through pending nodes, which keeps recording cheap and recursion shallow


def spread(value: Node, mask: Node, shape: Shape, axis: int) -> Node | None:
    """A node that broadcasts to `shape`, and holds `value` where `mask` is true. The mask starts at `axis`.

    There is one if the value is the same for each true element, or is elementwise in selections by the same mask.
    """
    before, after = shape[:axis], shape[axis + len(mask.shape) :]
    merged = (*before, mask.size, *after)
    seen: dict[Node, Node] = {}

    def is_selection(node: Node) -> bool:
        if node.op != Gather(along(axis, len(merged))) or node.inputs[0].shape != merged:
            return False
        positions = _unshaped(node.inputs[1])
        return isinstance(positions.op, Compact) and _are_equal(_unshaped(positions.inputs[0]), _unshaped(mask))

    pending = [value]
    while pending:
        node = pending[-1]
        extents = (1,) * (len(merged) - len(node.shape)) + node.shape
        if len(extents) > len(merged) or len(seen) + len(pending) > _MOST_STEPS:
            return None
        if is_selection(node):
            seen[node] = graph.reshape(_unshaped(node.inputs[0]), shape)
        elif extents[axis] == 1:
            unmerged = (*extents[:axis], *(1,) * len(mask.shape), *extents[axis + 1 :])
            seen[node] = graph.reshape(node, unmerged) if node.shape else node
        elif not isinstance(node.op, Map):
            return None
        elif missing := [source for source in node.inputs if source not in seen]:
            pending.append(missing[0])
            continue
        else:
            seen[node] = graph.apply(node.op, *(seen[source] for source in node.inputs))
        pending.pop()
    return seen[value]


def _unshaped(node: Node) -> Node:
    while graph.only_reshapes(node):
        node = node.inputs[0]
    return node


def _are_equal(first: Node, second: Node) -> bool:
    """Whether two nodes are the same, or the same short expression, as when `x > 0` is written twice."""
    pairs = [(first, second)]
    for _ in range(_MOST_STEPS):
        if not pairs:
            return True
        a, b = pairs.pop()
        if a is b:
            continue
        if (a.op, a.shape, a.dtype) != (b.op, b.shape, b.dtype):
            return False
        if not (
            a.value.tobytes() == b.value.tobytes() if a.op is SCALAR else isinstance(a.op, Map | View | Reshape | Iota)
        ):
            return False
        pairs += zip(a.inputs, b.inputs, strict=True)
    return False
