"""The diagonal format. `data[d, j]` is the element in column j of the diagonal `offsets[d]`."""

from typing import Any, Self

import numpy as np

from clarray._core.array import Array
from clarray._core.control import asnumpy
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import INT64, DType, HostArray, Shape
from clarray.scipy.sparse._base import as_data
from clarray.scipy.sparse._indexing import Indexing
from clarray.scipy.sparse._patterns import Pattern, index_type, snapshot, take, version
from clarray.scipy.sparse._rows import Rows


class Diagonal(Indexing):
    """It does its work in compressed rows, which it keeps for as long as it stays the same."""

    format = "dia"

    offsets: HostArray  # these are few, and decide shapes
    _known: tuple[Any, Rows] | None = None

    @classmethod
    def _of(cls, data: Array, offsets: HostArray, shape: Shape) -> Self:
        self = object.__new__(cls)
        self.data, self._shape, self._reordered, self._known = data, shape, {}, None
        self.offsets = offsets.astype(index_type(*shape, int(abs(offsets).max(initial=0))))
        return self

    @classmethod
    def _of_parts(cls, parts: tuple[Any, ...], shape: Shape | None, dtype: DType | None) -> Any:
        if len(parts) != 2:
            raise ValueError("unrecognized form for dia_array constructor")
        if shape is None:
            raise ValueError("expected a shape argument")
        self = cls._of(xp.atleast_2d(as_data(parts[0], dtype)), np.atleast_1d(asnumpy(parts[1])), shape)
        self._check()
        return self

    @classmethod
    def _of_canonical(cls, rows: Rows) -> Self:
        pattern, values = rows
        columns = pattern.indices.astype(INT64)
        offsets, diagonals = xp.unique(columns - pattern.rows(), return_inverse=True)
        data = xp.zeros((len(offsets), int(columns.max(initial=-1)) + 1), values.dtype)
        data[diagonals, columns] = values
        return cls._of(data, asnumpy(offsets), pattern.shape)

    @staticmethod
    def _parts_of(x: Any) -> tuple[Any, ...]:
        return x.data, x.offsets

    def _check(self) -> HostArray:
        offsets = asnumpy(self.offsets).astype(INT64)
        if offsets.ndim != 1:
            raise ValueError("offsets array must have rank 1")
        if self.data.ndim != 2:
            raise ValueError("data array must have rank 2")
        if len(self.data) != len(offsets):
            raise ValueError(
                f"number of diagonals ({len(self.data)}) does not match the number of offsets ({len(offsets)})"
            )
        if len(np.unique(offsets)) != len(offsets):
            raise ValueError("offset array contains duplicate values")
        return offsets

    @property
    def _width(self) -> int:
        """Columns from this one on have no entries."""
        return min(self.data.shape[1], self._shape[1])

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros among them."""
        offsets = self._check()
        return int((np.minimum(self._shape[0] + offsets, self._width) - offsets.clip(0)).clip(0).sum())

    def _with_data(self, data: Array) -> Self:
        return self._of(data, self._check(), self._shape)

    def _by_rows(self, diagonals: HostArray) -> tuple[Array, Array]:
        """The columns and values of these diagonals, with a row for each of the matrix. Values outside it are zeros."""
        columns = xp.arange(self._shape[0])[:, None] + self._check()[diagonals]
        if not self.data.size:
            return columns, xp.zeros(columns.shape, self.dtype)
        values = take(self.data.ravel(), columns + diagonals * self.data.shape[1])
        return columns, xp.where((columns >= 0) & (columns < self._width), values, self.dtype.type(0))

    def _transposed(self) -> Any:
        offsets = self._check()
        return self._of(snapshot(self._by_rows(np.arange(len(offsets)))[1].T), -offsets, self._shape[::-1])

    def _factor(self, is_transposed: bool) -> Rows:
        """Zeros are among them, as in SciPy, so that they carry a NaN or an infinity into the product."""
        state = self._shape, version(self.data), asnumpy(self.offsets).tolist()
        if self._known is None or self._known[0] != state:
            columns, values = self._by_rows(np.argsort(self._check()))
            kept = xp.flatnonzero((columns >= 0) & (columns < self._width))
            indptr = xp.searchsorted(kept, xp.arange(len(values) + 1) * values.shape[1])
            pattern = Pattern(indptr, take(columns.ravel(), kept), self._shape, is_canonical=True)
            self._known, self._reordered = (state, Rows(pattern, take(values.ravel(), kept))), {}
        rows = self._known[1]
        return self._in_order_of(rows.pattern.transposed, rows.values, self.data) if is_transposed else rows

    def _rows(self) -> Rows:
        return self._factor(False).without_zeros()

    def _columns(self) -> Rows:
        return self._factor(True).without_zeros()

    def _entries(self) -> tuple[tuple[Array, ...], Array]:
        coords, values = super()._entries()
        return coords, snapshot(values)
