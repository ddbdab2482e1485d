"""Measuring the cost model's rates. Each is measured when it first matters, and kept on disk for a week or less."""

import contextvars
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np

from clarray._core import control
from clarray._core.support.namespace import unguarded
from clarray.accel.costs import Rates, Work
from clarray.backends.base import Backend
from clarray.backends.opencl.compiler import binaries
from clarray.backends.support import options

_WEEK = 7 * 24 * 3600  # a figure from a busy machine must not last
_LONG_ENOUGH = 0.01  # seconds
_LEAST_SHARE = 0.02  # of the host's time, below which a unit does not matter
_UNITS = ("up", "down", "fused", "reduced", "vectors", "moves", "sorted", "functions", "single", "double", "plain")

Probe = tuple[Callable[[], Any], float]  # a call, and its work
_Block = Callable[[], AbstractContextManager[None]]


def _probe(unit: str, xp: Any, order: int, real: str) -> Probe:
    """The same call for NumPy and for clarray, on about `order` squared elements."""
    dtype = {"single": "f4", "plain": "i4"}.get(unit, real)
    order //= {"single": 2, "double": 2, "plain": 8, "functions": 2, "moves": 2, "sorted": 4}.get(unit, 1)
    values = (np.arange(order * order).reshape(order, order) % 7).astype(dtype)
    a, row = xp.asarray(values), xp.asarray(values[0])
    if unit == "moves":
        flat, places = a.ravel(), xp.asarray(np.arange(a.size) * 17 % a.size)
        return lambda: flat[places], a.size
    if unit == "sorted":
        unsorted = xp.asarray(np.random.default_rng(0).random(a.size).astype(dtype))
        return lambda: xp.sort(unsorted), a.size
    probes: dict[str, Probe] = {
        "up": (lambda: xp.asarray(values), a.nbytes),
        "down": (lambda: control.asnumpy(a).copy(), a.nbytes),
        "fused": (lambda: (a * a + a) * 2 - a, 11 * a.nbytes),
        "reduced": (a.sum, a.nbytes),
        "vectors": (lambda: a @ row, a.nbytes),
        "functions": (lambda: xp.sin(a), a.size),
    }
    return probes.get(unit, (lambda: a @ a, 2.0 * order**3))


def _seconds_for_each(call: Callable[[], Any], amount: float) -> float:
    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            control.evaluate(call())
        control.synchronize()
        return time.perf_counter() - start

    timed(1)  # this compiles
    count = 1
    while (seconds := timed(count)) < _LONG_ENOUGH:
        count *= 4
    return min(seconds, timed(count)) / count / amount


def _measure(backend: Backend, unit: str) -> tuple[float, float]:
    real = "f8" if backend.has_double else "f4"
    on_host = 0.0 if unit in ("up", "down") else _seconds_for_each(*_probe(unit, np, 2048, real))
    return on_host, _seconds_for_each(*_probe(unit, unguarded, 4096 if backend.is_large_gpu else 2048, real))


def _stored_or_measured(backend: Backend, unit: str, around_measuring: _Block) -> tuple[float, float, float]:
    """When the figures were measured, and those of the host and the device."""
    key = binaries.key_of("rate", backend.name, backend.info.driver, unit)
    if stored := binaries.load(key):
        measured_at, on_host, on_device = map(float, stored.split())
        if time.time() - measured_at < _WEEK:
            return measured_at, on_host, on_device
    context: contextvars.Context = options.context_with(options.current())  # unseen by profiles
    with around_measuring():
        on_host, on_device = context.run(_measure, backend, unit)
    binaries.save(key, f"{(now := time.time())} {on_host} {on_device}".encode())
    return now, on_host, on_device


@lru_cache(maxsize=16)
def known_rates(backend: Backend) -> Rates:
    return Rates()


def rates_for(backend: Backend, work: Work, around_measuring: _Block = nullcontext) -> Rates:
    """The rates of the current backend, with measured figures for all that matters in this work."""
    rates = known_rates(backend)
    least = _LEAST_SHARE * rates.on_host(work)
    for unit in _UNITS:
        amount = work.get(unit, 0)
        matters = amount * (rates.host[unit] or rates.host["fused"]) > least
        if matters and unit not in rates.measured:
            measured_at, rates.host[unit], rates.device[unit] = _stored_or_measured(backend, unit, around_measuring)
            rates.measured[unit] = measured_at + _WEEK
    return rates
