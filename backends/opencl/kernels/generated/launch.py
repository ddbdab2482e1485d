"""A built kernel, and a launch of it as data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler.arguments import Arguments, Strides, with_tables
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.compiler.source import formula_definitions, formula_functions
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Load, Strided, Table
from clarray.ops.ir import symbols
from clarray.ops.ir.dtypes import DType, Shape

# All of a launch that follows from extents: its work-groups, how many of them may run at once, and then its structs.
Geometry: TypeAlias = tuple[Any, ...]
Empty: TypeAlias = Callable[[Shape, DType], Strided]  # gives scratch
# Buffers of a kernel's own. Each launch asks for them, so that no cached launch keeps one alive.
Workspace: TypeAlias = tuple[Callable[[Device], Block], ...]


@dataclass(frozen=True, eq=False)
class BuiltKernel:
    program: Program
    arguments: Arguments | None = None  # of its formula, if it has one. Its `Values` come after its first struct
    # What it takes to build a map or a reduction again as part of a longer kernel:
    text: str = ""  # all but the definitions of helpers and of how it is entered

    def pack_geometry(self, shape: Shape, strides: Sequence[Strides]) -> bytes:
        assert self.arguments is not None
        return self.arguments.pack_geometry(shape, strides)


def generate(device: Device, name: str, arguments: Arguments, template: str) -> BuiltKernel:
    text = formula_functions(arguments, device.traits) + template
    source = formula_definitions([arguments]) + kernels.text("alone") + text
    return BuiltKernel(device.build(name, source, device.traits.group_size), arguments, text)


class Launch(NamedTuple):
    """All of a launch but its scalars."""

    kernel: BuiltKernel
    geometry: Geometry
    workspace: Workspace = ()  # comes before the other buffers
    buffers: tuple[Any, ...] = ()  # blocks or, while a step is lowered, their places in a list
    offsets: tuple[int, ...] = ()  # of the formula's operands
    label: str = ""

    def on(self, operands: Sequence[Load], label: str) -> "Launch":
        """For these operands, which have the shape and strides that it was prepared for."""
        buffers = tuple([operand.block for operand in operands if operand.block is not None])
        kernel, geometry, workspace = self[:3]
        if indexed := [number for operand in operands if type(operand) is Table for number in operand.indexed]:
            geometry = (*geometry[:2], symbols.apply(with_tables, geometry[2], *indexed), *geometry[3:])
        return Launch(kernel, geometry, workspace, buffers, tuple([operand.offset for operand in operands]), label)

    def run(self, device: Device, scalars: Sequence[Any] = ()) -> None:
        kernel, (groups, at_once, *structs), workspace, buffers, offsets, label = self
        if kernel.arguments:
            structs.insert(1, kernel.arguments.pack_values(offsets, scalars))
        blocks = (*[each(device) for each in workspace], *buffers) if workspace else buffers
        device.launch(kernel.program, label, groups, blocks, *structs, at_once=at_once)

    def record(self, offsets: tuple[int, ...]) -> "Record":
        return Record(self.kernel, self.label, self.workspace, self.buffers, offsets)


class Record(NamedTuple):
    """A launch without its geometry. It names its buffers and arguments by their places in lists."""

    kernel: BuiltKernel
    label: str
    workspace: Workspace
    buffers: tuple[int, ...]
    arguments: tuple[int, ...]  # the fields of its `Values`. Place 0 holds a zero

    def among(self, places: Sequence[int], first_offset: int, scalars: range) -> "Record":
        """One step's record, moved into lists that many steps share."""
        offsets = [place and place + first_offset for place in self.arguments]
        takes_scalars = self.kernel.arguments and self.kernel.arguments.has_scalars
        buffers = tuple([places[place] for place in self.buffers])
        return Record(*self[:3], buffers, (*offsets, *(scalars if takes_scalars else ())))


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """A built-in that gives a sequence of the items at these places, however few."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class Single(NamedTuple):
    """A record that is launched by itself."""

    program: Program
    label: str
    workspace: Workspace
    number: int  # of its geometry
    buffers: Callable[[Sequence[Block]], Sequence[Block]]
    arguments: Callable[[Sequence[Any]], Sequence[Any]]
    pack: Callable[..., bytes] | None

    @classmethod
    def of(cls, record: Record, number: int) -> "Single":
        kernel, label, workspace, buffers, arguments = record
        pack = kernel.arguments.values.pack if kernel.arguments else None
        return cls(kernel.program, label, workspace, number, picker(buffers), picker(arguments), pack)

    def run(self, device: Device, blocks: Sequence[Block], geometries: list[Geometry], arguments: list[Any]) -> None:
        program, label, workspace, number, pick_buffers, pick_arguments, pack = self
        groups, at_once, *structs = geometries[number]
        if pack:
            structs.insert(1, pack(*pick_arguments(arguments)))
        buffers = (*[each(device) for each in workspace], *pick_buffers(blocks)) if workspace else pick_buffers(blocks)
        device.launch(program, label, groups, buffers, *structs, at_once=at_once)
