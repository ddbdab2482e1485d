"""Rules that compute equal values once."""

from clarray.ops.ir import graph
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall, Dot, Iota, Matmul, Reduce, Reshape, Roll, View
from clarray.ops.tracing.draft import Draft, rule


def _earlier_twin(node: Node, draft: Draft) -> Node | None:
    op, rank = node.op, len(node.shape)
    if node in draft.originals:
        twin = draft.originals.pop(node)
    elif isinstance(op, View):
        start, steps = op.index_map
        twin = draft.twins.first((steps, node.inputs), start + node.shape, node, graph.is_small_part(node))
    elif isinstance(op, Roll):
        twin = draft.twins.first((Roll, op.steps, node.inputs), op.start, node, graph.is_far_roll(node))
    elif isinstance(op, Reshape | Iota | CustomCall):
        twin = draft.twins.first((op, node.inputs, rank, node.dtype), node.shape, node)
    else:  # its extents follow from its inputs'
        twin = draft.seen.setdefault((op, node.inputs, rank, node.dtype), node)
    return None if twin is node else twin


common_subexpression = rule("common subexpression", Map, Reduce, Matmul, Dot, CustomCall)(_earlier_twin)
# This saves no work itself, but lets what is computed from two equal views be seen as equal.
common_view = rule("", View, Roll, Reshape, Iota)(_earlier_twin)
