"""LU factorisation and solves of any size.

A matrix that does not fit is factored in bands of whole columns, so that pivoting sees the whole
column. Each band is brought up to date by all earlier ones (left-looking), and written once.
"""

from clarray.backends import progress
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch import lu_small
from clarray.backends.opencl.launch.lu import exchange_rows, factor_columns
from clarray.backends.opencl.launch.maps import dense_copy
from clarray.backends.opencl.launch.spaces import round_up
from clarray.backends.opencl.launch.stacks import as_stack
from clarray.backends.opencl.launch.triangular import solve_triangular
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.operand import Operand, fits_whole
from clarray.backends.opencl.routines import blocked
from clarray.backends.opencl.routines.registry import implements
from clarray.backends.opencl.routines.triangular import (
    band_shape,
    band_storage,
    load_band,
    solve_in_bands,
    stack_copy,
    sweep,
)
from clarray.backends.opencl.storage import TiledStorage
from clarray.ops import tiling
from clarray.ops.dtypes import INT32
from clarray.ops.lu import LuFactor, LuSolve
from clarray.ops.tiling import Box, spans


@implements(LuFactor)
def run_lu_factor(device: Device, routine: LuFactor, a: Operand) -> list[TiledStorage]:
    # A stack of narrow matrices is all panel, and the panel kernel works on a copy.
    if fits_whole(device, [a.storage], [(a.shape, a.dtype)] * 2):
        pivots = device.empty((*a.shape[:-2], a.shape[-1]), INT32)
        if lu_small.suits(a.shape):
            lu = device.empty(a.shape, a.dtype)
            lu_small.factor(device, as_stack(device, a.read()), lu, pivots)
        else:
            lu = dense_copy(device, a.read())
            factor_columns(device, as_stack(device, lu), as_stack(device, pivots, core_rank=1))
        return [TiledStorage.adopt(device, lu), TiledStorage.adopt(device, pivots)]
    a = blocked.boxed(device, a)
    band = band_shape(device, a.shape, a.dtype)
    packed, all_pivots = (
        band_storage(device, a.shape, a.dtype, band),
        band_storage(device, (*a.shape[:-2], a.shape[-1]), INT32, (*band[:-2], a.shape[-1])),
    )
    for stack in blocked.each_block(a.shape[:-2], band[:-2], routine.name):
        pivots = device.empty((*tiling.extents(stack), a.shape[-1]), INT32)
        _factor_in_bands(device, a, packed, stack, as_stack(device, pivots, core_rank=1), band[-1])
        all_pivots.write((*stack, range(a.shape[-1])), pivots)
    return [packed, all_pivots]


def _factor_in_bands(device: Device, a: Operand, packed: TiledStorage, stack: Box, pivots: Strided, width: int) -> None:
    m, n = a.shape[-2:]
    # Every later band reads the earlier ones, so the narrowest goes first.
    step = packed.tile_shape[-1] if width < n else width
    first = min(round_up((n - 1) % width + 1, step), n)
    bands = [range(first), *spans(range(first, n), width)]
    room = device.empty((*tiling.extents(stack), m, width), a.dtype)
    streams = blocked.is_streaming(device, a.storage, packed)
    for index, own in enumerate(progress.tracked(bands, len(bands), LuFactor.name)):
        box = (*stack, range(m), own)
        band = load_band(device, a, box, room)
        x = as_stack(device, band)
        for earlier in bands[:index]:
            # L's columns still have the row order of their own time, so exchanges and updates take turns.
            exchange_rows(device, x, pivots, earlier)
            sweep(device, Operand.of(packed), stack, x, earlier, lower=True, unit=True)
        factor_columns(device, x, pivots, own.start)
        packed.write(box, band)
        if streams:
            packed.write_behind(box)
    for own in bands[-2::-1]:  # the latest first, since it may still be on the device
        box = (*stack, range(own.stop, m), own)
        below = load_band(device, Operand.of(packed), box, room)
        x = as_stack(device, below)
        # Pivots count rows from the top of the matrix, and none of these points above the band.
        exchange_rows(device, x._replace(offset=-own.stop * x.strides[1]), pivots, range(own.stop, n))
        packed.write(box, below)
        if streams:
            packed.write_behind(box)


@implements(LuSolve)
def run_lu_solve(device: Device, routine: LuSolve, lu: Operand, pivots: Operand, b: Operand) -> list[TiledStorage]:
    everything = range(lu.shape[-1])
    if fits_whole(
        device, {lu.storage, pivots.storage, b.storage}, [(b.shape, b.dtype), *stack_copy(lu), *stack_copy(b)]
    ):
        t, steps = as_stack(device, lu.read()), as_stack(device, pivots.read(), core_rank=1)
        if lu_small.suits(lu.shape):
            result = device.empty(b.shape, b.dtype)
            lu_small.solve(device, t, steps, as_stack(device, b.read()), result)
        else:
            result = dense_copy(device, b.read())
            x = as_stack(device, result)
            exchange_rows(device, x, steps, everything)
            solve_triangular(device, t, x, lower=True, unit=True)
            solve_triangular(device, t, x, lower=False, unit=False)
        return [TiledStorage.adopt(device, result)]
    lu, pivots = blocked.boxed(device, lu), blocked.boxed(device, pivots)

    def solve(stack: Box, x: Strided) -> None:
        exchange_rows(device, x, as_stack(device, pivots.read((*stack, everything)), core_rank=1), everything)
        sweep(device, lu, stack, x, everything, lower=True, unit=True)
        sweep(device, lu, stack, x, everything, lower=False, unit=False)

    return [solve_in_bands(device, b, solve, routine.name)]
