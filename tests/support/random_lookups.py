"""Random statements with rolls, pads and gathers, among views, writes and reductions. Integers keep them exact."""

import random

import numpy as np
from random_steps import random_slice, window

import clarray as ca

SHAPES = [(36, 36), (36, 36), (12, 3, 36), (1296,), (36, 1), (40, 30)]


def value(rng, xp, arrays, shape, depth):
    """Some expression of this shape."""

    def inner(own=shape):
        return value(rng, xp, arrays, own, depth - 1)

    def with_axis(*extents):
        return (*shape[:axis], *extents, *shape[axis + 1 :])

    def indices(own, extent):
        if rng.random() < 0.3:
            return np.random.default_rng(rng.randrange(99)).integers(-extent, extent, own, rng.choice(["i4", "i8"]))
        return inner(own) % (2 * extent) - extent

    def rolled():
        axes = rng.sample(range(len(shape)), rng.randint(1, len(shape)))
        return xp.roll(inner(), [rng.choice([1, -1, 2, rng.randint(-50, 50)]) for _ in axes], axes)

    def part_of_roll():
        wider = with_axis(shape[axis] + rng.choice([0, 3, 2 * shape[axis]]))
        key = tuple(random_slice(rng, *each) for each in zip(wider, shape, strict=True))
        return xp.roll(inner(wider), rng.randint(-9, 9), axis)[key]

    def part_of_pad():
        widths = [(rng.randint(0, 3), rng.randint(0, 3)) for _ in shape]
        padded = xp.pad(inner(), widths, rng.choice(["constant", "edge", "reflect", "symmetric", "wrap"]))
        return padded[tuple(random_slice(rng, *each) for each in zip(padded.shape, shape, strict=True))]

    if depth <= 0 or not shape:
        return xp.broadcast_to(window(rng, rng.choice(arrays), shape), shape)
    axis, n = rng.randrange(len(shape)), rng.choice([1, 7, 30])
    forms = [
        rolled,
        rolled,
        part_of_roll,
        part_of_pad,
        part_of_pad,
        lambda: inner() + 3 * inner(),
        lambda: (lambda t: xp.roll(t, 1, axis) - t + xp.roll(t, -1, -1))(inner()),
        lambda: inner(shape[::-1]).T,
        lambda: inner(with_axis(1)) + inner(),
        lambda: inner(with_axis(n))[(slice(None),) * axis + (indices(shape[axis : axis + 1], n),)],
        lambda: inner((n,))[indices(shape, n)],
        lambda: inner((n, 5))[indices(shape, n), indices(shape[-1:], 5)],
        lambda: inner((shape[-1], n))[xp.arange(shape[-1]), indices(shape, n)],
        lambda: xp.take_along_axis(inner(with_axis(n)), xp.asarray(indices(shape, n)), axis),
        lambda: (lambda t: t - t.max(axis, keepdims=True) + inner())(inner()),
        lambda: xp.roll(inner(with_axis(4)), 1, axis)[(slice(None),) * axis + (slice(1, 2),)] + inner(),
    ]
    if len(shape) < 3:
        forms += [lambda: inner((*shape[:axis], 5, *shape[axis:])).sum(axis)] * 2
    if len(shape) == 1 and shape[0] < 50:
        forms += [
            lambda: inner(shape * 2).diagonal(),
            lambda: xp.lib.stride_tricks.sliding_window_view(inner((shape[0] + 5,)), 6).sum(1),
        ]
    return rng.choice(forms)()


def write_slabs(rng, xp, arrays, x):
    """Writes to some slabs of `x`, mostly of one kind, which read that slab or others."""
    slabs, old = xp.moveaxis(x, rng.randrange(x.ndim), 0), x.copy()
    forms = [
        lambda slab, other: slab * 3 + 1,
        lambda slab, other: slab - other,
        lambda slab, other: xp.roll(slab, 1, 0),
        lambda slab, other: other[::-1].copy(),
        lambda slab, other: 7,
        lambda slab, other: slab + value(rng, xp, [old, *arrays], slab.shape, 1),
    ]
    if x.ndim > 1:
        form, places = rng.choice(forms), rng.sample(range(len(slabs)), min(len(slabs), 3))
        for k in places + places[: rng.randint(0, 1)]:
            slabs[k] = (form if rng.random() < 0.8 else rng.choice(forms))(slabs[k], slabs[rng.choice(places)])


def program(xp, seed, statements):
    """All arrays at its end."""
    rng = random.Random(seed)
    arrays = [xp.asarray(np.random.default_rng(seed).integers(-99, 99, shape)) for shape in SHAPES]
    for _ in range(statements):
        x = rng.choice(arrays)
        part = x[(*(random_slice(rng, n, rng.randint((n + 1) // 2, n)) for n in x.shape), ...)]
        action = rng.choice(
            ["keep", "keep", "write", "update", "stream", "slabs", "slabs", "scatter", "total", "drop", "read"]
        )
        if action == "keep":
            arrays.append(value(rng, xp, arrays, x.shape, rng.randint(1, 3)).copy("C"))
        elif action == "write":
            part[...] = value(rng, xp, arrays, part.shape, 2).copy()
        elif action == "update":
            for _ in range(rng.randint(1, 3)):
                part += value(rng, xp, [rng.choice([x, part, *arrays])], part.shape, rng.randint(0, 2)).copy()
        elif action == "stream":
            part[...] = xp.roll(part, rng.randint(-2, 2), rng.randrange(x.ndim))
        elif action == "slabs":
            write_slabs(rng, xp, arrays, x)
        elif action == "scatter":
            rows = value(rng, xp, arrays, (7,), 1) % len(part)
            part[rows] = value(rng, xp, arrays, (7, *part.shape[1:]), 1).copy()
        elif action == "total":
            x[(0,) * x.ndim] = value(rng, xp, arrays, x.shape, 2).sum()
        elif action == "drop" and len(arrays) > 3:
            del arrays[rng.randrange(len(arrays))]
        elif action == "read" and xp is ca:
            ca.evaluate(x)
    return arrays
