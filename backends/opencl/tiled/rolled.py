"""A roll or a pad as the source of a kernel that runs in blocks."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

from clarray.backends.opencl.kernels.elementwise.maps import copy, fill
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap, moves, unit_steps
from clarray.ops.ir.tiling import Box


def _beyond(lookup: str, is_before: bool, extent: int) -> tuple[int, int] | None:
    """(a, b) for which an index i beyond this end reads the element a + b * i. None if it gives zero."""
    edge, outwards = (0, -1) if is_before else (extent - 1, 1)
    wrapped = -outwards * extent, 1
    mirrored = {"pad_reflect": (2 * edge, -1), "pad_symmetric": (2 * edge + outwards, -1)}
    return {"roll": wrapped, "pad_wrap": wrapped, "pad_edge": (edge, 0), **mirrored}.get(lookup)


class Rolled(NamedTuple):
    """It serves as an `Operand` does. Between the places where an index passes an end of the table it is one."""

    table: Operand
    indices: tuple[IndexMap, ...]  # the positions along the table's last axes. Each moves along one axis at most
    shape: Shape
    lookup: str

    @property
    def storage(self) -> TiledStorage:
        return self.table.storage

    @property
    def dtype(self) -> DType:
        return self.table.dtype

    @property
    def reads_boxes(self) -> bool:
        return self._inside.reads_boxes

    @property
    def tile_shape(self) -> Shape:
        return self._inside.tile_shape

    def footprint(self, block: Shape) -> int:
        return self._inside.footprint(block)

    def prefetch(self, box: Box) -> None:
        for part in self._parts(box):
            if operand := self._around(part):
                operand.prefetch(part)

    def read(self, box: Box, detach: bool = False) -> Strided:
        if len(list(self._parts(box))) == 1 and (operand := self._around(box)):
            return operand.read(box, detach)
        device, steps = self.storage.device, self._inside.index_map.steps
        moving = [any(step) or any(any(each.steps[axis]) for each in self.indices) for axis, step in enumerate(steps)]
        distinct = tuple(span if moves else span[:1] for span, moves in zip(box, moving, strict=True))
        joined = device.empty(tiling.extents(distinct), self.dtype)
        for part in self._parts(distinct):
            if operand := self._around(part):
                copy(device, joined.part(part, distinct), operand.read(part))
            else:
                fill(device, joined.part(part, distinct), 0)
        return joined.broadcast(tiling.extents(box))

    @property
    def _extents(self) -> Shape:
        return self.table.shape[len(self.shape) :]

    @property
    def _inside(self) -> Operand:
        """The operand that has the values where no index passes an end."""
        return self._through([(0, 1)] * len(self.indices))

    def _parts(self, box: Box) -> Iterator[Box]:
        cuts = [{span.start, span.stop} for span in box]
        for ((start,), steps), extent in zip(self.indices, self._extents, strict=True):
            for (axis, _, step), first in product(moves(steps), (start, start - extent)):
                if (crossing := -(first // step) if step > 0 else first // -step + 1) in box[axis]:
                    cuts[axis].add(crossing)
        return product(*([range(*ends) for ends in pairwise(sorted(own))] for own in cuts))

    def _around(self, part: Box) -> Operand | None:
        """The operand that has the values in this part, and may have none elsewhere. None if they are zeros."""
        rules = []
        for index, extent in zip(self.indices, self._extents, strict=True):
            (at_corner,) = index.between(part, (range(0),)).start
            if not (rule := (0, 1) if 0 <= at_corner < extent else _beyond(self.lookup, at_corner < 0, extent)):
                return None
            rules.append(rule)
        return self._through(rules)

    def _through(self, rules: list[tuple[int, int]]) -> Operand:
        start, steps = unit_steps(len(self.shape))
        for index, (constant, factor) in zip(self.indices, rules, strict=True):
            start += (constant + factor * index.start[0],)
            steps = tuple((*own, factor * step) for own, (step,) in zip(steps, index.steps, strict=True))
        return Operand(self.storage, IndexMap(start, steps).then(self.table.index_map), self.shape)
