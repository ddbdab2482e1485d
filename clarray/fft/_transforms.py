"""The transforms. Those over several axes are one along each."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from numpy.lib.array_utils import normalize_axis_index

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.values.operands import ArrayLike, node_of
from clarray.backends.support import errors
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, checked
from clarray.ops.ir.node import Node
from clarray.ops.library.fft import Fft, complex_type, transform

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Integers: TypeAlias = Sequence[int] | None
# Which side of a transform is real, so that the other has only half of its terms.
Real: TypeAlias = Literal["input", "output"] | None


def _scale(norm: Norm, length: int, inverse: bool) -> float:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    if norm == "ortho":
        return 1 / math.sqrt(length)
    return 1 / length if (norm == "forward") != inverse else 1.0


_interned_fft = lru_cache(maxsize=256)(Fft)  # caches then find it by identity, without comparing its fields


def _along(node: Node, n: int | None, axis: int, norm: Norm, inverse: bool, real: Real = None) -> Node:
    axis = normalize_axis_index(axis, len(node.shape))
    if n is None:
        n = 2 * (node.shape[axis] - 1) if real == "output" else node.shape[axis]
    if (n := operator.index(n)) < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if real == "input" and node.dtype.kind == "c":
        raise TypeError(f"a real transform needs real input, not {node.dtype}: take `.real`, or use fft")
    kept = n // 2 + 1 if real == "input" else n
    op = _interned_fft(axis, n, kept, inverse, _scale(norm, n, inverse), real == "output")
    work = checked(FLOAT64) if node.dtype.kind in "biu" else FLOAT32 if node.dtype == FLOAT16 else node.dtype
    result = transform(op, graph.cast(node, complex_type(work) if op.hermitian else work))
    return graph.cast(result, FLOAT16) if op.hermitian and node.dtype == FLOAT16 else result


def _lengths_and_axes(node: Node, s: Integers, axes: Integers) -> list[tuple[int | None, int]]:
    if axes is None and s is not None:
        errors.warn("`axes` should not be `None` if `s` is not `None`: name the axes of `s`", DeprecationWarning)
    if axes is None:
        axes = range(-len(node.shape if s is None else s), 0)
    if s is None:
        return [(None, axis) for axis in axes]
    if len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    if None in list(s):
        errors.warn("`s` should not contain `None`: give the length, or -1 for the input's", DeprecationWarning)
    return [(node.shape[axis] if n == -1 else n, axis) for n, axis in zip(s, axes, strict=True)]


def _over(a: ArrayLike, s: Integers, axes: Integers, norm: Norm, inverse: bool, real: Real = None) -> Node:
    node = node_of(a)
    steps = _lengths_and_axes(node, s, axes)
    if real and not steps:
        raise IndexError("a real transform needs at least one axis")
    if s is None:  # an axis that is named twice has the input's length both times
        keeps_default = len(steps) - 1 if real == "output" else None
        steps = [(None if k == keeps_default else node.shape[x], x) for k, (_, x) in enumerate(steps)]
    order = range(len(steps))
    for k in order if real == "output" else reversed(order):
        node = _along(node, *steps[k], norm, inverse, real if k == order[-1] else None)
    return node


def fft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Array:
    """The discrete Fourier transform along one axis."""
    return deliver(_along(node_of(a), n, axis, norm, inverse=False), out, "fft")


def ifft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Array:
    """The inverse of `fft`."""
    return deliver(_along(node_of(a), n, axis, norm, inverse=True), out, "ifft")


def rfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Array:
    """The `n // 2 + 1` terms that determine the transform of real input."""
    return deliver(_along(node_of(a), n, axis, norm, inverse=False, real="input"), out, "rfft")


def irfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Array:
    """The inverse of `rfft`. `n` is the result's length, and is even by default."""
    return deliver(_along(node_of(a), n, axis, norm, inverse=True, real="output"), out, "irfft")


def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Array:
    """The real transform of a signal with Hermitian symmetry, from its first half."""
    return deliver(_along(node_of(a), n, axis, norm, inverse=False, real="output"), out, "hfft")


def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Array:
    """The inverse of `hfft`."""
    return deliver(_along(node_of(a), n, axis, norm, inverse=True, real="input"), out, "ihfft")


def fftn(a: ArrayLike, s: Integers = None, axes: Integers = None, norm: Norm = None, out: Any = None) -> Array:
    """The transform over several axes, by default all."""
    return deliver(_over(a, s, axes, norm, inverse=False), out, "fftn")


def ifftn(a: ArrayLike, s: Integers = None, axes: Integers = None, norm: Norm = None, out: Any = None) -> Array:
    """The inverse of `fftn`."""
    return deliver(_over(a, s, axes, norm, inverse=True), out, "ifftn")


def rfftn(a: ArrayLike, s: Integers = None, axes: Integers = None, norm: Norm = None, out: Any = None) -> Array:
    """`fftn` of real input, with half of the terms along the last of `axes`."""
    return deliver(_over(a, s, axes, norm, inverse=False, real="input"), out, "rfftn")


def irfftn(a: ArrayLike, s: Integers = None, axes: Integers = None, norm: Norm = None, out: Any = None) -> Array:
    """The inverse of `rfftn`."""
    return deliver(_over(a, s, axes, norm, inverse=True, real="output"), out, "irfftn")


def fft2(a: ArrayLike, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = None, out: Any = None) -> Array:
    """The transform over two axes, by default the last."""
    return deliver(_over(a, s, axes, norm, inverse=False), out, "fft2")


def ifft2(a: ArrayLike, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = None, out: Any = None) -> Array:
    """The inverse of `fft2`."""
    return deliver(_over(a, s, axes, norm, inverse=True), out, "ifft2")


def rfft2(a: ArrayLike, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = None, out: Any = None) -> Array:
    """`fft2` of real input, with half of the terms along the last of `axes`."""
    return deliver(_over(a, s, axes, norm, inverse=False, real="input"), out, "rfft2")


def irfft2(a: ArrayLike, s: Integers = None, axes: Integers = (-2, -1), norm: Norm = None, out: Any = None) -> Array:
    """The inverse of `rfft2`."""
    return deliver(_over(a, s, axes, norm, inverse=True, real="output"), out, "irfft2")
