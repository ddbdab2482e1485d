"""Building nodes: the shape rules of the primitives, and the simplifications that cost nothing."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from clarray.ops import elementwise
from clarray.ops.dtypes import FLOAT16, FLOAT32, INT64, DType, Shape
from clarray.ops.elementwise import Map
from clarray.ops.indexmap import IndexMap, broadcasting, c_strides, identity, picking
from clarray.ops.layout import Layout, as_index_map, dense
from clarray.ops.live import LiveNumber
from clarray.ops.node import SCALAR, Node
from clarray.ops.primitives import Assign, Iota, Matmul, Reduce, Reshape, View, neutral_element

_LARGEST_BYTES = 2**63 - 1


def check_size(shape: Shape, dtype: DType) -> None:
    """Refuse a shape that NumPy would refuse, at the line that asks for it."""
    if any(extent < 0 for extent in shape):
        raise ValueError("negative dimensions are not allowed")
    if prod(extent for extent in shape if extent) * dtype.itemsize > _LARGEST_BYTES:
        raise ValueError(f"array is too big: shape {shape} of {dtype} would take over 2**63 bytes")


@lru_cache(maxsize=4096)
def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] not in (1, result[axis]):
                listed = " ".join(str(each).replace(" ", "") for each in shapes)
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def scalar(value: Any, dtype: DType) -> Node:
    return value.node(dtype) if type(value) is LiveNumber else Node(SCALAR, (), (), dtype, dtype.type(value))


def full(shape: Shape, value: Any, dtype: DType) -> Node:
    return broadcast(scalar(value, dtype), shape)


def iota(count: int) -> Node:
    return Node(Iota(), (), (count,), INT64)


def positions(shape: Shape, axis: int) -> Node:
    """Each element's index along `axis`."""
    axes = tuple(0 if each == axis % len(shape) else None for each in range(len(shape)))
    return view(iota(shape[axis]), picking((shape[axis],), axes), shape)


def apply(op: Map, *inputs: Node) -> Node:
    return Node(op, inputs, broadcast_shapes(*[source.shape for source in inputs]), op.dtype)


def call(name: str, *inputs: Node) -> Node:
    """Apply the elementwise table's operation `name`."""
    return apply(elementwise.loop(name, *[source.dtype for source in inputs]), *inputs)


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else apply(elementwise.cast(dtype), node)


def view(node: Node, index_map: IndexMap, shape: Shape) -> Node:
    op, inputs = node.op, node.inputs
    if type(op) is View and inputs and (shape != node.shape or index_map != identity(shape)):
        index_map, node = index_map.then(op.index_map), inputs[0]
    if shape == node.shape and index_map == identity(shape):
        return node
    return Node(View(index_map), (node,), shape, node.dtype)


def broadcast(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else view(node, broadcasting(node.shape, shape), shape)


def transpose(node: Node, axes: tuple[int, ...]) -> Node:
    return view(node, picking(node.shape, axes), tuple(node.shape[axis] for axis in axes))


def _merged(node: Node, shape: Shape) -> Node:
    op, inputs = node.op, node.inputs
    if type(op) is Reshape and inputs:
        node = inputs[0]
    return node if node.shape == shape else Node(Reshape(), (node,), shape, node.dtype)


def read(node: Node, layout: Layout) -> Node:
    """The elements of `node` that a strided view shows."""
    if 0 in layout.shape:
        return full(layout.shape, 0, node.dtype)
    source, index_map = as_index_map(layout, node.shape)
    if source != node.shape and _covers(layout, node):
        return _merged(node, layout.shape)
    return view(_merged(node, source), index_map, layout.shape)


def reshape(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else read(node, dense(shape))


def write(node: Node, layout: Layout, value: Node) -> Node:
    """`node` with `value`, of its type and the view's shape, written through a strided view."""
    if 0 in layout.shape:
        return node
    if _covers(layout, node):
        return reshape(value, node.shape)
    order = tuple(sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis]))
    if _covers(layout.transposed(order), node):
        return reshape(transpose(value, order), node.shape)
    source, index_map = as_index_map(layout, node.shape)
    return _merged(Node(Assign(index_map), (_merged(node, source), value), source, node.dtype), node.shape)


def _covers(layout: Layout, node: Node) -> bool:
    return prod(layout.shape) == node.size and layout.is_contiguous


def only_reshapes(node: Node) -> bool:
    """Whether `node` has its input's elements in the same order."""
    if isinstance(node.op, View):
        offset, strides = node.op.index_map.strided(c_strides(node.inputs[0].shape))
        return _covers(Layout(offset, node.shape, strides), node.inputs[0])
    return isinstance(node.op, Reshape)


def reduce(name: str, node: Node, axes: tuple[int, ...], keepdims: bool = False) -> Node:
    """Fold `axes` with the table's operation `name`, in the node's own type."""
    if node.dtype == FLOAT16:
        return cast(reduce(name, cast(node, FLOAT32), axes, keepdims), FLOAT16)
    combine = elementwise.loop(name, node.dtype, node.dtype)
    shape = tuple(1 if a in axes else n for a, n in enumerate(node.shape) if keepdims or a not in axes)
    terms = prod(node.shape[axis] for axis in axes)
    if terms == 0:
        if getattr(np, name).identity is None:
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
        return full(shape, neutral_element(combine), node.dtype)
    if terms == 1:
        return reshape(node, shape)
    return Node(Reduce(combine, tuple(sorted(axes))), (node,), shape, node.dtype)


def matmul(a: Node, b: Node) -> Node:
    """The product of stacks (..., m, k) and (..., k, n) of one type, whose leading axes broadcast."""
    if a.dtype == FLOAT16:
        return cast(matmul(cast(a, FLOAT32), cast(b, FLOAT32)), FLOAT16)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.shape[-1] == 0:
        return full(shape, 0, a.dtype)
    return Node(Matmul(), (broadcast(a, batch + a.shape[-2:]), broadcast(b, batch + b.shape[-2:])), shape, a.dtype)
