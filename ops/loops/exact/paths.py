"""Names whose type, or whether they have a value at all, depends on the path that was taken.

After `total = 0`, a loop of `total += a[i]` leaves an int or one of NumPy's numbers. Such a value is `Mixed`, and has a
tag that says which. Mostly each type gives the same result. Nothing then reads the tag, and it is cleaned away.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import product
from typing import Any

import numpy as np

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, FLOAT16, FLOAT64, INT64, DType
from clarray.ops.loops.builder import Scope
from clarray.ops.loops.exact.arithmetic import SMALL_STEP, Arithmetic, size_of
from clarray.ops.loops.frontend.composites import Maybe
from clarray.ops.loops.frontend.merging import MISSING, Numeric, Same, Slot
from clarray.ops.loops.frontend.rules import COMPARISONS, NUMPY, WEAK_KINDS, Kind, storage
from clarray.ops.loops.frontend.values import NUMBERS, Array, Conflict, Mixed, Value, Weak, kind_of
from clarray.ops.loops.operands import FALSE, TRUE, UINT64, Operand, Var, constant, known, limits
from clarray.ops.loops.tree import Assign, Memory

# A tag is a place in this list. Types mostly change towards its end, which makes setting a tag a reduction.
KINDS: tuple[Kind, ...] = (*WEAK_KINDS.values(), *sorted(dtypes.SUPPORTED, key=lambda each: each.num))

_TAG = np.dtype(np.uint8)
_NEVER_RAISING = ("add", "subtract", "multiply", "negative", "positive")


@dataclass(frozen=True, eq=False)
class Doubtful:
    """What a name stands for that has a value only on some paths."""

    value: Value
    is_bound: Operand


@dataclass(frozen=True)
class _DoubtfulForm:
    inner: Any


@dataclass(frozen=True)
class _MixedForm:
    tags: frozenset[int]
    needs_double: bool  # for one of Python's floats, which single precision would round

    @property
    def dtype(self) -> DType:
        """One of Python's integers seldom outgrows an int32, but often a smaller or unsigned type."""
        dtype = storage(NUMPY.joined([KINDS[tag] for tag in self.tags]))
        if dtype.kind in "fc":
            return dtypes.promoted(dtype, storage(float)) if self.needs_double or dtype == FLOAT16 else dtype
        is_narrow = dtype.kind in "iu" and dtype not in (np.int32, UINT64)
        return INT64 if is_narrow and _tag_for(int) in self.tags else dtype


def settled(value: Value) -> Value:
    """Where a name is None, its other value is missing. That is no doubt of whether the name has a value."""
    if not isinstance(value, Maybe):
        return value
    flag: Any = value.is_there
    inner = value.value.value if isinstance(value.value, Doubtful) else value.value
    return Doubtful(Maybe(flag.value, inner), flag.is_bound) if isinstance(flag, Doubtful) else Maybe(flag, inner)


def _tag_for(kind: Kind) -> int:
    """A dtype compares equal to the Python type that it stands for."""
    return next(k for k, each in enumerate(KINDS) if type(each) is type(kind) and each == kind)


def _tags_of(value: Value) -> frozenset[int]:
    return value.tags if isinstance(value, Mixed) else frozenset([_tag_for(kind_of(value))])


def _may_be(value: Value, kind: Kind) -> bool:
    return isinstance(value, NUMBERS) and _tag_for(kind) in _tags_of(value)


def _tag_of(value: Value) -> Operand:
    return value.tag if isinstance(value, Mixed) else constant(_tag_for(kind_of(value)), _TAG)


def _cases(values: Sequence[Value]) -> list[tuple[Kind, ...]]:
    return list(product(*([KINDS[tag] for tag in _tags_of(each)] for each in values)))


def _is_single(kind: Kind) -> bool:
    return isinstance(kind, np.dtype) and kind.kind in "fc" and not dtypes.is_double(kind)


def fits_single(number: float) -> bool:
    with np.errstate(over="ignore"):
        return float(np.float32(number)) == number


class Paths(Arithmetic):
    @cached_property
    def round_floats(self) -> set[Operand]:
        """Python's floats that single precision holds, as it does the zero with which a sum starts."""
        return set()

    def _form_for(self, *values: Value) -> _MixedForm:
        def needs_double(value: Value) -> bool:
            number = self.number(value)
            if not dtypes.is_double(number.dtype) or number in self.round_floats:
                return False
            return number.dtype.kind == "c" or known(number) is None or not fits_single(known(number))

        return _MixedForm(frozenset().union(*map(_tags_of, values)), any(map(needs_double, values)))

    def is_pythons(self, value: Value) -> Operand:
        return self.exactly("less", _tag_of(value), constant(len(WEAK_KINDS), _TAG))

    def _held_in(self, value: Value, dtype: DType) -> Operand:
        """An integer must not change on the way."""
        number = self.number(value)
        if number.dtype.kind in "iu" and dtype.kind in "fc":
            most = 2 ** (np.finfo(dtype).nmant + 1)
            self.insist_fits(number, -most, most)
        return self.number(self.converted(value, dtype))

    def _narrowed(self, value: Mixed, tags: frozenset[int]) -> Value:
        if len(tags) > 1:
            return Mixed(value.operand, tags, value.tag)
        kind = KINDS[min(tags)]
        return self.converted(value.operand if storage(kind).kind == "c" else self.parts(value.operand)[0], kind)

    def by_case(self, function: Callable[..., Value], *values: Value) -> Value:
        """A branch for each type that the values may have."""
        place = next((k for k, each in enumerate(values) if isinstance(each, Mixed)), None)
        if place is None:
            return function(*values)
        mixed, last = values[place], frozenset([max(values[place].tags)])

        def case(tags: frozenset[int]) -> Value:
            return self.by_case(function, *values[:place], self._narrowed(mixed, tags), *values[place + 1 :])

        is_last = self.exactly("equal", mixed.tag, constant(max(last), _TAG))
        return self.either_of(is_last, partial(case, last), partial(case, mixed.tags - last))

    def converted(self, value: Value, kind: Kind) -> Value:
        dtype = storage(kind)
        if isinstance(value, Mixed) and dtype.kind in "iu" and not np.can_cast(value.dtype, dtype):
            self.insist_fits(self.parts(value.operand)[0], *limits(dtype))
        return super().converted(value, kind)

    def array(self, value: Value) -> Array:
        if isinstance(value, Mixed) and len({storage(KINDS[tag]) for tag in value.tags}) > 1:
            self.decline("an array of a number whose type differs between paths")
        return super().array(value)

    def ufunc(self, name: str, *values: Value) -> Operand:
        if not any(isinstance(each, Mixed) for each in values):
            return super().ufunc(name, *values)
        op, *others = {self.rules.ufunc(name, kinds) for kinds in _cases(values)}
        if name in COMPARISONS and (others or op.operands[0].kind in "iu"):
            return super().ufunc(name, *(each.operand if isinstance(each, Mixed) else each for each in values))
        if others:
            self.decline("an operation whose type differs between paths")
        pairs = zip(values, op.operands, strict=True)
        return super().ufunc(name, *(self.converted(x, dtype) if isinstance(x, Mixed) else x for x, dtype in pairs))

    def _is_the_same_for_pythons(self, name: str, dtype: DType, values: Sequence[Value]) -> bool:
        """Whether Python's operator cannot raise or outgrow the type, and so does what NumPy's does."""
        numbers = list(map(self.number, values))
        if dtype.kind in "fc":
            return name in _NEVER_RAISING or (name == "divide" and bool(known(numbers[1])))
        is_small = all(each.dtype.kind in "biu" for each in numbers) and min(map(size_of, numbers)) <= SMALL_STEP
        return name in ("add", "subtract") and is_small

    def operator(self, name: str, *values: Value) -> Value:
        mixed = [each for each in values if isinstance(each, Mixed)]
        if self.is_exact and len(values) == 2 and _may_be(values[0], complex) and _may_be(values[1], FLOAT64):
            # A float64 is one of Python's floats, so a complex number on its left takes it, and the result is Python's.
            if mixed:
                return self.by_case(partial(self.operator, name), *values)
            values = values[0], self.as_pythons(values[1])
        if not mixed:
            return super().operator(name, *values)
        cases = _cases(values)
        are_pythons = [all(isinstance(kind, type) for kind in kinds) for kinds in cases]
        op, *others = {rule(name, kinds) for kinds in cases for rule in (self.rules.operator, self.rules.ufunc)}
        if name in COMPARISONS:
            differs = bool(others) and any(_is_single(kind) for kinds in cases for kind in kinds)
        else:
            differs = bool(others) or (any(are_pythons) and not self._is_the_same_for_pythons(name, op.dtype, values))
        if differs:
            return self.by_case(partial(self.operator, name), *values)
        result = self.ufunc(name, *values)
        if all(are_pythons) or not any(are_pythons):
            return Weak(result) if any(are_pythons) else result
        tags = _tags_of(Weak(result)) | _tags_of(result)
        if len(mixed) == 1 and mixed[0].tags == tags:
            return Mixed(result, tags, mixed[0].tag)
        is_pythons = reduce(self.both, map(self.is_pythons, mixed))
        return Mixed(result, tags, self.select(is_pythons, _tag_of(Weak(result)), _tag_of(result)))

    def pick(self, is_larger: bool, a: Value, b: Value) -> Value:
        """`max` and `min` give one of their arguments, in its own type."""
        if not self.is_exact:
            return super().pick(is_larger, a, b)
        for each in (a, b):
            self.number(each)
            self.note_read(each)
        if len((form := self._form_for(a, b)).tags) == 1:
            return super().pick(is_larger, a, b)
        x, y = (self._held_in(each, form.dtype) for each in (a, b))
        takes_second = self.truth(self.operator("greater" if is_larger else "less", b, a))
        return Mixed(super().pick(is_larger, x, y), form.tags, self.select(takes_second, _tag_of(b), _tag_of(a)))

    def lookup(self, name: str) -> Value:
        found = settled(super().lookup(name))
        if not isinstance(found, Doubtful):
            return found
        self.insist(found.is_bound, f"`{name}` has no value")
        return found.value

    def merged(self, arrivals: Sequence[tuple[Scope, Sequence[Value]]], names: Sequence[str]) -> list[Value]:
        found = super().merged(arrivals, names)
        return [each if isinstance(settled(each), Doubtful) else settled(each) for each in found]

    def form_of(self, value: Value, is_changing: bool = False) -> Any:
        if isinstance(value, Doubtful):
            return _DoubtfulForm(self.form_of(value.value, is_changing))
        if is_changing and isinstance(value, Mixed | Weak):
            form = self._form_for(value)
            if isinstance(value, Mixed) or (kind_of(value) is float and not form.needs_double):
                return form
        return super().form_of(value, is_changing)

    def widened(self, form: Any, value: Value, home: Scope, may_prove: bool = False) -> Any:
        if not self.is_exact:
            return super().widened(form, value, home, may_prove)
        if value is not MISSING and not isinstance(value, Doubtful) and not isinstance(form, _DoubtfulForm):
            return self._widened(form, value, home, may_prove)
        inner = form.inner if isinstance(form, _DoubtfulForm) else form
        inner = self._widened(inner, value.value if isinstance(value, Doubtful) else value, home, may_prove)
        return inner if isinstance(inner, Same) and isinstance(inner.value, Conflict) else _DoubtfulForm(inner)

    def _widened(self, form: Any, value: Value, home: Scope, may_prove: bool) -> Any:
        if isinstance(form, Same) and isinstance(form.value, NUMBERS) and form.value != value:
            form = self.form_of(form.value, is_changing=True)
        if isinstance(form, Numeric | _MixedForm) and (value is MISSING or isinstance(value, NUMBERS)):
            if value is MISSING:
                return form
            new = self._form_for(value)
            if isinstance(form, _MixedForm):
                return _MixedForm(form.tags | new.tags, form.needs_double or new.needs_double)
            tags = new.tags | {_tag_for(form.kind)}
            return _MixedForm(tags, dtypes.is_double(form.dtype) or new.needs_double) if len(tags) > 1 else form
        if isinstance(form, _MixedForm):
            form = Numeric(form.dtype, False)
        is_tuple = isinstance(form.value, tuple) if isinstance(form, Same) else hasattr(form, "items")
        if is_tuple and value is MISSING:
            return Same(Conflict("a tuple on one path, and has no value on another"), True)
        return super().widened(form, value, home, may_prove)

    def slot(self, form: Any, name: str) -> Slot:
        if isinstance(form, _DoubtfulForm):
            return Slot(form, [Var(BOOL, name)], [self.slot(form.inner, name)])  # type: ignore[arg-type]
        if not isinstance(form, _MixedForm):
            return super().slot(form, name)
        tag = Var(_TAG, name)
        tag.high = max(form.tags)
        return Slot(form, [tag], [self.slot(Numeric(form.dtype, False), name)])  # type: ignore[arg-type]

    def fill(self, slot: Slot, value: Value) -> None:
        form: Any = slot.form
        if isinstance(form, _DoubtfulForm):
            given = value if isinstance(value, Doubtful) else Doubtful(value, FALSE if value is MISSING else TRUE)
            mark, value = given.is_bound, given.value
        elif isinstance(form, _MixedForm) and value is MISSING:
            mark = constant(0, _TAG)
        elif isinstance(form, _MixedForm):
            mark, value = _tag_of(value), self._held_in(value, form.dtype)
        else:
            super().fill(slot, value)
            return
        assert slot.cells[0]
        self.emit(Assign(slot.cells[0], mark))
        self.fill(slot.items[0], value)

    def content(self, slot: Slot) -> Value:
        form: Any = slot.form
        if not isinstance(form, _DoubtfulForm | _MixedForm):
            return super().content(slot)
        assert slot.cells[0]
        value, mark = self.content(slot.items[0]), self.read(slot.cells[0])
        if isinstance(form, _DoubtfulForm):
            return Doubtful(value, mark)
        if not form.needs_double:
            self.round_floats.add(value)
        return Mixed(value, form.tags, mark) if len(form.tags) > 1 else Weak(value)

    def memories_in(self, slots: Sequence[Slot], values: Sequence[Value]) -> list[Memory | None]:
        slots = [each.items[0] if isinstance(each.form, _DoubtfulForm) else each for each in slots]
        return super().memories_in(slots, [each.value if isinstance(each, Doubtful) else each for each in values])
