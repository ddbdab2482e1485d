"""The rule that saves the copies which joining would make."""

from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.indexmap import IndexMap, identity
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Assign, View
from clarray.ops.library.assembly import Assemble, Concatenate, Corner
from clarray.ops.tracing.draft import Draft, rule

# Beyond the budget, each piece that is written in place may cost a pass over the whole result.
_MOST_IN_PLACE = 4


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
