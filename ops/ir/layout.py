"""Strided views, as NumPy has them: what indexing and reshaping do to offset, shape and strides."""

import operator
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.indexmap import IndexMap, c_strides
from clarray.ops.ir.tiling import whole

_PLAIN = frozenset(map(type, (0, None, ...)))


class Layout(NamedTuple):
    """Where a view's elements lie among those of a C-ordered value, counted in elements."""

    offset: int
    shape: Shape
    strides: tuple[int, ...]

    @property
    def is_contiguous(self) -> bool:
        pairs = zip(self.shape, self.strides, c_strides(self.shape), strict=True)
        return 0 in self.shape or all(extent == 1 or stride == dense for extent, stride, dense in pairs)

    def transposed(self, axes: tuple[int, ...]) -> "Layout":
        return Layout(self.offset, tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes))

    def broadcast(self, shape: Shape) -> "Layout":
        kept = tuple(stride if extent != 1 else 0 for extent, stride in zip(self.shape, self.strides, strict=True))
        return Layout(self.offset, shape, (0,) * (len(shape) - len(kept)) + kept)

    def indexed(self, key: tuple[Any, ...]) -> "Layout":
        """Apply a basic index: integers, slices, None and at most one Ellipsis."""
        # Slices do not hash, and a float or an array in one would pass for the integer that it equals.
        hashable = []
        for item in key:
            if type(item) is slice:
                item = start, stop, step = item.start, item.stop, item.step
                if type(start) not in _PLAIN or type(stop) not in _PLAIN or type(step) not in _PLAIN:
                    return self._indexed(key)
            elif type(item) not in _PLAIN:
                return self._indexed(key)
            hashable.append(item)
        return _indexed_before(self, *hashable)

    def _indexed(self, key: tuple[Any, ...]) -> "Layout":
        ellipses = sum(item is Ellipsis for item in key)
        if ellipses > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        used = sum(item is not None for item in key) - ellipses
        if used > len(self.shape):
            raise IndexError(
                f"too many indices for array: array is {len(self.shape)}-dimensional, but {used} were indexed"
            )
        offset, axis = self.offset, 0
        shape: list[int] = []
        strides: list[int] = []
        for item in key if ellipses else (*key, ...):
            if item is None:
                shape.append(1)
                strides.append(0)
            elif item is Ellipsis:
                stop = axis + len(self.shape) - used
                shape += self.shape[axis:stop]
                strides += self.strides[axis:stop]
                axis = stop
            elif isinstance(item, slice):
                span = range(*item.indices(self.shape[axis]))
                offset += span.start * self.strides[axis]
                shape.append(len(span))
                strides.append(span.step * self.strides[axis])
                axis += 1
            else:
                index, extent = operator.index(item), self.shape[axis]
                if not -extent <= index < extent:
                    raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")
                offset += index % extent * self.strides[axis]
                axis += 1
        return Layout(offset, tuple(shape), tuple(strides))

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
def _indexed_before(layout: Layout, *key: Any) -> Layout:
    return layout._indexed(tuple(slice(*item) if type(item) is tuple else item for item in key))


@lru_cache(maxsize=4096)
def dense(shape: Shape) -> Layout:
    return Layout(0, shape, c_strides(shape))


@lru_cache(maxsize=4096)
def as_index_map(layout: Layout, source: Shape) -> tuple[Shape, IndexMap]:
    """Express a non-empty view by an index map, merging axes of the source where it runs across them."""
    while True:
        start = unravelled(layout.offset, source)
        steps = tuple(
            tuple(map(operator.sub, unravelled(layout.offset + stride * (extent > 1), source), start))
            for extent, stride in zip(layout.shape, layout.strides, strict=True)
        )
        index_map = IndexMap(start, steps)
        reach = index_map.footprint(whole(layout.shape))
        crossed = [a for a in range(1, len(source)) if reach[a].start < 0 or reach[a].stop > source[a]]
        if not crossed:
            return source, index_map
        axis = crossed[-1]
        source = (*source[: axis - 1], prod(source[axis - 1 : axis + 1]), *source[axis + 1 :])


def unravelled(position: int, shape: Shape) -> tuple[int, ...]:
    index = []
    for stride in c_strides(shape):
        count, position = divmod(position, stride)
        index.append(count)
    return tuple(index)
