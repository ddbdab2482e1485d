"""The loop compiler's front end, for a function under `vectorize`."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

from clarray._loops import signatures
from clarray._vectorize import arithmetic, library, rules
from clarray._vectorize.accumulators import accumulators_of
from clarray._vectorize.conversions import Conversions
from clarray._vectorize.rules import are_integers, bounds_of, fits, is_integer, is_weak, joined, kind_of, notes_of
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT16, FLOAT32, INT64, DType
from clarray.ops.loops import operations
from clarray.ops.loops.frontend.calls import RESULT
from clarray.ops.loops.frontend.environment import Callee, Options, Signature
from clarray.ops.loops.frontend.rules import COMPARISONS, Kind, storage
from clarray.ops.loops.frontend.values import NUMBERS, Library, Value, View, describe
from clarray.ops.loops.operands import FALSE, HIGHEST, Affine, Operand, constant
from clarray.ops.loops.parameters import parameters_of
from clarray.ops.loops.translate import Translator

Result: TypeAlias = DType | tuple[DType, ...] | None


class Scalar(NamedTuple):
    """A function of numbers."""

    function: Any  # written in Python
    signatures: tuple[Signature, ...] = ()
    result: Result = None  # unless the signature has one

    def result_for(self, signature: Signature | None) -> Result:
        return signature.result.dtype if signature and signature.result else self.result


@dataclass(frozen=True)
class _Options(Options):
    result: Result = None


@dataclass
class _Call:
    accumulators: dict[str, int]  # as `accumulators_of` gives them
    precise: set[str] = field(default_factory=set)  # those that start as Python numbers
    has_ended: bool = False  # whether any path leaves it without raising


class ElementTranslator(Conversions):
    """It goes on from where another translator is, whatever the rules of that one."""

    def __init__(self, outer: Translator) -> None:
        vars(self).update(vars(outer))
        self.rules, self._outer = rules.RULES, outer
        self._calls: list[_Call] = []
        self._has_ended = False
        self._beside: Sequence[Kind] = ()

    def on_elements(self, function: FunctionType, args: Sequence[Value], names: Sequence[str], result: Result) -> Value:
        """The result, or a tuple of them, as plain operands. The last arguments have these `names`."""
        self._beside = list(map(kind_of, args))
        if result is None and any(kind == FLOAT16 for kind in self._beside):
            with self.inside(self.scope.inner()):  # float16 decides the result's type, but no more
                trial = self._results(self._on_elements(function, args, names, None, FLOAT16))
            result = tuple(each.dtype for each in trial) if isinstance(trial, tuple) else trial.dtype
        value = self._results(self._on_elements(function, args, names, result))
        self._outer.restore_sites(self.sites_used())
        return value

    def _results(self, value: Value) -> Value:
        value = self.present(value)
        if value is None and not self._has_ended:
            return constant(0, FLOAT32)
        return tuple(map(self._result, value)) if isinstance(value, tuple) and value else self._result(value)

    def _result(self, value: Value) -> Operand:
        if not isinstance(value := self.present(value), NUMBERS):
            raise TypeError(f"a result is {describe(value)}, and no number")
        return self.held(value, storage(joined(rules.unwrapped(value))))  # type: ignore[no-any-return]

    def _element(self, value: Value, beside: Sequence[Kind], half: DType = FLOAT32) -> Value:
        kind = kind_of(value)
        working = self.converted(value, half if kind == FLOAT16 else rules.widened(kind, beside))
        return rules.noted(working, bounds=rules.limits(kind)) if is_integer(kind) else working

    def _on_elements(
        self, function: FunctionType, args: Sequence[Value], names: Sequence[str], result: Result, half: DType = FLOAT32
    ) -> Value:
        kinds = list(map(kind_of, args))
        return self._inlined_with(function, [self._element(each, kinds, half) for each in args], names, result)

    def _inlined_with(
        self, function: FunctionType, args: Sequence[Value], names: Sequence[str], result: Result
    ) -> Value:
        count = len(args) - len(names)
        keywords = dict(zip(names, args[count:], strict=True))
        return super().call_function(Callee(function, _Options(result=result)), tuple(args[:count]), keywords)

    def call_scalar(self, scalar: Scalar, args: Sequence[Value], keywords: dict[str, Value]) -> Value:
        """A call of a function whose signatures convert its arguments."""
        function, declared, result = scalar
        given, names = [*args, *keywords.values()], tuple(keywords)
        if declared:
            given, names = in_order(self, function, args, keywords)
            if (chosen := rules.first_lossless(declared, given) or rules.last_of_same_kind(declared, given)) is None:
                raise TypeError(f"no signature of {function.__name__} takes them")
            given = list(map(self.held, given, map(dtypes.checked, rules.argument_types(chosen))))
            result = scalar.result_for(chosen)
        value = (self._on_elements if declared else self._inlined_with)(function, given, names, result)
        if result is None or value is None:
            return value
        beside = [kind_of(each) for each in given if isinstance(each, NUMBERS)]
        items = [self._widened(each, beside) for each in (value if isinstance(value, tuple) else [value])]
        return tuple(items) if isinstance(value, tuple) else items[0]

    def _widened(self, value: Value, beside: Sequence[Kind]) -> Value:
        return self.retyped(value, rules.widened(kind_of(value), beside))

    def call_function(self, callee: Callee, args: tuple[Value, ...], keywords: dict[str, Value]) -> Value:
        declared = callee.options.signatures
        if declared and all(map(signatures.is_of_numbers, declared)):
            return self.call_scalar(Scalar(callee.function, declared), args, keywords)
        return super().call_function(callee, args, keywords)

    def call(self, function: Any, *args: Value, **keywords: Value) -> Value:
        if declared := signatures.of_numbas_ufunc(function):
            return self.call_scalar(Scalar(function.__wrapped__, declared), args, keywords)
        named = Library(function) if isinstance(function, str) else function
        if isinstance(named, Library) and named.name in library.FUNCTIONS:
            given = (*named.bound, *args)
            if all(isinstance(each, NUMBERS) for each in (*given, *keywords.values())):
                return library.FUNCTIONS[named.name](self, *given, **keywords)
        return super().call(function, *args, **keywords)

    def operator(self, name: str, *values: Value) -> Value:
        if not name.startswith("bitwise_") and name not in COMPARISONS:
            values = tuple(arithmetic.as_number(self, each) for each in values)
        return arithmetic.operate(self, name, *values)

    def pick(self, is_larger: bool, a: Value, b: Value) -> Value:
        if not all(isinstance(each, NUMBERS) and storage(kind_of(each)).kind != "c" for each in (a, b)):
            return super().pick(is_larger, a, b)  # which says what is wrong
        if result := arithmetic.folded(self, max if is_larger else min, a, b):
            return result
        kind = joined(a, b)
        if is_integer(kind) and any(notes_of(each).unsigned or not fits(bounds_of(each), kind) for each in (a, b)):
            return self.chosen(arithmetic.operate(self, "greater" if is_larger else "less", b, a), b, a)
        x, y = (self.converted(each, storage(kind)) for each in (a, b))
        if isinstance(x, Affine):
            return self.converted(self.extreme(x, y, is_larger), kind)
        return self.converted(
            self.compute((operations.larger if is_larger else operations.smaller)(x.dtype), x, y), kind
        )

    def item(self, owner: Value, key: Value) -> Value:
        found = super().item(owner, key)
        is_element = isinstance(owner, View) and isinstance(found, NUMBERS)
        return self._element(found, self._beside) if is_element else found

    def position(self, value: Value, extent: Affine, where: str) -> Affine:
        if _may_pass_int64(value):
            message = f"an index of 2**63 or more is out of bounds for {where}"
            self.check(self.is_within(value, rules.limits(INT64)), IndexError, message)
        return super().position(value, extent, where)

    def _bound(self, value: Value, extent: Affine, shift: int) -> Affine:
        if _may_pass_int64(value):
            value = self.pick(False, value, self.literal(HIGHEST))
        return super()._bound(value, extent, shift)

    def row(self, view: View, index: Affine) -> Value:
        found = super().row(view, index)
        return self._element(found, self._beside) if isinstance(found, NUMBERS) else found

    def inline(
        self, definition: Any, function: FunctionType, options: Options, variables: dict[str, Value], *rest: Any
    ) -> Value:
        self._calls.append(call := _Call(accumulators_of(definition)))
        for name, value in variables.items():
            self._note_start(name, value, 0)
        try:
            return super().inline(definition, function, options, variables, *rest)
        finally:
            self._calls.pop()
            self._has_ended = call.has_ended

    def _note_start(self, name: str, value: Value, line: int) -> None:
        call = self._calls[-1]
        is_start = isinstance(value, NUMBERS) and line < call.accumulators.get(name, 0)
        if is_start and (is_weak(kind_of(value)) or notes_of(value).is_pythons):
            call.precise.add(name)

    def bind(self, target: ast.expr, value: Value) -> None:
        """In a loop, an accumulator that starts as a Python number keeps a Python float's precision."""
        if isinstance(target, ast.Name) and isinstance(value, NUMBERS):
            self._note_start(target.id, value, target.lineno)
            call, kind = self._calls[-1], kind_of(value)
            if self.frame.loops and target.id in call.precise and not is_weak(kind) and not is_integer(kind):
                value = self.converted(value, rules.promoted(kind, storage(float)))
        super().bind(target, value)

    def give_back(self, value: Value) -> None:
        self._calls[-1].has_ended = True
        result = getattr(self.frame.options, "result", None) if self.frame.enclosing is None else None
        if result is not None and value is None:
            self.check(FALSE, TypeError, f"{self.frame.name} ended without returning a value")
            self.is_reachable = False
            return
        if isinstance(result, tuple):
            value = self.present(value)
            if not isinstance(value, tuple) or len(value) != len(result):
                raise TypeError(f"{describe(value)} where otypes names {len(result)} results")
            value = tuple(map(self.converted, value, map(dtypes.checked, result)))
        elif result is not None:
            value = self.converted(value, dtypes.checked(result))
        super().give_back(value)

    def kind_where_paths_meet(self, name: str, numbers: Sequence[Value]) -> Kind:
        """An array of results has no other way than uint64 to hold the product of two uint32."""
        exact = list(map(rules.unwrapped, numbers))
        is_final = name == RESULT and len(self._calls) == 1
        is_unsigned = is_final and are_integers(*exact) and all(bounds_of(each)[0] >= 0 for each in exact)
        return joined(*(exact if is_unsigned else numbers))


def _may_pass_int64(value: Value) -> bool:
    """As an index it would then wrap round, and count from the end."""
    return isinstance(value, NUMBERS) and are_integers(value) and bounds_of(value)[1] > HIGHEST


def in_order(
    t: Translator, function: FunctionType, args: Sequence[Value], keywords: dict[str, Value]
) -> tuple[list[Value], tuple[str, ...]]:
    """A value for each parameter, and the names of the last ones, which have no position."""
    parameters = parameters_of(function)
    bound = parameters.bind(*args, **keywords)
    for name, each in parameters.parameters.items():
        if name not in bound.arguments and each.default is not each.empty:
            bound.arguments[name] = t.constant_for(each.default)
    return [*bound.args, *bound.kwargs.values()], tuple(bound.kwargs)
