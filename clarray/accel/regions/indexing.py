"""Reading parts of arrays inside a region, and every kind of write to an array."""

from typing import Any

import numpy as np

from clarray.accel import costs
from clarray.accel.regions import functions
from clarray.accel.regions.arrays import Arrays
from clarray.accel.regions.functions import METHODS, Function
from clarray.accel.regions.values import (
    DEVICE_TYPES,
    NUMBERS,
    Deferred,
    Unsuitable,
    array_of,
    arrays_in,
    leaves,
    refusal_of,
)

_BASIC = frozenset(
    (int, slice, type(None), type(Ellipsis), *(np.dtype(code).type for code in np.typecodes["AllInteger"]))
)
_KEEPING_INFINITIES = ("add", "divide", "multiply", "subtract")  # and NaNs, of their first operand


def _is_itself(value: Any, view: Any) -> bool:
    is_alike = value.base is view.base and value.shape == view.shape and value.strides == view.strides
    return bool(is_alike and value.ctypes.data == view.ctypes.data)


def _overtakes(value: Any, view: Any) -> bool:
    """Between vectors that run the same way NumPy makes no copy first, and so may read what it has just written."""
    if value.ndim != 1 or view.ndim != 1 or value.strides == view.strides:
        return False
    return bool(value.strides[0] * view.strides[0] > 0 and np.may_share_memory(value, view))


class Indexing:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self._memory, self._device = arrays, arrays.memory, arrays.memory.device

    def _split(self, array: Any, key: Any) -> tuple[Any, tuple[Any, ...] | None]:
        """A view by the basic part of an index, and the rest of the index, if there is any."""
        items = key if type(key) is tuple else (key,)
        if _BASIC.issuperset(map(type, items)):
            return array[items if Ellipsis in items else (*items, ...)], None
        basic: list[Any] = []
        rest: list[Any] = []
        for item in items:
            if item is None or item is Ellipsis or type(item) is slice:
                basic.append(item)
                rest.append(item if item is Ellipsis else slice(None))
                continue
            index = item if type(item) is np.ndarray else np.array(self._arrays.on_host(item))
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
            return self._arrays.call(functions.GETITEM, (view, rest), {})
        if not self._is_element(view, key):
            return view
        if view.dtype.kind not in "fc" or not self._memory.is_stale(view):
            return self._arrays.values(view)[()]
        self._memory.adopt(element := np.empty((), view.dtype), self._memory.read(view))
        self._memory.count("calls")
        return Deferred(element)

    def _cast_for(self, array: Any, value: Any) -> Any:
        """An array of the dtype that `array` has, with NumPy's complaints about an assignment."""
        if array.dtype not in DEVICE_TYPES:
            raise refusal_of(array)
        if type(array_of(value)) is np.ndarray and array_of(value).dtype == array.dtype:
            return array_of(value)
        if self._arrays.is_small(arrays_in(value)):
            converted = np.empty(np.shape(given := self._arrays.on_host(value)), array.dtype)
            converted[...] = given
            return converted
        if type(array_of(value)) is not np.ndarray:
            value = self._arrays.call(functions.find(np.array), (value,), {})  # type: ignore[arg-type]
        return self._arrays.call(METHODS["astype"], (array_of(value), array.dtype), {})

    def put(self, array: Any, key: Any, value: Any) -> None:
        view, rest = self._split(array, key)
        value = self._cast_for(array, value)
        if rest is not None:
            self._write(view, rest, value, costs.work_of("setitem", arrays_in(rest), [value]))
        elif view.flags.writeable and (_is_itself(value, view) or not (view.size or value.ndim)):
            return  # `x[key] += y` has written through the view already, or there is nothing to write
        elif (value.ndim and self._is_element(view, key)) or _overtakes(value, view):
            raise Unsuitable("it assigns an array to one element, or a vector to one that overlaps it")
        else:
            self._write(view, ..., value, costs.work_of("copy", [value], [view]))

    def _write(self, view: Any, index: Any, value: Any, work: costs.Work, keeps_infinities: bool = False) -> None:
        memory, is_whole = self._memory, index is ...
        is_unchecked = is_whole and view.size > 0 and memory.hand_on(value)
        # A number goes to a kernel as an argument.
        source = memory.read(value) if value.ndim or memory.is_stale(value) else value[()]
        index = self._arrays.read(index)
        target = memory.target(view, is_overwritten=is_whole, keeps_infinities=keeps_infinities)
        if self._device:
            target[index] = source
        if is_unchecked:
            memory.mark_unchecked(view)
        self._arrays.operations += self._arrays.is_large(view.size)
        memory.count_all(work)

    def call_into(self, out: Any, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A ufunc with `out`, or an operator such as `+=`."""
        if type(out) is not np.ndarray or not function.ufunc:
            raise Unsuitable(f"it has {function.name} write to a {type(out).__name__}")
        result = self._arrays.call(function, args, kwargs)
        result = result if type(result) is Deferred else np.asarray(result)
        dtype, shape = array_of(result).dtype, array_of(result).shape
        can_cast = dtype == out.dtype or np.can_cast(dtype, out.dtype, kwargs.get("casting", "same_kind"))
        if not can_cast or (shape != out.shape and np.broadcast_shapes(shape, out.shape) != out.shape):
            raise Unsuitable("it has an operation whose result does not fit its output")
        keeps_infinities = args[0] is out and function.name in _KEEPING_INFINITIES
        # NumPy makes no second pass, so only the call counts.
        self._write(out, ..., self._cast_for(out, result), {"calls": 1}, keeps_infinities)
        return out

    def fill_diagonal(self, array: Any, value: Any) -> None:
        if type(array) is not np.ndarray or array.ndim != 2 or type(value) not in NUMBERS:
            raise Unsuitable("it fills a diagonal with more than one number")
        number, target = self._cast_for(array, value)[()], self._memory.target(array, is_overwritten=False)
        self._memory.count("calls")
        if self._device:
            self._device.call(Function(np.fill_diagonal, "fill_diagonal", "fill_diagonal"), (target, number), {})
