"""Elementwise operations as C expressions, and the definitions that those need."""

import re
from collections.abc import Iterable

from clarray.backends.opencl.compiler import types
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, DType
from clarray.ops.ir.elementwise import Map

# A CPU compiler leaves a call of a builtin scalar, while its vector form is several times as fast.
_BUILTIN_CALL = re.compile(r"([a-z0-9]+)\(\{0\}(, \{1\})?\)")
# These are single instructions, which it vectorises in place if they bypass the OpenCL library.
_INSTRUCTION = re.compile(r"\b(sqrt|fabs|copysign|floor|ceil|trunc|rint)\(")
# Nor does it vectorise a loop that has vectors already.
_BY_PARTS = {
    code: f"({{T}})({code.replace('}', '}.x')}, {code.replace('}', '}.y')})"
    for code in ("{0} + {1}", "{0} - {1}", "-{0}")
}


def expression(op: Map, operands: list[str], for_cpu: bool = False) -> str:
    first = op.operands[0]
    name, code = types.value_type(first), op.code
    if for_cpu and first.kind == "f":
        code = _INSTRUCTION.sub(rf"__builtin_\1{'f' * (name == 'float')}(", code)
    if for_cpu and first.kind == "c":
        code = _BY_PARTS.get(code, code)
    code = code.format(*operands, T=name, t=name, U=types.wrapping_type(first))
    return f"TO_HALF((float)({code}))" if op.dtype == FLOAT16 and op.cost else code


def is_vector_call(op: object) -> bool:
    if not isinstance(op, Map) or not _BUILTIN_CALL.fullmatch(op.code) or _INSTRUCTION.match(op.code):
        return False
    return op.dtype.kind == "f" and op.dtype != FLOAT16 and set(op.operands) == {op.dtype}


def lanes_of_call(op: Map, vector_bytes: int) -> int:
    # With AVX-512, PoCL 3.0's pow of eight doubles is wrong in lanes beside a base that is zero or not normal.
    if op.dtype == FLOAT64 and op.code.startswith("pow("):
        vector_bytes = min(vector_bytes, 32)
    return vector_bytes // op.dtype.itemsize


def definitions(ops: Iterable[Map], used: Iterable[DType]) -> str:
    """The prelude for these types, and the helpers that these operations call."""
    ops = [each for op in ops for each in (*getattr(op, "uses", ()), op)]
    inner = (dtype for op in ops for dtype in (*op.operands, *getattr(op, "inner_types", ())))
    parts = [types.prelude(*used, *inner)]
    for op in ops:
        parts += getattr(op, "definitions", ())
        first = op.operands[0]
        if "_{t}" in op.code:
            parts.append(types.helpers(FLOAT32 if first == FLOAT16 else first))
        if op.library:
            parts.append(types.helpers(first, op.library))
        parts.append(op.source)
    return "".join(dict.fromkeys(parts))
