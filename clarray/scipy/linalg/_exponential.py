"""The matrix exponential, by scaling and squaring: exp(A) is r(A / 2^s) squared s times, for a Padé approximant r.

The choice of r and s follows Al-Mohy and Higham, "A new scaling and squaring algorithm for the matrix exponential".
"""

from math import comb, factorial, log2, perm

import numpy as np
from numpy.linalg import LinAlgError

from clarray import linalg
from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy import ufuncs
from clarray._numpy.creation import arange, eye, ones, zeros_like
from clarray._numpy.elementwise import where
from clarray._numpy.joining import concatenate, stack
from clarray.linalg._inputs import lapack_type
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import FLOAT64

__all__ = ["expm"]

# For each degree of r, the norm up to which its backward error is below double precision's rounding.
_REACH = {3: 1.495585217958292e-2, 5: 2.539398330063230e-1, 7: 9.504178996162932e-1, 9: 2.097847961257068, 13: 4.25}
_HIGHEST = 13
_LOPSIDED = 2.0**24  # a norm that is too large by this factor costs two or three bits
_LAST_DIGITS = 2  # bits that are still right when a matrix that needs too many squarings is judged
_AT_REST = 2.0**-12  # the most by which a squaring changes a matrix that has reached its limit


def expm(A: ArrayLike) -> Array:
    """The exponential of each matrix in a stack. Choosing how far to scale them waits for the device.

    A matrix so large that rounding leaves no digit of its exponential gives NaNs.
    """
    a = Array(node_of(A))
    a = a.reshape(1, 1) if a.size == 1 and a.ndim < 2 else a
    if a.ndim < 2:
        raise LinAlgError("The input array must be at least two-dimensional")
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    a = a.astype(lapack_type(node_of(a)) if a.dtype.kind in "fc" else dtypes.checked(FLOAT64))
    if a.shape[-1] == 1 or not a.size:
        return ufuncs.exp(a)
    return _exponential(a)


def _exponential(a: Array, fewest: int | None = None) -> Array:
    """`fewest` halvings are given for a matrix that must not be balanced again."""
    norm, triangles = _norm(a), _Triangles(a)
    halvings = _halvings(norm, _HIGHEST)
    # Python reads only these small integers, so that `jit` can replay a call for other values.
    needed = sum((norm > reach).any().astype(np.int32) for reach in (*list(_REACH.values())[:-1], _LOPSIDED))
    evaluate(halvings, needed, triangles.has_any)
    if (rank := int(needed)) < len(_REACH) - 1 and not fewest:
        degree = list(_REACH)[rank]
        return triangles.mended(_approximant(a, _even_powers(a, degree // 2), degree), a)
    if rank == len(_REACH) and fewest is None and (is_lopsided := _is_lopsided(a, norm)).any():
        return _by_balancing(a, is_lopsided)
    powers, halvings = _scaled_powers(a, norm, halvings, fewest or 0)
    scaled = a * ufuncs.exp2(-halvings)
    x = triangles.mended(_approximant(scaled, powers, _HIGHEST), scaled)
    digits = np.finfo(a.dtype).nmant
    for step in range(int(halvings.max())):
        square = x @ x
        if step == digits - _LAST_DIGITS:
            # Each squaring doubles the error. What has not yet come to rest would end as noise, or as zeros.
            is_moving = _norm(square - x) > _AT_REST
            square = where(is_moving & (halvings > digits) & ~triangles.which, np.nan, square)
        x = triangles.mended(where(halvings > step, square, x), a * ufuncs.exp2(ufuncs.minimum(step + 1 - halvings, 0)))
    return x


def _is_lopsided(a: Array, norm: Array) -> Array:
    """Whether the norm is far above a size that no change of the unknowns' units can alter."""
    roots = ufuncs.sqrt(abs(a))
    is_lopsided: Array = norm > _LOPSIDED * (roots * roots.mT).max((-2, -1), keepdims=True, initial=1)
    return is_lopsided


def _by_balancing(a: Array, is_lopsided: Array) -> Array:
    """exp(A) is D exp(D⁻¹ A D) D⁻¹. A's own norms would ask for so many squarings that no digit might be left."""
    units = _units(a)
    shifts = where(is_lopsided, units[..., :, None] - units[..., None, :], 0).astype(np.int32)
    # D may magnify an entry that only a high power reaches. The approximant alone would have that one wrong.
    x = _shifted(_exponential(_shifted(a, -shifts), fewest=a.shape[-1].bit_length()), shifts)
    limits = np.finfo(a.dtype)
    underflow = shifts.max((-2, -1), keepdims=True) + log2(limits.smallest_normal / limits.eps)
    is_sound = is_lopsided & (ufuncs.log2(_norm(x)) > underflow)
    return x if is_sound.all() else where(is_sound, x, _exponential(a, fewest=0))


def _units(a: Array) -> Array:
    """Exponents of a diagonal D that makes the largest entry of D⁻¹ A D as small as it can be, or 1.

    Take the entries' logarithms for the lengths of a graph's edges. The least bound on them is the greatest mean of a
    cycle, which Karp's formula finds from the longest walks of each number of steps.
    """
    n = a.shape[-1]
    lengths = ufuncs.ceil(ufuncs.log2(abs(a)))
    lengths = where(eye(n, dtype=bool), ufuncs.maximum(lengths, 0), lengths)
    walks = [zeros_like(lengths[..., 0])]
    for _ in range(n):
        evaluate(lengths, walks[-1])
        walks.append((lengths + walks[-1][..., None, :]).max(-1))
    shorter, steps = stack(walks[:-1], -1), arange(n, dtype=lengths.dtype)
    bound = ((walks[-1][..., None] - shorter) / (n - steps)).min(-1, keepdims=True).max(-2, keepdims=True)
    units = ufuncs.rint((shorter - steps * bound).max(-1))
    return where(ufuncs.isfinite(units), units, 0)


def _shifted(a: Array, shifts: Array) -> Array:
    """Times these powers of two, which may themselves be out of range."""
    result = a.copy()
    for part in (result.real, result.imag) if a.dtype.kind == "c" else (result,):
        part[...] = ufuncs.ldexp(part, shifts)
    return result


def _norm(a: Array) -> Array:
    """The 1-norms, as (..., 1, 1)."""
    norms: Array = abs(a).sum(-2, keepdims=True).max(-1, keepdims=True)
    return norms


def _halvings(size: Array, degree: int) -> Array:
    """How many bring `size` within the reach of this degree. None would help what is not finite."""
    return where(ufuncs.isfinite(size), ufuncs.maximum(ufuncs.ceil(ufuncs.log2(size / _REACH[degree])), 0), 0)


def _even_powers(a: Array, count: int) -> list[Array]:
    """A², A⁴ and so on. Each is stored, since the order of these products is part of the method."""
    powers = [a @ a]
    while len(powers) < count:
        evaluate(powers[-1])
        powers.append(powers[-1] @ powers[0])
    evaluate(powers[-1])
    return powers


def _scaled_powers(a: Array, norm: Array, most: Array, fewest: int) -> tuple[list[Array], Array]:
    """The second, fourth and sixth powers of A / 2^s, and s.

    The `most` halvings that A's norm asks for would lose accuracy, where its powers show that fewer are enough.
    """
    powers, least = _even_powers(a, 3), zeros_like(most)
    if (overflows := ~ufuncs.isfinite(_norm(powers[2]))).any():
        in_range = int(log2(np.finfo(a.dtype).max)) // 6 - 4
        least = where(overflows, ufuncs.maximum(most - in_range, 0), 0)
        powers = _even_powers(a * ufuncs.exp2(-least), 3)
    halvings = least + _halvings(_rate_of_growth(*powers[1:]), _HIGHEST)
    if (halvings < most).any():
        more = _halvings_for_cancellation(a * ufuncs.exp2(-halvings), norm * ufuncs.exp2(-halvings))
        halvings = halvings + more
    halvings = ufuncs.maximum(ufuncs.fmin(halvings, most), fewest)
    evaluate(halvings)
    roots = (ufuncs.exp2(k * (least - halvings)) for k in (1, 2, 3))  # their squares could underflow
    return [power * root * root for power, root in zip(powers, roots, strict=True)], halvings


def _rate_of_growth(fourth: Array, sixth: Array) -> Array:
    """A bound on the k-th root of the norm of A^k, for the k in r's error. It is given these two powers of A."""
    by_fourth, by_sixth = _norm(fourth) ** (1 / 4), _norm(sixth) ** (1 / 6)
    rate: Array = ufuncs.maximum(by_fourth, by_sixth)
    if (by_fourth > 1.5 * by_sixth).any():  # the roots are still falling, so higher powers are worth their products
        by_eighth, by_tenth = _norm(fourth @ fourth) ** (1 / 8), _norm(fourth @ sixth) ** (1 / 10)
        rate = ufuncs.fmin(rate, ufuncs.maximum(by_eighth, ufuncs.fmin(by_sixth, by_tenth)))
    return rate


def _halvings_for_cancellation(a: Array, norm: Array) -> Array:
    """Powers may be small only because large terms cancel. So bound the first term of r's error by that for |A|."""
    order = 2 * _HIGHEST + 1
    # Each factor takes its share of the term's tiny coefficient, which keeps the product in range.
    share = (comb(2 * _HIGHEST, _HIGHEST) * factorial(order)) ** (-1 / order)
    sizes, sums = share * abs(a), ones((a.shape[-1], 1), norm.dtype)
    evaluate(sizes)
    for _ in range(order):
        sums = (sizes * sums).sum(-2)[..., None]
    excess = ufuncs.log2(sums.max(-2, keepdims=True) / norm) - log2(np.finfo(a.dtype).eps / 2)
    return where(norm > 0, ufuncs.maximum(ufuncs.ceil(excess / (order - 1)), 0), 0)


def _approximant(a: Array, powers: list[Array], degree: int) -> Array:
    """r(A) = (V - U)⁻¹ (V + U), where U has the odd terms of its numerator and V the even ones."""
    identity = eye(a.shape[-1], dtype=a.dtype)
    weights = [comb(degree, k) / perm(2 * degree, k) for k in range(degree + 1)]

    def polynomial(of_square: list[float]) -> Array:
        low, high = of_square[1 : len(powers) + 1], of_square[len(powers) + 1 :]
        result: Array = of_square[0] * identity + _combination(low, powers)
        return result + powers[-1] @ _combination(high, powers) if high else result

    u, v = a @ polynomial(weights[1::2]), polynomial(weights[::2])
    result: Array = identity + linalg.solve(v - u, 2 * u)
    return result


def _combination(weights: list[float], powers: list[Array]) -> Array:
    first, *others = (weight * power for weight, power in zip(weights, powers, strict=True))
    total: Array = sum(others, first)
    return total


class _Triangles:
    """The triangular matrices of a stack. The three middle diagonals of their exponentials are known exactly."""

    def __init__(self, a: Array) -> None:
        rows, columns = (Array(graph.positions(a.shape[-2:], axis)) for axis in (0, 1))
        self._depth = rows - columns
        self._is_upper, self._is_lower = (
            ((a == 0) | ~side).all((-2, -1), keepdims=True) for side in (rows > columns, rows < columns)
        )
        self.which = self._is_upper | self._is_lower
        self.has_any = self.which.any()

    def mended(self, x: Array, a: Array) -> Array:
        """x, which is close to exp(a), with those diagonals and the zeros put right."""
        if not self.has_any:
            return x
        diagonal, depth = a.diagonal(0, -2, -1), self._depth
        one, other = diagonal[..., :-1], diagonal[..., 1:]
        larger, gap = where(one.real > other.real, one, other), where(one.real > other.real, other - one, one - other)
        slopes = ufuncs.exp(larger) * where(gap == 0, 1, ufuncs.expm1(gap) / gap)
        slopes, exponentials = concatenate([slopes, slopes[..., :1]], -1), ufuncs.exp(diagonal)
        evaluate(slopes, exponentials)
        beside = where(a == 0, 0, a * where(depth < 0, slopes[..., :, None], slopes[..., None, :]))
        exact = where(depth == 0, exponentials[..., None], where(abs(depth) == 1, beside, x))
        is_zero = (self._is_upper & (depth > 0)) | (self._is_lower & (depth < 0))
        return where(is_zero, 0, where(self.which, exact, x))
