"""Library functions as plain loops, which are compiled like the user's. Their indices are not checked."""

from typing import Any

import numpy as np

_SHORT = 16  # a span that is sorted without merging


def total(items: Any, result: Any) -> Any:
    for item in items:
        result = result + item
    return result


def largest(items: Any) -> Any:
    """Unlike NumPy's, it passes over a NaN that is not the first item."""
    best = items[0]
    for item in items:
        best = max(best, item)
    return best


def smallest(items: Any) -> Any:
    best = items[0]
    for item in items:
        best = min(best, item)
    return best


def contains(items: Any, value: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item == value:
            return True
    return False


def running_sum(values: Any, out: Any) -> None:
    result = out.dtype.type(0)
    for k in range(len(values)):
        result = out.dtype.type(result + values[k])
        out[k] = result


def running_product(values: Any, out: Any) -> None:
    result = out.dtype.type(1)
    for k in range(len(values)):
        result = out.dtype.type(result * values[k])
        out[k] = result


def _is_before(a: Any, b: Any) -> Any:
    """NaNs come last."""
    return (a == a) & (not a >= b)


def _sort_run(keys: Any, order: Any, into: Any, order_into: Any, low: int, high: int) -> None:
    """A key's place is the count of those that go before it. That takes no branch, which would be guessed wrong."""
    for k in range(low, high):
        key, at = keys[k], low
        for other in range(low, high):
            at += _is_before(keys[other], key) | ((other < k) & (not _is_before(key, keys[other])))
        into[at] = key
        if order is not None:
            order_into[at] = order[k]


def _merge(keys: Any, order: Any, into: Any, order_into: Any, low: int, middle: int, high: int) -> None:
    """From both ends at once, since each step must wait for the one before."""
    left, right, last_left, last_right = low, middle, middle - 1, high - 1
    for k in range((high - low + 1) >> 1):
        takes_right = (left >= middle) | ((right < high) & _is_before(keys[min(right, high - 1)], keys[left]))
        ends_left = (last_right < middle) | ((last_left >= low) & _is_before(keys[last_right], keys[max(last_left, 0)]))
        first, last = left + (right - left) * takes_right, last_right + (last_left - last_right) * ends_left
        into[low + k], into[high - 1 - k] = keys[first], keys[last]
        if order is not None:
            order_into[low + k], order_into[high - 1 - k] = order[first], order[last]
        left, right = left + (not takes_right), right + takes_right
        last_left, last_right = last_left - ends_left, last_right - (not ends_left)


def merge_sort(keys: Any, order: Any) -> None:
    """Stable, and in place. `order` is None, or is moved along."""
    count = len(keys)
    spare, spare_order, width = np.empty_like(keys), None if order is None else np.empty_like(order), _SHORT
    for low in range(0, count, _SHORT):
        _sort_run(keys, order, spare, spare_order, low, min(low + _SHORT, count))
    while True:
        keys[:] = spare
        if order is not None:
            order[:] = spare_order
        if width >= count:
            return
        for low in range(0, count, 2 * width):
            _merge(keys, order, spare, spare_order, low, min(low + width, count), min(low + 2 * width, count))
        width *= 2


def _select(values: Any, rank: int) -> None:
    """Hoare's method: put the value of this rank in its place, with none larger before it. There are no NaNs."""
    low, high = 0, len(values) - 1
    while low < high:
        first, middle, last = values[low], values[(low + high) >> 1], values[high]
        pivot, left, right = max(min(first, middle), min(max(first, middle), last)), low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while pivot < values[right]:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < rank:
            low = left
        if rank < left:
            high = right


def median(values: Any) -> Any:
    """It reorders them."""
    count = len(values)
    if count == 0 or (values != values).any():
        return np.nan
    _select(values, count // 2)
    return (values[: count // 2].max() / 2 + values[count // 2] / 2) if count % 2 == 0 else values[count // 2] / 1


def search(ordered: Any, value: Any, is_right: bool) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        if not _is_before(value, ordered[middle]) if is_right else _is_before(ordered[middle], value):
            low = middle + 1
        else:
            high = middle
    return low


def interpolate(x: Any, xs: Any, ys: Any) -> Any:
    above = search(xs, x, True)
    if x != x:
        return np.nan
    if above == 0 or above == len(xs) or x == xs[above - 1]:
        return ys[max(above - 1, 0)] / 1
    slope = (ys[above] - ys[above - 1]) / (xs[above] - xs[above - 1])
    for end in (above - 1, above):  # an infinite value may leave a NaN from one end only
        result = slope * (x - xs[end]) + ys[end]
        if result == result:
            return result
    return ys[above] / 1 if ys[above] == ys[above - 1] else result


def bincount(values: Any, weights: Any, least: int) -> Any:
    if len(values) and values.min() < 0:
        raise ValueError("bincount takes no negative values")
    length = max(np.int64(values.max()) + 1 if len(values) else 0, least)
    counts = np.zeros(length, np.int64 if weights is None else np.float64)
    for k in range(len(values)):
        counts[values[k]] += 1 if weights is None else weights[k]
    return counts


def histogram(values: Any, bins: int, ends: Any) -> Any:
    """As in NumPy, the edges decide where rounding leaves a doubt."""
    if bins < 1:
        raise ValueError("`bins` must be positive")
    if ends is not None:
        low, high = ends[0] / 1, ends[1] / 1
    elif len(values):
        low, high = values.min() / 1, values.max() / 1
    else:
        low, high = 0.0, 1.0
    if not (low <= high and np.isfinite(high - low)):
        raise ValueError("the range of a histogram must be finite, and in order")
    if low == high:
        low, high = low - 0.5, high + 0.5
    edges, counts, scale = np.linspace(low, high, bins + 1), np.zeros(bins, np.int64), bins / (high - low)
    for value in values:
        if low <= value <= high:
            at = max(min(int((value - low) * scale), bins - 1), 0)
            at += (at < bins - 1 and value >= edges[at + 1]) - (at > 0 and value < edges[at])
            counts[at] += 1
    return counts, edges


def shuffle(values: Any) -> None:
    for k in range(len(values) - 1, 0, -1):
        other = np.random.randint(k + 1)
        values[k], values[other] = values[other], values[k]


def _eliminate(a: Any, b: Any) -> Any:
    """Gaussian elimination with row exchanges, in place. Gives their sign, or 0 if a pivot is zero."""
    sign = 1
    for k in range(len(a)):
        best = k
        for i in range(k + 1, len(a)):
            if abs(a[i, k].real) + abs(a[i, k].imag) > abs(a[best, k].real) + abs(a[best, k].imag):
                best = i
        if a[best, k] == 0:
            return 0
        if best != k:
            sign = -sign
            for j in range(a.shape[1]):
                a[k, j], a[best, j] = a[best, j], a[k, j]
            for j in range(b.shape[1]):
                b[k, j], b[best, j] = b[best, j], b[k, j]
        for i in range(k + 1, len(a)):
            factor = a[i, k] / a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= factor * a[k, j]
            for j in range(b.shape[1]):
                b[i, j] -= factor * b[k, j]
    return sign


def solve(a: Any, b: Any) -> None:
    """In place, for a matrix of right-hand sides."""
    if _eliminate(a, b) == 0:
        raise np.linalg.LinAlgError("Singular matrix")
    for k in range(len(a) - 1, -1, -1):
        pivot = a[k, k]
        for j in range(b.shape[1]):
            b[k, j] /= pivot
        for i in range(k):
            factor = a[i, k]
            for j in range(b.shape[1]):
                b[i, j] -= factor * b[k, j]


def determinant(a: Any) -> Any:
    result = a.dtype.type(_eliminate(a, a[:, :0]))
    for k in range(len(a) if result != 0 else 0):
        result *= a[k, k]
    return result


def cholesky(a: Any, lower: Any) -> None:
    """Into zeros."""
    for j in range(len(a)):
        square = (a[j, j] - np.vdot(lower[j, :j], lower[j, :j])).real
        if not square > 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        lower[j, j] = root = np.sqrt(square)
        for i in range(j + 1, len(a)):
            lower[i, j] = (a[i, j] - np.vdot(lower[j, :j], lower[i, :j])) / root
