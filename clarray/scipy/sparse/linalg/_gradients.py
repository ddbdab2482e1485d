"""Conjugate gradients (Hestenes and Stiefel), and stabilised biconjugate gradients (van der Vorst)."""

from collections.abc import Callable, Iterator
from math import sqrt
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.control import evaluate
from clarray._core.support.namespace import unguarded as xp
from clarray.scipy.sparse.linalg._iterating import System, dot, length, report, run_ahead, solver, stepped, system_of

Steps = Iterator[tuple[Array, tuple[Array, ...]]]

_RHO_BREAKDOWN, _OMEGA_BREAKDOWN = -10, -11


@solver
def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Solve `A @ x = b` by conjugate gradients, for a Hermitian positive definite A.

    It gives x, and 0 or else the number of iterations that did not suffice. `M` approximates the inverse of A.
    """
    system = system_of(A, b, x0, M)
    tolerance, x = system.tolerance("cg", rtol, atol), system.x
    if system.b_norm == 0:
        return system.b, 0
    if system.residual_norm < tolerance:
        return x, 0
    limit = 10 * len(x) if maxiter is None else maxiter
    steps = run_ahead(_cg_steps(system), limit, system.most_ahead(callback, x))
    for done, (x, (square,)) in enumerate(steps, 1):
        report(callback, x)
        if done < limit and sqrt(square.real) < tolerance:
            return x, 0
    return x, limit


def _cg_steps(system: System) -> Steps:
    x, r = system.x, system.residual
    p = system.preconditioned(r)
    rho = dot(r, p)
    while True:
        q = system.multiply(p)
        curvature = dot(p, q)
        r = stepped(r, "-", rho, curvature, q)
        del q  # so that its memory can be used again at once
        evaluate(x, r, p, rho, curvature, square := dot(r, r))
        x = stepped(x, "+", rho, curvature, p)  # left pending, to share a pass with the next p
        yield x, (square,)
        z = system.preconditioned(r)
        rho, last_rho = square if z is r else dot(r, z), rho
        p = stepped(z, "+", rho, last_rho, p)
        del z


@solver
def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Solve `A @ x = b` by stabilised biconjugate gradients, for any square A.

    It gives x, and 0, the number of iterations that did not suffice, or a negative number if the method broke down.
    """
    system = system_of(A, b, x0, M)
    tolerance, x = system.tolerance("bicgstab", rtol, atol), system.x
    if system.b_norm == 0:
        return system.b, 0
    if system.residual_norm < tolerance:
        return x, 0
    limit, tiny, last_omega = 10 * len(x) if maxiter is None else maxiter, np.finfo(x.dtype).eps ** 2, 1.0
    steps = run_ahead(_bicgstab_steps(system, tolerance), limit, system.most_ahead(callback, x))
    for done, (following, numbers) in enumerate(steps, 1):
        rho, projection, ends_half_way, omega, residual_norm = np.abs(numbers)
        if rho < tiny:
            return x, _RHO_BREAKDOWN
        if last_omega < tiny or projection == 0:
            return x, _OMEGA_BREAKDOWN
        x, last_omega = following, omega
        if ends_half_way:
            return x, 0
        report(callback, x)
        if done < limit and residual_norm < tolerance:
            return x, 0
    return x, limit


def _bicgstab_steps(system: System, tolerance: float) -> Steps:
    x, r = system.x, system.residual
    shadow, p, rho, one = r, r, dot(r, r), xp.ones((), r.dtype)
    while True:
        p_hat = system.preconditioned(p)
        v = system.multiply(p_hat)
        projection = dot(shadow, v)
        s = stepped(r, "-", rho, projection, v)
        ends_half_way = length(s) < tolerance
        s_hat = system.preconditioned(s)
        t = system.multiply(s_hat)
        omega = xp.where(ends_half_way, 0, stepped(0, "+", dot(t, s), dot(t, t), one))
        x, r = stepped(x, "+", rho, projection, p_hat) + omega * s_hat, s - omega * t
        numbers = rho, projection, ends_half_way, omega, length(r)
        rho = dot(shadow, r)
        p = stepped(r, "+", rho, projection * omega, p - omega * v)
        del p_hat, v, s, s_hat, t
        evaluate(x, r, p, *numbers)
        yield x, numbers
