"""The chances of counts, from which one with fixed parameters is drawn where the user asks for single precision.

Rejection sampling needs float64 on the device. A table needs it only here, for a few numbers.
"""

from collections.abc import Callable
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from clarray.ops.ir.dtypes import HostArray

_WIDEST_SPREAD = 1000


class Table(NamedTuple):
    first: int  # the count that has the first chance
    chances: HostArray


def _around(mean: float, variance: float, last: float, ratio: Callable[[HostArray], Any]) -> Table | None:
    """`ratio(k)` is the chance of k over that of k - 1. The counts left out have a chance below 1e-20 in all."""
    if variance == 0:
        return Table(int(mean), np.ones(1))
    if variance > _WIDEST_SPREAD**2:
        return None
    reach = 10 * sqrt(variance) + 32
    first = int(max(mean - reach, 0))
    with np.errstate(divide="ignore", under="ignore"):
        logs = np.append(0, np.log(ratio(np.arange(first + 1, int(min(mean + reach, last)) + 1.0))).cumsum())
        chances = np.exp(logs - logs.max())
        return Table(first, chances / chances.sum())


def poisson(mean: float) -> Table | None:
    return _around(mean, mean, np.inf, lambda k: mean / k)


def binomial(n: int, p: float) -> Table | None:
    if n > 2**52:
        return None
    return _around(n * p, n * p * (1 - p), n, lambda k: (n + 1 - k) / k * (p / (1 - p)))
