"""The launches of one fused kernel, worked out once, since Python costs more than a small kernel does.

A script names buffers by their place in a list: what the kernel reads, its results, then scratch.
"""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, TypeAlias, cast

from clarray.backends.opencl.kernels.elementwise import maps, pieces
from clarray.backends.opencl.kernels.elementwise.maps import Pass
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.kernels.reduce import reductions
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Load, Positions, Strided
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.schedule.steps import Access, Kernel

Scalars: TypeAlias = Mapping[int, Any]  # by traced position
Launch: TypeAlias = Callable[[list[Block], Scalars], None]

_WORTH_SEVERAL_COPIES = 1 << 20
_WORTH_PACKING, _REREAD, _SHORTEST_LANE = 1 << 23, 64, 16


class Script:
    """`donors` are, for each result, the slot whose buffer it takes over. Only the last launch overwrites one."""

    def __init__(self, device: Device, kernel: Kernel, donors: Sequence[int | None]) -> None:
        self._device, self._kernel = device, kernel
        self.sizes: list[int] = []  # of the buffers that a run must add
        self.launches: list[Launch] = []
        results = [
            self._empty(shape, dtype) if donor is None else _dense(kernel.reads.index(donor), shape, dtype)
            for (_, shape, dtype, _), donor in zip(kernel.outputs, donors, strict=True)
        ]
        # Each with its place, and its size if it is new.
        self.results = [
            (output, _place(result), result.size * result.dtype.itemsize * (donor is None))
            for output, result, donor in zip(kernel.outputs, results, donors, strict=True)
        ]
        self.overwritten = [(place, output.shape) for output, place, size in self.results if not size]
        if kernel.write is None:
            self._compute(results)
            return
        target, (whole,) = kernel.write.target, results
        region = whole.laid_out(target.layout)
        if donors[0] is None:
            self._copy_surroundings(whole, whole._replace(block=self._stored(target).block), target)
        elif kernel.write.overlaps:
            staged = self._empty(region.shape, region.dtype)
            self._compute([staged])
            self._add(maps.copy_pass(device, region, staged))
            return
        self._compute([region])

    def _empty(self, shape: Shape, dtype: DType) -> Strided:
        self.sizes.append(prod(shape) * dtype.itemsize)
        return _dense(len(self._kernel.reads) + len(self.sizes) - 1, shape, dtype)

    def _stored(self, access: Access) -> Strided:
        return Strided(cast(Block, self._kernel.reads.index(access.slot)), access.dtype, *access.layout)

    def _compute(self, results: list[Strided]) -> None:
        device, kernel = self._device, self._kernel
        body, scalars, label = kernel.formula, kernel.scalars, kernel.label
        loads: list[Load] = [Positions(*a.layout) if a.slot is None else self._stored(a) for a in kernel.loads]
        if prod(kernel.shape) >= _WORTH_PACKING and not kernel.product:
            room = device.memory.limits.scratch // max(len(loads), 1)
            loads = [self._packed(load) if _is_scattered_and_reread(load, loads, room) else load for load in loads]
        if kernel.product:
            self._add_product([*map(self._stored, kernel.product), *loads, *results])
        elif kernel.reduction:
            result = _dense(_place(results[0]), kernel.folded_shape, results[0].dtype)
            combine = kernel.reduction.combine
            for each in reductions.passes(
                device, self._empty, body, combine, kernel.shape, loads, result, scalars, label
            ):
                self._add(each)
        else:
            self._add(maps.map_pass(device, body, loads, results, scalars, label))

    def _packed(self, load: Any) -> Strided:
        """A dense copy of a broadcast operand."""
        distinct = load._replace(shape=_distinct_shape(load))
        copy = self._empty(distinct.shape, load.dtype)
        self._add(maps.copy_pass(self._device, copy, distinct))
        return copy.broadcast(load.shape)

    def _add(self, launched: Pass) -> None:
        (program, arguments, groups, geometry, sizes, at_once, workspace), operands, positions, label = launched
        device, pack = self._device, arguments.pack_values
        places = [_place(operand) for operand in operands if isinstance(operand, Strided)]
        offsets = [operand.offset for operand in operands]
        fixed = b"" if positions else pack(offsets, ())

        def launch(blocks: list[Block], scalars: Scalars) -> None:
            values = fixed or pack(offsets, [*map(scalars.__getitem__, positions)])
            buffers = [*workspace, *map(blocks.__getitem__, places)]
            device.launch(program, label, groups, buffers, geometry, values, sizes, at_once=at_once)

        self.launches.append(launch)

    def _add_product(self, operands: list[Load]) -> None:
        device, kernel, stores = self._device, self._kernel, len(self._kernel.outputs)

        def launch(blocks: list[Block], scalars: Scalars) -> None:
            bound: list[Any] = [
                Strided(blocks[_place(each)], *each[1:]) if isinstance(each, Strided) else each for each in operands
            ]
            numbers = [scalars[index] for index in kernel.scalars]
            a, b, *loads = bound[:-stores]
            gemm.run_product(device, a, b, kernel.formula, loads, bound[-stores:], numbers, kernel.label)

        self.launches.append(launch)

    def _copy_surroundings(self, new: Strided, old: Strided, target: Access) -> None:
        box = target.index_map.footprint(tiling.whole(target.shape))
        if tiling.volume(box) != prod(target.shape) or tiling.volume(box) < _WORTH_SEVERAL_COPIES:
            self._add(maps.copy_pass(self._device, new, old))
            return
        sides = [new.part(side).layout for side in tiling.complement(box, new.shape)]
        device, to, source = self._device, _place(new), _place(old)
        copies = pieces.prepare_copies(device, new.dtype, [(side, side) for side in sides])
        self.launches.append(lambda blocks, _: copies.run(device, blocks[to], [blocks[source]] * len(sides)))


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


def _place(array: Strided) -> int:
    return cast(int, array.block)
