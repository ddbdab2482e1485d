"""Blocking for the CPU's product kernel."""

from functools import lru_cache

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.launch.gemm_family import Problem, Variant, arithmetic_type, multiply_add
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.backends.opencl.traits import Traits
from clarray.ops import dtypes
from clarray.ops.dtypes import DType

_DEPTH = 256  # scalars of the summed axis: one panel of B then stays in the first cache
_PANEL_BYTES = 192 << 10  # of packed A, for the second cache
_LARGEST_BLOCK = 1056
_WORK_PER_WORKER = 1 << 18


def _registers(traits: Traits, dtype: DType) -> tuple[int, int, int]:
    """Rows of sums, vectors in each row, and the vectors' width. AVX-512 has twice the registers."""
    width = min(16, traits.vector_bytes // dtypes.real_part(dtype).itemsize)
    return (12, 2, width) if traits.vector_bytes == 64 else (6, 2, width)


@lru_cache(maxsize=64)
def _text(traits: Traits, dtype: DType) -> str:
    rows, vectors, width = _registers(traits, dtype)
    scalar = arithmetic_type(types.value_type(dtypes.real_part(dtype)), dtype)
    names = {"T": types.value_type(dtype), "S": scalar, "V": f"{scalar}{width}", "LOAD": f"vload{width}"}
    sizes = {"MR": rows, "NV": vectors, "W": width, "IS_COMPLEX": dtype.kind == "c"}
    return types.defines(**names, **sizes, **multiply_add(dtype)) + kernels.text("gemm_cpu")


def variant(traits: Traits, problem: Problem, scratch_limit: int) -> Variant:
    dtype, matrices, m, n, k = problem[:5]
    parts = 1 + (dtype.kind == "c")
    scalar_bytes = dtype.itemsize // parts
    mr, vectors, width = _registers(traits, dtype)
    nr = vectors * width // parts
    workers = max(1, min(traits.compute_units, matrices * m * n * k // _WORK_PER_WORKER))
    largest, deepest = _LARGEST_BLOCK, _DEPTH // parts
    while True:
        down, across = _grid(m, n, largest, matrices, workers)
        rows, columns = round_up(ceil_div(m, down), mr), round_up(ceil_div(n, across), nr)
        blocks = matrices * ceil_div(m, rows) * ceil_div(n, columns)
        depth = ceil_div(k, ceil_div(k, deepest))
        panel = min(rows, _PANEL_BYTES // (_DEPTH * scalar_bytes) // mr * mr)
        scalars = (columns * parts + panel) * depth * parts + (rows if k > depth else panel) * (columns + nr) * parts
        per_worker, workers = round_up(scalars, 64), min(workers, blocks)
        scratch = workers * per_worker * scalar_bytes
        if scratch <= scratch_limit or (largest <= 8 and workers == 1):
            sizes = (rows, columns, panel, depth, blocks, workers, per_worker)
            return Variant(_text(traits, dtype), 1, workers, sizes, scratch)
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
