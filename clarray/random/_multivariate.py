"""Distributions of vectors, which lie along the last axis."""

from typing import Any

from clarray import special
from clarray._core.array import Array
from clarray._core.interop.device import creates
from clarray._core.values.operands import ArrayLike
from clarray._numpy import ufuncs
from clarray._numpy.creation import arange, asarray, zeros
from clarray._numpy.elementwise import where
from clarray._numpy.logic import allclose
from clarray._numpy.views import broadcast_to
from clarray.backends.support import errors
from clarray.linalg._cholesky import cholesky
from clarray.linalg._eigen import eigh
from clarray.linalg._svd import svd
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import INT64
from clarray.random._draws import in_double, lifted
from clarray.random._parameters import NON_NEGATIVE, PROBABILITY, Size, parameter, refuse, result_shape
from clarray.random._univariate import Univariate


def _square_root(cov: Array, method: str) -> Array:
    """R with R.T @ R = cov. The symmetric root does not depend on the signs that a device gives to vectors."""
    if method == "cholesky":
        return cholesky(cov).T
    if method == "svd":
        _, values, rows = svd(cov)
    else:
        values, columns = eigh(cov)
        rows = columns.T
    root: Array = (rows.T * ufuncs.sqrt(abs(values))) @ rows
    return root


class Multivariate(Univariate):
    @creates
    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> Array:
        """Vectors of shares that add up to 1, with means in proportion to `alpha`."""
        alphas = parameter("alpha", alpha, NON_NEGATIVE)
        if alphas.ndim != 1:
            raise ValueError(f"alpha must have one dimension, not {alphas.ndim}")
        draws = self._stream.take(result_shape(size) + alphas.shape)
        if 0 in draws.shape or not alphas.any():
            return zeros(draws.shape)
        return special.softmax(draws.log_gamma(lifted(alphas, alphas.max())), axis=-1)

    @creates
    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> Array:
        """How many of `n` trials have each outcome. The last outcome has whatever chance the others leave."""
        return self._multinomial(n, pvals, size, excess=1e-6 if dtypes.wants_single() else 1e-12)

    @in_double
    def _multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size, excess: float) -> Array:
        trials, chances = parameter("n", n, NON_NEGATIVE, INT64), parameter("pvals", pvals, PROBABILITY)
        if chances.ndim == 0 or chances.shape[-1] == 0:
            raise ValueError("pvals must have at least 1 dimension and the last dimension must be greater than 0.")
        *stack, outcomes = chances.shape
        others = chances[..., :-1].sum(axis=-1)
        refuse(others > 1 + excess, "sum(pvals[:-1]) > 1.0")
        shape = result_shape(size, trials.shape, tuple(stack))
        # Counts are halved again and again by binomial draws, so many outcomes take few launches.
        levels = (outcomes - 1).bit_length()
        padded = zeros((*stack, 1 << levels))
        padded[..., :outcomes] = chances
        padded[..., outcomes - 1] = ufuncs.maximum(1 - others, 0)
        counts = broadcast_to(asarray(trials)[..., None], (*shape, 1))
        for level in range(levels):
            halves = padded.reshape(*stack, 1 << level, 2, 1 << (levels - level - 1)).sum(axis=-1)
            share = where(halves[..., 1] == 0, 1, halves[..., 0] / (halves[..., 0] + halves[..., 1]))
            first = self._stream.take(counts.shape).binomial(counts, share)[..., None]
            counts = where(arange(2) == 0, first, counts[..., None] - first).reshape(*shape, 2 << level)
        return counts[..., :outcomes].copy()

    @creates
    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        """Gaussian vectors with this mean and covariance matrix."""
        if method not in ("eigh", "svd", "cholesky"):
            raise ValueError("method must be one of {'eigh', 'svd', 'cholesky'}")
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError("check_valid must equal 'warn', 'raise', or 'ignore'")
        centre, matrix = asarray(parameter("mean", mean)), asarray(parameter("cov", cov))
        if centre.ndim != 1:
            raise ValueError("mean must be 1 dimensional")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError("cov must be 2 dimensional and square")
        if len(centre) != len(matrix):
            raise ValueError("mean and cov must have same length")
        root = _square_root(matrix, method)
        needs_check = check_valid != "ignore" and method != "cholesky"
        rounding = 1e-4 * abs(matrix).max(initial=0) if matrix.dtype == dtypes.FLOAT32 else 0  # far more than `tol`
        if needs_check and not allclose(root.T @ root, matrix, rtol=tol, atol=tol + rounding):
            message = "covariance is not symmetric positive-semidefinite."
            if check_valid == "raise":
                raise ValueError(message)
            errors.warn(message, RuntimeWarning)
        return centre + self._stream.take(result_shape(size) + centre.shape).normal() @ root

    @creates
    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: Any, size: Size = None, method: str = "marginals"
    ) -> Array:
        """Counts of each colour among `nsample` items drawn without putting any back. A host fallback."""
        return self._on_host("multivariate_hypergeometric", colors, nsample, size, method)
