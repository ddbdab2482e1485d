"""Seeing through selections: `x[mask] = value` can be a `where`, and `x[mask].sum()` a sum over all of `x`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from clarray.ops.functions.compiled import Compiled
from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.ir.primitives import Iota, Reshape, View, neutral_element
from clarray.ops.library.compact import Compact
from clarray.ops.library.gather import Gather, Walks, along, placed

# Of searches through pending nodes, which must keep recording cheap.
_MOST_STEPS = 64
_DEEPEST = 4


class Masking(NamedTuple):
    """A mask for the axes of `shape` from `axis` on."""

    mask: Node
    shape: Shape
    axis: int

    @property
    def merged(self) -> Shape:
        """The shape with the mask's axes as one."""
        return (*self.shape[: self.axis], self.mask.size, *self.shape[self.axis + len(self.mask.shape) :])

    def matches(self, other: "Masking") -> bool:
        return self[1:] == other[1:] and _are_equal(self.mask, other.mask)

    def where(self, chosen: Node, other: Node) -> Node:
        return graph.apply(elementwise.where(other.dtype), placed(self.mask, self.axis, len(self.shape)), chosen, other)

    def spread(self, value: Node) -> Node | None:
        """A node that broadcasts to the shape, and has the elements of a selection where the mask is true.

        There is one if `value` is the same for each true element, or is elementwise in selections by this mask.
        """
        mask, shape, axis = self
        merged = self.merged

        def leaf(node: Node) -> Node | None:
            extents = (1,) * (len(merged) - len(node.shape)) + node.shape
            own = _masking_of(node)
            if own and (own.merged, own.axis) == (merged, axis) and _are_equal(own.mask, _unshaped(mask)):
                return graph.reshape(_unshaped(node.inputs[0]), shape)
            if len(extents) > len(merged) or extents[axis] != 1:
                return None
            unmerged = (*extents[:axis], *(1,) * len(mask.shape), *extents[axis + 1 :])
            return graph.reshape(node, unmerged) if node.shape else node

        def apply(op: Map, *inputs: Node) -> Node:
            if isinstance(op, Compiled):  # a user's function must not see the other elements
                return graph.apply(op.masked, *inputs, placed(mask, axis, len(shape)))
            return graph.apply(op, *inputs)

        result = _rebuilt(value, leaf, apply)
        fits = result and all(n in (1, m) for n, m in zip(result.shape[::-1], shape[::-1], strict=False))
        return result if fits else None


def masking_behind(node: Node) -> Masking | None:
    """The mask of a selection from which `node` may be a few elementwise operations away."""
    for _ in range(_DEEPEST):
        if type(node.op) is not Map:
            break
        first = node.inputs[0]
        node = first if first.shape == node.shape else node.inputs[-1]
    return _masking_of(node)


def reduce_without_selecting(name: str, terms: Node, axes: tuple[int, ...], keepdims: bool, masking: Masking) -> Node:
    """The reduction of a selection along `axes`, its own among them, from the unselected terms and neutral elements."""
    axis, extra = masking.axis, len(masking.mask.shape) - 1
    neutral = graph.scalar(_neutral(name, terms.dtype), terms.dtype)
    unmerged = {each + extra * (each > axis) for each in axes}.union(range(axis, axis + extra + 1))
    result = graph.reduce(name, masking.where(terms, neutral), tuple(unmerged))
    return graph.reshape(result, graph.reduced_shape(masking.merged, axes, True)) if keepdims else result


@cache
def _neutral(name: str, dtype: DType) -> Any:
    return neutral_element(elementwise.loop(name, dtype, dtype))


def depends_only_on_place(values: Node, table: Shape, walks: Walks, indices: Sequence[Node]) -> bool:
    """Whether repeated indices of a scatter must bring equal values, as in `a[i, j] -= 1`."""

    def leaf(node: Node) -> Node | None:
        if (
            node.op == Gather(walks)
            and node.inputs[0].shape == table
            and all(map(_are_equal, node.inputs[1:], indices))
        ):
            return node
        varies = any(n > 1 and axis is None for n, axis in zip(node.shape[::-1], walks[::-1], strict=False))
        return None if varies else node

    return _rebuilt(values, leaf, graph.apply) is not None


def _rebuilt(root: Node, leaf: Callable[[Node], Node | None], apply: Callable[..., Node]) -> Node | None:
    """An elementwise expression with its leaves replaced, or None if it reads anything that `leaf` refuses."""
    done: dict[Node, Node] = {}
    pending = [root]
    while pending:
        node = pending[-1]
        if (replacement := leaf(node)) is not None:
            done[pending.pop()] = replacement
        elif not isinstance(node.op, Map) or len(done) + len(pending) > _MOST_STEPS:
            return None
        elif missing := [source for source in node.inputs if source not in done]:
            pending.append(missing[0])
        else:
            done[pending.pop()] = apply(node.op, *(done[source] for source in node.inputs))
    return done[root]


def _masking_of(node: Node) -> Masking | None:
    """How `node` was selected, if it is a pending selection by one mask."""
    if type(node.op) is not Gather or len(node.inputs) != 2 or node.op.walks.count(None) != 1:
        return None
    table, index = node.inputs
    axis, positions = node.op.walks.index(None), _unshaped(index)
    if node.op.walks != along(axis, len(table.shape)) or not isinstance(positions.op, Compact):
        return None
    mask = _unshaped(positions.inputs[0])
    if mask.size != table.shape[axis] or index.shape[axis] != index.size or not mask.shape:
        return None
    return Masking(mask, (*table.shape[:axis], *mask.shape, *table.shape[axis + 1 :]), axis)


def _unshaped(node: Node) -> Node:
    while graph.only_reshapes(node):
        node = node.inputs[0]
    return node


def _are_equal(first: Node, second: Node) -> bool:
    """Whether two nodes are the same, or the same short expression, as when `x > 0` is written twice."""
    pairs = [(first, second)]
    for _ in range(_MOST_STEPS):
        if not pairs:
            return True
        a, b = pairs.pop()
        if a is b:
            continue
        if (a.op, a.shape, a.dtype) != (b.op, b.shape, b.dtype):
            return False
        if a.op is SCALAR:
            if a.value.tobytes() != b.value.tobytes():
                return False
        elif not isinstance(a.op, Map | View | Reshape | Iota):
            return False
        pairs += zip(a.inputs, b.inputs, strict=True)
    return False
