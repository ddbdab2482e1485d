"""Rules that compute equal values once."""

from clarray.ops.ir.draft import Draft, rule
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Iota, Matmul, Reduce, Reshape, Routine, View


def _earlier_twin(node: Node, draft: Draft) -> Node | None:
    twin = draft.originals.pop(node, None) or draft.seen.setdefault(
        (node.op, node.inputs, node.shape, node.dtype), node
    )
    return None if twin is node else twin


common_subexpression = rule("common subexpression", Map, Reduce, Matmul, Routine)(_earlier_twin)
# This saves no work itself, but lets what is computed from two equal views be seen as equal.
common_view = rule("", View, Reshape, Iota)(_earlier_twin)
