"""Many small launches as one.

Its kernel has the text of each of theirs as a function, and a table gives those the very arguments that they would
get alone. So the results have the same bits either way. Which launches follow which is data, so one program serves
every stretch of a loop.
"""

import re
import struct
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.programs import KernelRefused, Program
from clarray.backends.opencl.compiler.source import formula_definitions
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.generated.launch import Generated, Launch
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import integers, round_up
from clarray.backends.opencl.memory.pool import Block, unpooled
from clarray.ops.functions.compiled import Compiled

MOST_BUFFERS = 24
MOST_KERNELS = 16
_MOST_GROUPS_ON_GPU = 4  # which take less time in turn than a launch does
_MOST_PROGRAMS = 256
_ELEMENTS_PER_GROUP = 1 << 12  # for the estimate of work

# The macros, types and functions that a kernel's text defines.
_DEFINED = re.compile(r"^#define (\w+)|\} (\w+);|\bINLINE \w+ (\w+)\(", re.MULTILINE)

Variant = tuple[tuple[Generated, ...], Program]


def is_small(traits: Traits, launch: Launch) -> bool:
    """A user's function may loop for any time, so many calls in one launch could make a system reset its GPU."""
    if traits.is_cpu:
        return not launch.workspace and launch.groups <= 1
    calls_user = any(isinstance(term.op, Compiled) for term in launch.kernel.arguments.signature.formula.terms)
    return not (launch.workspace or calls_user) and launch.groups <= _MOST_GROUPS_ON_GPU


class Merged:
    """For launches of these kernels, each on the buffers at some places of a list."""

    def __init__(self, device: Device, variant: Variant, steps: Sequence[tuple[Generated, tuple[int, ...]]]) -> None:
        known, self._program = variant
        places = list(dict.fromkeys(place for _, own in steps for place in own))
        self._places = places + places[:1] * (MOST_BUFFERS - len(places))
        self._steps = [(known.index(kernel), *map(places.index, own)) for kernel, own in steps]
        self._heads: list[bytes] = []
        self._table: struct.Struct | None = None
        self._count = integers(len(steps))
        work = sum(
            watchdog.operations_of(each.arguments.signature.formula, (_ELEMENTS_PER_GROUP,)) for each, _ in steps
        )
        self._at_once = watchdog.groups_at_once(device.traits, 1, work)

    def _lay_out(self, launches: Sequence[tuple[Launch, Sequence[Any]]]) -> struct.Struct:
        """Each part of a record starts at a multiple of eight bytes."""
        heads, codes = [], []
        for (kind, *buffers), (launch, scalars) in zip(self._steps, launches, strict=True):
            parts = launch.geometry, launch.kernel.arguments.pack_values(launch.offsets, scalars), launch.sizes
            head, *others = (round_up(size, 8) for size in (4 * (3 + len(buffers)), *map(len, parts)))
            heads.append(integers(kind, (head + sum(others)) // 4, *buffers))
            codes.append(f"i{head - 4}s{'s'.join(map(str, others))}s")
        self._heads = heads
        return struct.Struct("".join(codes))

    def run(self, device: Device, blocks: Sequence[Block], launches: Sequence[tuple[Any, Sequence[Any]]]) -> None:
        """Each `Launch` comes with its scalars."""
        self._table = self._table or self._lay_out(launches)
        fields: list[Any] = []
        for head, ((kernel, groups, _, geometry, sizes, _, _, offsets, _), scalars) in zip(
            self._heads, launches, strict=True
        ):
            fields += groups, head, geometry, kernel.arguments.pack_values(offsets, scalars), sizes
        table = unpooled(device.context, np.frombuffer(self._table.pack(*fields), np.uint8))
        buffers = [*map(blocks.__getitem__, self._places), table]
        device.launch(self._program, "small steps", 1, buffers, self._count, at_once=self._at_once)


@lru_cache(maxsize=16)
def _variants(device: Device) -> dict[tuple[Generated, ...], Program | None]:
    return {}


def variant_for(device: Device, wanted: Collection[Generated]) -> Variant | None:
    """A program that has all these kernels, and perhaps others. None if the driver refuses it."""
    built = _variants(device)
    known = next((known for known in built if set(known).issuperset(wanted)), None)
    if known is None:
        if len(built) == _MOST_PROGRAMS:
            built.clear()
        known = tuple(sorted(wanted, key=lambda kernel: kernel.text))
        try:
            built[known] = device.build("merged", _source(known), device.traits.group_size)
        except KernelRefused:
            built[known] = None
    return (known, program) if (program := built[known]) else None


def _source(known: Sequence[Generated]) -> str:
    names = [f"buffer{k}" for k in range(MOST_BUFFERS)]
    return (
        formula_definitions([(kernel.arguments, kernel.combine) for kernel in known])
        + "".join(_as_function(kernel, kind) for kind, kernel in enumerate(known))
        + types.defines(
            BUFFER_PARAMETERS=", ".join(f"global char *{name}" for name in names),
            BUFFER_NAMES=", ".join(names),
            CASES=" ".join(_case(kernel, kind) for kind, kernel in enumerate(known)),
        )
        + kernels.text("merged")
    )


def _as_function(kernel: Generated, kind: int) -> str:
    """Its text, with a suffix for each name that it defines, and the type of its record."""
    buffers = sum(not operand.is_position for operand in kernel.arguments.operands)
    structs = "Geometry g ALIGNED(8); Values v ALIGNED(8); Sizes s ALIGNED(8);"
    text = (
        kernels.text("merged_step")
        + kernel.text
        + f"typedef struct {{ int head[3], at[{buffers}]; {structs} }} Record;\n"
    )
    defined = {name for names in _DEFINED.findall(text) for name in names if name}
    return re.sub(r"\b[A-Za-z_]\w*", lambda word: f"{word[0]}_{kind}" if word[0] in defined else word[0], text)


def _case(kernel: Generated, kind: int) -> str:
    stored = (types.storage_type(each.dtype) for each in kernel.arguments.operands if not each.is_position)
    pointers = "".join(f"(global {name} *)buffers[r->at[{k}]], " for k, name in enumerate(stored))
    record = f"global const Record_{kind} *r = (global const Record_{kind} *)table;"
    return f"case {kind}: {{ {record} run_group_{kind}({pointers}r->g, r->v, r->s, group, room); break; }}"
