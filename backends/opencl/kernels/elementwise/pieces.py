"""Many copies into one buffer. Small ones share a launch, which would cost more than each of them."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import pack_extents, unravelling
from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.elementwise import maps
from clarray.backends.opencl.launch import spaces
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.layout import Layout

_RANK = 3
_PIECES = 10  # as many as 1,024 bytes of arguments describe
_SMALL_ON_CPU, _SMALL_ON_GPU = 1 << 12, 1 << 20  # elements
_PER_GROUP = 1024

Move = tuple[Layout, Layout]  # where a piece goes, and where it lies


class _Batch(NamedTuple):
    program: Program
    groups: int
    members: list[int]  # the last is repeated to fill the kernel's parameters
    pieces: bytes


class Copies(NamedTuple):
    dtype: DType
    batches: list[_Batch]
    alone: list[tuple[int, Move]]

    def run(self, device: Device, target: Block, sources: Sequence[Block]) -> None:
        """`sources` has a buffer for each move."""
        for index, (to, source) in self.alone:
            maps.copy(device, Strided(target, self.dtype, *to), Strided(sources[index], self.dtype, *source))
        for program, groups, members, pieces in self.batches:
            device.launch(program, "copy pieces", groups, [target, *map(sources.__getitem__, members)], pieces)


def prepare_copies(device: Device, dtype: DType, moves: Sequence[Move]) -> Copies:
    largest = _SMALL_ON_CPU if device.traits.is_cpu else _SMALL_ON_GPU
    small = [k for k, move in enumerate(moves) if prod(move[0].shape) <= largest and len(_axes(move)) <= _RANK]
    small = small if len(small) > 1 else []
    batches = [_batch(device, dtype, moves, small[first : first + _PIECES]) for first in range(0, len(small), _PIECES)]
    return Copies(dtype, batches, [(k, moves[k]) for k in sorted(set(range(len(moves))) - set(small))])


def _axes(move: Move) -> list[spaces.Axis]:
    to, source = move
    return spaces.collapsed(spaces.axes_of(to.shape, (to.strides, source.strides)), 2)


def _batch(device: Device, dtype: DType, moves: Sequence[Move], members: list[int]) -> _Batch:
    groups, pieces = 0, []
    for to, source in map(moves.__getitem__, members):
        axes = _axes((to, source))
        extents, (to_steps, source_steps) = spaces.unzip([(1, (0, 0))] * (_RANK - len(axes)) + axes)
        sides = integers(to.offset, *to_steps, source.offset, *source_steps)
        pieces.append(integers(groups, prod(extents)) + pack_extents(extents) + sides)
        groups += ceil_div(prod(extents), _PER_GROUP)
    spare = _PIECES - len(members)
    packed = b"".join(pieces) + pieces[-1] * spare
    return _Batch(_build(device, dtype.itemsize), groups, members + members[-1:] * spare, packed)


@lru_cache(maxsize=64)
def _build(device: Device, itemsize: int) -> Program:
    names = [f"source{k}" for k in range(_PIECES)]
    source = types.prelude() + types.defines(
        T=types.BITS_TYPES[itemsize],
        RANK=_RANK,
        PIECES=_PIECES,
        PER_GROUP=_PER_GROUP,
        SOURCE_NAMES=", ".join(names),
        SOURCE_PARAMETERS=", ".join(f"global const T *{name}" for name in names),
    )
    return device.build("copy_pieces", source + unravelling() + kernels.text("copy_pieces"), device.traits.group_size)
