"""Running a fused kernel whose operands do not fit the device."""

from collections.abc import Mapping, Sequence
from typing import Any

from clarray.backends.opencl.executor.ownership import owns_alone
from clarray.backends.opencl.kernels.gemm.tiled import product_blocks
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Counting, Operand
from clarray.backends.opencl.tiled.storage import Cell, TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.schedule import formula
from clarray.ops.schedule.steps import Access, Kernel, Schedule


def run_kernel(
    device: Device, step: Kernel, schedule: Schedule, slots: Sequence[Any], traced_scalars: Mapping[int, Any]
) -> list[TiledStorage]:
    def operand(access: Access) -> Operand:
        assert access.slot is not None
        return Operand(slots[access.slot], access.index_map, access.shape)

    sources = [Counting(load.index_map) if load.slot is None else operand(load) for load in step.loads]
    body, scalars = step.formula, [traced_scalars[k] for k in step.scalars]
    if step.reduction:
        shape = step.outputs[0].shape
        return [blocked.reduce_blocks(device, step.shape, body, step.reduction, shape, sources, scalars, step.label)]
    if step.product:
        a, b = map(operand, step.product)
        values = product_blocks(device, a, b, body, sources, scalars, step.label)
        if step.write is None:
            return values
        body, sources, scalars = formula.leaf("load", values[0].dtype), [Operand.of(values[0])], []
    if step.write:
        target = operand(step.write.target)
        spare, may_repeat = _spare_tiles(step, target), _may_repeat(step, schedule)
        return [blocked.write_blocks(device, target, body, sources, scalars, step.label, spare, may_repeat)]
    return blocked.map_blocks(device, step.shape, body, sources, scalars, step.label)


def _spare_tiles(step: Kernel, target: Operand) -> list[Cell]:
    """Those that a write touches, and that nothing needs after it."""
    assert step.write is not None
    if step.outputs[0].reuses is None or step.write.overlaps:
        return []
    touched = target.storage.cells(target.index_map.footprint(tiling.whole(target.shape)))
    return [cell for cell, _ in touched if cell in target.storage.tiles and owns_alone(target.storage, cell)]


def _may_repeat(write: Kernel, schedule: Schedule) -> bool:
    """Whether a write that stopped half way gives the same values when it is planned again.

    A value that only a rewrite made is lost with the run, and might then be computed from the half-written target.
    """
    *read, target = (each.slot for each in write.accesses if each.slot is not None)
    return target not in read and schedule.traced_slots.issuperset(read)
