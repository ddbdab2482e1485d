"""Time routines that are no plain formulas, such as sorts and `reduceat`, beside NumPy or CuPy.

    python benchmarks/routines.py                          # all, on 2**23 elements, beside NumPy
    python benchmarks/routines.py sort partition           # only these families
    python benchmarks/routines.py add.at --peer cupy

Inputs are on the device when the clock starts, and it stops when the result is computed there. A time is the best of
a few runs after the first. A ratio above 1 means that clarray is faster. The second ratio compares the processor time
of all threads, which other programs disturb less. Exit status 1 means a wrong result.
"""

import argparse
import importlib
import operator
import sys
import time
from functools import partial

import numpy as np

import clarray as ca


def numbers(rng, n, dtype="float64"):
    if np.dtype(dtype).kind == "c":
        return numbers(rng, 2 * n, np.finfo(dtype).dtype).view(dtype)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(n, dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, n, dtype)


def call(name, *arguments, **options):
    return lambda xp, *arrays: operator.attrgetter(name)(xp)(*arrays, *arguments, **options)


# Each family yields cases: a name, the work, and its inputs.


def repeat(rng, n):
    for most, dtype in ((2, "float64"), (5, "int32"), (200, "float64")):
        count = 2 * n // most
        yield f"{dtype}, up to {most}", call("repeat"), numbers(rng, count, dtype), rng.integers(0, most + 1, count)
    yield "rows of 8", call("repeat", axis=0), numbers(rng, n).reshape(-1, 8), rng.integers(0, 3, n // 8)


def reduceat(rng, n):
    def starts(extent, mean_length):
        return np.sort(rng.integers(0, extent, extent // mean_length))

    x = numbers(rng, n)
    for length in (4, 64, 1000):
        yield f"add, by {length}", call("add.reduceat"), x, starts(n, length)
    yield "add, 8 of float32", call("add.reduceat"), x.astype("float32"), starts(n, n // 8)
    yield "add, int64 by 1000", call("add.reduceat"), x.view("int64"), starts(n, 1000)
    yield "maximum, by 1000", call("maximum.reduceat"), x, starts(n, 1000)
    yield "add, rows of 32", call("add.reduceat"), x.reshape(-1, 32), starts(n // 32, 16)


def isin(rng, n):
    for members, top in ((5, 100), (1000, 10**4), (n // 8, n)):
        yield f"{members} below {top}", call("isin"), rng.integers(0, top, n), rng.integers(0, top, members)
    for members in (10, 30):
        yield f"{members} floats", call("isin"), rng.integers(0, 50, n) / 4, np.arange(float(members))
    scattered = numbers(rng, n // 16, "int64")
    yield "far apart, a 16th the size", call("isin"), scattered, scattered[::8]


def packbits(rng, n):
    truths = rng.integers(0, 2, n, bool)
    yield "bool", call("packbits"), truths
    yield "uint8, little", call("packbits", bitorder="little"), truths[3:].view("uint8")
    yield "rows of 1001", call("packbits", axis=1), truths[: n // 1001 * 1001].reshape(-1, 1001)
    yield "unpack", call("unpackbits"), np.packbits(truths)


def unsorted(rng, n):
    for dtype in ("float64", "float32", "int64", "int32"):
        yield dtype, numbers(rng, n, dtype)
    yield "16 distinct", rng.integers(0, 16, n)
    yield "sorted", np.arange(n) / 3
    yield "rows of 1024", numbers(rng, n).reshape(-1, 1024)
    yield "rows of 8192", numbers(rng, n, "float32").reshape(-1, 8192)


def sort(rng, n):
    for name, x in unsorted(rng, n):
        yield name, call("sort"), x
    yield "argsort, a 4th the size", call("argsort"), numbers(rng, n // 4)
    yield "unique", call("unique", return_counts=True), rng.integers(0, 1000, n)


def partition(rng, n):
    for name, x in unsorted(rng, n):
        yield name, lambda xp, a: xp.partition(a, a.shape[-1] // 3)[..., a.shape[-1] // 3], x


def complex_functions(rng, n):
    z = numbers(rng, n, "complex128")
    yield "exp", call("exp"), z
    yield "exp, complex64", call("exp"), z.astype("complex64")
    for name in ("sin", "tanh", "log", "sqrt"):
        yield f"{name}, an 8th the size", call(name), z[: n // 8]


def prod(rng, n):
    x = np.exp(numbers(rng, n) / 256)
    for dtype in ("float64", "float32", "complex128"):
        yield dtype, call("prod"), x.astype(dtype)
    for axis in (0, 1):
        yield f"axis {axis}", call("prod", axis), x.reshape(-1, 1024)


def add_at(rng, n):
    def work(xp, places, terms, totals, is_new):
        totals = xp.zeros_like(totals)
        xp.add.at(totals, places + 0 if is_new else places, terms)
        return totals

    places, terms, totals = rng.integers(0, n // 8, n), numbers(rng, n), np.zeros(n // 8)
    again = partial(work, is_new=False)
    yield "new indices", partial(work, is_new=True), places, terms, totals
    yield "the same indices", again, places, terms, totals
    yield "the same, terms of all sizes", again, places, np.exp(20 * terms), totals
    yield "the same, rows of 4", again, places[: n // 4] // 4, terms.reshape(-1, 4), totals.reshape(-1, 4)


FAMILIES = {
    "repeat": repeat,
    "reduceat": reduceat,
    "isin": isin,
    "packbits": packbits,
    "sort": sort,
    "partition": partition,
    "complex": complex_functions,
    "prod": prod,
    "add.at": add_at,
}


def finish(xp, results):
    if xp is ca:
        ca.evaluate(*results)
        ca.synchronize()
    elif xp is not np:
        xp.cuda.Device().synchronize()


def measure(xp, work, inputs, repeats):
    """The results on the host, and the least seconds by the clock and of processor time."""
    arrays, times = [xp.asarray(each) for each in inputs], []
    while len(times) <= repeats or (len(times) < 20 and sum(wall for wall, _ in times[1:]) < 0.02):
        results = None
        wall, processor = time.perf_counter(), time.process_time()
        results = work(xp, *arrays)
        results = results if isinstance(results, tuple) else (results,)
        finish(xp, results)
        times.append((time.perf_counter() - wall, max(time.process_time() - processor, 1e-6)))
    return [getattr(xp, "asnumpy", np.asarray)(each) for each in results], *np.min(times, axis=0)


def agrees(ours, theirs):
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if np.array_equal(ours, theirs):
        return True
    return ours.dtype.kind in "fc" and abs(ours - theirs).max() <= np.finfo(ours.dtype).eps ** 0.4 * abs(theirs).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--peer", default="numpy", choices=["numpy", "cupy"])
    parser.add_argument("--log-size", type=int, default=23)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.families).difference(FAMILIES):
        parser.error(f"no such family: {', '.join(unknown)}")
    peer, wrong = importlib.import_module(options.peer), 0
    for family in options.families or FAMILIES:
        for name, work, *inputs in FAMILIES[family](np.random.default_rng(0), 2**options.log_size):
            results, seconds, processor = measure(ca, work, inputs, options.repeats)
            expected, peer_seconds, peer_processor = measure(peer, work, inputs, options.repeats - 1)
            is_right = all(map(agrees, results, expected))
            wrong += not is_right
            print(
                f"{family:10}{name:30}{seconds * 1e3:9.3f} ms {peer_seconds / seconds:6.2f}x {options.peer}"
                f" | {processor * 1e3:7.2f} ms of processor time {peer_processor / processor:6.2f}x"
                + " WRONG"
                * (not is_right),
                flush=True,
            )
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
