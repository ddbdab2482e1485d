"""Discrete Fourier transforms along one axis, and the identities that reduce one to others."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import COMPLEX64, INT64, DType, HostArray, Shape
from clarray.ops.ir.elementwise import TRANSCENDENTAL, Map
from clarray.ops.ir.layout import Layout, dense
from clarray.ops.ir.node import Node, from_one
from clarray.ops.ir.primitives import CustomCall

PRIMES = (2, 3, 5, 7, 11, 13)  # that kernels have butterflies for


@dataclass(frozen=True, slots=True)
class Fft(CustomCall):
    """The first `kept` terms of the transform of each line along `axis`, times `scale`.

    A line is real or complex, and is padded with zeros to `length`, whose factors are all in PRIMES.
    A `hermitian` line is the first half of one whose transform is real, and the result has a real type.
    """

    name = "fft"
    axis: int
    length: int
    kept: int
    inverse: bool = False
    scale: float = 1.0
    hermitian: bool = False

    def result_shape(self, shape: Shape) -> Shape:
        return shape if shape[self.axis] == self.kept else _with_axis(shape, self.axis, self.kept)

    def result_type(self, dtype: DType) -> DType:
        return dtypes.real_part(dtype) if self.hermitian else complex_type(dtype)

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        functions: Any = (np.fft.hfft, np.fft.irfft) if self.hermitian else (np.fft.fft, np.fft.ifft)
        unscaled = "forward" if self.inverse else "backward"
        terms = functions[self.inverse](inputs[0], self.length, self.axis, unscaled)
        return (terms[(slice(None),) * self.axis + (slice(self.kept),)] * self.scale,)


@cache
def complex_type(dtype: DType) -> DType:
    return np.promote_types(dtype, COMPLEX64)


@lru_cache(maxsize=1024)
def small_factors(length: int) -> tuple[int, ...] | None:
    """The prime factors in rising order, or None if one is not in PRIMES."""
    factors = []
    for prime in PRIMES:
        while length % prime == 0:
            factors.append(prime)
            length //= prime
    return tuple(factors) if length == 1 else None


def balanced_factors(length: int, count: int) -> list[int]:
    """`count` factors of similar size, the largest first."""
    parts = [1] * count
    for prime in reversed(small_factors(length) or ()):
        parts[parts.index(min(parts))] *= prime
    return sorted(parts, reverse=True)


def roots_of_unity(powers: Any, order: Any) -> HostArray:
    """exp(-2πi powers / order). Whole quarter turns are taken out exactly, so that angles are small."""
    powers = np.asarray(powers) % order
    quarters = (8 * powers + order) // (2 * order)
    angle = (4 * powers - quarters * order) / order * (np.pi / 2)
    roots: HostArray = (np.cos(angle) - 1j * np.sin(angle)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return roots


@cache
def _times_root(dtype: DType) -> Map:
    return Map(
        "twiddle",
        lambda z, powers, order: z * roots_of_unity(powers, order),
        (dtype, INT64, INT64),
        dtype,
        "times_root_{t}({0}, {1}, {2})",
        2 * TRANSCENDENTAL,
        library="fft_roots",
    )


def _twiddled(node: Node, first: Node, second: Node, order: int, inverse: bool) -> Node:
    """The node times exp(∓2πi first second / order)."""
    powers = graph.call("multiply", graph.call("multiply", first, graph.scalar(-1 if inverse else 1, INT64)), second)
    return graph.apply(_times_root(complex_type(node.dtype)), node, powers, graph.scalar(order, INT64))


def _with_axis(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def _span(shape: Shape, axis: int, span: slice) -> Layout:
    return dense(shape).indexed((slice(None),) * axis + (span,))


def _part(node: Node, axis: int, span: slice) -> Node:
    return graph.read(node, _span(node.shape, axis, span))


def _counting(count: int, axis: int, rank: int) -> Node:
    return graph.positions(_with_axis((1,) * rank, axis, count), axis)


def transform(op: Fft, node: Node) -> Node:
    """The node for a transform of any length. Terms beyond the length are dropped."""
    needed = op.length // 2 + 1 if op.hermitian else op.length
    if node.shape[op.axis] > needed:
        node = _part(node, op.axis, slice(needed))
    shape, dtype = op.result_shape(node.shape), op.result_type(node.dtype)
    if shape != node.shape or dtype is not node.dtype:
        graph.check_size(shape, dtype)
    if 0 in node.shape:
        return graph.full(shape, 0, dtype)
    if op.length == 1:
        return _finished(op, graph.cast(node, complex_type(node.dtype)), op.scale)
    if small_factors(op.length) is None:
        return _by_convolution(op, node)
    return from_one(op, node, shape, dtype)


def _whole_lines(op: Fft, node: Node) -> Node:
    """The lines with their zeros, and with the half that symmetry implies."""
    axis, length, present = op.axis, op.length, node.shape[op.axis]
    shape = _with_axis(node.shape, axis, length)
    lines = graph.write(graph.full(shape, 0, node.dtype), _span(shape, axis, slice(present)), node)
    if not op.hermitian:
        return lines
    pairs = min(present - 1, (length - 1) // 2)
    mirrored = graph.call("conjugate", _part(node, axis, slice(pairs, 0, -1)))
    lines = graph.write(lines, _span(shape, axis, slice(length - pairs, length)), mirrored)
    unpaired = _span(shape, axis, slice(0, None, length if length % 2 else length // 2))
    real = graph.cast(graph.read(lines, unpaired), dtypes.real_part(node.dtype))
    return graph.write(lines, unpaired, graph.cast(real, node.dtype))


def _finished(op: Fft, terms: Node, scale: float) -> Node:
    terms = _part(terms, op.axis, slice(op.kept))
    if op.hermitian:
        terms = graph.apply(elementwise.component("real", terms.dtype), terms)
    return terms if scale == 1 else graph.call("multiply", terms, graph.scalar(scale, terms.dtype))


def _fast_length(least: int) -> int:
    return min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5))


def _by_convolution(op: Fft, node: Node) -> Node:
    """Bluestein: since 2jk = j² + k² - (k - j)², a transform is a convolution with a chirp, of any padded length."""
    axis, rank = op.axis, len(node.shape)
    node = _whole_lines(op, node) if op.hermitian else node
    padded = _fast_length(node.shape[axis] + op.kept - 1)

    def chirped(values: Node, index: Node, inverse: bool) -> Node:
        return _twiddled(values, index, index, 2 * op.length, inverse)

    index = _counting(padded, axis, rank)
    is_ahead = graph.call("less", index, graph.scalar(op.kept, INT64))
    lag = graph.apply(
        elementwise.where(INT64), is_ahead, index, graph.call("subtract", index, graph.scalar(padded, INT64))
    )
    # Dividing the response, not the last transform, keeps that one from overflowing where the result does not.
    forward, normalised = Fft(axis, padded, padded), Fft(axis, padded, padded, scale=1 / padded)
    response = transform(normalised, chirped(graph.scalar(1, node.dtype), lag, not op.inverse))
    spectrum = transform(forward, chirped(node, _counting(node.shape[axis], axis, rank), op.inverse))
    backward = Fft(axis, padded, op.kept, inverse=True, scale=op.scale)
    terms = transform(backward, graph.call("multiply", spectrum, response))
    return _finished(op, chirped(terms, _counting(op.kept, axis, rank), op.inverse), 1)


def in_four_steps(op: Fft, node: Node) -> Node:
    """The transform from shorter ones: fold each line into a matrix, do the columns, twiddle, and do the rows."""
    axis, rank = op.axis, len(node.shape) + 1
    rows, columns = balanced_factors(op.length, 2)
    folded = graph.reshape(_whole_lines(op, node), _with_axis(node.shape, axis, rows, columns))
    folded = transform(Fft(axis, rows, rows, op.inverse), folded)
    folded = _twiddled(folded, _counting(rows, axis, rank), _counting(columns, axis + 1, rank), op.length, op.inverse)
    folded = graph.transpose(folded, (*range(axis), axis + 1, axis, *range(axis + 2, rank)))
    folded = transform(Fft(axis, columns, columns, op.inverse, op.scale), folded)
    return _finished(op, graph.reshape(folded, _with_axis(node.shape, axis, op.length)), 1)
