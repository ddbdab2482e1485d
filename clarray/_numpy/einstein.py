"""Einstein summation."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.array.results import checked_out, deliver
from clarray._core.values.operands import node_of
from clarray._numpy import views
from clarray._numpy.creation import asarray
from clarray._numpy.products import common_type
from clarray._numpy.subscripts import Subscripts, parse, split_arguments
from clarray.backends import runtime
from clarray.ops.ir import dtypes, graph
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, DType, Shape
from clarray.ops.ir.layout import Layout
from clarray.ops.ir.node import DATA, Node
from clarray.ops.ir.primitives import Reshape, View
from clarray.ops.linalg.contraction import Tensor, contract, tensor
from clarray.ops.linalg.guarded import WORTH_GUARDING, Step, guarded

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
    """Sums of products, written with a letter for each axis, as in "ij,jk->ik".

    Even without `optimize`, the operands are contracted in a cheap order if that stays in range. The terms are combined
    in another order than in NumPy, so the last bits may differ.
    """
    text, given = split_arguments(operands)
    arrays, out = [asarray(each) for each in given], checked_out(out)
    shapes = tuple(array.shape for array in arrays)
    subscripts = parse(text, shapes)
    if (order := (order or "K").upper()) not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    paths = _paths(text, shapes, optimize)
    types = [array.dtype for array in (*arrays, out) if array is not None]
    kind = common_type(*types) if dtype is None else dtypes.checked(dtype)
    asked = np.result_type(*types) if dtype is None else np.dtype(dtype)
    for array in arrays:
        if not dtypes.can_cast(array.dtype, asked, casting):
            raise TypeError(f"einsum: cannot cast {array.dtype!r} to {kind!r} according to the rule {casting!r}")
    if out is None and types == [kind] and set(subscripts.inputs[0]) == set(subscripts.output) != set():
        return _rearranged(arrays[0], subscripts)
    result = deliver(summed([node_of(array) for array in arrays], subscripts, kind, *paths), out, "einsum", casting)
    is_fortran = order == "F" or (order == "A" and all(array.T._where().is_contiguous for array in arrays))
    return asarray(result, order="F") if is_fortran and out is None and result.ndim > 1 else result


def _rearranged(array: Array, subscripts: Subscripts) -> Array:
    """With nothing to sum, the result is a view that can be written to, as in NumPy."""
    (labels,), output, extents = subscripts
    offset, _, strides = array._where()
    steps = (sum(s for label, s in zip(labels, strides, strict=True) if label == kept) for kept in output)
    return array._view(Layout(offset, tuple(extents[label] for label in output), tuple(steps)))


def summed(nodes: Sequence[Node], subscripts: Subscripts, dtype: DType, path: Path, written: Path = ()) -> Node:
    """By `path`, or by `written`, if there is one, where the first overflows or underflows."""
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
    steps, result = _contracted(tensors, output, path)
    if written:
        other = _contracted(tensors, output, written)[1].spread(result.labels, result.node.shape)
        result = result._replace(node=_guarded(other, steps, tensors))
    return graph.cast(result.spread(tuple(output), shape), dtype)


def _contracted(tensors: list[Tensor], output: str, path: Path) -> tuple[list[Step], Tensor]:
    steps = []
    for places in path:
        chosen = [tensors[index] for index in sorted(places)]
        tensors = [each for index, each in enumerate(tensors) if index not in places]
        tensors.append(contract(chosen, (*(label for each in tensors for label in each.labels), *output)))
        steps.append(Step(tensors[-1].node, tuple(each.node for each in chosen)))
    return steps, tensors[0]


@runtime.exclusive
def _guarded(written: Node, steps: list[Step], operands: list[Tensor]) -> Node:
    sources = set()
    for node, _ in operands:
        while isinstance(node.op, View | Reshape):  # later views may have been joined to these
            node = node.inputs[0]
        sources.add(node)
    return guarded(written, steps, lambda node: node in sources or node.op is DATA)


def _paths(text: str, shapes: tuple[Shape, ...], optimize: Any) -> tuple[Path, ...]:
    """The path to take, and the written order if that is another and the user has not allowed any."""
    match optimize:
        case None | False:
            return _unasked(text, shapes)
        case True:
            return (_searched(text, shapes, "auto", None),)
        case "greedy" | "optimal":
            return (_searched(text, shapes, optimize, None),)
        case ("einsum_path", *steps):
            return (_checked_path(steps, len(shapes)),)
        case ("greedy" | "optimal" as method, int() | float() as most_elements):
            return (_searched(text, shapes, method, int(most_elements)),)
    raise TypeError(f"einsum: did not understand optimize={optimize!r}")


@lru_cache(maxsize=1024)
def _unasked(text: str, shapes: tuple[Shape, ...]) -> tuple[Path, ...]:
    cheap = _searched(text, shapes, "auto", None)
    if len(shapes) <= 2 or any(0 in shape for shape in shapes):
        return (cheap,)
    written = ((0, 1), *((0, last) for last in range(len(shapes) - 2, 0, -1)))
    least, cost = (_planned(text, shapes, optimize=list(path))[1].opt_cost for path in (cheap, written))
    return (cheap, written) if cost - least > max(2 * WORTH_GUARDING, least / 8) else (written,)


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
    if len(shapes) <= 2 or any(0 in shape for shape in shapes):
        return (tuple(range(len(shapes))),)
    return _planned(text, shapes, optimize=method, memory_limit=most_elements)[0]


def _planned(text: str, shapes: tuple[Shape, ...], **options: Any) -> tuple[Path, Any]:
    import opt_einsum

    inputs, output, _ = parse(text, shapes)
    path, report = opt_einsum.contract_path(f"{','.join(inputs)}->{output}", *shapes, shapes=True, **options)
    return path, report


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's order of contraction and its report, from the operands' shapes alone. `einsum` accepts the order."""
    text, given = split_arguments(operands)
    stand_ins = [np.broadcast_to(np.False_, views.shape(each)) for each in given]
    return np.einsum_path(text, *stand_ins, optimize=optimize)
