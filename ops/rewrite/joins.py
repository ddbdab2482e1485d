"""Rules that save the copies which joining would make."""

from functools import partial, reduce

import numpy as np

from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.indexmap import IndexMap, identity
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Assign, Reduce, View
from clarray.ops.library.assembly import Assemble, Concatenate, Corner
from clarray.ops.tracing.draft import Draft, rule

# Beyond the budget, each piece that is written in place may cost a pass over the whole result.
_MOST_IN_PLACE = 4
_MOST_LAYERS, _LARGE_LAYER = 16, 1 << 14  # smaller ones would not repay a kernel for each number of layers


def _window(corner: Corner, shape: Shape) -> IndexMap:
    return IndexMap(corner, identity(shape).steps)


def _is_formula(piece: Node, draft: Draft) -> bool:
    """Whether `piece` would be stored only to be copied."""
    inner = piece.inputs[0] if isinstance(piece.op, View) else piece
    return is_generated(inner) or (isinstance(inner.op, Map) and draft.is_private(inner) and draft.is_private(piece))


@rule("compute pieces in place", Assemble, Concatenate)
def pieces_in_place(node: Node, draft: Draft) -> Node | None:
    """The kernel that computes a large piece writes it straight into the joined value."""
    assert isinstance(node.op, Assemble | Concatenate)
    _, corners = node.op.placing([piece.shape for piece in node.inputs])
    copied = dict(zip(corners, node.inputs, strict=True))
    formulas = [corner for corner, piece in copied.items() if _is_formula(piece, draft)]
    written = {corner: copied.pop(corner) for corner in formulas if _MOST_IN_PLACE * copied[corner].size >= node.size}
    if not written:
        return None
    result = Node(Assemble(node.shape, node.dtype, tuple(copied)), tuple(copied.values()), node.shape, node.dtype)
    for corner, piece in written.items():
        result = Node(Assign(_window(corner, piece.shape)), (result, piece), node.shape, node.dtype)
    return result


@rule("reduce layers unstacked", Reduce)
def layers_unstacked(node: Node, draft: Draft) -> Node | None:
    """`stack([a, b, c]).max(0)` is `maximum(maximum(a, b), c)`, which fuses with what makes the layers."""
    assert isinstance(node.op, Reduce)
    (joined,), axes = node.inputs, node.op.axes
    if isinstance(joined.op, Map) and len(joined.inputs) == 1 and draft.is_private(joined):  # as a mean's cast is
        each, joined = partial(graph.apply, joined.op), joined.inputs[0]
    else:
        each = partial(graph.cast, dtype=node.dtype)
    if not isinstance(joined.op, Concatenate) or axes != (joined.op.axis,) or not draft.is_private(joined):
        return None
    if len(layers := joined.inputs) > _MOST_LAYERS or joined.shape[axes[0]] != len(layers) or node.size < _LARGE_LAYER:
        return None
    combine = node.op.combine
    total = reduce(partial(graph.apply, combine), (each(graph.reshape(layer, node.shape)) for layer in layers))
    is_float_sum = combine.ufunc is np.add and node.dtype.kind in "fc"  # it starts from 0.0, so is never -0.0
    return graph.apply(elementwise.plus_zero(node.dtype), total) if is_float_sum else total
