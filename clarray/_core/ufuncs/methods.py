"""`accumulate`, `at` and `reduceat` of the ufunc with a given name."""

from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import checked_out, deliver, target_of
from clarray._core.indexing import analysis
from clarray._core.indexing.advanced import Key, Selection
from clarray._core.indexing.index_arrays import integer_node, is_outside
from clarray._core.support.namespace import unguarded
from clarray._core.values.operands import WEAK, ArrayLike, node_of, promoted
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import BOOL, FLOAT64, INT32, INT64, DType, Shape
from clarray.ops.ir.elementwise import UFUNCS, Map
from clarray.ops.ir.node import Node
from clarray.ops.ir.structure import facts_of
from clarray.ops.library import gather
from clarray.ops.library.bincount import Bincount
from clarray.ops.library.scan import is_associative, is_inexact_product, scan
from clarray.ops.library.segments import reduce_segments

_SPARSEST_BINCOUNT = 16  # elements of the table for each update
_AT_TAKES_WEAK_SCALARS = np.lib.NumpyVersion(np.__version__) >= "2.6.0"


def _terms(name: str, method: str, array: ArrayLike, axis: Any, dtype: DTypeLike | None, out: Any) -> tuple[Node, int]:
    """The array in the type in which it is reduced, and the axis."""
    row, node, target = UFUNCS[name], node_of(array), checked_out(out)
    if row.ufunc.nin != 2:
        raise ValueError(f"{method} only supported for binary functions")
    if not node.shape:
        raise TypeError(f"cannot {method} on a scalar")
    axes = range(len(node.shape)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if len(axes) != 1:
        raise ValueError(f"{method} does not allow multiple axes")
    asked = None if dtype is None else dtypes.checked(dtype)
    if asked is None and target is not None:
        kind = row.ufunc.resolve_dtypes((target.dtype, node.dtype, None), reduction=True, casting="unsafe")[0]
    else:  # NumPy's rules for the type of a reduction are its own, so ask it with one element
        kind = row.ufunc.accumulate(np.ones(1, node.dtype if asked is None else asked), dtype=asked).dtype
    kind = kind if dtypes.is_double(node.dtype) else dtypes.checked(kind)
    return graph.cast(node, kind), normalize_axis_index(axes[0], len(node.shape))


def accumulate(name: str, array: ArrayLike, axis: Any = 0, dtype: DTypeLike | None = None, out: Any = None) -> Array:
    node, axis = _terms(name, "accumulate", array, axis, dtype, out)
    return deliver(scan(name, node, axis), out, name, "unsafe")


def reduceat(
    name: str, array: ArrayLike, indices: ArrayLike, axis: Any = 0, dtype: DTypeLike | None = None, out: Any = None
) -> Array:
    node, axis = _terms(name, "reduceat", array, axis, dtype, out)
    starts = integer_node(indices)
    if len(starts.shape) != 1:
        raise ValueError(f"the indices of reduceat must have one dimension, not {len(starts.shape)}")
    _check_starts(name, starts, node.shape[axis])
    return deliver(reduce_segments(name, node, starts, axis), out, name, "unsafe")


def _check_starts(name: str, starts: Node, extent: int) -> None:
    facts = facts_of(starts)
    if facts.get("positions below", extent + 1) <= extent:
        return
    if (outside := Array(is_outside(starts, extent))).any():
        raise IndexError(f"index {Array(starts)[outside][0]} out-of-bounds in {name}.reduceat [0, {extent})")
    facts["positions below"] = extent


def at(name: str, a: Array, indices: Any, b: ArrayLike = None) -> None:
    """Total the updates by place, or else sort them stably, so that those of one place are neighbours."""
    row, a = UFUNCS[name], target_of(a, "first operand")
    if (b is None) != (row.ufunc.nin == 1):
        raise ValueError(
            "second operand needed for ufunc" if b is None else "second operand provided when ufunc is unary"
        )
    is_weak = type(b) in WEAK and (a.dtype.kind in "fc" or _AT_TAKES_WEAK_SCALARS)
    operands = [] if b is None else [promoted(a, b)[1] if is_weak else node_of(b)]
    loop = row.resolve((a.dtype, *(operand.dtype for operand in operands)))
    key = Key(a, indices if isinstance(indices, tuple) else (indices,))
    selection = key.select() if key.indices else None
    shape = selection.shape if selection else key.view.shape
    if any(graph.broadcast_shapes(operand.shape, shape) != shape for operand in operands):
        raise ValueError("array is not broadcastable to correct shape")
    if selection is None or 0 in shape:
        old = key.view._read()
        key.view._write(old if selection else graph.apply(loop, old, *operands))
        return
    indexed = gather.indexed_axes(selection.walks, len(selection.table.shape))
    order = (*indexed, *(axis for axis in selection.walks if axis is not None))
    turned = graph.transpose(selection.table, order)
    extents = turned.shape[: len(indexed)]
    table = graph.reshape(turned, (prod(extents), turned.size // prod(extents)))
    can_regroup = bool(operands) and _can_regroup(loop, a.dtype)
    if can_regroup and _suits_a_bincount(loop, table, selection):
        updated = _update_by_bincount(loop, table, _bins(selection, extents), graph.broadcast(operands[0], shape))
    else:
        places, permutation = analysis.sorted_places(selection.indices, extents)
        terms = [_in_sorted_rows(operand, selection, permutation) for operand in operands]
        updated = (_update_by_scan if can_regroup else _update_in_rounds)(loop, table, places, *terms)
    result = graph.reshape(updated, turned.shape)
    key.view._write(graph.reshape(graph.transpose(result, tuple(map(order.index, range(len(order))))), key.view.shape))


@runtime.exclusive
def _bins(selection: Selection, extents: Shape) -> Node:
    """`Bincount` reads a lone index array as it is."""
    if len(extents) > 1:
        return analysis.places_of(selection.indices, extents)
    (index,) = selection.indices
    if index.op is elementwise.cast(INT64) and index.inputs[0].dtype == INT32:
        index = index.inputs[0]
    return graph.reshape(index, (index.size,))


def _in_sorted_rows(operand: Node, selection: Selection, permutation: Node) -> Node:
    """The operand with one row for each update."""
    walks, shape, count = selection.walks, selection.shape, permutation.size
    turn = tuple(sorted(range(len(walks)), key=lambda axis: walks[axis] is not None))
    if operand.size == 1:
        return graph.broadcast(graph.reshape(operand, ()), (count, prod(shape) // count))
    rows = graph.reshape(graph.transpose(graph.broadcast(operand, shape), turn), (count, prod(shape) // count))
    return gather.take(rows, permutation, 0)


def _can_regroup(loop: Map, target: DType) -> bool:
    """Whether the updates of a place can be reduced first, although NumPy casts to the target's type after each."""
    if not (is_associative(loop) or loop.ufunc is np.subtract) or set(loop.operands) != {loop.dtype}:
        return False
    wraps = loop.ufunc in (np.add, np.subtract, np.multiply) and loop.dtype.kind in "iu" and target.kind in "iu"
    return loop.dtype == target or wraps or loop.dtype.kind == target.kind in "fc"


def _suits_a_bincount(loop: Map, table: Node, selection: Selection) -> bool:
    """`Bincount` adds single elements in 64 bits, and goes over the whole table."""
    is_dense = table.shape[1] == 1 and table.size <= _SPARSEST_BINCOUNT * prod(selection.shape)
    if loop.ufunc not in (np.add, np.subtract) or not is_dense:
        return False
    if loop.dtype.kind == "f":
        return placements.backend_of(table, *selection.indices).has_double
    return loop.dtype.kind in "iu"


def _update_by_bincount(loop: Map, table: Node, places: Node, terms: Node) -> Node:
    wide = FLOAT64 if loop.dtype.kind == "f" else INT64
    weights = graph.reshape(graph.cast(graph.cast(terms, loop.dtype), wide), places.shape)
    sign = 0
    if wide == FLOAT64:  # the totals alone may overflow a narrower type
        sign, loop = 1 if loop.ufunc is np.add else -1, elementwise.loop("add", wide, wide)
    totals = graph.reshape(Node(Bincount(table.size, sign), (places, weights), (table.size,), wide), table.shape)
    return graph.cast(graph.apply(loop, table, graph.cast(totals, loop.dtype)), table.dtype)


def _update_by_scan(loop: Map, table: Node, places: Node, *terms: Node) -> Node:
    assert loop.ufunc is not None
    own, old, updates = Array(places), gather.take(table, places, 0), terms[0]
    if is_inexact_product(loop):  # the updates' product alone may be out of range
        follows = Array(graph.full((places.size, 1), False, BOOL))
        follows[1:, 0] = own[1:] == own[:-1]
        begun = graph.apply(elementwise.where(loop.dtype), follows._read(), updates, graph.apply(loop, old, updates))
        reduced = scan("multiply", begun, 0, places)
    else:
        name, updates = loop.ufunc.__name__, graph.cast(updates, loop.dtype)
        if name == "subtract":  # subtracting their sum would give -0.0 - (1 - 1) the wrong sign
            name, loop, updates = "add", elementwise.loop("add", *loop.operands), graph.call("negative", updates)
        reduced = graph.apply(loop, old, scan(name, updates, 0, places))
    updated = graph.cast(reduced, table.dtype)
    # Only the last update of a place has the whole reduction.
    return _with_rows(table, analysis.only_last(places, table.shape[0]), updated)


def _update_in_rounds(loop: Map, table: Node, places: Node, *terms: Node) -> Node:
    """Round k applies the k-th update of every place."""
    turns = Array(scan("add", graph.full(places.shape, 1, INT64), 0, places))
    for turn in range(1, int(turns.max()) + 1):
        chosen = unguarded.flatnonzero(turns == turn)._read()
        rows, *operands = (gather.take(each, chosen, 0) for each in (places, *terms))
        table = _with_rows(
            table, rows, graph.cast(graph.apply(loop, gather.take(table, rows, 0), *operands), table.dtype)
        )
        runtime.evaluate([table])
    return table


def _with_rows(table: Node, rows: Node, values: Node) -> Node:
    return gather.scatter(table, (None, 1), [gather.placed(rows, 0, 2)], values, conflicts=False)
