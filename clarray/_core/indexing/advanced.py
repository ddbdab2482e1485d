"""Keys with integer arrays or masks in them: a view by the key's basic part, then a gather or a scatter."""

import operator
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clarray._core.indexing import analysis
from clarray._core.indexing.index_arrays import check_bounds, index_node, mask_node, true_positions, with_known_reach
from clarray._core.values.handle import Handle, trimmed_to_fit
from clarray._core.values.operands import node_of
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import Shape
from clarray.ops.ir.node import Node
from clarray.ops.library import gather
from clarray.ops.library.gather import Walks
from clarray.ops.rewrite.masked import Masking, depends_only_on_place

INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
    "and integer or boolean arrays are valid indices"
)


class _Index(NamedTuple):
    """An int64 array for one axis, or a mask for as many as it has."""

    node: Node
    axis: int  # the first of them in the view
    given_axis: int  # and in the array, for messages


class Selection(NamedTuple):
    table: Node  # the view's value, with the axes of each mask merged
    walks: Walks
    indices: list[Node]
    shape: Shape


def _converted(item: Any) -> Any:
    """An item of a key as None, an ellipsis, a slice, an int or a node."""
    if item is None or item is Ellipsis or type(item) in (int, slice):
        return item
    array = item if isinstance(item, Handle) else np.asarray(item)
    if (kind := array.dtype.kind) == "b":
        return mask_node(array)
    if not array.shape and kind in "iuO" and hasattr(item, "__index__"):
        return operator.index(item)
    if kind not in "iu" and ((is_array := isinstance(item, Handle | np.ndarray)) or array.size):
        raise IndexError("arrays used as indices must be of integer (or boolean) type" if is_array else INVALID)
    return index_node(array)


def _axes_used(item: Any) -> int:
    if type(item) is Node and item.dtype.kind == "b":
        return len(item.shape)
    return item is not None and item is not Ellipsis


class Key:
    """A key applied to an array."""

    view: Handle
    indices: list[_Index]
    masking: Masking | None = None  # its mask, if that is its only array, and the selected axis takes its place

    def __init__(self, array: Handle, key: tuple[Any, ...]) -> None:
        items = list(map(_converted, key))
        if len(items) == 1 and type(index := items[0]) is Node and 0 < _axes_used(index) <= array.ndim:
            self.view, self.indices, self._stays_in_place = array, [_Index(index, 0, 0)], True
        else:
            self._split(array, items)
        for each in self.indices:
            if each.node.dtype.kind == "b":
                self._take_mask(each)

    def _split(self, array: Handle, items: list[Any]) -> None:
        """Part the key into a view and the arrays that index it."""
        skipped = array.ndim - sum(map(_axes_used, items))
        basic: list[Any] = []
        self.indices = []
        axis = given_axis = 0
        advanced = []  # places in the key. Beside arrays, NumPy counts integers among them
        for place, item in enumerate(items):
            used = skipped if item is Ellipsis else _axes_used(item)
            if isinstance(item, (Node, int)):
                advanced.append(place)
            if isinstance(item, Node):
                # A mask of no dimensions selects from a new axis of one element.
                self.indices.append(_Index(item if used else graph.reshape(item, (1,)), axis, given_axis))
                basic += [slice(None)] * used or [None]
            else:
                basic.append(item)
            given_axis += used
            axis += 0 if isinstance(item, int) else used if item is Ellipsis else max(used, 1)
        self.view = array._view(array._where().indexed(tuple(basic)))
        self._stays_in_place = not advanced or advanced[-1] - advanced[0] < len(advanced)

    def _take_mask(self, mask: _Index) -> None:
        node, axis, _ = mask
        shape = (whole := self.view.shape)[axis : axis + len(node.shape)]
        if node.shape == shape:
            if len(self.indices) == 1 and 0 not in shape and (self._stays_in_place or not axis):
                self.masking = Masking(node, whole, axis)
            return
        for number, (given, wanted) in enumerate(zip(node.shape, shape, strict=False)):
            if given not in (wanted, 0):
                raise IndexError(
                    f"boolean index did not match indexed array along axis {mask.given_axis + number}; "
                    f"size of axis is {wanted} but size of corresponding boolean axis is {given}"
                )

    def select(self) -> Selection:
        extents: list[int] = []
        walked: list[int] = []
        indices, indexed, done = [], [], 0
        for node, axis, _ in self.indices:
            walked += range(len(extents), len(extents) + axis - done)
            extents += self.view.shape[done:axis]
            done = axis + _axes_used(node)
            indexed.append(len(extents))
            extents.append(prod(self.view.shape[axis:done]))
            indices.append(true_positions(node) if node.dtype.kind == "b" else node)
        walked += range(len(extents), len(extents) + self.view.ndim - done)
        extents += self.view.shape[done:]
        try:
            common = graph.broadcast_shapes(*[index.shape for index in indices])
        except ValueError:
            shapes = " ".join(_written(index.shape) for index in indices)
            raise IndexError(
                f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
            ) from None
        if 0 not in common:
            check_bounds(indices, [extents[axis] for axis in indexed], [index.given_axis for index in self.indices])
        start = indexed[0] if self._stays_in_place else 0
        walks = (*walked[:start], *(None,) * len(common), *walked[start:])
        indices = [gather.placed(index, start + len(common) - len(index.shape), len(walks)) for index in indices]
        shape = gather.space_of(walks, tuple(extents), [index.shape for index in indices])
        graph.check_size(shape, self.view.dtype)
        return Selection(graph.reshape(self.view._read(), tuple(extents)), walks, indices, shape)

    def read(self) -> Node:
        if not self.indices:
            return self.view._read()
        if masking := self.masking:  # its positions are in bounds, and meet no other index
            positions, table = true_positions(masking.mask), graph.reshape(self.view._read(), masking.merged)
            return with_known_reach(gather.take(table, positions, masking.axis))
        table, walks, indices, _ = self.select()
        return with_known_reach(gather.gather(table, walks, indices))

    def write(self, value: Any) -> None:
        values, masking = node_of(value, self.view.dtype), self.masking
        if not self.indices:
            self.view._write(values)
        elif masking and (spread := masking.spread(values)) is not None:
            self.view._write(masking.where(spread, self.view._read()))
        else:
            table, walks, indices, shape = self.select()
            values = self._fitted(values, shape)
            conflicts = not (masking or depends_only_on_place(values, table.shape, walks, indices))
            values = gather.placed(values, len(shape) - len(values.shape), len(shape))
            self.view._write(graph.reshape(analysis.scatter(table, walks, indices, values, conflicts), self.view.shape))

    def _fitted(self, values: Node, shape: Shape) -> Node:
        try:
            return trimmed_to_fit(values, shape)
        except ValueError:
            if self.masking and len(shape) == len(values.shape) == 1:
                complaint = (
                    f"NumPy boolean array indexing assignment cannot assign {values.size} input values "
                    f"to the {shape[0]} output values where the mask is true"
                )
            else:
                complaint = (
                    f"shape mismatch: value array of shape {_written(values.shape)} "
                    f"could not be broadcast to indexing result of shape {_written(shape)}"
                )
            raise ValueError(complaint) from None


def _written(shape: Shape) -> str:
    return str(shape).replace(" ", "")
