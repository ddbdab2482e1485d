"""Cutting a step into bands of its result, which different devices can compute."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from math import log2, prod

from clarray.ops.ir import tiling
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.tiling import Box
from clarray.ops.library.fft import Fft
from clarray.ops.linalg.halves import HalfProduct
from clarray.ops.schedule.steps import Access, Call, Kernel, Output, Step

_FINEST_CUT = 512  # bands are cut at multiples of about this fraction of the axis
_LARGEST_TABLE = 4  # times the result. Each band may need all of a lookup's table


def free_axes(step: Step) -> list[int]:
    """The axes of the results along which parts can be computed apart."""
    axes = range(len(step.outputs[0].shape))
    if isinstance(step, Call) and _factors(step):
        return list(axes)
    if isinstance(step, Call):
        return [axis for axis in axes if axis != step.op.axis] if isinstance(step.op, Fft) else []
    if isinstance(step, Kernel) and not (step.axes or step.write or _has_large_table(step)):
        return list(axes) if all(output.shape == step.shape for output in step.outputs) else []
    return []


def _factors(step: Step) -> Sequence[Access]:
    """Of the step's product, if it has one."""
    if isinstance(step, Call):
        return step.inputs if isinstance(step.op, HalfProduct) else ()
    return (isinstance(step, Kernel) and step.product) or ()


def _has_large_table(step: Kernel) -> bool:
    tables = (load for load in step.loads if len(load.shape) > len(step.shape))
    boxes = (table.index_map.footprint(tiling.whole(table.shape)) for table in tables)
    return any(tiling.volume(box) > _LARGEST_TABLE * prod(step.shape) for box in boxes)


def flops(step: Step) -> float:
    """Nominal. A map counts as none, since it takes as long as its bytes do."""
    elements = prod(step.outputs[0].shape)
    if factors := _factors(step):
        return 2 * elements * factors[0].shape[-1]
    if isinstance(step, Call):
        return 5 * elements * log2(max(elements // prod(step.outputs[0].shape[a] for a in free_axes(step)), 1))
    return 0


def cut(step: Step, shares: Sequence[float]) -> list[Box]:
    """A band for each share, which may be empty. Leading axes are preferred, since their bands are contiguous."""
    shape = step.outputs[0].shape
    axis = max(free_axes(step), key=lambda axis: min(shape[axis], 16 * len(shares)))
    extent, everything = shape[axis], tiling.whole(shape)
    unit = 1 << (extent // _FINEST_CUT).bit_length()
    inner = [min(round(done / sum(shares) * extent / unit) * unit, extent) for done in accumulate(shares[:-1])]
    return [(*everything[:axis], range(*ends), *everything[axis + 1 :]) for ends in pairwise([0, *inner, extent])]


def _accesses(step: Step, band: Box) -> list[tuple[Access, Box]]:
    """Each operand, with the part of it that the band needs."""
    if isinstance(step, Call) and isinstance(step.op, Fft):
        (lines,), free = step.inputs, free_axes(step)
        return [(lines, tuple(band[axis] if axis in free else range(n) for axis, n in enumerate(lines.shape)))]
    loads = step.loads if isinstance(step, Kernel) else ()
    found = [(load, (*band, *tiling.whole(load.shape[len(band) :]))) for load in loads]
    if factors := _factors(step):
        (a, b), (*stack, rows, columns) = factors, band
        inner = range(a.shape[-1])
        found += [(a, (*stack, rows, inner)), (b, (*stack, inner, columns))]
    return found


def needs(step: Step, band: Box) -> dict[int, Box]:
    """By slot, the box of each stored value that the band reads."""
    boxes: dict[int, Box] = {}
    for access, part in _accesses(step, band):
        if access.slot is not None:
            box = access.index_map.footprint(part)
            pairs = zip(box, boxes.get(access.slot, box), strict=True)
            boxes[access.slot] = tuple(range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs)
    return boxes


def restricted(step: Step, band: Box, held: Mapping[int, Box]) -> Step:
    """The step that computes one band, where each slot has only the box `held` of its value. It overwrites nothing."""
    accesses = []
    for access, part in _accesses(step, band):
        source = tiling.whole(access.source_shape) if access.slot is None else held[access.slot]
        start, moves = access.index_map.between(part, source)
        moves = tuple(move if len(span) > 1 else (0,) * len(move) for move, span in zip(moves, part, strict=True))
        index_map = IndexMap(start, moves)
        accesses.append(Access(access.slot, tiling.extents(source), index_map, tiling.extents(part), access.dtype))
    shape = tiling.extents(band)
    outputs = tuple(Output(output.slot, shape, output.dtype) for output in step.outputs)
    if isinstance(step, Call):
        return Call(step.op, tuple(accesses), outputs)
    assert isinstance(step, Kernel)
    product = (accesses[-2], accesses[-1]) if step.product else None
    return replace(step, shape=shape, loads=tuple(accesses[: len(step.loads)]), outputs=outputs, product=product)
