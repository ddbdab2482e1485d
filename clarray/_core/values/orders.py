"""C and Fortran order. Values are stored in C order, so a Fortran array is a transposed view."""

from typing import TypeVar

import numpy as np

from clarray._core.values.handle import Handle
from clarray._core.values.operands import ArrayLike, is_fortran_only
from clarray.ops.ir import graph
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.node import Node

H = TypeVar("H", bound=Handle)


def reversed_axes(layout: Layout) -> Layout:
    offset, shape, strides = layout
    return tuple.__new__(Layout, (offset, shape[::-1], strides[::-1]))


def is_fortran(a: ArrayLike) -> bool:
    """Whether `a` is contiguous in Fortran order, and not in C order too."""
    if isinstance(a, Handle):
        return a._owner is not None and not (layout := a._where()).is_contiguous and reversed_axes(layout).is_contiguous
    return isinstance(a, np.ndarray) and is_fortran_only(a)


def wants_fortran(order: str | None, like: ArrayLike = None) -> bool:
    if order == "C":
        return False
    if order is not None and not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if (order := (order or "K").upper()) not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return order == "F" or (order != "C" and is_fortran(like))


def in_order(kind: type[H], node: Node, fortran: bool = False) -> H:
    """A new array, and never a scalar, with the node's values."""
    if not fortran or len(node.shape) < 2:
        return kind(node)._as_true_array()
    owner = kind(graph.transpose(node, tuple(reversed(range(len(node.shape))))))
    return owner._view(reversed_axes(owner._where()))
