"""Finding a function's syntax tree, in a file or a notebook cell."""

import ast
import dis
import inspect
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda

_TELLING = ("_CONST", "_INT", "_OP", "_GLOBAL", "_FAST", "_DEREF")


def _text_of(function: FunctionType) -> str | None:
    """The whole file or cell that defines `function`, if Python has kept it."""
    try:
        return "".join(inspect.findsource(function.__code__)[0])
    except (OSError, TypeError):
        return None


@lru_cache(maxsize=32)
def _definitions(text: str) -> list[Definition]:
    try:
        tree = ast.parse(text)
    except SyntaxError:  # the file has changed since it ran
        return []
    return [node for node in ast.walk(tree) if isinstance(node, Definition)]


def _first_line(node: Definition) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _holds(node: Definition, code: CodeType) -> bool:
    """Whether all of the code's instructions lie in the node: a line may have several lambdas."""
    first, last = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    places = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    return isinstance(node, ast.FunctionDef) or all(first <= place < last for place in places)


@lru_cache(maxsize=32)
def _fingerprints(text: str) -> set[Any]:
    pending, found = [compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)], set()
    while pending:
        found.add(_fingerprint(code := pending.pop()))
        pending += [each for each in code.co_consts if isinstance(each, CodeType)]
    return found


def _fingerprint(code: CodeType) -> Any:
    """What a function does, without what depends on how its file was imported."""
    steps = [(step.opname, step.argval) for step in dis.get_instructions(code) if step.opname.endswith(_TELLING)]
    return code.co_firstlineno, repr([step for step in steps if not isinstance(step[1], CodeType)])


def definition_of(function: FunctionType) -> Definition | None:
    code, text = function.__code__, _text_of(function) or ""
    found = [
        node
        for node in _definitions(text)
        if getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
        and _holds(node, code)
    ]
    # The file may have been edited since it ran. Of nested lambdas, the last is the innermost.
    return found[-1] if found and _fingerprint(code) in _fingerprints(text) else None
