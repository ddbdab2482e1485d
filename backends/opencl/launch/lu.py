"""LU with partial pivoting: P A = L U.

Halve the columns. Factor the left half, solve for the top of the right half, subtract their product
from the rest, and factor that. Only narrow panels are left to a kernel of their own.
"""

from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch import grid
from clarray.backends.opencl.launch.gemm import subtract_product
from clarray.backends.opencl.launch.spaces import ceil_div, integers, round_up
from clarray.backends.opencl.launch.stacks import split_point
from clarray.backends.opencl.launch.triangular import solve_triangular
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.opencl.programs import Program
from clarray.ops.dtypes import DType

_PANEL_WIDTH = 16
_CPU_ROWS_AT_ONCE = 16


def factor_columns(device: Device, a: Strided, pivots: Strided, diagonal: int = 0) -> None:
    """Factor a stack of tall blocks in place.

    The blocks are columns of larger matrices, whose diagonal they meet in row `diagonal`. Rows above
    that are left alone. `pivots` has an entry for each row, of which those from `diagonal` on are set.
    """
    kind = _GridPanels if _GridPanels.suit(device, a) else _GroupPanels
    kind(device, a, pivots, diagonal).factor(0, a.shape[-1])


def exchange_rows(device: Device, a: Strided, pivots: Strided, steps: range, skip: range = range(0)) -> None:
    """Apply these steps of `pivots` to a stack's rows, in all columns but `skip`."""
    matrices, _, columns = a.shape
    size = min(device.traits.group_size, 256 if columns > 8 else 64)
    each = 256 if device.traits.is_cpu else max(size // 8, 1)
    groups = ceil_div(columns, each)
    sizes = integers(
        a.offset, *a.strides, pivots.offset, *pivots.strides,
        columns, groups, steps.start, steps.stop, skip.start, skip.stop,
    )  # fmt: skip
    text = "exchange_rows_cpu" if device.traits.is_cpu else "exchange_rows_gpu"
    program = _build(device, "exchange_rows", (text,), a.dtype, size, EACH=each)
    device.launch(program, "exchange rows", matrices * groups, (a.block, pivots.block), sizes)


class _Factorisation:
    width: int

    def __init__(self, device: Device, a: Strided, pivots: Strided, diagonal: int) -> None:
        self.device, self.a, self.pivots, self.diagonal = device, a, pivots, diagonal

    def factor_panel(self, panel: Strided, top: int, left: int) -> None:
        """Factor the panel whose corner is at (top, left), and exchange rows in all of `a`."""
        raise NotImplementedError

    def factor(self, left: int, right: int) -> None:
        a, top, rows = self.a, self.diagonal + left, self.a.shape[1]
        if right - left <= self.width:
            self.factor_panel(a.submatrix(top, rows, left, right), top, left)
            return
        middle = left + split_point(right - left, self.width)
        below = self.diagonal + middle
        self.factor(left, middle)
        upper, rest = a.submatrix(top, below, middle, right), a.submatrix(below, rows, middle, right)
        solve_triangular(self.device, a.submatrix(top, below, left, middle), upper, lower=True, unit=True)
        subtract_product(self.device, rest, a.submatrix(below, rows, left, middle), upper)
        self.factor(middle, right)


class _GroupPanels(_Factorisation):
    """One work-group for each matrix, on any device."""

    def __init__(self, device: Device, a: Strided, pivots: Strided, diagonal: int) -> None:
        super().__init__(device, a, pivots, diagonal)
        column_bytes = a.shape[0] * self._pitch(a.shape[1]) * a.dtype.itemsize
        affordable = max(device.memory.limits.scratch // column_bytes, 1)
        self.width = min(_PANEL_WIDTH, 1 << (affordable.bit_length() - 1))

    def _pitch(self, rows: int) -> int:
        return round_up(rows, 8) + _CPU_ROWS_AT_ONCE if self.device.traits.is_cpu else rows

    def factor_panel(self, panel: Strided, top: int, left: int) -> None:
        device, pivots, (matrices, rows, width) = self.device, self.pivots, panel.shape
        size = min(device.traits.group_size, 32 if rows <= 128 else 256)
        each, pitch = _CPU_ROWS_AT_ONCE if device.traits.is_cpu else 4, self._pitch(rows)
        work = device.empty((matrices, width, pitch), panel.dtype)
        sizes = integers(panel.offset, *panel.strides, rows, width, pitch, pivots.offset + top, pivots.strides[0], top)
        program = _build(device, "lu_panel", ("lu_panel",), panel.dtype, size, EACH=each, WIDTH=_PANEL_WIDTH)
        device.launch(program, "LU panel", matrices, (panel.block, pivots.block, work.block), sizes)
        if width < self.a.shape[-1]:
            exchange_rows(device, self.a, pivots, range(top, top + width), skip=range(left, left + width))


class _GridPanels(_Factorisation):
    """One matrix, with a work-item for each row."""

    @staticmethod
    def _slots(device: Device) -> int:
        return 2 * device.traits.compute_units * (1 + 32)

    @classmethod
    def suit(cls, device: Device, a: Strided) -> bool:
        matrices, rows, _ = a.shape
        fits = matrices == 1 and 32 < rows <= 512 * device.traits.compute_units
        return fits and grid.is_available(device, cls._slots(device))

    def __init__(self, device: Device, a: Strided, pivots: Strided, diagonal: int) -> None:
        super().__init__(device, a, pivots, diagonal)
        self.width = 16 if a.dtype.itemsize == 16 else 32
        units = device.traits.compute_units
        size = 256 if a.shape[1] <= 256 * units else 512
        texts = ("grid_sync", "lu_panel_grid")
        self._program = _build(device, "lu_panel_grid", texts, a.dtype, size, WIDTH=self.width, MOST_GROUPS=units)
        self._mailbox = grid.mailbox(device, self._slots(device))

    def factor_panel(self, panel: Strided, top: int, left: int) -> None:
        (_, rows, width), pivots = panel.shape, self.pivots
        sizes = integers(panel.offset, *panel.strides[1:], rows, width, pivots.offset + top, top, left + 1)
        blocks = (panel.block, pivots.block, self._mailbox.block)
        self.device.launch(self._program, "LU panel", ceil_div(rows, self._program.group_size), blocks, sizes)
        exchange_rows(self.device, self.a, pivots, range(top, top + width))


@lru_cache(maxsize=64)
def _build(device: Device, name: str, texts: tuple[str, ...], dtype: DType, size: int, **constants: int) -> Program:
    source = types.algebra(dtype) + types.defines(**constants) + "".join(map(kernels.text, texts))
    return device.build(name, source, size)
