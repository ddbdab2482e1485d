"""Views whose elements overlap."""

from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core.array import Array
from clarray._core.operands import ArrayLike, Axes, ShapeLike, shape_of
from clarray._numpy.creation import asarray
from clarray.ops.layout import Layout

__all__ = ["sliding_window_view"]


def sliding_window_view(x: ArrayLike, window_shape: ShapeLike, axis: Axes = None, *, writeable: bool = False) -> Array:
    """A read-only view of every window. A reduction over the windows reads them in place."""
    x, window = asarray(x), shape_of(window_shape)
    if writeable:
        raise ValueError("a view of windows cannot be writeable, since writes that overlap have no order on a device")
    if min(window, default=0) < 0:
        raise ValueError("`window_shape` cannot contain negative values")
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)  # type: ignore[arg-type]
    if len(window) != len(axes):
        raise ValueError(f"got {len(window)} window_shape elements for {len(axes)} axes")
    layout, extents = x._where(), list(x.shape)
    for each, width in zip(axes, window, strict=True):
        if extents[each] < width:
            raise ValueError("window shape cannot be larger than input array shape")
        extents[each] -= width - 1
    strides = (*layout.strides, *(layout.strides[each] for each in axes))
    return x._view(Layout(layout.offset, (*extents, *window), strides), writeable=False)
