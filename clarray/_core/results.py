"""Handing a function's result to the user."""

from typing import Any

from clarray._core.array import Array
from clarray._core.elementwise import write_result
from clarray.ops.node import Node


def checked_out(out: Any) -> Array | None:
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if out is ...:
        return None
    if out is not None and not isinstance(out, Array):
        raise TypeError(f"out must be a clarray array, not {type(out).__name__}")
    return out


def deliver(node: Node, out: Any, name: str, casting: str = "same_kind") -> Array:
    """A new array, or `out`, which must have the result's shape."""
    if out is ...:
        return Array(node)._as_true_array()
    if (out := checked_out(out)) is None:
        return Array(node)
    if out.shape != node.shape:
        raise ValueError(f"{name}: out has shape {out.shape}, but the result has shape {node.shape}")
    write_result(out, node, name, casting)
    return out
