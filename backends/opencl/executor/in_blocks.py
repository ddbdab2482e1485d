"""Running a fused kernel whose operands do not fit the device."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from clarray.backends.opencl.executor.ownership import owns_alone
from clarray.backends.opencl.kernels.gemm.tiled import product_blocks
from clarray.backends.opencl.kernels.indexing.tiled_gather import run_gather
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.blocked import Source
from clarray.backends.opencl.tiled.operand import Counting, Operand
from clarray.backends.opencl.tiled.rolled import Rolled
from clarray.backends.opencl.tiled.storage import Cell, TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.indexmap import IndexMap, identity
from clarray.ops.library.gather import Gather
from clarray.ops.schedule import formula, unfusing
from clarray.ops.schedule.steps import Access, Kernel, Schedule
from clarray.ops.schedule.unfusing import Piece


def run_kernel(
    device: Device, step: Kernel, schedule: Schedule, slots: Sequence[Any], traced_scalars: Mapping[int, Any]
) -> list[TiledStorage]:
    def operand(access: Access) -> Operand:
        assert access.slot is not None
        return Operand(slots[access.slot], access.index_map, access.shape)

    sources: list[Source] = [Counting(load.index_map) if load.slot is None else operand(load) for load in step.loads]
    body, scalars = step.formula, [traced_scalars[k] for k in step.scalars]
    if body.lookups:
        body, sources = _looked_up(device, step, sources, scalars)
        step = replace(step, formula=body)
    if step.axes:
        pieces = unfusing.apart(body)
        is_written_by_map = step.write and not pieces[-1].formula.reductions
        made = dict(zip(body.loads, sources, strict=True))
        _run_pieces(device, step, pieces, len(pieces) - bool(is_written_by_map), made, scalars)
        if step.write is None:
            results = (cast(Operand, made[k]).storage for k in body.results)
            return [blocked.with_unit_axes(*each) for each in zip(results, step.numbers[0][0], strict=True)]
        reads = pieces[-1].reads if is_written_by_map else body.results
        body = pieces[-1].formula if is_written_by_map else formula.leaf("load", step.outputs[0].dtype)
        sources = _over(step.write.targets[0].shape, [made[k] for k in reads])
    if step.product:
        a, b = map(operand, step.product)
        values = product_blocks(device, a, b, body, sources, scalars, step.label)
        if step.write is None:
            return values
        body, sources, scalars = formula.leaf("load", values[0].dtype), [Operand.of(values[0])], []
    if step.write and len(step.write.targets) > 1:
        old = operand(step.write.targets[0]).storage
        return [_written_in_turn(device, step, old, dict(zip(body.loads, sources, strict=True)), scalars)]
    if step.write:
        target = operand(step.write.targets[0])
        spare = [] if step.outputs[0].reuses is None or step.write.overlaps else _spare_tiles(target)
        may_repeat = _may_repeat(step, schedule)
        return [blocked.write_blocks(device, target, body, sources, scalars, step.label, spare, may_repeat)]
    return blocked.map_blocks(device, step.shape, body, sources, scalars, step.label)


def _looked_up(
    device: Device, step: Kernel, sources: list[Source], scalars: list[Any]
) -> tuple[formula.Formula, list[Source]]:
    """The formula with loads for its lookups, and their sources. A gather is stored, since it visits many tiles."""
    body, rank = step.formula, len(step.shape)
    made: dict[int, Any] = dict(zip(body.loads, sources, strict=True))
    moving = {k: list(map(any, load.index_map.steps)) for k, load in zip(body.loads, step.loads, strict=True)}

    def index(term: int) -> Operand:
        """With one element along each axis where it stays the same."""
        behind = [moving[k] for k in body.behind([term], ()) if k in moving]
        shape = tuple(n if any(each[axis] for each in behind) else 1 for axis, n in enumerate(step.shape))
        if isinstance(stored := made.get(term), Operand):
            return stored._replace(shape=shape)
        own, reads, _, _ = unfusing.alone(body, term)
        (values,) = blocked.map_blocks(device, shape, own, _over(shape, [made[k] for k in reads]), scalars, str(own))
        return Operand.of(values)

    for k in body.lookups:
        table, (op, indices, _) = made[k], body.terms[k]
        if op in formula.SHIFTS:
            made[k] = Rolled(table, tuple(made[each].index_map for each in indices), step.shape, str(op))
            continue
        axes = [axis for axis, moves in enumerate(moving[k]) if moves or axis >= rank]
        index_map = IndexMap(table.index_map.start, tuple(table.index_map.steps[axis] for axis in axes))
        table = Operand(table.storage, index_map, tuple(table.shape[axis] for axis in axes))
        walks = tuple(axes.index(axis) if axis in axes else None for axis in range(rank))
        (values,) = run_gather(device, Gather(walks), table, *map(index, indices))
        made[k] = Operand(values, identity(values.shape), step.shape)
    rest = unfusing.after_lookups(body)
    return rest.formula, [made[k] for k in rest.reads]


def _run_pieces(
    device: Device, step: Kernel, pieces: list[Piece], count: int, made: dict[int, Source], scalars: list[Any]
) -> None:
    """Run the first so many. `made` has the terms that are stored, for as long as they are needed."""
    for number, (body, reads, makes, is_map_of_rows) in enumerate(pieces[:count]):
        shape = step.reduced_shape if is_map_of_rows else step.shape
        sources = _over(shape, [made[k] for k in reads])
        if body.reductions:
            values = [blocked.reduce_blocks(device, shape, body, step.axes, sources, scalars, str(body))]
        else:
            values = blocked.map_blocks(device, shape, body, sources, scalars, str(body))
        made.update(zip(makes, map(Operand.of, values), strict=True))
        for k in set(reads).difference(step.formula.results, *(later.reads for later in pieces[number + 1 :])):
            del made[k]


def _over(shape: Shape, sources: list[Source]) -> list[Source]:
    """For an index space of this shape. What is the same all along a row serves for its elements, and for the row."""
    return [each if isinstance(each, Counting) else each._replace(shape=shape) for each in sources]


def _written_in_turn(
    device: Device, step: Kernel, value: TiledStorage, sources: dict[int, Source], scalars: list[Any]
) -> TiledStorage:
    """Several writes. They leave the old value intact, and overwrite only tiles that the earlier ones have made."""
    assert step.write is not None
    for number, (access, k) in enumerate(zip(step.write.targets, step.formula.results, strict=True)):
        target, (body, reads, _, _) = Operand(value, access.index_map, access.shape), unfusing.alone(step.formula, k)
        spare = _spare_tiles(target) if number else []
        value = blocked.write_blocks(
            device, target, body, [sources[k] for k in reads], scalars, step.label, spare, True
        )
    return value


def _spare_tiles(target: Operand) -> list[Cell]:
    """Those that a write touches, and that no other value has."""
    touched = target.storage.cells(target.index_map.footprint(tiling.whole(target.shape)))
    return [cell for cell, _ in touched if cell in target.storage.tiles and owns_alone(target.storage, cell)]


def _may_repeat(write: Kernel, schedule: Schedule) -> bool:
    """Whether a write that stopped half way gives the same values when it is planned again.

    A value that only a rewrite made is lost with the run, and might then be computed from the half-written target.
    """
    *read, target = (each.slot for each in write.accesses if each.slot is not None)
    return target not in read and schedule.traced_slots.issuperset(read)
