"""Time `clarray.scipy.linalg` beside SciPy on the host, and check the results.

    python benchmarks/scipy_linalg.py [--small] [stack] [long] [eig]

clarray's inputs are on the device already, and its results stay there. SciPy's `eig` is run once.
"""

import argparse
import statistics
import time

import numpy as np
import scipy.linalg

import clarray as ca
from clarray.scipy import linalg


def timed(work, repeats):
    """The last result, and the median time."""
    times = []
    for _ in range(repeats):
        ca.synchronize()
        start = time.perf_counter()
        result = work()
        ca.evaluate(*(each for each in (result if isinstance(result, tuple) else [result]) if type(each) is ca.Array))
        ca.synchronize()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def report(name, ours, theirs, error, limit):
    assert error < limit, f"{name}: the error is {error:.3g} roundings"
    print(f"{name:44} {ours * 1e3:10.2f} ms  SciPy {theirs * 1e3:10.2f} ms  {theirs / ours:7.2f}x  error {error:.2f}")


def backward_error(ab, x, b):
    """Of tridiagonal systems with one right-hand side each, in roundings."""
    residual = ab[..., 1, :] * x - b
    residual[..., :-1] += ab[..., 0, 1:] * x[..., 1:]
    residual[..., 1:] += ab[..., 2, :-1] * x[..., :-1]
    return (abs(residual).max(-1) / abs(x).max(-1)).max() / abs(ab).max() / np.finfo(float).eps


def solved_on_the_device(ab, b):
    inputs = ca.asarray(ab), ca.asarray(b[..., None])
    timed(lambda: linalg.solve_banded((1, 1), *inputs), 2)
    x, seconds = timed(lambda: linalg.solve_banded((1, 1), *inputs), 7)
    return seconds, backward_error(ab, ca.asnumpy(x)[..., 0], b)


def stack(is_small, rng):
    count, n = 1024 if is_small else 65_536, 64
    ab, b = rng.standard_normal((count, 3, n)), rng.standard_normal((count, n))
    ab[:, 0, 0] = ab[:, 2, -1] = 0
    ours, error = solved_on_the_device(ab, b)
    _, theirs = timed(lambda: [scipy.linalg.solve_banded((1, 1), *pair) for pair in zip(ab, b, strict=True)], 1)
    report(f"{count:,} tridiagonal systems of order {n}", ours, theirs, error, 4)
    joined = np.concatenate(ab, axis=1)
    _, theirs = timed(lambda: scipy.linalg.solve_banded((1, 1), joined, b.ravel()), 3)
    report("  the same, given to SciPy as one system", ours, theirs, error, 4)


def long(is_small, rng):
    n = 100_000 if is_small else 10_000_000
    b = rng.standard_normal(n)
    for name, ab in (("random", rng.standard_normal((3, n))), ("Poisson", np.outer([-1, 2, -1], np.ones(n)))):
        ours, error = solved_on_the_device(ab, b)
        _, theirs = timed(lambda ab=ab: scipy.linalg.solve_banded((1, 1), ab, b), 1)
        report(f"one {name} system of {n:,} rows", ours, theirs, error, 100)


def eig(is_small, rng):
    n = 256 if is_small else 4096
    a = rng.standard_normal((n, n))
    matrix = ca.asarray(a)
    with ca.config(fallback="allow"):
        # Some kernels are chosen by size. A triangle with one conjugate pair compiles them, and needs no iterations.
        easy = np.triu(a)
        easy[[0, 1, 1, 0], [0, 0, 1, 1]] = 0, 1, 0, -1
        for each in (easy, a[:200, :200]):
            timed(lambda each=each: linalg.eig(each), 1)
        with ca.profile() as profile:
            (w, v), ours = timed(lambda: linalg.eig(matrix), 1)
    (expected, _), theirs = timed(lambda: scipy.linalg.eig(a), 1)
    assert max(float(abs(w[:, None] - expected).min(axis).max()) for axis in (0, 1)) < 1e-8
    assert float(abs(ca.linalg.norm(v, axis=0) - 1).max()) < 1e-12
    error = float(ca.linalg.norm(matrix @ v - v * w, axis=0).max()) / np.linalg.norm(a) / np.finfo(float).eps
    report(f"eig of order {n}", ours, theirs, error, 100)
    print(f"  kernels took {sum(profile.kernel_seconds.values()):.2f} s, and compiling {profile.compile_seconds:.2f} s")


def main():
    jobs = {job.__name__: job for job in (stack, long, eig)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(jobs), help=", ".join(jobs))
    parser.add_argument("--small", action="store_true", help="sizes for a quick trial")
    arguments = parser.parse_args()
    print(ca.asarray(0).device)
    for name in arguments.names:
        jobs[name](arguments.small, np.random.default_rng(0))


if __name__ == "__main__":
    main()
