"""Distinct values and set operations, mostly by sorting. Results are always in order."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.interop.device import follows
from clarray._core.support import precision
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import creation, sorting, ufuncs, views
from clarray._numpy.coordinates import flatnonzero
from clarray._numpy.joining import concatenate
from clarray._numpy.scans import cumsum
from clarray._numpy.selecting import take
from clarray.backends.runtime import placements
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import BOOL, INT64
from clarray.ops.library import gather

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip

_MOST_COMPARED = 16  # members, with each of which every value is compared
_FEWEST_LOOKED_UP = 1 << 15
_MOST_FLAGS_EACH = 12  # for each value and member


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def _flat(a: ArrayLike) -> Array:
    return Array(node_of(a)).reshape(-1)


def _joined(a: ArrayLike, b: ArrayLike) -> Array:
    parts = [_flat(a), _flat(b)]
    with precision.double_if(all(part.dtype.kind in "iu" for part in parts)):  # int64 and uint64 meet in float64
        result: Array = concatenate(parts)
    return result


def _starts_a_run(ordered: Array, equal_nan: bool) -> Array:
    """Whether each value, or each row of a matrix, differs from the one before it."""
    differs = ordered[1:] != ordered[:-1]
    if ordered.ndim == 2:
        differs = differs.any(axis=1)
    elif equal_nan and ordered.dtype.kind in "fc":
        differs = differs & ~ufuncs.isnan(ordered[:-1])
    result = creation.ones(len(ordered), BOOL)
    result[1:] = differs
    return result


@follows
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct values, or slices along `axis`, and on request their places and counts.

    They are always sorted, even with `sorted=False`. The result's size depends on the values, so learning it waits for
    the device.
    """
    a = Array(node_of(ar))
    if axis is not None:
        axis = normalize_axis_index(axis, a.ndim)
    if axis is None or a.ndim == 1:
        needs_order = return_index or return_inverse
        ordered, order = sorting.sorted_with_order(_flat(a)) if needs_order else (sorting.sort(a, None), None)
        is_first, inverse_shape = _starts_a_run(ordered, equal_nan), a.shape
        results = [ordered[is_first]]
    else:
        slices = views.moveaxis(a, axis, 0)
        rows = slices.reshape(len(slices), math.prod(slices.shape[1:]))
        order = sorting.lexsort(rows.T[::-1]) if rows.size else creation.arange(len(rows))
        is_first, inverse_shape = _starts_a_run(rows[order], equal_nan), order.shape
        results = [take(a, order[is_first], axis)]
    if return_index and order is not None:
        results.append(order[is_first])
    if return_inverse and order is not None:
        groups, blank = cumsum(is_first) - 1, graph.full(order.shape, 0, INT64)
        inverse = gather.scatter(blank, (None,), [order._read()], groups._read(), conflicts=False)
        results.append(Array(graph.reshape(inverse, inverse_shape)))
    if return_counts:
        bounds = _joined(flatnonzero(is_first), is_first.size)
        results.append(bounds[1:] - bounds[:-1])
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """The distinct values, where each first occurs, the index that rebuilds `x`, and their counts.

    The values are always sorted, which NumPy does not promise.
    """
    return UniqueAllResult(*unique(x, return_index=True, return_inverse=True, return_counts=True, equal_nan=False))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The distinct values, and how often each occurs.

    The values are always sorted, which NumPy does not promise.
    """
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The distinct values, and the index that rebuilds `x` from them.

    The values are always sorted, which NumPy does not promise.
    """
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct values. Each NaN counts as one of its own.

    The values are always sorted, which NumPy does not promise.
    """
    result: Array = unique(x, equal_nan=False)
    return result


def _may_have_a_table(values: Array, members: Array) -> bool:
    """Learning a table's size takes a wait. That pays on a CPU, where a bisection costs as much as several passes."""
    is_on_cpu = placements.backend_of(values._read(), members._read()).info.kind == "cpu"
    return is_on_cpu and members.dtype.kind in "iu" and values.size >= _FEWEST_LOOKED_UP


def _looked_up(values: Array, members: Array) -> Array | None:
    """By a flag for each integer from the least member on, unless the members lie too far apart."""
    least = members.min().astype(np.uint64)  # unsigned differences wrap, so that smaller values are beyond the table
    span = members.max().astype(np.uint64) - least
    # Only its number of bits is read, since `jit` replays a call for as long as what it reads stays the same.
    size = 1 << int(((span >> creation.arange(64, dtype=np.uint64)) != 0).sum())
    if size > _MOST_FLAGS_EACH * (values.size + members.size):
        return None
    listed = node_of(members.astype(np.uint64) - least, INT64)
    flags = gather.scatter(graph.full((size + 1,), False, BOOL), (None,), [listed], graph.full((1,), True, BOOL))
    return Array(gather.take(flags, node_of(ufuncs.minimum(values.astype(np.uint64) - least, size), INT64), 0))


def _is_among(values: Array, members: Array) -> Array:
    kinds = values.dtype.kind + members.dtype.kind
    if kinds in ("iu", "ui") and np.result_type(values.dtype, members.dtype).kind == "f":  # which would round
        return _is_among(values.astype(np.uint64), members[members >= 0].astype(np.uint64)) & (values >= 0)
    members = Array(node_of(members, dtypes.promoted(values.dtype, members.dtype)))
    if members.size <= _MOST_COMPARED:
        is_any: Array = (members.reshape(members.size, *(1,) * values.ndim) == values).any(0)
        return is_any
    if _may_have_a_table(values, members) and (is_listed := _looked_up(values, members)) is not None:
        return is_listed
    table = sorting.sort(members)
    places = sorting.searchsorted(table[:-1], values)  # without the last member, so that each is in bounds
    is_found: Array = Array(gather.take(table._read(), places._read(), 0)) == values
    return is_found


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """Whether each element is among `test_elements`. `assume_unique` and `kind` are hints that change nothing.

    For many integers on a CPU, the call waits to learn how far apart `test_elements` lie.
    """
    values, members = Array(node_of(element)), _flat(test_elements)
    if kind not in (None, "sort", "table"):
        raise ValueError(f"Invalid kind: '{kind}'. Please use None, 'sort' or 'table'.")
    if kind == "table" and not {values.dtype.kind, members.dtype.kind} <= set("biu"):
        raise ValueError("The 'table' method is only supported for boolean or integer arrays.")
    is_found = _is_among(values, members)
    return (~is_found if invert else is_found)._as_true_array()


def _as_set(a: ArrayLike, assume_unique: bool) -> Array:
    result: Array = _flat(a) if assume_unique else unique(a)
    return result


def intersect1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """The distinct values that both arrays have, in rising order.

    The result's size depends on the values, so learning it waits for the device.
    """
    ar1, ar2 = creation.asarray(ar1), creation.asarray(ar2)
    # From NumPy 2.6, uint64 and signed integers meet as int64, where a negative value is in only one of them.
    dtype = np.intersect1d(np.empty(0, ar1.dtype), np.empty(0, ar2.dtype)).dtype
    if wraps := dtype.kind == "i" and np.uint64 in (ar1.dtype, ar2.dtype):
        ar1, ar2 = ar1.astype(dtype), ar2.astype(dtype)

    def pairs(both: Array) -> Any:
        is_pair = both[1:] == both[:-1]
        return is_pair & (both[1:] >= 0) if wraps else is_pair

    if not return_indices:
        both = sorting.sort(_joined(_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)))
        return both[1:][pairs(both)]
    (first, first_places), (second, second_places) = (unique(each, return_index=True) for each in (ar1, ar2))
    both, order = sorting.sorted_with_order(_joined(first, second))
    places, is_pair = _joined(first_places, second_places)[order], pairs(both)
    return both[:-1][is_pair], places[:-1][is_pair], places[1:][is_pair]


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct values that either array has, in rising order.

    The result's size depends on the values, so learning it waits for the device.
    """
    result: Array = unique(_joined(ar1, ar2))
    return result


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct values of `ar1` that `ar2` lacks.

    The result's size depends on the values, so learning it waits for the device.
    """
    values = _as_set(ar1, assume_unique)
    return values[isin(values, ar2, invert=True)]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct values that only one of the arrays has, in rising order.

    The result's size depends on the values, so learning it waits for the device.
    """
    both = sorting.sort(_joined(_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)))
    is_first = _starts_a_run(both, equal_nan=False)
    return both[is_first & _joined(is_first, True)[1:]]
