"""Writing a value to a dataset, along the dataset's chunks."""

from collections.abc import Iterator
from math import prod

import numpy as np

from clarray.backends import runtime
from clarray.backends.datasets import arrays
from clarray.backends.datasets.blocks import block_shape
from clarray.backends.datasets.formats import Dataset
from clarray.backends.datasets.reading import piece_bytes
from clarray.backends.runtime import placements
from clarray.backends.support import progress
from clarray.ops.ir import graph, indexmap, tiling
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.indexmap import IndexMap
from clarray.ops.ir.node import FROM_FILE, Node, topological
from clarray.ops.ir.primitives import View
from clarray.ops.ir.tiling import Box


def write(node: Node, target: Dataset) -> None:
    """For a value of the target's shape that is not empty. Arrays that read the target keep their values."""
    sources = arrays.still_read()
    for blocks in sources:
        if blocks.dataset.identity == target.identity:
            blocks.move_aside()
    others = [blocks.dataset for blocks in sources if blocks.dataset.identity != target.identity]
    if node.born == FROM_FILE and not all(each.is_located for each in (target, *others)):
        node = runtime.apart_from_files(node)  # it may read the target under another name
    target.prepare_writing()
    has_begun = False
    try:
        for box, values in _parts(node, target):
            has_begun = True
            target.write(box, _converted(values, target))
        target.finish_writing()
    except BaseException as error:
        if has_begun:
            error.add_note(f"clarray.store did not finish, so {target.name} may hold both old and new values")
        raise


def _converted(values: HostArray, target: Dataset) -> HostArray:
    """NumPy would wrap an integer that does not fit, and HDF5 would clip it."""
    converted = values.astype(target.dtype, copy=False)
    if (
        target.dtype.kind in "iu"
        and not np.can_cast(values.dtype, target.dtype)
        and (lost := converted != values).any()
    ):
        raise OverflowError(f"cannot store {values[lost][0]} in {target.name}, which holds {target.dtype}")
    return converted


def _parts(node: Node, target: Dataset) -> Iterator[tuple[Box, HostArray]]:
    """The device computes each part while the one before it is written."""
    size = min(piece_bytes(), 4 * placements.backend_of(node).pending_bytes_limit())
    block = block_shape(node.shape, target.written_chunks, size // max(node.dtype.itemsize, target.dtype.itemsize))
    if block == node.shape:
        yield tiling.whole(block), runtime.fetch(node)
        return
    formula = _Formula(node)
    boxes = tiling.blocks(node.shape, block)
    part = formula.start(box := next(boxes))
    count = prod(len(range(0, extent, step)) for extent, step in zip(node.shape, block, strict=True))
    for following in progress.tracked(boxes, count - 1, "store"):
        values, part = runtime.fetch(part), formula.start(following)
        yield box, values
        box = following
    yield box, runtime.fetch(part)


class _Formula:
    """The elementwise operations in which a value ends. They run for one part at a time, so it is never held whole."""

    def __init__(self, result: Node) -> None:
        self._result = result
        with runtime.lock:
            runtime.evaluate(self._stored_first())
            self._steps = [(node, node.op, node.inputs) for node in self._maps()]

    def _maps(self) -> list[Node]:
        """Inputs first."""
        found, needed = [], {self._result}
        for node in reversed(topological([self._result])):
            if node in needed and isinstance(node.op, Map) and node.shape == self._result.shape:
                found.append(node)
                needed.update(node.inputs)
        return found[::-1]

    def _stored_first(self) -> list[Node]:
        """What the operations read, and would otherwise be computed again for each part."""
        maps = dict.fromkeys(self._maps())
        operands = [each for node in maps for each in node.inputs if each not in maps] if maps else [self._result]
        bases = (each.inputs[0] if type(each.op) is View else each for each in operands)
        return [each for each in dict.fromkeys(bases) if each.inputs]

    def start(self, box: Box) -> Node:
        part = self._part(box)
        if self._steps:
            runtime.evaluate([part])
        return part

    @runtime.exclusive
    def _part(self, box: Box) -> Node:
        shape = tiling.extents(box)
        window = IndexMap(tuple(span.start for span in box), indexmap.identity(shape).steps)
        parts: dict[Node, Node] = {}

        def part_of(node: Node) -> Node:
            if node.shape and node not in parts:
                parts[node] = graph.view(graph.broadcast(node, self._result.shape), window, shape)
            return parts.get(node, node)

        for node, op, inputs in self._steps:
            parts[node] = Node(op, tuple([part_of(each) for each in inputs]), shape, node.dtype)
        return part_of(self._result)
