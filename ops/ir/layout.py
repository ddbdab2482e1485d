"""Strided views, as NumPy has them: what indexing and reshaping do to offset, shape and strides."""

import operator
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.indexmap import IndexMap, Steps, c_strides, moves, unit_steps

_new = tuple.__new__  # a named tuple's own constructor takes twice as long


class Layout(NamedTuple):
    """Where a view's elements lie among those of a C-ordered value, counted in elements."""

    offset: int
    shape: Shape
    strides: tuple[int, ...]

    @property
    def is_contiguous(self) -> bool:
        if self.strides == (in_order := c_strides(self.shape)):
            return True
        pairs = zip(self.shape, self.strides, in_order, strict=True)
        return 0 in self.shape or all(extent == 1 or stride == dense for extent, stride, dense in pairs)

    def transposed(self, axes: tuple[int, ...]) -> "Layout":
        offset, shape, strides = self
        return _new(Layout, (offset, tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes])))

    def broadcast(self, shape: Shape) -> "Layout":
        kept = tuple(stride if extent != 1 else 0 for extent, stride in zip(self.shape, self.strides, strict=True))
        return Layout(self.offset, shape, (0,) * (len(shape) - len(kept)) + kept)

    def indexed(self, key: tuple[Any, ...]) -> "Layout":
        """Apply a basic index: integers, slices, None and at most one Ellipsis."""
        offset, extents, steps = self
        if len(key) > len(extents):
            self._axes_left_by(key)
        axis = 0
        shape: Shape = ()
        strides: tuple[int, ...] = ()
        for item in key:
            if type(item) is slice:
                start, stop, step = item.indices(extents[axis])
                offset += start * (stride := steps[axis])
                if step == 1:
                    shape += (stop - start if stop > start else 0,)
                    strides += (stride,)
                else:
                    shape += (len(range(start, stop, step)),)
                    strides += (step * stride,)
                axis += 1
            elif item is None:
                shape += (1,)
                strides += (0,)
            elif item is Ellipsis:
                stop = axis + self._axes_left_by(key)
                shape += extents[axis:stop]
                strides += steps[axis:stop]
                axis = stop
            else:
                index, extent = item if type(item) is int else operator.index(item), extents[axis]
                if not -extent <= index < extent:
                    raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")
                offset += index % extent * steps[axis]
                axis += 1
        if axis < len(extents):
            shape += extents[axis:]
            strides += steps[axis:]
        return _new(Layout, (offset, shape, strides))

    def _axes_left_by(self, key: tuple[Any, ...]) -> int:
        used, ellipses = len(key), 0
        for item in key:
            if item is None or item is Ellipsis:
                used -= 1
                ellipses += item is Ellipsis
        if ellipses > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        if used > len(self.shape):
            raise IndexError(
                f"too many indices for array: array is {len(self.shape)}-dimensional, but {used} were indexed"
            )
        return len(self.shape) - used

    def reshaped(self, shape: Shape) -> "Layout | None":
        """The same elements in C order under a new shape, or None if strides cannot express that."""
        if self.is_contiguous:
            return Layout(self.offset, shape, c_strides(shape))
        runs: list[tuple[int, int]] = []  # evenly spaced stretches as (length, stride), innermost last
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if runs and runs[-1][1] == stride * extent:
                runs[-1] = (runs[-1][0] * extent, stride)
            elif extent != 1:
                runs.append((extent, stride))
        strides, left, stride = [], 1, 1
        for extent in reversed(shape):
            if left == 1 and extent != 1:
                left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return Layout(self.offset, shape, tuple(reversed(strides)))


@lru_cache(maxsize=4096)
def dense(shape: Shape) -> Layout:
    return Layout(0, shape, c_strides(shape))


# What a basic index shows of a source: the source's shape, the view's shape, and the start and steps of its index map.
# Here an axis of extent 1 still has its step, which gives its stride.
Slicing: TypeAlias = tuple[Shape, Shape, tuple[int, ...], Steps]
# Either way to say where a view's elements lie. Item 1 of each is the view's shape.
Window: TypeAlias = Layout | Slicing


def sliced(source: Shape, key: Any) -> Slicing | None:
    """Apply a key of ints, slices, None and an Ellipsis. None for any other, a wrong one, or an empty result.

    Loops spend much of their time here, so the plainest keys of vectors and matrices take short ways.
    """
    if type(key) is tuple:
        if len(key) == 2 == len(source):
            i, j = key
            if type(i) is int:
                if type(j) is int:
                    if 0 <= i < source[0] and 0 <= j < source[1]:
                        return source, (), key, ()
                elif type(j) is slice:
                    left, right, step = j.indices(source[1])
                    if step == 1 and left < right and 0 <= i < source[0]:
                        return source, (right - left,), (i, left), ((0, 1),)
            elif type(i) is slice:
                top, bottom, step = i.indices(source[0])
                if step == 1 and top < bottom:
                    if type(j) is int:
                        if 0 <= j < source[1]:
                            return source, (bottom - top,), (top, j), ((1, 0),)
                    elif type(j) is slice:
                        left, right, step = j.indices(source[1])
                        if step == 1 and left < right:
                            return source, (bottom - top, right - left), (top, left), ((1, 0), (0, 1))
        return _sliced(source, key)
    if len(source) == 1:
        if type(key) is int:
            if 0 <= key < source[0]:
                return source, (), (key,), ()
        elif type(key) is slice:
            first, stop, step = key.indices(source[0])
            if step == 1 and first < stop:
                return source, (stop - first,), (first,), ((1,),)
    return _sliced(source, (key,))


def _sliced(source: Shape, key: tuple[Any, ...]) -> Slicing | None:
    corner, units = _axes_of_rank(len(source))
    axis = 0
    shape: Shape = ()
    start: tuple[int, ...] = ()
    steps: Steps = ()
    try:
        for item in key:
            if type(item) is int:
                if 0 <= item < source[axis]:
                    start += (item,)
                elif -source[axis] <= item < 0:
                    start += (item + source[axis],)
                else:
                    return None
                axis += 1
            elif type(item) is slice:
                first, stop, step = item.indices(source[axis])
                if step == 1 and first < stop:
                    shape += (stop - first,)
                    steps += (units[axis],)
                elif extent := len(range(first, stop, step)):
                    shape += (extent,)
                    steps += ((*corner[:axis], step, *corner[axis + 1 :]),)
                else:
                    return None
                start += (first,)
                axis += 1
            elif item is None:
                shape += (1,)
                steps += (corner,)
            else:
                return _sliced_with_ellipsis(source, key) if item is Ellipsis else None
    except IndexError:  # too many items
        return None
    if axis < len(source):
        if 0 in source:
            return None
        shape += source[axis:]
        start += corner[axis:]
        steps += units[axis:]
    return source, shape, start, steps


@lru_cache(maxsize=64)
def _axes_of_rank(rank: int) -> tuple[tuple[int, ...], Steps]:
    """`unit_steps` as a plain tuple, which is quicker to unpack."""
    return (*unit_steps(rank),)


def _sliced_with_ellipsis(source: Shape, key: tuple[Any, ...]) -> Slicing | None:
    places = [place for place, item in enumerate(key) if item is Ellipsis]
    skipped = len(source) + 1 - len([item for item in key if item is not None])
    if len(places) > 1 or skipped < 0:
        return None
    slicing = _sliced(source, key[: places[0]] + (slice(None),) * skipped + key[places[0] + 1 :])
    return slicing if slicing and slicing[1] else None  # or it would pass for an element, though it is a view


def sliced_again(outer: Slicing, key: tuple[Any, ...]) -> Slicing | None:
    """`sliced` for a key that is applied to a view."""
    if (inner := sliced(outer[1], key)) is None:
        return None
    start, steps = _new(IndexMap, inner[2:]).then(_new(IndexMap, outer[2:]))
    return outer[0], inner[1], start, steps


def as_layout(window: Window) -> Layout:
    if isinstance(window, Layout):
        return window
    source, shape, start, steps = window
    offset, strides = _new(IndexMap, (start, steps)).strided(c_strides(source))
    return _new(Layout, (offset, shape, strides))


def along_axes(layout: Layout, source: Shape) -> IndexMap | None:
    """A non-empty view as an index map, if it keeps within each of the source's axes as a slice does."""
    offset, shape, strides = layout
    rank = len(source)
    start = (offset,) if rank == 1 else divmod(offset, source[1]) if rank == 2 else unravelled(offset, source)
    if 1 in shape:
        strides = tuple([stride if extent != 1 else 0 for extent, stride in zip(shape, strides, strict=True)])
    steps, inner_moves = _steps(strides, source[1:]) if rank else (((),) * len(shape), ())
    index_map = _new(IndexMap, (start, steps))
    if inner_moves is None:
        return None if _crossed_axis(index_map, shape, source) else index_map
    for axis, source_axis, distance in inner_moves:
        if not 0 <= start[source_axis] + distance * (shape[axis] - 1) < source[source_axis]:
            return None
    return index_map


@lru_cache(maxsize=4096)
def _steps(strides: tuple[int, ...], inner: Shape) -> tuple[Steps, tuple[tuple[int, int, int], ...] | None]:
    """Strides as steps through a source whose later axes are `inner`. And the moves along those, if none share one."""
    source = (1, *inner)
    steps = tuple(tuple(int(k if stride > 0 else -k) for k in unravelled(abs(stride), source)) for stride in strides)
    inner_moves = tuple(move for move in moves(steps) if move[1])
    return steps, inner_moves if len({move[1] for move in inner_moves}) == len(inner_moves) else None


def _crossed_axis(index_map: IndexMap, shape: Shape, source: Shape) -> int:
    """The last axis of the source whose ends the view passes, or zero. No view passes those of the first."""
    low, high = index_map.bounds(shape)
    for axis in range(len(source) - 1, 0, -1):
        if low[axis] < 0 or high[axis] >= source[axis]:
            return axis
    return 0


def as_index_map(layout: Layout, source: Shape) -> tuple[Shape, IndexMap]:
    """Express a non-empty view by an index map, merging axes of the source where it runs across them."""
    offset, shape, strides = layout
    while (index_map := along_axes(layout, source)) is None:
        start = unravelled(offset, source)
        seconds = [unravelled(offset + stride * (n > 1), source) for n, stride in zip(shape, strides, strict=True)]
        index_map = IndexMap(start, tuple([tuple(map(int, map(operator.sub, each, start))) for each in seconds]))
        if not (axis := _crossed_axis(index_map, shape, source)):
            break
        source = (*source[: axis - 1], prod(source[axis - 1 : axis + 1]), *source[axis + 1 :])
    return source, index_map


def unravelled(position: int, shape: Shape) -> tuple[int, ...]:
    index: tuple[int, ...] = ()
    for stride in c_strides(shape):
        index += (position // stride,)
        position %= stride
    return index
