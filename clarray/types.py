"""Numba's types, for signatures such as `float64(float64[:], int64)`. `clarray.float64` itself is NumPy's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

__all__ = [
    "Array", "Tuple", "UniTuple", "b1", "bool_", "boolean", "byte", "c8", "c16", "complex64", "complex128", "double",
    "f4", "f8", "float32", "float64", "from_dtype", "i1", "i2", "i4", "i8", "int8", "int16", "int32", "int64", "int_",
    "intc", "intp", "none", "u1", "u2", "u4", "u8", "uint", "uint8", "uint16", "uint32", "uint64", "uintc", "uintp",
    "void",
]  # fmt: skip


@dataclass(frozen=True)
class _Signature:
    return_type: "_Type"
    args: tuple["_Type", ...]

    def __repr__(self) -> str:
        return f"{self.return_type}({', '.join(map(repr, self.args))})"


@dataclass(frozen=True)
class _Type:
    """Indexing one with slices gives a type of arrays. Calling it gives a signature, or converts a number."""

    name: str
    ndim: int | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    def __repr__(self) -> str:
        return self.name if self.ndim is None else f"{self.name}[{', '.join(':' * self.ndim)}]"

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> "_Type":
        return _Type(self.name, len(axes) if isinstance(axes, tuple) else 1)

    def __call__(self, *args: Any) -> Any:
        if all(isinstance(each, _Type) for each in args):
            return _Signature(self, args)
        return self.dtype.type(*args)


def Array(dtype: _Type, ndim: int, layout: str, readonly: bool = False) -> _Type:
    """The type of arrays with so many dimensions. An array of any layout has it."""
    return _Type(dtype.name, ndim)


def UniTuple(dtype: _Type, count: int) -> _Type:
    """The type of tuples. Their items keep their own types."""
    return _Type("tuple")


def Tuple(types: Any) -> _Type:
    """The type of tuples. Their items keep their own types."""
    return _Type("tuple")


def from_dtype(dtype: Any) -> _Type:
    """The type of numbers that have this dtype."""
    return _Type(np.dtype(dtype).name)


void = none = _Type("void")
boolean = bool_ = b1 = _Type("bool")
int8 = i1 = _Type("int8")
int16 = i2 = _Type("int16")
int32 = i4 = intc = _Type("int32")
int64 = i8 = intp = int_ = _Type("int64")
uint8 = u1 = byte = _Type("uint8")
uint16 = u2 = _Type("uint16")
uint32 = u4 = uintc = _Type("uint32")
uint64 = u8 = uintp = uint = _Type("uint64")
float32 = f4 = _Type("float32")
float64 = f8 = double = _Type("float64")
complex64 = c8 = _Type("complex64")
complex128 = c16 = _Type("complex128")
