"""The cost model, which `dropin.patch` shares: work is counted in a few units, and each unit has a rate."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import log2, prod
from typing import Any

Work = Mapping[str, float]

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Seconds for one of each unit: on a usual host, and on the best of devices. `probes` puts measured ones in their place.
_UNMEASURED = {
    "steps": (5e-8, 2e-6),  # of Python, outside array operations
    "calls": (1e-6, 7e-5),  # array operations
    "launches": (0, 2e-5),  # within one operation
    "waits": (0, 1.5e-4),  # for a value that Python needs
    "host": (1, 1),  # seconds of work that NumPy does in any case
    "compiled": (1e-9, 1e-10),  # elements given to Numba's functions, whose work only the clock can tell
    "interpreted": (2e-8, 5e-10),  # syntax nodes that a loop over elements runs
    "copied": (0, 2e-10),  # bytes of such a loop's arrays, each time that it starts
    "up": (0, 4e-11),  # bytes
    "down": (0, 8e-11),
    "fused": (8e-11, 1e-13),  # bytes that NumPy's elementwise operations read and write
    "reduced": (1e-10, 3e-13),  # bytes
    "vectors": (1e-10 / _CORES, 3e-13),  # bytes of matrices that multiply a vector
    "moves": (3e-9, 1e-11),  # elements that are gathered
    "sorted": (1e-8, 1e-10),  # elements. NumPy's vector sort can beat a CPU device
    "functions": (1e-8, 1e-11),  # sines of doubles
    "single": (1e-11 / _CORES, 2e-14),  # flops of a matrix product
    "double": (2e-11 / _CORES, 2e-14),
    "plain": (1e-9, 1e-13),  # the same for types that BLAS lacks
}

# About what a call costs the host, in flops of a matrix product for each m n min(m, n) of its matrices.
FACTORISATIONS = {
    "cholesky": 1, "cond": 20, "det": 2, "eigh": 20, "eigvalsh": 10, "inv": 4, "lstsq": 10, "matrix_power": 2,
    "matrix_rank": 20, "pinv": 40, "qr": 8, "slogdet": 2, "solve": 2, "svd": 40, "svdvals": 20,
}  # fmt: skip
_PRODUCTS = ("dot", "einsum", "inner", "matmul", "multi_dot", "tensordot", "vdot", "vecdot")
_SHORT_ROW, _CACHED_BYTES = 8, 1 << 20
_MOVES_FOR_EACH_MATRIX = 50  # the overhead of BLAS or LAPACK, for each matrix of a stack


def _table(weights: Mapping[float, str]) -> dict[str, float]:
    return {name: weight for weight, names in weights.items() for name in names.split()}


_FUNCTIONS = _table({
    1: "sin cos tan arcsin arccos arctan arctan2 sinh cosh arcsinh arccosh arctanh power float_power hypot angle sinc "
       "erf erfc expit logaddexp remainder fmod floor_divide cbrt",
    0.5: "exp exp2 expm1 log log2 log10 log1p tanh",
    0.1: "sqrt divide reciprocal",
})  # fmt: skip
_MOVES = _table({
    0.3: "argmax argmin count_nonzero nonzero flatnonzero",
    1: "setitem take take_along_axis bincount cumsum cumprod accumulate repeat argwhere",
    4: "histogram partition",
    10: "argsort unique interp searchsorted digitize isin nanmedian nanpercentile nanquantile histogram2d",
})  # fmt: skip
_SORTS = ("median", "percentile", "quantile", "sort")
_REDUCTIONS = frozenset(("all", "amax", "amin", "any", "max", "mean", "min", "prod", "ptp", "reduce", "sum"))
# How many times NumPy goes over the operands.
_PASSES = _table({
    0: "empty empty_like zeros",
    2: "average gradient norm vector_norm matrix_norm nan_to_num cross",
    4: "std var nansum nanmean nanmax nanmin allclose isclose trapezoid polyval",
    8: "nanstd nanvar",
})  # fmt: skip


class Rates:
    def __init__(self) -> None:
        self.host: dict[str, float] = {unit: rates[0] for unit, rates in _UNMEASURED.items()}
        self.device: dict[str, float] = {unit: rates[1] for unit, rates in _UNMEASURED.items()}
        self.measured: dict[str, float] = {}  # for each unit that is, the time at which its figures expire

    def on_host(self, work: Work) -> float:
        return sum(amount * self.host[unit] for unit, amount in work.items())

    def on_device(self, work: Work) -> float:
        return sum(amount * self.device[unit] for unit, amount in work.items())


def pays(host_seconds: float, device_seconds: float) -> bool:
    """Estimates are rough, so a narrow gain is none."""
    return device_seconds < 0.8 * host_seconds


def _product_flops(name: str, operands: Sequence[Any], result_size: float) -> float:
    if name in ("einsum", "tensordot"):  # exact for two operands without a stack's axes
        first, second = sorted([1, *(each.size for each in operands)])[-2:]
        return float(2 * min(first * second * result_size, (first * second) ** 2) ** 0.5)
    counts = []  # for a chain, no order can be far below the cheapest pair
    for a, b in pairwise(operands):
        rows, columns = a.shape[-2] if a.ndim > 1 else 1, b.shape[-1] if b.ndim > 1 else 1
        counts.append(2.0 * max(a.size * columns, b.size * rows) if a.ndim and b.ndim else 0.0)
    return min(counts, default=0.0)


def flops_of(name: str, operands: Sequence[Any], result_size: float = 1) -> float:
    """For a product or a factorisation."""
    if name not in FACTORISATIONS:
        return _product_flops(name, operands, result_size)
    matrix = operands[0]
    if matrix.ndim < 2:
        return 0.0
    order = min(matrix.shape[-2:])
    return float(FACTORISATIONS[name] * matrix.size * order + sum(2 * each.size * order for each in operands[1:]))


def _flop_unit(operands: Sequence[Any]) -> tuple[str, int]:
    """The unit, and how many flops a multiplication and addition stand for."""
    codes = {each.dtype.char for each in operands}
    unit = "single" if codes <= set("fF") else "double" if codes & set("fFdD") else "plain"
    return unit, 4 if codes & set("FD") else 1


def _slowness(array: Any, is_by_rows: bool) -> float:
    """NumPy beats the measured rate on what fits in a cache, and falls behind it on very short rows."""
    if is_by_rows and array.ndim > 1 and array.shape[-1] <= _SHORT_ROW:
        return 3
    return 0.3 if array.nbytes <= _CACHED_BYTES else 1


def work_of_loops(subscripts: str, operands: Sequence[Any]) -> Work:
    """`einsum` without `optimize` runs one loop for each letter, without BLAS."""
    extents = {"...": 1}
    for term, operand in zip(subscripts.replace(" ", "").partition("->")[0].split(","), operands, strict=False):
        first, _, last = term.partition("...")
        start, end = len(first), operand.ndim - len(last)
        extents |= zip(first + last, operand.shape[:start] + operand.shape[end:], strict=False)
        extents["..."] = max(extents["..."], prod(operand.shape[start:end]))
    return {"calls": 1, "plain": prod(extents.values()), "reduced": sum(each.nbytes for each in operands)}


def work_of(name: str, operands: Sequence[Any], results: Sequence[Any]) -> Work:
    """What one of NumPy's functions does, without transfers. Operands and results are arrays."""
    work: dict[str, float] = defaultdict(float, calls=1)
    arrays = [*operands, *results]
    read, written = sum(each.nbytes for each in operands), sum(each.nbytes for each in results)
    size = max((each.size for each in arrays), default=0)
    if name in FACTORISATIONS or name in _PRODUCTS or name in ("cov", "corrcoef"):
        unit, factor = _flop_unit(operands)
        if name in FACTORISATIONS:  # NumPy factors every type in double
            unit, work["launches"], work["waits"] = "double", min(operands[0].shape[-2:], default=0) / 4, 1
        if name in ("cov", "corrcoef"):
            flops, work["fused"] = operands[0].size * results[0].size ** 0.5, 4 * read
        else:
            flops = flops_of(name, operands, results[0].size if results else 1)
        work[unit] = factor * flops
        work["vectors"] = read + written
        work["moves"] = _MOVES_FOR_EACH_MATRIX * max(prod(each.shape[:-2]) for each in operands) * (name != "einsum")
    elif "fft" in name and not name.endswith(("shift", "freq")):
        length = size if name[-1] in "2n" else max(operands[0].shape, default=1)
        work["moves"], work["launches"] = size * log2(max(length, 2)) / 3, 4
    elif name in ("convolve", "correlate"):
        work["double"], work["moves"] = 20.0 * operands[0].size * operands[-1].size, size
    elif name == "getitem":  # whole rows are copied as fast as they are read
        work["moves"], work["reduced"], work["waits"] = max(each.size for each in operands[1:]), written, 1
    elif name in _SORTS:
        work["sorted"], work["launches"], work["waits"] = size, 8, 1
    elif name in _MOVES:
        work["moves"], work["launches"], work["waits"] = _MOVES[name] * size, 2, 1
    elif name in _REDUCTIONS:
        work["reduced"] = read * _slowness(operands[0], is_by_rows=results[0].size > 1)
    else:
        largest = max(arrays, key=lambda each: each.size)
        is_by_rows = any(1 < each.size < size for each in operands)
        work["fused"] = _PASSES.get(name, 1) * (read + written) * _slowness(largest, is_by_rows)
        if name in _FUNCTIONS:
            kind = results[0].dtype
            work["functions"] = _FUNCTIONS[name] * size * (3 if kind.kind == "c" else 0.3 if kind.char == "f" else 1)
    return work
