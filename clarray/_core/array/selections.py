"""Selections by a mask that are neither counted nor compacted until that is needed.

The shape of `x[mask]` depends on the data, so knowing it means waiting for the device. In `x[mask] -= 1` or
`x[mask] = y[mask] * 2` nothing asks for it, and the statement stays lazy like any other.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clarray._core.array import Array
from clarray._core.indexing.advanced import Key
from clarray._core.indexing.index_arrays import count_true
from clarray._core.values.handle import Handle
from clarray._core.values.operands import WEAK, ArrayLike, node_of
from clarray.backends import runtime
from clarray.backends.host import retention
from clarray.backends.runtime import placements
from clarray.ops.ir import graph
from clarray.ops.ir.dtypes import DType, Shape, is_supported
from clarray.ops.ir.elementwise import UFUNCS
from clarray.ops.ir.node import FROM_FILE, Node
from clarray.ops.rewrite import masked
from clarray.ops.rewrite.masked import Masking

_SLOT: Any = vars(Handle)["_value"]
_NUMPY_NUMBERS = (np.number, np.bool_)
_LONGEST_CHAIN = 16  # of operations, which are replayed recursively
# Reading so many bytes takes about as long as planning for a new count, and compacting.
_CHEAP_ON_A_LARGE_GPU, _CHEAP_ELSEWHERE = 1 << 29, 1 << 22


class _Pending(NamedTuple):
    masking: Masking
    spread: Node  # the value for every element, selected or not
    selected: Callable[[], Node]
    depth: int

    @property
    def dtype(self) -> DType:
        return self.spread.dtype

    @property
    def shape(self) -> Shape:
        """This counts the mask, but does not select."""
        merged, axis = self.masking.merged, self.masking.axis
        return (*merged[:axis], count_true(self.masking.mask), *merged[axis + 1 :])


Terms = Node | _Pending  # what `reduce` reduces
_ValueOf = Callable[[_Pending], Node]  # an inner function builds its annotations at each call


def _once(make: Callable[[], Node]) -> Callable[[], Node]:
    """`functools.cache` takes longer to set up than all the rest of a selection."""
    made: list[Node] = []

    def get() -> Node:
        if not made:
            made.append(make())
        return made[0]

    return get


def _operator(name: str) -> Callable[..., Any]:
    plain = getattr(Array, name)

    def method(self: Array, *others: Any) -> Any:
        if not isinstance(self, Uncounted):  # a bound method may outlive the class
            return plain(self, *others)
        own = self._pending
        operands, depth = [own], own.depth
        for other in others:
            if (operand := _as_operand(other, own, name)) is None:
                return plain(self, *others)
            operands.append(operand)
            if type(operand) is _Pending:
                depth = max(depth, operand.depth)
        if own.depth > _LONGEST_CHAIN:
            return plain(self, *others)

        def apply(value_of: _ValueOf) -> Node:
            arrays = [Array(value_of(each)) if type(each) is _Pending else each for each in operands]
            result: Array = plain(*arrays)
            return result._read()

        selected = _once(lambda: apply(lambda each: each.selected()))
        result = self if name in _IN_PLACE else _new()
        _SLOT.__set__(result, _Pending(own.masking, apply(lambda each: each.spread), selected, depth + 1))
        return result

    return method


def _as_operand(other: Any, own: _Pending, name: str) -> Any:
    """What stands for the other operand as it is now, or None if the operation needs the count."""
    if type(other) in WEAK or (issubclass(type(other), _NUMPY_NUMBERS) and is_supported(other.dtype)):
        return other
    if "pow" in name:  # integer exponents are checked, and those that are not selected must not be
        return None
    if isinstance(other, Uncounted):
        return other._pending if other._pending.masking.matches(own.masking) else None
    return Array(other._read()) if isinstance(other, Array) and not other.shape else None


class Uncounted(Array):
    """`array[mask]` until its value is first read. It then becomes a plain `Array`."""

    __slots__ = ()

    @property
    def _pending(self) -> _Pending:
        pending: _Pending = _SLOT.__get__(self)
        return pending

    @property
    def _value(self) -> Node:
        self._value = node = self._pending.selected()
        return node

    @_value.setter
    def _value(self, node: Node) -> None:
        _SLOT.__set__(self, node)
        object.__setattr__(self, "__class__", Array)

    @property
    def dtype(self) -> DType:
        return self._pending.spread.dtype

    @property
    def ndim(self) -> int:
        return len(self._pending.masking.merged)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Array(self._value).__reduce_ex__(protocol)


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift")
_IN_PLACE = [f"__i{name}__" for name in (*_ARITHMETIC, "pow")]
_PLAIN = [
    f"__{name}__" for name in (*_ARITHMETIC, *(f"r{each}" for each in _ARITHMETIC), "pow", "neg", "abs", "invert")
]
for _name in _IN_PLACE + _PLAIN:
    setattr(Uncounted, _name, _operator(_name))


def _is_cheap_to_read(node: Node, masking: Masking) -> bool:
    """Whether all the elements may be read for the sake of those that are selected."""
    cheap = _CHEAP_ON_A_LARGE_GPU if placements.backend_of(node).is_large_gpu else _CHEAP_ELSEWHERE
    return prod(masking.shape) * node.dtype.itemsize <= cheap


def _new() -> Uncounted:
    array = object.__new__(Uncounted)
    array._owner, array._window, array._writeable = None, None, True
    return array


def read(key: Key) -> Array:
    # A selection from a mapped file does not wait, or it would need the file after that has changed.
    if (masking := key.masking) is None or key.view._root._value.born == FROM_FILE:
        return Array(key.read())
    key.view = Handle(key.view._read())  # later writes must not show
    if not retention.may_wait(key.view, key.view._value):
        return Array(key.read())
    result = _new()
    _SLOT.__set__(result, _Pending(masking, key.view._value, _once(key.read), 0))
    return result


@runtime.exclusive
def write(key: Key, value: Any) -> None:
    if isinstance(value, Uncounted) and (masking := key.masking) and masking.matches(value._pending.masking):
        key.view._write(masking.where(graph.cast(value._pending.spread, key.view.dtype), key.view._read()))
    else:
        key.write(value)


def terms_of(value: ArrayLike) -> tuple[Terms, int]:
    """What a reduction of `value` combines, and its number of axes. A selection is not counted for this."""
    if type(value) is Uncounted:
        return value._pending, value.ndim
    node = node_of(value)
    return node, len(node.shape)


def cast(terms: Terms, dtype: DType) -> Terms:
    if isinstance(terms, Node):
        return node_of(Array(terms), dtype)
    spread = node_of(Array(terms.spread), dtype)
    return terms._replace(spread=spread, selected=lambda: graph.cast(terms.selected(), dtype))


def reduce(name: str, terms: Terms, axes: tuple[int, ...], keepdims: bool = False) -> Node:
    """`graph.reduce`, which reduces a selection without making it, unless that would read too much in vain.

    The plan then does not depend on the count, so a loop over masks repeats one. A selection that is still to be
    counted may prove empty, so its reduction must have an identity.
    """
    with runtime.lock:
        if isinstance(terms, _Pending):
            has_identity = UFUNCS[name].ufunc.identity is not None
            if has_identity and terms.masking.axis in axes and _is_cheap_to_read(terms.spread, terms.masking):
                return masked.reduce_without_selecting(name, terms.spread, axes, keepdims, terms.masking)
            terms = terms.selected()
        masking = masked.masking_behind(terms) if terms.inputs else None
        if masking and masking.axis in axes and terms.size and len(terms.shape) == len(masking.merged):
            is_worthwhile = prod(masking.shape) <= 4 * terms.size or _is_cheap_to_read(terms, masking)
            if is_worthwhile and (spread := masking.spread(terms)) is not None:
                return masked.reduce_without_selecting(name, spread, axes, keepdims, masking)
    return graph.reduce(name, terms, axes, keepdims)
