"""Householder reduction of stacks of square matrices to real tridiagonal or upper bidiagonal form.

A step reflects the matrix from the right, so that one row ends early. It needs one product of the matrix
with a vector. Its change of rank one, or two if the matrix is Hermitian, waits in a panel of vectors,
and a matrix product applies the panel when it is full. For the bidiagonal form, steps on A and on a
copy of A^T take turns, so that both read along rows. Reflectors are left in the rows that are finished.
"""

from typing import NamedTuple

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch import tridiagonal_grid
from clarray.backends.opencl.launch.gemm import subtract_product
from clarray.backends.opencl.launch.householder import apply_reflectors
from clarray.backends.opencl.launch.maps import copy, dense_copy, fill
from clarray.backends.opencl.launch.spaces import ceil_div, integers
from clarray.backends.opencl.launch.spectral_programs import build
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops import dtypes

_DEPTH = 64  # vectors in a panel
_ROWS_AT_ONCE = 4
_X_ROW, _PANEL_ROW = 4, 6  # of the workspace: see condense.cl for those before


class Reflectors(NamedTuple):
    """A unitary matrix that leaves the first `skipped` coordinates alone."""

    columns: Strided
    taus: Strided
    skipped: int

    def apply(self, device: Device, c: Strided) -> None:
        n = c.shape[-1]
        packed = self.columns.submatrix(self.skipped, n, 0, n - self.skipped)
        apply_reflectors(device, packed, self.taus, c.submatrix(self.skipped, n, 0, n))


class Condensed(NamedTuple):
    """A Hermitian matrix is Q T Q^H, with Q in `sides`. Any other is conj(P) B Q^H, with P and Q."""

    bands: Strided  # (matrices, 2 n): zero, then the diagonal's entries with those beside it between them
    sides: list[Reflectors]


def condense(device: Device, a: Strided, is_hermitian: bool) -> Condensed:
    """The dense stack a is overwritten."""
    matrices, n, _ = a.shape
    panel = _Panel(device, a, is_hermitian)
    turned = a if is_hermitian else dense_copy(device, a.transposed())
    in_grid = tridiagonal_grid.largest_order(device, a) if is_hermitian else 0
    remaining = n  # rows and columns that are up to date, from the last finished one on
    for j in range(n):
        if remaining <= in_grid:
            tridiagonal_grid.reduce_corner(device, a, remaining, panel.bands, panel.taus)
            break
        panel.step(a, 0, j)
        if not is_hermitian:
            panel.step(turned, 1, j)
        if panel.depth == panel.capacity and j + 1 < n:
            remaining = n - j
            first = j if remaining <= in_grid else j + 1
            rest = a.submatrix(first, n, first, n)
            panel.subtract_from(rest)
            if not is_hermitian:
                copy(device, turned.submatrix(j + 1, n, j + 1, n), rest.transposed())
    right = Reflectors(a if is_hermitian else a.transposed(), panel.taus.at(slice(matrices), slice(2, None, 2)), 1)
    left = Reflectors(turned.transposed(), panel.taus.at(slice(matrices), slice(1, None, 2)), 0)
    return Condensed(panel.bands, [right] if is_hermitian else [left, right])


class _Panel:
    def __init__(self, device: Device, a: Strided, is_hermitian: bool) -> None:
        matrices, n, _ = a.shape
        self.device, self.is_hermitian = device, is_hermitian
        self.depth = self.steps = 0
        self.capacity = min(_DEPTH, (n - _PANEL_ROW) // 4 * 2)  # so that the workspace is no larger than a
        self.bands = device.empty((matrices, 2 * n), dtypes.real_part(a.dtype))
        self.taus = device.empty((matrices, 2 * n), a.dtype)
        self.work = device.empty((matrices, _PANEL_ROW + 2 * self.capacity, n), a.dtype)
        fill(device, self.work, 0)  # the first step reflects nothing, and only loads the first x
        traits = device.traits
        self.each = 256 if traits.is_cpu else 1
        constants = {"IS_HERMITIAN": is_hermitian, "ROWS": _ROWS_AT_ONCE, "DEPTH": _DEPTH, "EACH": self.each}
        size = traits.group_size
        self.update = build(device, "condense", "condense_update", a.dtype, size, **constants)
        constants["IS_HERMITIAN"] = False  # it makes no difference to the dots
        self.dots = build(device, "condense", "condense_dots", a.dtype, min(size, 128), **constants)

    def step(self, m: Strided, side: int, head: int) -> None:
        """Side 0 is A, and side 1 is A^T."""
        matrices, rows, n = self.work.shape
        top, parity, launch = head + side, self.steps % 2, self.device.launch
        sizes = integers(
            n, rows * n,
            (_PANEL_ROW + side * self.capacity) * n, (_PANEL_ROW + (1 - side) * self.capacity) * n,
            (_X_ROW + parity) * n, (_X_ROW + 1 - parity) * n,
            head, top, self.depth, 2 * head + side,
        )  # fmt: skip
        groups = ceil_div(n - top + self.depth + 1, _ROWS_AT_ONCE)
        launch(
            self.dots, "matrix times reflector", matrices * groups, (m.block, self.work.block), sizes + integers(groups)
        )
        groups = ceil_div(n - head, self.each * self.update.group_size)
        blocks = (m.block, self.work.block, self.bands.block, self.taus.block)
        launch(self.update, "next reflector", matrices * groups, blocks, sizes + integers(groups))
        self.depth += 2 if self.is_hermitian else 1
        self.steps += 1

    def subtract_from(self, corner: Strided) -> None:
        """Apply the full panel to the last rows and columns of A, and empty it."""
        n, middle = self.work.shape[-1], _PANEL_ROW + self.capacity
        left = self.work.submatrix(_PANEL_ROW, middle, n - corner.shape[-1], n)
        right = self.work.submatrix(middle, middle + self.capacity, n - corner.shape[-1], n)
        subtract_product(self.device, corner, left.transposed(), right)
        self.depth = 0
