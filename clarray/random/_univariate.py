"""Distributions of single numbers. Each is an elementwise expression, so it is lazy and fuses."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray import special
from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.interop.device import creates
from clarray._core.interop.host import run_on_host
from clarray._core.support import precision
from clarray._core.values.operands import ArrayLike
from clarray._numpy import ufuncs
from clarray._numpy.creation import asarray, empty
from clarray._numpy.elementwise import where
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import FLOAT64, INT64, DType
from clarray.random import _tables
from clarray.random._draws import Draws, Stream, in_double, lifted
from clarray.random._parameters import (
    ANY,
    LARGEST_MEAN,
    MEAN_COUNT,
    NO_CERTAINTY,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    SOME_CHANCE,
    Rule,
    Size,
    modulo_64_bits,
    parameter,
    real_type,
    refuse,
    result_shape,
    size_for,
    whole_numbers,
)  # fmt: skip

_LARGEST_COUNT = 2.0**63 - 1024  # the last float64 that int64 holds


class Univariate:
    """Arguments are as in `numpy.random.Generator`. Parameters may be arrays, and broadcast."""

    _stream: Stream

    def _begin(self, size: Size, **given: tuple[ArrayLike, Rule | None]) -> tuple[Draws, list[Array]]:
        """Check parameters, each given with its rule, and only then take positions from the stream."""
        return self._take(size, *(parameter(name, value, rule) for name, (value, rule) in given.items()))

    def _take(self, size: Size, *values: Any, dtype: DType = FLOAT64) -> tuple[Draws, list[Array]]:
        draws = self._stream.take(result_shape(size, *(each.shape for each in values)), dtype)
        return draws, [asarray(each) for each in values]

    def _standard(self, name: str, size: Size, dtype: DTypeLike, out: Any, *values: Any) -> Draws:
        kind = real_type(name, dtype)
        return self._take(size_for(out, size, kind), *values, dtype=kind)[0]

    def _on_host(self, name: str, *args: Any) -> Array:
        def draw(*values: Any) -> Any:
            return np.asarray(getattr(self._stream.host_generator(), name)(*values))

        result: Array = run_on_host(draw, f"numpy.random.Generator.{name}", args, {})
        return result

    @creates
    def random(self, size: Size = None, dtype: DTypeLike = FLOAT64, out: Any = None) -> Array:
        """Uniform values from 0, and below 1."""
        return deliver(self._standard("random", size, dtype, out).uniform()._read(), out, "random")

    @creates
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike = None,
        size: Size = None,
        dtype: DTypeLike = INT64,
        endpoint: bool = False,
    ) -> Array:
        """Equally likely integers from `low` and below `high`, or from 0 and below `low`."""
        kind: DType = np.dtype(dtype)
        if kind.kind not in "biu":
            raise TypeError(f"Unsupported dtype {kind!r} for integers")
        first, last = map(whole_numbers, (0, low) if high is None else (low, high))
        shape = result_shape(size, np.shape(first), np.shape(last))
        if 0 in shape:
            return empty(shape, kind)
        least, most = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
        refuse(first < least, f"low is out of bounds for {kind}")
        refuse(last > most + (not endpoint), f"high is out of bounds for {kind}")
        messages = ("high <= 0", "high < 0") if high is None else ("low >= high", "low > high")
        refuse(first > last if endpoint else first >= last, messages[bool(endpoint)])
        start = modulo_64_bits(first)
        largest = modulo_64_bits(last) - start - int(not endpoint)
        return Array(graph.cast((start + self._stream.take(shape, kind).integer(largest))._read(), kind))

    def bytes(self, length: int) -> bytes:
        """`length` random bytes, on the host."""
        if length < 0:
            raise ValueError("negative dimensions are not allowed")
        words = self._stream.take((-(-length // 8),)).bits()
        return np.asarray(words).astype("<u8").tobytes()[:length]

    @creates
    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Array:
        """Values spread evenly from `low` to `high`."""
        return self._uniform(size, parameter("low", low), parameter("high", high), in_order=True)

    def _uniform(self, size: Size, low: Any, high: Any, in_order: bool) -> Array:
        with np.errstate(all="ignore"):
            widths = high - low
        if not (abs(widths) < np.inf).all():
            raise OverflowError("high - low range exceeds valid bounds")
        refuse(in_order and widths < 0, "high - low < 0")
        draws, [start, width] = self._take(size, low, widths)
        return start + width * draws.uniform()

    @creates
    def standard_normal(self, size: Size = None, dtype: DTypeLike = FLOAT64, out: Any = None) -> Array:
        """Gaussian values with mean 0 and standard deviation 1."""
        return deliver(self._standard("standard_normal", size, dtype, out).normal()._read(), out, "standard_normal")

    @creates
    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Gaussian values with the mean `loc` and the standard deviation `scale`."""
        draws, [loc, scale] = self._begin(size, loc=(loc, ANY), scale=(scale, NON_NEGATIVE))
        return loc + scale * draws.normal()

    @creates
    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Array:
        """Values whose logarithms are Gaussian, with this `mean` and the standard deviation `sigma`."""
        draws, [mean, sigma] = self._begin(size, mean=(mean, ANY), sigma=(sigma, NON_NEGATIVE))
        return ufuncs.exp(mean + sigma * draws.normal())

    @creates
    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike = FLOAT64, method: str = "zig", out: Any = None
    ) -> Array:
        """Waiting times with mean 1. Both of NumPy's methods are drawn by inversion here."""
        if method not in ("zig", "inv"):
            raise ValueError(f"method must be 'zig' or 'inv', not {method!r}")
        draws = self._standard("standard_exponential", size, dtype, out)
        return deliver(draws.exponential()._read(), out, "standard_exponential")

    @creates
    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Waiting times with the mean `scale`, for events that come at a steady rate."""
        draws, [scale] = self._begin(size, scale=(scale, NON_NEGATIVE))
        return scale * draws.exponential()

    @creates
    def standard_gamma(self, shape: ArrayLike, size: Size = None, dtype: DTypeLike = FLOAT64, out: Any = None) -> Array:
        """Gamma-distributed values with this `shape` and scale 1."""
        shape = parameter("shape", shape, NON_NEGATIVE, real_type("standard_gamma", dtype))
        draws = self._standard("standard_gamma", size, dtype, out, shape)
        return deliver(draws.gamma(shape)._read(), out, "standard_gamma")

    @creates
    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Gamma-distributed values, whose mean is `shape * scale`."""
        draws, [shape, scale] = self._begin(size, shape=(shape, NON_NEGATIVE), scale=(scale, NON_NEGATIVE))
        return scale * draws.gamma(shape)

    @creates
    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Array:
        """Beta-distributed values between 0 and 1, whose mean is `a / (a + b)`."""
        a, b = parameter("a", a, POSITIVE), parameter("b", b, POSITIVE)
        largest = np.fmax(a, b)
        draws, [a, b] = self._take(size, lifted(a, largest), lifted(b, largest))
        return special.expit(draws.log_gamma(a) - draws.log_gamma(b))

    @creates
    def chisquare(self, df: ArrayLike, size: Size = None) -> Array:
        """Values distributed as the sum of `df` squared standard Gaussians."""
        draws, [df] = self._begin(size, df=(df, POSITIVE))
        return draws.chisquare(df)

    @creates
    def noncentral_chisquare(self, df: ArrayLike, nonc: ArrayLike, size: Size = None) -> Array:
        """As `chisquare`, for Gaussians whose squared means add up to `nonc`."""
        draws, [df, nonc] = self._begin(size, df=(df, POSITIVE), nonc=(nonc, NON_NEGATIVE))
        return _noncentral_chisquare(draws, df, nonc)

    @creates
    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Array:
        """Ratios of two chi-square values, each over its degrees of freedom: Fisher's F."""
        draws, [dfnum, dfden] = self._begin(size, dfnum=(dfnum, POSITIVE), dfden=(dfden, POSITIVE))
        return ufuncs.exp(draws.log_gamma(dfnum / 2) - draws.log_gamma(dfden / 2)) / dfnum * dfden

    @creates
    def noncentral_f(self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None) -> Array:
        """As `f`, with a numerator from `noncentral_chisquare`."""
        draws, [dfnum, dfden, nonc] = self._begin(
            size, dfnum=(dfnum, POSITIVE), dfden=(dfden, POSITIVE), nonc=(nonc, NON_NEGATIVE)
        )
        return _noncentral_chisquare(draws, dfnum, nonc) / dfnum / (draws.chisquare(dfden) / dfden)

    @creates
    def standard_t(self, df: ArrayLike, size: Size = None) -> Array:
        """Values of Student's t with `df` degrees of freedom."""
        draws, [df] = self._begin(size, df=(df, POSITIVE))
        return draws.normal() * ufuncs.sqrt(df / draws.chisquare(df))

    @creates
    def standard_cauchy(self, size: Size = None) -> Array:
        """Cauchy-distributed values with median 0 and quartiles -1 and 1."""
        return ufuncs.tan(np.pi * (self._take(size)[0].open_uniform() - 0.5))

    @creates
    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Values whose density falls exponentially on both sides of `loc`, by a factor of e in each `scale`."""
        draws, [loc, scale] = self._begin(size, loc=(loc, ANY), scale=(scale, NON_NEGATIVE))
        signed = 2 * draws.open_uniform() - 1
        return loc + scale * ufuncs.copysign(ufuncs.log1p(-abs(signed)), signed)

    @creates
    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Values whose distribution function is `expit((x - loc) / scale)`."""
        draws, [loc, scale] = self._begin(size, loc=(loc, ANY), scale=(scale, NON_NEGATIVE))
        u = draws.open_uniform()
        return loc + scale * ufuncs.log(u / (1 - u))

    @creates
    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Values of Gumbel's distribution of maxima, with the mode `loc`."""
        draws, [loc, scale] = self._begin(size, loc=(loc, ANY), scale=(scale, NON_NEGATIVE))
        return loc - scale * ufuncs.log(draws.exponential())

    @creates
    def weibull(self, a: ArrayLike, size: Size = None) -> Array:
        """Weibull-distributed values with the shape `a` and scale 1."""
        draws, [a] = self._begin(size, a=(a, NON_NEGATIVE))
        return where(a == 0, 0, draws.exponential() ** (1 / a))[()]

    @creates
    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Lengths of vectors in a plane whose coordinates are Gaussian, with the standard deviation `scale`."""
        draws, [scale] = self._begin(size, scale=(scale, NON_NEGATIVE))
        return scale * ufuncs.sqrt(2 * draws.exponential())

    @creates
    def pareto(self, a: ArrayLike, size: Size = None) -> Array:
        """Values from 0 upwards that exceed x with the chance `(1 + x) ** -a`."""
        draws, [a] = self._begin(size, a=(a, POSITIVE))
        return ufuncs.expm1(draws.exponential() / a)

    @creates
    def power(self, a: ArrayLike, size: Size = None) -> Array:
        """Values between 0 and 1 that lie below x with the chance `x ** a`."""
        draws, [a] = self._begin(size, a=(a, POSITIVE))
        return ufuncs.exp(-draws.exponential() / a)

    @creates
    def triangular(self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None) -> Array:
        """Values whose density rises in a line from `left` to `mode`, and falls in a line to `right`."""
        corners = parameter("left", left), parameter("mode", mode), parameter("right", right)
        refuse(corners[0] > corners[1], "left > mode")
        refuse(corners[1] > corners[2], "mode > right")
        refuse(corners[0] == corners[2], "left == right")
        draws, [left, mode, right] = self._take(size, *corners)
        u, width = draws.uniform(), right - left
        rising = left + ufuncs.sqrt(u * width * (mode - left))
        falling = right - ufuncs.sqrt((1 - u) * width * (right - mode))
        return where(u * width < mode - left, rising, falling)[()]

    @creates
    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> Array:
        """Values of the inverse Gaussian distribution with this `mean` and the shape `scale`."""
        # Michael, Schucany and Haas: a chi-square variate fixes two roots, mean * ratio and mean / ratio.
        draws, [mean, scale] = self._begin(size, mean=(mean, POSITIVE), scale=(scale, POSITIVE))
        half = draws.normal() ** 2 * (mean / (2 * scale))
        ratio = 1 + half + ufuncs.sqrt(half * (2 + half))
        return mean * where(draws.uniform() * (1 + ratio) < 1, ratio, 1 / ratio)

    @creates
    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Array:
        """Counts of independent events, of which `lam` are expected."""
        mean = parameter("lam", lam, MEAN_COUNT)
        if _suits_a_table(mean) and (table := _tables.poisson(float(mean))):
            return self._take(size)[0].weighted(table.chances) + table.first
        with precision.double_if(True):
            draws, [lam] = self._take(size, mean)
            return draws.poisson(lam)

    @creates
    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Array:
        """Counts of successes in `n` trials, each with the chance `p`."""
        chance, trials = parameter("p", p, PROBABILITY), parameter("n", n, NON_NEGATIVE, INT64)
        if _suits_a_table(trials) and trials == 1:
            return self._stream.take(result_shape(size, chance.shape)).successes(chance)
        if _suits_a_table(trials, chance) and (table := _tables.binomial(int(trials), float(chance))):
            return self._take(size)[0].weighted(table.chances) + table.first
        with precision.double_if(True):
            draws, [p, n] = self._take(size, chance, trials)
            return draws.binomial(n, p)

    @creates
    @in_double
    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Array:
        """Counts of failures before the `n`-th success, where each trial has the chance `p`."""
        successes, chance = parameter("n", n, POSITIVE), parameter("p", p, SOME_CHANCE)
        odds = (1 - chance) / chance
        refuse(~(odds * (successes + 10 * successes**0.5) <= LARGEST_MEAN), "n too large or p too small, or n is NaN")
        draws, [successes, odds] = self._take(size, successes, odds)
        return draws.poisson(ufuncs.minimum(draws.gamma(successes) * odds, LARGEST_MEAN))

    @creates
    @in_double
    def geometric(self, p: ArrayLike, size: Size = None) -> Array:
        """Counts of trials up to and with the first success, where each has the chance `p`."""
        draws, [p] = self._begin(size, p=(p, SOME_CHANCE))
        return _trials_until_success(draws, ufuncs.log1p(-p))

    @creates
    @in_double
    def logseries(self, p: ArrayLike, size: Size = None) -> Array:
        """Counts k from 1 upwards, with chances in proportion to `p ** k / k`."""
        # Kemp: a geometric variate whose chance of success is (1 - p) ** U.
        draws, [p] = self._begin(size, p=(p, NO_CERTAINTY))
        return _trials_until_success(draws, ufuncs.log1p(-ufuncs.exp(draws.open_uniform() * ufuncs.log1p(-p))))

    @creates
    def hypergeometric(self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None) -> Array:
        """Counts of good items among `nsample` that are drawn without putting any back. A host fallback."""
        return self._on_host("hypergeometric", ngood, nbad, nsample, size)

    @creates
    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Array:
        """Angles round `mu`, which lie the closer to it the larger `kappa` is. A host fallback."""
        return self._on_host("vonmises", mu, kappa, size)

    @creates
    def zipf(self, a: ArrayLike, size: Size = None) -> Array:
        """Counts k from 1 upwards, with chances in proportion to `k ** -a`. A host fallback."""
        return self._on_host("zipf", a, size)


def _suits_a_table(*parameters: Any) -> bool:
    return dtypes.wants_single() and all(isinstance(each, np.ndarray) and each.ndim == 0 for each in parameters)


def _noncentral_chisquare(draws: Draws, df: Array, nonc: Array) -> Array:
    mean = nonc / 2
    # Beyond the range of counts, a count's spread is below a billionth of its mean.
    count = where(mean <= LARGEST_MEAN, draws.poisson(ufuncs.fmin(mean, LARGEST_MEAN)), mean)
    return draws.chisquare(df + 2 * count)


def _trials_until_success(draws: Draws, log_failure: Array) -> Array:
    return ufuncs.minimum(ufuncs.floor(draws.exponential() / -log_failure), _LARGEST_COUNT).astype(INT64) + 1
