"""Eigenvectors of general matrices: those of the Schur form's triangle, transformed back."""

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import node_of
from clarray._numpy import ufuncs
from clarray._numpy.conversions import from_parts
from clarray._numpy.elementwise import where
from clarray._numpy.reductions import squared_magnitude
from clarray._numpy.selecting import take_along_axis
from clarray.linalg._hessenberg import beside
from clarray.linalg._schur import iterated
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import Node
from clarray.ops.linalg.hessenberg import TriangularEigenvectors


def eigensystem(a: Array, name: str, left: bool, right: bool) -> list[Array] | None:
    """The eigenvalues, then the left and right vectors if asked. None if the device cannot take a matrix.

    All are real if `a` and all its eigenvalues are.
    """
    if (found := iterated(a, name, scales=True, with_vectors=left or right)) is None:
        return None
    reduction, (values, *schur_form) = found
    is_real = a.dtype.kind != "c"
    has_pairs = is_real and values.imag.any()
    w = beside(a, values.real if is_real and not has_pairs else values)
    results = [w * reduction.scale]
    if not schur_form:
        return results
    t, z = (beside(a, each) for each in schur_form)
    pairs = _ConjugatePairs(w, values, schur_form[0]) if has_pairs else None
    triangle = pairs.triangle(t) if pairs else t
    for is_left in [True] * left + [False] * right:
        x = vectors_of_triangle(triangle, w, is_left)
        x = x / abs(x).max(-2, keepdims=True)
        vectors = reduction.back(z @ (pairs.packed(x) if pairs else x), is_left)
        results.append(
            _normalised(pairs.unpacked(vectors), w.imag != 0) if pairs else _normalised(vectors, not is_real)
        )
    return results


def vectors_of_triangle(t: Array, w: Array, is_left: bool) -> Array:
    """The eigenvectors of the upper triangle of t, if its diagonal is w."""
    if is_left:  # they are right vectors of the adjoint, which is upper triangular when read backwards
        return vectors_of_triangle(t.mT.conj()[..., ::-1, ::-1], w.conj()[..., ::-1], False)[..., ::-1, ::-1]
    return Array(Node(TriangularEigenvectors(), (node_of(t), node_of(w)), t.shape, t.dtype))


def _normalised(vectors: Array, is_complex: Array | bool) -> Array:
    """As in LAPACK, each has length 1, and a complex one's largest entry is real."""
    place = abs(vectors).argmax(-2, keepdims=True)
    largest = take_along_axis(vectors, place, -2)
    if is_complex is False:
        vectors = vectors / abs(largest)
    else:
        is_turned = is_complex if is_complex is True else is_complex[..., None, :]
        is_largest = Array(graph.positions(vectors.shape, -2)) == place
        vectors = where(is_largest & is_turned, 1, vectors / where(is_turned, largest, abs(largest)))
    unit: Array = vectors / ufuncs.sqrt(squared_magnitude(vectors).sum(-2, keepdims=True))
    return unit


class _ConjugatePairs:
    """The 2 by 2 blocks of a real Schur form T, and the unitary G for which G^H T G is triangular.

    For a block [[a, b], [c, a]], G has [[p, iq], [iq, p]], with p : q = sign(b) √|b| : √|c|.
    """

    def __init__(self, w: Array, values: HostArray, t: HostArray) -> None:
        side, own = np.sign(values.imag).astype(np.int64), np.arange(values.shape[-1])
        first, second = own + np.minimum(side, 0), own + np.maximum(side, 0)
        b, c = (np.take_along_axis(t.diagonal(k, -2, -1), np.minimum(first, len(own) - 2), -1) for k in (1, -1))
        b, c = np.where(first < second, b, 1), np.where(first < second, c, 0)
        root = np.sqrt(abs(b) + abs(c))
        self._p, self._iq = beside(w, np.sign(b) * np.sqrt(abs(b)) / root), beside(w, 1j * np.sqrt(abs(c)) / root)
        self._mates, self._side = beside(w, own + side), beside(w, side)[..., None, :]

    def _mate(self, x: Array) -> Array:
        """For each column, the other one of its pair."""
        return take_along_axis(x, self._mates[..., None, :], -1)

    def _times_g(self, x: Array) -> Array:
        product: Array = x * self._p[..., None, :] + self._mate(x) * self._iq[..., None, :]
        return product

    def triangle(self, t: Array) -> Array:
        return self._times_g(self._times_g(t.mT).mT.conj())

    def packed(self, x: Array) -> Array:
        """From the triangle's vectors, T's in real numbers: a pair's columns hold the two parts of its first."""
        x = self._times_g(x.mT).mT
        # For a real eigenvalue both parts are eigenvectors. The imaginary one is only rounding, unless T is defective.
        real_size, imaginary_size = (abs(part).max(-2, keepdims=True) for part in (x.real, x.imag))
        own = where((self._side == 0) & (imaginary_size > real_size), x.imag, x.real)
        return where(self._side < 0, self._mate(x.imag), own)

    def unpacked(self, vectors: Array) -> Array:
        mate, side = self._mate(vectors), self._side
        return from_parts(where(side < 0, mate, vectors), where(side > 0, mate, where(side < 0, -vectors, 0)))
