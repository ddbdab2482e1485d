"""Narrow band systems of any length and number, a block of systems, rows and right-hand sides at a time.

Systems that are too few to fill the device are cut into chunks: see `sweeps.py`. That is partial pivoting with the
columns in another order than LAPACK's. It fails where a pivot may be a rounded zero, or entries grow.
"""

import itertools
from collections.abc import Iterator
from math import log2

import numpy as np

from clarray.backends.opencl.kernels.banded.sweeps import Band, Rows, Sweep
from clarray.backends.opencl.kernels.elementwise.maps import fill
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.limits import MOST_ELEMENTS
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled import blocked
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.registry import implements
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir.dtypes import INT32
from clarray.ops.ir.sizes import format_bytes
from clarray.ops.ir.tiling import Box
from clarray.ops.linalg.banded import REORDERED, BandedSolve

_SHORTENING = 30  # from one level to the next
_WIDEST_CUT = 8  # a window of the staircase has 6 width² entries
_SHORTEST_CUT_ON_A_GPU, _SHORTEST_CUT_ON_A_CPU = 1 << 11, 1 << 16


@implements(BandedSolve)
def run_banded_solve(device: Device, op: BandedSolve, a: Operand, b: Operand) -> list[TiledStorage]:
    a, b = (each if each.storage.is_whole else blocked.boxed(device, each) for each in (a, b))
    is_cut, status = op.may_reorder and _is_worth_cutting(device, op, b), device.empty((), INT32)
    fill(device, status, REORDERED if is_cut else 0)
    x = _Level(device, Band(op.lower, op.upper, 0, is_cut), a, b, status).solve()
    return [x, TiledStorage.adopt(device, status)]


def _is_worth_cutting(device: Device, op: BandedSolve, b: Operand) -> bool:
    (systems, n, columns), units = b.shape, device.traits.compute_units
    if op.lower + op.upper > _WIDEST_CUT:
        return False
    if device.traits.is_cpu:  # chunks take nearly three times the work
        return 3 * systems * columns <= units and n >= _SHORTEST_CUT_ON_A_CPU
    return systems * columns < 64 * units and n >= _SHORTEST_CUT_ON_A_GPU


class _Level:
    """At level 0, `a` has LAPACK's diagonals. A staircase comes by rows, and stands for `order` rows of the user's."""

    def __init__(self, device: Device, band: Band, a: Operand, b: Operand, status: Strided, order: int = 0) -> None:
        self.device, self.band, self.a, self.b, self.status = device, band, a, b, status
        self.n = b.shape[1]
        self.order = order or self.n
        self.x = TiledStorage(device, b.shape, b.dtype)
        self.block = self._block_shape()

    def solve(self) -> TiledStorage:
        if self.band.is_cut:
            self._solve_in_chunks()
        else:
            for systems, columns in self._problems():
                self._solve_in_order(systems, columns)
        return self.x

    def _solve_in_order(self, systems: range, columns: range) -> None:
        band, sweeps = self.band, [Sweep(self.device, self.band, self.n, rows) for rows in self._stretches()]
        before = None
        for sweep in sweeps:
            shapes = ((len(systems), max(band.carried, 1), count) for count in (band.width, len(columns)))
            rest = Rows(*(self.device.empty(shape, self.b.dtype) for shape in shapes))
            given = self._read((systems, sweep.rows, columns))
            sweep.eliminate(given, before or given, rest, self.status, self._least_exponent())
            before = rest
            del given
        for sweep in reversed(sweeps):
            first = sweep.solved.stop
            known = range(first, min(first + band.width, self.n))
            with self.x.editing((systems, sweep.solved, columns)) as x:
                ends = self.x.read((systems, known, columns)) if known else x
                sweep.substitute(x, ends, range(band.width, band.width + len(known)))
            del x, ends

    def _solve_in_chunks(self) -> None:
        device, band, width = self.device, self.band, self.band.width
        stretches = self._stretches()
        counts = [ceil_div(len(rows), _SHORTENING * width) for rows in stretches]
        *starts, n = itertools.accumulate((width * count for count in counts), initial=0)
        a, b = (TiledStorage(device, (self.b.shape[0], n, each), self.b.dtype) for each in (2 * width, self.b.shape[2]))
        sweeps = []
        for systems, columns in self._problems():
            for rows, count, start in zip(stretches, counts, starts, strict=True):
                sweep, left = Sweep(device, band, self.n, rows, count), range(start, start + width * count)
                given = self._read((systems, rows, columns))
                with (
                    a.editing((systems, left, range(2 * width))) as rest_a,
                    b.editing((systems, left, columns)) as rest,
                ):
                    sweep.eliminate(given, given, Rows(rest_a, rest), self.status, self._least_exponent())
                sweeps.append((sweep, systems, left, columns))
                del given, rest_a, rest
        shorter = band._replace(level=band.level + 1, is_cut=n > 4 * _SHORTENING * width)
        ends = _Level(device, shorter, Operand.of(a), Operand.of(b), self.status, self.order).solve()
        for sweep, systems, left, columns in reversed(sweeps):
            first = left.start - band.lower
            known = range(max(first, 0), min(left.stop + band.upper, n))
            with self.x.editing((systems, sweep.solved, columns)) as x:
                sweep.substitute(
                    x, ends.read((systems, known, columns)), range(known.start - first, known.stop - first)
                )
            del x

    def _read(self, box: Box) -> Rows:
        (systems, rows, _), band = box, self.band
        if band.level:
            return Rows(self.a.read((systems, rows, range(2 * band.width))), self.b.read(box))
        first = rows.start - band.lower
        reached = range(max(first, 0), min(rows.stop + band.upper, self.n))
        diagonals = self.a.read((systems, range(band.width + 1), reached))
        across_stack, down, along = diagonals.strides
        offset = diagonals.offset + band.width * down + (first - reached.start) * along
        shape, strides = (len(systems), len(rows), band.width + 1), (across_stack, along, along - down)
        return Rows(Strided(diagonals.block, diagonals.dtype, offset, shape, strides), self.b.read(box))

    def _least_exponent(self) -> int:
        """Of a pivot that cannot be a rounded zero, where rows were scaled to one.

        The errors of all rows that went into it may add up. Beyond 1 / √eps rows they damp each other.
        """
        eps = float(np.finfo(self.b.dtype).eps)
        rows = self.order / self.n * (_SHORTENING * self.band.width if self.band.is_cut else self.n)
        return round(log2(2 * min(rows * eps, eps**0.5)))

    def _block_shape(self) -> tuple[int, int, int]:
        """How many systems, rows and right-hand sides one launch takes."""
        band, traits, (systems, n, columns) = self.band, self.device.traits, self.b.shape
        room = min(self.device.memory.limits.scratch // self.b.dtype.itemsize, MOST_ELEMENTS // 2)
        room = room * 7 // 8  # chunks differ in length
        least = min(n, 8 * band.width if band.is_cut else 2 * (band.width + band.step))
        columns = min(columns, room // (least + band.width) - band.kept)
        if columns < 1:
            needed = format_bytes(2 * (least + band.width) * (band.kept + 1) * self.b.dtype.itemsize)
            raise MemoryError(f"solve_banded needs a max_buffer of {needed}, and eight times that as memory_limit")
        rows = min(n, room // (band.kept + columns) - band.width)
        if traits.has_watchdog and not band.is_cut:
            rows = min(rows, max(least, watchdog.range_operations(traits) // traits.compute_units // band.operations))
        return min(systems, room // ((rows + band.width) * (band.kept + columns))), rows, columns

    def _problems(self) -> Iterator[Box]:
        """Blocks of systems and right-hand sides."""
        return blocked.each_block(self.b.shape[::2], self.block[::2], BandedSolve.name)

    def _stretches(self) -> list[range]:
        """The rows, in parts of about one length."""
        step = self.band.step
        units = self.n // step
        count = ceil_div(units, self.block[1] // step)
        return [range(step * (units * k // count), step * (units * (k + 1) // count)) for k in range(count)]
