"""Where each of NumPy's quantile methods looks among n sorted values (Hyndman and Fan, 1996).

`xp` is NumPy where n is a number, and clarray where each row has an n of its own on the device.
"""

from typing import Any, NamedTuple

import numpy as np

# The k-th of n values is taken for the quantile (k - alpha) / (n + 1 - alpha - beta).
_ALPHA_AND_BETA = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}
METHODS = (
    "linear", "inverted_cdf", "averaged_inverted_cdf", "closest_observation", "midpoint", *_ALPHA_AND_BETA, *_ROUNDINGS,
)  # fmt: skip


class Ranks(NamedTuple):
    """A quantile lies `share` of the way from the value of one rank to that of the other, or is the first."""

    lower: Any
    upper: Any = None
    share: Any = None


def ranks_for(xp: Any, method: str, n: Any, q: Any) -> Ranks:
    last = n - 1
    if xp is not np and q.dtype.kind == "f":
        n = n.astype(q.dtype)  # as a Python integer would be

    def bounded(rank: Any) -> Any:
        return xp.maximum(xp.minimum(rank.astype(np.int64), last), 0)

    if method in _ROUNDINGS:
        return Ranks(bounded(getattr(xp, _ROUNDINGS[method])((n - 1) * q)))
    if method == "inverted_cdf":
        return Ranks(bounded(xp.ceil(n * q - 1)))
    if method == "closest_observation":  # a tie goes to the even order statistic, counting from one
        return Ranks(bounded(xp.rint(n * q) - 1))
    if method == "linear" and q.dtype.kind != "f":
        return Ranks(bounded((n - 1) * q))

    if method in _ALPHA_AND_BETA:
        alpha, beta = _ALPHA_AND_BETA[method]
        place = n * q + (alpha + q * (1 - alpha - beta)) - 1
    elif method == "midpoint":
        place = (xp.floor((n - 1) * q) + xp.ceil((n - 1) * q)) / 2
    else:
        place = (n - 1) * q if method == "linear" else n * q - 1
    lower = xp.floor(place)
    share = place - lower
    if method == "averaged_inverted_cdf":
        share = xp.where(share == 0, 0.5, 1).astype(share.dtype)
    return Ranks(bounded(lower), bounded(lower.astype(np.int64) + 1), share)
