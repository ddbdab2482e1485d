"""Product kernels for few columns, few results and small matrices, which would not fill the usual ones' blocks."""

from math import prod

from clarray.backends.opencl import kernels
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.gemm import gemm_cpu, gemm_portable
from clarray.backends.opencl.kernels.gemm.gemm_family import Family, Parameters, Problem, Variant
from clarray.backends.opencl.launch.spaces import ceil_div, round_up
from clarray.backends.opencl.memory.strided import Strided
from clarray.ops.ir.dtypes import DType

_ROWS, _MOST_VECTORS = 64, 8  # of a CPU's task
_NEAR = 64  # elements. A CPU reads A in place if its terms are no further apart
_FEWEST_ELEMENTS = 1 << 14  # that repay another program
_TILE, _SLICE, _MOST_PADDING = 64, 16, 16  # the small tile of the portable kernel
_FEW_RESULTS, _DEEP = 128, 1 << 14  # of a long sum, which is cut into parts for all work-items
_FEW_SCATTERED = 16  # likewise, where neighbouring work-items read far apart
_ITEMS_PER_UNIT, _SHORTEST_PART, _LONGEST_PART = 2048, 32, 256  # longer parts would gather more rounding error


def family_for(traits: Traits, a: Strided, b: Strided) -> Family | None:
    (*stack, m, k), n = a.shape, b.shape[-1]
    if traits.is_cpu:
        is_narrow = _vectors(traits, a.dtype, n) <= _MOST_VECTORS and abs(a.strides[-1]) <= _NEAR
        return _NARROW if is_narrow and a.size >= _FEWEST_ELEMENTS else None
    if k >= _DEEP and m * n <= (_FEW_RESULTS if b.strides[-1] == 1 else _FEW_SCATTERED):
        return _DIRECT
    if k > 2 * _SLICE or prod(stack) * m * n < _FEWEST_ELEMENTS:
        return None
    is_padded = round_up(m, _TILE) * round_up(n, _TILE) * round_up(k, _SLICE) >= _MOST_PADDING * m * n * k
    # Neighbouring work-items read along a row of B.
    return _DIRECT if is_padded and (b.strides[-1] == 1 or m * n <= 64) else None


def _vectors(traits: Traits, dtype: DType, columns: int) -> int:
    return round_up(ceil_div(columns * (1 + (dtype.kind == "c")), gemm_cpu.lanes(traits.vector_bytes, dtype)), 2)


def _narrow(traits: Traits, problem: Problem, parameters: Parameters) -> Variant:
    dtype, tasks = problem.dtype, problem.matrices * ceil_div(problem.m, _ROWS)
    text = gemm_cpu.text("gemm_narrow_cpu", dtype, gemm_cpu.lanes(traits.vector_bytes, dtype), ROWS=_ROWS)
    sums_bytes = _ROWS * _vectors(traits, dtype, problem.n) * traits.vector_bytes
    workers = min(gemm_cpu.workers_for(traits, problem), max(1, problem.scratch_limit // sums_bytes))
    per_worker = ceil_div(tasks, workers)
    return Variant(text, 1, ceil_div(tasks, per_worker), (tasks, per_worker), workers * sums_bytes)


def _direct(traits: Traits, problem: Problem, parameters: Parameters) -> Variant:
    elements = problem.matrices * problem.m * problem.n
    text = gemm_portable.arithmetic(problem.dtype) + kernels.text("gemm_direct")
    return Variant(text, traits.group_size, ceil_div(elements, traits.group_size), (elements,))


def _direct_parts(traits: Traits, problem: Problem) -> int:
    elements = problem.matrices * problem.m * problem.n
    busy = min(ceil_div(_ITEMS_PER_UNIT * traits.compute_units, elements), problem.k // _SHORTEST_PART)
    return max(busy, problem.k // _LONGEST_PART)


# They have no parameters to tune.
_NARROW = Family("narrow_cpu", lambda *_: "", (), lambda *_: [()], _narrow)
_DIRECT = _NARROW._replace(name="direct", variant=_direct, parts=_direct_parts)
