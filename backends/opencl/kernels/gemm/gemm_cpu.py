"""Blocking for the CPU's product kernel."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.gemm.gemm_family import Family, Problem, Variant, arithmetic_type, multiply_add
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType

_WORK_PER_WORKER = 1 << 18
# The functions after this use AVX-512. They take only pointers and numbers, so the kernel can call them without it.
_WITH_AVX512 = """#undef INLINE
#define INLINE static __attribute__((noinline, target("avx512f,avx512vl,avx512dq,avx512bw"), min_vector_width(512)))
"""


class Blocking(NamedTuple):
    rows: int  # of sums in registers
    vectors: int  # in each of those rows
    depth: int = 256  # scalars of the summed axis: one panel of B then stays in the first cache
    panel_bytes: int = 192 << 10  # of packed A, for the second cache
    largest_block: int = 1056


@lru_cache(maxsize=64)
def candidates(traits: Traits, dtype: DType, size: str) -> list[Blocking]:
    """The sums, a row of B and an element of A fill 16 registers. AVX-512 has 32, and so has ARM."""
    of_16, of_32 = [(6, 2), (4, 3)], [(12, 2), (8, 3), (6, 4), (14, 2)]
    if "amd" in traits.vendor.lower():  # a Zen 4 loads only one such vector a cycle, and 6 x 4 needs the fewest
        of_32.insert(0, of_32.pop(2))
    shapes = {64: of_32, 32: of_16}.get(traits.product_bytes, of_16 + of_32[:2])
    default, *others = [Blocking(*shape) for shape in shapes]
    return [
        default,
        default._replace(depth=512, panel_bytes=384 << 10),
        *others,
        default._replace(depth=384, panel_bytes=576 << 10),
        default._replace(panel_bytes=96 << 10),
        default._replace(largest_block=2112),
        default._replace(largest_block=528),
        default._replace(depth=128, panel_bytes=96 << 10),
    ]


def lanes(vector_bytes: int, dtype: DType) -> int:
    return min(16, vector_bytes // dtypes.real_part(dtype).itemsize)


def workers_for(traits: Traits, problem: Problem) -> int:
    return max(1, min(traits.compute_units, prod(problem[1:5]) // _WORK_PER_WORKER))


@lru_cache(maxsize=64)
def text(name: str, dtype: DType, width: int, **sizes: int) -> str:
    """A CPU's product kernel, on vectors of `width` scalars."""
    scalar = arithmetic_type(types.value_type(dtypes.real_part(dtype)), dtype)
    names = {"T": types.value_type(dtype), "S": scalar, "V": f"{scalar}{width}"}
    sizes |= {"W": width, "IS_COMPLEX": dtype.kind == "c"}
    return types.defines(**names, **sizes, **multiply_add(dtype)) + kernels.text(name)


def variant(traits: Traits, problem: Problem, blocking: Blocking) -> Variant:
    dtype, matrices, m, n, k = problem[:5]
    parts = 1 + (dtype.kind == "c")
    scalar_bytes = dtype.itemsize // parts
    mr, vectors, width = blocking.rows, blocking.vectors, lanes(traits.product_bytes, dtype)
    source = _WITH_AVX512 * (width * scalar_bytes > traits.vector_bytes) + text(
        "gemm_cpu", dtype, width, MR=mr, NV=vectors
    )
    nr = vectors * width // parts
    workers = workers_for(traits, problem)
    largest, deepest = blocking.largest_block, blocking.depth // parts
    while True:
        down, across = _grid(m, n, largest, matrices, workers)
        rows, columns = round_up(ceil_div(m, down), mr), round_up(ceil_div(n, across), nr)
        blocks = matrices * ceil_div(m, rows) * ceil_div(n, columns)
        depth = ceil_div(k, ceil_div(k, deepest))
        panel = min(rows, blocking.panel_bytes // (blocking.depth * scalar_bytes) // mr * mr)
        scalars = (columns * parts + panel) * depth * parts + (rows if k > depth else panel) * (columns + nr) * parts
        per_worker, workers = round_up(scalars, 64), min(workers, blocks)
        scratch = workers * per_worker * scalar_bytes
        if scratch <= problem.scratch_limit or (largest <= 8 and workers == 1):
            sizes = (rows, columns, panel, depth, blocks, workers, per_worker)
            return Variant(source, 1, workers, sizes, scratch)
        if largest <= 64 and workers > 1:
            workers //= 2
        else:
            largest = largest * 3 // 4
            deepest = min(deepest, largest)


def _grid(m: int, n: int, largest: int, matrices: int, workers: int) -> tuple[int, int]:
    """Blocks down and across: near to square, and so many that the workers get equal shares."""
    down, across = ceil_div(m, largest), ceil_div(n, largest)
    while (blocks := matrices * down * across) < 0.95 * round_up(blocks, workers):
        if max(m // down, n // across) < 32:
            break
        down, across = (down + 1, across) if m // down >= n // across else (down, across + 1)
    return down, across


FAMILY = Family("cpu", lambda traits, problem: "large", ("large",), candidates, variant)
