"""Sums, counts, extremes and diagonals."""

from math import prod
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import INT64
from clarray.scipy.sparse._arguments import LeftToSciPy, checked_axis
from clarray.scipy.sparse._arithmetic import Arithmetic
from clarray.scipy.sparse._base import or_in_scipy, require_matrices
from clarray.scipy.sparse._patterns import take
from clarray.scipy.sparse._products import times_dense
from clarray.scipy.sparse._rows import Rows


class Reductions(Arithmetic):
    def _lines(self, axis: int) -> Rows:
        """With a row for each result of a reduction along `axis`."""
        return self._rows() if axis == 1 else self._columns()

    @or_in_scipy
    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        """The sum of all elements, or along an axis. There a `*_matrix` gives a `numpy.matrix`, on the host."""
        if (axis := checked_axis(axis, self.ndim)) is None:
            summed = self._summed() if self.dtype.kind in "biu" else self  # duplicates add up in the narrow type
            total = summed._entries()[1].sum(dtype=dtype)
        else:
            ones = xp.ones(self._shape[axis], np.zeros(0, self.dtype).sum().dtype)
            total = times_dense(self._lines(axis), ones)
            total = total if dtype is None else total.astype(dtype)
            total = self._dense_result(xp.expand_dims(total, axis)) if self._is_matrix else total
        if out is None:
            return total
        if axis is None and out.shape != ((1, 1) if self._is_matrix else ()):
            raise ValueError("output parameter for reduction operation add has the wrong number of dimensions")
        if axis is not None and out.shape != total.shape:
            raise ValueError("out dimensions do not match shape")
        out[...] = total
        return out

    @or_in_scipy
    def mean(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        """The mean of all elements, zeros among them, or along an axis."""
        axis = checked_axis(axis, self.ndim)
        inexact = self.astype(float) if self.dtype.kind in "biu" else self
        result = inexact._scaled(1.0 / (prod(self._shape) if axis is None else self._shape[axis])).sum(axis, out=out)
        return result if dtype is None or out is not None else result.astype(dtype)

    def _extreme(self, name: str, axis: Any, out: Any, explicit: bool) -> Any:
        if out is not None:
            raise ValueError("Sparse min/max does not support an 'out' parameter.")
        if checked_axis(axis, self.ndim) is not None:
            raise LeftToSciPy
        if 0 in self._shape:
            raise ValueError("zero-size array to reduction operation")
        values = self._summed()._entries()[1]
        has_zeros = not values.size or (values.size < prod(self._shape) and not explicit)
        return getattr(values, name)(initial=0) if has_zeros else getattr(values, name)()

    @or_in_scipy
    def max(self, axis: Any = None, out: Any = None, *, explicit: bool = False) -> Any:
        """The largest element, or with `explicit` the largest entry. Along an axis it is a host fallback."""
        return self._extreme("max", axis, out, explicit)

    @or_in_scipy
    def min(self, axis: Any = None, out: Any = None, *, explicit: bool = False) -> Any:
        """The smallest element, or with `explicit` the smallest entry. Along an axis it is a host fallback."""
        return self._extreme("min", axis, out, explicit)

    @or_in_scipy
    def count_nonzero(self, axis: Any = None) -> Any:
        """How many elements are not zero."""
        if (axis := checked_axis(axis, self.ndim)) is None:
            return int(xp.count_nonzero(self._summed()._entries()[1]))
        return xp.diff(self._lines(axis).canonical().without_zeros().pattern.indptr).astype(INT64)

    def nonzero(self) -> tuple[Array, ...]:
        """The coordinates of the entries that are not zero."""
        coords, values = (self.tocsr() if self.format == "csc" else self).tocoo()._entries()
        kept = xp.flatnonzero(values)
        return tuple(take(index, kept) for index in coords)

    def _diagonal_places(self, k: int) -> tuple[Array, Array]:
        rows = xp.arange(max(-k, 0), min(self._shape[0], self._shape[1] - k))
        return rows, rows + k

    @or_in_scipy
    def diagonal(self, k: int = 0) -> Array:
        """The elements `a[i, i + k]`, as a dense vector."""
        require_matrices(self)
        if self.format == "csc":
            return self._transposed().diagonal(-k)  # type: ignore[no-any-return]
        return self._canonical().at(*self._diagonal_places(k))

    def trace(self, offset: int = 0) -> Any:
        """The sum of a diagonal."""
        return self.diagonal(offset).sum()
