"""Matrix products."""

from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.values.operands import ArrayLike, node_among
from clarray._core.values.orders import in_order, wants_fortran
from clarray._numpy.views import moveaxis
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.indexmap import picking
from clarray.ops.ir.node import Node

__all__ = ["dot", "matmul"]


def _product(a: Node, b: Node, dtype: DType) -> Node:
    """A vector counts as a row on the left and a column on the right, and its axis is dropped after."""
    if a.dtype is not dtype or b.dtype is not dtype:
        a, b = graph.cast(a, dtype), graph.cast(b, dtype)
    if len(a.shape) == len(b.shape) == 1:
        return graph.dot(a, b)
    if len(a.shape) == 1:
        product = graph.matmul(_with_axes(a, (None, 0), (1, *a.shape)), b)
        last = len(product.shape) - 1
        return _with_axes(product, (*range(last - 1), last), b.shape[:-2] + b.shape[-1:])
    if len(b.shape) == 1:
        product = graph.matmul(a, _with_axes(b, (0, None), (*b.shape, 1)))
        return _with_axes(product, tuple(range(len(a.shape) - 1)), a.shape[:-1])
    return graph.matmul(a, b)


def _with_axes(node: Node, axes: tuple[int | None, ...], shape: Shape) -> Node:
    """`graph.reshape`, where that only adds or drops an axis of extent 1."""
    return graph.reshape(node, shape) if 0 in shape else graph.view(node, picking(node.shape, axes), shape)


def _check_aligned(name: str, a: Node, b: Node) -> None:
    axis = len(b.shape) - 2 if len(b.shape) > 1 else 0
    if a.shape[-1] != b.shape[axis]:
        raise ValueError(
            f"{name}: shapes {a.shape} and {b.shape} not aligned: "
            f"{a.shape[-1]} (dim {len(a.shape) - 1}) != {b.shape[axis]} (dim {axis})"
        )


def common_type(*given: DType) -> DType:
    """NumPy's promotion, which brings no double in where the user asks for single precision."""
    kind = reduce(np.promote_types, given)
    return kind if kind in given or any(map(dtypes.is_double, given)) else dtypes.checked(kind)


def product_type(name: str, a: Node, b: Node, dtype: DTypeLike | None, casting: Any) -> DType:
    if dtype is None and a.dtype == b.dtype and casting == "same_kind":
        return a.dtype
    kind = common_type(a.dtype, b.dtype) if dtype is None else dtypes.checked(dtype)
    for given in (a.dtype, b.dtype):
        if not dtypes.can_cast(given, kind, casting):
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
    order: str | None = "K",
    subok: bool = True,  # there are no subclasses to keep
    axes: Any = None,
) -> Array:
    """The matrix product `x1 @ x2`, over stacks that broadcast.

    What is done to its elements next joins its kernel, and a chain of products may be regrouped to save work. The terms
    are combined in another order than in NumPy, so the last bits may differ. It is a function, where NumPy's is a
    ufunc.
    """
    if axes is not None:
        if len(axes) != 3:
            raise ValueError("matmul: axes should be a list with an entry for both operands and for the result")
        x1, x2 = moveaxis(x1, axes[0], _last_axes(axes[0])), moveaxis(x2, axes[1], _last_axes(axes[1]))
    a, b = node_among(x1, [x2]), node_among(x2, [x1])
    if not a.shape or not b.shape:
        raise ValueError("matmul: an operand does not have enough dimensions; use * for scalars")
    _check_aligned("matmul", a, b)
    product = _product(a, b, product_type("matmul", a, b, dtype, casting))
    if axes is not None:
        product = moveaxis(Array(product), _last_axes(axes[2]), axes[2])._read()
    if order != "K" and wants_fortran(order) and out is None and product.shape:
        return in_order(Array, product, fortran=True)
    return deliver(product, out, "matmul", casting)


def _last_axes(axes: Any) -> tuple[int, ...]:
    return tuple(range(-np.size(axes), 0))


def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`.

    The terms are combined in another order than in NumPy, so the last bits may differ.
    """
    left, right = node_among(a, [b]), node_among(b, [a])
    if len(left.shape) == 1 and left.shape == right.shape and left.dtype is right.dtype:
        return deliver(graph.dot(left, right), out, "dot", "no")
    if not left.shape or not right.shape:
        return deliver(graph.call("multiply", left, right), out, "dot", "no")
    _check_aligned("dot", left, right)
    kind = left.dtype if left.dtype is right.dtype else common_type(left.dtype, right.dtype)
    if (rank := len(right.shape)) <= 2:
        return deliver(_product(left, right, kind), out, "dot", "no")
    right = graph.transpose(right, (rank - 2, *range(rank - 2), rank - 1))
    product = _product(left, graph.reshape(right, (right.shape[0], prod(right.shape[1:]))), kind)
    return deliver(graph.reshape(product, left.shape[:-1] + right.shape[1:]), out, "dot", "no")
