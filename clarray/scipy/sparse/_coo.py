"""The coordinate format."""

from typing import Any, Self

from clarray._core.array import Array
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import DType, Shape
from clarray.scipy.sparse._arguments import checked_shape
from clarray.scipy.sparse._base import as_data, coordinates_of, or_in_scipy
from clarray.scipy.sparse._indexing import Indexing
from clarray.scipy.sparse._patterns import (
    Coordinates,
    checked_coordinates,
    flat_positions,
    least_step,
    read_together,
    snapshot,
    take,
    version,
)
from clarray.scipy.sparse._rows import Rows, summed, totals_by_key


class Coordinate(Indexing):
    format = "coo"
    _ranks = range(1, 65)

    _coords: tuple[Array, ...]
    _known: tuple[Any, Coordinates]  # the state of the public arrays when they last passed the check, and their copy

    @classmethod
    def _of(cls, checked: Coordinates, data: Array, coords: tuple[Array, ...] = ()) -> Self:
        self = object.__new__(cls)
        self.data, self._shape, self._reordered = data, checked.shape, {}
        self._coords = coords or tuple(map(snapshot, checked.coords))
        self._known = self._state(), checked
        return self

    @classmethod
    def _of_parts(cls, parts: tuple[Any, ...], shape: Shape | None, dtype: DType | None) -> Any:
        try:
            values, indices = parts
            coords = tuple(map(xp.asarray, indices))
        except (TypeError, ValueError) as error:
            raise TypeError("invalid input format") from error
        if shape is None:
            if not all(index.size for index in coords):
                raise ValueError("cannot infer dimensions from zero sized index arrays")
            shape = checked_shape([end + 1 for end in read_together(*(each.max() for each in coords))], cls._ranks)
        data = as_data(values, dtype)
        checked = checked_coordinates(coords, data, shape)
        return cls._of(checked, data, coords if all(each.dtype == checked.coords[0].dtype for each in coords) else ())

    @staticmethod
    def _parts_of(x: Any) -> tuple[Any, ...]:
        return x.data, x.coords

    @property
    def coords(self) -> tuple[Array, ...]:
        """The entries' indices along each axis."""
        return self._coords

    @coords.setter
    def coords(self, indices: Any) -> None:
        self._coords = tuple(map(xp.asarray, indices))

    @property
    def row(self) -> Array:
        return self._coords[-2] if self.ndim > 1 else xp.broadcast_to(xp.zeros((), self.col.dtype), self.col.shape)

    @row.setter
    def row(self, index: Any) -> None:
        if self.ndim < 2:
            raise ValueError("cannot set row attribute of a 1-dimensional sparse array")
        self.coords = *self._coords[:-2], index, self._coords[-1]

    @property
    def col(self) -> Array:
        return self._coords[-1]

    @col.setter
    def col(self, index: Any) -> None:
        self.coords = *self._coords[:-1], index

    def _state(self) -> tuple[Any, ...]:
        return self._shape, self.data.shape, version(*self._coords)

    def _check(self) -> Coordinates:
        if (state := self._state()) != self._known[0]:
            self._known = state, checked_coordinates(self._coords, self.data, self._shape)
            self._reordered = {}
        return self._known[1]

    def _with_data(self, data: Array) -> Self:
        return self._of(self._check(), data)

    def _transposed(self) -> Any:
        twin = self._of(self._check().transposed(), self.data, self._coords[::-1])
        twin._reordered = self._reordered
        return twin

    def _entries(self) -> tuple[tuple[Array, ...], Array]:
        return self._check().coords, self.data

    def _keys(self) -> Array:
        return flat_positions(self._check().coords, self._shape)

    def _rows(self) -> Rows:
        if self.ndim == 1:
            return self._canonical()
        return self._in_order_of(self._check().by_rows, self.data, self.data)

    def _canonical(self) -> Rows:
        return summed(self._keys(), snapshot(self.data), (1, *self._shape)[-2:])

    def _summed(self) -> Self:
        if self.has_canonical_format:
            return self
        keys, data = totals_by_key(self._keys(), self.data)
        return self._of(Coordinates(coordinates_of(keys, self._shape), self._shape), data)

    @property
    def has_canonical_format(self) -> bool:
        """Whether the entries are in C order with no duplicates. It is found out, so assigning to it does nothing."""
        return least_step(self._keys()) > 0

    @has_canonical_format.setter
    def has_canonical_format(self, claim: bool) -> None:
        pass

    @or_in_scipy
    def sum_duplicates(self) -> None:
        """Sort the entries and add up those that have one place, in place."""
        self._adopt(self._summed())

    def eliminate_zeros(self) -> None:
        """Drop the entries that are zero, in place."""
        (coords, data), kept = self._entries(), xp.flatnonzero(self.data)
        self._adopt(self._of_entries([take(index, kept) for index in coords], take(data, kept), self._shape))
