"""A stored value as an operation sees it: through an index map."""

from collections import deque
from collections.abc import Iterable, Iterator
from math import prod
from typing import NamedTuple, Protocol

from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.strided import Load, Positions, Strided
from clarray.backends.opencl.memory.transfers import LARGE_BYTES
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import indexmap, tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.tiling import Box

_TILES_AHEAD = 4


class Operand(NamedTuple):
    storage: TiledStorage
    index_map: IndexMap
    shape: Shape

    @classmethod
    def of(cls, storage: TiledStorage) -> "Operand":
        return cls(storage, indexmap.identity(storage.shape), storage.shape)

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def nbytes(self) -> int:
        """The size of a dense copy."""
        return prod(self.shape) * self.dtype.itemsize

    def read(self, box: Box | None = None, detach: bool = False) -> Strided:
        """This part, or everything, on the device, to be read. Unless `detach`, it may pin a whole tile."""
        if box is None:
            if not detach and (stored := self.storage.if_resident()):
                is_all = self.shape == stored.shape and self.index_map == indexmap.unit_steps(len(self.shape))
                return stored if is_all else stored.through(self.index_map, self.shape)
            box = tiling.whole(self.shape)
        source = self.index_map.footprint(box)
        part = self.storage.copy_of(source) if detach else self.storage.read(source)
        return part.through(self.index_map.between(box, source), tiling.extents(box))

    def read_in_passing(self, box: Box) -> Strided:
        """A copy of this part, for which no tile stays on the device."""
        source = self.index_map.footprint(box)
        part = self.storage.copy_of(source, is_passing=True)
        return part.through(self.index_map.between(box, source), tiling.extents(box))

    def prefetch(self, box: Box) -> None:
        self.storage.prefetch(self.index_map.footprint(box))

    def footprint(self, block: Shape) -> int:
        """How many stored elements reading a block of this shape brings to the device."""
        return tiling.volume(self.index_map.footprint(tiling.whole(block)))

    @property
    def reads_boxes(self) -> bool:
        """Whether each box of the operand is a box of the storage, as for a transpose or a plain slice."""
        moves = [step for step in self.index_map.steps if any(step)]
        axes = {tuple(map(abs, step)) for step in moves}
        return len(axes) == len(moves) and all(sum(axis) == 1 for axis in axes)

    @property
    def tile_shape(self) -> Shape:
        """The extents of a tile along the operand's own axes."""
        return tuple(
            min([extent, *(size for size, move in zip(self.storage.tile_shape, step, strict=True) if move)])
            for extent, step in zip(self.shape, self.index_map.steps, strict=True)
        )


class Counting(NamedTuple):
    """The counting numbers, through an index map."""

    index_map: IndexMap

    def read(self, box: Box) -> Load:
        offset, strides = self.index_map.between(box, (range(0),)).strided((1,))
        return Positions(offset, tiling.extents(box), strides)


def _loads_ahead(device: Device) -> bool:
    return not device.traits.is_cpu and device.memory.limits.tile >= LARGE_BYTES


class Stream(Iterator[tuple[Box, Strided]]):
    """Boxes of an operand, each with its values on the device. The next few are on their way from the start.

    Drop each part before asking for the next, which then takes its buffer.
    """

    def __init__(self, device: Device, operand: Operand, boxes: Iterable[Box], ahead: int = _TILES_AHEAD) -> None:
        self.boxes = deque(boxes)  # those that are still to come
        self._operand, self._loads = operand, _loads_ahead(device)
        self._at_once = ahead + 1 if self._loads or operand.storage.reads_file else 0
        self._started: deque[TiledStorage | None] = deque()
        self._start()

    def _start(self) -> None:
        storage, index_map, _ = self._operand
        for index in range(len(self._started), min(self._at_once, len(self.boxes))):
            box = index_map.footprint(self.boxes[index])
            if not self._loads:
                storage.prefetch(box)
            self._started.append(storage.start_reading(box) if self._loads else None)

    def __next__(self) -> tuple[Box, Strided]:
        if not self.boxes:
            raise StopIteration
        self._start()
        box, index_map = self.boxes.popleft(), self._operand.index_map
        if (part := self._started.popleft() if self._started else None) is None:
            return box, self._operand.read(box)
        return box, Operand(part, index_map.between(box, index_map.footprint(box)), tiling.extents(box)).read()


class Prefetchable(Protocol):
    @property
    def storage(self) -> TiledStorage: ...

    def prefetch(self, box: Box) -> None: ...


def prefetching(device: Device, boxes: Iterable[Box], *operands: Prefetchable) -> Iterator[Box]:
    """Yield `boxes`, while the operands' tiles for the next few are loaded in the background."""
    depth = _TILES_AHEAD // max(len(operands), 1) if _loads_ahead(device) else 0
    if not depth and (in_files := tuple(each for each in operands if each.storage.reads_file)):
        operands, depth = in_files, max(_TILES_AHEAD // len(in_files), 1)
    ahead: deque[Box] = deque()
    for box in boxes:
        ahead.append(box)
        for operand in operands if depth else ():
            operand.prefetch(box)
        if len(ahead) > depth:
            yield ahead.popleft()
    yield from ahead


def fits_whole(device: Device, inputs: Iterable[TiledStorage], results: Iterable[tuple[Shape, DType]]) -> bool:
    """Whether an operation can have all its inputs and results on the device at once, each in one piece."""
    limits, total = device.memory.limits, 0
    for storage in inputs:
        size = storage.nbytes
        if size > limits.whole or not storage.is_whole:
            return False
        total += size
    for shape, dtype in results:
        if not limits.is_whole(prod(shape), dtype):
            return False
        total += prod(shape) * dtype.itemsize
    return total <= limits.working_set
