"""A product that does not fit.

A block of p x q result tiles stays on the device while the factors pass by once for it. Each factor
is then read about n / (block's edge) times, so the block is as large and as square as memory allows.
"""

import itertools
from collections.abc import Sequence
from math import prod
from typing import Any

from clarray.backends.opencl.kernels.elementwise.maps import run_map
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.blocked import Source
from clarray.backends.opencl.tiled.operand import Operand, Stream
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.backends.support import progress
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.tiling import Box, spans
from clarray.ops.schedule.formula import Formula

_AHEAD = 2  # parts of each factor. They fit in what the working set leaves


def _tile_extents(shape: Shape, k: int, limit: int) -> tuple[Shape, int]:
    """The result's tile and a depth, so that it and both factors' parts are within `limit` elements."""
    tile = tiling.tile_shape(shape, limit)
    edge = 1 << (limit.bit_length() - 1) // 2
    while (depth := limit // (prod(tile[:-2]) * max(tile[-2:]))) < min(k, edge):
        tile = tiling.tile_shape(tile, max(prod(tile) // 2, 1))
    return tile, min(k, 1 << (depth.bit_length() - 1))


def _resident_block(shape: Shape, tile: Shape, tiles: int, reserved: int) -> tuple[int, int]:
    """The (p, q) that moves the fewest bytes, where p x q results and p parts of A share `tiles`."""
    (m, n), (down, across) = shape[-2:], map(ceil_div, shape[-2:], tile[-2:])
    room = tiles - reserved
    choices = [(p, min(across, room // p - 1)) for p in range(1, down + 1) if room // p > 1] or [(1, 1)]
    p, q = min(choices, key=lambda pq: (m * ceil_div(across, pq[1]) + n * ceil_div(down, pq[0]), pq[0] * pq[1]))
    return ceil_div(down, ceil_div(down, p)), ceil_div(across, ceil_div(across, q))


def product_blocks(
    device: Device,
    a: Operand,
    b: Operand,
    body: Formula,
    sources: Sequence[Source],
    scalars: Sequence[Any],
    label: str,
) -> list[TiledStorage]:
    """The results of a formula whose first load is a @ b."""
    limits, dtype = device.memory.limits, a.dtype
    a, b = blocked.boxed(device, a), blocked.boxed(device, b)
    shape, k = (*a.shape[:-1], b.shape[-1]), a.shape[-1]
    tile, depth = _tile_extents(shape, k, limits.tile_elements(dtype))
    blocked.prepare_sources(sources)
    types = [body.terms[result].dtype for result in body.results]
    outputs = [TiledStorage(device, shape, each, tile) for each in types]
    formula_block = blocked.choose_block(device, tile, sources, [(tile, each) for each in types])
    is_plain = len(body.terms) == 1
    tile_bytes = limits.tile_elements(dtype) * dtype.itemsize
    reserved = 2 if is_plain else 2 + ceil_div((2 * len(sources) + len(outputs)) * limits.tile, tile_bytes)
    p, q = _resident_block(shape, tile, limits.working_set // tile_bytes, reserved)
    streams = blocked.is_streaming(device, a.storage, b.storage, *outputs)
    row_spans, column_spans, depths = (
        spans(range(shape[-2]), tile[-2]),
        spans(range(shape[-1]), tile[-1]),
        spans(range(k), depth),
    )
    groups = list(
        itertools.product(
            tiling.blocks(shape[:-2], tile[:-2]),
            [row_spans[first : first + p] for first in range(0, len(row_spans), p)],
            [column_spans[first : first + q] for first in range(0, len(column_spans), q)],
        )
    )
    ticks = progress.tracked(itertools.count(), len(groups) * len(depths), label)

    steps = [(stack, rows, inner, columns) for stack, rows, columns in groups for inner in depths]
    lefts = Stream(device, a, [(*stack, row, inner) for stack, rows, inner, _ in steps for row in rows], _AHEAD)
    rights = Stream(device, b, [(*stack, inner, own) for stack, _, inner, columns in steps for own in columns], _AHEAD)

    def finish(box: Box, product: Strided) -> None:
        for local in tiling.blocks(product.shape, formula_block):
            part = tiling.inside(box, local)
            loads = [product.part(local), *blocked.read_all(sources, part)]
            run_map(device, body, loads, [output.open(part) for output in outputs], scalars, label)

    def compute_group(stack: Box, rows: list[range], columns: list[range]) -> None:
        sums: dict[Box, Strided] = {}
        for inner in depths:
            next(ticks)
            left = {}
            for column in columns:
                _, right = next(rights)
                for row in rows:
                    if row not in left:  # read late, so that the first product need not wait for all
                        _, left[row] = next(lefts)
                    box = (*stack, row, column)
                    if inner.start:
                        gemm.add_product(device, sums[box], left[row], right)
                    else:
                        sums[box] = outputs[0].open(box) if is_plain else device.empty(tiling.extents(box), dtype)
                        gemm.multiply(device, sums[box], left[row], right)
                    if inner.stop < k:
                        continue
                    if not is_plain:
                        finish(box, sums[box])
                    del sums[box]
                    for output in outputs if streams else ():
                        output.write_behind(box)
                del right

    for group in groups:
        compute_group(*group)
    return outputs
