"""`Array`: NumPy's attributes, operators and methods on a handle."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import clarray
from clarray._core import indexing, printing, protocols
from clarray._core.elementwise import record, write_result
from clarray._core.handle import Handle
from clarray._core.operands import WEAK, node_of
from clarray.backends import runtime
from clarray.ops.dtypes import HostArray
from clarray.ops.elementwise import UFUNCS
from clarray.ops.node import SCALAR, Node

_PICKLE_FORMAT = 1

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
        if kind is not Array and kind not in WEAK and _defers_to(other):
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
    __hash__ = None  # type: ignore[assignment]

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
    conj, conjugate, diagonal, dot = map(_function, ("conj", "conjugate", "diagonal", "dot"))
    astype, max, mean, min, prod = map(_function, ("astype", "max", "mean", "min", "prod"))
    ravel, round, squeeze, std, sum = map(_function, ("ravel", "round", "squeeze", "std", "sum"))
    swapaxes, trace, var = map(_function, ("swapaxes", "trace", "var"))

    argpartition, argsort, choose, compress = map(_function, ("argpartition", "argsort", "choose", "compress"))
    cumprod, cumsum, nonzero, put = map(_function, ("cumprod", "cumsum", "nonzero", "put"))
    repeat, searchsorted, take = map(_function, ("repeat", "searchsorted", "take"))

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = clarray.sort(self, *args, **kwargs)

    def partition(self, *args: Any, **kwargs: Any) -> None:
        self[...] = clarray.partition(self, *args, **kwargs)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> "Array":
        return clarray.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self, *axes: Any) -> "Array":
        return clarray.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self, order: str = "C") -> "Array":
        return clarray.copy(self, order)

    def flatten(self, order: str = "C") -> "Array":
        return clarray.ravel(self, order).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: Any) -> Any:
        if not index:
            return self._only_element("can only convert an array of size 1 to a Python scalar", ValueError).item()
        key = index[0] if len(index) == 1 else index
        return (self if isinstance(key, tuple) else self.ravel())[key].item()

    def tolist(self) -> Any:
        return runtime.fetch(self._read()).tolist()

    @property
    def T(self) -> "Array":
        return clarray.transpose(self)

    @property
    def mT(self) -> "Array":
        return clarray.matrix_transpose(self)

    @property
    def real(self) -> "Array":
        return clarray.real(self)

    @property
    def imag(self) -> "Array":
        return clarray.imag(self)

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
        return self._owner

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
        return (self[index] for index in range(len(self)))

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
        return round(self.item(), ndigits)

    def __repr__(self) -> str:
        return printing.representation(self)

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

    def __copy__(self) -> "Array":
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> "Array":
        return self.copy("K")

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _PICKLE_FORMAT, "values": runtime.fetch(self._read())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError(f"this array was pickled in format {state['format']}, by a newer clarray: upgrade")
        Handle.__init__(self, node_of(state["values"]))
