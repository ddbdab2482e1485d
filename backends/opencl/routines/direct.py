"""The short way for small kernels on resident values, where Python costs more than the device does."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.maps import Prepared, prepare_map
from clarray.backends.opencl.launch.reductions import prepare_reduction
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS, Limits
from clarray.backends.opencl.routines import whole
from clarray.backends.opencl.storage import TiledStorage
from clarray.ops.indexmap import c_strides
from clarray.ops.steps import Kernel


class _Bound(NamedTuple):
    """All of a launch that does not depend on the values."""

    prepared: Prepared
    offsets: tuple[int, ...]
    reads: tuple[int, ...]
    sizes: tuple[int, ...]


@lru_cache(maxsize=2048)
def _bind(device: Device, kernel: Kernel, limits: Limits) -> _Bound | None:
    reads = [load for load in kernel.loads if load.slot is not None]
    sizes = tuple(prod(output.shape) * output.dtype.itemsize for output in kernel.outputs)
    total = sum(sizes) + sum(prod(load.source_shape) * load.dtype.itemsize for load in reads)
    if kernel.product or kernel.write or total > limits.whole or prod(kernel.shape) > MOST_ELEMENTS:
        return None
    if total > MOST_ELEMENTS or any(whole.is_worth_overwriting(output) for output in kernel.outputs):
        return None
    strides = (*(load.layout.strides for load in kernel.loads), *[c_strides(kernel.folded_shape)] * len(sizes))
    if kernel.reduction is None:
        prepared = prepare_map(device, kernel.formula, kernel.shape, strides)
    else:
        combine, most_splits = kernel.reduction.combine, max(1, limits.scratch // sizes[0])
        prepared, splits = prepare_reduction(
            device, kernel.formula, combine, kernel.shape, kernel.folded_shape, strides, most_splits
        )
        if splits > 1:
            return None
    offsets = (*(load.layout.offset for load in kernel.loads), *[0] * len(sizes))
    return _Bound(prepared, offsets, tuple(load.slot for load in reads if load.slot is not None), sizes)


def try_direct(device: Device, kernel: Kernel, slots: list[Any], scalars: Mapping[int, Any] | Sequence[Any]) -> bool:
    """Run the kernel and fill its results' slots, unless it needs the general way."""
    memory = device.memory
    bound = _bind(device, kernel, memory.limits)
    if bound is None:
        return False
    prepared, offsets, reads, sizes = bound
    blocks = []
    for slot in reads:
        storage = slots[slot]
        if storage.tile_shape != storage.shape:
            return False
        (tile,) = storage.tiles.values()
        blocks.append(memory.for_reading(tile, storage.shape))
    results = [memory.allocate(size) for size in sizes]
    values = prepared.arguments.pack_values(offsets, [scalars[index] for index in kernel.scalars])
    device.launch(
        prepared.program, kernel.label, prepared.groups, blocks + results, prepared.geometry, values, *prepared.sizes
    )
    for (slot, shape, dtype, _), block, size in zip(kernel.outputs, results, sizes, strict=True):
        slots[slot] = TiledStorage.of_block(device, block, shape, dtype, size)
    return True
