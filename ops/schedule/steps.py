"""The steps of a plan. They name values by slot: a position in the list that a run fills."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import IndexMap, c_strides
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.primitives import Reduce, Routine
from clarray.ops.schedule.formula import Formula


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


class Output(NamedTuple):
    slot: int
    shape: Shape
    dtype: DType
    reuses: int | None = None  # a slot whose memory this value may take over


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
    def may_overwrite(self) -> bool:
        return any(output.reuses is not None for output in self.outputs)

    @cached_property
    def folded_shape(self) -> Shape:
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


@dataclass(frozen=True)
class Call:
    """A routine."""

    routine: Routine
    inputs: tuple[Access, ...]
    outputs: tuple[Output, ...]
    scalars: tuple[int, ...] = ()  # positions of traced nodes

    @cached_property
    def reads(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(access.slot for access in self.inputs if access.slot is not None))

    @property
    def label(self) -> str:
        return self.routine.name


@dataclass(frozen=True)
class Alias:
    """The same elements under another shape."""

    reads: tuple[int]
    outputs: tuple[Output]
    label = "reshape"


Step = Kernel | Call | Alias


class Stage(NamedTuple):
    step: Step
    resolves: tuple[tuple[int, int], ...]  # (traced node, slot) pairs that are known after the step
    next_uses: tuple[tuple[int, int | None], ...]  # for each slot it touches, the next stage that reads it


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    """What a backend runs. Slots below the number of traced nodes begin as those nodes' values."""

    stages: tuple[Stage, ...]
    slots: int
    inputs: tuple[Output, ...]
    first_uses: tuple[tuple[int, int], ...]  # (input slot, stage)
    needed_until: dict[int, int]  # by slot: the last stage that reads it, or before which a pending node may
    known: tuple[tuple[int, int], ...]  # (traced node, slot) pairs that rewriting alone settled
    resolved: tuple[int, ...]  # all traced nodes that get a value
    scalars: tuple[int, ...]  # traced nodes that kernels take as arguments
    left_lazy: tuple[int, ...]  # traced nodes that the user holds, and that are computed but not stored
    rewrites: tuple[str, ...]
    flops: int
    total_bytes: int  # of all inputs and stored values
    needs_double: bool
