"""Functions that show an array's elements in another arrangement. Writes go through them."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.values.nesting import holds_arrays
from clarray._core.values.operands import ArrayLike, Axes, ShapeLike, axes_of, shape_of
from clarray._core.values.orders import reversed_axes, wants_fortran
from clarray._numpy.creation import array, asarray
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.layout import Layout

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_to", "diagonal", "expand_dims", "flip",
    "fliplr", "flipud", "matrix_transpose", "moveaxis", "ndim", "permute_dims", "ravel", "reshape", "shape", "size",
    "squeeze", "swapaxes", "transpose",
]  # fmt: skip


def shape(a: ArrayLike) -> Shape:
    """The length of each axis."""
    if holds_arrays(a):
        a = asarray(a)
    return a.shape if isinstance(a, Array) else np.shape(cast(Any, a))


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements, in all or along `axis`."""
    if axis is None and hasattr(a, "size"):  # that of a sparse matrix is its number of entries
        return cast(int, a.size)
    extents = shape(a)
    return prod(extents[each] for each in axes_of(axis, len(extents)))


@lru_cache(maxsize=1024)
def _completed(wanted: Shape, count: int) -> Shape:
    unknown = [axis for axis, extent in enumerate(wanted) if extent < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    known = prod(extent for extent in wanted if extent >= 0)
    result = tuple(count // known if extent < 0 and known else extent for extent in wanted)
    if prod(result) != count or min(result, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {count} into shape {wanted}")
    return result


def reshape(a: ArrayLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements in another shape: a view where strides allow one, and else a copy."""
    a = asarray(a)
    wanted = _completed(shape_of(shape), a.size)
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if wants_fortran(order or "C", a):
        return reshape(a.T, wanted[::-1], copy=copy).T
    if not copy and (layout := a._where().reshaped(wanted)) is not None:
        return a._view(layout)
    if copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return Array(graph.reshape(a._read(), wanted))._as_true_array()


def ravel(a: ArrayLike, order: str = "C") -> Array:
    """The elements as a vector: a view if they lie in that order already, and else a copy."""
    a = asarray(a)
    if order == "K":
        strides = a.strides
        a = transpose(a, sorted(range(a.ndim), key=lambda axis: -abs(strides[axis])))
    elif wants_fortran(order or "C", a):
        a = a.T
    return reshape(a, -1, copy=None if a._where().is_contiguous else True)


def transpose(a: ArrayLike, axes: Axes = None) -> Array:
    """A view with the axes reversed, or in the order that `axes` gives."""
    if type(a) is Array and axes is None and a._is_scalar:
        return a
    a = asarray(a)
    if axes is None:
        return a._view(reversed_axes(a._where()))
    if len(order := axes_of(axes, a.ndim)) != a.ndim:
        raise ValueError("axes don't match array")
    return a._view(a._where().transposed(order))


permute_dims = transpose


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """A view in which two axes have changed places."""
    a = asarray(a)
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return a._view(a._where().transposed(tuple(order)))


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view of each matrix in a stack with its rows as columns."""
    if (x := asarray(x)).ndim < 2:
        raise ValueError(f"Input array must be at least 2-dimensional, but it is {x.ndim}")
    return swapaxes(x, -1, -2)


def moveaxis(a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """A view with the axes `source` at the places `destination`, and the others in their old order."""
    a = asarray(a)
    moved, places = axes_of(source, a.ndim), axes_of(destination, a.ndim)
    if len(moved) != len(places):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    at_place = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved)
    return transpose(a, [at_place[place] if place in at_place else next(others) for place in range(a.ndim)])


def expand_dims(a: ArrayLike, axis: int | Sequence[int] = 0) -> Array:
    """A view with a new axis of length 1 at each place in `axis`."""
    a = asarray(a)
    rank = a.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    new = axes_of(axis, rank)
    return a[(*(None if each in new else slice(None) for each in range(rank)), ...)]


def squeeze(a: ArrayLike, axis: Axes = None) -> Array:
    """A view without the axes of length 1, or without those of them in `axis`."""
    if type(a) is Array and axis is None and a._is_scalar:
        return a
    a = asarray(a)
    layout = a._where()
    named = axes_of(axis, a.ndim)
    kept = tuple(each for each, extent in enumerate(layout.shape) if extent != 1 or each not in named)
    if axis is not None and len(kept) + len(named) != a.ndim:
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return a._view(layout.transposed(kept))


def flip(m: ArrayLike, axis: Axes = None) -> Array:
    """A view that runs backwards along `axis`, or along all axes."""
    m = asarray(m)
    key = [slice(None)] * m.ndim
    for each in axes_of(axis, len(key)):
        key[each] = slice(None, None, -1)
    return m[tuple(key)]


def flipud(m: ArrayLike) -> Array:
    """A view that runs backwards along the first axis."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> Array:
    """A view that runs backwards along the second axis."""
    return flip(m, 1)


def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Array:
    """A read-only view that repeats the array to fill this shape."""
    a, wanted = asarray(array), shape_of(shape)
    graph.check_size(wanted, a.dtype)
    if graph.broadcast_shapes(a.shape, wanted) != wanted:
        raise ValueError(f"cannot broadcast an array of shape {a.shape} to shape {wanted}")
    return a._view(a._where().broadcast(wanted), writeable=False)


def broadcast_arrays(*args: ArrayLike, subok: bool = False) -> tuple[Array, ...]:
    """The arrays, each repeated to fill the shape that they broadcast to.

    Those that have to be repeated are read-only, where NumPy only warns of a write.
    """
    arrays = [asarray(each) for each in args]
    common = graph.broadcast_shapes(*(each.shape for each in arrays))
    return tuple(each if each.shape == common else broadcast_to(each, common) for each in arrays)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of the diagonal that lies `offset` places above the main one."""
    if (a := asarray(a)).ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    down, across = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    if down == across:
        raise ValueError("axis1 and axis2 cannot be the same")
    row, column = max(-operator.index(offset), 0), max(operator.index(offset), 0)
    start, extents, strides = a._where().transposed(
        (*(each for each in range(a.ndim) if each not in (down, across)), down, across)
    )
    length = max(min(extents[-2] - row, extents[-1] - column), 0)
    start += row * strides[-2] + column * strides[-1] if length else 0
    return a._view(Layout(start, (*extents[:-2], length), (*strides[:-2], sum(strides[-2:]))), writeable=False)


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arys: ArrayLike) -> Any:
    """Each argument as an array, with one axis if it had none."""
    return _one_or_all([array(each, copy=None, ndmin=1) for each in arys])


def atleast_2d(*arys: ArrayLike) -> Any:
    """Each argument as an array of two or more axes. A vector becomes a row."""
    return _one_or_all([array(each, copy=None, ndmin=2) for each in arys])


def atleast_3d(*arys: ArrayLike) -> Any:
    """Each argument as an array of three or more axes. A vector becomes (1, n, 1) and a matrix (m, n, 1)."""
    return _one_or_all([each[..., None] if each.ndim == 2 else each for each in map(atleast_2d, arys)])
