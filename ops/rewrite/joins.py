"""Rules that save the copies which joining and rolling would make."""

import itertools
from collections import defaultdict
from math import prod
from typing import Any

from clarray.ops.ir import graph, tiling
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.indexmap import IndexMap, identity
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Assign, View
from clarray.ops.library.assembly import Assemble, Concatenate, Corner, Roll
from clarray.ops.tracing.draft import Draft, rule

# Beyond the budget, each piece that is written in place may cost a pass over the whole result.
_MOST_IN_PLACE = 4
_MOST_HALO = 1.5  # times the size of the array inside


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


def _shortest(node: Node) -> tuple[int, ...]:
    """A roll's shifts, each taken the shorter way round."""
    assert isinstance(node.op, Roll)
    return tuple(shift - n * (2 * shift > n) for shift, n in zip(node.op.shifts, node.shape, strict=True))


def _families(draft: Draft) -> dict[Node, list[Node]]:
    """For each roll that need not be stored, all such rolls of the same value."""
    stored = {draft.nodes[index] for index in draft.outputs}
    of_source = defaultdict(list)
    for node in draft.order():
        if isinstance(node.op, Roll) and node not in stored:
            of_source[node.inputs[0]].append(node)
    return {node: family for family in of_source.values() for node in family}


def _with_halo(source: Node, shifts: list[tuple[int, ...]]) -> tuple[Node, Corner] | None:
    """`source` with as much of its opposite edges around it as the shifts reach, and its corner in that."""
    before = tuple(max(0, *along) for along in zip(*shifts, strict=True))
    after = tuple(-min(0, *along) for along in zip(*shifts, strict=True))
    shape = tuple(map(sum, zip(before, source.shape, after, strict=True)))
    if prod(shape) > _MOST_HALO * source.size:
        return None
    # Along each axis, by the sign of the shifts that read it: where a part goes, and where it comes from.
    parts = [
        {1: (0, range(n - low, n)), 0: (low, range(n)), -1: (low + n, range(high))}
        for low, n, high in zip(before, source.shape, after, strict=True)
    ]
    sides = {side for shift in shifts for side in itertools.product(*((0, (s > 0) - (s < 0)) for s in shift))}
    pieces = {}
    for side in sorted(sides):
        corner, box = zip(*(along[sign] for along, sign in zip(parts, side, strict=True)), strict=True)
        extents = tiling.extents(box)
        pieces[corner] = graph.view(source, _window(tuple(span.start for span in box), extents), extents)
    return Node(Assemble(shape, source.dtype, tuple(pieces)), tuple(pieces.values()), shape, source.dtype), before


@rule("rolls share a halo", Roll)
def rolls_as_views(node: Node, draft: Draft) -> Node | None:
    """Short rolls of one value are views of one wider copy, so a periodic stencil fuses as any other does."""
    memo: dict[Any, Any] = draft.seen
    if Roll not in memo:
        memo[Roll] = _families(draft)
    if len(family := memo[Roll].get(node, ())) < 2:
        return None
    if (key := (Roll, family[0])) not in memo:
        memo[key] = _with_halo(node.inputs[0], list(map(_shortest, family)))
    if memo[key] is None:
        return None
    wider, corner = memo[key]
    start = tuple(at - shift for at, shift in zip(corner, _shortest(node), strict=True))
    return graph.view(wider, _window(start, node.shape), node.shape)
