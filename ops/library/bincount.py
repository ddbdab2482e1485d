"""Counting, or adding up weights, by bin."""

from dataclasses import dataclass, replace

import numpy as np

from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.elementwise import CHEAP, Map
from clarray.ops.ir.node import DATA, Node
from clarray.ops.ir.primitives import Reshape, View
from clarray.ops.library.inlined import CallWithMaps, Inliner, Terms
from clarray.ops.tracing.draft import Draft, rule

_WORTH_A_PROLOGUE = 1 << 20  # weights. Fewer stay in a cache, and do not repay a program of their own
_MOST_COST, _MOST_LOADS = 8 * CHEAP, 2  # of a prologue, which some kernels compute twice


@dataclass(frozen=True, slots=True)
class Bincount(CallWithMaps):
    """Bin numbers (n,), int32 or int64, give int64 counts (bins,).

    Negative numbers count from the end, and those of no bin are left out.
    With weights (n,), int64, float32 or float64, it gives their sums, with the same bits on every run.
    With a `sign` of 1 or -1, float weights count times that, and sums start from -0.0, which changes no number.
    With a `prologue`, the weights are its result, and its inputs take their place.
    """

    name = "bincount"
    bins: int
    sign: int = 0
    prologue: Terms = ()

    @property
    def terms(self) -> Terms:
        return self.prologue

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        numbers, *weights = inputs
        if self.prologue:
            weights = [np.broadcast_to(self.maps_on_host(weights), numbers.shape)]
        inside = (numbers >= -self.bins) & (numbers < self.bins)
        dtype = weights[0].dtype if weights else np.int64
        totals = np.full(self.bins, -0.0 if self.sign else 0, np.promote_types(dtype, np.int64))
        (np.subtract if self.sign < 0 else np.add).at(totals, numbers[inside], weights[0][inside] if weights else 1)
        return (totals.astype(dtype, copy=False),)


@rule("", Bincount)
def map_as_prologue(node: Node, draft: Draft) -> Node | None:
    """Weights that follow cheaply from stored arrays are computed as they are added."""
    assert isinstance(node.op, Bincount)
    if node.op.prologue or len(node.inputs) == 1:
        return None
    numbers, weights = node.inputs
    if type(weights.op) is not Map or not draft.is_private(weights):
        return None
    prologue = Inliner(weights.shape, draft)
    prologue.compute(weights)
    is_cheap = sum(term.op.cost for term in prologue.terms if isinstance(term.op, Map)) <= _MOST_COST
    if not (is_cheap and prologue.fits and len(prologue.loads) <= _MOST_LOADS and all(map(_is_stored, prologue.loads))):
        return None
    if weights.size < _WORTH_A_PROLOGUE:
        return None
    op = replace(node.op, prologue=tuple(prologue.terms))
    return Node(op, (numbers, *prologue.loads, *prologue.scalars), node.shape, node.dtype)


def _is_stored(node: Node) -> bool:
    while isinstance(node.op, View | Reshape):
        node = node.inputs[0]
    return node.op is DATA
