"""The launches of one step whose operands fit the device.

They name buffers by their place in a list: what the step reads, then its new results, then scratch. Offsets are places
in a list too, so a step that only moves is lowered once. One whose extents change is lowered with symbols for them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, count, islice
from math import prod
from typing import Any, NamedTuple, cast

from clarray.backends.opencl.kernels.bincount import bincount
from clarray.backends.opencl.kernels.elementwise import maps, pieces
from clarray.backends.opencl.kernels.fft import fft
from clarray.backends.opencl.kernels.gemm import gemm
from clarray.backends.opencl.kernels.generated import merged
from clarray.backends.opencl.kernels.generated.launch import Geometry, Launch, Record
from clarray.backends.opencl.kernels.indexing import assembly, compact, gather
from clarray.backends.opencl.kernels.reduce import reductions
from clarray.backends.opencl.kernels.sparse import product as sparse
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS, Limits
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Load, Positions, Strided, Table
from clarray.ops.ir import symbols, tiling
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.graph import reduced_shape
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.library.assembly import Assemble, Concatenate
from clarray.ops.library.bincount import Bincount
from clarray.ops.library.compact import Compact
from clarray.ops.library.fft import Fft
from clarray.ops.library.gather import Gather, Scatter, space_of
from clarray.ops.library.sparse import SparseProduct
from clarray.ops.schedule import formula
from clarray.ops.schedule.steps import Access, Alias, Call, Kernel, Numbers, Output, Step

_PLAIN_LOWERINGS = 16  # one with symbols takes about as long as these
_MOST_KNOWN = 8192  # extents of one form
# Below this, a new buffer from the pool costs less than the checks for an overwrite.
_WORTH_OVERWRITING = 1 << 16
_WORTH_SEVERAL_COPIES = 1 << 20
_WORTH_PACKING, _REREAD, _SHORTEST_LANE = 1 << 23, 64, 16
_MOST_PER_MULTIPLY_ADD = 8  # operations, as the watchdog counts them
_LIGHT_BYTES = 64 << 20  # of new buffers. An executable takes those at its start, and keeps its inputs to its end

# The custom calls whose launches follow from shapes alone. Each takes the device, a source of scratch, the call, its
# result and its inputs.
_CALLS: dict[type, Callable[..., Iterable[Launch]]] = {
    Assemble: assembly.launches,
    Bincount: bincount.launches,
    Compact: compact.launches,
    Concatenate: assembly.launches,
    Fft: fft.launches,
    Gather: gather.launches,
    Scatter: gather.scatter_launches,
    SparseProduct: sparse.launches,
}


@dataclass(frozen=True, eq=False)
class Wiring:
    """What stays the same in a step's launches while its extents change a little. Equal ones are mostly one object."""

    records: tuple[Record, ...]  # only the last overwrites anything that the step reads, so the others can be repeated
    results: tuple[int, ...]  # their places
    is_small: bool  # enough to share a launch with other steps
    is_light: bool  # enough to share an executable
    size_classes: tuple[int, ...]  # new buffers of one class may take each other's place


class Lowered(NamedTuple):
    wiring: Wiring
    geometries: tuple[Geometry, ...]  # one for each record
    sizes: tuple[int, ...]  # of the new buffers
    offsets: tuple[int, ...] = ()  # if there are any, the records pick from these, and not from the step's own


ALIAS = Lowered(Wiring((), (0,), True, True, ()), (), ())
TOO_LARGE = Lowered(Wiring((), (), False, False, ()), (), ())

_wiring = lru_cache(maxsize=4096)(Wiring)


def can_lower(step: Step) -> bool:
    return type(step) is not Call or type(step.op) in _CALLS


class Lowering:
    """From the numbers of steps of one form to their launches. `offered` tells which results may take over a buffer."""

    def __init__(self, device: Device, form: Step, limits: Limits, offered: tuple[bool, ...]) -> None:
        self._device, self._form, self._limits, self._offered = device, form, limits, offered
        self.known: dict[Numbers, Lowered] = {}  # by extents, for steps that may lie anywhere
        self._anywhere = symbols.Variants(self._lower_anywhere, _PLAIN_LOWERINGS)
        self._in_position = lru_cache(maxsize=8)(self._parameterised_in_position)

    def __call__(self, numbers: Numbers) -> Lowered:
        form, extents = self._form, numbers[0]
        if (lowered := self.known.get(extents)) is not None:
            return lowered
        if isinstance(form, Alias):
            lowered = ALIAS
        elif (
            isinstance(form, Call) or form.product or (form.write and _depends_on_position(self._device, form, extents))
        ):
            return self._in_position(*numbers[2:])(numbers[:2])
        else:
            lowered = self._anywhere.from_variant(extents) or self._anywhere.from_function(extents)
        if len(self.known) == _MOST_KNOWN:
            self.known.clear()
        self.known[extents] = lowered
        return lowered

    def _lower_anywhere(self, extents: Numbers) -> Lowered:
        """Each access is given its place in the list of offsets, from 1 on, as its offset, which launches pass on."""
        accesses = len(cast(Kernel, self._form).accesses)
        return self._lower(self._form.bound((extents, (0,) * accesses)), range(1, accesses + 1), is_in_position=False)

    def _parameterised_in_position(self, *op: Any) -> Callable[[Numbers], Lowered]:
        """For launches that do more with offsets than pass them on. A product's kernel depends on their alignment."""

        def lower(numbers: Numbers) -> Lowered:
            extents, offsets = numbers
            if type(self._form) is Kernel and self._form.product:
                extents = symbols.fixed(extents)  # its kernel is chosen by a model of its time, which has many guards
            return self._lower(self._form.bound((extents, offsets, *op)), offsets, is_in_position=True)

        return symbols.Parameterised(lower, _PLAIN_LOWERINGS)

    def _lower(self, step: Any, offsets: Sequence[int], is_in_position: bool) -> Lowered:
        if not _fits(step, self._limits):
            return TOO_LARGE
        made = _Builder(self._device, step, offsets, self._offered)
        if type(step) is Kernel and step.axes and len(made.launches) > 1:
            if step.write is None and len(made.new_results) < len(step.outputs):  # only a last launch may overwrite
                made = _Builder(self._device, step, offsets, (False,) * len(step.outputs))
            if not _has_room(step, made.sizes, self._limits):
                return TOO_LARGE
        if type(step) is Call and type(step.op) in (Fft, Scatter) and not _has_room(step, made.sizes, self._limits):
            return TOO_LARGE
        launches, places = made.launches, count(1)
        picks = [tuple(islice(places, len(each.offsets))) if is_in_position else each.offsets for each in launches]
        records = tuple(map(Launch.record, launches, picks))
        is_small = all(merged.is_small(self._device.traits, each) for each in launches)
        copied = sum(_bytes(output) for output in made.new_results if output.reuses is not None)
        is_light = sum(made.sizes) - copied <= _LIGHT_BYTES
        classes = tuple(symbols.apply(_size_class, size) for size in made.sizes)
        wiring = symbols.apply(partial(_wiring, records, made.results, is_small, is_light), classes)
        own = tuple(offset for each in launches for offset in each.offsets) if is_in_position else ()
        return Lowered(wiring, tuple(each.geometry for each in launches), tuple(made.sizes), own)


lowering = lru_cache(maxsize=4096)(Lowering)


def _depends_on_position(device: Device, write: Kernel, extents: Numbers) -> bool:
    """Large or several writes copy only what is around them. Without float64, complex128 has twice its offsets."""
    written = reduced_shape(extents[1], write.axes, keepdims=True) if write.formula.row_results else extents[1]
    return (
        prod(written) >= _WORTH_SEVERAL_COPIES
        or len(write.formula.results) > 1
        or (not device.traits.has_double and write.outputs[0].dtype.itemsize > 8)
    )


def _bytes(output: Output) -> int:
    return prod(output.shape) * output.dtype.itemsize


def _size_class(size: int) -> int:
    """Small sizes of one class differ by a factor of two at most, and large ones by an eighth."""
    shift = size.bit_length() - 4
    return size >> shift << shift if size > 1 << 16 else (size >> 8).bit_length()


def _fits(step: Kernel | Call, limits: Limits) -> bool:
    inputs = {each.slot: (each.source_shape, each.dtype) for each in step.accesses if each.slot is not None}
    values = [*inputs.values(), *((output.shape, output.dtype) for output in step.outputs)]
    return (
        prod(_index_space(step)) <= MOST_ELEMENTS
        and all(limits.is_whole(prod(shape), dtype) for shape, dtype in values)
        and sum(prod(shape) * dtype.itemsize for shape, dtype in values) <= limits.working_set
    )


def _index_space(step: Kernel | Call) -> Shape:
    """Where that may be larger than any value of the step."""
    if isinstance(step, Kernel):
        return step.shape
    if isinstance(step.op, Scatter):
        table, _, *indices = (each.shape for each in step.inputs)
        return space_of(step.op.walks, table, indices)
    if isinstance(step.op, Fft):
        shape, axis = step.inputs[0].shape, step.op.axis
        return (*shape[:axis], step.op.length, *shape[axis + 1 :])
    return ()


def _has_room(step: Kernel | Call, sizes: list[int], limits: Limits) -> bool:
    """For new buffers of these sizes. Some steps store as much on their way as they read, or far more."""
    inputs = {
        each.slot: prod(each.source_shape) * each.dtype.itemsize for each in step.accesses if each.slot is not None
    }
    is_each_whole = all(size <= limits.whole for size in sizes)
    return is_each_whole and sum(inputs.values()) + sum(sizes) <= limits.working_set + limits.scratch


def _takes_over(device: Device, kernel: Kernel | Call, output: Output) -> bool:
    """Whether a result had better take over the buffer that it may."""
    if isinstance(kernel, Call):
        return True
    operations = watchdog.operations_of(kernel.formula, kernel.shape)
    if kernel.product:
        operations += _MOST_PER_MULTIPLY_ADD * prod(kernel.shape) * kernel.product[0].shape[-1]
    if watchdog.is_too_long(device.traits, operations):  # a fault could come between its launches
        return False
    if kernel.write is None:
        return prod(output.shape) >= _WORTH_OVERWRITING
    # A write that overlaps its own reads goes through a copy: of its regions, or of the rest if that is less.
    targets = kernel.write.targets
    if not kernel.write.overlaps or 2 * len(targets) * prod(targets[0].shape) <= prod(output.shape):
        return True
    return len(targets) > 1 and _filled_box(targets) is None


def _filled_box(targets: tuple[Access, ...]) -> tiling.Box | None:
    """The box that a kernel's writes make up, if they leave no gaps in it."""
    boxes = [target.index_map.footprint(tiling.whole(target.shape)) for target in targets]
    box = tuple(range(min(s.start for s in spans), max(s.stop for s in spans)) for spans in zip(*boxes, strict=True))
    return box if tiling.volume(box) == len(targets) * prod(targets[0].shape) else None


class _Builder:
    def __init__(self, device: Device, step: Any, offsets: Sequence[int], offered: tuple[bool, ...]) -> None:
        self._device, self._step = device, step
        self.sizes: list[int] = []
        self.launches: list[Launch] = []
        self.new_results: list[Output] = []
        self._arrays: list[Any] = list(map(_array, step.accesses, offsets))
        if type(step) is Kernel and step.formula.lookups:
            self._arrays[: len(step.loads)] = _with_tables(step, self._arrays)
        results = list(map(self._result, step.outputs, offered))
        self.results = tuple(map(_place, results))
        if isinstance(step, Call):
            self.launches += _CALLS[type(step.op)](device, self._empty, step.op, *results, *self._arrays)
        elif step.write is None:
            self._compute(results)
        else:
            self._write(*results)

    def _result(self, output: Output, is_offered: bool) -> Strided:
        if output.reuses is not None and is_offered and _takes_over(self._device, self._step, output):
            return _dense(output.reuses, output.shape, output.dtype)
        self.new_results.append(output)
        return self._empty(output.shape, output.dtype)

    def _empty(self, shape: Shape, dtype: DType) -> Strided:
        self.sizes.append(prod(shape) * dtype.itemsize)
        return _dense(len(self._step.reads) + len(self.sizes) - 1, shape, dtype)

    def _write(self, whole: Strided) -> None:
        device, kernel, write = self._device, self._step, self._step.write
        regions = [old._replace(block=whole.block) for old in self._arrays[-len(write.targets) :]]
        if self.new_results:
            old, loads = whole._replace(block=self._arrays[-1].block), self._arrays[: len(kernel.loads)]
            body, is_plain = kernel.formula, len(regions) == 1 and not (kernel.product or kernel.axes)
            if is_plain and (launch := maps.framed_launch(device, body, loads, regions[0], old, kernel.label)):
                self.launches.append(launch)
                return
            self._copy_unwritten(whole, old, write.targets)
        elif write.overlaps:
            staged = [self._empty(region.shape, region.dtype) for region in regions]
            self._compute(staged)
            if len(staged) == 1:
                self.launches.append(maps.copy_launch(device, regions[0], staged[0]))
            else:
                body = formula.copies(whole.dtype, len(staged))
                self.launches.append(maps.map_launch(device, body, staged, regions, "copy"))
            return
        self._compute(regions)

    def _compute(self, results: list[Strided]) -> None:
        device, kernel = self._device, self._step
        body, label, loads = kernel.formula, kernel.label, self._arrays[: len(kernel.loads)]
        if prod(kernel.shape) >= _WORTH_PACKING and not kernel.product:
            room = device.memory.limits.scratch // max(len(loads), 1)
            loads = [self._packed(load) if _is_scattered_and_reread(load, loads, room) else load for load in loads]
        if kernel.product:
            a, b = self._arrays[len(loads) :][:2]
            self.launches += gemm.launches(device, self._empty, a, b, body, loads, results, label)
        elif kernel.axes:
            shapes = kernel.shape, kernel.reduced_shape
            if kernel.write is None:  # the outputs may have other axes of one element
                pairs = zip(body.results, results, strict=True)
                results = [_dense(_place(each), shapes[k in body.per_row], each.dtype) for k, each in pairs]
            self.launches += reductions.fused_launches(device, self._empty, body, *shapes, loads, results, label)
        else:
            self.launches.append(maps.map_launch(device, body, loads, results, label))

    def _packed(self, load: Any) -> Strided:
        """A dense copy of a broadcast operand."""
        distinct = load._replace(shape=_distinct_shape(load))
        copy = self._empty(distinct.shape, load.dtype)
        self.launches.append(maps.copy_launch(self._device, copy, distinct))
        return copy.broadcast(load.shape)

    def _copy_unwritten(self, new: Strided, old: Strided, targets: tuple[Access, ...]) -> None:
        is_worth_it = len(targets) > 1 or prod(targets[0].shape) >= _WORTH_SEVERAL_COPIES
        if not is_worth_it or (box := _filled_box(targets)) is None:
            self.launches.append(maps.copy_launch(self._device, new, old))
            return
        sides = tiling.complement(box, new.shape)
        self.launches += pieces.launches(self._device, [(new.part(side), old.part(side)) for side in sides])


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


def _array(access: Access, offset: int) -> Load:
    _, strides = access.index_map.strided(c_strides(access.source_shape))
    if access.slot is None:
        return Positions(offset, access.shape, strides)
    return Strided(cast(Block, access.slot), access.dtype, offset, access.shape, strides)


def _with_tables(kernel: Kernel, arrays: list[Any]) -> Iterable[Load]:
    """Its loads, with the indexed axes of tables set apart."""
    body, rank = kernel.formula, len(kernel.shape)
    loads = dict(zip(body.loads, arrays, strict=False))
    for k in body.lookups:
        (block, _, offset, shape, strides), (op, indices, _) = loads[k], body.terms[k]
        walked, indexed = strides[:rank], tuple(chain.from_iterable(zip(shape[rank:], strides[rank:], strict=True)))
        for index, stride in zip(indices, strides[rank:], strict=True) if op in formula.SHIFTS else ():
            walked = tuple(own + step * stride for own, step in zip(walked, loads[index].strides, strict=True))
        loads[k] = Table(block, offset, kernel.shape, walked, indexed)
    return loads.values()


def _place(array: Strided) -> int:
    return cast(int, array.block)
