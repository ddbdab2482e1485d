"""The values at a few places of sorted rows, found without sorting."""

from dataclasses import dataclass

import numpy as np

from clarray.ops.dtypes import HostArray
from clarray.ops.primitives import Routine

MOST_RANKS = 255
LONGEST_ROW = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Ranked(Routine):
    """Rows (m, n) of a sortable type and int64 ranks (m, r) give the values (m, r) that a sort would put there."""

    name = "select"

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        rows, ranks = inputs
        return (np.take_along_axis(np.sort(rows), ranks, -1),)
