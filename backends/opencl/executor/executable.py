"""The launches of one fused kernel whose operands fit the device, as data.

They are worked out for a kernel's form, with symbols for its numbers once it has come with many. An executable names
buffers by their place in a list: what the kernel reads, then its new results, then scratch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple, cast

from clarray.backends.opencl.kernels.elementwise import maps, pieces
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.kernels.generated import merged
from clarray.backends.opencl.kernels.generated.launch import Generated, Launch
from clarray.backends.opencl.kernels.reduce import reductions
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS, Limits
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Load, Positions, Strided
from clarray.ops.ir import symbols, tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.schedule.formula import Formula
from clarray.ops.schedule.steps import Access, Kernel, Numbers, Output

_PLAIN_LOWERINGS = 16  # one with symbols takes about as long as these
# Below this, a new buffer from the pool costs less than the checks for an overwrite.
_WORTH_OVERWRITING = 1 << 16
_WORTH_SEVERAL_COPIES = 1 << 20
_WORTH_PACKING, _REREAD, _SHORTEST_LANE = 1 << 23, 64, 16
_MOST_PER_MULTIPLY_ADD = 8  # operations, as the watchdog counts them
_LIGHT_BYTES = 64 << 20  # of new results. A batch takes its buffers at the start, and keeps its inputs to the end


class Product(NamedTuple):
    """A product with the formula that follows it."""

    factors: tuple[Strided, ...]
    formula: Formula
    loads: tuple[Load, ...]
    results: tuple[Strided, ...]
    label: str

    def run(self, device: Device, blocks: Sequence[Block], scalars: Sequence[Any]) -> None:
        (a, b), loads, results = (
            _placed(self.factors, blocks),
            _placed(self.loads, blocks),
            _placed(self.results, blocks),
        )
        gemm.run_product(device, a, b, self.formula, loads, results, scalars, self.label)


class Pieces(NamedTuple):
    """Several copies from one buffer to another."""

    copies: pieces.Copies
    target: int
    source: int
    number: int

    def run(self, device: Device, blocks: Sequence[Block], scalars: Sequence[Any]) -> None:
        self.copies.run(device, blocks[self.target], [blocks[self.source]] * self.number)


@dataclass(frozen=True, eq=False)
class Wiring:
    """What a batch must know of an executable to give it buffers. Equal ones are mostly one object."""

    results: tuple[int, ...]  # their places
    small_launches: tuple[tuple[Generated, tuple[int, ...]], ...] | None  # kernels and places, if all are small
    size_classes: tuple[int, ...]  # new buffers of one class may take each other's place


class Executable(NamedTuple):
    """Only the last launch overwrites anything that the kernel reads, so the others can be repeated."""

    launches: tuple[Launch | Product | Pieces, ...]
    sizes: tuple[int, ...]  # of the buffers that a run must add
    wiring: Wiring
    is_light: bool  # enough to be part of a batch


ALIAS = Executable((), (), Wiring((0,), (), ()), True)
TOO_LARGE = Executable((), (), Wiring((), None, ()), False)

_wiring = lru_cache(maxsize=4096)(Wiring)


@lru_cache(maxsize=4096)
def lowering(
    device: Device, form: Kernel, limits: Limits, offered: tuple[bool, ...]
) -> Callable[[Numbers], Executable]:
    """From a kernel's numbers to its executable. `offered` tells for which results it may take over a buffer."""
    return symbols.Parameterised(partial(_lower, device, form, limits, offered), _PLAIN_LOWERINGS)


def _lower(device: Device, form: Kernel, limits: Limits, offered: tuple[bool, ...], numbers: Numbers) -> Executable:
    kernel = form.bound(numbers)
    if not _fits(kernel, limits):
        return TOO_LARGE
    operations = watchdog.operations_of(kernel.formula, kernel.shape)
    if kernel.product:
        operations += _MOST_PER_MULTIPLY_ADD * prod(kernel.shape) * kernel.product[0].shape[-1]
    is_split = watchdog.is_too_long(device.traits, operations)  # a fault could come between its launches
    pairs = zip(kernel.outputs, offered, strict=True)
    donors = [each.reuses if may and not is_split and _gains(kernel, each) else None for each, may in pairs]
    made = _Builder(device, kernel, donors)
    small = [each for each in made.launches if isinstance(each, Launch) and merged.is_small(device.traits, each)]
    listed = tuple((each.kernel, each.buffers) for each in small) if len(small) == len(made.launches) else None
    classes = tuple(symbols.apply(_size_class, size) for size in made.sizes)
    wiring = symbols.apply(partial(_wiring, made.results, listed), classes)
    is_light = sum(_bytes(output) for output in kernel.outputs if output.reuses is None) <= _LIGHT_BYTES
    return Executable(tuple(made.launches), tuple(made.sizes), wiring, is_light)


def _bytes(output: Output) -> int:
    return prod(output.shape) * output.dtype.itemsize


def _size_class(size: int) -> int:
    return size if size > 1 << 16 else (size >> 8).bit_length()


def _fits(kernel: Kernel, limits: Limits) -> bool:
    inputs = {each.slot: (each.source_shape, each.dtype) for each in kernel.accesses if each.slot is not None}
    values = [*inputs.values(), *((output.shape, output.dtype) for output in kernel.outputs)]
    return (
        prod(kernel.shape) <= MOST_ELEMENTS
        and all(limits.is_whole(prod(shape), dtype) for shape, dtype in values)
        and sum(prod(shape) * dtype.itemsize for shape, dtype in values) <= limits.working_set
    )


def _gains(kernel: Kernel, output: Output) -> bool:
    """Whether a result had better take over the buffer that it may."""
    if kernel.write is None:
        return prod(output.shape) >= _WORTH_OVERWRITING
    # A write that overlaps its own reads goes through a copy: of its region, or of the rest if that is less.
    return not kernel.write.overlaps or 2 * prod(kernel.shape) <= prod(output.shape)


class _Builder:
    """`donors` are, for each result, the place of the buffer that it takes over."""

    def __init__(self, device: Device, kernel: Kernel, donors: Sequence[int | None]) -> None:
        self._device, self._kernel = device, kernel
        self.sizes: list[int] = []
        self.launches: list[Launch | Product | Pieces] = []
        results = [
            self._empty(shape, dtype) if donor is None else _dense(donor, shape, dtype)
            for (_, shape, dtype, _), donor in zip(kernel.outputs, donors, strict=True)
        ]
        self.results = tuple(map(_place, results))
        if kernel.write is None:
            self._compute(results)
            return
        target, (whole,) = kernel.write.target, results
        region = whole.laid_out(target.layout)
        if donors[0] is None:
            self._copy_unwritten(whole, whole._replace(block=_stored(target).block), target)
        elif kernel.write.overlaps:
            staged = self._empty(region.shape, region.dtype)
            self._compute([staged])
            self.launches.append(maps.copy_launch(device, region, staged))
            return
        self._compute([region])

    def _empty(self, shape: Shape, dtype: DType) -> Strided:
        self.sizes.append(prod(shape) * dtype.itemsize)
        return _dense(len(self._kernel.reads) + len(self.sizes) - 1, shape, dtype)

    def _compute(self, results: list[Strided]) -> None:
        device, kernel = self._device, self._kernel
        body, label = kernel.formula, kernel.label
        loads: list[Load] = [Positions(*a.layout) if a.slot is None else _stored(a) for a in kernel.loads]
        if prod(kernel.shape) >= _WORTH_PACKING and not kernel.product:
            room = device.memory.limits.scratch // max(len(loads), 1)
            loads = [self._packed(load) if _is_scattered_and_reread(load, loads, room) else load for load in loads]
        if kernel.product:
            self.launches.append(
                Product(tuple(map(_stored, kernel.product)), body, tuple(loads), tuple(results), label)
            )
        elif kernel.reduction:
            result = _dense(_place(results[0]), kernel.reduced_shape, results[0].dtype)
            combine = kernel.reduction.combine
            self.launches += reductions.launches(device, self._empty, body, combine, kernel.shape, loads, result, label)
        else:
            self.launches.append(maps.map_launch(device, body, loads, results, label))

    def _packed(self, load: Any) -> Strided:
        """A dense copy of a broadcast operand."""
        distinct = load._replace(shape=_distinct_shape(load))
        copy = self._empty(distinct.shape, load.dtype)
        self.launches.append(maps.copy_launch(self._device, copy, distinct))
        return copy.broadcast(load.shape)

    def _copy_unwritten(self, new: Strided, old: Strided, target: Access) -> None:
        size = prod(target.shape)
        box = target.index_map.footprint(tiling.whole(target.shape)) if size >= _WORTH_SEVERAL_COPIES else None
        if box is None or tiling.volume(box) != size:
            self.launches.append(maps.copy_launch(self._device, new, old))
            return
        sides = [new.part(side).layout for side in tiling.complement(box, new.shape)]
        copies = pieces.prepare_copies(self._device, new.dtype, [(side, side) for side in sides])
        self.launches.append(Pieces(copies, _place(new), _place(old), len(sides)))


def _distinct_shape(load: Load) -> Shape:
    return tuple(extent if stride else 1 for extent, stride in zip(load.shape, load.strides, strict=True))


def _is_scattered_and_reread(load: Load, loads: list[Load], room: int) -> bool:
    """As the column is in `A @ Q[:, k]`: it would be read element by element, again for each row of A."""
    count = prod(_distinct_shape(load))
    if not isinstance(load, Strided) or count > min(load.size // _REREAD, room // load.dtype.itemsize):
        return False
    leader = max(loads, key=lambda each: prod(_distinct_shape(each)))
    steps = zip(load.shape, load.strides, leader.strides, strict=True)
    lanes = [own for extent, own, leading in steps if extent >= _SHORTEST_LANE and leading == 1]
    return any(lanes) and 1 not in load.strides


def _dense(place: int, shape: Shape, dtype: DType) -> Strided:
    return Strided(cast(Block, place), dtype, 0, shape, c_strides(shape))


def _stored(access: Access) -> Strided:
    return Strided(cast(Block, access.slot), access.dtype, *access.layout)


def _placed(operands: Sequence[Load], blocks: Sequence[Block]) -> list[Any]:
    return [Strided(blocks[_place(each)], *each[1:]) if isinstance(each, Strided) else each for each in operands]


def _place(array: Strided) -> int:
    return cast(int, array.block)
