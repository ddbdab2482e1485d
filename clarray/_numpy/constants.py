"""Types, constants and helpers that touch no array data, and so are NumPy's own."""

import builtins
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.interop.host import to_host
from clarray._core.values.orders import is_fortran
from clarray._numpy.creation import array
from clarray._numpy.views import broadcast_arrays
from clarray.backends.support import errors
from clarray.ops.ir.dtypes import DType

# isort: off
from numpy import (
    bool, bool_, broadcast_shapes, complex64, complex128, complexfloating, dtype, e, exceptions, finfo, float16,
    float32, float64, floating, generic, iinfo, inexact, inf, int8, int16, int32, int64, integer, intp, isdtype,
    issubdtype, nan, newaxis, number, pi, promote_types, signedinteger, uint8, uint16, uint32, uint64, unsignedinteger,
)  # fmt: skip
# isort: on

__all__ = [
    "bool", "bool_", "broadcast", "broadcast_shapes", "can_cast", "common_type", "complex64", "complex128",
    "complexfloating", "dtype", "e", "errstate", "exceptions", "finfo", "float16", "float32", "float64", "floating",
    "generic", "iinfo", "inexact", "inf", "int8", "int16", "int32", "int64", "integer", "intp", "isdtype", "isfortran",
    "isscalar", "issubdtype", "min_scalar_type", "nan", "ndarray", "nditer", "newaxis", "number", "pi", "promote_types",
    "require", "result_type", "seterr", "signedinteger", "uint8", "uint16", "uint32", "uint64", "unsignedinteger",
]  # fmt: skip

# These are looked up in NumPy when they are used, so that clarray can be imported after NumPy has dropped one.
LENT = frozenset((
    "False_", "ScalarType", "True_", "base_repr", "binary_repr", "busdaycalendar", "byte", "bytes_", "cdouble", "char",
    "character", "clongdouble", "csingle", "datetime64", "double", "dtypes", "euler_gamma", "flexible",
    "get_printoptions", "getbufsize", "geterr", "geterrcall", "half", "index_exp", "int_", "intc", "iterable",
    "little_endian", "long", "longdouble", "longlong", "memmap", "mintypecode", "ndenumerate", "ndindex", "object_",
    "printoptions", "rec", "recarray", "record", "s_", "sctypeDict", "set_printoptions", "setbufsize", "short",
    "single", "str_", "strings", "timedelta64", "typecodes", "typename", "typing", "ubyte", "uint", "uintc", "uintp",
    "ulong", "ulonglong", "ushort", "void",
))  # fmt: skip

ndarray = Array


def _without_data(value: Any) -> Any:
    """A NumPy array with the shape and type of a clarray one."""
    return np.broadcast_to(np.zeros((), value.dtype), value.shape) if isinstance(value, Array) else value


class broadcast:
    """The shape that arrays broadcast to, and tuples of their elements in that shape."""

    def __init__(self, *arrays: Any) -> None:
        self._arrays = broadcast_arrays(*arrays)
        self.shape = self._arrays[0].shape if arrays else ()
        self.ndim = self.nd = len(self.shape)
        self.size, self.numiter = math.prod(self.shape), len(arrays)

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        return zip(*(each.ravel() for each in self._arrays), strict=True)


class _StandsForNditer(type):
    """NumPy's class cannot be subclassed."""

    def __instancecheck__(cls, instance: object) -> Any:
        return isinstance(instance, np.nditer)


class nditer(metaclass=_StandsForNditer):
    """NumPy's, over copies on the host. Writes would be lost, so they are refused."""

    def __new__(cls, op: Any, flags: Any = None, op_flags: Any = None, *args: Any, **kwargs: Any) -> Any:
        operands = op if isinstance(op, list | tuple) else [op]
        each_flags = [op_flags or ()] * len(operands) if not op_flags or isinstance(op_flags[0], str) else op_flags
        for operand, given in zip(operands, each_flags, strict=False):
            if isinstance(operand, Array) and {"readwrite", "writeonly"}.intersection(given):
                raise TypeError(
                    "nditer cannot write to a clarray array: assign to the whole array, or loop over ndindex"
                )
        return np.nditer(op, flags, op_flags, *args, **kwargs)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The type that arithmetic on these arrays, numbers and types would give in NumPy."""
    return np.result_type(*(each.dtype if isinstance(each, Array) else each for each in arrays_and_dtypes))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> Any:
    """Whether the rule `casting` allows a conversion from one type to the other."""
    return np.can_cast(_without_data(from_), to, casting)


def common_type(*arrays: Any) -> Any:
    """The floating-point or complex scalar type that suits all of the arrays."""
    return np.common_type(*map(_without_data, arrays))


def min_scalar_type(a: Any, /) -> DType:
    """The smallest type that holds a number. For an array with dimensions, its own type."""
    return a.dtype if isinstance(a, Array) and a.ndim else np.min_scalar_type(to_host(a))


def isscalar(element: Any) -> builtins.bool:
    """Whether this is a single number.

    That includes the clarray arrays that stand for NumPy's scalars, such as `a.sum()` and `a[0]` of a vector.
    """
    return element._is_scalar if isinstance(element, Array) else np.isscalar(element)


def isfortran(a: Any) -> builtins.bool:
    """Whether the elements lie in Fortran order, and not in C order too."""
    return is_fortran(a)


def require(a: Any, dtype: Any = None, requirements: Iterable[str] | None = None, *, like: Any = None) -> Array:
    """`a` as an array of this type with these flags, copied only if that is needed."""
    letters = {each.upper().replace("CONTIGUOUS", "C")[0] for each in requirements or ()}
    if unknown := letters - set("CFAWOE"):
        raise KeyError(unknown.pop())
    if letters >= {"C", "F"}:
        raise ValueError('Cannot specify both "C" and "F" order')
    order = "F" if "F" in letters else "C" if "C" in letters else "A"
    result = array(a, dtype, copy=None, order=order, like=like)
    return result if all(result.flags[each] for each in letters & {"W", "O"}) else result.copy(order)


def _warn_if_trapping(modes: Iterable[Any]) -> None:
    if any(mode in ("raise", "call", "print", "log") for mode in modes):
        errors.warn("kernels report no floating-point errors: test results with isfinite instead", RuntimeWarning)


def errstate(**modes: Any) -> np.errstate:
    """A `with` block that sets how NumPy treats floating-point errors on the host.

    Kernels report no such errors, so asking to raise, call, print or log gives a warning.
    """
    _warn_if_trapping(modes.values())
    return np.errstate(**modes)


def seterr(*args: Any, **modes: Any) -> Any:
    """Set how NumPy treats floating-point errors on the host, and return the old settings.

    Kernels report no such errors, so asking to raise, call, print or log gives a warning.
    """
    _warn_if_trapping((*args, *modes.values()))
    return np.seterr(*args, **modes)
