"""Index arrays and masks as nodes. Their checks wait for the device, so nodes remember the answers.

An index's reach is the least extent that it fits. The fact "reach" holds that, or any bound above it.
"""

from collections.abc import Sequence

import numpy as np

from clarray._core.values.handle import Handle
from clarray._core.values.loans import apart_from_loans
from clarray._core.values.operands import ArrayLike, node_of
from clarray.backends import runtime
from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.dtypes import BOOL, INT64, DType, HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import DATA, SCALAR, Node
from clarray.ops.ir.primitives import Iota, Reshape, View
from clarray.ops.ir.structure import facts_of
from clarray.ops.library.compact import compact
from clarray.ops.library.gather import Gather

_CHEAP_TO_MEASURE = 1 << 22  # elements
_MOVES, _TO_INT64 = (View, Reshape, Gather), elementwise.cast(INT64)
_NEGATIONS = elementwise.loop("logical_not", BOOL), elementwise.loop("invert", BOOL)


def within(index: Node, extent: int) -> Node:
    """Note that `index` is in bounds for `extent` by construction, which spares it the check."""
    facts_of(index)["reach"] = extent
    return index


def index_node(index: Handle | HostArray) -> Node:
    """Indices as int64. Those from the host are measured there."""
    if isinstance(index, Handle):
        return apart_from_loans(graph.cast(index._read(), INT64))
    index = index.astype(INT64, copy=False)
    return within(node_of(index), max(int(index.max(initial=-1)) + 1, -int(index.min(initial=0))))


def integer_node(index: ArrayLike) -> Node:
    """The `indices` argument of a function such as `take`."""
    array = index if isinstance(index, Handle) else np.asarray(index)
    if array.dtype.kind not in "biu" and isinstance(index, Handle | np.ndarray):
        raise TypeError(f"Cannot cast array data from {array.dtype!r} to {INT64!r} according to the rule 'same_kind'")
    return index_node(array)


def mask_node(mask: ArrayLike) -> Node:
    """Whether each element is nonzero. A mask from the host is counted there."""
    if isinstance(mask, Handle):
        return apart_from_loans(node_of(mask, BOOL))
    mask = np.asarray(mask, BOOL)
    node = node_of(mask)
    facts_of(node)["count"] = int(np.count_nonzero(mask))
    return node


def count_true(mask: Node) -> int:
    facts = facts_of(mask)
    if "count" not in facts:
        op, inputs = mask.op, mask.inputs
        if op in _NEGATIONS and inputs and (others := facts_of(inputs[0]).get("count")) is not None:
            facts["count"] = mask.size - others
        else:
            facts["count"] = int(runtime.fetch(_over_all("add", graph.cast(mask, INT64))))
    return int(facts["count"])


def largest_unsigned(index: Node) -> int:
    """The largest element as a uint64, in which a negative one is huge. So one reduction finds either."""
    facts = facts_of(index)
    if "largest" not in facts:
        facts["largest"] = largest = int(runtime.fetch(_over_all("maximum", graph.cast(index, np.dtype(np.uint64)))))
        if largest < 2**63 and index.dtype.kind in "iu":
            within(index, largest + 1)
    return int(facts["largest"])


def true_positions(mask: Node) -> Node:
    """The C-order positions of a mask's true elements. Only their number is computed now."""
    return within(compact(mask, count_true(mask)), mask.size)


@runtime.exclusive
def check_bounds(indices: Sequence[Node], extents: Sequence[int], axes: Sequence[int]) -> None:
    """Raise NumPy's error for an index that is out of bounds. All of them share one wait."""
    if all(map(_is_known_to_fit, indices, extents)):
        return

    def in_doubt() -> list[tuple[Node, int, int]]:
        return [check for check in zip(indices, extents, axes, strict=True) if not _is_known_to_fit(*check[:2])]

    for choose in (_worth_measuring, lambda index: index):
        if not (checks := in_doubt()):
            return
        _measure([choose(index) for index, _, _ in checks])
    for index, extent, axis in in_doubt():
        raise IndexError(f"index {_first_outside(index, extent)} is out of bounds for axis {axis} with size {extent}")


def is_outside(index: Node, extent: int) -> Node:
    """Which indices are out of bounds, where none may count from the end."""
    below, above = graph.call("less", index, _number(0)), graph.call("greater_equal", index, _number(extent))
    return graph.call("logical_or", below, above)


@runtime.exclusive
def in_range(index: Node, extent: int, mode: str) -> Node:
    """Indices wrapped or clipped. With the mode "raise" they stay as they are, for the caller to check."""
    if mode == "raise":
        return index
    if mode == "wrap":
        index = graph.call("remainder", index, _number(extent))
    elif mode == "clip":
        index = graph.call("maximum", graph.call("minimum", index, _number(extent - 1)), _number(0))
    else:
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return within(index, max(extent, 1))


def _number(value: int) -> Node:
    return graph.scalar(value, INT64)


def _over_all(name: str, node: Node) -> Node:
    return graph.reduce(name, node, tuple(range(len(node.shape))))


def _origins(index: Node) -> list[Node]:
    """The index, and the integer arrays from which it takes its values unchanged."""
    chain = [index]
    while type(index.op) in _MOVES or index.op is _TO_INT64:
        if (index := index.inputs[0]).dtype.kind not in "iu":
            break
        chain.append(index)
    return chain


@runtime.exclusive
def with_known_reach(index: Node) -> Node:
    """Note on integers the reach of those from which they are taken, since computing them cuts that tie."""
    if index.dtype.kind in "iu":
        known = [node.facts["reach"] for node in _origins(index) if node.facts and "reach" in node.facts]
        if known:
            within(index, min(known))
    return index


def _given_number(node: Node, dtype: DType) -> int:
    """The value of a scalar that the program wrote, and that no replay changes. Else -1."""
    return int(node.value) if node.op is SCALAR and not node.facts and node.dtype == dtype else -1


@runtime.exclusive
def is_made_to_fit(index: Node, extent: int) -> bool:
    """Whether a pending remainder or clip keeps these integers from 0 to below `extent`."""
    ufunc = _ufunc_of(index)
    if ufunc not in (np.remainder, np.minimum) or index.dtype.kind not in "iu":
        return False
    inner, bound = index.inputs[0], _given_number(index.inputs[1], index.dtype)
    if ufunc is np.remainder:
        return 0 < bound <= extent
    is_raised = _ufunc_of(inner) is np.maximum and inner.dtype == index.dtype
    return is_raised and 0 <= bound < extent and _given_number(inner.inputs[1], inner.dtype) >= 0


def _ufunc_of(node: Node) -> np.ufunc | None:
    return node.op.ufunc if isinstance(node.op, Map) else None


def _is_known_to_fit(index: Node, extent: int) -> bool:
    for node in _origins(index):
        if node.facts and node.facts.get("reach", extent + 1) <= extent:
            return True
    return (type(node.op) is Iota and node.size <= extent) or index.size == 0 or is_made_to_fit(node, extent)


def _worth_measuring(index: Node) -> Node:
    """A view or cast is a new node each time, so a loop is better served by measuring the array behind it."""
    origin = _origins(index)[-1]
    is_cheap = origin.size <= index.size or (origin.op is DATA and origin.size <= _CHEAP_TO_MEASURE)
    return origin if is_cheap and "reach" not in facts_of(origin) else index


def _measure(indices: list[Node]) -> None:
    farthest = {}
    for index in indices:
        wide = graph.cast(index, INT64)
        farthest[index] = _over_all("maximum", graph.call("maximum", wide, graph.call("invert", wide)))
    runtime.evaluate(list(farthest.values()))
    for index, node in farthest.items():
        within(index, int(runtime.fetch(node)) + 1)


def _first_outside(index: Node, extent: int) -> int:
    parts = (slab[(slab >= extent) | (slab < -extent)] for slab in runtime.slabs(index))
    return int(next(part[0] for part in parts if part.size))
