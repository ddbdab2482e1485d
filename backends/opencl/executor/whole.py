"""A fused kernel whose operands all fit, run in place where that is safe."""

import sys
from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any

from clarray.backends.opencl.executor.script import Scalars, Script
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS, Limits
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.tile import Tile
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir.dtypes import Shape
from clarray.ops.schedule.steps import Kernel, Output

# Below this, a new buffer from the pool costs less than the checks for an overwrite.
_WORTH_OVERWRITING = 1 << 16
_MOST_PER_MULTIPLY_ADD = 8  # operations, as the watchdog counts them


def _tile_references(tiles: dict[Any, Any]) -> int:
    return sys.getrefcount(next(iter(tiles.values())))


_UNSHARED = _tile_references({(): object()})


def is_sole_owner(storage: TiledStorage) -> bool:
    return storage.is_whole and _tile_references(storage.tiles) <= _UNSHARED and storage.only_tile.loan is None


def donors_of(kernel: Kernel, is_unshared: Callable[[int], bool]) -> tuple[int | None, ...]:
    """For each result, the slot whose buffer it takes over."""
    return tuple([each.reuses if _takes_over(kernel, each, is_unshared) else None for each in kernel.outputs])


def _takes_over(kernel: Kernel, output: Output, is_unshared: Callable[[int], bool]) -> bool:
    if output.reuses is None or not is_unshared(output.reuses):
        return False
    if kernel.write is None:
        return prod(output.shape) >= _WORTH_OVERWRITING
    # A write that overlaps its own reads goes through a copy: of its region, or of the rest if that is less.
    return not kernel.write.overlaps or 2 * prod(kernel.shape) <= prod(output.shape)


def fits(kernel: Kernel, limits: Limits) -> bool:
    inputs = {each.slot: (each.source_shape, each.dtype) for each in kernel.accesses if each.slot is not None}
    values = [*inputs.values(), *((output.shape, output.dtype) for output in kernel.outputs)]
    return (
        prod(kernel.shape) <= MOST_ELEMENTS
        and all(limits.is_whole(prod(shape), dtype) for shape, dtype in values)
        and sum(prod(shape) * dtype.itemsize for shape, dtype in values) <= limits.working_set
    )


@lru_cache(maxsize=4096)
def script_for(device: Device, kernel: Kernel, limits: Limits, donors: tuple[int | None, ...]) -> Script | None:
    if not fits(kernel, limits):
        return None
    operations = watchdog.operations_of(kernel.formula, kernel.shape)
    if kernel.product:
        operations += _MOST_PER_MULTIPLY_ADD * prod(kernel.shape) * kernel.product[0].shape[-1]
    if not donors or watchdog.is_too_long(device.traits, operations):  # a fault could come between its launches
        donors = (None,) * len(kernel.outputs)
    return Script(device, kernel, donors)


def try_whole(device: Device, kernel: Kernel, slots: list[Any], scalars: Scalars) -> bool:
    """Run the kernel and fill its results' slots, unless it must run in blocks. A failure leaves every value intact."""
    memory = device.memory
    donors = donors_of(kernel, lambda slot: is_sole_owner(slots[slot])) if kernel.may_overwrite else ()
    script = script_for(device, kernel, memory.limits, donors)
    if script is None:
        return False
    tiles: list[Tile] = []
    for slot in kernel.reads:
        storage = slots[slot]
        if storage.tile_shape != storage.shape:
            return False
        tiles += storage.tiles.values()
    blocks = memory.resident(tiles) or _loaded(device, tiles, [slots[slot].shape for slot in kernel.reads])
    blocks += map(memory.allocate, script.sizes)
    for place, shape in script.overwritten:
        memory.for_writing(tiles[place], shape)
    for launch in script.launches:
        launch(blocks, scalars)
    for (slot, shape, dtype, _), place, size in script.results:
        tile = memory.tile_in(blocks[place], size, dtype) if size else tiles[place]
        slots[slot] = TiledStorage.of_tile(device, tile, shape)
    return True


def _loaded(device: Device, tiles: list[Tile], shapes: list[Shape]) -> list[Block]:
    pinned = [tile.block for tile in tiles]  # or loading one could evict another
    blocks = list(map(device.memory.for_reading, tiles, shapes))
    del pinned
    return blocks
