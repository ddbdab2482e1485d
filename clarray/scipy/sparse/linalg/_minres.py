"""The minimum residual method of Paige and Saunders.

The Lanczos recurrence needs nothing from the host. The host rotates its tridiagonal matrix, which gives the
coefficients of the iterates.
"""

from collections.abc import Callable, Iterator
from math import hypot, inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import HostArray
from clarray.scipy.sparse._arguments import LeftToSciPy
from clarray.scipy.sparse.linalg._iterating import (
    Product,
    System,
    divided,
    dot,
    length,
    report,
    run_ahead,
    solver,
    stepped,
    system_of,
)


class _Iterate(NamedTuple):
    x: Array
    next_square: float  # the square of the next Lanczos vector's norm
    residual_norm: float
    residual_gain: float  # ‖A r‖ / ‖r‖
    a_norm: float
    condition: float


@solver
def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
    show: bool = False,
    check: bool = False,
) -> tuple[Array, int]:
    """Solve `(A - shift * I) @ x = b` for a Hermitian A, which may be indefinite or singular.

    It gives x, and 0 or else the number of iterations that did not suffice. `show=True` is a host fallback.
    """
    if show:
        raise LeftToSciPy
    system = system_of(A, b, x0, M)
    x, r = system.x, system.residual + shift * system.x if shift and x0 is not None else system.residual
    y = system.preconditioned(r)
    if (square := float(dot(r, y).real)) < 0:
        raise ValueError("indefinite preconditioner")
    if square == 0 or system.b_norm == 0:
        return x if square == 0 else system.b, 0
    first, eps = sqrt(square), float(np.finfo(x.dtype).eps)
    if check:
        _check_symmetry(system.multiply, y, eps, "matrix")
        _check_symmetry(system.preconditioned, r, eps, "preconditioner")
    limit, most_ahead = 5 * len(x) if maxiter is None else maxiter, system.most_ahead(callback, r)
    lanczos = run_ahead(_lanczos_steps(system, shift, r, y), limit, most_ahead)
    for done, (iterate, (x_norm,)) in enumerate(run_ahead(_iterates(lanczos, x, first, eps), limit, most_ahead), 1):
        if iterate.next_square < 0:
            raise ValueError("non-symmetric matrix")
        report(callback, x := iterate.x)
        scale = iterate.a_norm * float(x_norm)
        error = min(
            iterate.residual_norm / scale if scale else inf,
            iterate.residual_gain / iterate.a_norm if iterate.a_norm else inf,
        )
        is_eigenvector = done == 1 and sqrt(iterate.next_square) <= 10 * eps * first
        if is_eigenvector or error <= rtol or scale * eps >= first or iterate.condition >= 0.1 / eps:
            return x, 0
        if done < limit and 1 + error <= 1:
            return x, 0
    return x, limit


def _check_symmetry(product: Product, y: Array, eps: float, name: str) -> None:
    once = product(y)
    square, twice = complex(dot(once, once)), complex(dot(y, product(once)))
    if abs(square - twice) > (square.real + eps) * eps ** (1 / 3):
        raise ValueError(f"non-symmetric {name}")


def _lanczos_steps(system: System, shift: float, r: Array, y: Array) -> Iterator[tuple[Array, tuple[Array, Array]]]:
    """Each vector, with its diagonal element and the square of the one below. y is r, preconditioned."""
    last_r, beta = r, xp.sqrt(dot(r, y).real)
    last_beta = xp.zeros_like(beta)
    while True:
        v = divided(y, beta)
        y = system.multiply(v) - shift * v if shift else system.multiply(v)
        y = stepped(y, "-", beta, last_beta, last_r)
        alpha = dot(v, y).real
        last_r, r = r, stepped(y, "-", alpha, beta, r)
        y = system.preconditioned(r)
        square = dot(r, y).real
        last_beta, beta = beta, xp.sqrt(xp.maximum(square, 0))
        evaluate(v, r, y, alpha, square, beta)
        yield v, (alpha, square)


def _iterates(
    lanczos: Iterator[tuple[Array, HostArray]], x: Array, first: float, eps: float
) -> Iterator[tuple[_Iterate, tuple[Array]]]:
    """Each column of the tridiagonal matrix meets the last two rotations, and then gives one of its own."""
    w = last_w = xp.zeros_like(x)
    cosine, sine, above, far_above = -1.0, 0.0, 0.0, 0.0
    beta, residual_norm, squares, largest, smallest = first, first, 0.0, 0.0, inf
    for v, numbers in lanczos:
        alpha, square = numbers.tolist()
        last_beta, beta = beta, sqrt(max(square, 0))
        squares += alpha * alpha + last_beta * last_beta + beta * beta
        near, far, pivot = cosine * above + sine * alpha, far_above, sine * above - cosine * alpha
        above, far_above = -cosine * beta, sine * beta
        gamma = max(hypot(pivot, beta), eps)
        cosine, sine = pivot / gamma, beta / gamma
        last_w, w = w, (v - far * last_w - near * w) * (1 / gamma)
        x = x + cosine * residual_norm * w
        residual_norm, largest, smallest = sine * residual_norm, max(largest, gamma), min(smallest, gamma)
        evaluate(x, w, x_norm := length(x))
        yield _Iterate(x, square, residual_norm, hypot(pivot, above), sqrt(squares), largest / smallest), (x_norm,)
