"""Types, constants and helpers that touch no array data, and so are NumPy's own."""

from typing import Any

import numpy as np
from numpy import (
    bool,
    bool_,
    broadcast_shapes,
    complex64,
    complex128,
    complexfloating,
    double,
    dtype,
    e,
    errstate,
    euler_gamma,
    finfo,
    float16,
    float32,
    float64,
    floating,
    generic,
    iinfo,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    integer,
    intp,
    isdtype,
    isscalar,
    issubdtype,
    nan,
    newaxis,
    number,
    pi,
    printoptions,
    promote_types,
    s_,
    set_printoptions,
    signedinteger,
    single,
    uint8,
    uint16,
    uint32,
    uint64,
    unsignedinteger,
)  # fmt: skip

from clarray._core.array import Array
from clarray.ops.dtypes import DType

__all__ = [
    "bool", "bool_", "broadcast_shapes", "can_cast", "complex64", "complex128", "complexfloating", "double", "dtype",
    "e", "errstate", "euler_gamma", "finfo", "float16", "float32", "float64", "floating", "generic", "iinfo",
    "inexact", "inf", "int8", "int16", "int32", "int64", "int_", "integer", "intp", "isdtype", "isscalar",
    "issubdtype", "nan", "ndarray", "newaxis", "number", "pi", "printoptions", "promote_types", "result_type", "s_",
    "set_printoptions", "signedinteger", "single", "uint8", "uint16", "uint32", "uint64", "unsignedinteger",
]  # fmt: skip

ndarray = Array


def _type_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(*map(_type_of, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> Any:
    return np.can_cast(_type_of(from_), to, casting)
