"""Recording elementwise operations with NumPy's promotion. Every operator comes through here."""

from typing import Any

import numpy as np

from clarray._core.values.handle import Handle
from clarray._core.values.operands import WEAK, ArrayLike, node_among
from clarray.backends import runtime
from clarray.ops.ir import elementwise, graph, live
from clarray.ops.ir.dtypes import BOOL, DType, can_cast
from clarray.ops.ir.elementwise import UFUNCS, Map, Ufunc
from clarray.ops.ir.node import SCALAR, Node, from_computed, from_number, from_one, from_two

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_POWER, _SQUARE = UFUNCS["power"], UFUNCS["square"]
_SIMPLE_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}
_WHOLE_POWERS = frozenset(range(3, 17))


def record_one(row: Ufunc, array: Handle) -> Node:
    """`record` for one array."""
    a = array._value if array._owner is None else array._read()
    loop = row._loops.get((a.dtype,)) or row.resolve((a.dtype,))
    return _folded(loop, a) if a.op is SCALAR and loop.exactly else from_one(loop, a, a.shape, loop.dtype)


def record_arrays(row: Ufunc, first: Handle, second: Handle) -> Node:
    """`record` for two arrays, and any ufunc but `power`."""
    a = first._value if first._owner is None else first._read()
    b = second._value if second._owner is None else second._read()
    loop = row._loops.get((a.dtype, b.dtype)) or row.resolve((a.dtype, b.dtype))
    if not (shape := a.shape):
        if a.op is SCALAR and b.op is SCALAR and loop.exactly:
            return _folded(loop, a, b)
        if (shape := b.shape) and a.facts:
            a = graph.hidden(a)
    elif b.shape != shape:
        if b.shape:
            shape = graph.broadcast_shapes(shape, b.shape)
        elif b.facts:
            b = graph.hidden(b)
    return from_two(loop, a, b, shape, loop.dtype)


def record_two(row: Ufunc, array: Handle, other: Any, reflected: bool = False) -> Node:
    """`record` for an array and another operand, which comes first if `reflected`. Common pairs take a short way."""
    kind = type(other)
    if row is _POWER:
        if kind in (int, float) and other == 2 and not reflected and array.dtype.kind == "f":
            return record_one(_SQUARE, array)
        return record(row, (other, array) if reflected else (array, other))
    if kind is type(array):
        return record_arrays(row, other, array) if reflected else record_arrays(row, array, other)
    a = array._value if array._owner is None else array._read()
    if kind is float or (kind is int and (0 <= other < 128 or _fits(other, a.dtype))):
        types: tuple[Any, Any] = (kind, a.dtype) if reflected else (a.dtype, kind)
    elif kind is a.dtype.type:
        types = a.dtype, a.dtype
    else:
        return record(row, (other, array) if reflected else (array, other))
    loop = row._loops.get(types) or row.resolve(types)
    dtype = loop.operands[0 if reflected else 1]
    b = from_number(other if kind is dtype.type else dtype.type(other), dtype)
    if a.op is SCALAR and loop.exactly:
        return _folded(loop, b, a) if reflected else _folded(loop, a, b)
    return from_two(loop, b, a, a.shape, loop.dtype) if reflected else from_two(loop, a, b, a.shape, loop.dtype)


def _fits(number: int, dtype: DType) -> bool:
    """For an integer that surely needs no check."""
    return dtype.kind == "f" and -(2**15) < number < 2**15


def _folded(loop: Map, a: Node, b: Node | None = None) -> Node:
    """Exact arithmetic on numbers that are all on the host costs no kernel, and a test of its result no wait."""
    numbers, placement = (a.value,) if b is None else (a.value, b.value), a.placement
    if a.op is not SCALAR or (b is not None and b.op is not SCALAR):  # another thread has just stored it
        return graph.apply(loop, a) if b is None else graph.apply(loop, a, b)
    if b is not None and b.placement is not None:
        placement = b.placement if placement is None else placement.meet(b.placement)
    return from_computed(loop.of_numbers(*numbers), loop.dtype, placement)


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
    is_folded = not shape and loop.exactly and all(each.op is SCALAR for each in operands)
    if not is_folded:
        operands = list(map(graph.hidden, operands))
    if row is _POWER and (simpler := _power(loop, *operands)) is not None:
        return simpler
    return _folded(loop, *operands) if is_folded else Node(loop, tuple(operands), shape, loop.dtype)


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
