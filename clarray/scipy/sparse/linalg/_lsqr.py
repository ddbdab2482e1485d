"""The least-squares method of Paige and Saunders.

Golub and Kahan's recurrence needs nothing from the host. The host rotates its bidiagonal matrix, which gives the
coefficients of the iterates.
"""

import sys
from collections.abc import Iterator
from math import ceil, copysign, hypot, sqrt
from typing import Any, NamedTuple

import numpy as np

from clarray._core.array import Array
from clarray._core.control import asnumpy, evaluate
from clarray._core.support.namespace import unguarded as xp
from clarray.ops.ir.dtypes import HostArray
from clarray.scipy.sparse._arguments import LeftToSciPy
from clarray.scipy.sparse.linalg._iterating import (
    Product,
    divided,
    guarded,
    inexact_type,
    length,
    room_ahead,
    run_ahead,
    solver,
)
from clarray.scipy.sparse.linalg._operators import aslinearoperator

_EPS = float(np.finfo(float).eps)


class _Iterate(NamedTuple):
    x: Array
    variances: Array
    r1norm: float  # of the residual
    r2norm: float  # of the damped problem's residual
    anorm: float
    arnorm: float
    xnorm: float


@solver
def lsqr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
) -> tuple[Any, ...]:
    """Minimise `‖A @ x - b‖² + damp² ‖x - x0‖²`, for A of any shape and rank.

    It gives `x, istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm, var`. `show=True` is a host fallback.
    """
    if show:
        raise LeftToSciPy
    matrix, b = aslinearoperator(A), xp.atleast_1d(xp.asarray(b).squeeze())
    if b.shape != matrix.shape[:1]:
        raise ValueError("dimension mismatch")
    variances = xp.zeros(matrix.shape[1])
    guess = variances if x0 is None else xp.asarray(x0)
    dtype = inexact_type(matrix.dtype, b.dtype, *([] if x0 is None else [guess.dtype]))
    forward, backward = guarded(matrix.matvec, dtype), guarded(matrix.rmatvec, dtype)
    given, b, x = b.dtype, b.astype(dtype), xp.zeros(guess.shape, dtype) if x0 is None else guess.astype(dtype)
    u = b if x0 is None else b - forward(x)
    v = backward(u := divided(u, first_beta := length(u)))
    v = divided(v, first_alpha := length(v))
    b_norm, beta, alpha = asnumpy(xp.stack([length(b), first_beta, first_alpha])).tolist()
    iterate, reason, done, condition, squares = _Iterate(x, variances, beta, beta, 0, alpha * beta, 0), 0, 0, 0.0, 0.0
    limit = 0 if iterate.arnorm == 0 else 2 * len(x) if iter_lim is None else ceil(min(iter_lim, sys.maxsize))
    bidiagonal = run_ahead(_bidiagonal_steps(forward, backward, u, v, first_alpha), limit, room_ahead(v))
    iterates = run_ahead(_iterates(bidiagonal, iterate, v, alpha, float(damp), calc_var), limit, room_ahead(v))
    while not reason and (step := next(iterates, None)):
        iterate, done, squares = step[0], done + 1, squares + float(step[1][0]) ** 2
        condition = iterate.anorm * sqrt(squares)
        reason = _reason_to_stop(iterate, condition, b_norm, atol, btol, conlim) or 7 * (done >= limit)
    x = iterate.x.astype(xp.result_type(matrix.dtype, given, guess.dtype, np.float32)) if done else guess.copy()
    return x, reason, done, *iterate[2:5], condition, iterate.arnorm, iterate.xnorm, iterate.variances


def _reason_to_stop(at: _Iterate, condition: float, b_norm: float, atol: float, btol: float, conlim: float) -> int:
    """SciPy's `istop`: three tests at the user's tolerances, and the same three at the machine's."""
    scale = at.anorm * at.xnorm
    optimality, inverse_condition = at.arnorm / (at.anorm * at.r2norm + _EPS), 1 / (condition + _EPS)
    passed = (
        b_norm > 0 and at.r2norm <= btol * b_norm + atol * scale,
        optimality <= atol,
        conlim > 0 and inverse_condition <= 1 / conlim,
        b_norm > 0 and 1 + at.r2norm / (b_norm + scale) <= 1,
        1 + optimality <= 1,
        1 + inverse_condition <= 1,
    )
    return passed.index(True) + 1 if any(passed) else 0


def _bidiagonal_steps(
    forward: Product, backward: Product, u: Array, v: Array, alpha: Array
) -> Iterator[tuple[Array, tuple[Array, Array]]]:
    while True:
        u = forward(v) - alpha * u
        u = divided(u, beta := length(u))
        v = backward(u) - beta * v
        v = divided(v, alpha := length(v))
        evaluate(u, v, alpha, beta)
        yield v, (beta, alpha)


def _iterates(
    bidiagonal: Iterator[tuple[Array, HostArray]], start: _Iterate, w: Array, alpha: float, damp: float, has_var: bool
) -> Iterator[tuple[_Iterate, tuple[Array]]]:
    """Each comes with the norm of its column of the inverse, from which the condition is estimated."""
    x, variances, pivot, rest = start.x, start.variances, alpha, start.r1norm
    a_norm = damped_norm = x_norm = z = right_sine = 0.0
    right_cosine = -1.0
    for v, numbers in bidiagonal:
        last_alpha, (beta, alpha) = alpha, numbers.tolist()
        if beta > 0:
            a_norm = hypot(a_norm, last_alpha, beta, damp)
        if damp > 0:  # a rotation removes the damping
            diagonal = hypot(pivot, damp)
            damped_norm, rest, pivot = hypot(damped_norm, damp / diagonal * rest), pivot / diagonal * rest, diagonal
        if (rho := hypot(pivot, beta)) == 0:  # an earlier iterate was exact
            return
        cosine, sine = pivot / rho, beta / rho
        theta, pivot, phi, rest = sine * alpha, -cosine * alpha, cosine * rest, sine * rest
        column = w * (1 / rho)
        x, w = x + phi / rho * w, v - theta / rho * w
        if has_var:
            variances = variances + column**2
        column_norm = length(column)
        del column
        evaluate(x, w, column_norm, *[variances] * has_var)

        # A rotation from the right gives the norm of x with no pass over it.
        diagonal, numerator = -right_cosine * rho, phi - right_sine * rho * z
        estimate = hypot(x_norm, numerator / diagonal) if diagonal else x_norm
        gamma = hypot(diagonal, theta) or 1.0
        right_cosine, right_sine, z = diagonal / gamma, theta / gamma, numerator / gamma
        x_norm, r2norm = hypot(x_norm, z), hypot(rest, damped_norm)
        square = (r2norm - damp * x_norm) * (r2norm + damp * x_norm)
        r1norm = copysign(sqrt(abs(square)), square) if damp > 0 else r2norm
        yield _Iterate(x, variances, r1norm, r2norm, a_norm, alpha * abs(sine * phi), estimate), (column_norm,)
