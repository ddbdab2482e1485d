"""`scipy.linalg`'s rules for its arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from clarray._core.array import Array
from clarray._core.values.operands import ArrayLike, node_of
from clarray._numpy.joining import stack
from clarray._numpy.views import broadcast_to
from clarray.linalg._inputs import check_finite_values, lapack_type
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import Shape
from clarray.scipy._fallbacks import run_in_scipy


def operands(*values: ArrayLike, check_finite: bool) -> list[Array]:
    """Arrays of the one type in which LAPACK would work on these."""
    nodes = [node_of(value) for value in values]
    if check_finite:
        check_finite_values(*nodes)
    return [Array(graph.cast(node, lapack_type(*nodes))) for node in nodes]


def matrices(a: ArrayLike, check_finite: bool, complaint: str = "expected matrix") -> Array:
    (matrix,) = operands(a, check_finite=check_finite)
    if matrix.ndim < 2:
        raise ValueError(f"{complaint}, not shape {matrix.shape}")
    return matrix


def check_square(matrix: Array, complaint: str = "expected square matrix") -> None:
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"{complaint}, not shape {matrix.shape}")


def with_stack(array: Array, shape: Shape, core_rank: int = 2) -> Array:
    """The array, repeated so that its leading axes are `shape`."""
    return broadcast_to(array, (*shape, *array.shape[array.ndim - core_rank :]))


def one_by_one(
    function: Callable[..., tuple[Any, ...]], *arrays: Array, core_ranks: tuple[int, ...]
) -> tuple[Any, ...]:
    """Call `function` for each problem of stacks that broadcast, and stack its results."""
    pairs = list(zip(arrays, core_ranks, strict=True))
    shape = np.broadcast_shapes(*(array.shape[: array.ndim - rank] for array, rank in pairs))
    if not shape:
        return function(*arrays)
    if 0 in shape:
        raise ValueError("this function does not support zero-size batches.")
    results = [function(*(with_stack(array, shape, rank)[at] for array, rank in pairs)) for at in np.ndindex(shape)]
    stacks = (None if parts[0] is None else stack(parts) for parts in zip(*results, strict=True))
    return tuple(None if each is None else each.reshape(*shape, *each.shape[1:]) for each in stacks)


def in_scipy(name: str, case: str, *args: Any, **kwargs: Any) -> Any:
    """A host fallback, for one case of a function that otherwise runs on the device."""
    return run_in_scipy(getattr(scipy.linalg, name), f"scipy.linalg.{name} {case}", args, kwargs)
