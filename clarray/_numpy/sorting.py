"""Sorting and searching. Every sort is stable, whatever `kind` asks for."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.indexing.index_arrays import within
from clarray._core.interop.device import follows
from clarray._core.support import precision
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import ufuncs, views
from clarray.backends import runtime
from clarray.backends.runtime import placements
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import COMPLEX64, COMPLEX128, INT32, INT64, HostArray
from clarray.ops.ir.node import Node
from clarray.ops.library import gather, ranks
from clarray.ops.library.sorting import Search, Sort, position_type, sortable_type

__all__ = ["argpartition", "argsort", "digitize", "lexsort", "partition", "searchsorted", "sort", "sort_complex"]

_MOST_PIVOTS = 8
_QUICKLY_SORTED = 1 << 27  # bytes, which a large GPU sorts in the time that it takes to launch a selection


def _with_axis_last(a: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """The array with the axis to sort along at the end, and where that axis belongs."""
    a = Array(node_of(a))
    if axis is None:
        return a.reshape(-1), 0
    axis = normalize_axis_index(operator.index(axis), a.ndim)
    return views.moveaxis(a, axis, -1), axis


def _with_axis_back(rows: Array, axis: int) -> Array:
    return Array(views.moveaxis(rows, -1, axis)._read())


def _widened(a: Array) -> Node:
    return graph.cast(a._read(), sortable_type(a.dtype))


def _as_indices(positions: Node, extent: int) -> Array:
    return Array(within(graph.cast(within(positions, extent), INT64), extent))


def _sorted_rows(rows: Array, descending: bool = False, exact: range | None = None) -> Array:
    if rows.size == 0 or rows.shape[-1] == 1:
        return rows
    if rows.dtype.kind == "c":
        return gathered(rows, _order_of_rows(rows, descending))
    source = _widened(rows)
    values = Node(Sort(("values",), descending, exact), (source,), rows.shape, source.dtype)
    return Array(graph.cast(values, rows.dtype))


def _order_of_rows(rows: Array, descending: bool = False, exact: range | None = None) -> Array:
    if rows.size == 0 or rows.shape[-1] == 1:
        return Array(graph.full(rows.shape, 0, INT64))
    if rows.dtype.kind == "c":
        real, imag = rows.real, rows.imag
        nans = 2 * ufuncs.isnan(real).astype(INT32) + ufuncs.isnan(imag)
        return _order_by_keys([imag, real, -nans if descending else nans], descending)
    order = Node(Sort(("order",), descending, exact), (_widened(rows),), rows.shape, position_type(rows.shape[-1]))
    return _as_indices(order, rows.shape[-1])


def _order_by_keys(keys: Sequence[Array], descending: bool = False) -> Array:
    """Stable sorts by each key in turn, so that the last counts most."""
    order = _order_of_rows(keys[0], descending)
    for key in keys[1:]:
        order = gathered(order, _order_of_rows(gathered(key, order), descending))
    return order


def gathered(rows: Array, order: Array) -> Array:
    """`take_along_axis` for positions that are in bounds, which spares the wait for their check."""
    return Array(gather.gather(rows._read(), gather.along(rows.ndim - 1, rows.ndim), [order._read()]))


def sorted_with_order(rows: Array) -> tuple[Array, Array]:
    """`sort` and `argsort` along the last axis, for the price of one."""
    if rows.size == 0 or rows.dtype.kind == "c":
        order = _order_of_rows(rows)
        return gathered(rows, order), order
    values, positions = runtime.call(Sort(("values", "order")), _widened(rows))
    return Array(graph.cast(values, rows.dtype)), _as_indices(positions, rows.shape[-1])


def _check_options(kind: Any, order: Any, stable: bool | None) -> None:
    if kind is not None or order is not None:
        np.empty(0).sort(kind=kind, order=order, stable=stable)  # NumPy's own complaints


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    """A copy with each line along `axis` in rising order.

    The sort is always stable, whatever `kind` says. `descending` gives falling order, and NaN comes last in both.
    """
    rows, axis = _with_axis_last(a, axis)
    _check_options(kind, order, stable)
    return _with_axis_back(_sorted_rows(rows, bool(descending)), axis)


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    """The positions that would sort each line along `axis`.

    The sort is always stable, whatever `kind` says: equal values keep their order, with `descending` too.
    """
    rows, axis = _with_axis_last(views.atleast_1d(a), axis)
    _check_options(kind, order, stable)
    return _with_axis_back(_order_of_rows(rows, bool(descending)), axis)


def lexsort(keys: Any, axis: int = -1) -> Array:
    """The positions that sort by several keys, of which the last counts most."""
    columns = [Array(node_of(key)) for key in keys]
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if any(key.shape != columns[0].shape for key in columns):
        raise ValueError("all keys need to be the same shape")
    if not columns[0].shape and axis in (0, -1):
        return Array(graph.scalar(0, INT64))
    axis = normalize_axis_index(axis, columns[0].ndim)
    return _with_axis_back(_order_by_keys([views.moveaxis(key, axis, -1) for key in columns]), axis)


def sort_complex(a: ArrayLike) -> Array:
    """A complex copy, sorted by real part and then by imaginary part."""
    result = sort(a)
    if result.dtype.kind == "c":
        return result
    return Array(node_of(result, COMPLEX64 if result.dtype.char in "bhBH" else dtypes.checked(COMPLEX128)))


def _checked_places(rows: Array, kth: ArrayLike, kind: Any, order: Any) -> HostArray:
    np.empty(1).partition(0, kind=kind, order=order)  # NumPy's own complaints
    places, length = np.asarray(kth), rows.shape[-1]
    if places.dtype.kind == "b":
        raise ValueError("Booleans unacceptable as partition index")
    if places.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    if places.ndim > 1:
        raise ValueError("kth array must have dimension <= 1")
    for place in places.ravel().tolist() if rows.size else ():
        if not -length <= place < length:
            raise ValueError(f"kth(={place + length * (place < 0)}) out of bounds ({length})")
    return places.astype(INT64).ravel() % max(length, 1)


def _precedes(a: Array, b: Array) -> Array:
    return (a < b) | (ufuncs.isnan(b) & ~ufuncs.isnan(a)) if a.dtype.kind == "f" else a < b


def _classes(rows: Array, places: HostArray) -> Array | None:
    """Where each value lies among those at `places`, which one pass can sort. None if sorting the values is better."""
    node = rows._read()
    backend = placements.backend_of(node)
    sorts_quickly = backend.info.kind == "cpu" or (node.nbytes < _QUICKLY_SORTED and backend.is_large_gpu)
    if len(places) > _MOST_PIVOTS or sorts_quickly:
        return None
    if (found := ranks.selected(node, node_of(places))) is None:
        return None
    pivots = (Array(found)[..., k : k + 1] for k in range(len(places)))
    return functools.reduce(operator.add, (_precedes(p, rows).astype(INT32) + ~_precedes(rows, p) for p in pivots))


def _covering(places: HostArray) -> range | None:
    return range(places.min(), places.max() + 1) if places.size else None


def partition(
    a: ArrayLike, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    """A copy with the `kth` smallest value in its sorted place, none larger before it and none smaller after it.

    The order on each side is another than NumPy's.
    """
    rows, axis = _with_axis_last(a, axis)
    places = _checked_places(rows, kth, kind, order)
    if (classes := _classes(rows, places)) is None:
        return _with_axis_back(_sorted_rows(rows, exact=_covering(places)), axis)
    return _with_axis_back(gathered(rows, _order_of_rows(classes)), axis)


def argpartition(
    a: ArrayLike, kth: ArrayLike, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    """The positions that would give `partition`.

    The order on each side of `kth` is another than NumPy's.
    """
    rows, axis = _with_axis_last(views.atleast_1d(a), axis)
    places = _checked_places(rows, kth, kind, order)
    if (classes := _classes(rows, places)) is None:
        return _with_axis_back(_order_of_rows(rows, exact=_covering(places)), axis)
    return _with_axis_back(_order_of_rows(classes), axis)


def _in_order_of(table: Array, sorter: ArrayLike) -> Array:
    order = Array(node_of(sorter))
    if order.ndim != 1:
        raise TypeError("could not parse sorter argument")
    if order.dtype.kind not in "iu":
        raise TypeError("sorter must only contain integers")
    if order.size != table.size:
        raise ValueError("sorter.size must equal a.size")
    if ((order < 0) | (order >= table.size)).any():
        raise ValueError("Sorter index out of range.")
    return table[order]


@follows
def searchsorted(
    a: ArrayLike, v: ArrayLike, side: Literal["left", "right"] = "left", sorter: ArrayLike = None
) -> Array:
    """For each of `v`, the place in the sorted vector `a` at which it would keep the order."""
    table, values = Array(node_of(a)), node_of(v)
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    if table.ndim != 1:
        raise ValueError(f"searchsorted needs a one-dimensional array to search in, not shape {table.shape}")
    if sorter is not None:
        table = _in_order_of(table, sorter)
    if table.size == 0 or values.size == 0:
        return Array(graph.full(values.shape, 0, INT64))
    with precision.double_if(table.dtype.kind + values.dtype.kind in ("iu", "ui")):  # they may meet in float64
        dtype, shape = sortable_type(dtypes.promoted(table.dtype, values.dtype)), values.shape or (1,)
    inputs = (node_of(table, dtype), graph.reshape(graph.cast(values, dtype), shape))
    places = Node(Search(side), inputs, shape, position_type(table.size))
    return _as_indices(graph.reshape(places, values.shape), table.size + 1)


@follows
def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """For each of `x`, the number of the interval of `bins` in which it lies.

    The call waits for the device, to check that `bins` only rises or only falls.
    """
    values, edges = Array(node_of(x)), Array(node_of(bins))
    if "c" in (values.dtype.kind, edges.dtype.kind):
        raise TypeError("x and bins may not be complex")
    if edges.ndim != 1:
        raise ValueError(f"bins must be one-dimensional, not of shape {edges.shape}")
    side: Literal["left", "right"] = "left" if right else "right"
    if not (edges[1:] < edges[:-1]).any():
        return searchsorted(edges, values, side)
    if (edges[1:] > edges[:-1]).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    return edges.size - searchsorted(edges[::-1], values, side)
