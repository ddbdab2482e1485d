"""What the families of product kernels have in common."""

from functools import lru_cache
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen.arguments import Arguments, Signature
from clarray.backends.opencl.codegen.source import formula_source
from clarray.backends.opencl.device import Device
from clarray.backends.opencl.programs import Program
from clarray.ops.dtypes import DType


class Factor(NamedTuple):
    """A factor's strides along the result and along the summed axis."""

    outer: int
    inner: int
    is_aligned: bool  # its start, its larger stride and the stack's strides are multiples of 16 bytes

    @property
    def along_k(self) -> bool:
        return abs(self.inner) < abs(self.outer)


class Problem(NamedTuple):
    dtype: DType
    matrices: int
    m: int
    n: int
    k: int
    a: Factor
    b: Factor


class Variant(NamedTuple):
    """A family's kernel for one problem."""

    text: str
    group_size: int
    groups: int
    sizes: tuple[int, ...] = ()  # its `Sizes`, if it has any
    scratch_bytes: int = 0


@lru_cache(maxsize=1024)
def build(device: Device, signature: Signature, text: str, group_size: int) -> tuple[Program, Arguments]:
    arguments = Arguments(signature)
    source = formula_source(arguments, device.traits) + kernels.text("gemm") + text
    return device.build("gemm", source, group_size), arguments


def multiply_add(dtype: DType) -> dict[str, str]:
    """Macros for the arithmetic of a product. That of booleans is `or` of `and`s."""
    if dtype.kind == "b":
        return {"MULTIPLY_ADD(a, b, c)": "(((a) & (b)) | (c))", "ADD(a, b)": "((a) | (b))"}
    return {"MULTIPLY_ADD(a, b, c)": "((a) * (b) + (c))", "ADD(a, b)": "((a) + (b))"}


def arithmetic_type(name: str, dtype: DType) -> str:
    """Signed integers are multiplied as unsigned ones, which wrap and give the same bits."""
    return f"u{name}" if dtype.kind == "i" else name
