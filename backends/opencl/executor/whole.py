"""A fused kernel whose operands all fit, run in place where that is safe."""

from collections.abc import Mapping
from math import prod
from typing import Any

from clarray.backends.opencl.executor.executable import TOO_LARGE, lowering
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.tile import Tile
from clarray.backends.opencl.tiled.storage import Cell, TiledStorage
from clarray.ops.ir import references
from clarray.ops.ir.dtypes import Shape
from clarray.ops.schedule.steps import Kernel, Numbers


def owns_alone(storage: TiledStorage, cell: Cell) -> bool:
    """Whether no other value has this tile."""
    return references.is_only_in(storage.tiles, cell) and storage.tiles[cell].loan is None


def is_sole_owner(storage: TiledStorage) -> bool:
    return storage.tile_shape == storage.shape and owns_alone(storage, (0,) * len(storage.shape))


def try_whole(device: Device, kernel: Kernel, numbers: Numbers, slots: list[Any], scalars: Mapping[int, Any]) -> bool:
    """Run the kernel, bound to these numbers, and fill its results' slots, unless it must run in blocks.

    A failure leaves every value intact.
    """
    memory = device.memory
    offered = tuple([each.reuses is not None and is_sole_owner(slots[each.reuses]) for each in kernel.outputs])
    executable = lowering(device, kernel.form, memory.limits, offered)(numbers)
    if executable is TOO_LARGE:
        return False
    tiles: list[Tile] = []
    for slot in kernel.reads:
        storage = slots[slot]
        if storage.tile_shape != storage.shape:
            return False
        tiles += storage.tiles.values()
    blocks = memory.resident(tiles) or _loaded(device, tiles, [slots[slot].shape for slot in kernel.reads])
    blocks += map(memory.allocate, executable.sizes)
    results = tuple(zip(kernel.outputs, numbers[0], executable.wiring.results, strict=True))
    for _, shape, place in results:
        if place < len(tiles):
            memory.for_writing(tiles[place], shape)
    given = [scalars[index] for index in kernel.scalars]
    for launch in executable.launches:
        launch.run(device, blocks, given)
    for (slot, _, dtype, _), shape, place in results:
        is_new = place >= len(tiles)
        tile = memory.tile_in(blocks[place], prod(shape) * dtype.itemsize, dtype) if is_new else tiles[place]
        slots[slot] = TiledStorage.of_tile(device, tile, shape)
    return True


def _loaded(device: Device, tiles: list[Tile], shapes: list[Shape]) -> list[Block]:
    pinned = [tile.block for tile in tiles]  # or loading one could evict another
    blocks = list(map(device.memory.for_reading, tiles, shapes))
    del pinned
    return blocks
