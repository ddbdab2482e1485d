"""A roll as the source of a kernel that runs in blocks."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

from clarray.backends.opencl.kernels.elementwise.maps import copy
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap, moves, unit_steps
from clarray.ops.ir.tiling import Box


class Rolled(NamedTuple):
    """It serves as an `Operand` does. Between the places where it wraps it is one."""

    table: Operand
    indices: tuple[IndexMap, ...]  # the positions along the table's last axes. Each moves along one axis at most
    shape: Shape

    @property
    def storage(self) -> TiledStorage:
        return self.table.storage

    @property
    def dtype(self) -> DType:
        return self.table.dtype

    @property
    def reads_boxes(self) -> bool:
        return self._around(tiling.whole(self.shape)).reads_boxes

    @property
    def tile_shape(self) -> Shape:
        return self._around(tiling.whole(self.shape)).tile_shape

    def footprint(self, block: Shape) -> int:
        return self._around(tiling.whole(block)).footprint(block)

    def prefetch(self, box: Box) -> None:
        for part in self._parts(box):
            self._around(part).prefetch(part)

    def read(self, box: Box, detach: bool = False) -> Strided:
        if len(list(self._parts(box))) == 1:
            return self._around(box).read(box, detach)
        steps = self._around(box).index_map.steps
        distinct = tuple(span if any(step) else span[:1] for span, step in zip(box, steps, strict=True))
        joined = self.storage.device.empty(tiling.extents(distinct), self.dtype)
        for part in self._parts(distinct):
            copy(self.storage.device, joined.part(part, distinct), self._around(part).read(part))
        return joined.broadcast(tiling.extents(box))

    def _parts(self, box: Box) -> Iterator[Box]:
        cuts = [{span.start, span.stop} for span in box]
        for (first,), steps in self.indices:
            for axis, _, step in moves(steps):
                if (wrap := -(first // step) if step > 0 else first // -step + 1) in box[axis]:
                    cuts[axis].add(wrap)
        return product(*([range(*ends) for ends in pairwise(sorted(own))] for own in cuts))

    def _around(self, part: Box) -> Operand:
        """The operand that has the roll's values in this part, and may have none elsewhere."""
        start, steps = unit_steps(rank := len(self.shape))
        for index, extent in zip(self.indices, self.table.shape[rank:], strict=True):
            (at_corner,) = index.between(part, (range(0),)).start
            start += (index.start[0] + extent * (at_corner < 0),)
            steps = tuple(own + step for own, step in zip(steps, index.steps, strict=True))
        return Operand(self.storage, IndexMap(start, steps).then(self.table.index_map), self.shape)
