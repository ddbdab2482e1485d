"""Affine maps from one array's indices to another's: slices, transposes, broadcasts, diagonals."""

from functools import lru_cache
from operator import mul
from typing import NamedTuple

from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.tiling import Box, extents

Steps = tuple[tuple[int, ...], ...]


class IndexMap(NamedTuple):
    """Index `i` reads the source at `start + sum(i[axis] * steps[axis])`.

    An axis of extent 1 has a step of zeros, so that maps with one meaning compare equal.
    """

    start: tuple[int, ...]
    steps: Steps

    def _moved(self, index: tuple[int, ...], origin: tuple[int, ...]) -> tuple[int, ...]:
        position = list(origin)
        for axis, source_axis, distance in moves(self.steps):
            position[source_axis] += index[axis] * distance
        return tuple(position)

    def then(self, inner: "IndexMap") -> "IndexMap":
        """Follow this map, then `inner` from there."""
        steps = _composed(self.steps, inner.steps, len(inner.start))
        return tuple.__new__(IndexMap, (inner._moved(self.start, inner.start), steps))

    def strided(self, source_strides: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
        """The offset and strides that walk a source laid out with `source_strides`."""
        return sum(map(mul, self.start, source_strides)), _strides(self.steps, source_strides)

    def bounds(self, shape: Shape) -> tuple[list[int], list[int]]:
        """The lowest and highest index along each of the source's axes that a view of this shape reads."""
        low, high = list(self.start), list(self.start)
        for axis, source_axis, distance in moves(self.steps):
            (high if distance > 0 else low)[source_axis] += distance * (shape[axis] - 1)
        return low, high

    def footprint(self, box: Box) -> Box:
        """The smallest box of the source that holds everything `box` reads."""
        corner = self._moved(tuple(span.start for span in box), self.start)
        low, high = IndexMap(corner, self.steps).bounds(extents(box))
        return tuple(range(first, last + 1) for first, last in zip(low, high, strict=True))

    def between(self, box: Box, source_box: Box) -> "IndexMap":
        """The same map, with indices on both sides counted from the corners of these boxes."""
        corner = self._moved(tuple(span.start for span in box), self.start)
        return IndexMap(tuple(at - span.start for at, span in zip(corner, source_box, strict=True)), self.steps)


@lru_cache(maxsize=4096)
def moves(steps: Steps) -> tuple[tuple[int, int, int], ...]:
    """The entries that are not zero, each after its axis of the view and of the source."""
    return tuple((axis, k, distance) for axis, step in enumerate(steps) for k, distance in enumerate(step) if distance)


@lru_cache(maxsize=4096)
def _strides(steps: Steps, source_strides: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([sum(map(mul, step, source_strides)) for step in steps])


@lru_cache(maxsize=4096)
def _composed(outer: Steps, inner: Steps, rank: int) -> Steps:
    linear = IndexMap((0,) * rank, inner)
    return tuple(linear._moved(step, linear.start) for step in outer)


def broadcasting(source: Shape, shape: Shape) -> IndexMap:
    """Read `source` as if it had `shape`, by NumPy's broadcasting rule."""
    return picking(source, (None,) * (len(shape) - len(source)) + tuple(range(len(source))))


def identity(shape: Shape) -> IndexMap:
    return picking(shape, tuple(range(len(shape)))) if 1 in shape else unit_steps(len(shape))


@lru_cache(maxsize=64)
def unit_steps(rank: int) -> IndexMap:
    """The identity, with a step along every axis, also one of extent 1."""
    return _picking(rank, tuple(range(rank)))


def at_rest_where_single(steps: Steps, shape: Shape) -> Steps:
    """The steps of a view of this shape, with zeros along each axis of extent 1."""
    for axis, extent in enumerate(shape):
        if extent == 1 and any(steps[axis]):
            steps = (*steps[:axis], (0,) * len(steps[axis]), *steps[axis + 1 :])
    return steps


def picking(source: Shape, axes: tuple[int | None, ...]) -> IndexMap:
    """Walk the source's axis `axes[k]` along axis `k`; None stands still."""
    if 1 in source:
        axes = tuple([None if axis is None or source[axis] == 1 else axis for axis in axes])
    return _picking(len(source), axes)


@lru_cache(maxsize=4096)
def _picking(rank: int, axes: tuple[int | None, ...]) -> IndexMap:
    return IndexMap((0,) * rank, tuple(tuple(int(axis == picked) for axis in range(rank)) for picked in axes))


@lru_cache(maxsize=4096)
def c_strides(shape: Shape) -> tuple[int, ...]:
    """Strides in elements of a C-ordered array."""
    strides, stride = [], 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent or 1
    return tuple(reversed(strides))
