"""Time work on data that is larger than the device's budget, beside the same work in memory.

    python benchmarks/beyond_memory.py --size 32768 matmul solve transfer
    python benchmarks/beyond_memory.py overflow

`matmul` and `solve` get a quarter of their data as `memory_limit`, so their times include transfers.
`overflow` runs a job larger than the device's real memory under default settings.
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import clarray as ca


def random_matrix(n, seed):
    matrix = np.empty((n, n))
    parts = np.array_split(matrix, 64)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda rng, part: rng.standard_normal(out=part), np.random.default_rng(seed).spawn(64), parts))
    return matrix


def timed(work, repeats):
    """The last result, and the median time of the runs after the first."""
    times = []
    for _ in range(repeats + 1):
        result = None
        start = time.perf_counter()
        result = work()
        ca.evaluate(result)
        ca.synchronize()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times[1:])


def compare(name, work, inputs, data_bytes, flops, error, repeats):
    seconds = {}
    for label, limit in (("in memory", None), ("quarter", data_bytes // 4)):
        with ca.config(memory_limit=limit, rewrites=False):
            arrays = [ca.asarray(each) for each in inputs]
            with ca.profile() as profile:  # it slows launches, so it has a run of its own
                ca.evaluate(work(*arrays))
            result, seconds[label] = timed(lambda arrays=arrays: work(*arrays), repeats)
            print(
                f"{name} {label}: {seconds[label]:.2f} s, {flops / seconds[label] / 1e12:.2f} TFLOP/s, "
                f"error {error(result):.1e}, {profile.bytes_to_device / 2**30:.1f} GiB in, "
                f"{profile.bytes_to_host / 2**30:.1f} GiB out, kernels {sum(profile.kernel_seconds.values()):.2f} s"
            )
            del arrays, result
    print(f"{name}: {seconds['in memory'] / seconds['quarter']:.0%} of the in-memory rate")


def matmul(n, repeats):
    a, b, probe = random_matrix(n, 0), random_matrix(n, 1), np.random.default_rng(2).standard_normal(n)
    exact = a @ (b @ probe)

    def error(c):
        return np.linalg.norm(ca.asnumpy(c @ probe) - exact) / np.linalg.norm(exact)

    compare("matmul", ca.matmul, (a, b), 3 * a.nbytes, 2 * n**3, error, repeats)


def solve(n, repeats):
    a, b = random_matrix(n, 0), np.random.default_rng(1).standard_normal(n)

    def residual(x):
        x = ca.asnumpy(x)
        return np.linalg.norm(a @ x - b) / (np.linalg.norm(a) * np.linalg.norm(x))

    compare("solve", ca.linalg.solve, (a, b), a.nbytes, 2 * n**3 / 3, residual, repeats)


def transfer(n, repeats):
    host = random_matrix(n // 2, 0)
    array, up = timed(lambda: ca.asarray(host), repeats)
    back, down = timed(lambda: ca.asnumpy(array), repeats)
    assert np.array_equal(back, host)
    print(f"transfer: {host.nbytes / up / 1e9:.1f} GB/s up, {host.nbytes / down / 1e9:.1f} GB/s down")


def overflow(_n, _repeats):
    memory, period = ca.devices()[0].memory, 1009
    count = memory * 21 // 20 // 8 // period * period
    start = time.perf_counter()
    with ca.profile() as profile:
        x = ca.arange(count) % period
        ca.evaluate(x)
        total, last = int(x.sum()), int(x[-1])
    assert (total, last) == (count * (period - 1) // 2, period - 1)
    print(
        f"overflow: {x.nbytes / 2**30:.0f} GiB stored and summed right on a device of {memory / 2**30:.0f} GiB in "
        f"{time.perf_counter() - start:.1f} s, peak {profile.peak_device_bytes / 2**30:.0f} GiB"
    )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (matmul, solve, transfer, overflow)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--size", type=int, default=4096)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.jobs:
        jobs[name](arguments.size, arguments.repeats)
