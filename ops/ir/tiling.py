"""Boxes, and how index spaces are cut into them."""

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

from clarray.ops.ir.dtypes import Shape

Box: TypeAlias = tuple[range, ...]


@lru_cache(maxsize=1024)
def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def extents(box: Box) -> Shape:
    return tuple(map(len, box))


def volume(box: Box) -> int:
    return prod(map(len, box))


def overlap(a: Box, b: Box) -> Box:
    return tuple(range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def slices(box: Box, within: Box | None = None) -> Any:
    """`box` as an index into an array that holds `within` (by default, everything)."""
    corner = (0,) * len(box) if within is None else tuple(span.start for span in within)
    return (*(slice(span.start - at, span.stop - at) for span, at in zip(box, corner, strict=True)), ...)


def inside(box: Box, local: Box) -> Box:
    """The part of `box` that `local` names, counting from its corner."""
    return tuple(span[part.start : part.stop] for span, part in zip(box, local, strict=True))


@lru_cache(maxsize=1024)
def contiguous_start(box: Box, shape: Shape) -> int | None:
    """Where `box` starts in C order, if it is one stretch of that order."""
    start, has_spread = 0, False
    for span, extent in zip(box, shape, strict=True):
        if has_spread and len(span) != extent:
            return None
        start, has_spread = start * extent + span.start, has_spread or len(span) > 1
    return start


def spans(span: range, size: int) -> list[range]:
    """Cut `span` into runs of `size`; the last may be shorter."""
    return [range(start, min(start + size, span.stop)) for start in range(span.start, span.stop, size)]


def blocks(shape: Shape, block: Shape) -> Iterator[Box]:
    """The boxes of a regular grid over `shape`, in C order."""
    return itertools.product(*(spans(range(n), size) for n, size in zip(shape, block, strict=True)))


def complement(box: Box, shape: Shape) -> Iterator[Box]:
    """Disjoint boxes that cover all of `shape` but `box`."""
    everything = whole(shape)
    for axis, span in enumerate(box):
        for side in (range(span.start), range(span.stop, shape[axis])):
            if side:
                yield (*box[:axis], side, *everything[axis + 1 :])


def flat_boxes(shape: Shape, span: range) -> Iterator[Box]:
    """Boxes that cover the C-order positions `span`, in order, each of them contiguous."""
    if not shape:
        yield ()
        return
    row = prod(shape[1:])
    position = span.start
    while position < span.stop:
        index, rest = divmod(position, row)
        rows = (span.stop - position) // row
        if rest == 0 and rows:
            yield (range(index, index + rows), *whole(shape[1:]))
            position += rows * row
        else:
            stop = min(row, rest + span.stop - position)
            for tail in flat_boxes(shape[1:], range(rest, stop)):
                yield (range(index, index + 1), *tail)
            position += stop - rest


def slab_shape(shape: Shape, limit: int) -> Shape:
    """The largest block of at most `limit` elements that is contiguous in C order."""
    block = []
    for extent in reversed(shape):
        block.append(max(1, min(extent, limit)))
        limit //= max(extent, 1)
    return tuple(reversed(block))


def _halved(extent: int) -> int:
    # Powers of two make the grids of different arrays nest.
    return 1 << ((extent - 1).bit_length() - 1)


def block_shape(shape: Shape, excess: Callable[[Shape], float]) -> Shape:
    """Halve axes of `shape` until `excess(block) <= 1`, or one element is left.

    Leading axes of a stack go first, which keeps its matrices whole; matrices tend to squares.
    An axis whose halving hardly lowers the excess is passed over.
    """
    block = shape
    while (current := excess(block)) > 1 and prod(block) > 1:
        axes = [axis for axis, extent in enumerate(block) if extent > 1]
        axes.sort(key=lambda axis: (axis >= len(block) - 2, -block[axis]))
        trials = [(*block[:axis], _halved(block[axis]), *block[axis + 1 :]) for axis in axes]
        helpful = (t for t in trials if current / excess(t) >= (prod(block) / prod(t)) ** 0.25)
        block = next(helpful, ()) or min(trials, key=excess)
    return block


def tile_shape(shape: Shape, limit: int) -> Shape:
    """The tiles of an array of which `limit` elements fit in one."""
    return block_shape(shape, lambda block: prod(block) / limit)


def grown(block: Shape, shape: Shape, limit: int) -> Shape:
    """A multiple of `block` with up to `limit` elements, grown along the last axes first."""
    tile = list(block)
    for axis in reversed(range(len(shape))):
        while tile[axis] < shape[axis]:
            larger = min(2 * tile[axis], shape[axis])
            if prod(tile) // tile[axis] * larger > limit:
                return tuple(tile)
            tile[axis] = larger
    return tuple(tile)
