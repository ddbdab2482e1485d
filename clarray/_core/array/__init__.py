"""`Array`: NumPy's attributes, operators and methods on a handle."""

import operator
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import GenericAlias, ModuleType
from typing import Any

import numpy as np

from clarray._core import indexing
from clarray._core.array import operators, printing, resizing
from clarray._core.array.conversion import Convertible
from clarray._core.array.flags import Flags
from clarray._core.interop import protocols
from clarray._core.interop.boundary import answer
from clarray._core.interop.device import device_of, to_device
from clarray._core.interop.host import run_on_host
from clarray._core.support.namespace import unguarded
from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray._core.values.handle import Handle
from clarray._core.values.loans import apart_from_loans
from clarray._core.values.operands import node_of, requested, stored_as
from clarray._core.values.orders import in_order, is_fortran, reversed_axes, wants_fortran
from clarray._core.values.reinterpret import reinterpret
from clarray.backends.runtime import file_writing
from clarray.ops.ir import dtypes, graph, references
from clarray.ops.ir.dtypes import Shape, UnsupportedTypeError
from clarray.ops.ir.node import FROM_FILE, Node

_PICKLE_FORMAT = 1
_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")


@cache
def _selections() -> ModuleType:
    from clarray._core.array import selections  # it has a subclass of `Array`

    return selections


def _function(name: str) -> Callable[..., Any]:
    """A method that is the namespace's function of the same name."""

    def method(self: "Array", *args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(unguarded, name)(self, *args, **kwargs)
        except UnsupportedTypeError as error:
            return answer(error, getattr(np, name), f"ndarray.{name}", (self, *args), kwargs)
        except BAD_INPUT as error:
            shorten(error)
            raise

    method.__name__, method.__doc__ = name, f"See `clarray.{name}`."
    return method


def _read_only_view(values: Any, dtype: Any) -> Any:
    """A write would not reach the array of which `values` is a copy."""
    view = np.asarray(values).view(dtype)
    view.flags.writeable = False
    return view


class Array(Convertible):
    """A NumPy-style array whose values are computed on the device when they are needed.

    Make one with `clarray.asarray` or a creation function. Where NumPy returns a scalar, clarray
    returns an array of no dimensions, so that the value can stay on the device.
    """

    __slots__ = ()
    __module__ = "clarray"

    __add__, __radd__, __iadd__ = operators.forms("add")
    __sub__, __rsub__, __isub__ = operators.forms("subtract")
    __mul__, __rmul__, __imul__ = operators.forms("multiply")
    __truediv__, __rtruediv__, __itruediv__ = operators.forms("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators.forms("floor_divide")
    __mod__, __rmod__, __imod__ = operators.forms("remainder")
    __pow__, __rpow__, __ipow__ = operators.forms("power")
    __and__, __rand__, __iand__ = operators.forms("bitwise_and")
    __or__, __ror__, __ior__ = operators.forms("bitwise_or")
    __xor__, __rxor__, __ixor__ = operators.forms("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = operators.forms("left_shift")
    __rshift__, __rrshift__, __irshift__ = operators.forms("right_shift")
    __matmul__, __rmatmul__ = operators.product(reflected=False), operators.product(reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(operators.binary, ("less", "less_equal", "greater", "greater_equal"))
    __eq__, __ne__ = map(operators.binary, ("equal", "not_equal"))  # type: ignore[assignment]
    __neg__, __pos__, __abs__, __invert__ = map(operators.unary, ("negative", "positive", "absolute", "invert"))
    __class_getitem__: Any = classmethod(GenericAlias)

    def __hash__(self) -> int:
        if not self._is_scalar:
            raise TypeError("unhashable type: 'clarray.Array'")
        return hash(self.item())

    def __divmod__(self, other: Any) -> tuple["Array", "Array"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["Array", "Array"]:
        return other // self, other % self

    def __imatmul__(self, other: Any) -> "Array":
        return NotImplemented if operators.outranks_arrays(other) else unguarded.matmul(self, other, out=self)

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
        """See `clarray.astype`."""
        try:
            return unguarded.astype(self, dtype, order, casting, copy=copy)
        except UnsupportedTypeError as error:
            convert = lambda values: values.astype(dtype, order, casting)  # noqa: E731
            return answer(error, convert, "ndarray.astype", (self,), {})  # type: ignore[no-any-return]
        except BAD_INPUT as error:
            shorten(error)
            raise

    def conjugate(self) -> "Array":
        """See `clarray.conjugate`. A real array gives itself."""
        return unguarded.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """See `clarray.compress`."""
        return unguarded.compress(condition, self, axis, out)

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """`clarray.sort`, in place."""
        self[...] = unguarded.sort(self, operator.index(axis), *args, **kwargs)

    def partition(self, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """`clarray.partition`, in place."""
        self[...] = unguarded.partition(self, kth, operator.index(axis), *args, **kwargs)

    def view(self, dtype: Any = None, type: Any = None) -> "Array":
        """A view, perhaps of the same bytes as another type."""
        if type not in (None, Array):
            raise TypeError("clarray arrays have no subclasses to be viewed as")
        if dtype is None or dtype is Array or np.dtype(dtype) == self.dtype:
            return self._view(self._where())
        try:
            # Single precision may stand for double on both sides, as in `z.view(float)`.
            kind = requested(dtype) if self.dtype in (dtypes.FLOAT32, dtypes.COMPLEX64) else stored_as(dtype)
        except UnsupportedTypeError as error:
            return answer(error, _read_only_view, "ndarray.view", (self, dtype), {})  # type: ignore[no-any-return]
        return Array(reinterpret(self._read(), kind)) if self._is_scalar else self._reinterpreted(kind)

    def byteswap(self, inplace: bool = False) -> Any:
        """The elements with their bytes reversed. A host fallback."""
        return run_on_host(np.ndarray.byteswap, "ndarray.byteswap", (self, inplace), {})

    def resize(self, *new_shape: Any, refcheck: bool = True) -> None:
        """Cut the elements short or add zeros, in place. With `refcheck=False`, views keep the old values."""
        is_shared = references.beyond_one_name(self) > 0
        resizing.resize(self, new_shape[0] if len(new_shape) == 1 else new_shape or self.shape, refcheck, is_shared)

    def setflags(self, write: bool | None = None) -> None:
        """Allow or forbid writes to this array."""
        if write is not None:
            self.flags.writeable = write

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> "Array":
        """See `clarray.reshape`. The lengths may be separate arguments."""
        try:
            return unguarded.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)
        except BAD_INPUT as error:
            shorten(error)
            raise

    def transpose(self, *axes: Any) -> "Array":
        """See `clarray.transpose`. The axes may be separate arguments."""
        try:
            return unguarded.transpose(self, axes[0] if len(axes) == 1 else axes or None)
        except BAD_INPUT as error:
            shorten(error)
            raise

    def copy(self, order: str = "C") -> "Array":
        """See `clarray.copy`."""
        if self._window is None:
            node = self._value
            if not node.shape or (order == "C" and node.born != FROM_FILE):
                return Array(apart_from_loans(node))
        return unguarded.copy(self, order)

    def flatten(self, order: str = "C") -> "Array":
        """The elements as a new vector."""
        return unguarded.ravel(self, order).copy()

    def fill(self, value: Any) -> None:
        """Write one number to every element."""
        if unguarded.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def item(self, *index: Any) -> Any:
        """The only element, or that at `index`, as a Python number. This waits for the device."""
        if not index:
            return self._only_element("can only convert an array of size 1 to a Python scalar", ValueError).item()
        key = index[0] if len(index) == 1 else index
        return (self if isinstance(key, tuple) else self.ravel())[key].item()

    def dumps(self) -> bytes:
        """The array as a pickle."""
        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        """Pickle the array to a path or an open file."""
        if isinstance(file, str | os.PathLike):
            file_writing.write_file(file, partial(pickle.dump, self))
        else:
            pickle.dump(self, file)

    @property
    def shape(self) -> Shape:
        return self._value.shape if self._window is None else self._window[1]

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

    device = property(device_of)

    def to_device(self, device: Any, /, *, stream: None = None) -> "Array":
        """The array itself if it is on that device, and else a copy there."""
        return to_device(self, device, stream)

    @property
    def T(self) -> "Array":
        return self if self._is_scalar else self._view(reversed_axes(self._where()))

    @property
    def mT(self) -> "Array":
        return unguarded.matrix_transpose(self)

    @property
    def real(self) -> "Array":
        return unguarded.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        unguarded.real(self)[...] = value

    @property
    def imag(self) -> "Array":
        return unguarded.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        unguarded.imag(self)[...] = value

    @property
    def flat(self) -> Any:
        return unguarded.flatiter(self)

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

    __getitem__, __setitem__ = indexing.get, indexing.put

    def _select(self, key: Any) -> Handle:
        selected: Handle = _selections().read(key)
        return selected

    def _assign(self, key: Any, value: Any) -> None:
        _selections().write(key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return indexing.iterate(self)

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __contains__(self, value: Any) -> bool:
        return bool(unguarded.any(self == value))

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

    __array_ufunc__ = protocols.array_ufunc
    __array_function__ = protocols.array_function

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version is not None and api_version not in _API_VERSIONS:
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        return sys.modules["clarray"]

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
        if isinstance(values, np.ndarray):
            self._begin_with(node_of(values, dtypes.native(values.dtype)), is_fortran(values))
        else:
            Handle.__init__(self, node_of(values, dtypes.native(values.dtype)))

    def _construct(self, shape: Any, dtype: Any, buffer: Any, strides: Any, order: str | None) -> None:
        """`ndarray(shape, dtype)`. A constructor cannot hand over to NumPy, so it refuses what no device holds."""
        if buffer is not None or strides is not None:
            raise TypeError("a clarray array lies on the device: for `buffer` or `strides`, call NumPy's own ndarray")
        try:
            zeros = unguarded.zeros(shape, dtype)
        except UnsupportedTypeError as error:
            raise TypeError(f"{error}: clarray.empty makes a NumPy array of that type") from None
        except TypeError as error:
            raise TypeError(f"{error}. The class takes a shape and a dtype; clarray.asarray takes values") from None
        self._begin_with(zeros._read(), wants_fortran(order))
        device_of(self)

    def _begin_with(self, node: Node, fortran: bool) -> None:
        """Become what `in_order` would return."""
        Handle.__init__(self, node)
        if fortran and len(node.shape) > 1:
            view = in_order(Array, node, fortran)
            self._owner, self._layout = view._owner, view._layout
            del self._value
        else:
            self._as_true_array()
