"""NumPy's functions inside a region. Small calls run in NumPy, and the others are recorded for the device."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from clarray.accel import costs
from clarray.accel.regions import functions
from clarray.accel.regions.functions import METHODS, Function
from clarray.accel.regions.memory import NOT_FINITE, Memory, root_of
from clarray.accel.regions.models import Prediction
from clarray.accel.regions.recipes import Recipe, recipe_for
from clarray.accel.regions.values import (
    ATOMS,
    DEVICE_TYPES,
    MOST_ITEMS,
    NUMBERS,
    SEQUENCES,
    Deferred,
    Unsuitable,
    array_of,
    arrays_in,
    like,
    mapped,
    refusal_of,
)

SMALL = 4096  # elements
_LONGEST_LIST = 8  # of numbers, beyond which it is an array
_SPOTS = np.arange(500) ** 1.7 % 1  # shares of an array, which fall on no regular pattern
_DIVISIONS = ("floor_divide", "remainder", "fmod")
_ANY_HOST = costs.Rates()


class Arrays:
    def __init__(self, memory: Memory, small: int) -> None:
        self.memory, self._device, self._small = memory, memory.device, small
        self.operations = 0  # those for the device that are not small
        self.guesses = 0  # values that a rehearsal has made up
        modes = dict(np.geterr())
        if modes.pop("under") != "ignore":
            raise Unsuitable("numpy.errstate asks to hear of underflow")
        self._is_checking = set(modes.values()) != {"ignore"}

    def number(self, value: Deferred) -> Any:
        if value.value is None:
            value.value = self.values(value.array)[()]
        return value.value

    def values(self, array: Any) -> Any:
        if not self.memory.is_stale(array):
            return array
        self.guesses += not self._device
        return self.memory.fetch(array)

    def on_host(self, value: Any, most: int | None = SMALL) -> Any:
        """The value for Python or NumPy to read: a copy, where the device has newer elements."""
        kind = type(value)
        if kind in ATOMS or (kind is type and value in ATOMS):
            if kind is range and len(value) > MOST_ITEMS:
                raise Unsuitable("it goes through a long range in Python")
            return value
        if kind is Deferred:
            return self.number(value)
        if kind is np.ndarray and value.dtype in DEVICE_TYPES:
            if most is not None and value.size > most:
                raise Unsuitable("Python reads a large array in it")
            return self.values(value)
        if kind is list or kind is tuple:
            return kind([self.on_host(each, most) for each in value])
        if kind is dict:
            return {key: self.on_host(each, most) for key, each in value.items()}
        if kind is slice:
            return slice(*self.on_host((value.start, value.stop, value.step)))
        raise refusal_of(value)

    def is_large(self, size: int) -> bool:
        return size > self._small

    def is_small(self, arrays: list[Any]) -> bool:
        """Whether they are small, and the host has their values."""
        for each in arrays:  # noqa: SIM110 (this runs for every operation, and `all` is slower)
            if each.size > self._small or self.memory.is_stale(each):
                return False
        return True

    def _in_numpy(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        self.memory.count("host", 1e-6)
        self.memory.count("steps", 5)
        return function.call(*self.on_host(args, None), **self.on_host(kwargs, None))

    def _operand(self, value: Any) -> Any:
        kind = type(value)
        if kind is Deferred and value.value is not None:
            return value.value
        is_long = kind is range or (kind is list and len(value) > _LONGEST_LIST)
        return np.array(self.on_host(value)) if is_long and NUMBERS.issuperset(map(type, value[:MOST_ITEMS])) else value

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, ufunc = function.name, function.ufunc
        if kwargs and not kwargs.keys().isdisjoint(("where", "out", "like", "device", "signature")):
            raise Unsuitable(f"it gives {name} the option {', '.join(kwargs)}")
        if name in functions.LAYOUT_ONLY and type(args[0]) is np.ndarray and args[0].ndim:
            return function.call(args[0], *self.on_host(args[1:]), **self.on_host(kwargs))
        if name == "reshape" and type(args[0]) is np.ndarray:
            return self._reshape(function, args[0], self.on_host(args[1:]), self.on_host(kwargs))
        if name == "arange":
            return self._range(function, self.on_host(args), self.on_host(kwargs))
        if name in functions.CASTS and not arrays_in((*args, *kwargs.values())):  # Python's numbers must fit the type
            return self._in_numpy(function, args, kwargs)
        args = tuple(map(self._operand, args))
        operands = arrays_in((*args, *kwargs.values()))
        is_small = self.is_small(operands)
        if ufunc and is_small and (len(operands) < 2 or np.broadcast(*operands).size <= self._small):
            return self._in_numpy(function, args, kwargs)
        if ufunc and name.startswith(("less", "greater")) and not any(each.ndim for each in operands):
            return self._in_numpy(function, args, kwargs)  # Python is about to need the answer
        recipe = recipe_for(function, args, kwargs)
        if recipe.prediction.viewed:
            return self._views(function, args, kwargs, recipe.prediction)
        if is_small and recipe.largest_result <= self._small:
            return self._in_numpy(function, args, kwargs)
        if recipe.stays_in_numpy:
            return self._large_in_numpy(function, args, kwargs, operands, recipe.prediction)
        return self._on_device(function, args, kwargs, operands, recipe)

    def _views(self, function: Function, args: Any, kwargs: dict[str, Any], prediction: Prediction) -> Any:
        """NumPy makes these itself, so it must not read an element of which the device has the value."""
        args = mapped(lambda each: self.number(each) if type(each) is Deferred else each, args)
        operands = arrays_in((*args, *kwargs.values()))
        if self.is_small([each for number, each in enumerate(operands) if number not in prediction.viewed]):
            result, roots = function.call(*args, **kwargs), {id(root_of(each)) for each in operands}
            if self.is_small(operands) or all(id(root_of(each)) in roots for each in arrays_in(result)):
                return result
        raise Unsuitable(f"{function.name} gives both views and copies in it")

    def _reshape(self, function: Function, array: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if "copy" in kwargs or self.is_small([array]):
            if not self.is_small([array]):
                raise Unsuitable("it gives reshape the option copy")
            return function.call(array, *args, **kwargs)
        try:
            return function.call(array, *args, **kwargs, copy=False)
        except ValueError:
            if kwargs.get("order", "C") != "C" or any(type(each) is str for each in args):
                raise Unsuitable("it reshapes by a copy in another order than C") from None
        return function.call(self.call(METHODS["copy"], (array,), {}), *args, **kwargs, copy=False)

    def _range(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        if not self._device and 0 < len(args) <= 3 and kwargs.keys() <= {"dtype"}:
            start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
            if (length := math.ceil((stop - start) / step)) > SMALL:
                return self._unknown(np.empty(length, kwargs.get("dtype") or np.result_type(*args)))
        return function.call(*args, **kwargs)

    def _unknown(self, array: Any) -> Any:
        """For a rehearsal, a result that NumPy would have computed, and that would then go up."""
        self.memory.adopt(array, None)
        self.memory.count("up", array.nbytes)
        return array

    def _large_in_numpy(self, function: Function, args: Any, kwargs: Any, operands: Any, prediction: Prediction) -> Any:
        def made_up(model: Any) -> Any:
            is_array = type(model) is np.ndarray
            return self._unknown(np.empty_like(model, shape=prediction.shape_of(model))) if is_array else model

        args, kwargs = self.on_host(args, None), self.on_host(kwargs, None)
        result = function.call(*args, **kwargs) if self._device else mapped(made_up, prediction.result)
        name = "svd" if function.name in ("eig", "eigvals") else function.name
        self.memory.count("host", _ANY_HOST.on_host(costs.work_of(name, operands, arrays_in(result))))
        return result

    def read(self, value: Any) -> Any:
        """The value as the device is given it."""
        kind = type(value)
        if kind is np.ndarray or kind is Deferred:
            return self.memory.read(array_of(value))
        return kind(map(self.read, value)) if kind is list or kind is tuple else value

    def _on_device(self, function: Function, args: Any, kwargs: Any, operands: list[Any], recipe: Recipe) -> Any:
        name, memory, device = function.name, self.memory, self._device
        if recipe.in_other_order and any(operands[number].base is None for number in recipe.in_other_order):
            raise Unsuitable("it mixes arrays in C and Fortran order, and NumPy may give the result either")
        if name.endswith("_like"):
            given, operands = (device and device.blank(array_of(args[0])), *self.read(args[1:])), operands[1:]
        else:
            given = self.read(args)
        named = kwargs and {key: self.read(value) for key, value in kwargs.items()}
        computed = device and device.call(function, given, named)
        if recipe.gives_integers:
            self._check_integers(function, args, given, operands, recipe.prediction.result.dtype)
        # `nanmean` and its kin warn of a slice with no number in it, whatever `errstate` says.
        is_unchecked = recipe.may_warn and (self._is_checking or name.startswith("nan"))
        if is_unchecked and not device:
            self._sample(operands[number] for number in recipe.propagated)
        # The result stands for its unchecked operands, which saves a kernel for each.
        for number in recipe.propagated:
            is_unchecked |= memory.hand_on(operands[number])
        for number in recipe.absorbed:
            if memory.hand_on(operands[number]):
                value, is_unchecked = memory.read(operands[number]), True
                computed = device and computed - (value - value)  # this is NaN where the operand is not finite
        results: list[Any] = []
        result = self._adopted(recipe.prediction.result, computed, recipe.prediction, is_unchecked, results)
        self.operations += max(recipe.largest_operand, recipe.largest_result) > self._small
        memory.count_all(recipe.work(operands, results))
        return result

    def _sample(self, operands: Iterable[Any]) -> None:
        """Data with gaps would fail the check, so a rehearsal looks for them before the device is started."""
        for each in operands:
            is_given = each.size > SMALL and not self.memory.is_stale(each)
            if is_given and not np.isfinite(each.flat[(_SPOTS * each.size).astype(int)]).all():
                raise Unsuitable(NOT_FINITE)

    def _adopted(
        self, model: Any, computed: Any, prediction: Prediction, is_unchecked: bool, results: list[Any]
    ) -> Any:
        """What NumPy would return, in the form that the model has, for what the device has computed."""
        if isinstance(model, SEQUENCES):
            pairs = zip(model, computed if self._device else model, strict=True)
            return like(model, [self._adopted(*pair, prediction, is_unchecked, results) for pair in pairs])
        tiny = np.asarray(model)
        if self._device:
            computed = self._device.array_of(computed)
        shape, dtype = (computed.shape, computed.dtype) if self._device else (prediction.shape_of(tiny), tiny.dtype)
        if dtype not in DEVICE_TYPES or dtype != tiny.dtype or len(shape) != tiny.ndim:
            raise Unsuitable(f"the device would not give NumPy's result, of dtype {tiny.dtype}")
        array = np.empty_like(tiny, shape=shape)
        self.memory.adopt(array, computed)
        results.append(array)
        if is_unchecked and dtype.kind in "fc":
            self.memory.mark_unchecked(array)
        if type(model) is np.ndarray:
            return array
        return Deferred(array) if isinstance(model, np.inexact) else type(model)(self.values(array)[()])

    def _check_integers(self, function: Function, args: Any, given: Any, operands: list[Any], dtype: Any) -> None:
        """NumPy also warns of integer division by zero, and of casts out of range, whose results it leaves open."""
        name = function.name
        if name in _DIVISIONS and self._device:
            self._device.forbid(given[1] == 0)
            if dtype.kind == "i" and name == "floor_divide":
                self._device.forbid((given[1] == -1) & (given[0] == np.iinfo(dtype).min))
        elif name == "reciprocal":
            raise Unsuitable("it takes the reciprocal of integers")
        elif any(each.dtype.kind in "fc" for each in operands) and (function.ufunc or name not in functions.SILENT):
            if name in functions.CASTS and operands[0] is args[0]:
                limits = np.iinfo(dtype)
                if self._device:
                    self._device.forbid(~((given[0] > limits.min - 1.0) & (given[0] < limits.max + 1.0)))
            elif name not in ("argsort", "digitize", "matrix_rank", "searchsorted"):
                raise Unsuitable(f"{name} casts to integers in it")
