"""Coordinates: grids, geometric ranges, and arrays written as slices."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.interop.boundary import answer
from clarray._core.interop.device import DeviceLike, creates
from clarray._core.support import precision
from clarray._core.values.operands import WEAK, ArrayLike, ShapeLike, shape_of
from clarray._numpy import ufuncs
from clarray._numpy.conversions import operand
from clarray._numpy.creation import arange, array, asarray, empty, linspace
from clarray._numpy.elementwise import where
from clarray._numpy.joining import concatenate
from clarray._numpy.views import broadcast_arrays, expand_dims, moveaxis, ndim
from clarray.ops.ir.dtypes import INT64, UnsupportedTypeError
from clarray.ops.library import assembly

__all__ = ["c_", "fromfunction", "geomspace", "indices", "logspace", "meshgrid", "mgrid", "ogrid", "r_"]


def _laid_along(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape([vector.size if each == axis else 1 for each in range(rank)])


def meshgrid(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    """For each vector of coordinates, its value at every point of the grid that they span together.

    The grids take no memory until they are written to. With `copy=False` they are read-only.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = tuple(_laid_along(asarray(x), axis, len(xi)) for x, axis in zip(xi, axes, strict=True))
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


def _dense(vectors: tuple[Array, ...]) -> Array:
    """The stack of an open grid's coordinates, as a formula."""
    layers = [each[None]._read() for each in broadcast_arrays(*vectors)]
    return Array(assembly.selected(layers, 0, vectors[0].dtype))


@creates
def indices(dimensions: ShapeLike, dtype: DTypeLike = INT64, sparse: bool = False, *, device: DeviceLike = None) -> Any:
    """For each axis of an array of this shape, every element's position along it.

    It takes no memory until something needs it stored.
    """
    if min(shape := shape_of(dimensions), default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    vectors = tuple(_laid_along(arange(n, dtype=dtype), axis, len(shape)) for axis, n in enumerate(shape))
    return vectors if sparse else _dense(vectors) if vectors else empty(0, dtype)


@creates
def fromfunction(
    function: Callable[..., Any],
    shape: ShapeLike,
    *,
    dtype: DTypeLike = float,
    device: DeviceLike = None,
    like: ArrayLike = None,
    **kwargs: Any,
) -> Any:
    """The result of one call of `function`, with an array of positions for each axis of `shape`."""
    return function(
        *(array(grid, like=like) for grid in broadcast_arrays(*indices(shape, dtype, sparse=True))), **kwargs
    )


@creates
@precision.exact_for_integers
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Array:
    """`base` to the power of each of `linspace(start, stop, num)`."""
    if ndim(base):
        rank = max(map(ndim, (start, stop, base)))
        start, stop, base = (array(each, copy=None, ndmin=rank) for each in (start, stop, base))
        base = expand_dims(base, axis)
    values = ufuncs.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return values if dtype is None else asarray(values, dtype)


@creates
@precision.exact_for_integers
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Array:
    """`num` numbers from `start` to `stop`, each the same multiple of the one before."""
    ends = [each if isinstance(each, Array) else np.asarray(each) for each in (start, stop)]
    if any((each == 0).any() for each in ends):
        raise ValueError("Geometric sequence cannot include zero")
    work = np.result_type(*(each.dtype for each in ends), 1.0, np.dtype(dtype))
    sign = ufuncs.sign(asarray(ends[0], work))
    first, last = (asarray(each, work) / sign for each in ends)
    values = logspace(ufuncs.log10(first), ufuncs.log10(last), num, endpoint, dtype=work)
    index = _laid_along(arange(num), 0, values.ndim)
    values = where(index == 0, first, where(index == num - 1, last, values) if endpoint else values)  # exact ends
    return asarray(moveaxis(values * sign, 0, axis), dtype)


def _bounds(span: slice) -> tuple[Any, Any, Any]:
    start, stop, step = (
        np.asarray(each)[()] if isinstance(each, Array) else each for each in (span.start, span.stop, span.step)
    )
    return 0 if start is None else start, stop, 1 if step is None else step


def _is_count(step: Any) -> bool:
    """An imaginary step is a number of points, of which the last is the slice's stop."""
    return isinstance(step, complex | np.complexfloating)


class _Grid:
    """Indexed by slices, this gives the coordinates of the grid that they span."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    @creates
    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice) and not _is_count(key.step):
            return arange(*_bounds(key))
        spans = [_bounds(each) for each in ((key,) if isinstance(key, slice) else key)]
        kind = np.result_type(0, *(abs(each) if _is_count(each) else each for span in spans for each in span))
        vectors = []
        for axis, (start, stop, step) in enumerate(spans):
            count = int(abs(step)) if _is_count(step) else math.ceil((stop - start) / step)
            step = (stop - start) / max(count - 1, 1) if _is_count(step) else step
            vectors.append(_laid_along(asarray(arange(count, dtype=kind) * step + start, kind), axis, len(spans)))
        if isinstance(key, slice):
            return vectors[0]
        return tuple(vectors) if self._sparse else _dense(tuple(vectors))


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)


class _Joiner:
    """Indexed by arrays, numbers and slices, this joins them.

    A first item such as "0,2,0" gives the axis, the least rank, and where the axes of a lesser array go.
    """

    def __init__(self, name: str, axis: int, rank: int, place: int) -> None:
        self._name, self._directive = name, (axis, rank, place)

    def __getitem__(self, key: Any) -> Array:
        try:
            return self._joined(key)
        except UnsupportedTypeError as error:
            return cast(Array, answer(error, getattr(np, self._name).__getitem__, f"numpy.{self._name}", (key,), {}))

    def _joined(self, key: Any) -> Array:
        items, (axis, rank, place) = list(key) if isinstance(key, tuple) else [key], self._directive
        if items and isinstance(items[0], str):
            if items[0] in ("r", "c"):
                raise TypeError("clarray has no matrix class: use the directive '0,2' or '1,2,0'")
            try:
                numbers = tuple(map(int, items.pop(0).split(",")))
            except ValueError:
                raise ValueError(f"unknown special directive {key[0]!r}") from None
            axis, rank, place = (numbers + self._directive[len(numbers) :])[:3]
        if any(isinstance(item, str) for item in items):
            raise ValueError("special directives must be the first entry.")
        given = [self._range(item) if isinstance(item, slice) else operand(item) for item in items]
        kind = np.result_type(*(each if type(each) in WEAK else each.dtype for each in given)) if given else None
        return concatenate([self._raised(asarray(each, kind), rank, place) for each in given], axis)

    @staticmethod
    def _range(span: slice) -> Any:
        start, stop, step = _bounds(span)
        return linspace(start, stop, int(abs(step))) if _is_count(step) else arange(start, stop, step)

    @staticmethod
    def _raised(a: Array, rank: int, place: int) -> Array:
        if (missing := rank - a.ndim) <= 0:
            return a
        before = min(place if place >= 0 else place + missing + 1, missing)
        return a.reshape((1,) * before + a.shape + (1,) * (missing - before))


r_, c_ = _Joiner("r_", 0, 1, -1), _Joiner("c_", -1, 2, 0)
