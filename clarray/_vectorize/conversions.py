"""The front end's numbers, under the rules of `vectorize`: how they change type, and how paths join them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from clarray._vectorize.rules import (
    PYTHON_TYPES,
    Noted,
    any_of,
    are_integers,
    bounds_of,
    constant_of,
    fits,
    is_integer,
    is_weak,
    joined,
    kind_of,
    limits,
    noted,
    notes_of,
    unwrapped,
)
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, FLOAT32, INT64
from clarray.ops.ir.elementwise import UFUNCS, Map
from clarray.ops.loops.builder import Scope
from clarray.ops.loops.frontend.merging import MISSING, Form, Slot
from clarray.ops.loops.frontend.rules import Kind, storage
from clarray.ops.loops.frontend.values import NUMBERS, Value, Weak, like
from clarray.ops.loops.operands import HIGHEST, TRUE, UINT64, Affine, Const, Interval, Operand, affine, constant
from clarray.ops.loops.translate import Translator
from clarray.ops.loops.tree import Check, Failure


class Conversions(Translator):
    def literal(self, number: Any) -> Value:
        """Python's constants keep their exact values until they meet a variable."""
        if type(number) is int:
            return Weak(affine(number))
        if type(number) in (float, complex):
            return Weak(Const(np.asarray(number)[()]))
        if not isinstance(number, bool | np.generic):
            raise TypeError(f"a value of type {type(number).__name__}")
        return super().literal(number)

    def pythons(self, operand: Operand) -> Value:
        kind = PYTHON_TYPES.get(operand.dtype.kind)
        return Weak(operand) if kind and storage(kind) == operand.dtype else operand

    def number(self, value: Value) -> Operand:
        operand = super().number(value)
        if isinstance(operand, Noted):
            self.insist(operand.notes.check)
            return operand.operand
        if isinstance(value, Weak) and (exact := constant_of(value)) is not None:
            is_unsigned = type(exact) is int and exact > HIGHEST
            return self.converted(value, UINT64 if is_unsigned else storage(kind_of(value)))  # type: ignore[no-any-return]
        return operand

    def overflow_check(self, holds: Operand, message: str) -> Check:
        return Check(holds, Failure(OverflowError, message, self.place))

    def insist(self, check: Check | None) -> None:
        if check and check.holds != TRUE and (Check, check.holds) not in self.scope.values:
            self.scope.values[Check, check.holds] = check
            self.emit(replace(check))

    def converted(self, value: Value, kind: Kind) -> Value:
        """As `astype` gives it, and with no notes."""
        if not isinstance(value, NUMBERS):
            return super().converted(value, kind)  # which says what is wrong
        dtype, notes, exact = storage(kind), notes_of(value), constant_of(value)
        if notes.as_real and dtype.kind in "fc":
            value = notes.as_real(np.promote_types(dtypes.real_part(dtype), FLOAT32))
        elif notes.wrapped and (dtype == UINT64 or (notes.unsigned and dtype.kind in "fc")):
            value = notes.wrapped
        elif type(exact) is int and dtype.kind in "iu" and not -(2**63) <= exact < 2**64:
            raise OverflowError("an integer beyond 64 bits: write it as a float")
        elif type(exact) is int or (type(exact) in (float, complex) and dtype.kind in "bfc"):
            value = constant(exact, dtype)
        return super().converted(value, kind)

    def truth(self, value: Value) -> Operand:
        return cast(Operand, self.converted(value, BOOL))

    def bounded(self, value: Value, bounds: Interval) -> Value:
        """An integer that is known to lie within these bounds, unless it has wrapped."""
        if constant_of(value) is not None or not fits(bounds, kind_of(value)):
            return value
        operand = self.number(value)
        if isinstance(operand, Affine) and not bounds[0] <= operand.interval[0] <= operand.interval[1] <= bounds[1]:
            narrowed = affine(self.define(None, operand, within=bounds))  # so that an index can be proved
            value = Weak(narrowed) if isinstance(value, Weak) else narrowed
        return noted(value, bounds=bounds)

    def retyped(self, value: Value, kind: Kind) -> Value:
        """As `converted`, but an integer that fits keeps its bounds."""
        result = self.converted(value, kind)
        return self.bounded(result, bounds_of(value)) if are_integers(value, result) else result

    def is_within(self, value: Value, bounds: Interval) -> Operand:
        wide = UINT64 if storage(kind_of(value)) == UINT64 else INT64
        operand, (least, most) = self.converted(value, wide), limits(wide)
        low, high = constant(max(bounds[0], least), wide), constant(min(bounds[1], most), wide)
        return self.both(self.exactly("less_equal", low, operand), self.exactly("less_equal", operand, high))

    def held(self, value: Value, kind: Kind) -> Value:
        """As `converted`, but an integer must keep its value."""
        value = unwrapped(value) if storage(kind) == UINT64 else value
        result = self.converted(value, kind)
        if are_integers(value) and is_integer(kind) and not fits(bounds_of(value), kind):
            if constant_of(value) is not None:
                raise OverflowError(f"{constant_of(value)} among values of type {storage(kind)}")
            message = f"an integer is outside the type {storage(kind)}, which must hold it"
            self.insist(self.overflow_check(self.is_within(value, limits(kind)), message))
        return result

    def apply_map(self, op: Map, *values: Value) -> Operand:
        return self.compute(op, *map(self.converted, values, op.operands))

    def apply(self, name: str, *values: Value) -> Value:
        """A ufunc. On Python numbers alone it gives a Python number."""
        kinds, exact = tuple(map(kind_of, values)), list(map(constant_of, values))
        op = UFUNCS[name].resolve(kinds)
        stays_weak = all(map(is_weak, kinds)) and op.dtype.kind in "ifc"
        if stays_weak and all(each is not None for each in exact):
            with np.errstate(all="ignore"):
                return self.literal(op.function(*exact).item())
        is_inexact_power = name == "power" and op.dtype.kind in "fc"  # for which a product is less precise
        result = self.apply_map(op, *values) if is_inexact_power else self.applied(op, *values)
        return self.converted(result, PYTHON_TYPES[op.dtype.kind]) if stays_weak else result

    def chosen(self, condition: Value, a: Value, b: Value) -> Value:
        """`a if condition else b`, of two numbers that have been computed. Only the chosen one must fit."""
        kind, test = joined(a, b), self.truth(condition)
        if is_integer(kind) and any(notes_of(each).check or not fits(bounds_of(each), kind) for each in (a, b)):
            return self.either_of(test, lambda: self.held(a, kind), lambda: self.held(b, kind))
        return self.converted(self.select(test, *(self.held(each, storage(kind)) for each in (a, b))), kind)

    def form_of(self, value: Value, is_changing: bool = False) -> Form:
        is_number = is_changing and isinstance(value, NUMBERS)
        return super().form_of(any_of(joined(value)) if is_number else value, is_changing)

    def widened(self, form: Form, value: Value, home: Scope, may_prove: bool = False) -> Form:
        if hasattr(form, "kind") and isinstance(value, NUMBERS):
            return self.form_of(any_of(joined(any_of(form.kind), value)), is_changing=True)
        return super().widened(form, value, home, may_prove)

    def fill(self, slot: Slot, value: Value) -> None:
        is_number = hasattr(slot.form, "kind") and isinstance(value, NUMBERS)
        super().fill(slot, self.held(value, slot.form.kind) if is_number else value)  # type: ignore[union-attr]

    def kind_where_paths_meet(self, name: str, numbers: Sequence[Value]) -> Kind:
        return joined(*numbers)

    def _in_one_type(self, name: str, scopes: Sequence[Scope], values: Sequence[Value]) -> Sequence[Value]:
        """What arrives for a name, converted at the end of each path."""
        present = [each for each in values if each is not MISSING]
        if all(isinstance(each, tuple) and len(each) == len(present[0]) > 0 for each in present):
            items = [[MISSING] * len(present[0]) if each is MISSING else each for each in values]
            columns = [self._in_one_type(name, scopes, column) for column in zip(*items, strict=True)]
            return [each if each is MISSING else like(each, row) for each, *row in zip(values, *columns, strict=True)]
        if not all(isinstance(each, NUMBERS) for each in present) or all(each == present[0] for each in values):
            return values
        kind, results = self.kind_where_paths_meet(name, present), []
        for scope, value in zip(scopes, values, strict=True):
            with self.inside(scope):
                results.append(value if value is MISSING else self.held(value, kind))
        return results

    def merged(self, arrivals: Sequence[tuple[Scope, Sequence[Value]]], names: Sequence[str]) -> list[Value]:
        scopes = [scope for scope, _ in arrivals]
        given = [[values[k] for _, values in arrivals] for k in range(len(names))]
        columns = [self._in_one_type(name, scopes, column) for name, column in zip(names, given, strict=True)]
        results = super().merged([(scope, [each[k] for each in columns]) for k, scope in enumerate(scopes)], names)
        for k, result in enumerate(results):
            if columns[k] is not given[k] and isinstance(result, NUMBERS) and are_integers(result):
                numbers = [self.literal(0) if each is MISSING else each for each in given[k]]
                exact = map(unwrapped, numbers) if kind_of(result) == UINT64 else numbers
                ends = [end for each in exact for end in bounds_of(each)]
                results[k] = self.bounded(result, (min(ends), max(ends)))
        return results
