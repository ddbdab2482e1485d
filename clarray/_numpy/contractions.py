"""Products of vectors and tensors."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import deliver
from clarray._core.values.operands import ArrayLike, axes_of, node_of
from clarray._numpy.einstein import summed
from clarray._numpy.products import common_type, dot, product_type
from clarray._numpy.subscripts import Subscripts
from clarray.ops.ir import graph
from clarray.ops.ir.indexmap import picking
from clarray.ops.ir.node import Node
from clarray.ops.ir.structure import conjugated

__all__ = ["inner", "kron", "matvec", "outer", "tensordot", "vdot", "vecdot", "vecmat"]


def _contracted(name: str, a: Node, b: Node, left: tuple[int, ...], right: tuple[int, ...]) -> Array:
    """Sum over these pairs of axes. The other axes of `a`, then of `b`, remain."""
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(f"{name}: shape-mismatch for sum over axes {left} of {a.shape} and {right} of {b.shape}")
    if len(a.shape) == len(b.shape) == len(left) == 1:
        return dot(Array(a), Array(b))
    partner = dict(zip(right, left, strict=True))
    first = "".join(map(chr, range(len(a.shape))))
    second = "".join(chr(partner.get(axis, len(first) + axis)) for axis in range(len(b.shape)))
    output = "".join(label for label in first + second if ord(label) not in left)
    subscripts = Subscripts((first, second), output, dict(zip(first + second, a.shape + b.shape, strict=True)))
    return Array(summed([a, b], subscripts, common_type(a.dtype, b.dtype), [(0, 1)]))


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    """Sum products over the last `axes` axes of `a` and the first of `b`, or over two lists of axes."""
    left, right = node_of(a), node_of(b)
    if np.iterable(axes):
        first, second = axes
    else:
        first, second = range(-operator.index(axes), 0), range(axes)
    pairs = axes_of(first, len(left.shape)), axes_of(second, len(right.shape))
    return _contracted("tensordot", left, right, *pairs)._as_true_array()


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Sum products over the last axes."""
    left, right = node_of(a), node_of(b)
    if not left.shape or not right.shape:
        return Array(graph.call("multiply", left, right))
    return _contracted("inner", left, right, (len(left.shape) - 1,), (len(right.shape) - 1,))


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of `conj(a) * b` over all elements."""
    left, right = node_of(a), node_of(b)
    if left.size != right.size:
        raise ValueError(f"vdot: arrays of sizes {left.size} and {right.size} do not match")
    axes = tuple(range(len(left.shape)))
    return _contracted("vdot", conjugated(left), graph.reshape(right, left.shape), axes, axes)


def outer(a: ArrayLike, b: ArrayLike, out: Any = None) -> Array:
    """The matrix of each element of `a` times each element of `b`.

    It is computed inside the kernel that uses it.
    """
    left, right = node_of(a), node_of(b)
    product = graph.call("multiply", graph.reshape(left, (left.size, 1)), graph.reshape(right, (1, right.size)))
    return deliver(product, out, "outer")


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    factors = node_of(a), node_of(b)
    rank = max(len(factor.shape) for factor in factors)
    left, right = ((1,) * (rank - len(factor.shape)) + factor.shape for factor in factors)
    shape = tuple(map(operator.mul, left, right))
    graph.check_size(shape, common_type(factors[0].dtype, factors[1].dtype))
    outside = graph.reshape(factors[0], tuple(each for extent in left for each in (extent, 1)))
    inside = graph.reshape(factors[1], tuple(each for extent in right for each in (1, extent)))
    return Array(graph.reshape(graph.call("multiply", outside, inside), shape))


def _with_unit_axis(node: Node, axes: tuple[int | None, ...]) -> Node:
    """The node's axes in this order, with a new one for None."""
    return graph.view(node, picking(node.shape, axes), tuple(1 if axis is None else node.shape[axis] for axis in axes))


def _vectors(node: Node, axis: int, as_rows: bool) -> Node:
    """Each vector along `axis` as a matrix of one row, conjugated, or of one column."""
    axis = normalize_axis_index(axis, len(node.shape))
    stack = tuple(each for each in range(len(node.shape)) if each != axis)
    if as_rows:
        return _with_unit_axis(conjugated(node), (*stack, None, axis))
    return _with_unit_axis(node, (*stack, axis, None))


def _stacked_product(name: str, a: Node, b: Node, dtype: DTypeLike | None, casting: Any) -> Node:
    if min(len(a.shape), len(b.shape)) < 2:
        raise ValueError(f"{name}: the matrix does not have enough dimensions")
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"{name}: mismatch in the core dimension (size {b.shape[-2]} is different from {a.shape[-1]})")
    kind = product_type(name, a, b, dtype, casting)
    return graph.matmul(graph.cast(a, kind), graph.cast(b, kind))


def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Any = None,
    *,
    axis: int = -1,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> Array:
    """The sum of `conj(x1) * x2` along `axis`, over stacks that broadcast."""
    rows, columns = _vectors(node_of(x1), axis, True), _vectors(node_of(x2), axis, False)
    product = _stacked_product("vecdot", rows, columns, dtype, casting)
    shape = product.shape[:-2]
    if keepdims:
        at = normalize_axis_index(axis, len(shape) + 1)
        shape = (*shape[:at], 1, *shape[at:])
    return deliver(graph.reshape(product, shape), out, "vecdot", casting)


def matvec(
    x1: ArrayLike, x2: ArrayLike, /, out: Any = None, *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> Array:
    """A stack of matrices times a stack of vectors."""
    product = _stacked_product("matvec", node_of(x1), _vectors(node_of(x2), -1, False), dtype, casting)
    return deliver(graph.reshape(product, product.shape[:-1]), out, "matvec", casting)


def vecmat(
    x1: ArrayLike, x2: ArrayLike, /, out: Any = None, *, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> Array:
    """A stack of vectors, conjugated, times a stack of matrices."""
    product = _stacked_product("vecmat", _vectors(node_of(x1), -1, True), node_of(x2), dtype, casting)
    return deliver(graph.reshape(product, (*product.shape[:-2], product.shape[-1])), out, "vecmat", casting)
