"""The two launches that solve a stretch of narrow band systems: elimination down it, and substitution back up.

A system has `lower` imaginary columns before its first and `upper` after its last, whose unknowns are zero. Row i then
starts in column i, and has `width + 1` entries.

Uncut, a work-item eliminates a whole system, as LAPACK does. A system may also be cut into chunks of rows. All columns
of a chunk but the `width` at each end have entries in that chunk alone, so a work-item can eliminate them, still with
partial pivoting. The first end fills in, and is called the spike. Each chunk leaves `width` rows in its two ends.
Together these are a shorter system, a staircase whose rows start in the same column `step = width` at a time.
"""

from typing import NamedTuple

from clarray.backends.opencl.compiler.programs import Program
from clarray.backends.opencl.kernels.dense.algebra_programs import build
from clarray.backends.opencl.launch import watchdog
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.tiled.operand import Operand
from clarray.backends.opencl.tiled.storage import TiledStorage
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType
from clarray.ops.linalg.banded import FAILED

_MOST_IN_REGISTERS = 128  # entries of a window


class Band(NamedTuple):
    """The form of the systems at one level. Level 0 has the user's own, and the later ones staircases."""

    lower: int
    upper: int
    level: int
    is_cut: bool

    @property
    def width(self) -> int:
        return self.lower + self.upper

    @property
    def step(self) -> int:
        return self.width if self.level else 1

    @property
    def spike(self) -> int:
        return self.width if self.is_cut else 0

    @property
    def carried(self) -> int:
        """How many rows are taken in but not yet eliminated."""
        return self.width if self.is_cut else self.lower

    @property
    def kept(self) -> int:
        """Entries in a row of U."""
        return self.spike + self.width + self.step

    @property
    def operations(self) -> int:
        """What one step costs a work-item, counting its wait for memory."""
        return 2000 + 16 * (self.carried + self.step) * self.kept


class Rows(NamedTuple):
    """Equations, by (system, row, entry) and (system, row, right-hand side)."""

    a: Strided
    b: Strided


class Sweep:
    """Some `rows` of systems of order n, in `chunks`. Between the launches, its U may leave the device."""

    def __init__(self, device: Device, band: Band, n: int, rows: range, chunks: int = 1) -> None:
        self.device, self.band, self.n, self.rows, self.chunks = device, band, n, rows, chunks
        self.idle = band.carried if band.is_cut or not rows.start else 0
        if band.is_cut:
            units, self.longer = divmod(len(rows) // band.step, chunks)
            self.length = units * band.step
        else:
            self.length, self.longer = len(rows) + (band.lower if rows.stop == n else 0), 0
        self._kept: list[TiledStorage] = []

    @property
    def solved(self) -> range:
        """The unknowns that substitution gives."""
        if self.band.is_cut:
            return self.rows
        first = self.rows.start - self.band.lower
        return range(first + self.idle, first + self.length)

    def eliminate(self, given: Rows, before: Rows, rest: Rows, status: Strided, least_exponent: int) -> None:
        """`before` is the `rest` of the rows above, and is read only if the systems are uncut and there are any."""
        (systems, _, columns), dtype, band = given.b.shape, given.b.dtype, self.band
        count, steps = systems * self.chunks, self.length + band.step * bool(self.longer)
        if self.device.traits.is_cpu:
            shapes = (count, steps, band.kept), (count, columns, steps)
        else:  # neighbouring work-items write to neighbouring places
            shapes = (steps, band.kept, count), (steps, count, columns)
        kept = [self.device.empty(shape, dtype) for shape in shapes]
        left = band.lower - self.rows.start
        bounds = len(self.rows), max(left, 0), min(left + self.n, len(self.rows) + 2 * band.width)
        sizes = _axes(*given, *rest) + integers(*bounds, least_exponent)
        constants = {
            "CARRIED": band.carried,
            "FAILED": FAILED,
            "IS_IN_ORDER": not (band.is_cut or band.level),
            "SCALES_ROWS": band.is_cut and not band.level,
            "BITS": 8 * dtypes.real_part(dtype).itemsize,
        }
        program = self._program("band_eliminate", dtype, **constants)
        self._launch(program, "band elimination", systems, kept, (*given, *before, *rest, *kept, status), sizes)
        self._kept = [TiledStorage.adopt(self.device, each) for each in kept]

    def substitute(self, x: Strided, ends: Strided, known: range) -> None:
        """Write the unknowns `solved` to x. `ends` holds those places, `known`, of the chunks' ends that are real."""
        kept = [Operand.of(each).read() for each in self._kept]
        self._kept.clear()
        x = shifted(x, self.solved.start - self.rows.start + self.band.lower)
        sizes = _axes(x, shifted(ends, known.start)) + integers(known.start, known.stop)
        program = self._program("band_substitute", x.dtype, LOWER=self.band.lower)
        self._launch(program, "band substitution", x.shape[0], kept, (*kept, ends, x), sizes)

    def _program(self, name: str, dtype: DType, **constants: int) -> Program:
        band, size = self.band, min(self.device.traits.group_size, 64)
        is_small = (band.carried + band.step) * band.kept <= _MOST_IN_REGISTERS
        constants |= {"WIDTH": band.width, "STEP": band.step, "SPIKE": band.spike, "IS_SMALL": is_small}
        return build(self.device, name, ("band", name), dtype, size, **constants)

    def _launch(
        self, program: Program, label: str, systems: int, kept: list[Strided], arrays: tuple[Strided, ...], sizes: bytes
    ) -> None:
        orders = ((0, 1, 2), (0, 2, 1)) if self.device.traits.is_cpu else ((2, 0, 1), (1, 0, 2))
        upper, right = (each.laid_out(each.layout.transposed(order)) for each, order in zip(kept, orders, strict=True))
        count, _, columns = right.shape
        sweep = integers(systems, self.chunks, columns, self.length, self.longer, self.idle) + _axes(upper, right)
        groups = ceil_div(count * columns, program.group_size)
        at_once = watchdog.groups_at_once(self.device.traits, groups, 32 * right.size * self.band.kept)
        self.device.launch(program, label, groups, [each.block for each in arrays], sweep, sizes, at_once=at_once)


def shifted(array: Strided, first: int) -> Strided:
    """The same elements, with their rows numbered from `first`."""
    return array._replace(offset=array.offset - first * array.strides[1])


def _axes(*arrays: Strided) -> bytes:
    return b"".join(integers(each.offset, *each.strides) for each in arrays)
