"""Building nodes: the shape rules of the primitives, and the simplifications that cost nothing."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, INT64, DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap, broadcasting, c_strides, identity, picking
from clarray.ops.ir.layout import Layout, as_index_map, dense
from clarray.ops.ir.live import LiveNumber
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.ir.primitives import Assign, Iota, Matmul, Reduce, Reshape, View, neutral_element

_LARGEST_BYTES = 2**63 - 1
_IOTA, _MATMUL, _RESHAPE = Iota(), Matmul(), Reshape()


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
    is_live = issubclass(type(value), LiveNumber)
    return value.node(dtype) if is_live else Node(SCALAR, (), (), dtype, dtype.type(value))


def full(shape: Shape, value: Any, dtype: DType) -> Node:
    return broadcast(scalar(value, dtype), shape)


def iota(count: int) -> Node:
    return Node(_IOTA, (), (count,), INT64)


def is_generated(node: Node) -> bool:
    """Whether any kernel can make this value for nothing."""
    return node.op is SCALAR or isinstance(node.op, Iota)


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
    return _through(node, _view_of(node.shape, index_map, shape), shape)


@lru_cache(maxsize=4096)
def _view_of(source: Shape, index_map: IndexMap, shape: Shape) -> View | None:
    """None if the view shows its source as it is. Sharing operations also makes plans quick to look up."""
    return None if shape == source and index_map == identity(shape) else View(index_map)


def _through(node: Node, seen: View | None, shape: Shape) -> Node:
    op, inputs = node.op, node.inputs
    if seen and type(op) is View and inputs:
        node = inputs[0]
        seen = _view_of(node.shape, seen.index_map.then(op.index_map), shape)
    return Node(seen, (node,), shape, node.dtype) if seen else node


def broadcast(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else view(node, broadcasting(node.shape, shape), shape)


def transpose(node: Node, axes: tuple[int, ...]) -> Node:
    return view(node, picking(node.shape, axes), tuple(node.shape[axis] for axis in axes))


def _merged(node: Node, shape: Shape) -> Node:
    op, inputs = node.op, node.inputs
    if type(op) is Reshape and inputs:
        node = inputs[0]
    return node if node.shape == shape else Node(_RESHAPE, (node,), shape, node.dtype)


def read(node: Node, layout: Layout) -> Node:
    """The elements of `node` that a strided view shows."""
    if 0 in layout.shape:
        return full(layout.shape, 0, node.dtype)
    source, seen = _reading(layout, node.shape)
    return _through(node if source == node.shape else _merged(node, source), seen, layout.shape)


@lru_cache(maxsize=4096)
def _reading(layout: Layout, shape: Shape) -> tuple[Shape, View | None]:
    """A strided view as a reshape and an index map."""
    source, index_map = as_index_map(layout, shape)
    if source != shape and _covers(layout, shape):
        return layout.shape, None
    return source, _view_of(source, index_map, layout.shape)


def reshape(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else read(node, dense(shape))


def write(node: Node, layout: Layout, value: Node) -> Node:
    """`node` with `value`, of its type and the view's shape, written through a strided view."""
    if 0 in layout.shape:
        return node
    source, assign, order = _writing(layout, node.shape)
    if assign is None:
        return reshape(transpose(value, order) if order else value, node.shape)
    if source == node.shape:
        return Node(assign, (node, value), source, node.dtype)
    return _merged(Node(assign, (_merged(node, source), value), source, node.dtype), node.shape)


@lru_cache(maxsize=4096)
def _writing(layout: Layout, shape: Shape) -> tuple[Shape, Assign | None, tuple[int, ...]]:
    """A write as a reshape and an assignment. One that replaces everything has none, but may need a transpose."""
    if _covers(layout, shape):
        return shape, None, ()
    order = tuple(sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis]))
    if _covers(layout.transposed(order), shape):
        return shape, None, order
    source, index_map = as_index_map(layout, shape)
    return source, Assign(index_map), ()


def _covers(layout: Layout, shape: Shape) -> bool:
    return prod(layout.shape) == prod(shape) and layout.is_contiguous


def only_reshapes(node: Node) -> bool:
    """Whether `node` has its input's elements in the same order."""
    if type(node.op) is View:
        return _keeps_order(node.op.index_map, node.inputs[0].shape, node.shape)
    return type(node.op) is Reshape


@lru_cache(maxsize=4096)
def _keeps_order(index_map: IndexMap, source: Shape, shape: Shape) -> bool:
    offset, strides = index_map.strided(c_strides(source))
    return _covers(Layout(offset, shape, strides), source)


def reduce(name: str, node: Node, axes: tuple[int, ...], keepdims: bool = False) -> Node:
    """Fold `axes` with the table's operation `name`, in the node's own type."""
    if node.dtype == FLOAT16:
        return cast(reduce(name, cast(node, FLOAT32), axes, keepdims), FLOAT16)
    op, shape, terms = _reducing(name, node.dtype, node.shape, axes, keepdims)
    if terms == 0:
        if getattr(np, name).identity is None:
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
        return full(shape, neutral_element(op.combine), node.dtype)
    return reshape(node, shape) if terms == 1 else Node(op, (node,), shape, node.dtype)


@lru_cache(maxsize=4096)
def _reducing(
    name: str, dtype: DType, shape: Shape, axes: tuple[int, ...], keepdims: bool
) -> tuple[Reduce, Shape, int]:
    """The operation, its result's shape, and how many terms each result has."""
    op = Reduce(elementwise.loop(name, dtype, dtype), tuple(sorted(axes)))
    return op, reduced_shape(shape, axes, keepdims), prod(shape[axis] for axis in axes)


def reduced_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    return tuple(1 if a in axes else n for a, n in enumerate(shape) if keepdims or a not in axes)


def matmul(a: Node, b: Node) -> Node:
    """The product of stacks (..., m, k) and (..., k, n) of one type, whose leading axes broadcast."""
    if a.dtype == FLOAT16:
        return cast(matmul(cast(a, FLOAT32), cast(b, FLOAT32)), FLOAT16)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.shape[-1] == 0:
        return full(shape, 0, a.dtype)
    return Node(_MATMUL, (broadcast(a, batch + a.shape[-2:]), broadcast(b, batch + b.shape[-2:])), shape, a.dtype)
