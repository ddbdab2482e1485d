"""Affine maps from one array's indices to another's: slices, transposes, broadcasts, diagonals."""

from functools import lru_cache
from typing import NamedTuple

from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.tiling import Box


class IndexMap(NamedTuple):
    """Index `i` reads the source at `start + sum(i[axis] * steps[axis])`.

    An axis of extent 1 has a step of zeros, so that maps with one meaning compare equal.
    """

    start: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]

    def _moved(self, index: tuple[int, ...], origin: tuple[int, ...]) -> tuple[int, ...]:
        position = list(origin)
        for count, step in zip(index, self.steps, strict=True):
            if count:
                for axis, distance in enumerate(step):
                    position[axis] += count * distance
        return tuple(position)

    def then(self, inner: "IndexMap") -> "IndexMap":
        """Follow this map, then `inner` from there."""
        return _composed(self, inner)

    def strided(self, source_strides: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
        """The offset and strides that walk a source laid out with `source_strides`."""
        return _strided(self, source_strides)

    def footprint(self, box: Box) -> Box:
        """The smallest box of the source that holds everything `box` reads."""
        low = list(self._moved(tuple(span.start for span in box), self.start))
        high = list(low)
        for span, step in zip(box, self.steps, strict=True):
            for axis, distance in enumerate(step):
                (high if distance > 0 else low)[axis] += distance * (len(span) - 1)
        return tuple(range(first, last + 1) for first, last in zip(low, high, strict=True))

    def between(self, box: Box, source_box: Box) -> "IndexMap":
        """The same map, with indices on both sides counted from the corners of these boxes."""
        corner = self._moved(tuple(span.start for span in box), self.start)
        return IndexMap(tuple(at - span.start for at, span in zip(corner, source_box, strict=True)), self.steps)


@lru_cache(maxsize=4096)
def _strided(index_map: IndexMap, source_strides: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
    offset, *strides = (
        sum(count * stride for count, stride in zip(row, source_strides, strict=True))
        for row in (index_map.start, *index_map.steps)
    )
    return offset, tuple(strides)


@lru_cache(maxsize=4096)
def _composed(outer: IndexMap, inner: IndexMap) -> IndexMap:
    zero = (0,) * len(inner.start)
    return IndexMap(inner._moved(outer.start, inner.start), tuple(inner._moved(step, zero) for step in outer.steps))


@lru_cache(maxsize=4096)
def broadcasting(source: Shape, shape: Shape) -> IndexMap:
    """Read `source` as if it had `shape`, by NumPy's broadcasting rule."""
    extra = len(shape) - len(source)
    return picking(source, tuple(axis - extra if axis >= extra else None for axis in range(len(shape))))


def identity(shape: Shape) -> IndexMap:
    return broadcasting(shape, shape)


@lru_cache(maxsize=4096)
def picking(source: Shape, axes: tuple[int | None, ...]) -> IndexMap:
    """Walk the source's axis `axes[k]` along axis `k`; None stands still."""
    return IndexMap(
        (0,) * len(source),
        tuple(tuple(int(axis == picked and extent != 1) for axis, extent in enumerate(source)) for picked in axes),
    )


@lru_cache(maxsize=4096)
def c_strides(shape: Shape) -> tuple[int, ...]:
    """Strides in elements of a C-ordered array."""
    strides, stride = [], 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent or 1
    return tuple(reversed(strides))
