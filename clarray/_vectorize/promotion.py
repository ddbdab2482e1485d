"""The types that Python's numbers have when a signature is chosen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 2}


def with_default_types(kinds: Sequence[Any]) -> Sequence[Any]:
    """As in NumPy, Python's numbers suit a narrow type only beside an array of their kind, or of a higher one."""
    numbers = [_RANKS[np.dtype(each).kind] for each in kinds if isinstance(each, type)]
    arrays = [_RANKS.get(each.kind, 0) for each in kinds if isinstance(each, np.dtype)]
    if max(numbers, default=0) <= max(arrays, default=0):
        return kinds
    return [np.dtype(each) if isinstance(each, type) else each for each in kinds]
