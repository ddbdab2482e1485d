"""Rules that put a graph into the form that fuses best."""

from functools import partial, reduce
from itertools import product
from math import prod

from clarray.ops.ir import graph
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap, picking
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Dot, Matmul, Reduce, Reshape, View
from clarray.ops.ir.structure import transposed
from clarray.ops.library.scan import is_inexact_product
from clarray.ops.rewrite.products import viewed
from clarray.ops.tracing.draft import Draft, rule

_FEW_TERMS = 4
_SHORTEST_EDGE, _FEWEST_ROWS = 16, 8  # that a product's kernel repays
_FEW_FACTORS = 16  # taken in order, they need no wider range
_MANY_RESULTS = 1 << 14  # fewer would not repay a kernel for each number of terms


@rule("", View)
def view_of_view(node: Node, draft: Draft) -> Node | None:
    """Recording joins these, but another rule's result may be a view."""
    assert isinstance(node.op, View)
    (source,) = node.inputs
    return graph.view(source, node.op.index_map, node.shape) if isinstance(source.op, View) else None


@rule("reshape before map", Reshape)
def reshape_before_map(node: Node, draft: Draft) -> Node | None:
    """A reshape of stored values is free, while one in mid-chain would cut the chain in two."""
    (source,) = node.inputs
    if not isinstance(source.op, Map) or not draft.is_private(source):
        return None
    if any(operand.shape not in (source.shape, ()) for operand in source.inputs):
        return None
    operands = [graph.reshape(operand, node.shape) if operand.shape else operand for operand in source.inputs]
    return graph.apply(source.op, *operands)


def _shared_matrix(stack: Node) -> Node | None:
    """The one matrix of which `stack` is a broadcast."""
    if not isinstance(stack.op, View):
        return None
    start, steps = stack.op.index_map
    is_broadcast = not any(map(any, steps[:-2]))
    return graph.view(stack.inputs[0], IndexMap(start, steps[-2:]), stack.shape[-2:]) if is_broadcast else None


@rule("stack as one product", Matmul)
def stack_as_one_product(node: Node, draft: Draft) -> Node | None:
    """Vectors or flat matrices that all meet one matrix are the rows of one factor, and fill the kernel's tiles."""
    *batch, m, n = node.shape
    a, b = node.inputs
    if not batch or (k := a.shape[-1]) < _SHORTEST_EDGE:
        return None
    count = prod(batch)
    if (shared := _shared_matrix(b)) and m < 2 * _SHORTEST_EDGE and n >= _SHORTEST_EDGE and count * m >= _FEWEST_ROWS:
        return graph.reshape(graph.matmul(graph.reshape(a, (count * m, k)), shared), node.shape)
    if (shared := _shared_matrix(a)) and n == 1 and m >= _SHORTEST_EDGE and count >= _FEWEST_ROWS:
        return graph.reshape(graph.matmul(graph.reshape(b, (count, k)), transposed(shared)), node.shape)
    return None


def _suits_a_sum(node: Node) -> bool:
    *batch, m, n = node.shape
    k = node.inputs[0].shape[-1]
    if m == 1 or n == 1:
        return True
    if m * n <= 64 and (k <= _SHORTEST_EDGE or prod(batch) >= 64):
        # A long stack has a product kernel of its own, but only a sum takes in the maps that make its factors.
        is_mapped = any(isinstance(viewed(factor).op, Map) for factor in node.inputs)
        return is_mapped or not _FEW_TERMS < k <= 2 * _SHORTEST_EDGE or node.size < _MANY_RESULTS
    return k <= _FEW_TERMS and (m <= _FEWEST_ROWS or n <= _FEWEST_ROWS) and node.size >= _MANY_RESULTS


@rule("thin product as sum", Matmul)
def thin_product_as_sum(node: Node, draft: Draft) -> Node | None:
    """Products with a vector or a tiny matrix are bound by memory or by their launch: a fused sum suits them."""
    if not _suits_a_sum(node):
        return None
    a, b = node.inputs
    rank = len(node.shape) - 2
    shape = (*node.shape, a.shape[-1])
    rows = graph.view(a, picking(a.shape, (*range(rank), rank, None, rank + 1)), shape)
    columns = graph.view(b, picking(b.shape, (*range(rank), None, rank + 1, rank)), shape)
    return graph.reduce("add", graph.call("multiply", rows, columns), (rank + 2,))


@rule("thin product as sum", Dot)
def dot_as_sum(node: Node, draft: Draft) -> Node | None:
    return graph.reduce("add", graph.call("multiply", *node.inputs), (0,))


@rule("short reduction as map", Reduce)
def short_reduction_as_map(node: Node, draft: Draft) -> Node | None:
    """Many reductions of a few terms, such as the lengths of vectors in space, then fuse on both sides."""
    assert isinstance(node.op, Reduce)
    (source,), axes = node.inputs, node.op.axes
    few = _FEW_FACTORS if is_inexact_product(node.op.combine) else _FEW_TERMS
    if node.size < _MANY_RESULTS or source.size > few * node.size:
        return None
    rank = len(source.shape)
    kept = tuple(None if a in axes else a for a in range(rank) if a not in axes or len(node.shape) == rank)
    steps = picking(source.shape, kept).steps
    starts = product(*(range(extent if axis in axes else 1) for axis, extent in enumerate(source.shape)))
    terms = [graph.view(source, IndexMap(start, steps), node.shape) for start in starts]
    return reduce(partial(graph.apply, node.op.combine), terms)
