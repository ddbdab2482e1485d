"""Differences, derivatives, integrals and the cross product."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, Axes, axes_of
from clarray._numpy.conversions import operand
from clarray._numpy.creation import asarray
from clarray._numpy.elementwise import where
from clarray._numpy.joining import along, concatenate, stack
from clarray._numpy.views import broadcast_to, moveaxis, ndim, ravel
from clarray.backends.support import errors
from clarray.ops.ir.dtypes import FLOAT64

__all__ = ["cross", "diff", "ediff1d", "gradient", "trapezoid"]


def diff(a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> Array:
    """Each element less the one before it along `axis`, done `n` times over."""
    a = asarray(a)
    if operator.index(n) == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    if not a.shape:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, a.ndim)
    layer = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    parts = [asarray(each) for each in (prepend, a, append) if each is not None]
    result = concatenate([part if part.shape else broadcast_to(part, layer) for part in parts], axis)
    for _ in range(min(n, result.shape[axis])):
        later, earlier = along(result, axis, 1), along(result, axis, 0, -1)
        result = later != earlier if result.dtype.kind == "b" else later - earlier
    return result


def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Array:
    """Each element of the flattened array less the one before it, between `to_begin` and `to_end`."""
    flat = ravel(ary)
    parts = [ravel(each) for each in (to_begin, flat[1:] - flat[:-1], to_end) if each is not None]
    return concatenate(parts, dtype=flat.dtype)


def _along_vector(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape(-1, *(1,) * (rank - axis - 1))


def _spacing(given: ArrayLike, length: int) -> Any:
    """One distance, or those between neighbours."""
    if not ndim(given):
        return operand(given)
    places = given if isinstance(given, Array) else np.asarray(given)
    if places.ndim != 1:
        raise ValueError("distances must be either scalars or 1d")
    if len(places) != length:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    return diff(asarray(places, FLOAT64 if places.dtype.kind in "iu" else None))


def _edge_slope(f: list[Array], near: Any, far: Any, order: int) -> Array:
    """The slope at the first of two or three layers, which lie at signed distances `near` and then `far`."""
    if order == 1:
        return (f[1] - f[0]) / near  # type: ignore[no-any-return]
    span = near + far
    return -(near + span) / (near * span) * f[0] + span / (near * far) * f[1] - near / (far * span) * f[2]  # type: ignore[no-any-return]


def _uneven_slope(before: Array, here: Array, after: Array, back: Array, ahead: Array) -> Array:
    """Weighting two slopes, rather than three values, is exact for a constant. Halves keep differences in range."""
    before, here, after = (0.5 * each for each in (before, here, after))
    span = back + ahead
    return 2.0 * ((here - before) * (ahead / span) / back + (after - here) * (back / span) / ahead)


def _derivative(f: Array, axis: int, steps: Any, order: int) -> Array:
    if f.shape[axis] < order + 1:
        raise ValueError("Shape of array too small to calculate a numerical gradient: it needs edge_order + 1 elements")
    before, here, after = along(f, axis, 0, -2), along(f, axis, 1, -1), along(f, axis, 2)
    if ndim(steps):
        back, ahead = (_along_vector(each, axis, f.ndim) for each in (steps[:-1], steps[1:]))
        inside = _uneven_slope(before, here, after, back, ahead)
        # As in NumPy, a value that is missing has no part in its own slope if the places are evenly spaced.
        inside = where((steps == steps[0]).all(), (after - before) / (2.0 * steps[0]), inside)
        first, last = (steps[0], steps[order - 1]), (-steps[-1], -steps[-order])
    else:
        inside, first, last = (after - before) / (2.0 * steps), (1.0 * steps,) * 2, (-1.0 * steps,) * 2
    start, end = (
        _edge_slope([along(inwards, axis, k, k + 1) for k in range(order + 1)], near, far, order)
        for inwards, (near, far) in ((f, first), (along(f, axis, step=-1), last))
    )
    return concatenate((start, inside, end), axis, dtype=f.dtype, casting="unsafe")


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """The slope along each axis, from central differences inside and one-sided ones at the ends."""
    f = asarray(f)
    axes = axes_of(axis, f.ndim)
    if not varargs or (len(varargs) == 1 and not ndim(varargs[0])):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order not in (1, 2):
        raise ValueError("'edge_order' greater than 2 not supported")
    f = f.astype(FLOAT64) if f.dtype.kind in "iu" else f
    slopes = [
        _derivative(f, a, _spacing(given, f.shape[a]), edge_order) for a, given in zip(axes, varargs, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    """The area under the straight lines through the samples `y`, which lie at `x` or are `dx` apart.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    y = asarray(y)
    if x is None:
        widths = operand(dx)
    elif ndim(x) == 1:
        widths = _along_vector(diff(x), normalize_axis_index(axis, y.ndim), y.ndim)
    else:
        widths = diff(x, axis=axis)
    return (widths * (along(y, axis, 1) + along(y, axis, 0, -1)) / 2.0).sum(axis)  # type: ignore[no-any-return]


def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The vector product of each pair of vectors in space, over stacks that broadcast."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = asarray(a), asarray(b)
    if not a.shape or not b.shape:
        raise ValueError("At least one array has zero dimension")
    dtype = np.promote_types(a.dtype, b.dtype)
    if not {a.shape[normalize_axis_index(axisa, a.ndim)], b.shape[normalize_axis_index(axisb, b.ndim)]} <= {2, 3}:
        raise ValueError("incompatible dimensions for cross product\n(dimension must be 2 or 3)")
    u, v = list(moveaxis(asarray(a, dtype), axisa, 0)), list(moveaxis(asarray(b, dtype), axisb, 0))
    if 2 in (len(u), len(v)):
        errors.warn("Arrays of 2-dimensional vectors are deprecated. Use 3-dimensional ones.", DeprecationWarning)
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    if len(u) == 2:
        x, y = u[1] * v[2], -(u[0] * v[2])
    elif len(v) == 2:
        x, y = -(u[2] * v[1]), u[2] * v[0]
    else:
        x, y = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2]
    return moveaxis(stack((x, y, z), -1), -1, axisc)
