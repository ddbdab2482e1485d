"""Calls of functions under Numba's decorators, which a region hands to `clarray.njit`."""

import itertools
import sys
from types import ModuleType
from typing import Any

import numpy as np

from clarray.accel import definitions
from clarray.accel.regions import functions
from clarray.accel.regions.arrays import Arrays
from clarray.accel.regions.indexing import Indexing
from clarray.accel.regions.values import DEVICE_TYPES, NUMBERS, Deferred, Unsuitable

_MODULES = ("cmath", "math", "numba", "numpy")
# These have effects, or give other answers than on a device. `argsort` breaks ties in its own way.
_NUMBAS_OWN = frozenset((
    "argpartition", "argsort", "eig", "eigh", "get_num_threads", "get_thread_id", "objmode", "partition", "print",
    "random", "svd",
))  # fmt: skip


def is_numbas(function: Any) -> bool:
    return (type(function).__module__, type(function).__name__) == ("numba.core.registry", "CPUDispatcher")


def _require_self_contained(dispatcher: Any, seen: set[Any]) -> None:
    """Numba keeps the values that outside variables had when it compiled, and those are not known."""
    function = dispatcher.py_func
    seen.add(dispatcher)
    names = {name for code in definitions.codes_in(function.__code__) for name in code.co_names}
    if function.__closure__ or dispatcher.locals or not dispatcher._can_compile or names & _NUMBAS_OWN:
        raise Unsuitable(f"{function.__name__} has a signature, a closure, or a call that only Numba can make")
    for name in names & function.__globals__.keys():
        value = function.__globals__[name]
        is_library = type(value) is ModuleType and value.__name__ in _MODULES
        if is_numbas(value):
            if value not in seen:
                _require_self_contained(value, seen)
        elif not (is_library or value is sys.modules["numba"].prange or functions.find(value)):
            raise Unsuitable(f"{function.__name__} uses the outside variable {name}")


def _result_type(dispatcher: Any, args: list[Any]) -> Any:
    """Numba makes the first call for each type of argument itself."""
    numba = sys.modules["numba"]
    if (overload := dispatcher.overloads.get(tuple(map(numba.typeof, args)))) is None:
        raise Unsuitable(f"Numba had yet to compile {dispatcher.__name__}")
    kind = overload.signature.return_type
    is_array = isinstance(kind, numba.types.Array) and kind.layout == "C" and kind.mutable and kind.ndim
    if not (is_array or isinstance(kind, numba.types.Number | numba.types.Boolean | numba.types.NoneType)):
        raise Unsuitable(f"{dispatcher.__name__} returns {kind}")
    return kind


def call(arrays: Arrays, dispatcher: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    memory, device = arrays.memory, arrays.memory.device
    args = [arrays.number(each) if type(each) is Deferred else each for each in args]
    operands = [each for each in args if type(each) not in NUMBERS]
    is_plain = all(type(each) is np.ndarray and each.dtype in DEVICE_TYPES and each.flags.carray for each in operands)
    if kwargs or not is_plain or any(np.may_share_memory(*pair) for pair in itertools.combinations(operands, 2)):
        raise Unsuitable(f"it gives {dispatcher.__name__} more than numbers and separate arrays in C order")
    _require_self_contained(dispatcher, set())
    kind = _result_type(dispatcher, args)
    size = max([each.size for each in operands] or [each for each in args if type(each) is int] or [0])
    memory.count("compiled", size)
    memory.count("calls", 3)
    arrays.operations += arrays.is_large(size)
    given = [each if type(each) in NUMBERS else memory.read(each) for each in args]
    if not device:
        arrays.guesses += 1
        shape = next((each.shape for each in operands if each.ndim == getattr(kind, "ndim", None)), None)
        return 1.0 if shape is None else _adopted(arrays, np.empty(shape, str(kind.dtype)), None)
    result, changed, returned = device.call_compiled(dispatcher, given)
    for index, values in changed.items():
        Indexing(arrays).put(args[index], ..., _adopted(arrays, np.empty_like(args[index]), values))
    if returned is not None:
        return args[returned]
    if not hasattr(kind, "ndim"):
        return result
    if result.dtype != str(kind.dtype):
        raise Unsuitable(f"the device would not give the type that {dispatcher.__name__} has in Numba")
    return _adopted(arrays, np.empty(result.shape, result.dtype), device.array_of(result))


def _adopted(arrays: Arrays, array: Any, values: Any) -> Any:
    arrays.memory.adopt(array, values)
    return array
