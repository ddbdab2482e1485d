"""Choosing and shuffling. A random order is that of random 64-bit keys."""

import operator
from collections.abc import MutableSequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.interop.device import creates
from clarray._core.values.operands import ArrayLike
from clarray._numpy import ufuncs
from clarray._numpy.creation import asarray, zeros
from clarray._numpy.scans import cumsum
from clarray._numpy.selecting import take
from clarray._numpy.sets import unique
from clarray._numpy.sorting import argsort, searchsorted, sort
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT64, INT64
from clarray.random._draws import in_double
from clarray.random._multivariate import Multivariate
from clarray.random._parameters import Size, parameter, refuse, result_shape, where_it_is

_SPARSE = 8  # a sample of less than this part of a population is not worth ordering all of it for


def _population(a: ArrayLike) -> Any:
    """An array to pick from. Strings and objects stay on the host, and only their indices are drawn."""
    values = where_it_is(a)
    return asarray(values) if values.dtype.kind in "biufc" and values.ndim else values


def _picked(population: Any, indices: Array, axis: int) -> Any:
    if isinstance(population, Array):
        return take(population, indices, axis)
    return population.take(np.asarray(indices), axis)


def _checked_weights(p: ArrayLike, count: int) -> Any:
    given = where_it_is(p)
    tolerance = np.sqrt(np.finfo(given.dtype if given.dtype.kind == "f" else FLOAT64).eps)
    weights = parameter("p", given)
    if weights.ndim != 1:
        raise ValueError("p must be 1-dimensional")
    if weights.size != count:
        raise ValueError("a and p must have same size")
    total = float(weights.sum())
    refuse(np.isnan(total), "Probabilities contain NaN")
    refuse(weights < 0, "Probabilities are not non-negative")
    refuse(abs(total - 1) > tolerance, "Probabilities do not sum to 1")
    return weights


class Sampling(Multivariate):
    def _order(self, count: int) -> Array:
        return argsort(self._stream.take((count,)).bits())

    def _distinct(self, count: int, wanted: int) -> Array:
        """`wanted` different numbers below `count`, in random order."""
        if wanted * _SPARSE >= count:
            return self._order(count)[:wanted]
        while True:
            candidates = self.integers(count, size=wanted + wanted // 4 + 8)
            _, firsts = unique(candidates, return_index=True)
            if len(firsts) >= wanted:
                return take(candidates, sort(firsts)[:wanted])

    @in_double
    def _indices(self, count: int, shape: tuple[int, ...], replace: bool, weights: Any) -> Array:
        wanted = prod(shape)
        if wanted == 0:
            return zeros(shape, INT64)
        if replace:
            if weights is None:
                return self.integers(count, size=shape)
            edges = cumsum(asarray(weights))
            return searchsorted(edges / edges[-1], self.random(shape), side="right")
        if wanted > count:
            raise ValueError("Cannot take a larger sample than population when replace is False")
        if weights is None:
            return self._distinct(count, wanted).reshape(shape)
        weights = asarray(weights, FLOAT64)
        refuse((weights > 0).sum() < wanted, "Fewer non-zero entries in p than size")
        # Exponential clocks with these rates ring in the order of successive weighted choices.
        times = ufuncs.log(self.standard_exponential(count)) - ufuncs.log(weights)
        return argsort(times)[:wanted].reshape(shape)

    @creates
    def choice(
        self,
        a: ArrayLike,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """A sample of `a` along `axis`, or of `arange(a)`. `shuffle=False` allows any order, and gets a random one."""
        population, shape = _population(a), result_shape(size)
        if population.ndim == 0 and population.dtype.kind not in "biu":
            raise ValueError(f"a must be a sequence or an integer, not {type(a)}")
        count = population.shape[axis] if population.ndim else int(population)
        if count <= 0 and prod(shape):
            needs = "cannot be empty" if population.ndim else "must be a positive integer"
            raise ValueError(f"a {needs} unless no samples are taken")
        weights = None if p is None else _checked_weights(p, count)
        if weights is not None and replace and dtypes.wants_single():
            indices = self._stream.take(shape).weighted(weights)
        else:
            indices = self._indices(count, shape, replace, weights)
        return _picked(population, indices, axis) if population.ndim else Array(indices._read())

    @creates
    def permutation(self, x: ArrayLike, axis: int = 0) -> Any:
        """A shuffled copy of `x`, or of `arange(x)`."""
        population = _population(x)
        if population.ndim == 0 and population.dtype.kind in "iu":
            return self._order(max(operator.index(population), 0))
        axis = normalize_axis_index(axis, population.ndim)
        return _picked(population, self._order(population.shape[axis]), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Reorder the slices along `axis`, in place. `x` may be a NumPy array or a list too."""
        count = len(x)
        if isinstance(x, Array):
            x[...] = self.permutation(x, axis)
        elif isinstance(x, np.ndarray):
            x[...] = x.take(np.asarray(self._order(x.shape[normalize_axis_index(axis, x.ndim)])), axis)
        elif not isinstance(x, MutableSequence):
            raise TypeError(f"cannot shuffle a {type(x).__name__} in place: pass an array or a list")
        elif axis != 0:
            raise NotImplementedError("Axis argument is only supported on arrays")
        else:
            for place, item in enumerate([x[index] for index in np.asarray(self._order(count))]):
                x[place] = item

    @creates
    def permuted(self, x: ArrayLike, *, axis: int | None = None, out: Any = None) -> Any:
        """A copy in which each line along `axis` is shuffled by itself, or else all elements together."""
        x = where_it_is(x)
        x = asarray(x) if x.dtype.kind in "biufc" else x
        if axis is None:
            shuffled = self.permutation(x.ravel()).reshape(x.shape)
        else:
            axis = normalize_axis_index(axis, x.ndim)
            order = argsort(self._stream.take(x.shape).bits(), axis=axis)
            places: Any = order if isinstance(x, Array) else np.asarray(order)
            shuffled = np.take_along_axis(x, places, axis)
        if isinstance(shuffled, Array):
            return deliver(shuffled._read(), out, "permuted", "safe")
        if out is None:
            return shuffled
        if out.shape != shuffled.shape:
            raise ValueError("out must have the same shape as x")
        np.copyto(out, shuffled, "safe")
        return out
