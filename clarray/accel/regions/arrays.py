"""NumPy's operations inside a region. Small ones run in NumPy, and the others are recorded for the device."""

import math
import operator
from typing import Any

import numpy as np

from clarray.accel import costs
from clarray.accel.regions import functions, models
from clarray.accel.regions.functions import METHODS, Function
from clarray.accel.regions.memory import Memory, is_dense, memory_order, root_of
from clarray.accel.regions.models import SEQUENCES, Prediction, leaves
from clarray.accel.regions.values import (
    ATOMS,
    DEVICE_TYPES,
    MOST_ITEMS,
    NUMBERS,
    Deferred,
    Unsuitable,
    like,
    refusal_of,
)

SMALL = 4096  # elements
_LONGEST_LIST = 8  # of numbers, beyond which it is an array
_REUSED_BYTES = 256 << 10  # from this size on NumPy may write an operator's result into a temporary operand
_CASTS = ("astype", "array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray")
_DIVISIONS = ("floor_divide", "remainder", "fmod")
_ANY_HOST = costs.Rates()


def _array_of(value: Any) -> Any:
    return value.array if type(value) is Deferred else value


def _arrays_in(value: Any) -> list[Any]:
    return [_array_of(each) for each in leaves(value) if type(each) is np.ndarray or type(each) is Deferred]


def _mapped(function: Any, value: Any) -> Any:
    return like(value, [_mapped(function, each) for each in value]) if isinstance(value, SEQUENCES) else function(value)


def _is_basic(item: Any) -> bool:
    return item is None or item is Ellipsis or type(item) in (int, slice) or isinstance(item, np.integer)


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
            value.value = self._values(value.array)[()]
        return value.value

    def _values(self, array: Any) -> Any:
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
            return self._values(value)
        if kind is list or kind is tuple:
            return kind([self.on_host(each, most) for each in value])
        if kind is dict:
            return {key: self.on_host(each, most) for key, each in value.items()}
        if kind is slice:
            return slice(*self.on_host((value.start, value.stop, value.step)))
        raise refusal_of(value)

    def is_large(self, size: int) -> bool:
        return size > self._small

    def _is_small(self, arrays: list[Any]) -> bool:
        return all(each.size <= self._small and not self.memory.is_stale(each) for each in arrays)

    def _in_numpy(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        self.memory.count("host", 1e-6)
        self.memory.count("steps", 5)
        return function.call(*self.on_host(args, None), **self.on_host(kwargs, None))

    def _operand(self, value: Any) -> Any:
        if type(value) is Deferred and value.value is not None:
            return value.value
        is_long = type(value) is range or (type(value) is list and len(value) > _LONGEST_LIST)
        return np.array(self.on_host(value)) if is_long and NUMBERS.issuperset(map(type, value[:MOST_ITEMS])) else value

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, ufunc = function.name, function.ufunc
        if ufunc and (len(args) > ufunc.nin or "out" in kwargs):
            (out,) = leaves((*args[ufunc.nin :], *([kwargs.pop("out")] if "out" in kwargs else [])))
            result = self.call(function, args[: ufunc.nin], kwargs)
            return result if out is None else self.update(out, result)
        if not kwargs.keys().isdisjoint(("where", "out", "like", "device", "signature")):
            raise Unsuitable(f"it gives {name} the option {', '.join(kwargs)}")
        if name in functions.LAYOUT_ONLY and type(args[0]) is np.ndarray:
            return function.call(args[0], *self.on_host(args[1:]), **self.on_host(kwargs))
        if name == "reshape" and type(args[0]) is np.ndarray:
            return self._reshape(function, args[0], self.on_host(args[1:]), self.on_host(kwargs))
        if name == "arange":
            return self._range(function, self.on_host(args), self.on_host(kwargs))
        args = tuple([self._operand(each) for each in args])
        operands = _arrays_in((*args, *kwargs.values()))
        is_small = self._is_small(operands)
        if ufunc and is_small and (len(operands) < 2 or np.broadcast(*operands).size <= self._small):
            return self._in_numpy(function, args, kwargs)
        if ufunc and name.startswith(("less", "greater")) and not any(each.ndim for each in operands):
            return self._in_numpy(function, args, kwargs)  # Python is about to need the answer
        prediction = models.predict(function, args, kwargs)
        if prediction.is_view:
            return self._views(function, args, kwargs, operands)
        results = _arrays_in(prediction.result)
        if is_small and all(math.prod(prediction.shape_of(each)) <= self._small for each in results):
            return self._in_numpy(function, args, kwargs)
        is_stable = kwargs.get("kind") in ("stable", "mergesort") or kwargs.get("stable")
        is_numpys = name in functions.ON_HOST and not (name == "argsort" and is_stable) and kwargs.get("compute_uv", 1)
        # `nonzero` interleaves its results, and `imag` of a real array is read-only.
        if is_numpys or not all(is_dense(each) and each.flags.writeable for each in results):
            return self._large_in_numpy(function, args, kwargs, operands, prediction)
        return self._on_device(function, args, kwargs, operands, prediction)

    def _views(self, function: Function, args: Any, kwargs: dict[str, Any], operands: list[Any]) -> Any:
        result = function.call(
            *_mapped(lambda each: self.number(each) if type(each) is Deferred else each, args), **kwargs
        )
        roots = {id(root_of(each)) for each in operands}
        if any(id(root_of(each)) not in roots for each in _arrays_in(result)) and not self._is_small(operands):
            raise Unsuitable(f"{function.name} gives both views and copies in it")
        return result

    def _reshape(self, function: Function, array: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if "copy" in kwargs or self._is_small([array]):
            if not self._is_small([array]):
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
        result = function.call(*args, **kwargs) if self._device else _mapped(made_up, prediction.result)
        name = "svd" if function.name in ("eig", "eigvals") else function.name
        self.memory.count("host", _ANY_HOST.on_host(costs.work_of(name, operands, _arrays_in(result))))
        return result

    def _read(self, value: Any) -> Any:
        return self.memory.read(_array_of(value)) if type(value) is np.ndarray or type(value) is Deferred else value

    def _on_device(self, function: Function, args: Any, kwargs: Any, operands: Any, prediction: Prediction) -> Any:
        name, model, device = function.name, prediction.result, self._device
        self._require_own_order(function, operands, model)
        if name.endswith("_like"):
            given, operands = (
                [device and device.blank(_array_of(args[0])), *_mapped(self._read, args[1:])],
                operands[1:],
            )
        else:
            given = _mapped(self._read, args)
        named = {key: _mapped(self._read, value) for key, value in kwargs.items()}
        computed = device and device.call(function, given, named)
        self._check_integers(function, args, given, operands, model)
        is_unchecked = self._is_checking and name not in functions.SILENT
        if self._is_checking and isinstance(model, np.ndarray | np.inexact) and model.size and model.dtype.kind in "fc":
            computed, has_taken_any = self._take_checks(function, args, kwargs, operands, model, computed)
            is_unchecked = has_taken_any or (is_unchecked and not self._only_moves(name, operands, model))
        results: list[Any] = []
        result = self._adopted(model, computed, prediction, is_unchecked, results)
        self.operations += any(each.size > self._small for each in (*operands, *results))
        if name == "power" and type(args[1]) in (int, float) and args[1] in (2, 0.5, -1):
            name = "square"
        is_nested_loops = name == "einsum" and type(args[0]) is str and not kwargs.get("optimize")
        work = costs.work_of_loops(args[0], operands) if is_nested_loops else costs.work_of(name, operands, results)
        for unit, amount in work.items():
            self.memory.count(unit, amount)
        return result

    @staticmethod
    def _only_moves(name: str, operands: list[Any], model: Any) -> bool:
        """Whether it can warn only of a cast, and makes none that narrows."""
        can_only_cast = name in (*_CASTS, "where", "clip", "full", "full_like")
        return (can_only_cast and model.dtype.char in "dD") or (
            name in _CASTS and all(e.dtype == model.dtype for e in operands)
        )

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
        if tiny.dtype not in DEVICE_TYPES or (
            self._device and (computed.dtype, computed.ndim) != (tiny.dtype, tiny.ndim)
        ):
            raise Unsuitable(f"the device would not give NumPy's result, of dtype {tiny.dtype}")
        array = np.empty_like(tiny, shape=computed.shape if self._device else prediction.shape_of(tiny))
        self.memory.adopt(array, computed)
        results.append(array)
        if is_unchecked and array.dtype.kind in "fc":
            self.memory.mark_unchecked(array)
        if type(model) is np.ndarray:
            return array
        return Deferred(array) if isinstance(model, np.inexact) else type(model)(self._values(array)[()])

    @staticmethod
    def _require_own_order(function: Function, operands: list[Any], model: Any) -> None:
        if function.path or not function.ufunc or len(operands) < 2 or operands[0].shape != operands[1].shape:
            return
        for each in operands:
            if each.base is None and each.nbytes >= _REUSED_BYTES and memory_order(each) != memory_order(model):
                raise Unsuitable("it mixes arrays in C and Fortran order, and NumPy may give the result either")

    def _take_checks(self, function: Function, args: Any, kwargs: Any, operands: Any, model: Any, computed: Any) -> Any:
        """Let the result stand for its unchecked operands, which saves a kernel for each."""
        name, has_taken_any = function.name, False
        is_cut = "fft" in name and (len(args) > 1 or not kwargs.keys() <= {"axis", "axes", "norm"})
        is_elementwise = function.ufunc or (name == "where" and len(args) == 3) or name == "clip"
        is_positive_power = name == "power" and type(args[1]) in (int, float) and args[1] > 0
        for operand in operands:
            is_first = operand is _array_of(args[0])
            if (name in functions.PROPAGATING and not is_cut) or (is_first and (name == "divide" or is_positive_power)):
                has_taken_any |= self.memory.hand_on(operand)
            elif is_elementwise and np.can_cast(operand.dtype, model.dtype) and self.memory.hand_on(operand):
                # This is 0 where the operand is finite and NaN elsewhere, and it fuses.
                value, has_taken_any = self.memory.read(operand), True
                computed = self._device and computed - (value - value)
        return computed, has_taken_any

    def _check_integers(self, function: Function, args: Any, given: Any, operands: list[Any], model: Any) -> None:
        """NumPy also warns of integer division by zero, and of casts out of range, whose results it leaves open."""
        name = function.name
        dtype: Any = getattr(model, "dtype", np.dtype(bool))
        if dtype.kind not in "iu":
            return
        if name in _DIVISIONS and self._device:
            self._device.forbid(given[1] == 0)
            if dtype.kind == "i" and name == "floor_divide":
                self._device.forbid((given[1] == -1) & (given[0] == np.iinfo(dtype).min))
        elif name == "reciprocal":
            raise Unsuitable("it takes the reciprocal of integers")
        elif any(each.dtype.kind in "fc" for each in operands) and (function.ufunc or name not in functions.SILENT):
            if name in _CASTS and operands[0] is args[0]:
                limits = np.iinfo(dtype)
                if self._device:
                    self._device.forbid(~((given[0] > limits.min - 1.0) & (given[0] < limits.max + 1.0)))
            elif name not in ("argsort", "digitize", "matrix_rank", "searchsorted"):
                raise Unsuitable(f"{name} casts to integers in it")

    def _split(self, array: Any, key: Any) -> tuple[Any, tuple[Any, ...] | None]:
        """A view by the basic part of an index, and the rest of the index, if there is any."""
        items = key if type(key) is tuple else (key,)
        if all(map(_is_basic, items)):
            return array[items if any(each is Ellipsis for each in items) else (*items, ...)], None
        basic: list[Any] = []
        rest: list[Any] = []
        for item in items:
            if item is None or item is Ellipsis or type(item) is slice:
                basic.append(item)
                rest.append(item if item is Ellipsis else slice(None))
                continue
            index = item if type(item) is np.ndarray else np.array(self.on_host(item))
            if index.dtype.kind == "b" and not index.ndim:
                raise Unsuitable("it indexes by True or False")
            basic += [slice(None)] * (index.ndim if index.dtype.kind == "b" else 1)
            rest.append(index)
        return array[tuple(basic)], tuple(rest)

    @staticmethod
    def _is_element(view: Any, key: Any) -> bool:
        return not view.ndim and not any(each is Ellipsis for each in leaves(key))

    def get(self, array: Any, key: Any) -> Any:
        if array.dtype not in DEVICE_TYPES:
            raise refusal_of(array)
        view, rest = self._split(array, key)
        if rest is not None:
            return self.call(functions.GETITEM, (view, rest), {})
        if not self._is_element(view, key):
            return view
        if view.dtype.kind not in "fc" or not self.memory.is_stale(view):
            return self._values(view)[()]
        self.memory.adopt(element := np.empty((), view.dtype), self.memory.read(view))
        self.memory.count("calls")
        return Deferred(element)

    def _cast_for(self, array: Any, value: Any) -> Any:
        """An array of the dtype that `array` has, with NumPy's complaints about an assignment."""
        if array.dtype not in DEVICE_TYPES:
            raise refusal_of(array)
        value = self._operand(value)
        if type(_array_of(value)) is np.ndarray and _array_of(value).dtype == array.dtype:
            return _array_of(value)
        if self._is_small(_arrays_in(value)):
            converted = np.empty(np.shape(given := self.on_host(value)), array.dtype)
            converted[...] = given
            return converted
        if type(_array_of(value)) is not np.ndarray:
            value = self.call(functions.find(np.array), (value,), {})  # type: ignore[arg-type]
        return self.call(METHODS["astype"], (_array_of(value), array.dtype), {})

    def _source(self, value: Any) -> Any:
        """A number goes to a kernel as an argument."""
        return self.memory.read(value) if value.ndim or self.memory.is_stale(value) else value[()]

    def put(self, array: Any, key: Any, value: Any) -> None:
        view, rest = self._split(array, key)
        value, memory = self._cast_for(array, value), self.memory
        is_itself = value.base is view.base and value.__array_interface__ == view.__array_interface__
        if rest is None and is_itself and view.flags.writeable:
            return  # `x[key] += y` has written through the view already
        if rest is None and self._is_element(view, key) and value.ndim:
            raise Unsuitable("it assigns an array to one element")
        if rest is None and not view.size and not value.ndim and view.flags.writeable:
            return
        is_unchecked = rest is None and view.size > 0 and memory.hand_on(value)
        source, index = self._source(value), ... if rest is None else _mapped(self._read, rest)
        target = memory.target(view, is_overwritten=rest is None)
        if self._device:
            target[index] = source
        if is_unchecked:
            memory.mark_unchecked(view)
        self.operations += view.size > self._small
        work = (
            costs.work_of("copy", [value], [view])
            if rest is None
            else costs.work_of("setitem", _arrays_in(rest), [value])
        )
        for unit, amount in work.items():
            memory.count(unit, amount)

    def update(self, out: Any, result: Any) -> Any:
        """Store a ufunc's result in its `out`."""
        given = _array_of(result)
        if type(out) is not np.ndarray or not np.can_cast(given.dtype, out.dtype, "same_kind"):
            raise Unsuitable("it has an operation whose result does not fit its output")
        if given.shape != out.shape and np.broadcast_shapes(given.shape, out.shape) != out.shape:
            raise Unsuitable("it has an operation whose result does not fit its output")
        self.put(out, ..., result if type(result) is Deferred else np.asarray(given))
        self.memory.count("fused", -2 * out.nbytes)  # NumPy makes no second pass
        return out

    def fill_diagonal(self, array: Any, value: Any) -> None:
        if type(array) is not np.ndarray or array.ndim != 2 or type(value) not in NUMBERS:
            raise Unsuitable("it fills a diagonal with more than one number")
        number, target = self._cast_for(array, value)[()], self.memory.target(array, is_overwritten=False)
        self.memory.count("calls")
        if self._device:
            self._device.call(Function(np.fill_diagonal, "fill_diagonal", "fill_diagonal"), (target, number), {})

    def operate(self, call: Any, *operands: Any) -> Any:
        return self.call(functions.OPERATORS[call], operands, {})

    def operate_in_place(self, call: Any, array: Any, other: Any) -> Any:
        if call is operator.matmul:
            raise Unsuitable("it uses @=")
        return self.update(array, self.operate(call, array, other))
