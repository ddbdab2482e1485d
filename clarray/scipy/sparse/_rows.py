"""A matrix as a value in compressed rows, and the compositions that rearrange its entries."""

from collections.abc import Callable
from typing import NamedTuple

from clarray._core.array import Array
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import BOOL, INT64, Shape
from clarray.ops.library.scan import scan
from clarray.scipy.sparse._patterns import Pattern, flat_positions, owners, read_together, take


class Rows(NamedTuple):
    pattern: Pattern
    values: Array

    def canonical(self) -> "Rows":
        return self if self.pattern.is_canonical else summed(self.pattern.keys(), self.values, self.pattern.shape)

    def transposed(self) -> "Rows":
        pattern, order = self.pattern.transposed
        return Rows(pattern, take(self.values, order))

    def where(self, mask: Array) -> "Rows":
        """The entries that the mask keeps."""
        old, kept = self.pattern, xp.flatnonzero(mask)
        if len(kept) == old.nnz:
            return self
        pattern = Pattern(xp.searchsorted(kept, old.indptr), take(old.indices, kept), old.shape, old.is_known_canonical)
        return Rows(pattern, take(self.values, kept))

    def without_zeros(self) -> "Rows":
        return self.where(self.values != 0)

    def at(self, rows: Array, columns: Array) -> Array:
        """The elements at these places."""
        pattern, values = self.canonical()
        return looked_up(pattern.keys(), values, flat_positions((rows, columns), pattern.shape))

    def take_rows(self, chosen: range | Array) -> "Rows":
        old = self.pattern
        if isinstance(chosen, range) and chosen == range(old.shape[0]):
            return self
        if isinstance(chosen, range) and chosen.step == 1:
            starts = old.indptr[chosen.start : chosen.start + len(chosen) + 1]
            first, end = read_together(starts[0], starts[-1])
            indptr, indices, values = starts - starts[0], old.indices[first:end], self.values[first:end]
        else:
            indptr = starts_of(take(xp.diff(old.indptr), as_array(chosen)))
            _, sources = spread(take(old.indptr, as_array(chosen)), indptr, int(indptr[-1]))
            indices, values = take(old.indices, sources), take(self.values, sources)
        return Rows(Pattern(indptr, indices, (len(chosen), old.shape[1]), old.is_known_canonical), values)

    def take_columns(self, chosen: range | Array) -> "Rows":
        if not isinstance(chosen, range) or chosen.step < 0:
            return self.transposed().take_rows(chosen).transposed()
        if chosen == range(self.pattern.shape[1]):
            return self
        start, stop, step = chosen.start, chosen.stop, min(chosen.step, self.pattern.shape[1])
        columns = self.pattern.indices
        old, values = self.where((columns >= start) & (columns < stop) & ((columns - start) % step == 0))
        shape = old.shape[0], len(chosen)
        return Rows(Pattern(old.indptr, (old.indices - start) // step, shape, old.is_known_canonical), values)


def as_array(chosen: range | Array) -> Array:
    return xp.arange(chosen.start, chosen.stop, chosen.step) if isinstance(chosen, range) else chosen


def starts_of(lengths: Array) -> Array:
    """Where runs of these lengths start if they are laid end to end, and where the last one ends."""
    return xp.cumulative_sum(lengths, dtype=INT64, include_initial=True)


def spread(firsts: Array, starts: Array, total: int) -> tuple[Array, Array]:
    """Runs that count up from `firsts`, laid out by `starts`: each item's run, and its count."""
    runs = owners(starts, total)
    return runs, xp.arange(total) + take(firsts - starts[:-1], runs)


def of_keys(keys: Array, values: Array, shape: Shape) -> Rows:
    """For keys that increase."""
    width = max(shape[1], 1)
    return Rows(Pattern(xp.searchsorted(keys, xp.arange(shape[0] + 1) * width), keys % width, shape, True), values)


def totals_by_key(keys: Array, values: Array) -> tuple[Array, Array]:
    """The distinct keys in order, each with the sum of its values."""
    if len(keys) < 2:
        return keys, values
    order = xp.argsort(keys, stable=True)
    keys, values = take(keys, order), take(values, order)
    is_last = xp.ones(len(keys), BOOL)
    is_last[:-1] = keys[1:] != keys[:-1]
    lasts = xp.flatnonzero(is_last)
    if len(lasts) == len(keys):
        return keys, values
    return take(keys, lasts), take(Array(scan("add", values._read(), 0, keys._read())), lasts)


def summed(keys: Array, values: Array, shape: Shape) -> Rows:
    """The canonical form of entries in any order, of which several may have one place."""
    return of_keys(*totals_by_key(keys, values), shape)


def looked_up(keys: Array, values: Array, wanted: Array) -> Array:
    """The value for each wanted key, or zero. `keys` increase."""
    if not keys.size:
        return xp.zeros(wanted.shape, values.dtype)
    places = xp.searchsorted(keys, wanted)
    return xp.where(take(keys, places) == wanted, take(values, places), values.dtype.type(0))


def combined(function: Callable[[Array, Array], Array], a: Rows, b: Rows) -> Rows:
    """An elementwise function that keeps zeros, of two canonical matrices of one shape."""
    if a.pattern is not b.pattern:
        left, right = a.pattern.keys(), b.pattern.keys()
        if len(left) != len(right) or (left != right).any():
            keys = xp.union1d(left, right)
            values = function(looked_up(left, a.values, keys), looked_up(right, b.values, keys))
            return of_keys(keys, values, a.pattern.shape).without_zeros()
    return Rows(a.pattern, function(a.values, b.values)).without_zeros()
