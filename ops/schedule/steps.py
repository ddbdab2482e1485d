"""The steps of a plan. They name values by slot: a position in the list that a run fills.

A step's `numbers` are all of it that changes when a plan is bound to other shapes and views. They begin with the
shapes of its outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap, c_strides
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.primitives import CustomCall, Reduce
from clarray.ops.schedule.formula import Formula

Numbers: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class Access:
    """A slot's value read or written through an index map. Slot None is the counting numbers."""

    slot: int | None
    source_shape: Shape
    index_map: IndexMap
    shape: Shape
    dtype: DType

    @cached_property
    def layout(self) -> Layout:
        """The access as strides over a value that lies in one piece."""
        offset, strides = self.index_map.strided(c_strides(self.source_shape))
        return Layout(offset, self.shape, strides)

    @property
    def numbers(self) -> Numbers:
        return self.source_shape, self.index_map.start, self.shape

    def bound(self, numbers: Numbers) -> "Access":
        source_shape, start, shape = numbers
        return Access(self.slot, source_shape, IndexMap(start, self.index_map.steps), shape, self.dtype)


class Output(NamedTuple):
    slot: int
    shape: Shape
    dtype: DType
    reuses: int | None = None  # a slot whose memory this value may take over


def _shapes(values: Sequence[Output]) -> tuple[Shape, ...]:
    return tuple([value.shape for value in values])


def _reshaped(values: Sequence[Output], shapes: Sequence[Shape]) -> tuple[Any, ...]:
    return tuple([Output(v.slot, shape, v.dtype, v.reuses) for v, shape in zip(values, shapes, strict=True)])


def _zeros_like(numbers: Any) -> Any:
    return tuple(map(_zeros_like, numbers)) if type(numbers) is tuple else 0


class Write(NamedTuple):
    """A kernel's one result goes into part of an older value."""

    target: Access
    overlaps: bool  # the kernel reads elements of the target that it writes elsewhere


@dataclass(frozen=True, eq=False)
class Kernel:
    """A formula over an index space, with a product before it or a reduction after it."""

    shape: Shape
    formula: Formula
    loads: tuple[Access, ...]
    scalars: tuple[int, ...]  # positions of traced nodes
    outputs: tuple[Output, ...]
    product: tuple[Access, Access] | None = None  # stands in for the formula's first load
    reduction: Reduce | None = None
    write: Write | None = None

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (*self.loads, *(self.product or ()), *((self.write.target,) if self.write else ()))

    @cached_property
    def reads(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(access.slot for access in self.accesses if access.slot is not None))

    @cached_property
    def numbers(self) -> Numbers:
        sources = tuple([(each.source_shape, each.index_map.start) for each in self.accesses])
        factors = tuple([each.shape for each in self.product or ()])
        return _shapes(self.outputs), self.shape, sources, factors, self.write.overlaps if self.write else False

    def bound(self, numbers: Numbers) -> "Kernel":
        outputs, shape, sources, factors, overlaps = numbers
        shapes = [*[shape] * len(self.loads), *factors, shape]
        rows = zip(self.accesses, sources, shapes, strict=False)
        accesses = [each.bound((*source, own)) for each, source, own in rows]
        return self._with(shape, accesses, self.scalars, _reshaped(self.outputs, outputs), overlaps, Kernel)

    @cached_property
    def form(self) -> "Kernel":
        """One object for all kernels that differ only in their numbers, scalars and slots.

        Its slots count the values that it reads, and then its results.
        """
        blank = self.bound(_zeros_like(self.numbers))
        place: dict[int | None, int] = {slot: place for place, slot in enumerate(self.reads)}
        accesses = [replace(each, slot=place.get(each.slot)) for each in blank.accesses]
        outputs = [Output(k, *each[1:3], place.get(each.reuses)) for k, each in enumerate(blank.outputs, len(place))]
        return self._with(blank.shape, accesses, tuple(range(len(self.scalars))), tuple(outputs), False, _shared)

    def _with(
        self, shape: Shape, accesses: list[Access], scalars: Any, outputs: Any, overlaps: bool, make: Any
    ) -> "Kernel":
        count = len(self.loads)
        product = self.product and (accesses[count], accesses[count + 1])
        write = self.write and Write(accesses[-1], overlaps)
        loads = tuple(accesses[:count])
        kernel: Kernel = make(shape, self.formula, loads, scalars, outputs, product, self.reduction, write)
        return kernel

    @cached_property
    def reduced_shape(self) -> Shape:
        """The index space with one element along each axis that is reduced."""
        axes = self.reduction.axes if self.reduction else ()
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(self.shape))

    @cached_property
    def label(self) -> str:
        parts = ["matmul"] if self.product else []
        if len(self.formula.terms) > 1 or not (self.product or self.reduction or self.write):
            parts.append(str(self.formula))
        if self.reduction:
            parts.append(f"reduce by {self.reduction.combine.label}")
        if self.write:
            parts.append("assign")
        return ", ".join(parts)


_shared = lru_cache(maxsize=4096)(Kernel)


@dataclass(frozen=True)
class Call:
    """A custom call."""

    op: CustomCall
    inputs: tuple[Access, ...]
    outputs: tuple[Output, ...]
    scalars: tuple[int, ...] = ()  # positions of traced nodes

    @cached_property
    def reads(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(access.slot for access in self.inputs if access.slot is not None))

    @property
    def label(self) -> str:
        return self.op.name

    @property
    def numbers(self) -> Numbers:
        """A custom call that a rewrite has made may have extents among its fields."""
        return _shapes(self.outputs), tuple([each.numbers for each in self.inputs]), self.op

    def bound(self, numbers: Numbers) -> "Call":
        outputs, inputs, op = numbers
        return Call(op, tuple(map(Access.bound, self.inputs, inputs)), _reshaped(self.outputs, outputs), self.scalars)


@dataclass(frozen=True)
class Alias:
    """The same elements under another shape."""

    reads: tuple[int]
    outputs: tuple[Output]
    label = "reshape"

    @property
    def numbers(self) -> Numbers:
        return (_shapes(self.outputs),)

    def bound(self, numbers: Numbers) -> "Alias":
        return Alias(self.reads, _reshaped(self.outputs, numbers[0]))


Step = Kernel | Call | Alias


class Stage(NamedTuple):
    step: Step
    resolves: tuple[tuple[int, int], ...]  # (traced node, slot) pairs that are known after the step
    next_uses: tuple[tuple[int, int | None], ...]  # for each slot it touches, the next stage that reads it

    def bound(self, numbers: Numbers) -> "Stage":
        return Stage(self.step.bound(numbers), self.resolves, self.next_uses)


class _BoundStages(Sequence[Stage]):
    """Each is made when it is asked for. A step whose operands are resident runs from its numbers alone."""

    def __init__(self, stages: Sequence[Stage], numbers: Sequence[Numbers]) -> None:
        self._stages, self._numbers = stages, numbers
        self._made: dict[int, Stage] = {}

    def __len__(self) -> int:
        return len(self._stages)

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice:
            return tuple(self)[index]
        if index not in self._made:
            self._made[index] = self._stages[index].bound(self._numbers[index])
        return self._made[index]


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """What a backend runs. Slots below the number of traced nodes begin as those nodes' values."""

    stages: Sequence[Stage]
    slots: int
    inputs: tuple[Output, ...]
    first_uses: tuple[tuple[int, int], ...]  # (input slot, stage)
    needed_until: dict[int, int]  # by slot: the last stage that reads it, or before which a pending node may
    known: tuple[tuple[int, int], ...]  # (traced node, slot) pairs that rewriting alone settled
    resolved: tuple[int, ...]  # all traced nodes that get a value
    traced_slots: frozenset[int]  # of the inputs and of those nodes, whose values outlast a run that stops
    scalars: tuple[int, ...]  # traced nodes that kernels take as arguments
    left_lazy: tuple[int, ...]  # traced nodes that the user holds, and that are computed but not stored
    rewrites: tuple[str, ...]
    flops: int
    total_bytes: int  # of all inputs and stored values, but for writes in place
    needs_double: bool

    _template = None  # of one that was bound

    @property
    def template(self) -> "Schedule":
        """One object for all bindings of a plan. It differs from this one only in its numbers."""
        return self._template or self

    @cached_property
    def numbers(self) -> tuple[Numbers, ...]:
        return tuple([stage.step.numbers for stage in self.stages])

    @cached_property
    def next_calls(self) -> tuple[int, ...]:
        """For each stage, the first from there on that calls a custom call, or else the number of stages."""
        found = [len(self.stages)]
        for number in reversed(range(len(self.stages))):
            found.append(number if type(self.stages[number].step) is Call else found[-1])
        return tuple(found[:0:-1])

    def bound(self, numbers: tuple[Numbers, ...], inputs: tuple[Output, ...], flops: int, total: int) -> "Schedule":
        """The same steps with other numbers."""
        twin, stages = object.__new__(Schedule), _BoundStages(self.stages, numbers)
        changes = {"stages": stages, "numbers": numbers, "inputs": inputs, "flops": flops, "total_bytes": total}
        vars(twin).update(vars(self), _template=self, **changes)
        return twin
