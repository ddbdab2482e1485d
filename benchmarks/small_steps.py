"""Time iterative code, where Python's cost for each operation matters, and a vectorized Mandelbrot set.

    python benchmarks/small_steps.py

The loop and the lone calls run beside CuPy and the Mandelbrot set beside Numba, where those are installed.
"""

import importlib.util
import statistics
import time
import timeit

import numpy as np

import clarray as ca


def median_seconds(work):
    result, times = work(), []
    for _ in range(5):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def recording():
    host = np.random.default_rng(0).random((2, 100))
    times = [
        min(timeit.repeat("a + b", globals={"a": a, "b": b}, number=10**5)) for a, b in (map(ca.asarray, host), host)
    ]
    print(f"recording a + b: {times[0] * 10:.2f} µs, {times[0] / times[1]:.1f}x the time of NumPy's a + b")


def lone_calls():
    """One small call and the wait for it."""
    import cupy

    host = np.random.default_rng(0).random((2, 32, 32))
    waits = {ca: "ca.evaluate(result); ca.synchronize()", cupy: "device.synchronize()"}
    for call in ("a + b", "a.sum()", "a @ b"):
        times = []
        for xp, wait in waits.items():
            a, b = map(xp.asarray, host)
            names = {"a": a, "b": b, "ca": ca, "device": cupy.cuda.Device()}
            times.append(min(timeit.repeat(f"result = {call}; {wait}", globals=names, number=1000)) * 1e3)
        print(f"a lone {call}: {times[0]:.0f} µs, {times[0] / times[1]:.2f}x the time of CuPy's")


def update(x, v, dt):
    return ((x * 0.5 + v) * 0.9 - dt * x + 1.0) * 0.25 + v * 0.01 - 0.3


def loop(xp, step, steps=2000):
    x, v = map(xp.asarray, np.random.default_rng(0).random((2, 1000)))
    to_host = getattr(xp, "asnumpy", np.asarray)
    for index in range(steps):
        x = step(x, v, index / steps)
        host = to_host(x)
    return host


def loops():
    peer = importlib.import_module("cupy") if importlib.util.find_spec("cupy") else np
    expected, theirs = median_seconds(lambda: loop(peer, update))
    for name, step in (("plain", update), ("jit", ca.jit(update))):
        result, ours = median_seconds(lambda step=step: loop(ca, step))
        np.testing.assert_allclose(result, expected, atol=1e-12)
        print(f"2,000 steps, {name}: {ours * 500:.0f} µs a step, {theirs / ours:.2f}x {peer.__name__}")


def escape(x, y):
    c, z = complex(x, y), 0j
    for count in range(200):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            return count
    return 200


def mandelbrot():
    import numba

    x, y = np.meshgrid(np.linspace(-2, 1, 1500), np.linspace(-1, 1, 1000))
    ours, on_device = ca.vectorize(escape), (ca.asarray(x), ca.asarray(y))
    result, seconds = median_seconds(lambda: ca.asnumpy(ours(*on_device)))
    parallel = numba.vectorize(["int64(float64, float64)"], target="parallel")(escape)
    expected, theirs = median_seconds(lambda: parallel(x, y))
    np.testing.assert_array_equal(result, expected)
    print(f"Mandelbrot: {seconds * 1e3:.0f} ms, {theirs / seconds:.2f}x Numba's parallel target")


if __name__ == "__main__":
    recording()
    loops()
    if importlib.util.find_spec("cupy"):
        lone_calls()
    if importlib.util.find_spec("numba"):
        mandelbrot()
