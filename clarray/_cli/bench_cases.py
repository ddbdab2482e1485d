"""What `clarray bench` measures, and how each result is checked."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clarray.ops.ir.dtypes import DType, HostArray, Shape


class Case(NamedTuple):
    name: str
    dtype: DType
    size: int
    inputs: list[HostArray]
    work: Callable[..., Any]  # takes a NumPy-like namespace and the inputs
    amount: float  # operations, or the fewest bytes that must move
    unit: str
    error: Callable[[Any], Any]  # takes the result, or a tuple of them, on the host
    tolerance: float


Maker = Callable[[DType, int | None, bool], Case]  # from a real type, the size asked for, and whether the GPU is large


def _random(dtype: DType, *shapes: Shape) -> list[HostArray]:
    arrays = [np.empty(shape, dtype) for shape in shapes]
    real = np.finfo(dtype).dtype
    parts = [part for array in arrays for part in np.array_split(array.view(real), 16)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda rng, part: rng.standard_normal(None, real, part), _generators(len(parts)), parts))
    return arrays


def _generators(count: int) -> list[Any]:
    return np.random.default_rng(0).spawn(count)


def _wide(array: HostArray) -> HostArray:
    return array.astype(np.result_type(array, float), copy=False)


def _relative(got: HostArray, exact: HostArray) -> Any:
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


def _eps(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def _product(name: str, dtype: DType, size: int, a_shape: Shape, b_shape: Shape) -> Case:
    a, b = inputs = _random(dtype, a_shape, b_shape)
    some = slice(None, None, max(len(a) // 127, 1))  # rows, or matrices of a stack
    exact = _wide(a[some]) @ _wide(b[some] if b.ndim == 3 else b)
    operations = (8 if dtype.kind == "c" else 2) * a.size * (b.shape[-1] if b.ndim > 1 else 1)
    tolerance = 4 * a.shape[-1] ** 0.5 * _eps(dtype)

    def error(c: HostArray) -> Any:
        return _relative(c[some], exact)

    return Case(name, dtype, size, inputs, lambda xp, a, b: a @ b, operations, "GFLOP/s", error, tolerance)


def _square_product(name: str, order: int | None, dtype: DType, size: int | None, large: bool) -> Case:
    n = size or order or (8192 if large else 2048)
    return _product(name, dtype, n, (n, n), (n, n))


def _complex_product(dtype: DType, size: int | None, large: bool) -> Case:
    return _square_product("matmul-complex", None, np.result_type(dtype, np.complex64), size, large)


def _count(size: int | None, elements_each: int, usual: int) -> int:
    return max(size**2 // elements_each, 1) if size else usual


def _tall_product(dtype: DType, size: int | None, large: bool) -> Case:
    rows = _count(size, 256, 100_000)
    return _product("matmul-tall", dtype, rows, (rows, 256), (256, 256))


def _deep_product(dtype: DType, size: int | None, large: bool) -> Case:
    depth = _count(size, 256, 100_000)
    return _product("matmul-deep", dtype, depth, (256, depth), (depth, 256))


def _stacked_product(dtype: DType, size: int | None, large: bool) -> Case:
    count = _count(size, 128**2, 512)
    return _product("matmul-stacked", dtype, count, (count, 128, 128), (count, 128, 128))


def _vector_product(dtype: DType, size: int | None, large: bool) -> Case:
    n = size or (16384 if large else 4096)
    return _product("matmul-vector", dtype, n, (n, n), (n,))


def solve(dtype: DType, size: int | None, large: bool) -> Case:
    n = size or (8192 if large else 4096)
    a, b = inputs = _random(dtype, (n, n), (n,))

    def residual(x: HostArray) -> Any:
        return np.linalg.norm(_wide(a) @ x - b) / (np.linalg.norm(a) * np.linalg.norm(x))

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


def _stacked_solve(dtype: DType, size: int | None, large: bool) -> Case:
    count = _count(size, 16, 500_000)
    a, b = inputs = _random(dtype, (count, 4, 4), (count, 4, 1))

    def residual(x: HostArray) -> Any:
        norm = partial(np.linalg.norm, axis=(1, 2))
        return (norm(_wide(a) @ x - b) / (norm(a) * norm(x))).max()

    def work(xp: Any, a: Any, b: Any) -> Any:
        return xp.linalg.solve(a, b)

    operations = count * (2 * 4**3 / 3 + 2 * 4**2)
    return Case("solve-stacked", dtype, count, inputs, work, operations, "GFLOP/s", residual, 8 * _eps(dtype))


def _probes(n: int) -> HostArray:
    """Factors are checked by what they do to a few vectors, which costs n² rather than n³."""
    return np.random.default_rng(1).standard_normal((n, 4))


def _off_orthogonal(q: HostArray) -> Any:
    x = _probes(len(q))
    return _relative(q.T @ (q @ x), x)


def _off_upper(r: HostArray) -> Any:
    return float(any(r[row, :row].any() for row in range(0, len(r), max(len(r) // 127, 1))))


def _cholesky_error(a: HostArray, x: HostArray, lower: HostArray) -> Any:
    return _relative(lower @ (lower.T @ x), a @ x) + _off_upper(lower.T)


def _qr_error(a: HostArray, x: HostArray, q: HostArray, r: HostArray) -> Any:
    return np.max([_relative(q @ (r @ x), a @ x), _off_orthogonal(q), _off_upper(r)])


def _eigh_error(a: HostArray, x: HostArray, values: HostArray, vectors: HostArray) -> Any:
    return _svd_error(a, x, vectors, values, vectors.T)


def _svd_error(a: HostArray, x: HostArray, u: HostArray, s: HostArray, vh: HostArray) -> Any:
    return np.max([_relative(u @ (s[:, None] * (vh @ x)), a @ x), _off_orthogonal(u), _off_orthogonal(vh)])


def _factorisation(name: str, orders: tuple[int, int], cubes: float, check: Callable[..., Any]) -> Maker:
    """`cubes` is the textbook count of operations over n³, whatever method a library takes."""

    def case(dtype: DType, size: int | None, large: bool) -> Case:
        n = size or orders[large]
        (a,) = _random(dtype, (n, n))
        if name in ("cholesky", "eigh"):
            a = a + a.T
        if name == "cholesky":
            np.fill_diagonal(a, 4 * n**0.5 + 8)  # the eigenvalues of the rest reach to √(8n)

        def error(result: Any) -> Any:
            return check(a, _probes(n), *(result if isinstance(result, tuple) else (result,)))

        def work(xp: Any, a: Any) -> Any:
            return getattr(xp.linalg, name)(a)

        return Case(name, dtype, n, [a], work, cubes * n**3, "GFLOP/s", error, (n + 16) * _eps(dtype))

    return case


def _sum_along(axis: int, dtype: DType, size: int | None, large: bool) -> Case:
    n = size or (16384 if large else 4096)
    (x,) = _random(dtype, (n, n))
    exact = x.sum(axis, float)

    def error(result: HostArray) -> Any:
        return _relative(result, exact)

    return Case(f"sum-axis{axis}", dtype, n, [x], lambda xp, x: x.sum(axis), x.nbytes, "GB/s", error, 64 * _eps(dtype))


def _streaming(name: str, work: Callable[..., Any], reads: int, writes: int) -> Maker:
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


def _sorting(name: str, dtype: DType, size: int | None, large: bool) -> Case:
    count = size**2 if size else 2**26 if large else 2**23
    (x,) = _random(dtype, (count,))
    exact, gives_order = np.sort(x), name == "argsort"

    def error(result: HostArray) -> Any:
        return np.mean((x[result] if gives_order else result) != exact)

    moved = x.nbytes + count * (8 if gives_order else dtype.itemsize)
    return Case(name, dtype, count, [x], lambda xp, x: getattr(xp, name)(x), moved, "GB/s", error, 0)


def _ten_operations(xp: Any, x: Any, y: Any) -> Any:
    return xp.sqrt(x * x + y * y) * 0.5 + (x - y) / (xp.abs(y) + 1.5)


DEFAULT: dict[str, Maker] = {
    "matmul": partial(_square_product, "matmul", None),
    "solve": solve,
    "elementwise": _streaming("elementwise", _ten_operations, reads=2, writes=1),
    "reduction": _streaming("reduction", lambda xp, x, y: ((x - y) ** 2).sum(), reads=2, writes=0),
    "sum-axis0": partial(_sum_along, 0),
    "sum-axis1": partial(_sum_along, 1),
    "copy": _streaming("copy", lambda xp, x: xp.positive(x), reads=1, writes=1),
}
SHAPES: dict[str, Maker] = {
    "matmul-1024": partial(_square_product, "matmul-1024", 1024),
    "matmul-4097": partial(_square_product, "matmul-4097", 4097),
    "matmul-tall": _tall_product,
    "matmul-deep": _deep_product,
    "matmul-stacked": _stacked_product,
    "matmul-vector": _vector_product,
}
PORTABLE = "matmul-portable"  # on the kernel that any GPU gets, whatever this one has
CASES: dict[str, Maker] = {
    **DEFAULT,
    **SHAPES,
    "matmul-complex": _complex_product,
    PORTABLE: partial(_square_product, PORTABLE, None),
    "solve-stacked": _stacked_solve,
    "cholesky": _factorisation("cholesky", (2048, 8192), 1 / 3, _cholesky_error),
    "qr": _factorisation("qr", (2048, 4096), 8 / 3, _qr_error),
    "eigh": _factorisation("eigh", (1024, 4096), 9, _eigh_error),
    "svd": _factorisation("svd", (1024, 4096), 21, _svd_error),
    "sort": partial(_sorting, "sort"),
    "argsort": partial(_sorting, "argsort"),
}
