"""The stream of a generator, and the variates from which every distribution is made."""

import threading
from collections.abc import Callable
from functools import wraps
from math import prod
from typing import Any, TypeVar, cast

import numpy as np

from clarray._core.array import Array
from clarray._core.support import precision
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import ufuncs
from clarray._numpy.creation import asarray
from clarray._numpy.elementwise import where
from clarray._numpy.sorting import searchsorted
from clarray.ops.functions import random
from clarray.ops.functions.random import UINT64
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import FLOAT64, INT64, DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.node import SCALAR, Node

Function = TypeVar("Function", bound=Callable[..., Any])

_KEY_STEP = 0x9E3779B97F4A7C15  # odd, so that keys do not repeat
_TINY_SHAPE = 2.0**-100
_CERTAIN = 2.0**62  # a chance of one, as an integer


def lifted(shape: Any, largest: Any) -> Any:
    """For tiny shapes even the logarithms of gamma variates overflow. If all are tiny, only their ratios matter."""
    return shape / (np.minimum(largest, _TINY_SHAPE) / _TINY_SHAPE)


def in_double(function: Function) -> Function:
    """For draws of counts and indices, which single precision would get wrong, even where the user asks for it."""

    @wraps(function)
    def exact(*args: Any, **kwargs: Any) -> Any:
        with precision.double_if(True):
            return function(*args, **kwargs)

    return cast(Function, exact)


class Stream:
    """A key, and how many positions have been used. Each element that is drawn takes one position."""

    def __init__(self, key: int, position: int) -> None:
        self.key = key
        self.position = position
        self._lock = threading.RLock()  # jit holds it while it traces or replays

    @classmethod
    def seeded(cls, seeds: np.random.SeedSequence) -> "Stream":
        return cls(*map(int, seeds.generate_state(2, np.uint64)))

    def take(self, shape: Shape, dtype: DType = FLOAT64) -> "Draws":
        graph.check_size(shape, dtype)
        with self._lock:
            start, self.position = self.position, (self.position + prod(shape)) % 2**64
        return Draws(self.key, start, shape, dtypes.checked(dtype))

    def host_generator(self) -> np.random.Generator:
        """A NumPy generator whose seed is the next draw."""
        draws = self.take(())
        return np.random.default_rng([int(half) for half in random.philox(draws.key, np.uint64(draws.start))])


class Draws:
    """Variates for one stretch of positions. Each call uses a new key, and so is independent of the others."""

    def __init__(self, key: int, start: int, shape: Shape, dtype: DType) -> None:
        self.key, self.start, self.shape, self.dtype = key, start, shape, dtype

    def _source(self) -> tuple[Node, Node]:
        """The positions, and the next key."""
        index = graph.reshape(graph.iota(prod(self.shape)), self.shape)
        start = graph.scalar((self.start + 2**63) % 2**64 - 2**63, INT64)
        key, self.key = self.key, (self.key + _KEY_STEP) % 2**64
        return graph.call("add", index, start), graph.scalar(key, UINT64)

    def _with_parameters(self, op: Map, *parameters: ArrayLike) -> Array:
        positions, key = self._source()
        return Array(graph.apply(op, *map(node_of, parameters, op.operands), key, positions))

    def bits(self) -> Array:
        return Array(graph.apply(random.BITS, *self._source()))

    def integer(self, largest: ArrayLike) -> Array:
        """uint64 values from 0 to `largest`, inclusive."""
        return Array(graph.apply(random.INTEGER, *self._source(), node_of(largest, UINT64)))

    def weighted(self, weights: Any) -> Array:
        """Indices with these chances, which add up to about one. No float64 is needed: they are added as integers."""
        edges = (weights * _CERTAIN).astype(INT64).cumsum()
        return searchsorted(edges, self.integer(edges[-1] - 1).astype(INT64), side="right")

    def successes(self, chances: Any) -> Array:
        """Ones with these chances, and else zeros, without float64."""
        drawn = self.integer(int(_CERTAIN) - 1).astype(INT64)
        return ufuncs.less(drawn, (chances * _CERTAIN).astype(INT64)).astype(INT64)

    def uniform(self) -> Array:
        return Array(graph.apply(random.uniform(self.dtype), *self._source()))

    def open_uniform(self) -> Array:
        return Array(graph.apply(random.open_uniform(self.dtype, "first"), *self._source()))

    def exponential(self) -> Array:
        return -ufuncs.log(self.open_uniform())

    def normal(self) -> Array:
        """Box and Muller's method."""
        source = self._source()
        radius = Array(graph.apply(random.open_uniform(self.dtype, "first"), *source))
        turns = Array(graph.apply(random.open_uniform(self.dtype, "second"), *source))
        cosine = Array(graph.apply(random.cospi(self.dtype), (2 * turns)._read()))
        return ufuncs.sqrt(-2 * ufuncs.log(radius)) * cosine

    def _gamma_factors(self, shape: ArrayLike) -> tuple[Array, Array | None]:
        """G and L, where G * exp(L) is the variate: below a shape of one, it is G(shape + 1) * U ** (1 / shape)."""
        shape, exponential = asarray(shape, self.dtype), self.exponential()
        if (node := shape._read()).op is SCALAR and node.value >= 1:
            return self._with_parameters(random.standard_gamma(self.dtype), shape), None
        is_small = shape < 1
        large = self._with_parameters(random.standard_gamma(self.dtype), shape + is_small)
        return large, where(is_small, -exponential / abs(shape), 0)

    def gamma(self, shape: ArrayLike) -> Array:
        large, exponent = self._gamma_factors(shape)
        return large if exponent is None else large * ufuncs.exp(exponent)

    def log_gamma(self, shape: ArrayLike) -> Array:
        """For ratios of variates that may underflow."""
        large, exponent = self._gamma_factors(shape)
        return ufuncs.log(large) if exponent is None else ufuncs.log(large) + exponent

    def chisquare(self, df: Array) -> Array:
        return 2 * self.gamma(df / 2)

    def poisson(self, mean: ArrayLike) -> Array:
        return self._with_parameters(random.POISSON, mean)

    def binomial(self, n: ArrayLike, p: ArrayLike) -> Array:
        return self._with_parameters(random.BINOMIAL, p, n)
