"""A vectorized function on whole arrays: as maps where it can be, and else as a loop over their elements."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._core.values.operands import WEAK, node_of
from clarray._loops.arguments import ArgumentError
from clarray._loops.variants import is_gpu
from clarray._vectorize import rules
from clarray._vectorize.maps import Maps, Translation
from clarray._vectorize.promotion import with_default_types
from clarray._vectorize.running import Kernel, each_position, on_trial, refusal
from clarray._vectorize.translator import ElementTranslator, Scalar, in_order
from clarray.backends import runtime
from clarray.backends.host import tracing
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import placements, selection
from clarray.ops.functions.compiled import Compiled
from clarray.ops.ir import dtypes, graph, live
from clarray.ops.ir.dtypes import INT64, DType, Shape
from clarray.ops.ir.node import SCALAR, Node
from clarray.ops.loops.errors import DeclinedError, UnsupportedError
from clarray.ops.loops.frontend.environment import Signature
from clarray.ops.loops.frontend.rules import Kind, storage
from clarray.ops.loops.frontend.values import ARRAYS, NUMBERS, Value, View, describe
from clarray.ops.loops.operands import TRUE, UINT64, ZERO, constant
from clarray.ops.loops.translate import Translator

_LEAST_IN_PLACE = 1 << 15  # elements


def _signature_for(scalar: Scalar, kinds: Sequence[Kind]) -> Signature | None:
    """A Python integer that is left so suits any integer type, and its value is checked at each call."""

    def takes(kind: Kind, dtype: DType) -> bool:
        if not rules.is_weak(kind):
            return np.can_cast(kind, dtype)
        sample = rules.any_of(kind)
        return rules.is_lossless(rules.noted(sample, bounds=(0, 0)) if kind is int else sample, dtype)

    for tried, signature in product((with_default_types(kinds), kinds), scalar.signatures):
        if all(map(takes, tried, rules.argument_types(signature))):
            return signature
    return None


class _ForTypes:
    """For arguments of these types, the last of which have `names`."""

    def __init__(self, scalar: Scalar, kinds: Sequence[Kind], names: tuple[str, ...], is_fast_math: bool) -> None:
        chosen = _signature_for(scalar, kinds)
        if scalar.signatures and chosen is None:
            given = ", ".join(str(np.dtype(kind)) for kind in kinds)
            raise TypeError(f"no signature of {scalar.function.__name__} takes ({given}) without loss")
        self._scalar, self._names, self._result = scalar, names, scalar.result_for(chosen)
        self._kinds = list(map(dtypes.checked, rules.argument_types(chosen))) if chosen else kinds
        self._operands = list(map(storage, self._kinds))
        self._is_fast_math, self._has_tables = is_fast_math, True
        self._translation = self._translated()

    def _translated(self) -> Translation:
        return Translation(self._scalar, self._kinds, self._names, self._result, self._is_fast_math, self._has_tables)

    def _maps_for(self, values: Sequence[Any], inputs: list[Node]) -> Maps | None:
        if not self._translation.has_its_tables():
            self._has_tables = False  # one that has changed once may change again, and should cost no compile
            self._translation = self._translated()
        elif not self._translation.is_current():
            self._translation = self._translated()
        translation = self._translation
        if translation.maps is None:
            return None
        if maps := translation.brief_maps(*[_steering(values[k]) for k in translation.steering]):
            return maps
        backend = placements.backend_of(*inputs)
        is_on_host = backend is INTERPRETER or (translation.needs_double and not backend.has_double)
        return translation.maps if is_on_host else None  # plain Python can be interrupted too

    def results(self, values: Sequence[Any], mask: Node | None) -> Node | tuple[Node, ...]:
        pairs = zip(values, self._operands, strict=True)
        if any(type(each) is np.ndarray for each in values):
            shape = next(each.shape for each in values if type(each) is np.ndarray)
            flat = [x.reshape(-1) if type(x) is np.ndarray else _number(x, dtype) for x, dtype in pairs]
            return self._by_flat_loop(None, flat, shape)
        inputs = [each if isinstance(each, Node) else graph.scalar(each, dtype) for each, dtype in pairs]
        maps = self._maps_for(values, inputs)
        # If an element fails, the loop finds out which, and raises its error.
        if maps is None or (maps.check and _any(_applied(maps.check, inputs, mask))):
            return self._by_loop(inputs, mask)
        if not self._translation.has_several:
            return _applied(maps.values[0], inputs, mask)
        return tuple(_applied(op, inputs, mask) for op in maps.values)

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel(self._scalar.function, self._write_loop, self._is_fast_math)

    def _by_loop(self, inputs: list[Node], mask: Node | None) -> Node | tuple[Node, ...]:
        """Over flat arrays, so that one kernel serves all shapes, and arrays beyond the budget."""
        shape = graph.broadcast_shapes(*(each.shape for each in (*inputs, *filter(None, [mask]))))

        def flat(node: Node) -> Any:
            if node.op is SCALAR and shape:
                return node.value
            return Array(graph.reshape(graph.broadcast(node, shape), (prod(shape),)))

        return self._by_flat_loop(mask and flat(mask), list(map(flat, inputs)), shape)

    def _by_flat_loop(self, mask: Any, operands: list[Any], shape: Shape) -> Node | tuple[Node, ...]:
        try:
            found = self._kernel(mask, *operands, gives_numpy=None)
        except DeclinedError as declined:
            raise refusal(declined) from None
        except ArgumentError as error:
            raise UnsupportedError(f"cannot compile {self._scalar.function.__name__}, since {error}") from None
        if isinstance(found, tuple):
            return tuple(graph.reshape(each._read(), shape) for each in found)
        return graph.reshape(found._read(), shape)

    def _write_loop(self, t: Translator, mask: Value, *operands: Value) -> Value:
        def results_at(index: Any) -> Value:
            own = ElementTranslator(t)
            args = [own.converted(t.at(each, index), kind) for each, kind in zip(operands, self._kinds, strict=True)]
            return own.on_elements(self._scalar.function, args, self._names, self._result)

        shape = next(each.shape for each in (mask, *operands) if isinstance(each, View))
        for each in (mask, *operands):
            if isinstance(each, View):
                t.require_equal(each.shape[0], shape[0], "the lengths {} and {} differ")
        with on_trial(t):
            sample = results_at((ZERO,))
        outputs = [t.allocate(shape, each.dtype) for each in _as_tuple(sample)]
        with each_position(t, shape) as index:
            zeros = tuple(constant(0, each.dtype) for each in outputs)
            is_wanted = TRUE if mask is None else t.at(mask, index)
            results = t.either_of(is_wanted, lambda: _as_tuple(results_at(index)), lambda: zeros)
            for output, result in zip(outputs, results, strict=True):
                t.put(output, index, result)
        return tuple(outputs) if isinstance(sample, tuple) else outputs[0]


def _can_be_read_in_place(values: Sequence[Any]) -> bool:
    """Whether a CPU should loop over NumPy's arrays at once. To copy them for a later kernel would take longer."""
    arrays = [each for each in values if type(each) not in (int, float, complex) and not isinstance(each, np.number)]
    if not arrays or any(type(each) is not np.ndarray or each.size < _LEAST_IN_PLACE for each in arrays):
        return False
    if any(x.shape != arrays[0].shape or not x.flags.c_contiguous or x.dtype not in dtypes.SUPPORTED for x in arrays):
        return False
    if tracing.tracer.get() is not None or dtypes.wants_single():
        return False
    backend, *others = selection.current_backend().members
    return not others and backend is not INTERPRETER and backend.has_double and not is_gpu(backend)


def _number(value: Any, dtype: DType) -> Any:
    return (value if isinstance(value, Node) else graph.scalar(value, dtype)).value


def _as_tuple(value: Value) -> tuple[Value, ...]:
    return value if isinstance(value, tuple) else (value,)


def _steering(value: Any) -> int | None:
    """An integer argument, unless it is an array."""
    if isinstance(value, Node):
        return int(value.value) if value.op is SCALAR else None
    if live.is_live(value):  # a replay under `jit` must be of about the same length
        bool(abs(value) < 2 ** abs(value.value).bit_length())
        return int(value.value)
    return int(value)


def _applied(op: Compiled, inputs: list[Node], mask: Node | None) -> Node:
    return graph.apply(op, *inputs) if mask is None else graph.apply(op.masked, *inputs, mask)


def _any(flags: Node) -> bool:
    return bool(flags.size and runtime.fetch(graph.reduce("logical_or", flags, tuple(range(len(flags.shape))))))


class Elementwise:
    def __init__(self, scalar: Scalar, is_fast_math: bool) -> None:
        self._scalar, self._is_fast_math = scalar, is_fast_math
        self._known: dict[Any, _ForTypes] = {}

    def _kind_of(self, argument: Any) -> Kind:
        if isinstance(argument, Node | np.ndarray):
            return argument.dtype
        if argument.__class__ is not int:
            return argument.__class__ if self._scalar.signatures else rules.kind_of_number(argument)
        if -(2**63) <= argument < 2**63:
            return int
        if 0 < argument < 2**64:
            return UINT64
        if self._scalar.signatures:
            return int
        raise OverflowError(f"{self._scalar.function.__name__} was given an integer beyond 64 bits: pass it as a float")

    def results(self, values: Sequence[Any], names: tuple[str, ...], mask: Node | None) -> Node | tuple[Node, ...]:
        """Each value is a node, or what the user gave."""
        kept = (Node, np.ndarray) if mask is None and _can_be_read_in_place(values) else (Node,)
        values = [x if type(x) in WEAK or type(x) in kept else node_of(x) for x in values]
        kinds = list(map(self._kind_of, values))
        if UINT64 in kinds and not self._scalar.signatures:  # beside which a Python integer counts as unsigned
            kinds = [INT64 if kind is int and each < 0 else kind for kind, each in zip(kinds, values, strict=True)]
        key = dtypes.wants_single(), names, *((kind, rules.is_weak(kind)) for kind in kinds)
        if (known := self._known.get(key)) is None:
            known = self._known[key] = _ForTypes(self._scalar, kinds, names, self._is_fast_math)
        return known.results(values, mask)

    def inlined(self, t: Translator, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
        """A call in a compiled function."""
        has_arrays = any(isinstance(each, ARRAYS) for each in (*args, *keywords.values()))
        if isinstance(t, ElementTranslator) and not has_arrays:
            return t.call_scalar(self._scalar, args, keywords)
        given, names = in_order(t, self._scalar.function, args, keywords)
        if wrong := [each for each in given if not isinstance(each, ARRAYS + NUMBERS)]:
            raise TypeError(f"{self._scalar.function.__name__} takes numbers and arrays, not {describe(wrong[0])}")

        def results_for(*numbers: Value) -> Value:
            own, scalar = ElementTranslator(t), self._scalar
            chosen = _signature_for(scalar, list(map(rules.kind_of, numbers)))
            chosen = chosen or rules.last_of_same_kind(scalar.signatures, numbers)
            if scalar.signatures and chosen is None:
                raise TypeError(f"no signature of {scalar.function.__name__} takes them")
            if chosen:
                numbers = tuple(map(own.held, numbers, map(dtypes.checked, rules.argument_types(chosen))))
            return own.on_elements(scalar.function, numbers, names, scalar.result_for(chosen))

        if not has_arrays:
            return results_for(*given)
        with on_trial(t):
            sample = results_for(*(rules.any_of(each.dtype) if isinstance(each, ARRAYS) else each for each in given))
        arrays = [
            t.stored(t.mapped(lambda *numbers, k=k: _as_tuple(results_for(*numbers))[k], *given))
            for k in range(len(_as_tuple(sample)))
        ]
        return tuple(arrays) if isinstance(sample, tuple) else arrays[0]

    def assigned(self, t: Translator, results: Value, out: Value) -> Value:
        """Write the results of a call in a compiled function into its outputs."""
        values, targets = _as_tuple(results), _as_tuple(out)
        if len(targets) != len(values) or not all(isinstance(each, View) for each in targets):
            raise TypeError(f"out must have an array for each result of {self._scalar.function.__name__}")
        for value, target in zip(values, targets, strict=True):
            dtype = t.array(value).dtype
            if not ({dtype.kind, target.dtype.kind} <= {"i", "u"} or np.can_cast(dtype, target.dtype, "same_kind")):
                raise TypeError(f"a result of type {dtype} cannot go into {describe(target)}")
            t.assign(target, value)
        return targets if isinstance(results, tuple) else targets[0]
