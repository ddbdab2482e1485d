"""Running sums and products."""

from typing import Any

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.interop.labelled import respects_labels
from clarray._core.ufuncs.methods import accumulate
from clarray._core.values.operands import ArrayLike, node_of
from clarray.ops.ir import graph

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum"]


def _running(name: str, a: ArrayLike, axis: int | None, dtype: DTypeLike | None, out: Any) -> Array:
    node = node_of(a)
    if axis is None or not node.shape:
        node = graph.reshape(node, (node.size,))
    return accumulate(name, Array(node), 0 if axis is None else axis, dtype, out)


@respects_labels
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Array:
    """The running total along `axis`, or through the flattened array.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return _running("add", a, axis, dtype, out)


@respects_labels
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Array:
    """The running product along `axis`, or through the flattened array.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return _running("multiply", a, axis, dtype, out)


def _cumulative(
    name: str, x: ArrayLike, axis: int | None, dtype: DTypeLike | None, out: Any, initial: int | None
) -> Array:
    x = Array(node_of(x))
    if axis is None and x.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    if initial is None:
        return _running(name, x, axis, dtype, out)
    rest = _running(name, x, axis, dtype, None)
    axis = normalize_axis_index(axis or 0, rest.ndim)
    result = Array(graph.full(tuple(n + (each == axis) for each, n in enumerate(rest.shape)), initial, rest.dtype))
    result[(*(slice(None),) * axis, slice(1, None))] = rest
    return deliver(result._read(), out, name, "unsafe")


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> Array:
    """`cumsum` as the array API has it. `include_initial` puts a 0 first.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return _cumulative("add", x, axis, dtype, out, 0 if include_initial else None)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    include_initial: bool = False,
) -> Array:
    """`cumprod` as the array API has it. `include_initial` puts a 1 first.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    return _cumulative("multiply", x, axis, dtype, out, 1 if include_initial else None)
