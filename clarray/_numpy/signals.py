"""Convolution, phases, and two functions from filter design."""

import math
from functools import cache
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike
from clarray._numpy import ufuncs
from clarray._numpy.calculus import diff
from clarray._numpy.constants import result_type
from clarray._numpy.conversions import operand
from clarray._numpy.creation import arange, array, asarray
from clarray._numpy.elementwise import where
from clarray._numpy.joining import along, concatenate
from clarray._numpy.padding import pad
from clarray._numpy.scans import cumsum
from clarray.lib.stride_tricks import sliding_window_view
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, DType
from clarray.ops.ir.elementwise import TRANSCENDENTAL, Map

__all__ = ["angle", "convolve", "correlate", "i0", "sinc", "unwrap"]

_MODES: dict[Any, str] = {0: "valid", 1: "same", 2: "full"}
_LONG_SIGNAL = 1 << 15


def _sliding_products(signal: Array, taps: Array, mode: Any, leans_left: bool) -> Array:
    """`leans_left` settles which end of a "same" result gets the odd element."""
    spare = len(taps) - 1
    before = (spare + leans_left) // 2
    widths = {"valid": (0, 0), "same": (before, spare - before), "full": (spare, spare)}.get(_MODES.get(mode, mode))
    if widths is None:
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    if not any(widths) or len(signal) < max(_LONG_SIGNAL, 4 * spare):
        return _padded_products(signal, taps, widths)
    # Only the ends need padding, and the test for it.
    ends = (signal[:spare], (widths[0], 0)), (signal, (0, 0)), (signal[-spare:], (0, widths[1]))
    return concatenate([_padded_products(part, taps, own) for part, own in ends if len(part) + sum(own) > spare])


def _padded_products(signal: Array, taps: Array, widths: tuple[int, int]) -> Array:
    dtype = np.result_type(signal.dtype, taps.dtype)
    work = FLOAT32 if dtype == FLOAT16 else dtype
    terms = sliding_window_view(pad(signal, widths), len(taps)).astype(work) * taps.astype(work)
    if any(widths) and dtype.kind in "fc":  # padding times an infinite tap must not count
        places = sliding_window_view(arange(len(signal) + sum(widths)), len(taps))
        terms = where((places >= widths[0]) & (places < widths[0] + len(signal)), terms, 0)
    return asarray(terms.sum(1, work), dtype)


def _vectors(a: Array, v: Array) -> tuple[Array, Array]:
    for name, each in (("a", a), ("v", v)):
        if each.ndim != 1:
            raise ValueError(f"{name} must have one dimension, but has {each.ndim}")
        if not each.size:
            raise ValueError(f"{name} cannot be empty")
    return a, v


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """The sums of products of `a` with a reversed `v` that slides along it.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    longer, shorter = sorted(_vectors(*(array(each, copy=None, ndmin=1) for each in (a, v))), key=len, reverse=True)
    return _sliding_products(longer, shorter[::-1], mode, leans_left=True)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """The sums of products of `a` with a conjugated `v` that slides along it.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    a, v = _vectors(asarray(a), asarray(v))
    v = v.conj()
    if len(a) >= len(v):
        return _sliding_products(a, v, mode, leans_left=True)
    return _sliding_products(v[::-1], a[::-1], mode, leans_left=False)


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The phase of each complex number, in radians or, with `deg`, in degrees."""
    z = asarray(z)
    radians = ufuncs.arctan2(z.imag, z.real) if z.dtype.kind == "c" else ufuncs.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


def unwrap(p: ArrayLike, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    """The signal with whole periods added, so that no step between neighbours exceeds `discont`."""
    p, period = asarray(p), operand(period)
    dtype = result_type(p, period)
    steps = diff(asarray(p, dtype), axis=axis)  # those of unsigned or narrow integers would wrap
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    # A step of exactly half a period keeps its sign. An odd whole period has no such step.
    is_tie = (wrapped == -half) & (steps > 0) & (2 * half == period)
    correction = where(is_tie, half, wrapped) - steps
    correction = where(abs(steps) < (period / 2 if discont is None else discont), 0, correction)
    rest = along(p, axis, 1) + cumsum(correction, axis)
    return concatenate((along(p, axis, 0, 1), rest), axis, dtype=dtype, casting="unsafe")


def sinc(x: ArrayLike) -> Array:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    angle = math.pi * asarray(x)
    angle = where(angle == 0, np.finfo(angle.dtype).eps, angle)
    return ufuncs.sin(angle) / angle


@cache
def _bessel(dtype: DType) -> Map:
    return Map("i0", np.i0, (dtype,), dtype, "i0_{t}({0})", 4 * TRANSCENDENTAL, library="bessel")


def i0(x: ArrayLike) -> Array:
    """The modified Bessel function I₀ of each real element."""
    if (x := asarray(x)).dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    return Array(graph.apply(_bessel(x.dtype if x.dtype.kind == "f" else dtypes.checked(FLOAT64)), x._read()))
