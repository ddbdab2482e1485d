"""The magics `%%clarray_profile` and `%clarray_timeit`."""

import ast
import importlib
import keyword
import re
from collections.abc import Iterable
from typing import Any

from clarray._core import control
from clarray._core.values.handle import Handle

_TIMEIT_OPTIONS = re.compile(r"\s*((?:-(?:[npr]\s*\d+|[oq])(?:\s+|$))*)(.*)", re.DOTALL)
_TIMED = "_clarray_timed"  # the name under which IPython's `%timeit` finds what to call


class _Code:
    """A cell's statements, and the expression in which it may end."""

    def __init__(self, shell: Any, text: str) -> None:
        source = shell.transform_cell(text)
        filename = shell.compile.cache(source)  # so that tracebacks show the cell's lines
        tree = shell.transform_ast(shell.compile.ast_parse(source, filename))
        self.is_quiet = source.rstrip().endswith(";")
        self.names = list(dict.fromkeys(each.id for each in ast.walk(tree) if isinstance(each, ast.Name)))
        ends_in_value = tree.body and isinstance(tree.body[-1], ast.Expr)
        last = tree.body.pop().value if ends_in_value else ast.parse("None", mode="eval").body
        self._statements = shell.compile(tree, filename, "exec")
        self._expression = shell.compile(ast.Expression(last), filename, "eval")

    def run(self, global_names: dict[str, Any], local_names: dict[str, Any]) -> Any:
        exec(self._statements, global_names, local_names)
        return eval(self._expression, global_names, local_names)


def _arrays_in(values: Iterable[Any]) -> list[Handle]:
    """Also those in a tuple, list or dict."""
    arrays: list[Handle] = []
    for value in values:
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else [value]
        arrays += (part for part in parts if isinstance(part, Handle))
    return arrays


def _finish(arrays: list[Handle]) -> None:
    control.evaluate(*arrays)
    control.synchronize()


def _usage_error(message: str) -> Any:
    return importlib.import_module("IPython.core.error").UsageError(message)


def register(shell: Any) -> None:
    def clarray_profile(line: str, cell: str) -> control.Profile:
        """Run the cell and show its profile. With `%%clarray_profile name`, also keep that as `name`.

        If the cell ends in an expression, its arrays are computed within the profile, and it is shown too.
        """
        name = line.strip()
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            raise _usage_error(f"%%clarray_profile takes a variable's name or nothing, not {name!r}")
        code = _Code(shell, cell)
        with control.profile() as profile:
            value = code.run(shell.user_global_ns, shell.user_ns)
            _finish(_arrays_in([value]))
        if name:
            shell.user_ns[name] = profile
        if value is not None and not code.is_quiet:
            importlib.import_module("IPython.display").display(value)
        return profile

    def clarray_timeit(line: str, cell: str = "") -> Any:
        """`%timeit` that computes the results and waits for the device. It takes -n, -r, -p, -q and -o.

        The results are the arrays of the last expression or, if that has none, all arrays that the code names.
        A first run, which computes pending inputs and compiles the kernels, is not timed.
        """
        options, rest = _TIMEIT_OPTIONS.findall(line)[0]
        if not (cell or rest).strip():
            raise _usage_error("%clarray_timeit needs a statement, as in `%clarray_timeit x @ x.T`")
        code, scope = _Code(shell, cell or rest), {**shell.user_global_ns, **shell.user_ns}
        if cell:  # as for `%%timeit`, the rest of the line is a setup
            _Code(shell, rest).run(scope, scope)

        def named() -> list[Handle]:
            return _arrays_in(map(scope.get, code.names))

        def run() -> None:
            _finish(_arrays_in([code.run(scope, scope)]) or named())

        _finish(named())
        run()
        shell.user_global_ns[_TIMED] = run
        try:
            return shell.find_line_magic("timeit")(f"{options} {_TIMED}()")
        finally:
            del shell.user_global_ns[_TIMED]

    shell.register_magic_function(clarray_profile, "cell")
    # IPython would otherwise put values in the place of `{name}` and `$name` in the statement.
    no_expansion = importlib.import_module("IPython.core.magic").no_var_expand
    shell.register_magic_function(no_expansion(clarray_timeit), "line_cell")
