"""Choosing and placing elements by index arrays and masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.array.results import deliver, target_of
from clarray._core.indexing.index_arrays import (
    check_bounds,
    in_range,
    integer_node,
    is_outside,
    mask_node,
    true_positions,
)
from clarray._core.interop.device import follows
from clarray._core.values.handle import trimmed_to_fit
from clarray._core.values.operands import WEAK, ArrayLike, node_among, node_of, promoted
from clarray.backends.runtime import exclusive
from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import BOOL, INT64
from clarray.ops.ir.node import Node
from clarray.ops.library import gather
from clarray.ops.library.scan import scan

__all__ = [
    "choose", "compress", "copyto", "extract", "place", "put", "put_along_axis", "putmask", "select", "take",
    "take_along_axis",
]  # fmt: skip


def _flat(node: Node) -> Node:
    return graph.reshape(node, (node.size,))


def _where(mask: Node, chosen: Node, other: Node) -> Node:
    return graph.apply(elementwise.where(other.dtype), mask, chosen, other)


def _target(array: object, name: str) -> Array:
    return target_of(array, f"the first argument of {name}")


def _cycled(values: Node, positions: Node) -> Node:
    """The elements at these positions of `values` repeated without end."""
    if values.size == 1:
        return graph.reshape(values, ())
    return gather.take(_flat(values), in_range(positions, values.size, "wrap"), 0)


def repeated(values: Node, count: int) -> Node:
    if values.size >= count:
        return Array(_flat(values))[:count]._read()
    return graph.broadcast(_cycled(values, graph.iota(count)), (count,))


def _take(node: Node, index: Node, axis: int | None, mode: str = "raise") -> Node:
    node = _flat(node) if axis is None or not node.shape else node
    axis = normalize_axis_index(0 if axis is None else axis, len(node.shape))
    extent, shape = node.shape[axis], node.shape[:axis] + index.shape + node.shape[axis + 1 :]
    index = in_range(index, extent, mode)
    if extent == 0 and 0 not in shape:
        raise IndexError("cannot do a non-empty take from an empty axes.")
    check_bounds([index], [extent], [axis])
    return graph.reshape(gather.take(node, index if index.shape else _flat(index), axis), shape)


def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Any = None, mode: str = "raise") -> Array:
    """The slices at these positions along `axis`, or those elements of the flattened array.

    With `mode="raise"`, checking positions that are on the device may wait for it. "clip" and "wrap" never do.
    """
    return deliver(_take(node_of(a), integer_node(indices), axis, mode), out, "take")


@follows
@exclusive
def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Write `v` at these positions of the flattened array, repeating `v` if it is too short."""
    a = _target(a, "put")
    index, values = in_range(_flat(integer_node(ind)), a.size, mode), node_of(v, a.dtype)
    if index.size and not a.size:
        raise IndexError("cannot replace elements of an empty array")
    table = _flat(a._read())
    if values.size:
        check_bounds([index], [a.size], [0])
        values = _flat(values) if values.size == 1 else repeated(values, index.size)
        table = gather.scatter(table, (None,), [index], values)
    a._write(graph.reshape(table, a.shape))


def _along_axis(node: Node, indices: ArrayLike, axis: int | None) -> tuple[Node, gather.Walks, list[Node]]:
    """The table, walks and indices of `take_along_axis`."""
    indices = indices if isinstance(indices, Array) else np.asarray(indices)
    if axis is None and indices.ndim != 1:
        raise ValueError("when axis=None, `indices` must have a single dimension.")
    node = _flat(node) if axis is None else node
    axis = normalize_axis_index(axis or 0, len(node.shape))
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != len(node.shape):
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    index, walks = integer_node(indices), gather.along(axis, len(node.shape))
    try:
        shape = gather.space_of(walks, node.shape, [index.shape])
    except ValueError:
        raise IndexError(
            f"shape mismatch: indices of shape {index.shape} do not fit an array of shape {node.shape}"
        ) from None
    if 0 not in shape:
        check_bounds([index], [node.shape[axis]], [axis])
    # An axis of one element cannot be walked along a longer one of the indices, so it gets the index 0.
    walks = tuple(each if each is None or node.shape[each] == shape[each] else None for each in walks)
    zero = graph.full((1,) * len(shape), 0, INT64)
    return node, walks, [index if each == axis else zero for each in gather.indexed_axes(walks, len(shape))]


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    """From each line along `axis`, the elements at that line's own `indices`, as `argsort` gives them."""
    return Array(gather.gather(*_along_axis(node_of(arr), indices, axis)))


@exclusive
def put_along_axis(arr: Array, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """In each line along `axis`, write `values` at that line's own `indices`."""
    arr = _target(arr, "put_along_axis")
    table, walks, index = _along_axis(arr._read(), indices, axis)
    shape = gather.space_of(walks, table.shape, [each.shape for each in index])
    items = trimmed_to_fit(node_of(values, arr.dtype), shape)
    items = gather.placed(items, len(shape) - len(items.shape), len(shape))
    arr._write(graph.reshape(gather.scatter(table, walks, index, items), arr.shape))


@follows
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Any = None) -> Array:
    """The slices along `axis` for which the vector `condition` is true.

    The result's size depends on the values, so learning it waits for the device.
    """
    if len((mask := mask_node(condition)).shape) != 1:
        raise ValueError("condition must be a 1-d array")
    return deliver(_take(node_of(a), true_positions(mask), axis), out, "compress")


def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    """The elements for which `condition` is true, as a vector.

    The result's size depends on the values, so learning it waits for the device.
    """
    return Array(_take(node_of(arr), true_positions(mask_node(condition)), None))


@follows
def choose(a: ArrayLike, choices: Sequence[ArrayLike] | Array, out: Any = None, mode: str = "raise") -> Array:
    """At each place, the element of the choice whose number `a` holds there.

    With `mode="raise"` the call waits for the device, to check the numbers.
    """
    index = node_of(a)
    if not np.can_cast(index.dtype, INT64):
        raise TypeError(f"Cannot cast array data from {index.dtype!r} to {INT64!r} according to the rule 'safe'")
    if len(choices) == 0:
        raise ValueError("0-length sequence.")
    index = in_range(graph.cast(index, INT64), len(choices), mode)
    result, *others = promoted(*choices)
    for number, choice in enumerate(others, 1):
        result = _where(graph.call("equal", index, graph.scalar(number, INT64)), choice, result)
    result = graph.broadcast(result, graph.broadcast_shapes(result.shape, index.shape))
    if mode == "raise" and result.size and Array(is_outside(index, len(choices))).any():
        raise ValueError("invalid entry in choice array")
    return deliver(result, out, "choose", "unsafe")


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Array:
    """At each place, the element of the first choice whose condition holds there, or else `default`."""
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if len(condlist) == 0:
        raise ValueError("select with an empty condition list is not possible")
    *choices, result = promoted(*choicelist, default)
    for number in reversed(range(len(choices))):
        if (mask := node_of(condlist[number])).dtype != BOOL:
            raise TypeError(f"invalid entry {number} in condlist: should be boolean ndarray")
        result = _where(mask, choices[number], result)
    return Array(result)._as_true_array()


def _mask_and_values(a: Array, mask: ArrayLike, values: ArrayLike, name: str) -> tuple[Node, Node]:
    if (chosen := node_of(mask, BOOL)).size != a.size:
        raise ValueError(f"{name}: mask and data must be the same size")
    if isinstance(values, Array | np.ndarray) and not dtypes.can_cast(values.dtype, a.dtype):
        raise TypeError(f"Cannot cast array data from {values.dtype!r} to {a.dtype!r} according to the rule 'safe'")
    return graph.reshape(chosen, a.shape), node_of(values, a.dtype)


@exclusive
def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    """Write one of `vals` after another to the elements that `mask` selects, starting again if they run out."""
    arr = _target(arr, "place")
    chosen, values = _mask_and_values(arr, mask, vals, "place")
    if values.size == 0 and Array(chosen).any():
        raise ValueError("Cannot insert from an empty array!")
    if values.size:
        earlier = graph.call("subtract", scan("add", graph.cast(_flat(chosen), INT64), 0), graph.scalar(1, INT64))
        items = _cycled(values, earlier)
        arr._write(_where(chosen, graph.reshape(items, arr.shape) if items.shape else items, arr._read()))


@exclusive
def putmask(a: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where `mask` is true, write the element at the same flat position of `values`, which repeats if it is short."""
    a = _target(a, "putmask")
    chosen, items = _mask_and_values(a, mask, values, "putmask")
    if items.size:
        items = graph.reshape(items, ()) if items.size == 1 else graph.reshape(repeated(items, a.size), a.shape)
        a._write(_where(chosen, items, a._read()))


@exclusive
def copyto(dst: Array, src: ArrayLike, casting: Any = "same_kind", where: ArrayLike = True) -> None:
    """Write `src`, broadcast and cast, to `dst`, or to those of its elements that `where` selects."""
    dst = _target(dst, "copyto")
    if type(src) in WEAK:
        converted = np.empty((), dst.dtype)
        np.copyto(converted, src, casting)  # type: ignore[arg-type]
        src = converted
    if not dtypes.can_cast((node := node_among(src, [dst])).dtype, dst.dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {node.dtype!r} to {dst.dtype!r} according to the rule {casting!r}"
        )
    if where is not True:
        if isinstance(where, Array | np.ndarray) and where.dtype != BOOL:
            raise TypeError(f"Cannot cast array data from {where.dtype!r} to {BOOL!r} according to the rule 'safe'")
        mask, values = (trimmed_to_fit(each, dst.shape) for each in (node_of(where, BOOL), node))
        node = _where(mask, values, dst._read())
    dst._write(node)
