"""Nested lists that hold clarray arrays, which are joined on the device."""

from collections.abc import Callable
from typing import Any

from clarray._core.values.handle import Handle
from clarray._core.values.narrowing import check_fit
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.node import Node
from clarray.ops.library import assembly


def holds_arrays(value: object) -> bool:
    """Whether this is a list or tuple with a clarray array somewhere inside."""
    if not isinstance(value, list | tuple):
        return False
    kinds = set(map(type, value))
    if any(issubclass(kind, Handle) for kind in kinds):
        return True
    return any(issubclass(kind, list | tuple) for kind in kinds) and any(map(holds_arrays, value))


def stacked(items: Any, dtype: DType | None, node_of: Callable[[Any, DType | None], Node]) -> Node:
    """What `numpy.array(items, dtype)` gives, where `node_of` converts each item."""
    if dtype is not None and dtype.kind == "i":
        check_fit(items, dtype)
    pieces = [node_of(item, dtype) for item in items]
    if len({piece.shape for piece in pieces}) > 1:
        raise ValueError("setting an array element with a sequence. The requested array has an inhomogeneous shape.")
    return assembly.stack(pieces, 0, dtypes.promoted(*{piece.dtype for piece in pieces}))
