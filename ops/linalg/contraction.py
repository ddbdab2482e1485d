"""Sums of products over labelled axes, as matrix products where those pay and as fused sums elsewhere."""

from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache, reduce
from math import prod
from typing import NamedTuple

from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.layout import dense
from clarray.ops.ir.node import Node

Labels = tuple[Hashable, ...]

_FEW_TERMS, _FEW_LINES = 4, 8  # a product with so small a matrix is bound by memory
_MOST_LINES, _LEAST_RUN = 64, 256  # with more lines a copy costs little, and a shorter run would not fill the tiles
_MOST_AXES = 8  # with more, the strides of its terms would not fit one kernel's arguments


class Tensor(NamedTuple):
    """A non-empty value with a distinct label for each axis. No axis has extent 1."""

    node: Node
    labels: Labels

    @property
    def extents(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, self.node.shape, strict=True))

    def spread(self, labels: Labels, shape: Shape) -> Node:
        """The value with its axes in this order, and repeated along those that it lacks."""
        return graph.view(self.node, _relabelling(self.labels, labels), shape)


def tensor(node: Node, labels: Labels) -> Tensor:
    """Axes that share a label give their diagonal. Those of extent 1 go, which is all that broadcasting needs."""
    extents = {label: extent for label, extent in zip(labels, node.shape, strict=True) if extent != 1}
    if len(extents) < len(labels):
        node = graph.view(node, _relabelling(labels, tuple(extents)), tuple(extents.values()))
    return Tensor(node, tuple(extents))


@lru_cache(maxsize=1024)
def _relabelling(old: Labels, new: Labels) -> IndexMap:
    """Each new axis walks the old ones that have its label."""
    return IndexMap((0,) * len(old), tuple(tuple(int(label == own) for label in old) for own in new))


def contract(tensors: Sequence[Tensor], kept: Labels) -> Tensor:
    """The product of tensors of one type, summed over all labels but `kept`. The last of those best comes last."""
    if len(tensors) != 2:
        return _fused_sum(tensors, kept)
    a, b = _summed_alone(tensors[0], kept + tensors[1].labels), _summed_alone(tensors[1], kept + tensors[0].labels)
    smaller, larger = sorted((a, b), key=lambda each: each.node.size)
    shared = [label for label in larger.labels if label in smaller.labels]  # if one must be copied, the smaller
    stack, inner = (tuple(label for label in shared if (label in kept) == wanted) for wanted in (True, False))
    rows, columns = (tuple(label for label in each.labels if label not in shared) for each in (a, b))
    needs_merging = max(len(rows), len(inner), len(columns)) > 1
    if not inner or (needs_merging and not (rows and columns)):
        return _fused_sum([a, b], kept)
    labels, extents = stack + rows + columns, a.extents | b.extents
    m, k, n = (prod(extents[label] for label in side) for side in (rows, inner, columns))
    if needs_merging and k <= _FEW_TERMS and min(m, n) <= _FEW_LINES and len(extents) <= _MOST_AXES:
        return _fused_sum([a, b], kept, labels + inner)  # merging axes could take a copy
    sides = [(a, stack, rows), (b, stack, columns)]
    if (n if larger is a else m) <= min(k, _MOST_LINES) and (outer := _outer_labels(larger, shared)):
        own, other = (rows, columns) if larger is a else (columns, rows)
        sides = [(larger, outer + stack, own[len(outer) :]), (smaller, stack, other)]
        if [label for label in kept if label in extents][-1] in own:
            sides.reverse()
        labels = outer + stack + sides[0][2] + sides[1][2]
    (a, a_stack, rows), (b, b_stack, columns) = sides
    product = graph.matmul(_matrices(a, a_stack, rows, inner), _matrices(b, b_stack, inner, columns))
    return Tensor(graph.reshape(product, tuple(extents[label] for label in labels)), labels)


def _summed_alone(one: Tensor, kept: Labels) -> Tensor:
    return one if set(kept).issuperset(one.labels) else _fused_sum([one], kept)


def _outer_labels(operand: Tensor, shared: Sequence[Hashable]) -> Labels:
    """Its own labels that come before a shared one, if many elements come after. As a stack, they need no copy."""
    stop = operand.labels.index(shared[-1]) + 1
    is_long = prod(operand.node.shape[stop:]) >= _LEAST_RUN
    return tuple(label for label in operand.labels[:stop] if label not in shared) if is_long else ()


def _fused_sum(tensors: Sequence[Tensor], kept: Collection[Hashable], order: Labels = ()) -> Tensor:
    extents: dict[Hashable, int] = dict.fromkeys(order, 0)
    for each in sorted(tensors, key=lambda each: -each.node.size):  # the largest is read in its own order
        extents |= each.extents
    labels, shape = tuple(extents), tuple(extents.values())
    terms = reduce(lambda a, b: graph.call("multiply", a, b), (each.spread(labels, shape) for each in tensors))
    summed = tuple(axis for axis, label in enumerate(labels) if label not in kept)
    total = graph.reduce("add", terms, summed) if summed else terms
    return Tensor(total, tuple(label for label in labels if label in kept))


def _matrices(operand: Tensor, stack: Labels, rows: Labels, columns: Labels) -> Node:
    """A stack of matrices, each of whose two axes merges some of the tensor's. Strides do it where they can."""
    node, extents = operand.node, operand.extents
    order = tuple(map(operand.labels.index, stack + rows + columns))
    shape = (*(extents[label] for label in stack), *(prod(extents[each] for each in side) for side in (rows, columns)))
    if (layout := dense(node.shape).transposed(order).reshaped(shape)) is not None:
        return graph.read(node, layout)
    return graph.reshape(graph.transpose(node, order), shape)
