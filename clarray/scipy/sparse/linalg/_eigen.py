"""A few eigenvalues of a Hermitian operator, by the Lanczos method with thick restarts (Wu and Simon).

That is equivalent to ARPACK's implicit restarts. The host sees only the small projected matrix, once in each cycle.
"""

import operator
from collections.abc import Callable
from math import frexp, ldexp
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackError, ArpackNoConvergence

from clarray._core.array import Array
from clarray._core.control import asnumpy
from clarray._core.support.namespace import unguarded as xp
from clarray.backends.support import errors
from clarray.ops.ir.dtypes import DType, HostArray
from clarray.scipy.sparse._arguments import LeftToSciPy
from clarray.scipy.sparse.linalg._arnoldi import Arnoldi
from clarray.scipy.sparse.linalg._iterating import Product, guarded, inexact_type, solver
from clarray.scipy.sparse.linalg._operators import aslinearoperator

# For each choice of eigenvalues, the positions of sorted ones, the most wanted first.
_RANKINGS: dict[str, Callable[[HostArray], HostArray]] = {
    "LM": lambda values: np.argsort(-abs(values), stable=True),
    "SM": lambda values: np.argsort(abs(values), stable=True),
    "LA": lambda values: np.arange(len(values))[::-1],
    "SA": lambda values: np.arange(len(values)),
    "BE": lambda values: np.argsort(-abs(np.arange(len(values)) - (len(values) - 1.5) / 2)),
}
# From an eigenvalue of the transformed problem and the shift, that of the given one.
_RESTORED: dict[str, Callable[[HostArray, float], HostArray]] = {
    "normal": lambda theta, sigma: sigma + 1 / theta,
    "buckling": lambda theta, sigma: sigma * theta / (theta - 1),
    "cayley": lambda theta, sigma: sigma * (theta + 1) / (theta - 1),
}
_ZERO_START, _NO_FACTORISATION = -9, -9999  # ARPACK's codes


def generator_of(rng: Any) -> Any:
    """Without one, results repeat."""
    return rng if hasattr(rng, "uniform") else np.random.default_rng(0 if rng is None else rng)


def gain_of(product: Product, vector: Array) -> float:
    """A power of two near the operator's size. Divided by that, its squares neither overflow nor vanish."""
    return ldexp(1, frexp(float(abs(product(vector)).max()))[1])


@solver
def eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: float | None = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: Any = None,
    OPinv: Any = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """`k` eigenvalues and eigenvectors of `A @ x = w * M @ x`, for a Hermitian A.

    `M` without `Minv`, and `sigma` without `OPinv`, need a sparse factorisation, so such a call is a host fallback.
    """
    n, k = A.shape[0], operator.index(k)
    if len(A.shape) != 2 or A.shape[1] != n:
        raise ValueError(f"expected square matrix (shape={A.shape})")
    if M is not None and M.shape != A.shape:
        raise ValueError(f"wrong M dimensions {M.shape}, should be {A.shape}")
    if k <= 0:
        raise ValueError("k must be greater than 0.")
    if k >= n:
        return _all_eigenvalues(A, M, return_eigenvectors)
    if which not in _RANKINGS:
        raise ValueError(f"which must be one of {' '.join(_RANKINGS)}")
    size, limit = min(max(2 * k + 1, 20) if ncv is None else ncv, n), 10 * n if maxiter is None else maxiter
    if size <= k:
        raise ValueError(f"ncv must be k<ncv<=n, ncv={size}")
    if limit <= 0:
        raise ValueError(f"maxiter must be positive, maxiter={limit}")
    dtype = inexact_type(A.dtype)
    apply, weigh = _transformed(A, M, sigma, Minv, OPinv, mode, dtype)
    random = generator_of(rng)

    def draw() -> Array:
        return xp.asarray(random.uniform(-1, 1, n), dtype)

    start = draw() if v0 is None else xp.asarray(v0, dtype).ravel()
    if start.shape != (n,):
        raise ValueError(f"v0 must have shape {(n,)}")
    gain = gain_of(apply, draw())
    arnoldi = Arnoldi(lambda x: apply(x) * (1 / gain), size, start, weigh)
    # Where the inner product is only semidefinite, vectors must lie in the operator's range.
    purified = (lambda x: x) if weigh is None else apply
    if not arnoldi.add(purified(start), 0)[0]:
        raise ArpackError(_ZERO_START, {_ZERO_START: "Starting vector is zero."})
    theta, weights = _ritz_pairs(arnoldi, k, _RANKINGS[which], tol, limit, lambda: purified(draw()))
    values = theta * gain if sigma is None else _RESTORED[mode](theta * gain, sigma)
    is_by_value = return_eigenvectors or sigma is not None or which == "BE"
    order = np.argsort(values, stable=True) if is_by_value else np.arange(len(values))[::-1]
    found = xp.asarray(values[order], np.finfo(dtype).dtype), arnoldi.combine(weights.T[order]).T
    if len(values) < k:
        message = f"No convergence ({limit + 1} iterations, {len(values)}/{k} eigenvectors converged)"
        raise ArpackNoConvergence(message, *found)
    return found if return_eigenvectors else found[0]


def _all_eigenvalues(A: Any, M: Any, has_vectors: bool) -> Any:
    is_dense = isinstance(A, Array | np.ndarray)
    if is_dense and M is not None:
        raise LeftToSciPy
    errors.warn("k >= N for N * N square matrix. Attempting to use scipy.linalg.eigh instead.", RuntimeWarning)
    if not is_dense:
        raise TypeError("Cannot use scipy.linalg.eigh for sparse A or a LinearOperator with k >= N. Reduce k.")
    return tuple(xp.linalg.eigh(xp.asarray(A))) if has_vectors else xp.linalg.eigvalsh(xp.asarray(A))


def _transformed(
    A: Any, M: Any, sigma: float | None, Minv: Any, OPinv: Any, mode: str, dtype: DType
) -> tuple[Product, Product | None]:
    """The operator whose extreme eigenvalues are sought, and the matrix of the inner product that suits it."""
    if sigma is None and OPinv is not None:
        raise ValueError("OPinv should not be specified with sigma = None.")
    if Minv is not None and (M is None or sigma is not None):
        raise ValueError(
            f"Minv should not be specified {'with M = None' if sigma is None else 'when sigma is specified'}."
        )
    if sigma is not None and mode not in _RESTORED:
        raise ValueError(f"unrecognized mode '{mode}'")
    inverse = Minv if sigma is None else OPinv
    if inverse is None and (M is not None or sigma is not None):
        raise LeftToSciPy

    def product_of(matrix: Any) -> Product:
        return (lambda x: x) if matrix is None else guarded(aslinearoperator(matrix).matvec, dtype)

    stiffness, mass, solve = product_of(A), product_of(M), product_of(inverse)
    weigh = None if M is None else mass
    if sigma is None or mode == "buckling":
        return lambda x: solve(stiffness(x)), weigh if sigma is None else stiffness
    if mode == "cayley":
        return lambda x: solve(stiffness(x) + float(sigma) * mass(x)), weigh
    return lambda x: solve(mass(x)), weigh


def _ritz_pairs(
    arnoldi: Arnoldi,
    k: int,
    ranking: Callable[[HostArray], HostArray],
    tol: float,
    limit: int,
    draw: Callable[[], Array],
) -> tuple[HostArray, HostArray]:
    """Those of the wanted eigenvalues that converge, the most wanted first, and their vectors' weights in the basis.

    The space that grows from one vector holds one eigenvector of each eigenvalue, but for rounding. So when all have
    converged, it starts again beside them from a random vector, until that brings no other values.
    """
    size, order = len(arnoldi.basis) - 1, arnoldi.basis.shape[1]
    eps = float(np.finfo(arnoldi.basis.dtype).eps) / 2
    projected, kept = np.zeros((size + 1, size)), 0  # its lower triangle
    found = np.full(k, np.inf)  # the sizes of the values that last converged
    for cycle in range(limit + 1):
        _fill(arnoldi, projected, kept, draw)
        theta, weights = np.linalg.eigh(projected[:size])
        ranks = ranking(theta)
        theta, weights = theta[ranks], weights[:, ranks]
        largest, scales = abs(theta).max(), np.maximum(abs(theta), eps ** (2 / 3))
        _unmix(theta, weights, np.minimum(size * eps * largest, eps ** (2 / 3) * scales))
        residuals = projected[size, size - 1] * weights[-1]
        converged = np.flatnonzero((abs(residuals) <= max(tol, eps) * scales)[:k])
        if cycle == limit:
            break
        if len(converged) == k:
            earlier, found = found, np.sort(abs(theta[:k]))
            if size == order or np.allclose(found, earlier, rtol=tol, atol=size * eps * largest):
                break
            kept, residuals[:] = k, 0
        else:
            kept = min(k + max((size - k) // 3, min(len(converged), (size - k) // 2)), size - 1)
            residuals[abs(residuals) <= eps * scales] = 0  # so that they stay as they are
        arnoldi.basis[:kept] = arnoldi.combine(weights[:, :kept].T)
        if len(converged) == k:
            arnoldi.add(draw(), kept)
        else:
            arnoldi.basis[kept] = arnoldi.basis[size]
        projected[...] = 0
        projected[range(kept), range(kept)], projected[kept, :kept] = theta[:kept], residuals[:kept]
    return theta[converged], weights[:, converged]


def _unmix(theta: HostArray, weights: HostArray, widths: HostArray) -> None:
    """Turn the vectors of each repeated value so that the last has all their residual.

    Otherwise each new copy that rounding brings would spoil those that have converged.
    """
    is_left = np.ones(len(theta), bool)
    for value, width in zip(theta, widths, strict=True):
        copies = np.flatnonzero(is_left & (abs(theta - value) <= width))
        if len(copies) > 1:
            rotation = np.linalg.qr(weights[-1, copies, None], mode="complete")[0]
            weights[:, copies], is_left[copies] = weights[:, copies] @ rotation[:, ::-1], False


def _fill(arnoldi: Arnoldi, projected: HostArray, row: int, draw: Callable[[], Array]) -> None:
    """Extend the basis from this row to the end. Where the space runs out, go on from a random vector."""
    size = projected.shape[1]
    while row < size:
        columns = asnumpy(xp.stack([arnoldi.extend(each) for each in range(row, size)]))
        for column in columns:
            if not np.isfinite(column).all():
                raise ArpackError(
                    _NO_FACTORISATION, {_NO_FACTORISATION: "The operator gave values that are not finite."}
                )
            is_exhausted = arnoldi.adds_nothing(column, row)
            projected[row : row + 2, row] = column[row].real, 0 if is_exhausted else column[row + 1].real
            row += 1
            if is_exhausted and row < size:
                arnoldi.add(draw(), row)
                break
