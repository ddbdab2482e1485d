"""Rules that put a graph into the form that fuses best."""

from functools import partial, reduce
from itertools import product
from math import prod

from clarray.ops.ir import graph
from clarray.ops.ir.draft import Draft, rule
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap, picking
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Dot, Matmul, Reduce, Reshape, View
from clarray.ops.library.scan import is_inexact_product

_FEW_TERMS = 4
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


@rule("thin product as sum", Matmul)
def thin_product_as_sum(node: Node, draft: Draft) -> Node | None:
    """Products with a vector, and stacks of tiny ones, are bound by memory: a fused sum suits them."""
    *batch, m, n = node.shape
    if m > 1 and n > 1 and (m * n > 64 or prod(batch) < 64):
        return None
    a, b = node.inputs
    rank = len(batch)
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
