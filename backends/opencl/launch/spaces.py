"""Arranging an index space so that a kernel sees few axes and walks memory in order."""

import struct
from collections.abc import Sequence
from math import prod

from clarray.backends.opencl.compiler.arguments import Strides
from clarray.ops.ir.dtypes import Shape
from clarray.ops.schedule.formula import Formula

# An axis: its extent, and its stride in each operand.
Axis = tuple[int, tuple[int, ...]]


def integers(*values: int) -> bytes:
    """A struct of ints."""
    return struct.pack(f"{len(values)}i", *values)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


def axes_of(shape: Shape, strides: Sequence[Strides]) -> list[Axis]:
    return list(zip(shape, zip(*strides, strict=True), strict=True))


def size_of(axes: Sequence[Axis]) -> int:
    return prod(extent for extent, _ in axes)


def unzip(axes: Sequence[Axis]) -> tuple[Shape, list[Strides]]:
    return tuple(extent for extent, _ in axes), list(zip(*(strides for _, strides in axes), strict=True))


def collapsed(axes: Sequence[Axis], operands: int, unit_stride: int = 0) -> list[Axis]:
    """Drop axes of one element, and join neighbours that every operand walks as one. One axis remains."""
    result: list[Axis] = []
    for extent, strides in axes:
        if extent == 1:
            continue
        if result and result[-1][1] == tuple(stride * extent for stride in strides):
            extent *= result.pop()[0]
        result.append((extent, strides))
    return result or [(1, (unit_stride,) * operands)]


def elements_per_item(formula: Formula) -> int:
    """A short formula waits for memory, so a GPU's work-item should have several loads under way."""
    return 4 if formula.cost <= 64 else 2 if formula.cost <= 160 else 1
