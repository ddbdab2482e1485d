"""A generated kernel, and a launch of it as data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler.arguments import Arguments
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.compiler.source import formula_definitions, formula_functions
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Load
from clarray.ops.ir.elementwise import Map


@dataclass(frozen=True, eq=False)
class Generated:
    """A built map or reduction, with what it takes to build it again as part of a longer kernel."""

    program: Program
    arguments: Arguments
    combine: Map | None
    text: str  # all but the definitions of helpers and of how it is entered


def generate(device: Device, name: str, arguments: Arguments, combine: Map | None, template: str) -> Generated:
    text = formula_functions(arguments, device.traits, combine) + template
    source = formula_definitions([(arguments, combine)]) + kernels.text("alone") + text
    return Generated(device.build(name, source, device.traits.group_size), arguments, combine, text)


class Launch(NamedTuple):
    """All of a launch but its scalars."""

    kernel: Generated
    groups: int
    at_once: int  # groups
    geometry: bytes
    sizes: bytes
    workspace: tuple[Block, ...] = ()  # comes before the formula's buffers
    buffers: tuple[Any, ...] = ()  # blocks or, in an `Executable`, their places in a list
    offsets: tuple[int, ...] = ()
    label: str = ""

    def on(self, operands: Sequence[Load], label: str) -> "Launch":
        """For these operands, which have the shape and strides that it was prepared for."""
        buffers = tuple([operand.block for operand in operands if operand.block is not None])
        return Launch(*self[:6], buffers, tuple([operand.offset for operand in operands]), label)

    def run(self, device: Device, blocks: Sequence[Block] | None, scalars: Sequence[Any]) -> None:
        """`blocks` is the list, if its buffers are places in one."""
        kernel, groups, at_once, geometry, sizes, workspace, buffers, offsets, label = self
        given = [*workspace, *(buffers if blocks is None else map(blocks.__getitem__, buffers))]
        values = kernel.arguments.pack_values(offsets, scalars)
        device.launch(kernel.program, label, groups, given, geometry, values, sizes, at_once=at_once)
