"""The merge of divide and conquer: diag(d) + z z^T for eigenvalues, or diag(d) with z as a row for singular values.

The host deflates, after a sort: it sets aside each d_i whose z_i is negligible, or can be rotated
onto a close neighbour's. The device finds the other values and makes all the vectors.
"""

import math

import numpy as np

from clarray.backends.opencl.device import Device
from clarray.backends.opencl.launch.spaces import integers
from clarray.backends.opencl.launch.spectral_programs import build
from clarray.backends.opencl.memory.pool import Block
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.dtypes import FLOAT64, INT32, DType, HostArray

_OFFSET_ROW, _ROWS = 4, 6  # of `numbers` in secular.cl


def download(device: Device, array: Strided) -> HostArray:
    """A contiguous real array, in double precision."""
    result = np.empty(array.shape, array.dtype)
    device.memory.transfers.download(array.block, result, array.offset * array.dtype.itemsize)
    return result.astype(FLOAT64)


class Merge:
    """`values` rise if they are eigenvalues, and fall if they are singular values.

    For the latter, z is row `row` of the matrix, where d is zero. It may be longer than d by one.
    """

    def __init__(self, device: Device, dtype: DType, d: HostArray, z: HostArray, row: int | None = None) -> None:
        self._device, self._dtype, self._row, self._pitch = device, dtype, row, len(z)
        self._rotations: list[tuple[int, int, float, float]] = []
        self._spare = len(z) - len(d)
        # Powers of two bring the largest of d and z's contribution near 1.
        z_power = 2 if row is None else 1
        size = max(abs(d).max(), math.hypot(*z.tolist()) ** z_power)
        exponent = (math.frexp(size)[1] + 1) // 2 * 2
        self._d: list[float] = np.ldexp(d, -exponent).tolist()
        self._z: list[float] = np.ldexp(z, -exponent // z_power).tolist()
        if self._spare and row is not None:
            self._rotate(len(d), row)
        self._live = self._deflate(float(np.finfo(dtype).eps) * math.ldexp(size, -exponent)) if size else []

        values, sources = np.array(self._d), ~np.arange(len(z))
        values[self._live], sources[self._live] = self._solve(), np.arange(len(self._live))
        order = np.argsort(values if row is None else -values, kind="stable")
        sources[: len(d)] = sources[order]
        self.values: HostArray = np.ldexp(values[order], exponent)
        rotated = [[rotation[which] for rotation in self._rotations] for which in (0, 1)]
        self._indices = self._table(INT32, 4, self._live, sources, *rotated)

    def vectors(self, is_left: bool = False) -> Strided:
        """Columns, in the order of `values`. After the right singular vectors comes the null vector, if any."""
        order = self._pitch - self._spare * is_left
        rows = self._device.empty((order, order), self._dtype)
        self._launch("vectors", order, (self._numbers.block, self._indices.block, rows.block), is_left)
        return rows.transposed()

    def _rotate(self, p: int, q: int) -> None:
        """Move all of z_p onto z_q."""
        z = self._z
        length = math.hypot(z[p], z[q])
        self._rotations.append((p, q, z[q] / length, z[p] / length) if length > 1e-150 else (p, q, 1.0, 0.0))
        z[p], z[q] = 0.0, length

    def _deflate(self, noise: float) -> list[int]:
        """The indices that remain, by rising d. Their d are well apart, and their z well above zero."""
        d, z, row, tolerance = self._d, self._z, self._row, 2 * noise
        weight = math.hypot(*z) if row is None else 1
        live: list[int] = []
        for q in np.argsort(d, kind="stable").tolist():
            if q == row or abs(z[q]) * weight <= tolerance:
                continue
            if row is not None:
                d[q] = max(d[q], tolerance)
            if live:
                p = live[-1]
                gap, square = d[q] - d[p], z[p] ** 2 + z[q] ** 2
                if gap * abs(z[p] * z[q]) <= tolerance * square:
                    shift = gap * z[p] ** 2 / square
                    d[p], d[q] = d[p] + shift, d[q] - shift
                    self._rotate(live.pop(), q)
            live.append(q)
        if row is None:
            return live
        z[row] = math.copysign(max(abs(z[row]), noise), z[row])
        return [row, *live]

    def _solve(self) -> HostArray:
        poles, count = np.array(self._d, self._dtype)[self._live], len(self._live)
        angles = [[rotation[which] for rotation in self._rotations] for which in (2, 3)]
        self._numbers = self._table(self._dtype, _ROWS, poles, np.array(self._z)[self._live], *angles)
        if not count:
            return poles
        self._launch("roots", count, (self._numbers.block,))
        self._launch("weights", count, (self._numbers.block,))
        offsets = download(self._device, self._numbers.at(_OFFSET_ROW, slice(count)))
        origins = poles[np.arange(count) + (offsets < 0)].astype(FLOAT64)
        roots: HostArray = origins + offsets if self._row is None else np.sqrt(origins**2 + offsets)
        return roots

    def _table(self, dtype: DType, height: int, *rows: HostArray | list[int] | list[float]) -> Strided:
        table = np.zeros((height, self._pitch), dtype)
        for target, row in zip(table, rows, strict=False):
            target[: len(row)] = row
        return self._device.upload(table, dtype)

    def _launch(self, stage: str, groups: int, blocks: tuple[Block, ...], is_left: bool = False) -> None:
        device = self._device
        program = build(device, "secular", f"secular_{stage}", self._dtype, min(device.traits.group_size, 64))
        sizes = integers(
            self._pitch, len(self._live), self._row is not None,
            groups, is_left, self._spare * is_left, len(self._rotations),
        )  # fmt: skip
        device.launch(program, f"secular {stage}", groups, blocks, sizes)
