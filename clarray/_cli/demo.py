"""Solve a regression from a fused Gram matrix, beside NumPy."""

import argparse
import time
from typing import Any

import numpy as np

import clarray
from clarray.backends.runtime import selection

_SAMPLES, _FEATURES, _PENALTY = 20_000, 256, 1e-3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no options of its own."""


def _normal_equations(xp: Any, x: Any, y: Any) -> tuple[Any, Any]:
    features = xp.tanh(0.5 * x) + 0.1 * x * x
    gram = features.T @ features + _PENALTY * len(x) * xp.eye(x.shape[1], dtype=x.dtype)
    return gram, features.T @ y


def _timed_fit(xp: Any, x: Any, y: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    weights = np.asarray(xp.linalg.solve(*_normal_equations(xp, x, y)))
    return weights, time.perf_counter() - start


def run(_: argparse.Namespace) -> int:
    backend = selection.current_backend()
    dtype: Any = np.dtype(np.float64 if backend.has_double else np.float32)
    print(f"Device: {backend.name}")
    print(f"Ridge regression on {_SAMPLES:,} samples of {_FEATURES} features, in {dtype}\n")
    rng = np.random.default_rng(0)
    x = rng.standard_normal((_SAMPLES, _FEATURES), dtype)
    y = np.tanh(0.5 * x) @ rng.standard_normal(_FEATURES, dtype) + rng.standard_normal(_SAMPLES, dtype)
    on_device = clarray.asarray(x), clarray.asarray(y)
    print(clarray.explain(*_normal_equations(clarray, *on_device)), flush=True)

    weights, first = _timed_fit(clarray, *on_device)
    ours = min(_timed_fit(clarray, *on_device)[1] for _ in range(3))
    numpy = min(_timed_fit(np, x, y)[1] for _ in range(3))
    gram, right = _normal_equations(np, x, y)
    residual = np.linalg.norm(gram @ weights - right) / np.linalg.norm(right)
    print(f"\nRelative residual: {residual:.1e}")
    print(f"Time: clarray {ours * 1e3:.1f} ms, NumPy {numpy * 1e3:.1f} ms ({numpy / ours:.2f}x)")
    print(f"The first run took {first:.1f} s; kernels are compiled once and kept on disk.")
    return 0 if residual < _FEATURES * np.finfo(dtype).eps else 1
