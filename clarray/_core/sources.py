"""Finding a function's syntax tree, in a file or a notebook cell."""

import ast
import inspect
from functools import lru_cache
from types import CodeType, FunctionType

Definition = ast.FunctionDef | ast.Lambda


def text_of(function: FunctionType) -> str | None:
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


def definition_of(code: CodeType, text: str | None) -> Definition | None:
    found = [
        node
        for node in _definitions(text or "")
        if getattr(node, "name", "<lambda>") == code.co_name
        and _first_line(node) == code.co_firstlineno
        and _holds(node, code)
    ]
    return found[-1] if found else None  # the innermost
