"""Handing a function's result to the user."""

from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.elementwise import write_result
from clarray._core.values.handle import Handle
from clarray._core.values.operands import node_of
from clarray.backends import runtime
from clarray.ops.ir import dtypes, elementwise
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import Node


class _Mirror(Handle):
    """The owner of a NumPy array's copy, which passes each write on to that array."""

    __slots__ = ("_copy", "original")

    def __init__(self, original: HostArray) -> None:
        self.original, self._copy = original, node_of(original, dtypes.native(original.dtype))
        self._owner, self._window, self._writeable = None, None, True

    @property
    def _value(self) -> Node:
        return self._copy

    @_value.setter
    def _value(self, node: Node) -> None:
        # NumPy can do a last conversion to double itself, which a device may be unable to.
        is_widened = dtypes.is_double(node.dtype) and node.op is elementwise.cast(node.dtype)
        source = node.inputs[0] if is_widened and node.inputs[0].dtype == dtypes.single(node.dtype) else node
        self.original[...] = runtime.fetch(source)
        self._copy = node


def target_of(array: object, role: str) -> Array:
    """What to write to, so that an array of either library changes."""
    if isinstance(array, Array):
        return array
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{role} must be an array, not {type(array).__name__}")
    mirror, view = _Mirror(array), object.__new__(Array)
    view._owner, view._window, view._writeable = mirror, mirror._where(), array.flags.writeable
    return view


def as_given(target: Array) -> Array:
    """The array that `target_of` was given."""
    return target._owner.original if type(target._owner) is _Mirror else target  # type: ignore[return-value]


def checked_out(out: Any) -> Array | None:
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    return None if out is None or out is ... else target_of(out, "out")


def deliver(node: Node, out: Any, name: str, casting: str = "same_kind") -> Array:
    """A new array, or `out`, which must have the result's shape."""
    if out is None:
        return object.__new__(Array)._owning(node)
    if out is ...:
        return Array(node)._as_true_array()
    if (out := checked_out(out)) is None:
        return Array(node)
    if out.shape != node.shape:
        raise ValueError(f"{name}: out has shape {out.shape}, but the result has shape {node.shape}")
    write_result(out, node, name, casting)
    return as_given(out)
