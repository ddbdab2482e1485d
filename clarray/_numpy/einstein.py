"""Einstein summation."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import clarray
from clarray._core.array import Array
from clarray._core.operands import node_of
from clarray._core.results import checked_out, deliver
from clarray._numpy.subscripts import Subscripts, parse, split_arguments
from clarray.ops import dtypes, graph
from clarray.ops.contraction import contract, tensor
from clarray.ops.dtypes import FLOAT16, FLOAT32, DType, Shape
from clarray.ops.layout import Layout
from clarray.ops.node import Node

__all__ = ["einsum", "einsum_path"]

Path = Sequence[Sequence[int]]


def einsum(
    *operands: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Array:
    """Einstein summation. Operands are contracted in a cheap order even without `optimize`."""
    text, given = split_arguments(operands)
    arrays, out = [clarray.asarray(each) for each in given], checked_out(out)
    shapes = tuple(array.shape for array in arrays)
    subscripts = parse(text, shapes)
    if (order := (order or "K").upper()) not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    path = _path(text, shapes, optimize)
    types = [array.dtype for array in (*arrays, out) if array is not None]
    kind = np.result_type(*types) if dtype is None else dtypes.checked(dtype)
    for array in arrays:
        if not np.can_cast(array.dtype, kind, casting):
            raise TypeError(f"einsum: cannot cast {array.dtype!r} to {kind!r} according to the rule {casting!r}")
    if out is None and types == [kind] and set(subscripts.inputs[0]) == set(subscripts.output) != set():
        return _rearranged(arrays[0], subscripts)
    result = deliver(summed([node_of(array) for array in arrays], subscripts, kind, path), out, "einsum", casting)
    is_fortran = order == "F" or (order == "A" and all(array.T._where().is_contiguous for array in arrays))
    return clarray.asarray(result, order="F") if is_fortran and out is None and result.ndim > 1 else result


def _rearranged(array: Array, subscripts: Subscripts) -> Array:
    """With nothing to sum, the result is a view that can be written to, as in NumPy."""
    (labels,), output, extents = subscripts
    offset, _, strides = array._where()
    steps = (sum(s for label, s in zip(labels, strides, strict=True) if label == kept) for kept in output)
    return array._view(Layout(offset, tuple(extents[label] for label in output), tuple(steps)))


def summed(nodes: Sequence[Node], subscripts: Subscripts, dtype: DType, path: Path) -> Node:
    inputs, output, extents = subscripts
    shape = tuple(extents[label] for label in output)
    graph.check_size(shape, dtype)
    if 0 in extents.values():
        return graph.full(shape, 0, dtype)
    working = FLOAT32 if dtype == FLOAT16 else dtype
    tensors = [
        tensor(graph.cast(graph.cast(node, dtype), working), tuple(labels))
        for node, labels in zip(nodes, inputs, strict=True)
    ]
    for step in path:
        chosen = [tensors[index] for index in sorted(step)]
        tensors = [each for index, each in enumerate(tensors) if index not in step]
        tensors.append(contract(chosen, {*output, *(label for each in tensors for label in each.labels)}))
    return graph.cast(tensors[0].spread(tuple(output), shape), dtype)


def _path(text: str, shapes: tuple[Shape, ...], optimize: Any) -> Path:
    match optimize:
        case None | bool():
            return _searched(text, shapes, "auto", None)
        case "greedy" | "optimal":
            return _searched(text, shapes, optimize, None)
        case ("einsum_path", *steps):
            return _checked_path(steps, len(shapes))
        case ("greedy" | "optimal" as method, int() | float() as most_elements):
            return _searched(text, shapes, method, int(most_elements))
    raise TypeError(f"einsum: did not understand optimize={optimize!r}")


def _checked_path(steps: Path, operands: int) -> Path:
    for step in steps:
        if not step or len(set(step) & set(range(operands))) != len(step):
            raise ValueError(f"einsum: the path's step {step} does not pick among {operands} operands")
        operands -= len(step) - 1
    if operands != 1 or not steps:
        raise RuntimeError(f"einsum: invalid einsum_path, which leaves {operands} operands uncontracted")
    return steps


@lru_cache(maxsize=1024)
def _searched(text: str, shapes: tuple[Shape, ...], method: str, most_elements: int | None) -> Path:
    inputs, output, extents = parse(text, shapes)
    if len(shapes) <= 2 or 0 in extents.values():
        return (tuple(range(len(shapes))),)
    import opt_einsum

    equation = f"{','.join(inputs)}->{output}"
    path: Path
    path, _ = opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=method, memory_limit=most_elements)
    return path


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's order of contraction and its report, from the operands' shapes alone. `einsum` accepts the order."""
    text, given = split_arguments(operands)
    stand_ins = [np.broadcast_to(np.False_, clarray.shape(each)) for each in given]
    return np.einsum_path(text, *stand_ins, optimize=optimize)
