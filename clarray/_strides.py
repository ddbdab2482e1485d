"""What the strides of a NumPy array tell. `accel` asks before the rest of clarray is imported."""

from itertools import accumulate
from typing import Any

from numpy.typing import NDArray


def may_repeat_elements(array: NDArray[Any]) -> bool:
    """Whether two indices may name one element, so that a copy would not take writes as the array does."""
    if array.flags.forc:
        return False
    pairs = zip(array.strides, array.shape, strict=True)
    axes = sorted((abs(stride), extent) for stride, extent in pairs if extent > 1)
    spans = accumulate((stride * (extent - 1) for stride, extent in axes), initial=array.itemsize)
    return any(stride < span for (stride, _), span in zip(axes, spans, strict=False))
