"""Time work around reductions, such as a softmax, beside `jax.jit` and CuPy.

    python benchmarks/reductions.py jax cupy               # on 4096 x 4096 float32
    python benchmarks/reductions.py numpy --shape 100000 64 --dtype float64

A time is that of one call among many in a row, each computed in full, in the best of a few rounds. clarray is timed as
it is and under `clarray.jit`, and the ratios compare the latter: above 1, it is faster. `kernels` is the device's own
time for one call. Exit status 1 means a wrong result.
"""

import argparse
import importlib
import os
import sys
import time
from functools import partial

import numpy as np

import clarray as ca


def softmax(xp, x):
    e = xp.exp(x - x.max(1, keepdims=True))
    return (e / e.sum(1, keepdims=True),)


def layer_norm(xp, x):
    return ((x - x.mean(1, keepdims=True)) / xp.sqrt(x.var(1, keepdims=True) + 1e-5),)


def extremes(xp, x):
    return x.min(), x.max()


def spread(xp, x):
    return ((x - x.mean(1, keepdims=True)).std(1),)


def row_sums(xp, x):
    return (x.sum(1),)


def column_sums(xp, x):
    return (x.sum(0),)


def microseconds(call, wait, calls):
    wait(call())
    best = float("inf")
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(calls):
            results = call()
        wait(results)
        best = min(best, time.perf_counter() - start)
    return best / calls * 1e6


def time_clarray(function, x, calls):
    def call():
        results = function(x)
        ca.evaluate(*results)
        return results

    return microseconds(call, lambda _: ca.synchronize(), calls)


def time_peer(name, program, host, calls):
    library = importlib.import_module(name)
    if name == "jax":
        library.config.update("jax_enable_x64", host.dtype == np.float64)
        call = partial(library.jit(partial(program, library.numpy)), library.numpy.asarray(host))
        return microseconds(call, library.block_until_ready, calls)
    wait = library.cuda.Device().synchronize if name == "cupy" else lambda: None
    return microseconds(partial(program, library, library.asarray(host)), lambda _: wait(), calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", nargs="*", default=["numpy"], help="any of jax, cupy and numpy")
    parser.add_argument("--shape", nargs=2, type=int, default=[4096, 4096])
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--calls", type=int, default=20)
    args = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU's memory
    host = np.random.default_rng(0).standard_normal(args.shape, args.dtype)
    x, wrong = ca.asarray(host), 0
    for program in (softmax, layer_norm, extremes, spread, row_sums, column_sums):
        plain = time_clarray(partial(program, ca), x, args.calls)
        replayed = time_clarray(ca.jit(lambda x, program=program: program(ca, x)), x, args.calls)
        with ca.profile() as profile:
            ca.evaluate(*(results := program(ca, x)))
        busy = sum(profile.kernel_seconds.values()) * 1e6
        row = f"{program.__name__:12} {profile.launches} launches, kernels {busy:6.0f} µs"
        row += f" | clarray {plain:6.0f} | jit {replayed:6.0f}"
        for name in args.peers:
            theirs = time_peer(name, program, host, args.calls)
            row += f" | {name} {theirs:6.0f} ({theirs / replayed:.2f} x)"
        pairs = zip(results, program(np, host.astype(np.float64)), strict=True)
        is_right = all(np.linalg.norm(ca.asnumpy(a) - b) <= 1e-5 * np.linalg.norm(b) for a, b in pairs)
        wrong += not is_right
        print(row + " WRONG" * (not is_right), flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
