"""Recording elementwise operations with NumPy's promotion. Every operator comes through here."""

from typing import Any

import numpy as np

from clarray._core.values.handle import Handle
from clarray._core.values.operands import WEAK, ArrayLike, node_among
from clarray.backends import runtime
from clarray.ops.ir import elementwise, graph, live
from clarray.ops.ir.dtypes import BOOL, DType, can_cast
from clarray.ops.ir.elementwise import TRANSCENDENTAL, UFUNCS, Map, Ufunc
from clarray.ops.ir.node import SCALAR, Node, from_number, from_one, from_two

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_POWER, _SQUARE = UFUNCS["power"], UFUNCS["square"]
_SIMPLE_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}
_WHOLE_POWERS = frozenset(range(3, 17))


def record_one(row: Ufunc, array: Handle) -> Node:
    """`record` for one array."""
    a = array._value if array._owner is None else array._read()
    loop = row._loops.get((a.dtype,)) or row.resolve((a.dtype,))
    node = from_one(loop, a, a.shape, loop.dtype)
    return _folded(node, loop) if a.op is SCALAR else node


def record_two(row: Ufunc, array: Handle, other: Any, reflected: bool = False) -> Node:
    """`record` for an array and another operand, which comes first if `reflected`. Common pairs take a short way."""
    if row is _POWER:
        if type(other) in (int, float) and other == 2 and not reflected and array.dtype.kind == "f":
            return record_one(_SQUARE, array)
        return record(row, (other, array) if reflected else (array, other))
    a = array._value if array._owner is None else array._read()
    shape, kind = a.shape, type(other)
    if kind is type(array) and not reflected:
        b = other._value if other._owner is None else other._read()
        if b.shape and b.shape != shape:
            shape = graph.broadcast_shapes(shape, b.shape) if shape else b.shape
        loop = row._loops.get((a.dtype, b.dtype)) or row.resolve((a.dtype, b.dtype))
        node = from_two(loop, a, b, shape, loop.dtype)
    elif kind is float or kind is a.dtype.type or (kind is int and (0 <= other < 128 or _fits_real(other, a.dtype))):
        given = kind if kind is float or kind is int else a.dtype
        types = (given, a.dtype) if reflected else (a.dtype, given)
        loop = row._loops.get(types) or row.resolve(types)
        dtype = loop.operands[0 if reflected else 1]
        b = from_number(other if kind is dtype.type else dtype.type(other), dtype)
        node = from_two(loop, b, a, shape, loop.dtype) if reflected else from_two(loop, a, b, shape, loop.dtype)
    else:
        return record(row, (other, array) if reflected else (array, other))
    return node if shape or a.op is not SCALAR or b.op is not SCALAR else _folded(node, loop)


def _fits_real(number: int, dtype: DType) -> bool:
    return dtype.kind == "f" and -(2**15) < number < 2**15


@np.errstate(all="ignore")
def _folded(node: Node, loop: Map) -> Node:
    """For an operation on numbers that are all on the host: its result, if NumPy rounds it as every device does.

    So arithmetic on constants costs no kernel, and a test of its result no wait.
    """
    kinds = {dtype.kind for dtype in loop.operands}
    if "c" in kinds or ("f" in kinds and loop.cost >= TRANSCENDENTAL):
        return node
    pairs = zip(node.inputs, loop.operands, strict=True)
    values = [each.value if each.dtype is dtype else each.value.astype(dtype) for each, dtype in pairs]
    result = from_number(loop.dtype.type(loop.function(*values)), loop.dtype)
    result.placement = node.placement
    return result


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
    node = Node(loop, tuple(operands), shape, loop.dtype)
    return node if shape or any(each.op is not SCALAR for each in operands) else _folded(node, loop)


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
    if node.dtype is not out.dtype and not can_cast(node.dtype, out.dtype, casting):
        raise TypeError(
            f"Cannot cast ufunc {name!r} output from {node.dtype!r} to {out.dtype!r} with casting rule {casting!r}"
        )
    if node.shape != out.shape and (shape := graph.broadcast_shapes(node.shape, out.shape)) != out.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {out.shape} doesn't match the broadcast shape {shape}"
        )
    out._write(node)
