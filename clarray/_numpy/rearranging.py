"""Copies with the elements repeated, shifted or turned."""

import operator
from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, Axes, ShapeLike, shape_of
from clarray._numpy.creation import array, asarray, zeros
from clarray._numpy.joining import concatenate
from clarray._numpy.views import broadcast_to, flip, moveaxis, ravel, swapaxes
from clarray.backends import runtime
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import INT64, HostArray, Shape
from clarray.ops.library import assembly
from clarray.ops.library import repeat as runs

__all__ = ["repeat", "resize", "roll", "rollaxis", "rot90", "tile"]


def _spread(a: Array, gaps: Shape, filled: Shape, shape: Shape) -> Array:
    """A copy of `a` that is given axes of extent 1, broadcast along them, and merged into `shape`."""
    return Array(graph.reshape(broadcast_to(a.reshape(gaps), filled)._read(), shape))._as_true_array()


def tile(A: ArrayLike, reps: ShapeLike) -> Array:
    """The whole array laid out `reps` times along each axis."""
    counts = shape_of(reps)
    a = array(A, copy=None, ndmin=len(counts))
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    gaps = tuple(each for extent in a.shape for each in (1, extent))
    return _spread(a, gaps, sum(pairs, ()), tuple(count * extent for count, extent in pairs))


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Each element, or slice along `axis`, `repeats` times in a row.

    With one count for all this is lazy. Several counts are added up at the call, since they give the shape.
    """
    a = asarray(a)
    if axis is None or not a.shape:
        a, axis = ravel(a), axis or 0
    axis = normalize_axis_index(axis, a.ndim)
    before, length, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    is_array = isinstance(repeats, Array | np.ndarray)
    counts = repeats if isinstance(repeats, Array | np.ndarray) else np.asarray(repeats, INT64)
    if is_array and counts.dtype.kind not in "biu":
        raise TypeError(f"Cannot cast array data from {counts.dtype!r} to {INT64!r} according to the rule 'safe'")
    if counts.ndim > 1:
        raise ValueError("object too deep for desired array")
    if counts.size == 1:
        if (count := int(counts.item())) < 0:
            raise ValueError("repeats may not contain negative values.")
        gaps, filled = (*before, length, 1, *after), (*before, length, count, *after)
        return _spread(a, gaps, filled, (*before, length * count, *after))
    if counts.size != length:
        raise ValueError(f"operands could not be broadcast together with shape ({length},) ({counts.size},)")
    ends, total = _ends_of_runs(counts)
    graph.check_size((*before, total, *after), a.dtype)
    return Array(runs.repeat(a._read(), ends._read(), total, axis))


def _ends_of_runs(counts: Array | HostArray) -> tuple[Array, int]:
    """The running total of the counts, and their sum. Those from the host need no wait for the device."""
    wide = counts.astype(INT64, copy=False)
    ends = wide.cumsum()
    # A sum that is too large first shows as a negative end.
    if ends.size and ((wide | ends) < 0).any():
        if (wide < 0).any():
            raise ValueError("repeats may not contain negative values.")
        raise ValueError("array is too big: the repeats add up to over 2**63")
    return asarray(ends), int(ends[-1]) if ends.size else 0


def resize(a: ArrayLike, new_shape: ShapeLike) -> Array:
    """A new array of this shape, filled with the elements of `a` again and again."""
    flat, shape = ravel(a), shape_of(new_shape)
    if min(shape, default=0) < 0:
        raise ValueError("all elements of `new_shape` must be non-negative")
    if not flat.size:
        return zeros(shape, flat.dtype)
    repeats, rest = divmod(prod(shape), flat.size)
    return concatenate((tile(flat, repeats), flat[:rest])).reshape(shape)


def roll(a: ArrayLike, shift: ArrayLike, axis: Axes = None) -> Array:
    """A copy moved `shift` places along `axis`. What leaves at one end comes in at the other."""
    a = asarray(a)
    if axis is None:
        return Array(graph.reshape(roll(ravel(a), shift, 0)._read(), a.shape))._as_true_array()
    shifts = [0] * a.ndim
    if type(shift) is type(axis) is int:
        shifts[normalize_axis_index(axis, len(shifts))] = shift
    else:
        pairs = np.broadcast(np.asarray(shift), normalize_axis_tuple(axis, a.ndim, allow_duplicate=True))  # type: ignore[arg-type]
        if pairs.ndim > 1:
            raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
        for distance, each in pairs:
            shifts[each] += int(distance)
    node = a._read()
    with runtime.lock:  # it looks into a pending roll, which another thread could be resolving
        node = assembly.roll(node, shifts)
    return Array(node)._as_true_array()


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """A view with `axis` moved to lie before the axis `start`. `moveaxis` is easier to use."""
    a = asarray(a)
    axis = normalize_axis_index(axis, a.ndim)
    if not -a.ndim <= start <= a.ndim:
        raise np.exceptions.AxisError(f"'start' arg requires {-a.ndim} <= start < {a.ndim + 1}, but {start} was passed")
    start += a.ndim * (start < 0)
    return moveaxis(a, axis, start - (axis < start))


def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """A view turned by `k` quarter turns, from the first of `axes` towards the second."""
    m = asarray(m)
    if len(axes := tuple(axes)) != 2:
        raise ValueError("len(axes) must be 2.")
    first, second = normalize_axis_tuple(axes, m.ndim, "axes")
    m = m[...]
    for _ in range(operator.index(k) % 4):
        m = swapaxes(flip(m, second), first, second)
    return m
