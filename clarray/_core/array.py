"""`Array`: NumPy's attributes, operators and methods on a handle."""

import gc
import math
import operator
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from types import GenericAlias
from typing import Any

import numpy as np

import clarray
from clarray._core import indexing, printing, protocols
from clarray._core.device import Device, check_device
from clarray._core.elementwise import record, write_result
from clarray._core.flags import Flags
from clarray._core.handle import Component, Handle
from clarray._core.host import run_on_host
from clarray._core.operands import WEAK, node_of, shape_of
from clarray._core.orders import in_order, is_fortran
from clarray._core.reinterpret import reinterpret
from clarray.backends import runtime
from clarray.ops import dtypes, graph
from clarray.ops.dtypes import BOOL, HostArray, Shape
from clarray.ops.elementwise import UFUNCS
from clarray.ops.layout import dense
from clarray.ops.node import SCALAR, Node

_PICKLE_FORMAT = 1
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
_DLPACK_CPU = (1, 0)
# The user's name and, before Python 3.14, `self` and the argument of getrefcount.
_REFERENCES_OF_SOLE_OWNER = 3 if sys.version_info < (3, 14) else 1
_LONGEST_UNPACKED, _ELEMENTS_PER_FETCH = 16, 4096

Operator = Callable[["Array", Any], "Array"]


def _defers_to(other: object) -> bool:
    """Whether the other operand should get its turn, as for NumPy's own operators."""
    if isinstance(other, Handle | np.ndarray | np.generic | int | float | complex | list | tuple | range):
        return False
    return getattr(other, "__array_ufunc__", None) is None or hasattr(other, "__array_priority__")


def _binary(name: str, reflected: bool = False) -> Operator:
    row = UFUNCS[name]
    # The commonest calls skip the general rules: two whole arrays of one shape, or one and a number.
    loops = {} if name == "power" else row._loops

    def method(self: "Array", other: Any) -> "Array":
        kind = type(other)
        if self._owner is None:
            a = self._value
            if kind is Array and other._owner is None and not reflected:
                b = other._value
                if a.shape == b.shape and (loop := loops.get((a.dtype, b.dtype))):
                    return Array(Node(loop, (a, b), a.shape, loop.dtype))
            elif kind is float and (loop := loops.get((kind, a.dtype) if reflected else (a.dtype, kind))):
                dtype = loop.operands[not reflected]
                b = Node(SCALAR, (), (), dtype, dtype.type(other))
                return Array(Node(loop, (b, a) if reflected else (a, b), a.shape, loop.dtype))
        if kind is not Array and kind not in WEAK:
            if name in ("equal", "not_equal") and isinstance(other, str | bytes | None):
                return Array(graph.full(self.shape, name == "not_equal", BOOL))
            repeats = name == "multiply" and kind in (list, tuple) and self._is_scalar and self.dtype.kind in "iu"
            if repeats or _defers_to(other):
                return NotImplemented  # type: ignore[no-any-return]
        return Array(record(row, (other, self) if reflected else (self, other)))

    return method


def _operators(name: str) -> tuple[Operator, Operator, Operator]:
    """The plain, reflected and in-place forms."""
    row, plain = UFUNCS[name], _binary(name)

    def in_place(self: "Array", other: Any) -> "Array":
        if self._is_scalar:
            return plain(self, other)
        write_result(self, record(row, (self, other)), name)
        return self

    return plain, _binary(name, reflected=True), in_place


def _unary(name: str) -> Callable[["Array"], "Array"]:
    row = UFUNCS[name]
    return lambda self: Array(record(row, (self,)))


def _function(name: str) -> Callable[..., Any]:
    """A method that is the namespace's function of the same name."""

    def method(self: "Array", *args: Any, **kwargs: Any) -> Any:
        return getattr(clarray, name)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"See `clarray.{name}`."
    return method


class Array(Handle):
    """A NumPy-style array whose values are computed on the device when they are needed.

    Make one with `clarray.asarray` or a creation function. Where NumPy returns a scalar, clarray
    returns an array of no dimensions, so that the value can stay on the device.
    """

    __slots__ = ()
    __module__ = "clarray"

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__, __le__, __gt__, __ge__ = map(_binary, ("less", "less_equal", "greater", "greater_equal"))
    __eq__, __ne__ = map(_binary, ("equal", "not_equal"))  # type: ignore[assignment]
    __neg__, __pos__, __abs__, __invert__ = map(_unary, ("negative", "positive", "absolute", "invert"))
    __class_getitem__: Any = classmethod(GenericAlias)

    def __hash__(self) -> int:
        if not self._is_scalar:
            raise TypeError("unhashable type: 'clarray.Array'")
        return hash(self.item())

    def __divmod__(self, other: Any) -> tuple["Array", "Array"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["Array", "Array"]:
        return other // self, other % self

    def __matmul__(self, other: Any) -> "Array":
        return NotImplemented if _defers_to(other) else clarray.matmul(self, other)

    def __rmatmul__(self, other: Any) -> "Array":
        return NotImplemented if _defers_to(other) else clarray.matmul(other, self)

    def __imatmul__(self, other: Any) -> "Array":
        return clarray.matmul(self, other, out=self)

    all, any, argmax, argmin, clip = map(_function, ("all", "any", "argmax", "argmin", "clip"))
    diagonal, dot = map(_function, ("diagonal", "dot"))
    max, mean, min, prod = map(_function, ("max", "mean", "min", "prod"))
    ravel, round, squeeze, std, sum = map(_function, ("ravel", "round", "squeeze", "std", "sum"))
    swapaxes, trace, var = map(_function, ("swapaxes", "trace", "var"))

    argpartition, argsort, choose = map(_function, ("argpartition", "argsort", "choose"))
    cumprod, cumsum, nonzero, put = map(_function, ("cumprod", "cumsum", "nonzero", "put"))
    repeat, searchsorted, take = map(_function, ("repeat", "searchsorted", "take"))

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> "Array":
        return clarray.astype(self, dtype, order, casting, copy=copy)

    def conjugate(self) -> "Array":
        return clarray.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        return clarray.compress(condition, self, axis, out)

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self[...] = clarray.sort(self, operator.index(axis), *args, **kwargs)

    def partition(self, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        self[...] = clarray.partition(self, kth, operator.index(axis), *args, **kwargs)

    def view(self, dtype: Any = None, type: Any = None) -> "Array":
        """A view. With another dtype it is read-only, and keeps the values that the array has now."""
        if type not in (None, Array):
            raise TypeError("clarray arrays have no subclasses to be viewed as")
        if dtype is None or dtype is Array or np.dtype(dtype) == self.dtype:
            return self._view(self._where())
        if not np.dtype(dtype).isnative:
            raise TypeError("clarray holds only the native byte order: use byteswap()")
        result = Array(reinterpret(self._read(), dtypes.checked(dtype)))
        result._writeable = False
        return result

    def byteswap(self, inplace: bool = False) -> Any:
        return run_on_host(np.ndarray.byteswap, "ndarray.byteswap", (self, inplace), {})

    def resize(self, *new_shape: Any, refcheck: bool = True) -> None:
        """Cut the elements short or add zeros, in place. With `refcheck=False`, views keep the old values."""
        shape = shape_of(new_shape[0] if len(new_shape) == 1 else new_shape or self.shape)
        graph.check_size(shape, self.dtype)
        if not self._where().is_contiguous:
            raise ValueError("resize only works on C-contiguous arrays")
        if math.prod(shape) == self.size:
            self.shape = shape
            return
        if self._owner is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        referrers = gc.get_referrers(self) if sys.getrefcount(self) > _REFERENCES_OF_SOLE_OWNER else []
        for view in (each for each in referrers if isinstance(each, Handle)):
            if refcheck:
                raise ValueError("cannot resize an array that has views: use the resize function or refcheck=False")
            setattr(view, "whole" if isinstance(view, Component) else "_owner", Array(self._value))
        resized, kept = clarray.zeros(math.prod(shape), self.dtype), min(self.size, math.prod(shape))
        resized[:kept] = self.ravel()[:kept]
        self._value = graph.reshape(resized._read(), shape)
        self._layout = None if shape else dense(())

    def setflags(self, write: bool | None = None) -> None:
        if write is not None:
            self.flags.writeable = write

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> "Array":
        return clarray.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self, *axes: Any) -> "Array":
        return clarray.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self, order: str = "C") -> "Array":
        return Array(self._value) if self._is_scalar else clarray.copy(self, order)

    def flatten(self, order: str = "C") -> "Array":
        return clarray.ravel(self, order).copy()

    def fill(self, value: Any) -> None:
        if clarray.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def item(self, *index: Any) -> Any:
        if not index:
            return self._only_element("can only convert an array of size 1 to a Python scalar", ValueError).item()
        key = index[0] if len(index) == 1 else index
        return (self if isinstance(key, tuple) else self.ravel())[key].item()

    def tolist(self) -> Any:
        return runtime.fetch(self._read()).tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return self.__array__().tobytes("F" if order == "A" and is_fortran(self) else order)

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        self.__array__().tofile(fid, sep=sep, format=format)

    def dumps(self) -> bytes:
        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        with open(file, "wb") if isinstance(file, str | os.PathLike) else nullcontext(file) as opened:
            pickle.dump(self, opened)

    @property
    def shape(self) -> Shape:
        return self._value.shape if self._layout is None else self._layout.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        layout = self._where().reshaped(self.reshape(shape).shape)
        if layout is None:
            raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()` to make a copy.")
        if self._owner is None:
            self._value = graph.reshape(self._value, layout.shape)
        self._layout = None if self._owner is None and layout.shape else layout

    @property
    def flags(self) -> Flags:
        return Flags(self)

    @property
    def device(self) -> Device:
        return Device.CONFIGURED

    def to_device(self, device: Device, /, *, stream: None = None) -> "Array":
        check_device(device)
        if stream is not None:
            raise ValueError("clarray has no streams: stream must be None")
        return self

    @property
    def T(self) -> "Array":
        return clarray.transpose(self)

    @property
    def mT(self) -> "Array":
        return clarray.matrix_transpose(self)

    @property
    def real(self) -> "Array":
        return clarray.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        clarray.real(self)[...] = value

    @property
    def imag(self) -> "Array":
        return clarray.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        clarray.imag(self)[...] = value

    @property
    def flat(self) -> Any:
        return clarray.flatiter(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[...] = value

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(stride * self.itemsize for stride in self._where().strides)

    @property
    def base(self) -> Any:
        return self._base

    def __getitem__(self, key: Any) -> "Array":
        return indexing.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.put(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        is_long = self.ndim == 1 and len(self) > _LONGEST_UNPACKED
        return self._elements() if is_long else (self[index] for index in range(len(self)))

    def _elements(self) -> Iterator["Array"]:
        """A loop in Python would fetch each element, so they come in batches, which a write makes stale."""
        root, dtype = self._root, self.dtype
        for start in range(0, len(self), _ELEMENTS_PER_FETCH):
            runtime.evaluate([root._value])
            fetched = root._value
            for index, value in enumerate(self[start : start + _ELEMENTS_PER_FETCH].__array__(), start):
                yield Array(Node(SCALAR, (), (), dtype, value)) if root._value is fetched else self[index]

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __contains__(self, value: Any) -> bool:
        return bool(clarray.any(self == value))

    def _only_element(self, complaint: str, error: type[Exception] = TypeError) -> HostArray:
        if self.size != 1:
            raise error(complaint)
        return runtime.fetch(self._read()).reshape(())

    def _as_number(self) -> HostArray:
        return self._only_element("only arrays with one element can be converted to Python scalars")

    def __bool__(self) -> bool:
        amount = "more than one element" if self.size else "no elements"
        complaint = f"The truth value of an array with {amount} is ambiguous. Use a.any() or a.all()"
        return bool(self._only_element(complaint, ValueError))

    def __int__(self) -> int:
        return int(self._as_number())

    def __float__(self) -> float:
        return float(self._as_number())

    def __complex__(self) -> complex:
        return complex(self._as_number())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self._as_number())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._as_number().item(), ndigits)

    def __trunc__(self) -> int:
        return math.trunc(self._as_number().item())  # type: ignore[no-any-return]

    def __floor__(self) -> int:
        return math.floor(self._as_number().item())  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(self._as_number().item())  # type: ignore[no-any-return]

    def is_integer(self) -> bool:
        return float(self).is_integer()

    def as_integer_ratio(self) -> Any:
        return self._as_number().item().as_integer_ratio()

    def __repr__(self) -> str:
        return printing.representation(self)

    def _repr_html_(self) -> str:
        from clarray._display import array

        return array.html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython calls this in place of `__repr__`, which would compute the array."""
        from clarray._display import array

        printer.text(array.text(self))

    def __str__(self) -> str:
        return printing.text(self)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.shape else format(self._as_number()[()], spec)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a clarray array lives on the device, so NumPy cannot have it without a copy")
        values = runtime.fetch(self._read())
        return values if dtype is None else values.astype(dtype, copy=False)

    __array_ufunc__ = protocols.array_ufunc
    __array_function__ = protocols.array_function

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        return clarray

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """Export a copy in host memory."""
        if copy is False:
            raise BufferError("a clarray array lives on the device, so DLPack cannot have it without a copy")
        return self.__array__().__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return _DLPACK_CPU

    def __copy__(self) -> "Array":
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> "Array":
        return self.copy("K")

    def __getstate__(self) -> dict[str, Any]:
        values = np.asarray(self.__array__(), order="F" if is_fortran(self) else "C")
        return {"format": _PICKLE_FORMAT, "values": values[()] if self._is_scalar else values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError(f"this array was pickled in format {state['format']}, by a newer clarray: upgrade")
        values = state["values"]
        Handle.__init__(self, node_of(values))
        if is_fortran(values):
            view = in_order(Array, self._value, fortran=True)
            self._owner, self._layout = view._owner, view._layout
            del self._value
        elif isinstance(values, np.ndarray):
            self._as_true_array()
