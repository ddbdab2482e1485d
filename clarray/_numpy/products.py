"""Matrix products."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.operands import ArrayLike, node_of
from clarray._core.results import deliver
from clarray.ops import dtypes, graph
from clarray.ops.dtypes import DType
from clarray.ops.node import Node

__all__ = ["dot", "matmul"]


def _product(a: Node, b: Node, dtype: DType) -> Node:
    """A vector counts as a row on the left and a column on the right, and its axis is dropped after."""
    left = graph.reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    right = graph.reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    product = graph.matmul(graph.cast(left, dtype), graph.cast(right, dtype))
    rows, columns = a.shape[-2:-1], b.shape[-1:] if len(b.shape) > 1 else ()
    return graph.reshape(product, product.shape[:-2] + rows + columns)


def _check_aligned(name: str, a: Node, b: Node) -> None:
    axis = max(len(b.shape) - 2, 0)
    if a.shape[-1] != b.shape[axis]:
        raise ValueError(
            f"{name}: shapes {a.shape} and {b.shape} not aligned: "
            f"{a.shape[-1]} (dim {len(a.shape) - 1}) != {b.shape[axis]} (dim {axis})"
        )


def product_type(name: str, a: Node, b: Node, dtype: DTypeLike | None, casting: Any) -> DType:
    kind = np.promote_types(a.dtype, b.dtype) if dtype is None else dtypes.checked(dtype)
    for given in (a.dtype, b.dtype):
        if not np.can_cast(given, kind, casting):
            raise TypeError(
                f"Cannot cast ufunc {name!r} input from {given!r} to {kind!r} with casting rule {casting!r}"
            )
    return kind


def matmul(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> Array:
    """The matrix product, over stacks that broadcast. What is done to its elements next joins its kernel."""
    a, b = node_of(x1), node_of(x2)
    if not a.shape or not b.shape:
        raise ValueError("matmul: an operand does not have enough dimensions; use * for scalars")
    _check_aligned("matmul", a, b)
    kind = product_type("matmul", a, b, dtype, casting)
    return deliver(_product(a, b, kind), out, "matmul", casting)


def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    """The sum over the last axis of `a` and the last but one of `b`."""
    left, right = node_of(a), node_of(b)
    if not left.shape or not right.shape:
        return deliver(graph.call("multiply", left, right), out, "dot", "no")
    _check_aligned("dot", left, right)
    kind, rank = np.promote_types(left.dtype, right.dtype), len(right.shape)
    if rank <= 2:
        return deliver(_product(left, right, kind), out, "dot", "no")
    right = graph.transpose(right, (rank - 2, *range(rank - 2), rank - 1))
    product = _product(left, graph.reshape(right, (right.shape[0], prod(right.shape[1:]))), kind)
    return deliver(graph.reshape(product, left.shape[:-1] + right.shape[1:]), out, "dot", "no")
