"""What `clarray bench` measures, and how each result is checked."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from clarray.ops.dtypes import DType, HostArray


class Case(NamedTuple):
    name: str
    dtype: DType
    size: int
    inputs: list[HostArray]
    work: Callable[..., Any]  # takes a NumPy-like namespace and the inputs
    amount: float  # operations, or the fewest bytes that must move
    unit: str
    error: Callable[[HostArray], Any]
    tolerance: float


def _random(dtype: DType, *shapes: tuple[int, ...]) -> list[HostArray]:
    arrays = [np.empty(shape, dtype) for shape in shapes]
    parts = [part for array in arrays for part in np.array_split(array, 16)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda rng, part: rng.standard_normal(None, dtype, part), _generators(len(parts)), parts))
    return arrays


def _generators(count: int) -> list[Any]:
    return np.random.default_rng(0).spawn(count)


def _relative(got: HostArray, exact: HostArray) -> Any:
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


def _eps(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def matmul(dtype: DType, size: int | None, large: bool) -> Case:
    n = size or (8192 if large else 2048)
    a, b = inputs = _random(dtype, (n, n), (n, n))
    rows = slice(None, None, max(n // 127, 1))
    exact = a[rows].astype(float) @ b.astype(float)
    tolerance = 4 * n**0.5 * _eps(dtype)
    return Case(
        "matmul",
        dtype,
        n,
        inputs,
        lambda xp, a, b: a @ b,
        2 * n**3,
        "GFLOP/s",
        lambda c: _relative(c[rows], exact),
        tolerance,
    )


def solve(dtype: DType, size: int | None, large: bool) -> Case:
    n = size or (8192 if large else 4096)
    a, b = inputs = _random(dtype, (n, n), (n,))

    def residual(x: HostArray) -> Any:
        return np.linalg.norm(a.astype(float) @ x - b) / (np.linalg.norm(a) * np.linalg.norm(x))

    return Case(
        "solve",
        dtype,
        n,
        inputs,
        lambda xp, a, b: xp.linalg.solve(a, b),
        2 * n**3 / 3,
        "GFLOP/s",
        residual,
        n * _eps(dtype),
    )


def _streaming(
    name: str, work: Callable[..., Any], reads: int, writes: int
) -> Callable[[DType, int | None, bool], Case]:
    """Work that is bound by memory, on `reads` arrays, that gives an array or a number."""

    def case(dtype: DType, size: int | None, large: bool) -> Case:
        count = size**2 if size else 2**28 if large else 2**24
        inputs = _random(dtype, *[(count,)] * reads)
        part = slice(None, None, max(count // 100_003, 1) if writes else 1)
        exact = np.atleast_1d(work(np, *(each[part].astype(float) for each in inputs)))

        def error(result: HostArray) -> Any:
            return _relative(np.atleast_1d(result)[part], exact)

        moved = (reads + writes) * count * dtype.itemsize
        return Case(name, dtype, count, inputs, work, moved, "GB/s", error, 64 * _eps(dtype))

    return case


def _ten_operations(xp: Any, x: Any, y: Any) -> Any:
    return xp.sqrt(x * x + y * y) * 0.5 + (x - y) / (xp.abs(y) + 1.5)


CASES = {
    "matmul": matmul,
    "solve": solve,
    "elementwise": _streaming("elementwise", _ten_operations, reads=2, writes=1),
    "reduction": _streaming("reduction", lambda xp, x, y: ((x - y) ** 2).sum(), reads=2, writes=0),
    "copy": _streaming("copy", lambda xp, x: xp.positive(x), reads=1, writes=1),
}
