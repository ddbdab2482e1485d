"""Rules that compute only the part of a product that is asked for: a slice, a diagonal, one element."""

from collections.abc import Callable

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap, broadcasting, picking
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Matmul, View
from clarray.ops.ir.structure import transposed
from clarray.ops.tracing.draft import Draft, rule

_DEEPEST = 4


def ends_in_product(node: Node, may_dissolve: Callable[[Node], bool] = bool, depth: int = _DEEPEST) -> bool:
    """Whether `node` is a pending product, perhaps with a few elementwise operations after it."""
    if isinstance(node.op, Matmul):
        return may_dissolve(node)
    if not isinstance(node.op, Map) or not depth or not may_dissolve(node):
        return False
    return any(each.shape == node.shape and ends_in_product(each, may_dissolve, depth - 1) for each in node.inputs)


@rule("part of a product", View)
def part_of_product(node: Node, draft: Draft) -> Node | None:
    """`(A @ B)[rows, columns]` is `A[rows] @ B[:, columns]`, and a diagonal is a stack of 1 x 1 products."""
    assert isinstance(node.op, View)
    (source,), index_map = node.inputs, node.op.index_map
    if not ends_in_product(source, draft.is_private) or 2 * node.size > source.size:
        return None
    if isinstance(source.op, Matmul):
        return _partial_product(node, index_map, *source.inputs)
    return view_of_operands(source, index_map, node.shape)


def view_of_operands(mapped: Node, index_map: IndexMap, shape: Shape) -> Node:
    """A view of an elementwise result, as that operation on views."""
    views = [
        graph.view(each, index_map.then(broadcasting(each.shape, mapped.shape)), shape) if each.shape else each
        for each in mapped.inputs
    ]
    return Node(mapped.op, tuple(views), shape, mapped.dtype)


def _partial_product(node: Node, index_map: IndexMap, a: Node, b: Node) -> Node:
    start, steps = index_map
    moving = [axis for axis, step in enumerate(steps) if any(step)]
    down = next((axis for axis in moving if not any(steps[axis][:-2]) and not steps[axis][-1]), None)
    across = next((axis for axis in moving if not any(steps[axis][:-1])), None)
    stack = [axis for axis in moving if axis not in (down, across)]
    still, k = (0,) * len(start), a.shape[-1]

    def factor(matrix: Node, own: int | None, side: int) -> Node:
        """The rows of `matrix` that the view needs, where `side` is the product's axis that counts them."""
        moves = [start, *(steps[axis] for axis in stack), still if own is None else steps[own]]
        corner, *walks = [(*move[:-2], move[side], 0) for move in moves]
        shape = (*(node.shape[axis] for axis in stack), 1 if own is None else node.shape[own], k)
        return graph.view(matrix, IndexMap(corner, (*walks, (*still[:-1], int(k > 1)))), shape)

    product = graph.matmul(factor(a, down, -2), transposed(factor(transposed(b), across, -1)))
    order = [*stack, down, across]
    axes = tuple(order.index(axis) if axis in order else None for axis in range(len(node.shape)))
    return graph.view(product, picking(product.shape, axes), node.shape)
