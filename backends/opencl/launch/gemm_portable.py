"""Tile sizes for the product kernel that runs on any GPU."""

from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.launch.gemm_family import Problem, Variant, arithmetic_type, multiply_add
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.traits import Traits
from clarray.ops.dtypes import DType

_COMPLEX_MULTIPLY_ADD = "((c) + (a).x * (b) + (a).y * (S)(-(b).y, (b).x))"


def variant(traits: Traits, problem: Problem) -> Variant:
    dtype, matrices, m, n = problem[:4]
    side = 1 << (traits.group_size.bit_length() - 1) // 2
    fills_device = matrices * (m // (8 * side)) * (n // (8 * side)) >= traits.compute_units
    each = 8 if fills_device and dtype.itemsize <= 8 else 4
    depth = 16 if dtype.itemsize * each <= 32 else 8
    text = _text(dtype, side, each, depth, problem.a.along_k, problem.b.along_k, traits.shares_host_memory)
    return Variant(text, side * side, matrices * ceil_div(m, side * each) * ceil_div(n, side * each))


@lru_cache(maxsize=256)
def _text(dtype: DType, side: int, each: int, depth: int, a_along_k: bool, b_along_k: bool, is_modest: bool) -> str:
    name = types.value_type(dtype)
    arithmetic = multiply_add(dtype)
    if dtype.kind == "c":
        arithmetic["MULTIPLY_ADD(a, b, c)"] = _COMPLEX_MULTIPLY_ADD
    elif dtype.kind in "iu" and dtype.itemsize < 4:  # C would promote these to signed int
        arithmetic["MULTIPLY_ADD(a, b, c)"] = "((uint)(a) * (b) + (c))"
    sizes = {"SIDE": side, "ROWS": each, "COLUMNS": each, "DEPTH": depth}
    order = {
        "A_ALONG_K": a_along_k,
        "B_ALONG_K": b_along_k,
        "DEPTH_LOOP": "ROLLED" if is_modest else "UNROLL",
    }
    return types.defines(T=name, S=arithmetic_type(name, dtype), **sizes, **order, **arithmetic) + kernels.text(
        "gemm_portable"
    )
