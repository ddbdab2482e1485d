"""Jobs that between them launch every family of kernels, each checked against NumPy. A job takes the real type."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

import clarray as ca
from clarray.linalg._eigenvectors import vectors_of_triangle
from clarray.scipy import linalg, sparse


def sample(shape: Any, dtype: Any, seed: int = 0) -> Any:
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.standard_normal(shape)
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values, dtype)


def compare(got: Any, expected: Any, ulps: float = 0, scale: float = 0) -> None:
    """Values must be within `ulps` of their own size, or of `scale`. Several are planned together."""
    pairs = list(zip(got, expected, strict=True)) if isinstance(got, list | tuple) else [(got, expected)]
    ca.evaluate(*(ours for ours, _ in pairs))
    for number, (ours, theirs) in enumerate(pairs):
        ours, theirs = ca.asnumpy(ours), np.asarray(theirs)
        tolerance = ulps * float(np.finfo(theirs.dtype).eps) if theirs.dtype.kind in "fc" else 0
        note = f"result {number}"
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale, err_msg=note, strict=True)


def check(body: Callable[..., Any], *inputs: Any, ulps: float = 0, scale: float = 0) -> None:
    """Run `body(xp, *arrays)` on NumPy and on clarray, each with its own copy of the inputs."""
    with np.errstate(all="ignore"):
        expected = body(np, *map(np.array, inputs))
    compare(body(ca, *map(ca.asarray, inputs)), expected, ulps, scale)


def check_product(expected: Any, *factors: Any, ulps: float) -> None:
    """For factorisations, whose results are right if they multiply back to the input."""
    wide = [ca.asnumpy(each).astype(np.result_type(each.dtype, float)) for each in factors]
    size = float(np.prod([abs(each).max() for each in wide]))
    compare(np.linalg.multi_dot(wide).astype(expected.dtype), expected, ulps, size)


def check_solve(a: Any, b: Any) -> None:
    """LAPACK's criterion: the residual is below 30 ε ‖A‖ ‖x‖, in the maximum norm."""
    x = ca.asnumpy(ca.linalg.solve(a, b))
    product = (a.astype(np.result_type(a, float)) @ x).astype(b.dtype)
    compare(product, b, ulps=30, scale=float(np.linalg.norm(a, np.inf) * abs(x).max()))


def maps(real: str) -> None:
    def body(xp: Any, a: Any) -> Any:
        b = a * a.T + a
        b[1:, ::2] -= a[:-1, 1::2]
        return a + 1, b, xp.tanh(a[::-1]) * xp.arange(34, dtype=a.dtype), xp.exp(a * 1j), abs(a) ** 1.5 // 0.25

    check(body, sample((34, 34), real), ulps=16, scale=1)
    check(lambda xp, a, b: a.T + b, sample((35, 41), real), sample((41, 35), real))


def many_operands(real: str) -> None:
    """More arrays, axes and scalars than one kernel's arguments can describe."""

    def body(xp: Any, a: Any, square: Any) -> Any:
        total: Any = sum(a[k].transpose(np.roll(range(6), k)) * (k + 0.5j) for k in range(40))
        product = sum((square[k : k + 9, :9] * (k + 0.5) for k in range(40)), square[:9] @ square[:9].T)
        return total, total.sum((1, 3)), product

    check(body, sample((40, *[2] * 6), real), sample((49, 9), real), ulps=16, scale=500)


def reductions(real: str) -> None:
    check(lambda xp, a: [a.sum(0), a.sum(1), a.max(), a.argmin(1), a.std()], sample((37, 70), real), ulps=16, scale=8)
    check(lambda xp, a: [a.sum(), a.reshape(-1, 3).min(0)], sample(40_002, real), ulps=16, scale=200)
    rows = sample((37, 70), real)
    check(lambda xp, a: (e := xp.exp(a - a.max(1, keepdims=True))) / e.sum(1, keepdims=True), rows, ulps=16)


def products(real: str) -> None:
    for dtype in (real, np.result_type(real, 1j)):
        a, b = sample((19, 21), dtype), sample((2, 21, 13), dtype, 1)
        check(lambda xp, a, b: [a @ b, b[0].T @ a.T * 2 - 1, a @ b[0, :, 0]], a, b, ulps=16, scale=8)
    check(lambda xp, a: a[:3] @ a[3:].T, sample((5, 2050), real), ulps=16, scale=100)
    check(lambda xp, a: a @ a[0, :, :10], sample((150, 11, 11), real), ulps=16, scale=8)


def solves(real: str) -> None:
    for dtype, n in ((real, 37), (real, 130), (np.result_type(real, 1j), 9)):
        a, b = sample((n, n), dtype), sample((n, 3), dtype, 1)
        check_solve(a, b)
    check(
        lambda xp, a: xp.linalg.solve(a, a[0]), sample((70, 4, 4), real) + 9 * np.eye(4, dtype=real), ulps=64, scale=1
    )
    singular = np.arange(1, 17, dtype=real).reshape(4, 4) * 7
    for stack in (singular, np.tile(singular, (70, 1, 1))):
        compare(ca.linalg.det(stack), np.zeros(stack.shape[:-2], real))


def factors(real: str) -> None:
    a = sample((41, 35), real)
    check(lambda xp, a: xp.linalg.cholesky(a), a.T @ a + np.eye(35, dtype=real), ulps=64, scale=8)
    check_product(a, *ca.linalg.qr(a), ulps=16)


def spectra(real: str) -> None:
    for n in (6, 11, 19):
        _check_spectrum(sample((n, n), real))
    check(lambda xp, a: xp.linalg.svdvals(a), sample((7, 5), real), ulps=64, scale=1)
    a = sample((19, 19), real)
    u, values, vh = ca.linalg.svd(a)
    check_product(a, ca.asnumpy(u) * ca.asnumpy(values), vh, ulps=2 * len(a))


def _check_spectrum(square: Any) -> None:
    a, n = square + square.T, len(square)
    values, vectors = map(ca.asnumpy, ca.linalg.eigh(a))
    compare(a @ vectors, vectors * values, ulps=10, scale=n)
    check(lambda xp, a: xp.linalg.eigvalsh(a), a, ulps=64, scale=n)


def sorts(real: str) -> None:
    short, long = sample((5, 37), real), sample(2100, real)
    check(lambda xp, a, b: [xp.sort(a), xp.argsort(b), xp.searchsorted(xp.sort(a[0]), a[1])], short, long)
    check(lambda xp, a: xp.partition(a, 900)[900], long)
    check(lambda xp, a: xp.argsort(a, kind="stable"), sample(4100, real).round(2))
    with ca.config(memory_limit="96KiB", max_buffer="8KiB"):
        check(lambda xp, a: xp.sort(a), long)


def order_statistics(real: str) -> None:
    check(lambda xp, a: xp.quantile(a, [0.1, 0.5], method="lower"), sample(4100, real))


def bincounts(real: str) -> None:
    check(lambda xp, a: xp.histogram(a, 12)[0], sample(2100, real))
    numbers = np.arange(2100) ** 2 % 5000
    check(lambda xp, n: xp.bincount(n), numbers)
    check(lambda xp, a: xp.histogram(a, 12, weights=a * a)[0], sample(2100, real), ulps=64, scale=2100)
    if real == "float64":  # which `bincount` gives whatever the weights are
        check(
            lambda xp, n, w: [xp.bincount(n, w), xp.bincount(n % 700, w)],
            numbers,
            sample(2100, real),
            ulps=64,
            scale=10,
        )


def selections(real: str) -> None:
    def body(xp: Any, a: Any, rows: Any) -> Any:
        b, c = a.copy(), a.copy()
        b[rows, 3] = 1
        c[1:, 1:-1] = a[:-1, 2:]
        return a[rows], b, c, a[a > 0], xp.bincount(rows), xp.roll(a, 2, 1), (a[rows] * 2).max(0)

    check(body, sample((23, 50), real), np.array([4, 0, 22, 4, 9]))


def scans(real: str) -> None:
    check(lambda xp, a: [a.cumsum(0), a.cumsum(1), a.cumsum()], sample((70, 71), real), ulps=64, scale=70)
    check(lambda xp, a: [a.cumprod(), a.prod()], 1 + sample(30_000, real) / 1000, ulps=1024)


def segments(real: str) -> None:
    counts, starts = np.arange(300) % 7 * (np.arange(300) % 3), np.array([0, 3, 3, 40, 2, 2099])
    check(lambda xp, a, n: xp.repeat(a, n), sample(300, real), counts)
    check(lambda xp, a: xp.add.reduceat(a, starts), sample(2100, real), ulps=16, scale=50)
    check(lambda xp, a: [xp.packbits(a, 1), xp.unpackbits(xp.packbits(a))], sample((3, 45), real) > 0)


def transforms(real: str) -> None:
    for n in (64, 60, 17):
        check(lambda xp, a: xp.fft.fft(a), sample((3, n), real), ulps=16, scale=n)


def draws(real: str) -> None:
    def drawn() -> list[Any]:
        rng = ca.random.default_rng(0)
        values = [rng.standard_normal(50, real), rng.standard_gamma(2.5, 50, real), rng.integers(7, size=50)]
        return values + ([rng.poisson(30, 50), rng.binomial(90, 0.4, 50)] if real == "float64" else [])

    with ca.config(device="numpy"):
        expected = [ca.asnumpy(each) for each in drawn()]
    compare(drawn(), expected, ulps=64, scale=1)


def other_types(real: str) -> None:
    """The helpers for halves, integers and special functions."""
    integers = (np.arange(50) * 1311 - 32_000).astype("int16")
    check(lambda xp, h, i: [h * h + h, i // 7 + i % 5 + xp.gcd(i, 12)], sample(50, "float16"), integers)
    check(lambda xp, a: [xp.sin(a), xp.i0(a)], sample(50, real), ulps=16, scale=1)
    compare(ca.special.expit(sample(50, real)), 1 / (1 + np.exp(-sample(50, real))), ulps=16)


def loops(real: str) -> None:
    """Many small steps, which share launches."""

    def body(xp: Any, a: Any, x: Any) -> Any:
        for i in range(2, len(x)):
            x[i] = (x[i] - a[i, :i] @ x[:i]) / 40
        return x

    check(body, sample((60, 60), real), sample(60, real, 1), ulps=16, scale=1)


def _relaxed(grid: Any, labels: Any) -> Any:
    counts, change = np.zeros(200, np.int64), grid.dtype.type(0)
    for _ in range(3):
        old = grid.copy()
        grid[1:-1, 1:-1] = (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]) / grid.dtype.type(4)
        change += np.abs(grid - old).max()
    for label in labels:
        counts[label] += 1
    return grid, counts, np.full(1, change)


def compiled_loops(real: str) -> None:
    """A serial loop over parallel steps, a reduction and a histogram, in one kernel."""
    grid, labels = sample((14, 15), real), np.arange(300) ** 2 % 200
    compiled = ca.njit(_relaxed)
    compare(compiled(ca.asarray(grid), ca.asarray(labels)), _relaxed(grid, labels), ulps=16, scale=1)


def sparse_products(real: str) -> None:
    """Rows that are empty, short and long enough to be summed in pieces, times a vector and a matrix."""
    indptr = np.cumsum([0, *[3] * 400, 0, 40, 1300, 9000, 1])
    indices = np.random.default_rng(0).integers(0, 50, indptr[-1])
    theirs = scipy.sparse.csr_array((sample(indptr[-1], real), indices, indptr), (405, 50))
    ours, x, b = sparse.csr_array(theirs), sample((50, 3), real, 1), sample(405, real, 2)
    compare([b - ours @ x[:, 0], ours @ x], [b - theirs @ x[:, 0], theirs @ x], ulps=64, scale=100)


def bands(real: str) -> None:
    """A stack of short systems, and one that is long enough to be cut into chunks twice on a GPU."""
    for lower, upper, shape in ((2, 1, (70, 4, 9)), (1, 1, (1, 3, 7300))):
        ab, b = sample(shape, real), sample((shape[-1], 1), real, 1)
        ab[:, upper] += 5
        expected = np.stack([scipy.linalg.solve_banded((lower, upper), each, b) for each in ab])
        compare(linalg.solve_banded((lower, upper), ab, b), expected, ulps=64, scale=abs(expected).max())


def general_spectra(real: str) -> None:
    """The host's QR iteration lies between these two steps of `eig`, so they are tried apart."""
    a = sample((35, 35), real)
    h, q = linalg.hessenberg(a, calc_q=True)
    check_product(a, q, h, q.T, ulps=2 * len(a))
    t = np.triu(sample((67, 67), real)) + np.diag(np.arange(67, dtype=real))
    x = ca.asnumpy(vectors_of_triangle(ca.asarray(t), ca.asarray(t.diagonal()), is_left=False))
    compare(t @ x, x * t.diagonal(), ulps=16, scale=len(t) * abs(x).max())


def large_arrays(real: str) -> None:
    """These sizes get other kernels than small ones do."""
    a = sample((700, 700), real)
    check(lambda xp, a: [a.T + a, a.sum(0), a.sum(), a.cumsum()], a, ulps=256, scale=700)
    check(lambda xp, a: a[a > 0], sample(1 << 19, real))
    check(lambda xp, a: xp.argsort(a, kind="stable"), sample(1 << 22, real))
    check(lambda xp, a: xp.fft.fft(a), sample(1 << 16, real), ulps=16, scale=256)


def large_matrices(real: str) -> None:
    a, b = sample((1500, 1500), real), sample((1500, 1500), real, 1)
    check(lambda xp, a, b: a @ b, a, b, ulps=64, scale=40)
    check_solve(a, b)
    part = a[:, :300]
    gram = part.T @ part
    lower = ca.linalg.cholesky(gram)
    check_product(gram, lower, lower.T, ulps=64)
    check_product(part, *ca.linalg.qr(part), ulps=64)
    _check_spectrum(a[:300, :300])


SMALL_JOBS = [
    maps,
    many_operands,
    reductions,
    products,
    solves,
    factors,
    spectra,
    general_spectra,
    bands,
    sparse_products,
    sorts,
    order_statistics,
    bincounts,
    selections,
    scans,
    segments,
    transforms,
    draws,
    other_types,
    loops,
    compiled_loops,
]
JOBS = [*SMALL_JOBS, large_arrays, large_matrices]
