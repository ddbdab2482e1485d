"""The user's functions: their syntax trees, and the bytecode that they would have without accel."""

import ast
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from types import CodeType, FunctionType
from typing import Any

# Packages that compile a function's bytecode, and other names that show that a module reads it.
COMPILERS = frozenset(("numba", "torch"))
_SIGNS_OF_READING = COMPILERS | {"__code__", "clarray", "dis"}

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Definition:
    def __init__(self, node: FunctionNode, plain: CodeType, declared: set[str]) -> None:
        """`declared` has the names of its `global` and `nonlocal` statements."""
        self.node, self.plain = node, plain
        self.locals = {*plain.co_varnames, *plain.co_cellvars} - declared
        self.cells = {*plain.co_cellvars, *plain.co_freevars}

    @cached_property
    def binder(self) -> CodeType:
        """The code of a function with the same parameters, which returns them as a dict."""
        given = self.node.args
        names = [each.arg for each in (*given.posonlyargs, *given.args)]
        if given.posonlyargs:
            names.insert(len(given.posonlyargs), "/")
        if given.vararg or given.kwonlyargs:
            names.append(f"*{given.vararg.arg if given.vararg else ''}")
        names += [each.arg for each in given.kwonlyargs]
        names += [f"**{given.kwarg.arg}"] if given.kwarg else []
        code: CodeType = eval(f"lambda {', '.join(names)}: locals()").__code__
        return code


by_node: dict[ast.AST, Definition] = {}
_by_code: dict[int, tuple[CodeType, Definition | None]] = {}  # the code is kept so that its id stays its own


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from codes_in(each)


def register(code: CodeType, definition: Definition | None) -> None:
    _by_code[id(code)] = code, definition


def is_users(code: CodeType) -> bool:
    return id(code) in _by_code


def of_code(code: CodeType) -> Definition | None:
    return _by_code.get(id(code), (code, None))[1]


def may_be_read(module: CodeType) -> bool:
    """Whether something may read the bytecode of the user's functions."""
    names = {name.partition(".")[0] for code in codes_in(module) for name in code.co_names}
    return bool(names & _SIGNS_OF_READING or COMPILERS & sys.modules.keys())


@cache
def show_plain_code_to_readers() -> None:
    """Numba and `clarray.jit` read a function's bytecode, and must not meet accel's calls in it.

    Python announces each read of `__code__` beforehand. The function then gets its plain code back, for good.
    Listening slows `id`, and so `deepcopy`, which is why it starts only where there may be a reader.
    """

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "object.__getattr__" and type(function := arguments[0]) is FunctionType:
            reader = str(sys._getframe().f_back and sys._getframe(1).f_globals.get("__name__"))
            if arguments[1] != "__code__" or reader == "inspect" or reader.startswith("clarray.accel."):
                return
            if (definition := of_code(function.__code__)) and function.__code__ is not definition.plain:
                function.__code__ = definition.plain

    sys.addaudithook(audit)
