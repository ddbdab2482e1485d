"""Where a sparse array's entries lie. A pattern is well formed and never changes, so it keeps what is learnt of it.

Kernels get index arrays only from here, never from the attributes that users can write to.
"""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from clarray._core.array import Array
from clarray._core.control import asnumpy, evaluate
from clarray._core.support.namespace import unguarded as xp
from clarray._core.values.loans import apart_from_loans, may_change
from clarray._core.values.operands import node_of
from clarray.ops.ir.dtypes import INT32, INT64, DType, Shape
from clarray.ops.ir.node import Node
from clarray.ops.library.bincount import Bincount
from clarray.ops.library.sparse import windows_of
from clarray.scipy.sparse._arguments import LeftToSciPy


def version(*arrays: Array) -> tuple[Any, ...]:
    """Equal to an earlier one if nothing has been written to the arrays since."""
    return tuple([object() if may_change(node := each._root._value) else (node, each._layout) for each in arrays])


def snapshot(array: Array, dtype: DType | None = None) -> Array:
    """A copy that costs nothing, unless pyopencl shares the array."""
    return Array(apart_from_loans(node_of(array, dtype)))


def index_type(*sizes: int) -> DType:
    return INT32 if max(sizes) < 2**31 else INT64


def take(table: Array, positions: Array) -> Array:
    """For positions that need no check."""
    return xp.take(table, positions, mode="clip")


def read_together(*numbers: Array) -> list[Any]:
    """As Python's numbers, with one wait."""
    values: list[Any] = asnumpy(xp.stack(numbers)).tolist()
    return values


def owners(starts: Array, count: int) -> Array:
    """For each of `count` items, the number of its run. `starts` has each run's first item, and then `count`."""
    if count == 0:
        return xp.zeros(0, INT64)
    return xp.cumsum(Array(Node(Bincount(count), (starts._read(),), (count,), INT64))) - 1


def flat_positions(coords: Sequence[Array], shape: Shape) -> Array:
    """In C order. Two-dimensional ones are the *keys*, by which entries are sorted and found."""
    if prod(shape) >= 2**63:
        raise LeftToSciPy(f"clarray cannot sort the entries of an array of shape {shape}: use its `to_scipy()`")
    positions = coords[0].astype(INT64)
    for index, extent in zip(coords[1:], shape[1:], strict=True):
        positions = positions * extent + index
    return positions


def least_step(keys: Array) -> int:
    """Positive if they increase, and zero if they are merely sorted."""
    return int((keys[1:] - keys[:-1]).min()) if len(keys) > 1 else 1


class Pattern:
    """Compressed rows. It is *canonical* if the columns of each row increase."""

    def __init__(self, indptr: Array, indices: Array, shape: Shape, is_canonical: bool = False) -> None:
        kind = index_type(*shape, len(indices))
        self.indptr, self.indices = snapshot(indptr, kind), snapshot(indices, kind)
        self.shape, self.nnz = shape, len(indices)
        self.is_known_canonical = is_canonical

    @classmethod
    def of_sorted(cls, rows: Array, columns: Array, shape: Shape, is_canonical: bool = False) -> "Pattern":
        return cls(xp.searchsorted(rows, xp.arange(shape[0] + 1, dtype=rows.dtype)), columns, shape, is_canonical)

    def rows(self) -> Array:
        """Each entry's."""
        return owners(self.indptr, self.nnz)

    def keys(self) -> Array:
        return flat_positions((self.rows(), self.indices), self.shape)

    @cached_property
    def _least_step(self) -> int:
        return 1 if self.is_known_canonical else least_step(self.keys())

    @property
    def is_canonical(self) -> bool:
        self.is_known_canonical = self._least_step > 0
        return self.is_known_canonical

    @property
    def is_sorted(self) -> bool:
        return self._least_step >= 0

    @cached_property
    def shares(self) -> tuple[Array, int]:
        """How a product shares out its work: the table of windows, and the length of the longest row."""
        evaluate(self.indptr, self.indices)
        windows, longest = windows_of(xp, self.indptr, self.nnz), xp.diff(self.indptr).max()
        evaluate(windows, longest)
        return snapshot(windows), int(longest)

    @cached_property
    def transposed(self) -> "Grouping":
        return Grouping.by_rows(self.indices, self.rows(), self.shape[::-1], self.is_known_canonical)


class Grouping(NamedTuple):
    """Entries in another order, with the position that each had before."""

    pattern: Pattern
    order: Array

    @classmethod
    def by_rows(cls, rows: Array, columns: Array, shape: Shape, is_canonical: bool = False) -> "Grouping":
        order = xp.argsort(rows, stable=True)
        return cls(Pattern.of_sorted(take(rows, order), take(columns, order), shape, is_canonical), order)


class Coordinates:
    """An index array for each axis."""

    def __init__(self, coords: Sequence[Array], shape: Shape) -> None:
        self.coords, self.shape = tuple(snapshot(each, index_type(*shape)) for each in coords), shape
        self._groupings: dict[bool, Grouping] = {}  # a transpose shares them
        self._is_transposed = False

    def transposed(self) -> "Coordinates":
        twin = Coordinates(self.coords[::-1], self.shape[::-1])
        twin._groupings, twin._is_transposed = self._groupings, not self._is_transposed
        return twin

    @property
    def by_rows(self) -> Grouping:
        if self._is_transposed not in self._groupings:
            rows, columns = self.coords
            self._groupings[self._is_transposed] = Grouping.by_rows(rows, columns, self.shape)
        return self._groupings[self._is_transposed]


def _as_integers(index: Array) -> Array:
    """Unsigned ones that are too large become negative, and are refused as such."""
    return index if index.dtype in (INT32, INT64) else index.astype(INT64)


def checked_pattern(indptr: Array, indices: Array, data: Array, shape: Shape) -> Pattern:
    """Raises the errors of SciPy's `check_format(full_check=True)`."""
    if not indptr.ndim == indices.ndim == data.ndim == 1:
        raise ValueError("data, indices, and indptr should be 1-D")
    if len(indptr) != shape[0] + 1:
        raise ValueError(f"index pointer size {len(indptr)} should be {shape[0] + 1}")
    indptr, indices = _as_integers(indptr), _as_integers(indices)
    is_used = xp.arange(len(indices)) < indptr[-1]
    used = xp.where(is_used, indices, 0)
    decreases = (indptr[1:] < indptr[:-1]).any()
    first, nnz, lowest, highest, is_unsorted = read_together(
        indptr[0], indptr[-1], used.min(initial=0), used.max(initial=0), decreases
    )
    if first != 0:
        raise ValueError("index pointer should start with 0")
    if len(indices) != len(data):
        raise ValueError("indices and data should have the same size")
    if nnz > len(indices):
        raise ValueError("Last value of index pointer should be less than the size of index and data arrays")
    if nnz > 0 and highest >= shape[1]:
        raise ValueError(f"indices must be < {shape[1]}")
    if lowest < 0:
        raise ValueError("indices must be >= 0")
    if is_unsorted:
        raise ValueError("indptr must be a non-decreasing sequence")
    return Pattern(indptr, indices if nnz == len(indices) else indices[:nnz], shape)


def checked_coordinates(coords: Sequence[Array], data: Array, shape: Shape) -> Coordinates:
    """Raises the errors of SciPy's constructor."""
    if len(coords) != len(shape):
        raise ValueError(f"mismatching number of index arrays for shape; got {len(coords)}, expected {len(shape)}")
    if any(index.shape[:1] != data.shape[:1] for index in coords):
        raise ValueError("all index and data arrays must have the same length")
    if any(each.ndim != 1 for each in (data, *coords)):
        raise ValueError("coordinates and data arrays must be 1-D")
    coords = [_as_integers(index) for index in coords]
    ends = read_together(*(end for index in coords for end in (index.min(), index.max()))) if data.size else []
    for axis, (lowest, highest) in enumerate(zip(ends[::2], ends[1::2], strict=True)):
        if highest >= shape[axis]:
            raise ValueError(f"axis {axis} index {highest} exceeds matrix dimension {shape[axis]}")
        if lowest < 0:
            raise ValueError(f"negative axis {axis} index: {lowest}")
    return Coordinates(coords, shape)
