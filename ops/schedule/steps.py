"""The steps of a plan. They name values by slot: a position in the list that a run fills.

A step's `numbers` are all of it that changes when a plan is bound to other shapes and views: its extents, which begin
with the shapes of its outputs, and then the offset of each access. Its `form` is the same for all steps that differ
only in their numbers, scalars and slots. The slots of a form count the values that it reads, and then its results.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.graph import reduced_shape
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.primitives import CustomCall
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

    @property
    def offset(self) -> int:
        """Where it starts in a value that lies in one piece."""
        offset = 0
        for at, extent in zip(self.index_map.start, self.source_shape, strict=True):
            offset = offset * extent + at
        return offset

    def bound(self, source_shape: Shape, offset: int, shape: Shape) -> "Access":
        start = [0] * len(source_shape)
        for axis in range(len(start))[::-1] if type(offset) is not int or offset else ():
            offset, start[axis] = divmod(offset, source_shape[axis]) if axis else (0, offset)
        return Access(self.slot, source_shape, IndexMap(tuple(start), self.index_map.steps), shape, self.dtype)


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


def _renumbered(step: "Kernel | Call") -> tuple[list[Access], tuple[Output, ...]]:
    """Its accesses and outputs, with the slots of its form."""
    place: dict[int | None, int] = {slot: place for place, slot in enumerate(step.reads)}
    outputs = [Output(k, *each[1:3], place.get(each.reuses)) for k, each in enumerate(step.outputs, len(place))]
    return [replace(each, slot=place.get(each.slot)) for each in step.accesses], tuple(outputs)


class Write(NamedTuple):
    """A kernel's results go into parts of an older value, which lie apart. Only a plain map has several."""

    targets: tuple[Access, ...]
    overlaps: bool  # the kernel reads elements of the targets that it writes elsewhere


@dataclass(frozen=True, eq=False)
class Kernel:
    """A formula over an index space, perhaps with a product before it.

    Apart from axes of one element, a result has the kernel's shape or, if it is per row, its `reduced_shape`.
    """

    shape: Shape
    formula: Formula
    loads: tuple[Access, ...]  # a table's shape is the kernel's, and then the extents of its indexed axes
    scalars: tuple[int, ...]  # positions of traced nodes
    outputs: tuple[Output, ...]
    product: tuple[Access, Access] | None = None  # stands in for the formula's first load
    axes: tuple[int, ...] = ()  # that the formula's reductions run along
    write: Write | None = None

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (*self.loads, *(self.product or ()), *(self.write.targets if self.write else ()))

    @cached_property
    def reads(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(access.slot for access in self.accesses if access.slot is not None))

    @cached_property
    def numbers(self) -> Numbers:
        sources = tuple([each.source_shape for each in self.accesses])
        factors = tuple([each.shape for each in self.product or ()])
        overlaps = self.write.overlaps if self.write else False
        indexed = tuple([each.shape[len(self.shape) :] for each in self.loads]) if self.formula.lookups else ()
        extents = _shapes(self.outputs), self.shape, sources, factors, overlaps, indexed
        return extents, tuple([each.offset for each in self.accesses])

    def bound(self, numbers: Numbers) -> "Kernel":
        (outputs, shape, sources, factors, overlaps, indexed), offsets = numbers
        written = reduced_shape(shape, self.axes, True) if self.write and self.formula.row_results else shape
        shapes = [
            *[shape + own for own in indexed or [()] * len(self.loads)],
            *factors,
            *[written] * len(self.formula.results),
        ]
        accesses = list(map(Access.bound, self.accesses, sources, offsets, shapes))
        return self._with(shape, accesses, self.scalars, _reshaped(self.outputs, outputs), overlaps, Kernel)

    @cached_property
    def form(self) -> "Kernel":
        blank = self.bound(_zeros_like(self.numbers))
        accesses, outputs = _renumbered(blank)
        return self._with(blank.shape, accesses, tuple(range(len(self.scalars))), outputs, False, _shared)

    def _with(
        self, shape: Shape, accesses: list[Access], scalars: Any, outputs: Any, overlaps: bool, make: Any
    ) -> "Kernel":
        count = len(self.loads)
        product = self.product and (accesses[count], accesses[count + 1])
        write = self.write and Write(tuple(accesses[-len(self.write.targets) :]), overlaps)
        loads = tuple(accesses[:count])
        kernel: Kernel = make(shape, self.formula, loads, scalars, outputs, product, self.axes, write)
        return kernel

    @cached_property
    def reduced_shape(self) -> Shape:
        """The index space with one element along each axis that is reduced."""
        return reduced_shape(self.shape, self.axes, keepdims=True)

    @cached_property
    def label(self) -> str:
        parts = ["matmul"] if self.product else []
        if any(term.arguments for term in self.formula.terms) or not (self.product or self.write):
            parts.append(str(self.formula))
        if self.write:
            parts += ["assign"] * len(self.write.targets)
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
    def accesses(self) -> tuple[Access, ...]:
        return self.inputs

    @property
    def numbers(self) -> Numbers:
        """They end with the operation, since one that a rewrite has made may have extents among its fields."""
        sources, shapes = (
            tuple([each.source_shape for each in self.inputs]),
            tuple([each.shape for each in self.inputs]),
        )
        return (_shapes(self.outputs), sources, shapes), tuple([each.offset for each in self.inputs]), self.op

    def bound(self, numbers: Numbers) -> "Call":
        (outputs, sources, shapes), offsets, op = numbers
        inputs = tuple(map(Access.bound, self.inputs, sources, offsets, shapes))
        return Call(op, inputs, _reshaped(self.outputs, outputs), self.scalars)

    @cached_property
    def form(self) -> "Call":
        inputs, outputs = _renumbered(self.bound((*_zeros_like(self.numbers[:2]), self.op)))
        return Call(_NO_OPERATION, tuple(inputs), outputs)


_NO_OPERATION = CustomCall()


@dataclass(frozen=True)
class Alias:
    """The same elements under another shape."""

    reads: tuple[int]
    outputs: tuple[Output]
    label = "reshape"

    @property
    def numbers(self) -> Numbers:
        return (_shapes(self.outputs),), ()

    def bound(self, numbers: Numbers) -> "Alias":
        return Alias(self.reads, _reshaped(self.outputs, numbers[0][0]))

    @property
    def form(self) -> "Alias":
        return Alias((0,), (Output(1, (), self.outputs[0].dtype),))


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
    def bindings(self) -> dict[Any, Any]:
        """Where backends keep the executables that they have bound to its numbers."""
        return {}

    def bound(self, numbers: tuple[Numbers, ...], inputs: tuple[Output, ...], flops: int, total: int) -> "Schedule":
        """The same steps with other numbers."""
        twin, stages = object.__new__(Schedule), _BoundStages(self.stages, numbers)
        changes = {"stages": stages, "numbers": numbers, "inputs": inputs, "flops": flops, "total_bytes": total}
        vars(twin).update(vars(self), _template=self, bindings={}, **changes)
        return twin
