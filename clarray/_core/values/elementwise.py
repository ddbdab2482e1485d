"""Recording elementwise operations with NumPy's promotion. Every operator comes through here."""

from typing import Any

import numpy as np

from clarray._core.values.handle import Handle
from clarray._core.values.operands import WEAK, ArrayLike, node_among
from clarray.backends import runtime
from clarray.ops.ir import elementwise, graph, live
from clarray.ops.ir.dtypes import BOOL, DType, can_cast
from clarray.ops.ir.elementwise import UFUNCS, Map, Ufunc
from clarray.ops.ir.node import SCALAR, Node

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_POWER = UFUNCS["power"]
_SIMPLE_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}
_WHOLE_POWERS = frozenset(range(3, 17))


def record(row: Ufunc, values: tuple[ArrayLike, ...], dtype: DType | None = None, casting: Any = None) -> Node:
    """The node for a ufunc call."""
    operands: list[Any] = []
    types: list[Any] = []
    for value in values:
        if type(value) in WEAK:
            operands.append(value)
            types.append(value.__class__)
        else:
            node = value._read() if isinstance(value, Handle) else node_among(value, values)
            operands.append(node)
            types.append(node.dtype)
    loop = row.resolve(tuple(types), dtype)
    if casting is not None:
        _check_casts(loop, types, casting)
    shape: tuple[int, ...] = ()
    for index, operand in enumerate(operands):
        if type(operand) is not Node:
            kind = loop.operands[index]
            try:
                operands[index] = graph.scalar(live.fixed(operand) if row is _POWER else operand, kind)
            except OverflowError:
                if loop.label not in _COMPARISONS:
                    raise
                return _beyond_range(loop, operands, index)
        elif operand.shape != shape:
            shape = graph.broadcast_shapes(shape, operand.shape) if shape else operand.shape
    if row is _POWER and (simpler := _power(loop, *operands)) is not None:
        return simpler
    return Node(loop, tuple(operands), shape, loop.dtype)


def _check_casts(loop: Map, types: list[Any], casting: Any) -> None:
    for index, (given, wanted) in enumerate(zip(types, loop.operands, strict=True)):
        given = given if isinstance(given, np.dtype) else np.result_type(given(0), wanted)
        if not can_cast(given, wanted, casting):
            raise TypeError(
                f"Cannot cast ufunc {loop.label!r} input {index} from {given!r} to {wanted!r} "
                f"with casting rule {casting!r}"
            )


def _beyond_range(loop: Map, operands: list[Any], index: int) -> Node:
    """A comparison with a Python integer that the array's type cannot hold has one answer for all."""
    other = operands[1 - index]
    pair = [0 if isinstance(other, Node) else other] * 2
    pair[index] = operands[index]
    return graph.full(np.shape(other) if not isinstance(other, Node) else other.shape, loop.function(*pair), BOOL)


def _power(loop: Map, base: Node, exponent: Node) -> Node | None:
    """NumPy's shortcuts, which are exact where `pow` is not, and its refusal of negative integer powers."""
    kind = loop.dtype.kind
    if kind == "i" and exponent.dtype.kind == "i":
        negative = graph.call("less", exponent, graph.scalar(0, exponent.dtype))
        every_axis = tuple(range(len(exponent.shape)))
        if exponent.value < 0 if exponent.op is SCALAR else runtime.fetch(graph.reduce("add", negative, every_axis)):
            raise ValueError("Integers to negative integer powers are not allowed.")
    if kind == "f" and exponent.op is SCALAR and float(exponent.value) in _WHOLE_POWERS:
        return graph.apply(elementwise.whole_power(loop.dtype), base, exponent)
    name = _SIMPLE_POWERS.get(exponent.value) if exponent.op is SCALAR else None
    if name is None or (kind in "iu" and name != "square"):
        return None
    return graph.call(name, graph.cast(base, loop.dtype))


def write_result(out: Handle, node: Node, name: str, casting: Any = "same_kind") -> None:
    """Store a result in an `out` array, by the rules of ufuncs."""
    if node.dtype != out.dtype and not can_cast(node.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast ufunc {name!r} output from {node.dtype!r} to {out.dtype!r} with casting rule {casting!r}"
        )
    if node.shape != out.shape and (shape := graph.broadcast_shapes(node.shape, out.shape)) != out.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {out.shape} doesn't match the broadcast shape {shape}"
        )
    out._write(node)
