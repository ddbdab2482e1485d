"""A vectorized function as elementwise operations, which fuse. It must end soon, and read only small tables."""

import ast
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from clarray._loops.outside import Outside
from clarray._vectorize import plain
from clarray._vectorize.running import Kernel
from clarray._vectorize.translator import ElementTranslator, Result, Scalar
from clarray.backends.opencl.kernels.loops.functions import CFunctions
from clarray.ops.functions.compiled import Compiled
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import FLOAT16, DType, HostArray
from clarray.ops.ir.elementwise import TRANSCENDENTAL
from clarray.ops.loops.errors import DeclinedError
from clarray.ops.loops.frontend.frames import Meeting
from clarray.ops.loops.frontend.rules import NUMBA, Kind, storage
from clarray.ops.loops.frontend.values import NUMBERS, Value, View
from clarray.ops.loops.mapping.costs import ENDLESS, Cost, cost_of
from clarray.ops.loops.operands import ZERO, Affine, Var, affine, newest_in, next_serial
from clarray.ops.loops.program import NumberType, Program, StaticType, TupleType
from clarray.ops.loops.sizes import Sizes, is_bounded, parameters_behind
from clarray.ops.loops.translate import Translator, translate
from clarray.ops.loops.tree import (
    Allocate,
    Base,
    Body,
    Buffer,
    Check,
    CheckIndex,
    For,
    Memory,
    Request,
    While,
    bodies_of,
    contains,
    walk,
    with_bodies,
)

_LEAST_COST = 16 * TRANSCENDENTAL
_MOST_COST = 1 << 21  # operations for one element. A work-group then ends well within a display's watchdog
_MOST_TABLE_BYTES = 8192  # an eighth of the constant memory that every device has


class Maps(NamedTuple):
    values: tuple[Compiled, ...]
    check: Compiled | None  # true for each element at which the function raises


class _Table(NamedTuple):
    read: Callable[[], Any]
    values: HostArray
    view: View

    def is_current(self) -> bool:
        now, old = _as_table(self.read()), self.values
        return now is not None and (now.dtype, now.shape, now.tobytes()) == (old.dtype, old.shape, old.tobytes())


def _as_table(data: Any) -> HostArray | None:
    if (
        type(data) not in (list, np.ndarray)
        or (data.size if type(data) is np.ndarray else len(data)) > _MOST_TABLE_BYTES
    ):
        return None
    try:
        array = np.asarray(data)
    except ValueError:
        return None
    return array if array.size and dtypes.is_supported(array.dtype) and array.dtype.type is not FLOAT16.type else None


class _MapTranslator(ElementTranslator):
    def __init__(self, outer: Translator, table_bytes: int) -> None:
        super().__init__(outer)
        self.tables: dict[Hashable, _Table] = {}
        self.turns: dict[int, Affine] = {}  # at most, of the `while` loops that count, by their serials
        self._room = table_bytes
        self._starts: dict[ast.stmt, dict[str, Value]] = {}

    def outside(self, key: Any, read: Callable[[], Any]) -> Value:
        if not self.environment.is_data(read()):
            return super().outside(key, read)
        if key not in self.tables:
            if (array := _as_table(read())) is None or array.nbytes > self._room:
                self.decline("a large array")
            self._room -= array.nbytes
            buffer, shape = Buffer(-1 - len(self.tables), dtypes.checked(array.dtype)), tuple(map(affine, array.shape))
            base = Base(
                Memory((buffer,), affine(buffer.number)), ZERO, shape, self.c_strides(shape), is_writeable=False
            )
            self.tables[key] = _Table(read, array.copy(), View.of(base))
        return self.tables[key].view

    def loop_statement(self, node: ast.For | ast.While) -> None:
        self._starts[node] = dict(self.frame.variables)
        super().loop_statement(node)

    def _while(self, node: ast.While, leaving: Meeting, begin: Callable[[], None], end: Callable[[], None]) -> None:
        """If each turn moves a counter towards a limit that it has tested, the loop cannot go on for ever."""
        serial, at_head, found = next_serial(), dict[str, Value](), list[Affine]()

        def note_head() -> None:
            begin()
            at_head.update(self.frame.variables)

        def note_end() -> None:
            stages = self._starts[node], at_head, self.frame.variables if self.is_reachable else {}
            for name in at_head:
                first, old, new = (_as_sum(each.get(name)) for each in stages)
                if first and old and new:
                    found.extend(self._limits(first, old, new, serial))
            end()

        super()._while(node, leaving, note_head, note_end)
        loop = self.scope.statements[-1]
        if found and isinstance(loop, While):
            self.turns[loop.serial] = found[0]

    def _limits(self, first: Affine, old: Affine, new: Affine, serial: int) -> list[Affine]:
        counter, step = old.as_var, _unwrapped(new) - old
        if counter is None or step.terms or not step.constant:
            return []
        facts = map(_unwrapped, self.scope.facts)
        shrinking = [each for each in facts if each.factor_of(counter) * step.constant < 0]
        return [room + 2 for each in shrinking if newest_in([room := each.replaced(counter, first)]) < serial]


def _as_sum(value: Value) -> Affine | None:
    while isinstance(value, NUMBERS) and hasattr(value, "operand"):
        value = value.operand
    return value if isinstance(value, Affine) else None


def _unwrapped(value: Affine) -> Affine:
    """With the sums that might wrap written out. A counter that stays near its limit does not."""
    for var, _ in value.terms:
        if var.op is None and var.args and isinstance(var.args[0], Affine):
            return _unwrapped(value.replaced(var, var.args[0]))
    return value


def _counted(body: Body, turns: dict[int, Affine]) -> Body:
    """For estimates: with a `for` loop in place of each `while` loop that has a limit."""
    result: Body = []
    for each in body:
        bodies = [_counted(inner, turns) for inner in bodies_of(each)]
        if isinstance(each, While) and each.serial in turns:
            result.append(For(Var(dtypes.INT64), turns[each.serial], bodies[0], each.place))
        else:
            result.append(with_bodies(each, bodies))
    return result


def _most(cost: Cost, known: dict[Var, int]) -> float:
    total = cost.own
    for count, inner in cost.loops:
        if count is None:
            return ENDLESS
        is_known = is_bounded(count) and parameters_behind([count]) <= known.keys()
        total += max(Sizes(known).most(count) if is_known else count.interval[1], 0) * (_most(inner, known) + 1)
    return total


class Translation:
    """For arguments of these types, the last of which have `names`."""

    def __init__(
        self,
        scalar: Scalar,
        kinds: Sequence[Kind],
        names: tuple[str, ...],
        result: Result,
        is_fast_math: bool,
        has_tables: bool,
    ) -> None:
        self.maps: Maps | None = None  # if the function can be a map at all
        self.has_several = False
        self.steering: list[int] = []  # the positions of the arguments that decide how long its loops are
        self._tables: list[_Table] = []
        outside, operands = Outside(NUMBA, 2), tuple(map(storage, kinds))

        def write(t: Translator, *args: Value) -> Value:
            self._translator = own = _MapTranslator(t, _MOST_TABLE_BYTES * has_tables)
            value = own.on_elements(scalar.function, list(map(own.converted, args, kinds)), names, result)
            self.has_several = isinstance(value, tuple)
            return value

        kernel = Kernel(scalar.function, write, is_fast_math)
        types = [StaticType(kernel), TupleType(tuple, tuple(NumberType(each, False) for each in operands))]
        try:
            program = translate(kernel.region, types, [0] * 2 * len(kinds), outside, False, may_guard=False)
        except DeclinedError:
            program = None
        self._watched = list(outside.watched.values())
        if program and _needs_only_numbers(program):
            on_host = partial(plain.by_position, scalar.function, names, self.has_several)
            self._make_maps(program, operands, on_host, result is not None)
            self._measure(program, operands)
        del self._translator

    def _make_maps(self, program: Program, operands: tuple[DType, ...], on_host: Any, is_declared: bool) -> None:
        self._tables = list(self._translator.tables.values())
        tables = {each.view.base.memory.buffers[0]: each.values for each in self._tables}
        functions = CFunctions(program, operands, tables)
        types = [each.dtype for each in functions.results]
        values = [
            functions.value(k, partial(plain.values, on_host, k, dtype), _LEAST_COST) for k, dtype in enumerate(types)
        ]
        failures = partial(plain.failures, on_host, types, is_declared)
        may_fail = contains(program.body, Check, CheckIndex)
        self.maps = Maps(tuple(values), functions.check(failures, _LEAST_COST) if may_fail else None)
        self.needs_double = any(map(dtypes.is_double, (*operands, *(t for op in values for t in op.inner_types))))

    def _measure(self, program: Program, operands: tuple[DType, ...]) -> None:
        body = _counted(program.body, self._translator.turns)
        self._cost = cost_of(body)
        behind = parameters_behind(each.count for each in walk(body) if isinstance(each, For))
        positions = [k for k, dtype in enumerate(operands) for _ in range(1 + (dtype.kind == "c"))]
        self._steering = {var: k for var, k in zip(program.parameters, positions, strict=True) if var in behind}
        self.steering = list(self._steering.values())
        self.brief_maps = lru_cache(maxsize=64)(self._brief_maps)
        self._at_cost = lru_cache(self._costing)

    def _brief_maps(self, *numbers: int | None) -> Maps | None:
        """The maps, unless an element may take long. It is given the steering arguments, or None for an array."""
        known = {var: number for var, number in zip(self._steering, numbers, strict=True) if number is not None}
        most = _most(self._cost, known)
        if most > _MOST_COST or (self.has_several and self._cost.loops):  # each result would run the loops again
            return None
        return self._at_cost(max(1 << int(most).bit_length() >> 1, _LEAST_COST))

    def _costing(self, cost: int) -> Maps:
        assert self.maps
        values, check = self.maps
        return Maps(tuple(replace(each, cost=cost) for each in values), check and replace(check, cost=cost))

    def is_current(self) -> bool:
        return all(read() is value for read, value in self._watched)

    def has_its_tables(self) -> bool:
        return all(each.is_current() for each in self._tables)


def _needs_only_numbers(program: Program) -> bool:
    requests = [each for each in walk(program.body) if isinstance(each, Request)]
    return not program.random_key and not contains(program.body, Allocate) and len(requests) == 1
