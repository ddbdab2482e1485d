"""The element types that clarray stores."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
HostArray: TypeAlias = NDArray[Any]

BOOL = np.dtype(np.bool_)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)

SUPPORTED = tuple(
    np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
)
_CANONICAL = {form: dtype for dtype in SUPPORTED for form in (dtype, dtype.newbyteorder())}
_SINGLE: dict[DType, DType] = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}
_DOUBLE = {narrow: wide for wide, narrow in _SINGLE.items()}
_FAMILIES = {
    "U": "strings",
    "S": "strings",
    "T": "strings",
    "O": "Python objects",
    "M": "dates",
    "m": "time spans",
    "V": "structured records",
    "f": "long doubles",
    "c": "long doubles",
}


class UnsupportedTypeError(TypeError):
    """Data that no device can hold."""


# Whether the user asks for single precision in place of double. The options, which lie a layer above, answer it.
wants_single: Callable[[], bool] = bool


def single(dtype: DType) -> DType:
    """The single-precision type for a double-precision one; any other type itself."""
    return _SINGLE.get(dtype, dtype)


def checked(dtype: DTypeLike | None) -> DType:
    """The type of a new array for which `dtype` is asked. Under `float64="float32"` that is never a double."""
    kind = native(dtype)
    return _SINGLE[kind] if kind in _SINGLE and wants_single() else kind


def promoted(*operands: Any) -> DType:
    """NumPy's `result_type`. Under `float64="float32"` it is a double only if an operand is."""
    kind = np.result_type(*operands)
    if kind in _SINGLE and wants_single() and not any(isinstance(x, np.dtype) and x in _SINGLE for x in operands):
        return _SINGLE[kind]
    return kind


def can_cast(given: DType, wanted: DType, casting: Any = "safe") -> bool:
    """NumPy's rule. Under `float64="float32"`, a single-precision type may stand for its double one."""
    if np.can_cast(given, wanted, casting):
        return True
    return wants_single() and np.can_cast(_DOUBLE.get(given, given), _DOUBLE.get(wanted, wanted), casting)


def native(dtype: DTypeLike | None) -> DType:
    """Return the native form of `dtype`, or explain why no device can hold it."""
    given = np.dtype(dtype)
    try:
        return _CANONICAL[given]
    except KeyError:
        family = _FAMILIES.get(given.kind, "this type")
        raise UnsupportedTypeError(
            f"clarray cannot hold {family} (dtype {given}): use bool, an integer, float16/32/64 or complex64/128, "
            "or keep such data in NumPy"
        ) from None


def is_supported(dtype: DType) -> bool:
    return dtype in _CANONICAL


def real_part(dtype: DType) -> DType:
    """The type of one component of a complex type; any other type itself."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def is_double(dtype: DType) -> bool:
    return dtype in (FLOAT64, COMPLEX128)
