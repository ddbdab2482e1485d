"""A few singular values, from the eigenvectors of the smaller Gram matrix."""

from math import isfinite
from typing import Any

from clarray._core.support.namespace import unguarded as xp
from clarray.scipy.sparse._arguments import LeftToSciPy
from clarray.scipy.sparse.linalg._eigen import eigsh, gain_of, generator_of
from clarray.scipy.sparse.linalg._iterating import inexact_type, solver
from clarray.scipy.sparse.linalg._operators import aslinearoperator

_SOLVERS = {"arpack", "lobpcg", "propack"}


@solver
def svds(
    A: Any,
    k: int = 6,
    ncv: int | None = None,
    tol: float = 0,
    which: str = "LM",
    v0: Any = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | str = True,
    solver: str = "arpack",
    rng: Any = None,
    options: Any = None,
    *,
    random_state: Any = None,
) -> Any:
    """`u, s, vh` for the `k` largest or smallest singular values, in increasing order.

    The solvers "lobpcg" and "propack" are host fallbacks.
    """
    if (method := str(solver).lower()) not in _SOLVERS:
        raise ValueError(f"solver must be one of {_SOLVERS}.")
    if method != "arpack":
        raise LeftToSciPy
    if rng is not None and random_state is not None:
        raise TypeError("svds() got multiple values for argument now known as `rng`")
    matrix, which = aslinearoperator(A), str(which).upper()
    _check(matrix, k, ncv, tol, which, v0, maxiter, return_singular_vectors)
    is_wide = matrix.shape[0] < matrix.shape[1]
    tall = matrix.H if is_wide else matrix
    random = generator_of(random_state if rng is None else rng)
    start = random.standard_normal(tall.shape[1]) if v0 is None else v0
    ncv, maxiter = (each and int(each) for each in (ncv, maxiter))
    probe = xp.asarray(random.uniform(-1, 1, tall.shape[1]), dtype := inexact_type(tall.dtype))
    scaled = tall * dtype.type(1 / gain_of(tall.matvec, probe))
    _, basis = eigsh(scaled.H @ scaled, int(k), which=which, v0=start, ncv=ncv, maxiter=maxiter, tol=tol**2, rng=random)
    image = tall.matmat(basis)
    if not return_singular_vectors:
        return xp.linalg.svdvals(image)[::-1]
    left, values, right = xp.linalg.svd(image, full_matrices=False)
    left, right = left[:, ::-1], basis @ right[::-1].conj().T
    u, v = (right, left) if is_wide else (left, right)
    return (
        None if return_singular_vectors == "vh" else u,
        values[::-1],
        None if return_singular_vectors == "u" else v.conj().T,
    )


def _check(A: Any, k: Any, ncv: Any, tol: Any, which: str, v0: Any, maxiter: Any, vectors: Any) -> None:
    order = min(A.shape)
    if A.dtype.kind not in "iufc":
        raise ValueError("`A` must be of numeric data type.")
    if order == 0:
        raise ValueError("`A` must not be empty.")
    if int(k) != k or not 0 < k < order:
        raise ValueError("`k` must be an integer satisfying `0 < k < min(A.shape)`.")
    if ncv is not None and (int(ncv) != ncv or not k < ncv < order):
        raise ValueError("`ncv` must be an integer satisfying `k < ncv < min(A.shape)`.")
    if tol < 0 or not isfinite(tol):
        raise ValueError("`tol` must be a non-negative floating point value.")
    if which not in ("LM", "SM"):
        raise ValueError("`which` must be in {'LM', 'SM'}.")
    if v0 is not None and xp.asarray(v0).dtype.kind not in "fc":
        raise ValueError("`v0` must be of floating or complex floating data type.")
    if v0 is not None and xp.shape(v0) != (order,):
        raise ValueError(f"`v0` must have shape {(order,)}.")
    if maxiter is not None and (int(maxiter) != maxiter or maxiter <= 0):
        raise ValueError("`maxiter` must be a positive integer.")
    if vectors not in {True, False, "vh", "u"}:
        raise ValueError("`return_singular_vectors` must be in {True, False, 'vh', 'u'}.")
