"""The bytes of a value, read as another type. Devices are little-endian."""

import numpy as np

from clarray.ops.ir import dtypes, elementwise, graph
from clarray.ops.ir.dtypes import BOOL, FLOAT16, DType
from clarray.ops.ir.layout import dense
from clarray.ops.ir.node import Node


def reinterpret(node: Node, dtype: DType) -> Node:
    """The last axis grows or shrinks if the types differ in size."""
    shape = node.shape
    if node.dtype.itemsize != dtype.itemsize:
        if not shape:
            raise ValueError("Changing the dtype of a 0d array is only supported if the itemsize is unchanged")
        count, rest = divmod(shape[-1] * node.dtype.itemsize, dtype.itemsize)
        if rest or (dtype.itemsize < node.dtype.itemsize and node.dtype.itemsize % dtype.itemsize):
            raise ValueError("the size of the new dtype must be a divisor of the total size in bytes of the last axis")
        shape = (*shape[:-1], count)
    if 0 in shape:
        return graph.full(shape, 0, dtype)
    if node.dtype.kind == "c":
        node = _parts(node)
    part = dtypes.real_part(dtype)
    if node.dtype != part:
        words = _regrouped(graph.apply(elementwise.same_bits(node.dtype, _word(node.dtype)), node), _word(part))
        node = graph.apply(elementwise.same_bits(words.dtype, part), words)
    if dtype.kind != "c":
        return graph.reshape(node, shape)
    pairs = graph.reshape(node, (*shape, 2))
    return graph.apply(elementwise.from_components(dtype), _column(pairs, 0), _column(pairs, 1))


def written_through(source: Node, view: Node) -> Node:
    """`source` after its bytes, read as another type, have become `view`.

    A bool keeps only one bit and a float16 no NaN's payload, so elements that are as before take the old bytes.
    """
    if view.dtype not in (BOOL, FLOAT16):
        return reinterpret(view, source.dtype)
    word, before = _word(view.dtype), reinterpret(source, view.dtype)
    words = reinterpret(view, word)
    is_same = graph.call("equal", words, reinterpret(before, word))
    if view.dtype == FLOAT16:
        are_nan = graph.call("logical_and", graph.call("isnan", view), graph.call("isnan", before))
        is_same = graph.call("logical_or", is_same, are_nan)
    return reinterpret(graph.apply(elementwise.where(word), is_same, reinterpret(source, word), words), source.dtype)


def _word(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _column(node: Node, index: int) -> Node:
    return graph.read(node, dense(node.shape).indexed((..., index)))


def _parts(node: Node) -> Node:
    node = graph.reshape(node, (*node.shape, 1))
    real, imag = (graph.apply(elementwise.component(name, node.dtype), node) for name in ("real", "imag"))
    return graph.apply(elementwise.where(real.dtype), graph.cast(graph.iota(2), BOOL), imag, real)


def _regrouped(words: Node, word: DType) -> Node:
    """Unsigned integers, split or joined into those of another size. The caller restores the shape."""
    if words.dtype == word:
        return words
    narrow, wide = sorted((words.dtype, word), key=lambda each: each.itemsize)
    count = wide.itemsize // narrow.itemsize
    shifts = graph.call("multiply", graph.cast(graph.iota(count), wide), graph.scalar(8 * narrow.itemsize, wide))
    if word == narrow:
        return graph.cast(graph.call("right_shift", graph.reshape(words, (*words.shape, 1)), shifts), word)
    groups = graph.cast(graph.reshape(words, (words.size // count, count)), wide)
    return graph.reduce("bitwise_or", graph.call("left_shift", groups, shifts), (1,))
