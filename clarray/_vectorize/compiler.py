"""From a Python function and argument types to an elementwise operation."""

import ast
import hashlib
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from clarray._core import sources
from clarray._vectorize import bytecode
from clarray._vectorize.statements import Statements, always_returns
from clarray._vectorize.values import Kind, Value, joined, storage
from clarray.ops.compiled import Compiled
from clarray.ops.dtypes import DType, HostArray
from clarray.ops.elementwise import TRANSCENDENTAL, Map


class _Function(NamedTuple):
    name: str
    result: Kind


class _Translator(Statements):
    def __init__(self, function: FunctionType, result: Kind | None, program: "Program") -> None:
        super().__init__(function, program.watch, result)
        self._program = program

    def call(self, callee: Any, args: list[Value], keywords: dict[str, Value]) -> Value | None:
        function = inspect.unwrap(callee)
        if (function.__module__ or "").partition(".")[0] in ("numpy", "scipy", "clarray"):
            return None
        bound = inspect.signature(function).bind(*args, **keywords)
        bound.apply_defaults()
        given = [
            each if isinstance(each, Value) else self.number(ast.Constant(each), each)
            for each in bound.arguments.values()
        ]
        kinds, result = [each.kind for each in given], None
        if hasattr(callee, "_loop_for"):
            kinds, result = callee._loop_for(kinds)
        called = self._program.add(function, kinds, result)
        arguments = ", ".join(map(self.body.converted, given, kinds))
        return self.body.new(called.result, f"{called.name}({arguments})")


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

    def add(self, function: FunctionType, kinds: Sequence[Kind], result: Kind | None) -> _Function:
        if function in self._active:
            raise TypeError("recursion, which OpenCL does not have")
        self._active.append(function)
        if result is None:
            result = joined(*self._translate(function, kinds, None)[0].returned)
        translator, parameters = self._translate(function, kinds, result)
        self._active.pop()
        body = translator.body
        text = f"({parameters}) {{\n" + "\n".join(body.lines) + "\n}\n"
        name = "function_" + hashlib.sha256(f"{result}{text}".encode()).hexdigest()[:12]
        self._definitions[f"INLINE {body.type_name(result)} {name}{text}"] = None
        self._uses |= body.uses
        self._dtypes |= body.dtypes
        return _Function(name, result)

    def _translate(self, function: FunctionType, kinds: Sequence[Kind], result: Kind | None) -> tuple[_Translator, str]:
        translator, code = _Translator(function, result, self), function.__code__
        if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            translator.refuse_instruction("*args or **kwargs", code.co_firstlineno)
        statements: list[ast.stmt]
        if (definition := sources.definition_of(function)) is None:
            statements = bytecode.body_of(code, translator.names_a_number, translator.refuse_instruction)
        elif isinstance(definition, ast.Lambda):
            statements = [ast.copy_location(ast.Return(definition.body), definition)]
        else:
            statements = definition.body
        names = code.co_varnames[: len(kinds)]
        translator.variables = {
            name: Value(f"a{k}", kind) for k, (name, kind) in enumerate(zip(names, kinds, strict=True))
        }
        translator.run(statements)
        if not always_returns(statements):
            translator.refuse(statements[-1], "a path that ends without `return`")
        return translator, ", ".join(f"{translator.body.type_name(kind)} a{k}" for k, kind in enumerate(kinds))

    def operation(self, function: FunctionType, kinds: Sequence[Kind], result: Kind | None) -> Compiled:
        entry = self.add(function, kinds, result)
        dtype, parameters = storage(entry.result), inspect.signature(function).parameters

        def on_host(*arrays: HostArray) -> HostArray:
            columns = [each.ravel().tolist() for each in np.broadcast_arrays(*arrays)]
            count = function.__code__.co_argcount
            named = list(parameters)[count:]
            values = [
                function(*row[:count], **dict(zip(named, row[count:], strict=True)))
                for row in zip(*columns, strict=True)
            ]
            return np.array(values).astype(dtype).reshape(np.broadcast_shapes(*(each.shape for each in arrays)))

        code = f"{entry.name}({', '.join(f'{{{k}}}' for k in range(len(kinds)))})"
        return Compiled(
            function.__name__,
            on_host,
            tuple(map(storage, kinds)),
            dtype,
            code,
            cost=16 * TRANSCENDENTAL,
            uses=tuple(self._uses),
            inner_types=tuple(self._dtypes),
            definitions=tuple(self._definitions),
        )
