"""Counting, or adding up weights, by bin."""

from dataclasses import dataclass

import numpy as np

from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.primitives import CustomCall


@dataclass(frozen=True, slots=True)
class Bincount(CustomCall):
    """Bin numbers (n,), int32 or int64, give int64 counts (bins,).

    Negative numbers count from the end, and those of no bin are left out.
    With weights (n,), int64, float32 or float64, it gives their sums, with the same bits on every run.
    With a `sign` of 1 or -1, float weights count times that, and sums start from -0.0, which changes no number.
    """

    name = "bincount"
    bins: int
    sign: int = 0

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        numbers, *weights = inputs
        inside = (numbers >= -self.bins) & (numbers < self.bins)
        dtype = weights[0].dtype if weights else np.int64
        totals = np.full(self.bins, -0.0 if self.sign else 0, np.promote_types(dtype, np.int64))
        (np.subtract if self.sign < 0 else np.add).at(totals, numbers[inside], weights[0][inside] if weights else 1)
        return (totals.astype(dtype, copy=False),)
