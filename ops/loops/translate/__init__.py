"""A region of Python, as a program for values of given types."""

import ast
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple, cast

from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import INT64
from clarray.ops.loops import cleanup, dependence
from clarray.ops.loops.errors import UnsupportedError
from clarray.ops.loops.frontend import library
from clarray.ops.loops.frontend.calls import RESULT
from clarray.ops.loops.frontend.composites import Composite, GivenList, Rows
from clarray.ops.loops.frontend.environment import Environment, Options
from clarray.ops.loops.frontend.frames import Closure, Frame, UnboundError
from clarray.ops.loops.frontend.lists import ItemType, ListTypeError
from clarray.ops.loops.frontend.liveness import Liveness, assigned_by
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import (
    NUMBERS,
    Conflict,
    Library,
    List,
    Value,
    View,
    describe,
    like,
)
from clarray.ops.loops.frontend.values import Sequence as Items
from clarray.ops.loops.operands import MODERATE, ONE, UINT64, Affine, Operand, Place, Var, affine, value_of
from clarray.ops.loops.program import (
    ArrayType,
    GeneratorType,
    ListType,
    NumberType,
    Program,
    ScalarType,
    StaticType,
    TupleType,
)
from clarray.ops.loops.prover import Prover
from clarray.ops.loops.sizes import Sizes
from clarray.ops.loops.tree import Base, Body, Buffer, Extents, Memory, Request, read_in


@dataclass(frozen=True, eq=False)
class Region:
    """A function's body, or some of its statements."""

    function: FunctionType
    statements: list[ast.stmt]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...] | None  # the names that are needed afterwards. None for a whole body, which returns
    options: Options


class ArrayResult(NamedTuple):
    """An array as the host is told of it."""

    argument: int | None  # its place among the call's arrays, if it is one of them
    selector: Affine
    offset: Affine
    shape: Extents
    strides: Extents


class ListResult(NamedTuple):
    columns: tuple[ArrayResult, ...]
    has_tuples: bool


class Outcome(NamedTuple):
    """The subject of a program's last request. Its parts are operands, tuples, constants and the two above."""

    has_returned: bool
    value: Any  # what the region returns, or else a tuple of its outputs


class Translator(Statements):
    def __init__(self, region: Region, environment: Environment, sample: Sizes | None) -> None:
        code = region.function.__code__
        super().__init__(Prover(sample), Place(code.co_filename, region.statements[0].lineno, code.co_name, ""))
        self.environment, self.rules = environment, environment.rules
        self.raises_on_zero = region.options.raises_on_zero
        self.heavy, self.buffers, self.carried, self.active, self._sites = [], {}, [], [], Counter()
        self.escaping: set[Buffer] = set()
        self.parameters: list[Var] = []
        self.argument_buffers: dict[int, Buffer] = {}
        self._region, self._sample = region, sample
        self._memories: dict[tuple[int, int], Memory] = {}
        self._arrays: list[View] = []
        self.has_overlaps = False

    def attribute(self, owner: Value, name: str) -> Value:
        return library.attribute(self, owner, name)

    def call(self, function: Any, *args: Value, **keywords: Value) -> Value:
        if isinstance(function, Closure):
            return self.call_closure(function, args, keywords)
        if isinstance(function, str):
            return library.call(self, Library(function), args, keywords)
        if isinstance(function, Library):
            return library.call(self, function, args, keywords)
        if isinstance(function, type) and hasattr(function, "_fields"):
            return function(*map(self.stored, args), **{name: self.stored(each) for name, each in keywords.items()})
        if dtype := library.dtype_named_by(function):
            return self.call(dtype.name, *args)
        if (callee := self.environment.callee_of(function)) is None:
            name = getattr(function, "__name__", describe(function))
            self.refuse(f"a call of `{name}`", "call it outside the compiled function, and pass its result in")
        return self.call_function(callee, args, keywords)

    def _parameter(self, dtype: dtypes.DType, numbers: Iterator[Any], low: int | None = None) -> Operand:
        """One with a `low` is no larger than an extent."""
        self.parameters.append(var := Var(dtype))
        var.newest, var.is_given, number = 0, dtype.kind in "biu", next(numbers)
        if low is not None:
            var.low, var.high = low, MODERATE
        if var.is_given and self._sample:
            self._sample.tell(var, int(number))
        return value_of(var)

    def argument(self, kind: Any, numbers: Iterator[Any]) -> Value:
        match kind:
            case NumberType(dtype, is_pythons, is_moderate):
                if dtype.kind == "c":
                    real, imag = (self._parameter(dtypes.real_part(dtype), numbers) for _ in range(2))
                    number = self.joined_parts(real, imag, dtype)
                else:
                    number = self._parameter(dtype, numbers, -MODERATE if is_moderate else None)
                return self.pythons(number) if is_pythons else number
            case ArrayType():
                self._arrays.append(view := self._array_argument(kind, numbers))
                return view
            case ScalarType((array,)):
                return self.at(self.argument(array, numbers), ())
            case TupleType(cls, items):
                return tuple.__new__(cls, [self.argument(each, numbers) for each in items])
            case ListType((array,)) if array.ndim > 1:
                return Rows(**vars(self.argument(array, numbers)))
            case ListType(items, has_tuples):
                return GivenList(cast(View, None), tuple([self.argument(each, numbers) for each in items]), has_tuples)
            case GeneratorType(name):
                return Library(name)
        return self.constant_for(cast(StaticType, kind).value)

    def _array_argument(self, kind: ArrayType, numbers: Iterator[Any]) -> View:
        def integers(count: int, low: int) -> Extents:
            return tuple(cast(Affine, self._parameter(INT64, numbers, low)) for _ in range(count))

        buffer = self.argument_buffers.setdefault(kind.buffer, Buffer(kind.buffer, kind.dtype))
        self.has_overlaps |= (kind.buffer, kind.memory) in self._memories or kind.layout == "repeating"
        if (kind.buffer, kind.memory) not in self._memories:
            memory = Memory((buffer,), affine(buffer.number), apart=set(self._memories.values()))
            self._memories[kind.buffer, kind.memory] = memory
        (offset,), shape = integers(1, 0), integers(kind.ndim, 0)
        if kind.layout in ("C", "F"):
            shape = shape if kind.layout == "C" else shape[::-1]
            strides = self.c_strides(shape)
        else:
            strides = integers(kind.ndim, -MODERATE)
            strides = (*strides[:-1], ONE) if kind.layout == "rows" else strides
        memory = self._memories[kind.buffer, kind.memory]
        base = Base(memory, offset, shape, strides, kind.is_writeable, kind.layout == "repeating")
        base.is_dense, view = kind.layout in ("C", "F"), View.of(base)
        return cast(View, self.rearranged(view, range(kind.ndim)[::-1])) if kind.layout == "F" else view

    def request(self, kind: str, subject: Value) -> None:
        operands: list[Operand] = []
        described = self._described(self.stored(subject), operands)
        self.emit(Request(kind, tuple(operands), described))

    def _described(self, value: Value, operands: list[Operand]) -> Any:
        if isinstance(value, NUMBERS):
            operands.append(self.number(value))
            return value
        if isinstance(value, tuple):
            return like(value, [self._described(each, operands) for each in value])
        if isinstance(value, List):
            return ListResult(self._described(tuple(self.columns_of(value)), operands), value.has_tuples)
        if isinstance(value, Composite):
            return self._described(self.for_the_host(value), operands)
        if isinstance(value, View) and not isinstance(value, Rows):
            (offset, strides), memory = self.placement(value), value.base.memory
            self.escaping.update(memory.buffers)
            operands += [memory.selector, offset, *value.shape, *strides]
            position = self._arrays.index(value) if value in self._arrays else None
            return ArrayResult(position, memory.selector, offset, value.shape, strides)
        if isinstance(value, Conflict):
            raise TypeError(f"a result is {value.reason}")
        if isinstance(value, Library | Closure | slice | Items | Rows):
            self.decline(f"handing back {describe(value)}")
        return value

    def give_back(self, value: Value) -> None:
        if value is None and not self.active:  # so that other paths may return values
            self.request("finish", Outcome(True, None))
            self.is_reachable = False
        else:
            super().give_back(value)

    def _whole(self) -> None:
        self.run(self.frame.statements)
        if self.is_reachable and self._region.outputs is None:
            self.give_back(None)
        elif self.is_reachable:
            outputs = [self.frame.variables.get(name, UNBOUND) for name in self._region.outputs or ()]
            self.request("finish", Outcome(False, tuple(outputs)))
            self.is_reachable = False

    def translate(self, types: Sequence[Any], numbers: Sequence[Any], key: Var) -> None:
        region, values = self._region, iter(numbers)
        self.arguments = [self.argument(kind, values) for kind in types]
        self.first_local_buffer = len(self.argument_buffers)
        self.stream = self.cell(key, "the random state")
        variables = {
            name: value for name, value in zip(region.inputs, self.arguments, strict=False) if value is not UNBOUND
        }
        liveness = Liveness(region.statements, frozenset(region.outputs or ()))
        names = assigned_by(*region.statements) | set(region.inputs)
        name = region.function.__name__
        self.frame = frame = Frame(region.function, name, region.statements, liveness, region.options, variables, names)
        for each, value in variables.items():
            self._named(each, value)
        declared = self.declared(region.options, variables) if region.outputs is None else None
        with self.blaming(region.statements[-1]):
            self.block(frame.returns, [RESULT], self._whole)
            if self.is_reachable:
                self.request("finish", Outcome(True, self.as_declared(frame.variables[RESULT], declared)))

    def tidied(self) -> Body:
        return cleanup.pruned(cleanup.hoisted(self.scope.statements), keeps_shapes=True)

    def program(self, key: Var) -> Program:
        body = self.tidied()
        dependence.judge(body, self.prover, trusts_prange=not self.has_overlaps)
        return Program(
            name=self._region.function.__name__,
            parameters=self.parameters,
            random_key=key if key in read_in(body) else None,
            arguments=list(self.argument_buffers.values()),
            body=body,
            guards=list(self.prover.guards),
            heavy=self.heavy,
            escaping=[buffer for buffer in self.escaping if buffer.site],
            is_fast_math=self._region.options.is_fast_math,
        )


class _Unbound:
    """What a region is given for, or leaves in, a name that has no value."""


UNBOUND = _Unbound()


def translate(
    region: Region,
    types: Sequence[Any],
    numbers: Sequence[Any],
    environment: Environment,
    has_vector_lanes: bool,
    may_guard: bool = True,
    translator: type[Translator] = Translator,
) -> Program:
    """`types` are those of the region's inputs and then of its outside data, and `numbers` their parameters.

    It raises `UnsupportedError`, `DeclinedError`, or `RestartError` if the environment has taken in more outside data.
    """
    list_types: dict[Hashable, ItemType] = {}
    while True:
        t, key = translator(region, environment, Sizes({}) if may_guard else None), Var(UINT64)
        t.has_vector_lanes, t.list_types, key.newest = has_vector_lanes, list_types, 0
        try:
            t.translate(types, numbers, key)
            return t.program(key)
        except UnboundError as error:
            raise UnsupportedError(str(error)) from None
        except ListTypeError:
            continue
