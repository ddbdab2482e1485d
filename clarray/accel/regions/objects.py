"""Python's operations on the values in a region. Each is allowed only for types with which it has no other effect."""

import builtins
import cmath
import math
import operator
from collections.abc import Callable
from itertools import islice
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from clarray.accel.regions import compiled, functions
from clarray.accel.regions.arrays import SMALL, Arrays
from clarray.accel.regions.indexing import Indexing
from clarray.accel.regions.journal import MISSING, Journal
from clarray.accel.regions.values import (
    ATOMS,
    MOST_ITEMS,
    NUMBERS,
    NUMPY_NUMBERS,
    SEQUENCES,
    Deferred,
    Internal,
    Method,
    Stream,
    Unsuitable,
    is_named_tuple,
    leaves,
    refusal_of,
)  # fmt: skip

_ARRAYS = (np.ndarray, Deferred)
_LAYOUT = frozenset(("T", "dtype", "itemsize", "mT", "nbytes", "ndim", "shape", "size", "strides"))
# These move items without looking at them.
_METHODS: dict[Any, tuple[str, ...]] = {
    list: ("append", "clear", "copy", "extend", "insert", "pop", "reverse"),
    dict: ("clear", "copy", "get", "items", "keys", "pop", "setdefault", "values"),
}
_UNBOUNDED = ("comb", "factorial", "perm", "prod")
_PURE = {
    id(each): each
    for each in (
        all, any, bool, complex, divmod, float, format, int, max, min, range, repr, round, slice, sorted, str, sum,
        np.dtype, np.finfo, np.iinfo, np.result_type, *NUMPY_NUMBERS,
        *(each for module in (math, cmath) for name, each in vars(module).items() if name not in _UNBOUNDED),
    )
    if callable(each)
}  # fmt: skip
_DESCRIPTIONS = (np.dtype, np.finfo, np.iinfo, slice)
_PLAIN_LOOKUPS: Any = (object.__getattribute__, SimpleNamespace.__getattribute__, tuple.__getattribute__)
_PLAIN_STORES: Any = (object.__setattr__, SimpleNamespace.__setattr__)
_LONGEST_INTEGER = 4096  # bits


def _in_class(kind: type, name: str) -> Any:
    return next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), MISSING)


def _is_sequence(value: Any) -> bool:
    return type(value) in SEQUENCES or is_named_tuple(value)


def _cannot_change(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_cannot_change, value))
    return type(value) in ATOMS or isinstance(value, _DESCRIPTIONS)


class Objects:
    def __init__(self, arrays: Arrays, journal: Journal, call: Callable[..., Any]) -> None:
        """`call` runs any function, including the user's."""
        self._arrays, self._journal, self._call = arrays, journal, call
        self._indexing = Indexing(arrays)

    def truth(self, value: Any) -> bool:
        return bool(value if type(value) in (bool, list, tuple, dict) else self._arrays.on_host(value))

    def operate(self, call: Any, *operands: Any) -> Any:
        kinds = list(map(type, operands))
        if kinds[0] is not str and (np.ndarray in kinds or Deferred in kinds):
            return self._arrays.call(functions.OPERATORS[call], operands, {})
        if call is operator.mul and not NUMBERS.issuperset(kinds):
            sequence, count = operands[::-1] if kinds[0] in NUMBERS else operands
            if type(sequence) not in (*SEQUENCES, str) or type(count) is not int or len(sequence) * count > MOST_ITEMS:
                raise refusal_of(sequence)
            return sequence * count
        if call is operator.add and kinds[0] is kinds[1] and kinds[0] in SEQUENCES:
            return operands[0] + operands[1]
        grows = kinds == [int, int] and call in (operator.pow, operator.lshift)
        if grows and operands[1] * (operands[0].bit_length() if call is operator.pow else 1) > _LONGEST_INTEGER:
            raise Unsuitable("it computes a very long integer")
        return call(*operands) if NUMBERS.issuperset(kinds) else self._pure(call, operands, {})

    def operate_in_place(self, call: Any, target: Any, other: Any) -> Any:
        if type(target) is np.ndarray:
            return self._indexing.call_into(target, functions.OPERATORS[call], (target, other), {})
        if type(target) is list and call is operator.add and type(other) in SEQUENCES:
            target += other
            return target
        if type(target) in (list, dict):
            raise refusal_of(target)
        return self.operate(call, target, other)

    def contains(self, container: Any, item: Any) -> bool:
        is_plain = type(container) in (dict, range) and type(item) in (int, str)
        return item in container if is_plain else bool(self._pure(operator.contains, (container, item), {}))

    def _pure(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call one of Python's own functions. It sees copies, so its result must not hold any of them."""
        name = function.__name__
        if name in ("join", "max", "min", "sorted") and len(args) == 1 and type(args[0]) is Stream:
            args = [self.listed(args[0])]
        result = function(*self._arrays.on_host(args), **self._arrays.on_host(kwargs))
        is_new_list = type(result) is list and name not in ("max", "min", "sum")
        if not _cannot_change(tuple(result) if is_new_list else result):
            raise refusal_of(result)
        return result

    def length(self, value: Any) -> int | None:
        return value.length if type(value) is Stream else len(value)

    def iterate(self, value: Any) -> Any:
        if type(value) is Stream:
            return iter(value.items)
        if type(value) is np.ndarray:
            return (self._indexing.get(value, index) for index in range(len(value)))
        if type(value) in (range, str, dict) or _is_sequence(value):
            return iter(value)
        raise refusal_of(value)

    def listed(self, value: Any) -> list[Any]:
        most = SMALL if type(value) is np.ndarray else MOST_ITEMS
        if len(items := list(islice(self.iterate(value), most + 1))) > most:
            raise Unsuitable("it goes through a long sequence in Python")
        return items

    def get_item(self, value: Any, key: Any) -> Any:
        if type(value) is np.ndarray:
            return self._indexing.get(value, key)
        if type(value) in (range, str, dict) or _is_sequence(value):
            return value[self._arrays.on_host(key)]
        raise refusal_of(value)

    def set_item(self, target: Any, key: Any, value: Any) -> None:
        if type(target) is np.ndarray:
            self._indexing.put(target, key, value)
        elif type(target) in (list, dict):
            target[self._arrays.on_host(key)] = self.listed(value) if type(key) is slice else value
        else:
            raise refusal_of(target)

    def get_attribute(self, value: Any, name: str) -> Any:
        kind = type(value)
        if kind is ModuleType and (found := self._journal.load(vars(value), name)) is not MISSING:
            return found
        if kind is Deferred:
            return self.get_attribute(self._arrays.number(value), name)
        if kind is np.ndarray:
            if name in _LAYOUT or name == "real" or (name == "imag" and value.dtype.kind == "c"):
                return getattr(value, name)
            return Method(value, name) if callable(getattr(np.ndarray, name)) else self._refuse(value, name)
        if kind in ATOMS or isinstance(value, _DESCRIPTIONS):
            found = getattr(value, name)
            if type(found) in ATOMS or type(found) is type or name == "shape":
                return found
            return Method(value, name) if callable(found) else self._refuse(value, name)
        if name in _METHODS.get(kind, ()) or kind is np.ufunc:
            return Method(value, name)
        if is_named_tuple(value) and name in kind._fields:
            return value[kind._fields.index(name)]
        if kind is type and _in_class(type, name) is MISSING:
            return self._bound(_in_class(value, name), None, value, name)
        if isinstance(value, Internal) or kind.__getattribute__ not in _PLAIN_LOOKUPS:
            return self._refuse(value, name)
        in_class = _in_class(kind, name)
        may_be_own = kind.__dictoffset__ and not hasattr(type(in_class), "__set__")
        if may_be_own and (found := self._journal.load(vars(value), name)) is not MISSING:
            return found
        return self._bound(in_class, value, kind, name)

    def _bound(self, in_class: Any, instance: Any, kind: type, name: str) -> Any:
        """What a class's attribute is when it is read through an instance, or with None through the class."""
        descriptor = type(in_class)
        if descriptor is FunctionType:
            return in_class if instance is None else MethodType(in_class, instance)
        if descriptor is staticmethod:
            return in_class.__func__
        if descriptor is classmethod:
            return MethodType(in_class.__func__, kind)
        if descriptor is property and instance is not None:
            return self._call(in_class.fget, [instance], {})
        if descriptor is MemberDescriptorType and instance is not None and not isinstance(instance, tuple):
            return self._journal.admit(in_class.__get__(instance))
        if in_class is MISSING or hasattr(descriptor, "__get__"):
            raise Unsuitable(f"it uses {kind.__name__}.{name}")
        return self._journal.admit(in_class)

    @staticmethod
    def _refuse(value: Any, name: str) -> Any:
        raise Unsuitable(f"it uses {value.__name__ if type(value) is ModuleType else type(value).__name__}.{name}")

    def set_attribute(self, target: Any, name: str, value: Any) -> None:
        kind = type(target)
        is_plain = kind.__setattr__ in _PLAIN_STORES and kind.__getattribute__ in _PLAIN_LOOKUPS
        if not is_plain or not kind.__dictoffset__ or hasattr(type(_in_class(kind, name)), "__set__"):
            self._refuse(target, name)
        self._journal.store(vars(target), name, value)

    def call_method(self, owner: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        kind = type(owner)
        if kind is np.ndarray:
            if name in functions.METHODS:
                return self._arrays.call(functions.METHODS[name], (owner, *args), kwargs)
            if name == "fill" and len(args) == 1 and not kwargs and type(args[0]) in (*NUMBERS, Deferred):
                return self._indexing.put(owner, ..., args[0])
            if name in ("item", "tolist"):
                return getattr(self._arrays.on_host(owner), name)(*self._arrays.on_host(args), **kwargs)
        elif kind is np.ufunc:
            if function := functions.of_ufunc_method(owner, name):
                return self._arrays.call(function, tuple(args), kwargs)
        elif name in _METHODS.get(kind, ()):
            if name == "extend":
                args = [self.listed(each) for each in args]
            elif name != "append":
                args = [*self._arrays.on_host(args[:1]), *args[1:]]
            result = getattr(owner, name)(*args, **kwargs)
            return Stream(result, len(result)) if name in ("items", "keys", "values") else result
        elif kind in ATOMS and name not in ("dump", "tofile"):
            return self._pure(getattr(owner, name), args, kwargs)
        return self._refuse(owner, name)

    def call_library(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Call a function that is not the user's."""
        if known := functions.find(function):
            return self._call_numpy(known, tuple(args), kwargs)
        name = getattr(function, "__name__", None) if type(function) in (type, type(len)) else None
        is_builtin = name and vars(builtins).get(name) is function and function.__module__ == "builtins"
        if is_builtin and (special := getattr(self, f"_builtin_{name}", None)):
            return special(*args, **kwargs)
        if id(function) in _PURE:
            return self._pure(function, args, kwargs)
        if compiled.is_numbas(function):
            return compiled.call(self._arrays, function, args, kwargs)
        if function is np.fill_diagonal:
            return self._indexing.fill_diagonal(*args, **kwargs)
        if isinstance(function, BuiltinMethodType) and type(function.__self__) is np.ndarray:
            return self.call_method(function.__self__, function.__name__, args, kwargs)
        is_named = type(function) in (type, np.ufunc) or "function" in type(function).__name__.lower()
        raise Unsuitable(f"it calls {function.__name__ if is_named else 'a ' + type(function).__name__}")

    def _call_numpy(self, function: functions.Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (ufunc := function.ufunc) and (len(args) > ufunc.nin or "out" in kwargs):
            (out,) = leaves((*args[ufunc.nin :], *([kwargs.pop("out")] if "out" in kwargs else [])))
            args = args[: ufunc.nin]
            if out is not None:
                return self._indexing.call_into(out, function, args, kwargs)
        return self._arrays.call(function, args, kwargs)

    def _builtin_print(
        self, *args: Any, sep: Any = None, end: Any = None, flush: Any = False, file: Any = None
    ) -> None:
        if file is not None or not {type(sep), type(end)} <= {str, type(None)}:
            raise Unsuitable("it prints to a file")
        texts = [str(self._arrays.on_host(each)) for each in args]
        self._journal.texts.append((texts, {"sep": sep, "end": end, "flush": self.truth(flush)}))

    def _builtin_len(self, value: Any) -> int:
        if type(value) in (np.ndarray, dict, range, str) or _is_sequence(value):
            return len(value)
        raise refusal_of(value)

    def _builtin_abs(self, value: Any) -> Any:
        return self.operate(operator.abs, value)

    def _builtin_isinstance(self, value: Any, kinds: Any) -> bool:
        if type(value) is Deferred:
            value = value.array.dtype.type(0)
        if isinstance(value, Internal) or any(type(each) is not type for each in leaves(kinds)):
            raise Unsuitable("it calls isinstance with an abstract class")
        return isinstance(value, kinds)

    def _builtin_list(self, items: Any = (), /) -> list[Any]:
        return self.listed(items)

    def _builtin_tuple(self, items: Any = (), /) -> tuple[Any, ...]:
        return items if type(items) is tuple else tuple(self.listed(items))

    def _builtin_enumerate(self, iterable: Any, start: Any = 0) -> Stream:
        return Stream(enumerate(self.iterate(iterable), self._arrays.on_host(start)), self.length(iterable))

    def _builtin_zip(self, *iterables: Any, strict: bool = False) -> Stream:
        iterators = [self.iterate(each) for each in iterables]
        lengths = [length for each in iterables if (length := self.length(each)) is not None]
        return Stream(zip(*iterators, strict=self.truth(strict)), min(lengths, default=None))

    def _builtin_reversed(self, sequence: Any, /) -> Stream:
        if type(sequence) is np.ndarray:
            return Stream(self.iterate(sequence[::-1]), len(sequence))
        return Stream(reversed(sequence), self._builtin_len(sequence))

    def _builtin_any(self, items: Any, /) -> bool:
        return any(map(self.truth, self._lazily(items)))

    def _builtin_all(self, items: Any, /) -> bool:
        return all(map(self.truth, self._lazily(items)))

    def _lazily(self, items: Any) -> Any:
        return items.items if type(items) is Stream else self.listed(items)

    def _builtin_sum(self, items: Any, /, start: Any = 0) -> Any:
        terms = self.listed(items)
        if not any(type(each) in _ARRAYS for each in terms):
            return self._pure(sum, (terms, start), {})
        for each in terms:
            start = self.operate(operator.add, start, each)
        return start
