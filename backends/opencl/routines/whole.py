"""A fused kernel whose operands all fit: one launch, in place where that is safe."""

import sys
from collections.abc import Sequence
from math import prod
from typing import Any

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.gemm import run_product
from clarray.backends.opencl.launch.maps import copy, run_map
from clarray.backends.opencl.launch.reductions import run_reduction
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Load, Positions, Strided
from clarray.backends.opencl.storage import TiledStorage
from clarray.ops import tiling
from clarray.ops.indexmap import c_strides
from clarray.ops.steps import Access, Kernel, Output

# Below this, a new buffer from the pool costs less than the checks for an overwrite.
_WORTH_OVERWRITING = 1 << 16
_WORTH_SEVERAL_COPIES = 1 << 20


def _tile_references(tiles: dict[Any, Any]) -> int:
    return sys.getrefcount(next(iter(tiles.values())))


_UNSHARED = _tile_references({(): object()})


def is_worth_overwriting(output: Output) -> bool:
    return output.reuses is not None and prod(output.shape) >= _WORTH_OVERWRITING


def is_sole_owner(storage: TiledStorage) -> bool:
    return storage.is_whole and _tile_references(storage.tiles) <= _UNSHARED


def _takes_over(kernel: Kernel, output: Output, slots: Sequence[TiledStorage]) -> bool:
    if output.reuses is None or _tile_references(slots[output.reuses].tiles) > _UNSHARED:
        return False
    if kernel.write is None:
        return is_worth_overwriting(output)
    # A write that overlaps its own reads goes through a copy: of its region, or of the rest if that is less.
    return not kernel.write.overlaps or 2 * prod(kernel.shape) <= prod(output.shape)


def overwritten(kernel: Kernel, slots: Sequence[TiledStorage]) -> list[int | None]:
    """For each result, the slot whose buffer it takes over."""
    return [output.reuses if _takes_over(kernel, output, slots) else None for output in kernel.outputs]


def run_whole(
    device: Device,
    kernel: Kernel,
    slots: Sequence[TiledStorage],
    scalars: Sequence[Any],
    donors: Sequence[int | None],
) -> list[TiledStorage]:
    """Only the last launch overwrites a donor, so a failure before it leaves every value intact."""
    memory = device.memory
    tiles = {slot: slots[slot].only_tile for slot in kernel.reads}
    blocks = {slot: tile.block for slot, tile in tiles.items() if tile.block}  # pinned before any other loads
    for slot, tile in tiles.items():
        blocks[slot] = memory.for_reading(tile, slots[slot].shape)
    results = [
        device.empty(shape, dtype)
        if donor is None
        else Strided(memory.for_writing(tiles[donor], shape), dtype, 0, shape, c_strides(shape))
        for (_, shape, dtype, _), donor in zip(kernel.outputs, donors, strict=True)
    ]
    values = [
        TiledStorage.adopt(device, result) if donor is None else slots[donor].sharing_tiles()
        for result, donor in zip(results, donors, strict=True)
    ]
    if kernel.write is None:
        _launch(device, kernel, blocks, results, scalars)
        return values
    target = kernel.write.target
    region = results[0].laid_out(target.layout)
    if donors[0] is None:
        assert target.slot is not None
        _copy_surroundings(device, results[0], results[0]._replace(block=blocks[target.slot]), target)
    elif kernel.write.overlaps:
        staged = device.empty(region.shape, region.dtype)
        _launch(device, kernel, blocks, [staged], scalars)
        copy(device, region, staged)
        return values
    _launch(device, kernel, blocks, [region], scalars)
    return values


def _stored(access: Access, blocks: dict[int, Block]) -> Strided:
    assert access.slot is not None
    return Strided(blocks[access.slot], access.dtype, *access.layout)


def _launch(
    device: Device, kernel: Kernel, blocks: dict[int, Block], results: list[Strided], scalars: Sequence[Any]
) -> None:
    loads: list[Load] = [Positions(*a.layout) if a.slot is None else _stored(a, blocks) for a in kernel.loads]
    if kernel.product:
        a, b = (_stored(factor, blocks) for factor in kernel.product)
        run_product(device, a, b, kernel.formula, loads, results, scalars, kernel.label)
    elif kernel.reduction:
        result = results[0]._replace(shape=kernel.folded_shape, strides=c_strides(kernel.folded_shape))
        combine = kernel.reduction.combine
        run_reduction(device, kernel.formula, combine, kernel.shape, loads, result, scalars, kernel.label)
    else:
        run_map(device, kernel.formula, loads, results, scalars, kernel.label)


def _copy_surroundings(device: Device, new: Strided, old: Strided, target: Access) -> None:
    box = target.index_map.footprint(tiling.whole(target.shape))
    if tiling.volume(box) != prod(target.shape) or tiling.volume(box) < _WORTH_SEVERAL_COPIES:
        copy(device, new, old)
        return
    for side in tiling.complement(box, new.shape):
        copy(device, new.part(side), old.part(side))
