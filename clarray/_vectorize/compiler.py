"""From a Python function and argument types to an elementwise operation."""

import ast
import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from clarray._core.support import sources
from clarray._vectorize import bytecode, plain, signatures
from clarray._vectorize.accumulators import accumulators_of, loops_in
from clarray._vectorize.callees import Callee
from clarray._vectorize.expressions import UnsupportedError
from clarray._vectorize.kinds import Kind, Value, bounds_of, is_integer, joined, storage, unwrapped, widened
from clarray._vectorize.statements import Statements, always_returns
from clarray._vectorize.values import FAILED
from clarray.backends.opencl.compiler import types
from clarray.ops.functions.compiled import Compiled
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import BOOL, FLOAT16, FLOAT32, DType
from clarray.ops.ir.elementwise import TRANSCENDENTAL, Map


class Operations(NamedTuple):
    value: Compiled
    check: Compiled | None  # true for each element at which an integer cannot have Python's value


class _Function(NamedTuple):
    name: str
    result: Kind
    may_fail: bool

    def called(self, arguments: list[str], flag: str = FAILED) -> str:
        return f"{self.name}({', '.join(arguments + [flag] * self.may_fail)})"


def parameters_of(function: FunctionType) -> inspect.Signature:
    """Those of a decorator's wrapper are its own, whatever it says of the function inside."""
    # `functools.wraps` also copies a `__signature__`, which a ufunc has once anything has inspected it.
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)


class _Translator(Statements):
    def __init__(self, function: FunctionType, program: "Program") -> None:
        super().__init__(function, program.watch)
        self._program = program

    def call(self, callee: Callee, args: list[Value], keywords: dict[str, Value]) -> Value:
        (function, declared, result), body = callee, self.body
        refuse_stars(function)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):  # IPython's autoreload replaces these
            self._watch(partial(getattr, function, name))
        bound = parameters_of(function).bind(*args, **keywords)
        bound.apply_defaults()
        given = [
            each if isinstance(each, Value) else self.number(ast.Constant(each), each)
            for each in bound.arguments.values()
        ]
        if declared:
            chosen = signatures.first_lossless(declared, given) or signatures.last_of_same_kind(declared, given)
            if chosen is None:
                raise TypeError(f"no signature of {function.__name__} takes them")
            given = [body.hold(each, dtypes.checked(kind)) for each, kind in zip(given, chosen.arguments, strict=True)]
            result = result if chosen.result is None else chosen.result
        called = self._program.add(function, given, result, are_elements=bool(declared))
        names = [body.cast(each, each.kind).code for each in given if each.code]
        body.stop_if_failed(len(body.lines))
        value = body.new(called.result, called.called(names))
        return value if result is None else body.cast(value, widened(value.kind, [each.kind for each in given]))


def refuse_stars(function: FunctionType) -> None:
    if (code := function.__code__).co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        owner = f"the decorator of {function.__name__}" if hasattr(function, "__wrapped__") else function.__name__
        place = f"line {code.co_firstlineno} of {code.co_filename}"
        raise UnsupportedError(
            f"vectorize cannot compile `*args` or `**kwargs` in {owner}, {place}: name each argument"
        )


class Program:
    """The C functions of one vectorized function and of those that it calls."""

    def __init__(self) -> None:
        self.dependencies: list[tuple[Callable[[], Any], Any]] = []
        self._definitions: dict[str, None] = {}
        self._uses: dict[Map, None] = {}
        self._dtypes: dict[DType, None] = {}
        self._active: list[FunctionType] = []

    def watch(self, read: Callable[[], Any]) -> Any:
        self.dependencies.append((read, value := read()))
        return value

    def add(
        self, function: FunctionType, arguments: Sequence[Value], declared: DType | None, are_elements: bool
    ) -> _Function:
        """Constant arguments become part of the function. Elements of arrays are widened as they come in."""
        if function in self._active:
            raise TypeError("recursion, which OpenCL does not have")
        self._active.append(function)
        translator, kinds = _Translator(function, self), [each.kind for each in arguments]
        working = [widened(kind, kinds) for kind in kinds] if are_elements else kinds
        if declared is None:
            with np.errstate(over="ignore"):  # of constants that become float16, in this trial alone
                _translate(trial := _Translator(function, self), arguments, working)
            # An array of results has no other way to hold the product of two uint32.
            exact = list(map(unwrapped, trial.returned))
            is_unsigned = len(self._active) == 1 and all(is_integer(v.kind) and bounds_of(v)[0] >= 0 for v in exact)
            result, convert = joined(*(exact if is_unsigned else trial.returned)), translator.body.held
        else:
            result, convert = dtypes.checked(declared), translator.body.converted
        translator.give_back = lambda value: convert(value, result)
        # float16 decides the result's type, but is too narrow for the steps on the way.
        working = [FLOAT32 if are_elements and kind == FLOAT16 else kind for kind in working]
        parameters = _translate(translator, arguments, working)
        self._active.pop()
        body = translator.body
        parameters += [f"int *{FAILED}"] * body.may_fail()
        name = self._define(body.type_name(result), parameters, body.lines)
        self._uses |= body.uses
        self._dtypes |= body.dtypes
        return _Function(name, result, body.may_fail())

    def _define(self, result: str, parameters: list[str], lines: list[str]) -> str:
        text = f"({', '.join(parameters) or 'void'}) {{\n" + "\n".join(lines) + "\n}\n"
        name = "function_" + hashlib.sha256(f"{result}{text}".encode()).hexdigest()[:12]
        self._definitions[f"INLINE {result} {name}{text}"] = None
        return name

    def operations(self, function: FunctionType, kinds: Sequence[Kind], declared: DType | None) -> Operations:
        names = [f"a{k}" for k in range(len(kinds))]
        entry = self.add(function, list(map(Value, names, kinds)), declared, are_elements=True)
        dtype, slots = storage(entry.result), ", ".join(f"{{{k}}}" for k in range(len(kinds)))
        value_name = check_name = entry.name
        if entry.may_fail:
            parameters = [f"{types.value_type(storage(kind))} {name}" for kind, name in zip(kinds, names, strict=True)]
            start, call = "  int flag = 0;", entry.called(names, "&flag")
            value_name = self._define(types.value_type(dtype), parameters, [start, f"  return {call};"])
            check_name = self._define("uchar", parameters, [start, f"  {call};", "  return flag;"])
        value = Compiled(
            function.__name__,
            partial(plain.values, function, dtype),
            tuple(map(storage, kinds)),
            dtype,
            f"{value_name}({slots})",
            cost=16 * TRANSCENDENTAL,
            uses=tuple(self._uses),
            inner_types=tuple(self._dtypes),
            definitions=tuple(self._definitions),
        )
        on_host = partial(plain.failures, function, dtype, declared is not None)
        check = replace(value, function=on_host, dtype=BOOL, code=f"{check_name}({slots})")
        return Operations(value, check if entry.may_fail else None)


def _syntax_of(translator: _Translator) -> bytecode.Syntax:
    function = translator.function
    if (definition := sources.definition_of(function)) is None:
        return bytecode.body_of(function.__code__, translator.names_a_number, translator.refuse_instruction)
    if isinstance(definition, ast.Lambda):
        return bytecode.Syntax([ast.copy_location(ast.Return(definition.body), definition)], [], set())
    return bytecode.Syntax(definition.body, loops_in(definition.body), set())


def _translate(translator: _Translator, arguments: Sequence[Value], working: Sequence[Kind]) -> list[str]:
    """Write the function's body, with its arguments converted to the `working` types, and give its C parameters."""
    statements, loops, translator.temporaries = _syntax_of(translator)
    translator.accumulators = accumulators_of(loops)
    body, parameters = translator.body, []
    for k, (name, value) in enumerate(zip(translator.function.__code__.co_varnames, arguments, strict=False)):
        if value.code:
            parameters.append(f"{body.type_name(value.kind)} a{k}")
            value = Value(f"a{k}", value.kind, bounds=value.bounds)
            value = body.cast(value, working[k])
        translator.bind(name, value)
    translator.run(statements)
    if not always_returns(statements):
        translator.refuse(statements[-1], "a path that ends without `return`")
    return parameters
