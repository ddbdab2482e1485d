"""A fused map, write or reduction that does not fit, run block by block.

Intermediates exist only inside each launch. An input is overwritten only by a write that can be repeated, or that is
one launch, so a failure loses nothing.
"""

from collections.abc import Collection, Iterator, Sequence
from math import prod
from typing import Any

from clarray.backends.opencl.kernels.elementwise.maps import run_map
from clarray.backends.opencl.kernels.reduce.reductions import run_reduction
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.memory.strided import Load, Strided
from clarray.backends.opencl.tiled.operand import Counting, Operand, prefetching
from clarray.backends.opencl.tiled.rolled import Rolled
from clarray.backends.opencl.tiled.storage import Cell, TiledStorage
from clarray.backends.support import progress
from clarray.ops.ir import indexmap, tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.tiling import Box
from clarray.ops.schedule import formula
from clarray.ops.schedule.formula import Formula

Source = Operand | Rolled | Counting

_MOST_OPEN_TILES = 5  # of sources, and again of results
_MOST_VISITS = 3  # to a tile on a disk, beyond which it is cheaper to write it anew


def choose_block(
    device: Device, shape: Shape, sources: Sequence[Source], results: Sequence[tuple[Shape, DType]]
) -> Shape:
    """The largest block for which each operand's part is within a tile, and all of them fit together.

    A result has the rank of `shape`, and extent 1 along axes that are reduced.
    """
    limits = device.memory.limits
    stored = _operands(sources)

    def excess(block: Shape) -> float:
        parts = [source.footprint(block) * max(source.dtype.itemsize, 8) for source in stored]
        parts += [prod(map(min, block, extents)) * max(dtype.itemsize, 8) for extents, dtype in results]
        # The other half of the working set is for the tiles that the parts lie in.
        return max(max(parts) / limits.tile, 2 * sum(parts) / limits.working_set, prod(block) / MOST_ELEMENTS)

    # A block within one tile of the largest source is read with no copy.
    largest = max(stored, key=lambda source: source.storage.nbytes, default=None)
    return tiling.block_shape(largest.tile_shape if largest and largest.reads_boxes else shape, excess)


def each_block(shape: Shape, block: Shape, label: str) -> Iterator[Box]:
    return progress.tracked(tiling.blocks(shape, block), prod(map(ceil_div, shape, block)), label)


def prepare_sources(sources: Sequence[Source]) -> None:
    for source in _operands(sources):
        source.storage.split_large_tiles()


def is_streaming(device: Device, *storages: TiledStorage) -> bool:
    return sum(storage.nbytes for storage in set(storages)) > device.memory.limits.device


def _operands(sources: Sequence[Source]) -> list[Operand | Rolled]:
    return [source for source in sources if not isinstance(source, Counting)]


def result_storage(device: Device, shape: Shape, dtype: DType, block: Shape, siblings: int = 1) -> TiledStorage:
    """Storage in which each block lies within one tile. A kernel's results each have a tile open at once."""
    limit = device.memory.limits.tile_elements(dtype) * min(siblings, _MOST_OPEN_TILES) // siblings
    return TiledStorage(device, shape, dtype, tiling.grown(block, shape, limit))


def read_all(sources: Sequence[Source], box: Box) -> list[Load]:
    """A view keeps its whole tile on the device, so beyond a few sources their parts are copied instead."""
    return [
        source.read(box) if isinstance(source, Counting) else source.read(box, detach=index >= _MOST_OPEN_TILES)
        for index, source in enumerate(sources)
    ]


def map_blocks(
    device: Device, shape: Shape, body: Formula, sources: Sequence[Source], scalars: Sequence[Any], label: str
) -> list[TiledStorage]:
    prepare_sources(sources)
    types = [body.terms[result].dtype for result in body.results]
    block = choose_block(device, shape, sources, [(shape, dtype) for dtype in types])
    outputs = [result_storage(device, shape, dtype, block, len(types)) for dtype in types]
    streams = is_streaming(device, *outputs, *(each.storage for each in _operands(sources)))
    for box in prefetching(device, each_block(shape, block, label), *_operands(sources)):
        run_map(device, body, read_all(sources, box), [each.open(box) for each in outputs], scalars, label)
        for output in outputs if streams else ():
            output.write_behind(box)
    return outputs


def dense(device: Device, operand: Operand) -> TiledStorage:
    """A value with the operand's elements."""
    return map_blocks(device, operand.shape, formula.leaf("load", operand.dtype), [operand], (), "copy")[0]


def boxed(device: Device, operand: Operand) -> Operand:
    """The operand in a form from which any block can be read at the cost of its size."""
    operand.storage.split_large_tiles()
    return operand if operand.reads_boxes else Operand.of(dense(device, operand))


def in_lines(device: Device, operand: Operand, lines: int) -> Operand:
    """A `boxed` operand that will be read so many lines of its last axis at a time.

    If those run across the rows of tiles on a disk, each read would touch every page. So the tiles are turned first.
    """
    storage = operand.storage
    is_on_disk = storage.reads_file or storage.nbytes > device.memory.limits.host + device.memory.limits.device
    runs_across = not any(operand.index_map.steps[-1][-1:])
    if is_on_disk and runs_across and prod(operand.tile_shape[:-1]) > _MOST_VISITS * lines:
        return Operand.of(dense(device, operand))
    return operand


def write_blocks(
    device: Device,
    target: Operand,
    body: Formula,
    sources: Sequence[Source],
    scalars: Sequence[Any],
    label: str,
    spare: Collection[Cell],
    may_repeat: bool,
) -> TiledStorage:
    """The target's value after the write. It shares the tiles that were not touched.

    It may overwrite the `spare` ones. A source may then read the target only element for element.
    """
    tiles = target.storage.tiles
    prepare_sources([target, *sources])
    block = choose_block(device, target.shape, [target, *sources], [])
    boxes = each_block(target.shape, block, label)
    if spare and not may_repeat:  # then it must be made whole or not at all
        everything = tiling.whole(target.shape)
        is_split = watchdog.is_too_long(device.traits, watchdog.operations_of(body, target.shape))
        if (
            is_split
            or block != target.shape
            or len([*target.storage.cells(target.index_map.footprint(everything))]) > 1
        ):
            spare = ()
        else:
            boxes = iter([everything])
    output = target.storage.sharing_tiles()
    if target.storage.tiles is tiles:  # or they have just been split
        output.take_over(spare)
    for box in boxes:
        region = target.index_map.footprint(box)
        with output.editing(region) as part:
            result = part.through(target.index_map.between(box, region), tiling.extents(box))
            run_map(device, body, read_all(sources, box), [result], scalars, label)
            del part, result
    return output


def reduce_blocks(
    device: Device,
    shape: Shape,
    body: Formula,
    axes: tuple[int, ...],
    sources: Sequence[Source],
    scalars: Sequence[Any],
    label: str,
) -> TiledStorage:
    """For a formula that ends in its one reduction. The result has extent 1 along the axes."""
    prepare_sources(sources)
    (combine,) = body.reductions.values()
    reduced = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    block = choose_block(device, shape, sources, [(reduced, combine.dtype)])
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    output = result_storage(device, reduced, combine.dtype, tuple(map(min, block, reduced)))

    def reduce(box: Box, total: Strided) -> None:
        is_first = not any(box[axis].start for axis in axes)
        part = total if is_first else device.empty(total.shape, total.dtype)
        loads = read_all(sources, box)
        run_reduction(device, body, tiling.extents(box), loads, part, scalars, label)
        if not is_first:
            run_map(device, formula.single(combine), [total, part], [total], label="reduce partial results")

    order = (*kept, *axes)  # each result is finished before the next begins
    turned = each_block(tuple(shape[a] for a in order), tuple(block[a] for a in order), label)
    boxes = (tuple(each[order.index(axis)] for axis in range(len(shape))) for each in turned)
    for box in prefetching(device, boxes, *_operands(sources)):
        reduce(box, output.open(tuple(range(1) if axis in axes else span for axis, span in enumerate(box))))
    return output


def with_unit_axes(source: TiledStorage, shape: Shape) -> TiledStorage:
    """A fresh value's tiles, under a shape that differs from its own only by axes of one element."""

    def moved(numbers: tuple[int, ...], on_unit_axes: int) -> tuple[int, ...]:
        others = iter([number for number, extent in zip(numbers, source.shape, strict=True) if extent != 1])
        return tuple(on_unit_axes if extent == 1 else next(others) for extent in shape)

    if shape == source.shape:
        return source
    output = TiledStorage(source.device, shape, source.dtype, moved(source.tile_shape, 1), needs_room=False)
    output.tiles.update((moved(cell, 0), tile) for cell, tile in source.tiles.items())
    return output


def reshape_blocks(device: Device, source: TiledStorage, shape: Shape) -> TiledStorage:
    """Each new tile is a stretch of the C order, which a few boxes of the old value make up."""
    source.split_large_tiles()
    slab = tiling.slab_shape(shape, device.memory.limits.tile_elements(source.dtype))
    output, done = TiledStorage(device, shape, source.dtype, slab), 0
    for box in each_block(shape, slab, "reshape"):
        tile, offset = output.open(box), 0
        for piece in tiling.flat_boxes(source.shape, range(done, done + tile.size)):
            extents = tiling.extents(piece)
            source.read_into(Strided(tile.block, tile.dtype, offset, extents, indexmap.c_strides(extents)), piece)
            offset += prod(extents)
        done += offset
    return output
