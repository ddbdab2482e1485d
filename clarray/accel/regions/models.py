"""Asking NumPy what a call would return, by making it on tiny models of the operands.

That gives the type, dtype and memory order of each result, whether it is a view, and about its shape. A model has
its array's dtype and order of axes, and a small prime in the place of each long extent.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clarray.accel.regions.functions import Function
from clarray.accel.regions.memory import is_dense, memory_order, root_of
from clarray.accel.regions.values import ATOMS, DEVICE_TYPES, Deferred, Unsuitable, leaves, refusal_of

_INTEGERS, _INEXACT = (int, np.integer), (float, complex, np.inexact)
_LONGEST_KEPT = 5
_PRIMES = (11, 17, 23, 29, 37, 41, 47, 53)
_MOST_ELEMENTS = 1 << 20


class _Array(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    order: tuple[int, ...]
    is_dense: bool
    repeated: tuple[bool, ...]  # the axes that are broadcast


class Prediction(NamedTuple):
    result: Any  # of the models
    viewed: frozenset[int]  # the arrays among the arguments, by number, of which a result is a view
    extents: dict[int, int]  # the real one for each prime

    def shape_of(self, model: Any) -> tuple[int, ...]:
        """Exact for extents that the operands have, and else a guess."""
        return tuple([self._extent(each) for each in model.shape])

    def _extent(self, small: int) -> int:
        if small <= _LONGEST_KEPT or not self.extents:
            return small
        if small in self.extents:
            return self.extents[small]
        for prime, real in self.extents.items():
            if small % prime == 0:
                return real * self._extent(small // prime)
        prime = min(self.extents, key=lambda each: abs(each - small))
        real = self.extents[prime]
        return real + small - prime if abs(small - prime) <= 2 else real * small // prime


def predict(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Prediction:
    sizes: set[int] = set()
    for each in leaves((*args, *kwargs.values())):
        if type(each) is np.ndarray:
            sizes.update(each.shape)
        elif isinstance(each, _INTEGERS) and not function.ufunc:
            sizes.add(int(each))
    long = sorted(each for each in sizes if each > _LONGEST_KEPT)
    if len(long) > len(_PRIMES):
        raise Unsuitable(f"it gives {function.name} too many different sizes")
    primes = dict(zip(long, _PRIMES, strict=False))
    is_elementwise = function.ufunc is not None
    named = tuple([(name, _described(value, primes, is_elementwise)) for name, value in kwargs.items()])
    result, viewed = _on_models(function.call, _described(args, primes, is_elementwise), named)
    return Prediction(result, viewed, {prime: real for real, prime in primes.items()})


def stand_in(integer: int) -> int:
    """Of an operand of a ufunc, only the sign and being 2 can matter."""
    return max(-1, min(integer, 3))


def _described(value: Any, primes: dict[int, int], is_elementwise: bool) -> Any:
    kind = type(value)
    if kind is np.ndarray:
        if value.dtype not in DEVICE_TYPES:
            raise refusal_of(value)
        shape = tuple([primes.get(each, each) for each in value.shape])
        if value.flags.c_contiguous:
            return _Array(value.dtype, shape, tuple(range(value.ndim)), True, ())
        order, repeated = memory_order(value), tuple([not each for each in value.strides])
        return _Array(value.dtype, shape, order, is_dense(value), repeated)
    if kind is Deferred:
        return value.array.dtype.type, 1
    if kind is list or kind is tuple:
        return kind, tuple([_described(each, primes, is_elementwise) for each in value])
    if kind is slice:  # an index is cut down to its advanced part first
        return slice, None
    if isinstance(value, _INTEGERS):
        return kind, stand_in(int(value)) if is_elementwise else primes.get(int(value), value)
    if isinstance(value, _INEXACT) and is_elementwise:
        return kind, 1
    if kind in ATOMS or (kind is type and value in ATOMS):
        return None, (kind, value)
    raise refusal_of(value)


def _built(description: Any, arrays: list[Any]) -> Any:
    if type(description) is _Array:
        arrays.append(_model(description))
        return arrays[-1]
    kind, value = description
    if kind is list or kind is tuple:
        return kind(_built(each, arrays) for each in value)
    return value[1] if kind is None else kind(value)


def _model(array: _Array) -> Any:
    """Its values suit most calls: indices are valid, vectors rise from 0 to 1, and matrices are positive definite."""
    if prod(array.shape) > _MOST_ELEMENTS:
        raise Unsuitable(f"it uses an array of {len(array.shape)} dimensions")
    shape = [1 if is_repeated else extent for extent, is_repeated in zip(array.shape, array.repeated, strict=False)]
    stored = [(shape or array.shape)[axis] for axis in array.order]
    memory = np.zeros(stored, array.dtype) if array.is_dense else np.zeros((*stored, 2), array.dtype)[..., 0]
    model = memory.transpose(np.argsort(array.order)) if stored else memory
    if array.dtype.kind == "b":
        model[...] = True
    elif model.ndim > 1:
        model[...] = np.eye(*model.shape[-2:]) + (array.dtype.kind in "fc")
    elif array.dtype.kind in "fc":
        model[...] = np.linspace(0.1, 0.9, model.size).reshape(model.shape)
    return np.broadcast_to(model, array.shape)  # read-only, so that a call that writes to an operand is refused


@lru_cache(maxsize=4096)
def _on_models(call: Callable[..., Any], args: Hashable, named: Any) -> tuple[Any, frozenset[int]]:
    arrays: list[Any] = []
    with np.errstate(all="ignore"):
        result = call(*_built(args, arrays), **{name: _built(value, arrays) for name, value in named})
    roots = {id(root_of(each)) for each in leaves(result) if type(each) is np.ndarray}
    return result, frozenset(number for number, each in enumerate(arrays) if id(root_of(each)) in roots)
