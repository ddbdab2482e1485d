"""A compiled function: one region if a kernel can hold it all, and else Python with a region for each loop."""

import ast
import builtins
import inspect
import sys
import warnings
from collections.abc import Mapping
from functools import cached_property, partial, reduce
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from clarray._core.array import Array
from clarray._loops import Dispatcher, host_function, outside
from clarray._loops.arguments import ArgumentError, Arguments
from clarray._loops.host_operations import Operations
from clarray._loops.regions import CompiledRegion
from clarray.backends import runtime
from clarray.ops.ir.elementwise import UFUNCS
from clarray.ops.ir.indexmap import c_strides
from clarray.ops.ir.layout import Layout
from clarray.ops.loops.errors import DeclinedError
from clarray.ops.loops.frontend.calls import signature_for
from clarray.ops.loops.frontend.environment import Declared, Options
from clarray.ops.loops.frontend.rules import NUMBA, Rules
from clarray.ops.loops.program import StaticType
from clarray.ops.loops.translate import UNBOUND, Outcome, Region
from clarray.random._legacy import SHARED

_CONTROL = (ast.For, ast.While, ast.If, ast.IfExp, ast.ListComp, ast.GeneratorExp, ast.Raise, ast.Assert)
_MANY_TURNS = 5000  # of a loop in Python, each of which costs as much as a million operations of a kernel


def _mapped(function: Any, value: Any) -> Any:
    """Over the leaves of tuples and lists."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_mapped(function, each) for each in value])
    is_nested = type(value) is list and value and not isinstance(value[0], int | float | complex)
    return [_mapped(function, each) for each in value] if is_nested else function(value)


def _as_pythons(value: Any) -> Any:
    """Numba gives Python's numbers."""
    return value.item() if isinstance(value, np.generic) or (isinstance(value, Array) and value._is_scalar) else value


class _Host(Operations):
    """What the rewritten function calls."""

    unbound = UNBOUND

    def __init__(self, owner: "CompiledFunction") -> None:
        super().__init__(owner.rules, owner.options.raises_on_zero)
        self.regions: list[CompiledRegion] = []
        self.reasons: dict[int, DeclinedError | ArgumentError] = {}  # why loops have stayed in Python
        self.callees: dict[Any, CompiledFunction] = {}
        self._turns: dict[int, int] = {}

    def loop(self, number: int, values: tuple[Any, ...]) -> Outcome | None:
        try:
            outcome = self.regions[number].call(values, None)
        except ArgumentError as error:
            outcome = error.with_traceback(None)  # type: ignore[assignment]
        if isinstance(outcome, Outcome):
            return outcome
        self.reasons[number], self._turns[number] = outcome, 0
        return None

    def turn(self, number: int) -> None:
        self._turns[number] += 1
        if self._turns[number] == _MANY_TURNS:
            region = self.regions[number].region
            message = (
                f"this loop of {region.function.__name__} runs slowly, in Python, because {why(self.reasons[number])}"
            )
            warnings.warn_explicit(
                message, UserWarning, region.function.__code__.co_filename, region.statements[0].lineno
            )

    def function(self, function: Any) -> Any:
        """What to call in its place: NumPy's functions are answered by clarray's, and the user's are compiled."""
        if (name := outside.name_of(function)) is not None:
            return self._library_function(name, function)
        callee = outside.callee_of(function)
        if callee is None or callee.is_elementwise or host_function.is_rewritten(callee.function):
            return function
        if function not in self.callees:
            is_compiled = isinstance(function, Dispatcher)
            self.callees[function] = (
                function.compiled if is_compiled else CompiledFunction(callee.function, callee.options, self._rules)
            )
        return self.callees[function].inner_call

    def _library_function(self, name: str, function: Any) -> Any:
        if name == "random.seed":
            return SHARED.seed
        is_numpys = name.partition(".")[0] in ("linalg", "random", "fft") or "." not in name
        if is_numpys and (name == "ndarray" or not isinstance(function, type)):
            function = reduce(getattr, name.split("."), sys.modules["clarray"])
        return partial(self.ufunc, name, function) if name in UFUNCS else function


def why(reason: DeclinedError | ArgumentError) -> str:
    if isinstance(reason, ArgumentError):
        return str(reason).partition(":")[0]
    return f"{reason.what} on line {reason.place.line} runs outside its kernel"


class _OnDevice:
    """clarray arrays that stand for a call's NumPy arrays, and share memory as those do."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self._standing: dict[Any, tuple[Any, Array]] = {}
        self._roots: dict[int, tuple[Array, Any]] = {}  # for each span, with the value that it starts with
        for position, array in enumerate(arguments.arrays):
            span = arguments.spans[number := arguments.span_of(position)]
            if span.owner is not None or any(
                copy is array and not isinstance(each, np.ndarray) for each, copy in arguments.copies
            ):
                continue
            is_whole = len(span.arrays) == 1 and array.flags.c_contiguous
            if number not in self._roots:
                root = Array(runtime.store(array if is_whole else span.elements, span.dtype))._as_true_array()
                self._roots[number] = root, root._value
            strides = c_strides(array.shape) if is_whole else tuple(each // array.itemsize for each in array.strides)
            layout = Layout((array.ctypes.data - span.address) // array.itemsize, array.shape, strides)
            root = self._roots[number][0]
            original = next((each for each, copy in arguments.copies if copy is array), array)
            view = root if is_whole and array.flags.writeable else root._view(layout, array.flags.writeable)
            self._standing[_identity(original)] = original, view

    def inward(self, value: Any) -> Any:
        return self._standing[_identity(value)][1] if isinstance(value, np.ndarray) else value

    def outward(self, value: Any) -> Any:
        if not isinstance(value, Array):
            return value
        originals = [original for original, view in self._standing.values() if view is value]
        return originals[0] if originals else np.array(value)

    def write_back(self) -> None:
        written = frozenset(number for number, (root, node) in self._roots.items() if root._value is not node)
        for number in written:
            values = runtime.fetch(self._roots[number][0]._value).reshape(-1)
            self._arguments.spans[number].write_back(partial(np.copyto, src=values))
        self._arguments.write_back_copies(written)


def _identity(array: Any) -> Any:
    return array.ctypes.data, array.shape, array.strides, array.dtype, array.flags.writeable


class CompiledFunction:
    def __init__(self, function: FunctionType, options: Options, rules: Rules = NUMBA) -> None:
        self.function, self.options, self.rules = function, options, rules
        self._code: Any = None

    def _read_source(self) -> None:
        """Again whenever IPython's autoreload has replaced the code."""
        function, definition = self.function, outside.definition_of(self.function)
        is_lambda = isinstance(definition, ast.Lambda)
        statements: Any = [ast.copy_location(ast.Return(definition.body), definition)] if is_lambda else definition.body  # type: ignore[arg-type]
        self._parameters = inspect.signature(function, follow_wrapped=False)
        kinds = [each.kind for each in self._parameters.parameters.values()]
        if inspect.Parameter.VAR_KEYWORD in kinds:
            raise TypeError(
                f"a compiled function cannot have `**kwargs`, as {function.__name__} does: name each argument"
            )
        self._count = len(kinds) if len(kinds) == function.__code__.co_argcount else -1
        self.whole = CompiledRegion(
            Region(function, statements, tuple(self._parameters.parameters), None, self.options), self.rules
        )
        self.host = _Host(self)
        for name in ("_in_python", "has_loops", "_uses_numpy"):
            vars(self).pop(name, None)
        self._code = function.__code__

    @cached_property
    def _in_python(self) -> FunctionType:
        region = self.whole.region
        function, regions = host_function.rewritten(
            self.function, region.statements, list(region.inputs), self.options, self.host
        )
        self.host.regions += [CompiledRegion(each, self.rules) for each in regions]
        return function

    @cached_property
    def _uses_numpy(self) -> bool:
        """It may name clarray only for `prange`."""
        named = [self.function.__globals__.get(name) for name in (*self.function.__code__.co_names, "np")]
        modules = [each.__name__ for each in named if isinstance(each, ModuleType)]
        return "numpy" in modules or "clarray" not in modules

    @cached_property
    def has_loops(self) -> bool:
        """Or branches, in itself or in what it calls."""
        nodes = [node for statement in self.whole.region.statements for node in ast.walk(statement)]
        vars(self)["has_loops"] = True  # for a function that calls itself
        calls = [node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
        callees = [self.function.__globals__.get(name, getattr(builtins, name, None)) for name in calls]
        return (
            bool(self.options.signatures)
            or any(isinstance(node, _CONTROL) for node in nodes)
            or any(
                outside.name_of(each) is None
                and (not isinstance(each, Dispatcher) or each.compiled.prepared().has_loops)
                for each in callees
            )
        )

    def prepared(self) -> "CompiledFunction":
        if self._code is not self.function.__code__:
            self._read_source()
        return self

    def _in_order(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        self.prepared()
        missing, defaults = self._count - len(args), self.function.__defaults__ or ()
        if 0 <= missing <= len(defaults) and not kwargs:
            return args + defaults[len(defaults) - missing :]
        bound = self._parameters.bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _stays_in_graph(self, values: tuple[Any, ...]) -> bool:
        """Whole-array expressions on clarray arrays are recorded, and so fuse with what comes before and after."""
        return (
            not self.has_loops
            and any(isinstance(each, Array) and each.ndim for each in values)
            and not any(isinstance(each, np.ndarray) for each in values)
        )

    def inner_call(self, *args: Any, **kwargs: Any) -> Any:
        """From another function's part in Python."""
        values = self._in_order(args, kwargs)
        try:
            outcome = None if self._stays_in_graph(values) else self.whole.call(values, None)
        except ArgumentError:
            outcome = None
        return outcome.value if isinstance(outcome, Outcome) else self._run_in_python(values)

    def _run_in_python(self, values: tuple[Any, ...]) -> Any:
        if not self.options.signatures:
            return self._in_python(*values)
        chosen = signature_for(self.options.signatures, list(map(_declared_type, values)))
        return _as_declared(self._in_python(*map(_as_declared, values, chosen.arguments)), chosen.result)

    def call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        values = self._in_order(args, kwargs)
        if self._stays_in_graph(values):
            return _mapped(_as_pythons, self._run_in_python(values))
        if len(args) < self._count and not kwargs:  # as in Numba, an integer that is left to its default is a constant
            constants = [StaticType(each) if type(each) is int else each for each in values[len(args) :]]
        else:
            args, constants = values, []
        outcome = self.whole.call((*args, *constants), self._uses_numpy)
        if isinstance(outcome, Outcome):
            return None if outcome.value is None else _mapped(_as_pythons, outcome.value)
        arguments = Arguments(values)
        has_own = any(span.owner is not None for span in arguments.spans)
        arrays = _OnDevice(arguments)
        try:
            given = [
                each
                if type(each) is list and not any(isinstance(x, np.ndarray) for x in each[:1])
                else _mapped(arrays.inward, each)
                for each in values
            ]
            result = _mapped(_as_pythons, self._run_in_python(tuple(given)))
        finally:
            arrays.write_back()
        return result if has_own or not (arguments.arrays or self._uses_numpy) else _mapped(arrays.outward, result)


def _declared_type(value: Any) -> Declared | None:
    if isinstance(value, Array | np.ndarray):
        return Declared(value.dtype, value.ndim or None)
    return Declared(np.asarray(value).dtype) if isinstance(value, int | float | complex | np.generic) else None


def _as_declared(value: Any, declared: Declared | None) -> Any:
    return np.asarray(value).astype(declared.dtype)[()] if declared and declared.ndim is None else value
