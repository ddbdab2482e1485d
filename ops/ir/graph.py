"""Building nodes: the shape rules of the primitives, and the simplifications that cost nothing."""

from functools import lru_cache
from math import prod
from operator import le
from typing import Any

import numpy as np

from clarray.ops.ir import elementwise, symbols
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, INT64, DType, Shape
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap, at_rest_where_single, broadcasting, c_strides, identity, picking
from clarray.ops.ir.layout import Layout, Slicing, along_axes, as_index_map, as_layout, dense
from clarray.ops.ir.live import LiveNumber
from clarray.ops.ir.node import CLOCK, SCALAR, Node, from_number, from_one, from_two
from clarray.ops.ir.primitives import Assign, Dot, Iota, Matmul, Reduce, Reshape, Roll, View, neutral_element

_LARGEST_BYTES = 2**63 - 1
_SMALL_PART, _SMALL_SIZE = 32, 1 << 15
_WIDEST_STENCIL = 4
_DOT, _IOTA, _MATMUL, _RESHAPE = Dot(), Iota(), Matmul(), Reshape()
_bare = object.__new__


def check_size(shape: Shape, dtype: DType) -> None:
    """Refuse a shape that NumPy would refuse, at the line that asks for it."""
    if shape and min(shape) < 0:
        raise ValueError("negative dimensions are not allowed")
    if prod(filter(None, shape)) * dtype.itemsize > _LARGEST_BYTES:
        raise ValueError(f"array is too big: shape {shape} of {dtype} would take over 2**63 bytes")


def broadcast_shapes(*shapes: Shape) -> Shape:
    if len(shapes) == 2:
        a, b = shapes
        if not b or a == b:
            return a
        if not a:
            return b
    return _broadcast_shapes(shapes)


@lru_cache(maxsize=4096)
def _broadcast_shapes(shapes: tuple[Shape, ...]) -> Shape:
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
    return value.node(dtype) if is_live else from_number(dtype.type(value), dtype)


def full(shape: Shape, value: Any, dtype: DType) -> Node:
    return broadcast(scalar(value, dtype), shape)


def iota(count: int) -> Node:
    return Node(_IOTA, (), (count,), INT64)


def is_generated(node: Node) -> bool:
    """Whether any kernel can make this value for nothing."""
    return node.op is SCALAR or isinstance(node.op, Iota)


def positions(shape: Shape, axis: int) -> Node:
    """Each element's index along `axis`."""
    axes: list[int | None] = [None] * len(shape)
    axes[axis] = 0
    return view(iota(shape[axis]), picking((shape[axis],), tuple(axes)), shape)


def apply(op: Map, *inputs: Node) -> Node:
    shape: Shape = ()
    for source in inputs:
        if not shape:
            shape = source.shape
        elif source.shape and source.shape != shape:
            shape = _broadcast_shapes(tuple([each.shape for each in inputs]))
            break
    if len(inputs) == 2:
        return from_two(op, inputs[0], inputs[1], shape, op.dtype)
    return Node(op, inputs, shape, op.dtype)


def hidden(node: Node) -> Node:
    """A computed scalar goes behind an operation, where no shortcut sees it.

    Shortcuts for powers and scaled products round differently, so `x ** p[0]` would change once `p` had been read.
    """
    if node.op is SCALAR and node.facts and "computed" in node.facts:
        return from_one(elementwise.cast(node.dtype), node, (), node.dtype)
    return node


def call(name: str, *inputs: Node) -> Node:
    """Apply the elementwise table's operation `name`."""
    return apply(elementwise.loop(name, *[source.dtype for source in inputs]), *map(hidden, inputs))


def cast(node: Node, dtype: DType) -> Node:
    return node if node.dtype == dtype else apply(elementwise.cast(dtype), node)


def view(node: Node, index_map: IndexMap, shape: Shape) -> Node:
    op, inputs = node.op, node.inputs
    # With these steps and the source's own shape, a view could start nowhere but at the corner.
    if shape == node.shape and index_map.steps == identity(shape).steps:
        return node
    if type(op) is View and inputs:
        return view(inputs[0], index_map.then(op.index_map), shape)
    return from_one(View(index_map), node, shape, node.dtype)


def read_slice(node: Node, slicing: Slicing) -> Node:
    """`read` for the result of a basic index."""
    source, shape, start, steps = slicing
    if source != node.shape:  # the array has been given another shape since
        return read(node, as_layout(slicing))
    if has_single := 1 in shape:
        steps = at_rest_where_single(steps, shape)
    if shape == source or type(node.op) is View:
        return view(node, IndexMap(start, steps), shape)
    op = _bare(View)
    op.start, op.steps = start, steps
    node = from_one(op, node, shape, node.dtype)
    if has_single:
        CLOCK.vary_mark()
    return node


def write_slice(node: Node, slicing: Slicing, value: Node) -> Node:
    """`write` for the result of a basic index."""
    source, shape, start, steps = slicing
    if source != node.shape or prod(shape) == prod(source):
        is_all = shape == source == node.shape and steps == identity(shape).steps
        return value if is_all else write(node, as_layout(slicing), value)
    op = _bare(Assign)
    op.start, op.steps = start, at_rest_where_single(steps, shape) if 1 in shape else steps
    return from_two(op, node, value, node.shape, node.dtype)


def broadcast(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    return view(node, broadcasting(node.shape, shape) if node.shape else IndexMap((), ((),) * len(shape)), shape)


def transpose(node: Node, axes: tuple[int, ...]) -> Node:
    return view(node, picking(node.shape, axes), tuple([node.shape[axis] for axis in axes]))


def _merged(node: Node, shape: Shape) -> Node:
    op, inputs = node.op, node.inputs
    if type(op) is Reshape and inputs:
        node = inputs[0]
    return node if node.shape == shape else from_one(_RESHAPE, node, shape, node.dtype)


_from_corner = lru_cache(maxsize=4096)(along_axes)  # as transposes and reshapes are, which no loop moves


def read(node: Node, layout: Layout) -> Node:
    """The elements of `node` that a strided view shows."""
    shape, source = layout[1], node.shape
    if 0 in shape:
        return full(shape, 0, node.dtype)
    if (index_map := (along_axes if layout.offset else _from_corner)(layout, source)) is None:
        if _covers(layout, source):
            return _merged(node, shape)
        source, index_map = as_index_map(layout, source)
        node = node if source == node.shape else _merged(node, source)
    return view(node, index_map, shape)


def reshape(node: Node, shape: Shape) -> Node:
    return node if node.shape == shape else read(node, dense(shape))


def write(node: Node, layout: Layout, value: Node) -> Node:
    """`node` with `value`, of its type and the view's shape, written through a strided view."""
    if 0 in layout.shape:
        return node
    shape = node.shape
    if prod(layout.shape) == prod(shape):  # a write that replaces everything is no assignment
        if layout.is_contiguous:
            return reshape(value, shape)
        order = tuple(sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis]))
        if layout.transposed(order).is_contiguous:
            return reshape(transpose(value, order), shape)
    source, index_map = as_index_map(layout, shape)
    if source == shape:
        return Node(Assign(index_map), (node, value), shape, node.dtype)
    return _merged(Node(Assign(index_map), (_merged(node, source), value), source, node.dtype), shape)


def _covers(layout: Layout, shape: Shape) -> bool:
    return prod(layout.shape) == prod(shape) and layout.is_contiguous


def only_reshapes(node: Node) -> bool:
    """Whether `node` has its input's elements in the same order."""
    op, inputs = node.op, node.inputs
    if type(op) is View and node.size == inputs[0].size:
        offset, strides = op.index_map.strided(c_strides(inputs[0].shape))
        return Layout(offset, node.shape, strides).is_contiguous
    return type(op) is Reshape


def is_small_part(node: Node) -> bool:
    """Whether a view shows as little of its source as a loop's step does, in `a[i]` or `x[i : i + 8]`.

    Sharing two that happen to be equal would save little, and make the plan depend on where they lie.
    """
    if not node.shape:
        return True
    is_small: bool = symbols.apply(le, node.size, symbols.apply(min, node.inputs[0].size // _SMALL_PART, _SMALL_SIZE))
    return is_small


def is_far_roll(node: Node) -> bool:
    """Whether a roll goes further than a stencil's do. As with small parts, two that are equal are so by chance."""
    assert isinstance(node.op, Roll)
    return symbols.apply(_is_any_far, node.op.start, tuple([node.shape[axis] for axis in node.op.axes]))


def _is_any_far(shifts: Shape, extents: Shape) -> bool:
    return any(_WIDEST_STENCIL < shift < n - _WIDEST_STENCIL for shift, n in zip(shifts, extents, strict=True))


def reduce(name: str, node: Node, axes: tuple[int, ...], keepdims: bool = False) -> Node:
    """Reduce `axes` with the table's operation `name`, in the node's own type."""
    if node.dtype.type is np.float16:
        return cast(reduce(name, cast(node, FLOAT32), axes, keepdims), FLOAT16)
    op, shape = _reduction(name, node.dtype, axes), reduced_shape(node.shape, axes, keepdims)
    terms = 1
    for axis in axes:
        terms *= node.shape[axis]
    if terms == 0:
        if getattr(np, name).identity is None:
            raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
        return full(shape, neutral_element(op.combine), node.dtype)
    return reshape(node, shape) if terms == 1 else from_one(op, node, shape, node.dtype)


@lru_cache(maxsize=4096)
def _reduction(name: str, dtype: DType, axes: tuple[int, ...]) -> Reduce:
    return Reduce(elementwise.loop(name, dtype, dtype), tuple(sorted(axes)))


def reduced_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    if len(axes) == len(shape) and not keepdims:
        return ()
    kept: Shape = ()
    for axis, extent in enumerate(shape):
        if axis not in axes:
            kept += (extent,)
        elif keepdims:
            kept += (1,)
    return kept


def dot(a: Node, b: Node) -> Node:
    """The product of two vectors of one length and type."""
    if a.dtype.type is np.float16:
        return cast(dot(cast(a, FLOAT32), cast(b, FLOAT32)), FLOAT16)
    return from_two(_DOT, a, b, (), a.dtype) if a.shape[0] else full((), 0, a.dtype)


def matmul(a: Node, b: Node) -> Node:
    """The product of stacks (..., m, k) and (..., k, n) of one type, whose leading axes broadcast."""
    if a.dtype.type is np.float16:
        return cast(matmul(cast(a, FLOAT32), cast(b, FLOAT32)), FLOAT16)
    if len(a.shape) == len(b.shape) == 2 and a.shape[1]:
        return from_two(_MATMUL, a, b, (a.shape[0], b.shape[1]), a.dtype)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.shape[-1] == 0:
        return full(shape, 0, a.dtype)
    return Node(_MATMUL, (broadcast(a, batch + a.shape[-2:]), broadcast(b, batch + b.shape[-2:])), shape, a.dtype)
