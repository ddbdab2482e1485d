"""Rules for a part of an array that is updated twice, as in `u[1:-1] += a; u[1:-1] *= b`. It is then written once."""

from math import prod
from typing import Any

from clarray.ops.ir import symbols
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Assign, View
from clarray.ops.tracing.draft import Draft, rule

# Smaller parts are a loop's steps, which are equal only by chance.
_FEWEST_ELEMENTS, _MOST_PARTS = 1 << 12, 32


def _is_same_slab(starts: tuple[Shape, Shape], shapes: tuple[Shape, Shape], whole: Shape) -> bool:
    is_large = prod(shapes[0]) >= max(_FEWEST_ELEMENTS, prod(whole) // _MOST_PARTS)
    return is_large and starts[0] == starts[1] and shapes[0] == shapes[1]


def _meets(node: Node, write: Node) -> bool:
    """Whether `node` reads or replaces just the large part that `write`, its first input, has written."""
    own, other = node.op, write.op
    if not (isinstance(own, View | Assign) and isinstance(other, Assign)) or own.steps != other.steps:
        return False
    shape = node.shape if isinstance(own, View) else node.inputs[1].shape
    if node.inputs[0] is not write or write in node.inputs[1:] or not any(map(any, own.steps)):
        return False
    return bool(symbols.apply(_is_same_slab, (own.start, other.start), (shape, write.inputs[1].shape), write.shape))


def _needed_whole(draft: Draft) -> set[Node]:
    """The values that the user holds, or that have a reader which does not meet them."""
    seen: dict[Any, Any] = draft.seen
    if _needed_whole not in seen:
        held = {draft.nodes[index] for index in draft.held.union(draft.outputs)}
        seen[_needed_whole] = held | {each for node in draft.order() for each in node.inputs if not _meets(node, each)}
    needed: set[Node] = seen[_needed_whole]
    return needed


@rule("forward a write", View)
def forwarded_write(node: Node, draft: Draft) -> Node | None:
    """Only if nothing else needs the write. Otherwise its value would be stored twice."""
    (write,) = node.inputs
    return write.inputs[1] if _meets(node, write) and write not in _needed_whole(draft) else None


@rule("", Assign)
def overwritten_write(node: Node, draft: Draft) -> Node | None:
    write, value = node.inputs
    if draft.is_private(write) and _meets(node, write):
        return Node(node.op, (write.inputs[0], value), node.shape, node.dtype)
    return None
