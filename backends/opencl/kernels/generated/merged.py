"""Many small launches as one.

Its kernel has the text of each of theirs as a function, and a table gives those the very arguments that they would
get alone. So the results have the same bits either way. Which launches follow which is data, so one program serves
every stretch of a loop.
"""

import re
import struct
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Arguments
from clarray.backends.opencl.compiler.programs import KernelRefused, Program
from clarray.backends.opencl.compiler.source import formula_definitions
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Geometry, Launch, Record, picker
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import integers, round_up
from clarray.backends.opencl.memory.pool import Block
from clarray.ops.functions.compiled import Compiled
from clarray.ops.ir import dtypes

MOST_BUFFERS = 24
MOST_KERNELS = 16
# On a GPU. One group of an H200 takes 5 µs for a map of 16,384 elements, and a launch takes the host 7 to 15.
_MOST_GROUPS, _MOST_QUICK_GROUPS = 4, 16
_MOST_PROGRAMS = 256
_ELEMENTS_PER_STEP = 1 << 12  # for the estimate of work

# The macros, types and functions that a kernel's text defines.
_DEFINED = re.compile(r"^#define (\w+)|\} (\w+);|\bINLINE \w+ (\w+)\(", re.MULTILINE)

Variant = tuple[tuple[BuiltKernel, ...], Program]


def is_small(traits: Traits, launch: Launch) -> bool:
    """Whether its groups take less time in turn than a launch does."""
    kernel, groups = launch.kernel, launch.geometry[0]
    if launch.workspace or not kernel.text:
        return False
    if traits.is_cpu:
        return bool(groups <= 1)
    terms = _arguments(kernel).signature.formula.terms
    if any(isinstance(term.op, Compiled) for term in terms):
        return False  # a user's function may loop for any time, so many calls could make a system reset its GPU
    capability = traits.compute_capability
    is_quick = capability and (capability[0] in (9, 10) or not any(dtypes.is_double(term.dtype) for term in terms))
    return bool(
        groups
        <= (_MOST_QUICK_GROUPS if is_quick and not _arguments(kernel).signature.formula.reductions else _MOST_GROUPS)
    )


def _arguments(kernel: BuiltKernel) -> Arguments:
    assert kernel.arguments is not None
    return kernel.arguments


class Merged:
    """One launch for these records, whose geometries lie in a list from `first` on. Its table is packed in one call."""

    def __init__(
        self, device: Device, variant: Variant, records: Sequence[Record], first: int, geometries: list[Geometry]
    ) -> None:
        known, self._program = variant
        places = list(dict.fromkeys(place for record in records for place in record.buffers))
        self._buffers = picker(places + places[:1] * (MOST_BUFFERS - len(places)))
        self._span, self._count = slice(first, first + len(records)), integers(len(records))
        self._heads: list[bytes] = []
        codes: list[str] = []
        fields: list[int] = []  # of the table, as places among the heads, the geometries and the arguments
        for number, (record, (_, _, geometry, sizes)) in enumerate(zip(records, geometries[self._span], strict=True)):
            values, buffers = _arguments(record.kernel).values, map(places.index, record.buffers)
            lengths = 4 * (3 + len(record.buffers)), len(geometry), values.size, len(sizes)
            head, before, _, after = padded = [round_up(length, 8) for length in lengths]
            self._heads.append(integers(known.index(record.kernel), sum(padded) // 4, *buffers))
            codes.append(f"i{head - 4}s{before}s{values.format.lstrip('@')}0q{after}s")
            own, arguments = len(records) + 4 * number, [5 * len(records) + place for place in record.arguments]
            fields += own, number, own + 2, *arguments, own + 3
        self._pack, self._fields = struct.Struct("".join(codes)).pack, picker(fields)
        formulas = (_arguments(record.kernel).signature.formula for record in records)
        work = sum(watchdog.operations_of(each, (_ELEMENTS_PER_STEP,)) for each in formulas)
        self._at_once = watchdog.groups_at_once(device.traits, 1, work)

    def run(self, device: Device, blocks: Sequence[Block], geometries: list[Geometry], arguments: list[Any]) -> None:
        fields = self._fields([*self._heads, *chain.from_iterable(geometries[self._span]), *arguments])
        table = device.memory.transfers.for_next_launch(np.frombuffer(self._pack(*fields), np.uint8))
        buffers = [*self._buffers(blocks), table]
        device.launch(self._program, "small steps", 1, buffers, self._count, at_once=self._at_once)


@lru_cache(maxsize=16)
def _variants(device: Device) -> dict[tuple[BuiltKernel, ...], Program | None]:
    return {}


def variant_for(device: Device, wanted: set[BuiltKernel], welcome: set[BuiltKernel]) -> Variant | None:
    """A program with the `wanted` kernels, and perhaps others: a new one has the `welcome` ones. None if refused."""
    built = _variants(device)
    known = next((known for known in built if set(known).issuperset(wanted)), None)
    if known is None:
        if len(built) == _MOST_PROGRAMS:
            built.clear()
        known = tuple(sorted(wanted | welcome, key=lambda kernel: kernel.text))
        try:
            built[known] = device.build("merged", _source(known), device.traits.group_size)
        except KernelRefused:
            built[known] = None
    return (known, program) if (program := built[known]) else None


def _source(known: Sequence[BuiltKernel]) -> str:
    names = [f"buffer{k}" for k in range(MOST_BUFFERS)]
    return (
        formula_definitions([_arguments(kernel) for kernel in known])
        + "".join(_as_function(kernel, kind) for kind, kernel in enumerate(known))
        + types.defines(
            BUFFER_PARAMETERS=", ".join(f"global char *{name}" for name in names),
            BUFFER_NAMES=", ".join(names),
            CASES=" ".join(_case(kernel, kind) for kind, kernel in enumerate(known)),
        )
        + kernels.text("merged")
    )


def _as_function(kernel: BuiltKernel, kind: int) -> str:
    """Its text, with a suffix for each name that it defines, and the type of its record."""
    buffers = sum(not operand.is_position for operand in _arguments(kernel).operands)
    structs = "Geometry g ALIGNED(8); Values v ALIGNED(8); Sizes s ALIGNED(8);"
    text = (
        kernels.text("merged_step")
        + kernel.text
        + f"typedef struct {{ int head[3], at[{buffers}]; {structs} }} Record;\n"
    )
    defined = {name for names in _DEFINED.findall(text) for name in names if name}
    return re.sub(r"\b[A-Za-z_]\w*", lambda word: f"{word[0]}_{kind}" if word[0] in defined else word[0], text)


def _case(kernel: BuiltKernel, kind: int) -> str:
    stored = (types.storage_type(each.dtype) for each in _arguments(kernel).operands if not each.is_position)
    pointers = "".join(f"(global {name} *)buffers[r->at[{k}]], " for k, name in enumerate(stored))
    record = f"global const Record_{kind} *r = (global const Record_{kind} *)table;"
    return f"case {kind}: {{ {record} run_group_{kind}({pointers}r->g, r->v, r->s, group, room); break; }}"
