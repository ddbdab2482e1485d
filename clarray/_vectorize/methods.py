"""The methods of a ufunc, for a vectorized function. Each is a compiled loop, parallel where that is proved."""

from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import deliver, target_of
from clarray._core.support.namespace import unguarded
from clarray._core.values.operands import ArrayLike, Axes, axes_of, mask_of, node_of
from clarray._loops import njit
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import DType


@njit
def _folded(function: Any, kind: Any, total: Any, terms: Any, mask: Any) -> Any:
    for k in range(len(terms)):
        if mask is None or mask[k]:
            total = kind(function(total, terms[k]))
    return total


@njit
def reduce_row(function: Any, kind: Any, totals: Any, terms: Any, mask: Any) -> None:
    totals[0] = _folded(function, kind, totals[0], terms[0], None if mask is None else mask[0])


@njit
def reduce_rows(function: Any, kind: Any, totals: Any, terms: Any, mask: Any) -> None:
    for i in range(len(totals)):
        totals[i] = _folded(function, kind, totals[i], terms[i], None if mask is None else mask[i])


@njit
def accumulate_rows(function: Any, totals: Any, terms: Any) -> None:
    for i in range(len(totals)):
        for k in range(1, totals.shape[1]):
            totals[i, k] = function(totals[i, k - 1], terms[i, k])


@njit
def reduce_stretches(function: Any, kind: Any, totals: Any, terms: Any, starts: Any, ends: Any) -> None:
    for k in range(len(starts)):
        for i in range(len(totals)):
            totals[i, k] = _folded(function, kind, totals[i, k], terms[i, starts[k] + 1 : ends[k]], None)


@njit
def update_at(function: Any, table: Any, places: Any, terms: Any) -> None:
    for k in range(len(places)):
        old = table[places[k]]
        table[places[k]] = function(old) if terms is None else function(old, terms[k])


def _as_rows(array: Array, axes: tuple[int, ...]) -> Array:
    """With a row for each position on the other axes."""
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    shape = prod(array.shape[k] for k in kept), prod(array.shape[k] for k in axes)
    return array.transpose(*kept, *axes).reshape(shape)


def _from_rows(rows: Array, like: Array, axis: int) -> Array:
    others = like.shape[:axis] + like.shape[axis + 1 :]
    return unguarded.moveaxis(rows.reshape(*others, rows.shape[1]), -1, axis)


class Methods:
    nin: int
    identity: Any
    _identity: Any  # also "reorderable"
    _has_stars: bool
    _compiled: Any
    __call__: Any
    __name__: str

    def _require_binary(self, method: str) -> None:
        if self.nin != 2 and not self._has_stars:
            raise ValueError(f"{method} only supported for binary functions")

    def _terms(self, method: str, array: ArrayLike, dtype: DTypeLike | None) -> tuple[Array, DType]:
        """The array, and the type of a running total."""
        self._require_binary(method)
        terms = node_of(array, None if dtype is None else dtypes.checked(dtype))
        kind, tried = terms.dtype, []
        while kind not in tried:
            tried.append(kind)
            result = self._compiled.results([graph.full((0,), 0, each) for each in (kind, terms.dtype)], (), None)
            if isinstance(result, tuple):
                raise ValueError(f"{method} only supported for functions returning a single value")
            kind = result.dtype if dtype is None else kind
        return Array(terms), kind

    def outer(self, a: ArrayLike, b: ArrayLike, /, **kwargs: Any) -> Any:
        """The function of each element of `a` with each element of `b`."""
        self._require_binary("outer product")
        first, second = node_of(a), node_of(b)
        return self(Array(graph.reshape(first, first.shape + (1,) * len(second.shape))), Array(second), **kwargs)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Array:
        """Combine the elements along `axis` from left to right, starting from `initial`, the identity, or the first."""
        terms, kind = self._terms("reduce", array, dtype)
        axes = axes_of(axis, terms.ndim) if terms.ndim else ()
        if len(axes) > 1 and self._identity is None:
            raise ValueError(
                f"reduction operation '{self.__name__}' is not reorderable, so at most one axis may be specified"
            )
        rows, start = _as_rows(terms, tuple(sorted(axes))), self.identity if initial is None else initial
        mask = None
        if where is not True:
            if start is None:
                raise ValueError(f"reduction operation '{self.__name__}' has no identity, so `where` needs `initial`")
            mask = _as_rows(unguarded.broadcast_to(Array(mask_of(where)), terms.shape), tuple(sorted(axes)))
        if start is not None:
            if kind.kind in "iu" and not np.isfinite(np.asarray(start, float)):
                raise OverflowError(
                    f"reduction operation '{self.__name__}' gives {kind}, and cannot start from {start}"
                )
            totals = unguarded.full(len(rows), np.asarray(start).astype(kind), kind)
        elif rows.shape[1]:
            totals, rows = rows[:, 0].astype(kind), rows[:, 1:]
        else:
            raise ValueError(f"zero-size array to reduction operation {self.__name__} which has no identity")
        (reduce_row if len(rows) == 1 else reduce_rows)(self, kind.type, totals, rows, mask)
        shape = graph.reduced_shape(terms.shape, axes, keepdims)
        return deliver(graph.reshape(totals._read(), shape), out, self.__name__, "unsafe")

    def accumulate(self, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None) -> Array:
        """Combine the elements along `axis`, and keep each result on the way."""
        terms, kind = self._terms("accumulate", array, dtype)
        axis = normalize_axis_index(axis, terms.ndim)
        rows = _as_rows(terms, (axis,))
        accumulate_rows(self, totals := rows.astype(kind), rows)
        return deliver(_from_rows(totals, terms, axis)._read(), out, self.__name__, "unsafe")

    def reduceat(
        self, array: ArrayLike, indices: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None
    ) -> Array:
        """`reduce` over each stretch from one of `indices` to the next."""
        terms, kind = self._terms("reduceat", array, dtype)
        axis, starts = normalize_axis_index(axis, terms.ndim), np.asarray(indices)
        if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
            raise TypeError("the indices of reduceat must be integers in one dimension")
        rows, starts = _as_rows(terms, (axis,)), starts.astype(np.int64)
        if (outside := starts[(starts < 0) | (starts >= rows.shape[1])]).size:
            raise IndexError(f"index {outside[0]} out-of-bounds in {self.__name__}.reduceat [0, {rows.shape[1]})")
        totals = rows[:, starts].astype(kind)
        reduce_stretches(self, kind.type, totals, rows, starts, np.append(starts[1:], rows.shape[1]))
        return deliver(_from_rows(totals, terms, axis)._read(), out, self.__name__, "unsafe")

    def at(self, a: Any, indices: Any, b: ArrayLike = None, /) -> None:
        """Apply the function in place at `indices`, once for each time that a place is named."""
        if self.nin != 1 + (b is not None) and not self._has_stars:
            raise ValueError(f"at was given {1 + (b is not None)} operands, and {self.__name__} takes {self.nin}")
        target = target_of(a, "first operand")
        places = unguarded.arange(target.size).reshape(target.shape)[indices]
        terms = None if b is None else unguarded.broadcast_to(Array(node_of(b)), places.shape).ravel()
        update_at(self, table := target.flatten(), places.ravel(), terms)
        target[...] = table.reshape(target.shape)
