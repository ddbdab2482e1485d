"""Reading and writing parts of a sparse array."""

import operator
from collections.abc import Iterator
from typing import Any, TypeAlias

from scipy.sparse import SparseEfficiencyWarning

from clarray._core.array import Array
from clarray._core.support.namespace import unguarded as xp
from clarray.backends.support import errors
from clarray.ops.ir.dtypes import BOOL, INT64, Shape
from clarray.scipy.sparse._arguments import LeftToSciPy, is_integer
from clarray.scipy.sparse._base import issparse, or_in_scipy, require_matrices
from clarray.scipy.sparse._patterns import flat_positions, read_together
from clarray.scipy.sparse._reductions import Reductions
from clarray.scipy.sparse._rows import as_array, looked_up, of_keys

Index: TypeAlias = int | range | Array  # within bounds, and counted from the start


def _checked_index(index: Any, extent: int, axis: int) -> Index:
    if isinstance(index, slice):
        return range(extent)[index] or range(0)
    if is_integer(index):
        if not -extent <= (position := operator.index(index)) < extent:
            raise IndexError(f"index ({position}) out of range")
        return position % extent
    if index is None or issparse(index):
        raise LeftToSciPy
    array = xp.asarray(index)
    if array.dtype == BOOL and array.ndim == 1:
        if array.shape != (extent,):
            raise IndexError(f"bool index {axis} has shape {array.shape} instead of {(extent,)}")
        return xp.flatnonzero(array)
    if array.ndim not in (1, 2) or (array.size and array.dtype.kind not in "iu"):
        raise LeftToSciPy
    for end in read_together(array.max(), array.min()) if array.size else ():
        _checked_index(end, extent, axis)
    return array.astype(INT64) % max(extent, 1)


def _checked_key(key: Any, shape: Shape) -> tuple[Index, Index]:
    parts = list(key) if isinstance(key, tuple) else [key]
    gaps = [place for place, part in enumerate(parts) if part is Ellipsis]
    if len(gaps) > 1:
        raise IndexError("an index can only have a single ellipsis")
    if any(part is None for part in parts):
        raise LeftToSciPy
    if (given := len(parts) - len(gaps)) > 2:
        raise IndexError(f"Too many indices for array or tuple index out of range. Key needs {given}D. Array is 2D")
    place = gaps[0] if gaps else len(parts)
    parts[place : place + 1] = [slice(None)] * (2 - given)
    rows, columns = map(_checked_index, parts, shape, (0, 1))
    return rows, columns


def _paired(rows: Array, columns: Array) -> list[Array]:
    try:
        return list(xp.broadcast_arrays(rows, columns))
    except ValueError:
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {rows.shape} {columns.shape}"
        ) from None


class Indexing(Reductions):
    @or_in_scipy
    def __getitem__(self, key: Any) -> Any:
        require_matrices(self)
        rows, columns = _checked_key(key, self._shape)
        if isinstance(rows, Array) and isinstance(columns, Array):
            if rows.ndim == columns.ndim == 1:
                elements = self._rows().at(*_paired(rows, columns))
                return self._dense_result(elements[None]) if self._is_matrix else elements
            if rows.shape[1:] == (1,) and columns.shape[:-1] in ((), (1,)):  # as `ix_` gives them
                rows, columns = rows.ravel(), columns.ravel()
        if any(isinstance(each, Array) and each.ndim != 1 for each in (rows, columns)):
            raise LeftToSciPy
        block = self._block(*(range(each, each + 1) if isinstance(each, int) else each for each in (rows, columns)))
        if isinstance(rows, int) and isinstance(columns, int):
            return block.data.sum(dtype=self.dtype)
        if not self._is_matrix and (isinstance(rows, int) or isinstance(columns, int)):
            return block.reshape(block.shape[0] * block.shape[1])
        return block.tocoo() if self.format == "coo" else block

    def _block(self, rows: range | Array, columns: range | Array) -> Any:
        if self.format == "csc":
            return self._of_rows(self._columns().take_rows(columns).take_columns(rows), "csc")
        return self._of_rows(self._rows().take_rows(rows).take_columns(columns))

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(self._shape[0]))

    @or_in_scipy
    def __setitem__(self, key: Any, values: Any) -> None:
        require_matrices(self)
        if issparse(values) or self.format == "dia":
            raise LeftToSciPy
        first, second = _checked_key(key, self._shape)
        rows, columns = (xp.asarray(each) if isinstance(each, int) else as_array(each) for each in (first, second))
        is_outer = isinstance(first, range) or isinstance(second, range)
        if is_outer and max(rows.ndim, columns.ndim) > 1:
            raise LeftToSciPy
        rows, columns = _paired(rows.reshape(-1, 1) if is_outer else rows, columns)
        given = xp.asarray(values, self.dtype)
        if not rows.ndim and given.size != 1:
            raise ValueError("Trying to assign a sequence to an item")
        if given.squeeze().shape != rows.squeeze().shape:
            given = xp.broadcast_to(given, rows.shape)
        if self._assign(rows.ravel(), columns.ravel(), given.ravel()) and self.format != "coo":
            advice = "lil and dok are more efficient"
            message = f"Changing the sparsity structure of a {type(self).__name__} is expensive. {advice}."
            errors.warn(message, SparseEfficiencyWarning)

    @or_in_scipy
    def setdiag(self, values: Any, k: int = 0) -> None:
        """Write a number, or as many values as there are, to the elements `a[i, i + k]`."""
        require_matrices(self)
        if self.format == "dia":
            raise LeftToSciPy
        if k and not -self._shape[0] < k < self._shape[1]:
            raise ValueError("k exceeds array dimensions")
        (rows, columns), given = self._diagonal_places(k), xp.asarray(values, self.dtype)
        count = min(len(rows), len(given)) if given.ndim else len(rows)
        self._assign(rows[:count], columns[:count], given[:count] if given.ndim else given)

    def _overwrite(self, rows: Array, columns: Array, values: Array) -> bool:
        """Write to `data` itself, if the format can and each place has just one entry. Tells whether it did."""
        return False

    def _assign(self, rows: Array, columns: Array, values: Array) -> bool:
        """Tells whether that took new entries."""
        if not rows.size or self._overwrite(rows, columns, values):
            return False
        is_csc = self.format == "csc"
        pattern, old = (self._transposed() if is_csc else self)._canonical()
        keys = pattern.keys()
        written = flat_positions((columns, rows) if is_csc else (rows, columns), pattern.shape)
        union = xp.union1d(keys, written)
        data = looked_up(keys, old, union)
        xp.put(data, xp.searchsorted(union, written), values, mode="clip")
        result = self._of_rows(of_keys(union, data, pattern.shape), "csc" if is_csc else "csr")
        self._adopt(result.asformat(self.format))
        return len(union) > len(keys)
