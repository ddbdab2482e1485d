"""Compressed sparse rows and columns. The arrays of a CSC matrix are those of its transpose in CSR format."""

from typing import Any, Self

from clarray._core.array import Array
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import DType, Shape
from clarray.scipy.sparse._arguments import checked_shape
from clarray.scipy.sparse._base import CLASSES, as_data, or_in_scipy
from clarray.scipy.sparse._indexing import Indexing
from clarray.scipy.sparse._patterns import Pattern, checked_pattern, flat_positions, snapshot, take, version
from clarray.scipy.sparse._rows import Rows


class Compressed(Indexing):
    indices: Array
    indptr: Array
    _known: tuple[Any, Pattern]  # the state of the public arrays when they last passed the check, and their pattern

    @classmethod
    def _of(cls, pattern: Pattern, data: Array) -> Self:
        return cls._of_checked(pattern, data, snapshot(pattern.indices), snapshot(pattern.indptr))

    @classmethod
    def _of_checked(cls, pattern: Pattern, data: Array, indices: Array, indptr: Array) -> Self:
        self = object.__new__(cls)
        self.data = data
        vars(self).update(indices=indices, indptr=indptr, _shape=cls._oriented(pattern.shape), _reordered={})
        self._known = self._state(), pattern
        return self

    @classmethod
    def _oriented(cls, shape: Shape) -> Shape:
        """The shape of the pattern for that of the array, and the other way round."""
        return shape[::-1] if cls.format == "csc" else (1, *shape)[-2:]

    @classmethod
    def _of_parts(cls, parts: tuple[Any, ...], shape: Shape | None, dtype: DType | None) -> Any:
        if len(parts) == 2:
            return CLASSES["coo", cls._is_matrix]._of_parts(parts, shape, dtype)
        if len(parts) != 3:
            raise ValueError(f"unrecognized {cls.__name__} constructor input: {parts}")
        data, indices, indptr = as_data(parts[0], dtype), xp.asarray(parts[1]), xp.asarray(parts[2])
        if shape is None:
            if not indices.size or not indptr.ndim:
                raise ValueError("unable to infer matrix dimensions")
            shape = checked_shape(cls._oriented((len(indptr) - 1, int(indices.max()) + 1)))
        pattern = checked_pattern(indptr, indices, data, cls._oriented(shape))
        if len(data) == pattern.nnz and indices.dtype == indptr.dtype == pattern.indices.dtype:
            self = cls._of_checked(pattern, data, indices, indptr)
        else:
            self = cls._of(pattern, data if len(data) == pattern.nnz else data[: pattern.nnz])
        self._shape = shape
        return self

    @staticmethod
    def _parts_of(x: Any) -> tuple[Any, ...]:
        return x.data, x.indices, x.indptr

    def _state(self) -> tuple[Any, ...]:
        return self._oriented(self._shape), self.data.shape, version(self.indices, self.indptr)

    def _check(self) -> Pattern:
        if (state := self._state()) != self._known[0]:
            self._known = state, checked_pattern(self.indptr, self.indices, self.data, state[0])
            self._reordered = {}
        return self._known[1]

    def _stored(self) -> Rows:
        """The rows of a CSR array, or the columns of a CSC one."""
        pattern, data = self._check(), self.data
        return Rows(pattern, data if data.shape[0] == pattern.nnz else data[: pattern.nnz])

    def _holding(self, rows: Rows) -> Self:
        twin = self._of(*rows)
        twin._shape = self._shape
        return twin

    def _with_data(self, data: Array) -> Self:
        pattern = self._check()
        return self._holding(Rows(pattern, data if len(data) == pattern.nnz else data[: pattern.nnz]))

    def _transposed(self) -> Any:
        if self.ndim == 1:
            return self
        other = CLASSES["csr" if self.format == "csc" else "csc", self._is_matrix]
        twin = other._of_checked(self._check(), self.data, self.indices, self.indptr)
        twin._reordered = self._reordered
        return twin

    def _rows(self) -> Rows:
        rows = self._stored()
        return rows if self.format == "csr" else self._in_order_of(rows.pattern.transposed, rows.values, self.data)

    def _entries(self) -> tuple[tuple[Array, ...], Array]:
        pattern, values = self._stored()
        coords = pattern.rows(), pattern.indices
        return coords[::-1] if self.format == "csc" else coords[-self.ndim :], values

    def _summed(self) -> Self:
        return self if self.has_canonical_format else self._holding(self._stored().canonical())

    def _overwrite(self, rows: Array, columns: Array, values: Array) -> bool:
        pattern, data = self._stored()
        if not pattern.nnz:
            return False
        keys = pattern.keys()
        order = xp.arange(len(keys)) if pattern.is_sorted else xp.argsort(keys, stable=True)
        keys = keys if pattern.is_sorted else take(keys, order)
        written = flat_positions((columns, rows) if self.format == "csc" else (rows, columns), pattern.shape)
        firsts = xp.searchsorted(keys, written)
        if (xp.searchsorted(keys, written, "right") - firsts != 1).any():
            return False
        xp.put(data, take(order, firsts), values, mode="clip")
        return True

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros among them."""
        return self._check().nnz

    @property
    def has_canonical_format(self) -> bool:
        """Whether the indices are sorted and have no duplicates. It is found out, so assigning to it does nothing."""
        return self._check().is_canonical

    @has_canonical_format.setter
    def has_canonical_format(self, claim: bool) -> None:
        pass

    @property
    def has_sorted_indices(self) -> bool:
        """Whether the indices are sorted. It is found out, so assigning to it does nothing."""
        return self._check().is_sorted

    @has_sorted_indices.setter
    def has_sorted_indices(self, claim: bool) -> None:
        pass

    def check_format(self, full_check: bool = True) -> None:
        """Raise an error if the arrays are malformed. The check is always the full one."""
        self._check()

    def prune(self) -> None:
        """Drop what `data` and `indices` hold beyond the last entry."""
        if self.nnz < len(self.data):
            self._adopt(self._holding(self._stored()))

    @or_in_scipy
    def sum_duplicates(self) -> None:
        """Sort the indices and add up entries that have one place, in place."""
        self._adopt(self._summed())

    def eliminate_zeros(self) -> None:
        """Drop the entries that are zero, in place."""
        rows = self._stored()
        if (fewer := rows.without_zeros()) is not rows:
            self._adopt(self._holding(fewer))

    @or_in_scipy
    def sort_indices(self) -> None:
        """Sort the indices, in place."""
        if not self.has_sorted_indices:
            pattern, values = self._stored()
            order = xp.argsort(pattern.keys(), stable=True)
            values[...], self.indices[: pattern.nnz] = take(values, order), take(pattern.indices, order)

    def sorted_indices(self) -> Self:
        """A copy with sorted indices."""
        twin = self.copy()
        twin.sort_indices()
        return twin


class CompressedColumns(Compressed):
    format = "csc"

    def tocoo(self, copy: bool = True) -> Any:
        """In COO format. As in SciPy, this format alone copies by default."""
        return super().tocoo(copy)
