"""Counts and weighted sums by bin. Sums have the same bits on every run."""

import math
import operator
from collections.abc import Sized
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.indexing.index_arrays import is_made_to_fit, largest_unsigned
from clarray._core.interop.device import follows
from clarray._core.values.loans import apart_from_loans
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import bin_edges, creation, sorting, views
from clarray._numpy.elementwise import where
from clarray.backends.runtime import placements
from clarray.backends.support import errors
from clarray.ops.functions import even_bins
from clarray.ops.ir import elementwise, graph
from clarray.ops.ir.dtypes import FLOAT32, FLOAT64, INT64, DType
from clarray.ops.ir.node import Node
from clarray.ops.library.bincount import Bincount
from clarray.ops.library.sorting import position_type

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def totals_by_bin(numbers: Array, weights: Array | None, bins: int) -> Array:
    """Counts, or sums of the weights' type. `numbers` are from 0 to `bins`, which stands for no bin."""
    dtype = INT64 if weights is None else weights.dtype
    if numbers.size == 0 or bins == 0:
        return creation.zeros(bins, dtype)
    inputs = [node_of(numbers, INT64 if numbers.dtype == INT64 else position_type(bins))]
    work = dtype if weights is None else _widest(weights._read())
    inputs += [] if weights is None else [node_of(weights, work)]
    return Array(graph.cast(Node(Bincount(bins), tuple(inputs), (bins,), work), dtype))


def _widest(weights: Node) -> DType:
    """The type in which they are added, so that each sum is rounded once."""
    if weights.dtype.kind != "f":
        return INT64
    return FLOAT64 if weights.dtype == FLOAT64 or placements.backend_of(weights).has_double else FLOAT32


def _float64_weights(weights: ArrayLike) -> Array:
    given = Array(node_of(weights))
    if given.dtype.kind == "c":
        raise TypeError(f"Cannot cast array data from {given.dtype!r} to {FLOAT64!r} according to the rule 'safe'")
    return given.astype(FLOAT64)


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    """How often each integer from 0 upwards occurs in `x`, or the sum of its `weights`.

    The result's size depends on the values, so learning it waits for the device. Sums of weights have the same bits on
    every run, but their last bits may differ from NumPy's.
    """
    numbers, bins = Array(node_of(x)), operator.index(minlength)
    if numbers.dtype.kind not in "biu" and (numbers.size or hasattr(x, "dtype")):
        raise TypeError(f"Cannot cast array data from {numbers.dtype!r} to {INT64!r} according to the rule 'safe'")
    if numbers.ndim != 1:
        raise ValueError(f"bincount needs a one-dimensional array, not shape {numbers.shape}")
    if bins < 0:
        raise ValueError("'minlength' must not be negative")
    terms = None if weights is None else _float64_weights(weights)
    if terms is not None and terms.shape != numbers.shape:
        raise ValueError("The weights and list don't have the same length.")
    if numbers.size == 0:
        return creation.zeros(bins, INT64)
    if is_made_to_fit(numbers._read(), bins):
        return totals_by_bin(numbers, terms, bins)
    numbers = Array(apart_from_loans(numbers._read()))
    if (largest := largest_unsigned(numbers._read())) >= 2**63:
        raise ValueError("'list' argument must have no negative elements")
    graph.check_size((largest + 1,), INT64)
    return totals_by_bin(numbers, terms, max(bins, largest + 1))


def _flattened(a: ArrayLike, bins: Any, weights: ArrayLike) -> tuple[Array, Array | None]:
    values = Array(node_of(a))
    if values.dtype.kind == "b":
        errors.warn("Converting input from bool to uint8 for compatibility.", RuntimeWarning)
        values = values.astype(np.uint8)
    if weights is None:
        return values.reshape(-1), None
    if (terms := Array(node_of(weights))).shape != values.shape:
        raise ValueError("weights should have the same shape as a.")
    if isinstance(bins, str):
        raise TypeError("Automated estimation of the number of bins is not supported for weighted data")
    return values.reshape(-1), terms.reshape(-1)


def _binned(values: Array, edges: Array) -> tuple[Array, Array]:
    """Each value's bin, and whether it is in one. A bin holds its left edge, and the last its right one too."""
    return sorting.searchsorted(edges[1:-1], values, "right"), (values >= edges[:1]) & (values <= edges[-1:])


def _sums(numbers: Array, weights: Array, bins: int) -> Array:
    if weights.dtype.kind == "c":
        parts = (totals_by_bin(numbers, part, bins)._read() for part in (weights.real, weights.imag))
        return Array(graph.apply(elementwise.from_components(weights.dtype), *parts))
    return totals_by_bin(numbers, weights, bins)


def _widths(edges: Array) -> Array:
    return (edges[1:] - edges[:-1]).astype(FLOAT64)


@follows
def histogram_bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None) -> Array:
    """The edges that `histogram` would use.

    Without `range` or given edges, the call waits for the device to find the extremes.
    """
    return Array(node_of(bin_edges.edges_for(_flattened(a, bins, weights)[0], bins, range)))


@follows
def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[Array, Array]:
    """How many values, or how much weight, fall in each bin, and the bins' edges.

    Without `range` or given edges, the call waits for the device to find the extremes. Sums of weights have the same
    bits on every run, but their last bits may differ from NumPy's.
    """
    values, terms = _flattened(a, bins, weights)
    chosen = bin_edges.edges_for(values, bins, range)
    edges = Array(node_of(chosen))
    if edges.size < 2:
        return creation.zeros(0, FLOAT64 if density else INT64 if terms is None else terms.dtype), edges
    count = edges.size - 1
    if isinstance(chosen, np.ndarray) and (computed := even_bins.bin_numbers(values._read(), chosen)):
        numbers = Array(computed)
    else:
        place, is_inside = _binned(values, edges)
        numbers = where(is_inside, place, count).astype(position_type(count))
    totals = totals_by_bin(numbers, None, count) if terms is None else _sums(numbers, terms, count)
    return totals / _widths(edges) / totals.sum() if density else totals, edges


def _coordinates(sample: Any) -> list[Array]:
    """An array has a column for each coordinate. A sequence has an item for each."""
    if isinstance(sample, list | tuple) and sample and views.ndim(sample[0]):
        columns = [Array(node_of(each)) for each in sample]
        dtype = np.result_type(*(each.dtype for each in columns))
        columns = [each.astype(dtype) for each in columns]
    else:
        points = Array(node_of(sample))
        columns = list(points.T) if points.ndim > 1 else [points.reshape(-1)]
    if not columns or any(each.shape != (columns[0].size,) for each in columns):
        raise ValueError("sample must be an array of shape (N, D), or a sequence of D arrays of length N")
    return columns


def _axis_edges(values: Array, bins: Any, limits: Any, name: str) -> Array:
    if views.ndim(bins):
        return bin_edges.given_edges(bins, name)
    count = bin_edges.bin_count(bins, name)
    return Array(node_of(np.linspace(*bin_edges.outer_edges(values, limits), count + 1)))


def _is_sequence(bins: Any) -> bool:
    return isinstance(bins, Sized) and getattr(bins, "ndim", 1) > 0


@follows
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[Array, list[Array]]:
    """`histogram` for points with several coordinates, with a list of edges for each.

    Without `range` or given edges, the call waits for the device to find the extremes. Sums of weights have the same
    bits on every run, but their last bits may differ from NumPy's.
    """
    columns = _coordinates(sample)
    bins = bins if _is_sequence(bins) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    if len(bins) != len(columns):
        raise ValueError("The dimension of bins must be equal to the dimension of the sample x.")
    if len(limits) != len(columns):
        raise ValueError("range argument must have one entry per dimension")
    terms = None if weights is None else _float64_weights(weights)
    if terms is not None and terms.shape != columns[0].shape:
        raise ValueError("The weights and list don't have the same length.")
    all_edges = [_axis_edges(values, bins[k], limits[k], f"bins[{k}]") for k, values in enumerate(columns)]
    shape = tuple(edges.size - 1 for edges in all_edges)
    graph.check_size(shape, FLOAT64)

    cell, is_inside = _binned(columns[0], all_edges[0])
    for values, edges in zip(columns[1:], all_edges[1:], strict=True):
        place, is_within = _binned(values, edges)
        cell, is_inside = cell * (edges.size - 1) + place, is_inside & is_within
    count = math.prod(shape)
    numbers = where(is_inside, cell, count).astype(position_type(count))
    result = totals = totals_by_bin(numbers, terms, count).astype(FLOAT64).reshape(shape)
    if density:
        for axis, edges in enumerate(all_edges):
            result = result / _widths(edges).reshape(-1, *(1,) * (len(shape) - 1 - axis))
        result = result / totals.sum()
    return result, all_edges


@follows
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, Array, Array]:
    """`histogram` for points in a plane, with the edges along `x` and along `y`.

    Without `range` or given edges, the call waits for the device to find the extremes. Sums of weights have the same
    bits on every run, but their last bits may differ from NumPy's.
    """
    columns = [Array(node_of(x)), Array(node_of(y))]
    if len(columns[0]) != len(columns[1]):
        raise ValueError("x and y must have the same length.")
    if _is_sequence(bins) and len(bins) > 2:  # edges for both axes
        bins = [bins, bins]
    totals, (x_edges, y_edges) = histogramdd(columns, bins, range, density, weights)
    return totals, x_edges, y_edges
