"""Tile sizes for the product kernel that runs on any GPU."""

from functools import lru_cache
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.gemm.gemm_family import Family, Problem, Variant, arithmetic_type, multiply_add
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.ops.ir.dtypes import DType

_COMPLEX_MULTIPLY_ADD = "((c) + (a).x * (b) + (a).y * (S)(-(b).y, (b).x))"


class Tiling(NamedTuple):
    side: int  # of the square work-group
    rows: int  # of each work-item's sums, in fours
    columns: int
    depth: int  # of one slice

    def fits(self, traits: Traits, dtype: DType) -> bool:
        side, rows, columns, depth = self
        return (
            side > 0
            and rows * depth % side == columns * depth % side == 0  # work-items share a slice equally
            and depth * (side * (rows + columns) + 8) * dtype.itemsize <= traits.local_memory
            and rows * columns * dtype.itemsize <= 512  # more sums would not stay in registers
        )


def _side(traits: Traits) -> int:
    return 1 << (traits.group_size.bit_length() - 1) // 2


def _size_of(traits: Traits, problem: Problem) -> str:
    edge = 8 * _side(traits)
    fills_device = problem.matrices * (problem.m // edge) * (problem.n // edge) >= traits.compute_units
    return "large" if fills_device else "small"


@lru_cache(maxsize=64)
def candidates(traits: Traits, dtype: DType, size: str) -> list[Tiling]:
    side, each = _side(traits), 8 if size == "large" and dtype.itemsize <= 8 else 4
    default = Tiling(side, each, each, 16 if dtype.itemsize * each <= 32 else 8)
    if each == 8 and "intel" in traits.vendor.lower():  # its compiler spills 8 x 8 sums to memory
        default = Tiling(side, 8, 4, 16)
    shapes = [(side, 8, 8), (side, 8, 4), (side, 4, 8), (side, 4, 4), (side // 2, 8, 8), (side // 2, 4, 4)]
    others = [Tiling(*shape, depth) for depth in (16, 8, 32) for shape in shapes]
    return [default, *(each for each in others if each != default and each.fits(traits, dtype))]


def variant(traits: Traits, problem: Problem, tiling: Tiling) -> Variant:
    dtype, matrices, m, n = problem[:4]
    side, rows, columns, _ = tiling
    text = _text(dtype, tiling, problem.a.along_k, problem.b.along_k, traits.shares_host_memory)
    return Variant(text, side * side, matrices * ceil_div(m, side * rows) * ceil_div(n, side * columns))


@lru_cache(maxsize=256)
def _text(dtype: DType, tiling: Tiling, a_along_k: bool, b_along_k: bool, is_modest: bool) -> str:
    sizes = {field.upper(): value for field, value in tiling._asdict().items()}
    order = {
        "A_ALONG_K": a_along_k,
        "B_ALONG_K": b_along_k,
        "DEPTH_LOOP": "ROLLED" if is_modest else "UNROLL",
    }
    return arithmetic(dtype) + types.defines(**sizes, **order) + kernels.text("gemm_portable")


def arithmetic(dtype: DType) -> str:
    """The element's type T, the type S in which it is multiplied, and the macros for that."""
    name, macros = types.value_type(dtype), multiply_add(dtype)
    if dtype.kind == "c":
        macros["MULTIPLY_ADD(a, b, c)"] = _COMPLEX_MULTIPLY_ADD
    elif dtype.kind in "iu" and dtype.itemsize < 4:  # C would promote these to signed int
        macros["MULTIPLY_ADD(a, b, c)"] = "((uint)(a) * (b) + (c))"
    return types.defines(T=name, S=arithmetic_type(name, dtype), **macros)


FAMILY = Family("portable", _size_of, ("large", "small"), candidates, variant)
