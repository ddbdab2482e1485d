"""NumPy's types in OpenCL C."""

import re
from typing import Any

import numpy as np

from clarray.backends.opencl import kernels
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, FLOAT16, DType

_NAMES = {
    "b1": "uchar",
    "i1": "char",
    "i2": "short",
    "i4": "int",
    "i8": "long",
    "u1": "uchar",
    "u2": "ushort",
    "u4": "uint",
    "u8": "ulong",
    "f2": "float",  # half is for storage only: values are floats, rounded after each operation
    "f4": "float",
    "f8": "double",
    "c8": "float2",
    "c16": "double2",
}
BITS_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "uint4"}  # by size, for kernels that only move bytes
_HELPERS = {"b": "integer", "i": "integer", "u": "integer", "f": "real", "c": "complex"}


def value_type(dtype: DType) -> str:
    return _NAMES[f"{dtype.kind}{dtype.itemsize}"]


def storage_type(dtype: DType) -> str:
    return "half" if dtype == FLOAT16 else value_type(dtype)


def wrapping_type(dtype: DType) -> str:
    """An unsigned type that C does not promote, so that overflow is defined."""
    return "ulong" if dtype.itemsize == 8 else "uint"


def load(pointer: str, index: str, dtype: DType) -> str:
    return f"vload_half({index}, {pointer})" if dtype == FLOAT16 else f"{pointer}[{index}]"


def store(pointer: str, index: str, value: str, dtype: DType) -> str:
    return f"vstore_half_rte({value}, {index}, {pointer});" if dtype == FLOAT16 else f"{pointer}[{index}] = {value};"


def cast(value: str, source: DType, target: DType) -> str:
    """`value`, a name, converted as NumPy's `astype` does."""
    if source == target:
        return value
    if target == BOOL:
        return f"(uchar)({value}.x != 0 || {value}.y != 0)" if source.kind == "c" else f"(uchar)({value} != 0)"
    name = value_type(target)
    if target.kind == "c":
        return f"convert_{name}({value})" if source.kind == "c" else f"(({name})(({name[:-1]}){value}, 0))"
    if source.kind == "c":
        value += ".x"
    if target == FLOAT16:
        return f"TO_HALF(({'double' if dtypes.is_double(source) else 'float'}){value})"
    if source.kind in "fc" and target.kind in "iu" and name not in ("int", "long"):
        wrapped = f"({name})(long){value}"  # negative and large values wrap, as they do on the host
        return f"({value} < 0 ? {wrapped} : (ulong){value})" if name == "ulong" else f"({wrapped})"
    return f"(({name}){value})"


def literal(value: Any, dtype: DType) -> str:
    """A constant of the kernel's own, such as a neutral element. Users' numbers are arguments."""
    name = value_type(dtype)
    if dtype.kind == "c":
        part = dtypes.real_part(dtype)
        return f"(({name})({literal(value.real, part)}, {literal(value.imag, part)}))"
    if dtype.kind != "f":
        return f"(({name}){int(value) % 2**64}UL)"
    if np.isfinite(value):
        return float(value).hex() + "f" * (name == "float")
    return f"(({name}){'NAN' if np.isnan(value) else '-INFINITY' if value < 0 else 'INFINITY'})"


def defines(**values: object) -> str:
    return "".join(f"#define {name} {int(v) if isinstance(v, bool) else v}\n" for name, v in values.items())


def prelude(*used: DType) -> str:
    """What every program starts with. One that needs no float64 never mentions it."""
    extension = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" if any(map(dtypes.is_double, used)) else ""
    return extension + kernels.text("prelude") + (kernels.text("half") if FLOAT16 in used else "")


def helpers(dtype: DType, library: str = "") -> str:
    """A file of the kernel library for one type: its `name_T` becomes, say, `name_float`.

    The file sees T, its real part R or wrapping type U, BITS, IS_SIGNED, and `C(1.5)` for constants.
    """
    part = dtypes.real_part(dtype)
    names = {
        "T": value_type(dtype),
        "R": value_type(part),
        "U": wrapping_type(dtype),
        "BITS": 8 * max(part.itemsize, 4 * (dtype.kind == "f")),
        "IS_SIGNED": dtype.kind == "i",
        "C(x)": "x" if dtypes.is_double(dtype) else "x##f",
    }
    body = re.sub(r"(?<=[a-z0-9])_T\b", f"_{names['T']}", kernels.text(library or _HELPERS[dtype.kind]))
    return defines(**names) + body + "".join(f"#undef {name.partition('(')[0]}\n" for name in names)


def algebra(dtype: DType) -> str:
    """The start of a linear algebra kernel: T, its real part R, and arithmetic that suits both."""
    part = value_type(dtypes.real_part(dtype))
    head = prelude(dtype) + (helpers(dtype) if dtype.kind == "c" else "")
    names = defines(T=value_type(dtype), R=part, IS_COMPLEX=dtype.kind == "c")
    return head + names + kernels.text("algebra").replace("_T(", f"_{value_type(dtype)}(")
