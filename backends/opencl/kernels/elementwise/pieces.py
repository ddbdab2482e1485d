"""Many copies into one buffer. Small ones share a launch, which would cost more than each of them."""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import extent_fields, unravelling
from clarray.backends.opencl.kernels.elementwise import maps
from clarray.backends.opencl.kernels.generated.launch import BuiltKernel, Launch
from clarray.backends.opencl.launch import spaces
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir import symbols

_RANK = 3
_PIECES = 10  # as many as 1,024 bytes of arguments describe
_SMALL_ON_CPU, _SMALL_ON_GPU = 1 << 12, 1 << 20  # elements
_PER_GROUP = 1024

Move = tuple[Strided, Strided]  # where a piece goes, and where it lies

_pack = struct.Struct(f"2i{_RANK}i{_RANK}I{_RANK}i{2 + 2 * _RANK}i" * _PIECES).pack


def launches(device: Device, moves: Sequence[Move]) -> Iterator[Launch]:
    """All pieces go to one buffer."""
    largest = _SMALL_ON_CPU if device.traits.is_cpu else _SMALL_ON_GPU
    is_small = [move[0].size <= largest and len(_axes(move)) <= _RANK for move in moves]
    small = list(compress(moves, is_small)) if sum(is_small) > 1 else []
    for move, is_shared in zip(moves, is_small, strict=True):
        if not (small and is_shared):
            yield maps.copy_launch(device, *move)
    for first in range(0, len(small), _PIECES):
        yield _shared_launch(device, small[first : first + _PIECES])


def _axes(move: Move) -> list[spaces.Axis]:
    to, source = move
    return spaces.collapsed(spaces.axes_of(to.shape, (to.strides, source.strides)), 2)


def _shared_launch(device: Device, moves: list[Move]) -> Launch:
    groups, pieces = 0, []
    for to, source in moves:
        axes = _axes((to, source))
        extents, (to_steps, source_steps) = spaces.unzip([(1, (0, 0))] * (_RANK - len(axes)) + axes)
        pieces.append((groups, to.size, *extent_fields(extents), to.offset, *to_steps, source.offset, *source_steps))
        groups += ceil_div(to.size, _PER_GROUP)
    target, spare = moves[0][0], _PIECES - len(moves)  # the last piece is repeated to fill the kernel's parameters
    packed = symbols.apply(_pack, *chain(*pieces), *pieces[-1] * spare)
    buffers = target.block, *(source.block for _, source in moves + moves[-1:] * spare)
    return Launch(_build(device, target.dtype.itemsize), (groups, 0, packed), (), buffers, (), "copy pieces")


@lru_cache(maxsize=64)
def _build(device: Device, itemsize: int) -> BuiltKernel:
    names = [f"source{k}" for k in range(_PIECES)]
    source = types.prelude() + types.defines(
        T=types.BITS_TYPES[itemsize],
        RANK=_RANK,
        PIECES=_PIECES,
        PER_GROUP=_PER_GROUP,
        SOURCE_NAMES=", ".join(names),
        SOURCE_PARAMETERS=", ".join(f"global const T *{name}" for name in names),
    )
    source += unravelling() + kernels.text("copy_pieces")
    return BuiltKernel(device.build("copy_pieces", source, device.traits.group_size))
