"""Views whose elements overlap."""

from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, Axes, ShapeLike, shape_of
from clarray._numpy.creation import asarray
from clarray.ops.ir import graph
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.layout import Layout

__all__ = ["as_strided", "sliding_window_view"]


def __dir__() -> list[str]:
    return __all__


def _refuse_writes(writeable: bool) -> None:
    if writeable:
        raise ValueError("a view of windows cannot be writeable, since writes that overlap have no order on a device")


def as_strided(
    x: ArrayLike,
    shape: ShapeLike | None = None,
    strides: ShapeLike | None = None,
    subok: bool = False,
    writeable: bool = False,
) -> Array:
    """A read-only view with these strides, in bytes. It must show whole elements of the array that holds `x`."""
    _refuse_writes(writeable)
    x = asarray(x)
    extents = x.shape if shape is None else shape_of(shape)
    graph.check_size(extents, x.dtype)
    if strides is None:
        steps = c_strides(extents) if x._where().is_contiguous else x._where().strides
    elif any(stride % x.itemsize for stride in shape_of(strides)):
        raise ValueError(f"strides must be multiples of the element's {x.itemsize} bytes, not {strides}")
    else:
        steps = tuple(stride // x.itemsize for stride in shape_of(strides))
    if len(steps) != len(extents):
        raise ValueError("mismatch in length of strides and shape")
    start, reaches = x._where().offset, [step * (extent - 1) for step, extent in zip(steps, extents, strict=True)]
    first, last = start + sum(min(each, 0) for each in reaches), start + sum(max(each, 0) for each in reaches)
    if 0 not in extents and (first < 0 or last >= x._root.size):
        raise ValueError(f"a view of shape {extents} with these strides would reach outside the array")
    return x._view(Layout(start, extents, steps), writeable=False)


def sliding_window_view(
    x: ArrayLike, window_shape: ShapeLike, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    """A read-only view of every window. A reduction over the windows reads them in place."""
    x, window = asarray(x), shape_of(window_shape)
    _refuse_writes(writeable)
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
