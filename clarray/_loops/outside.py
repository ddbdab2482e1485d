"""What the front end is told of the functions, modules and data that a compiled function refers to."""

import ast
import inspect
import sys
from collections.abc import Callable, Hashable
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from clarray._core.array import Array
from clarray._core.support import sources
from clarray._loops import Dispatcher, decompiler, prange, signatures
from clarray._loops.instructions import UnreadableError
from clarray.ops.loops.errors import UnsupportedError
from clarray.ops.loops.frontend.environment import Callee, Environment, Options
from clarray.ops.loops.frontend.rules import Rules
from clarray.ops.loops.frontend.values import RestartError

_PARTS = ("", "linalg", "random", "fft")
_PREFIXES = {
    **{f"{top}.{part}".rstrip("."): f"{part}.".lstrip(".") for top in ("numpy", "clarray") for part in _PARTS},
    "scipy.special": "special.", "clarray.special": "special.", "builtins": "builtins.", "math": "math.",
    "cmath": "cmath.", "random": "stdlib.", "heapq": "heapq.",
    "numba.typed": "typed.", "numba.typed.typedlist": "typed.", "numba.typed.typeddict": "typed.",
}  # fmt: skip
_LIBRARIES = ("numpy", "scipy", "clarray")

_definitions: WeakKeyDictionary[CodeType, tuple[str, ast.FunctionDef | ast.Lambda]] = WeakKeyDictionary()


def _syntax_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    code = function.__code__
    if "@pytest_ar" in code.co_names:  # pytest has rewritten its assertions, so it differs from its source
        nodes = ast.walk(ast.parse("".join(inspect.findsource(code)[0])))
        named = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == code.co_name]
        return min((node for node in named if node.lineno >= code.co_firstlineno), key=lambda node: node.lineno)
    try:
        return sources.definition_of(function) or decompiler.definition_of(code)
    except UnreadableError as error:
        instruction, line = error.args
        raise UnsupportedError(
            f"cannot compile `{instruction.lower().replace('_', ' ')}` in {function.__name__}, line {line} of "
            f"{code.co_filename}, whose source Python has not kept.\nInstead, define it in a file or a notebook cell."
        ) from None


def definition_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    code = function.__code__
    if _definitions.get(code, ("",))[0] != code.co_filename:
        _definitions[code] = code.co_filename, _syntax_of(function)
    return _definitions[code][1]


def name_of(value: Any) -> str | None:
    """A name alone proves nothing: users name their own functions, and decorators copy names."""
    name = getattr(value, "__name__", None)
    if not isinstance(name, str) or (isinstance(value, type) and issubclass(value, BaseException)):
        return None
    if isinstance(value, ModuleType):
        return _PREFIXES.get(name)
    module = getattr(value, "__module__", None) or ""
    if value is prange or (name == "prange" and module.startswith("numba.")):
        return "prange"
    if module.startswith("numba.") and isinstance(value, FunctionType):
        return f"numba.{name}"
    for path, prefix in _PREFIXES.items():
        if path in sys.modules and vars(sys.modules[path]).get(name) is value:
            return prefix + name
    is_a_librarys = module.partition(".")[0] in _LIBRARIES and not module.startswith("clarray.ops.") and callable(value)
    return f"{module}.{name}" if is_a_librarys and not isinstance(value, Dispatcher) else None


def callee_of(value: Any) -> Callee | None:
    if isinstance(value, Dispatcher):
        return Callee(value.py_func, value.compiled.options)
    if isinstance(value, FunctionType):
        return Callee(value)
    module, kind = type(value).__module__, type(value).__name__
    inner = getattr(value, "__wrapped__", None)
    if not isinstance(inner, FunctionType):
        return None
    if module.startswith("numba.") and kind == "CPUDispatcher":
        given = {
            name: value.targetoptions[name]
            for name in ("parallel", "fastmath", "error_model")
            if name in value.targetoptions
        }
        declared = () if value._can_compile else value.nopython_signatures
        return Callee(inner, signatures.options_for(declared, locals=value.locals, **given))
    if module.startswith("numba.") and kind == "DUFunc":
        options = Options(signatures=tuple(signatures.of_numbas_ufunc(value)), raises_on_zero=False)
        return Callee(inner, options, is_elementwise=True)
    return Callee(inner) if module.startswith(("clarray._jit", "functools")) else None


def _is_data(value: Any) -> bool:
    return isinstance(value, np.ndarray | Array | list) or (isinstance(value, tuple) and any(map(_is_data, value)))


class Outside(Environment):
    """For one region. `data` stays from one translation to the next, and `watched` belongs to the last."""

    def __init__(self, rules: Rules, inputs: int) -> None:
        self.rules = rules
        self.data: dict[Hashable, Callable[[], Any]] = {}
        self.watched: dict[Hashable, tuple[Callable[[], Any], Any]] = {}
        self._inputs = inputs

    def definition_of(self, function: FunctionType) -> ast.FunctionDef | ast.Lambda:
        return definition_of(function)

    def name_of(self, value: Any) -> str | None:
        return name_of(value)

    def callee_of(self, value: Any) -> Callee | None:
        return callee_of(value)

    def is_data(self, value: Any) -> bool:
        return _is_data(value)

    def watch(self, key: Hashable, read: Callable[[], Any]) -> Any:
        """The libraries' own names do not change."""
        value = read()
        if name_of(value) is None or not isinstance(getattr(read, "args", [None])[0], ModuleType):
            self.watched.setdefault(key, (read, value))
        return value

    def position_of(self, key: Hashable, read: Callable[[], Any]) -> int:
        if key not in self.data:
            self.data[key] = read
            raise RestartError
        return self._inputs + list(self.data).index(key)
