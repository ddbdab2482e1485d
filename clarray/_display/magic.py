"""The `%%clarray_profile` cell magic."""

import ast
import importlib
import keyword
from typing import Any

from clarray._core import control
from clarray._core.handle import Handle


def register(shell: Any) -> None:
    def clarray_profile(line: str, cell: str) -> control.Profile:
        """Run the cell and show its profile. With `%%clarray_profile name`, also keep that as `name`.

        If the cell ends in an expression, its arrays are computed within the profile, and it is shown too.
        """
        name = line.strip()
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            usage_error = importlib.import_module("IPython.core.error").UsageError
            raise usage_error(f"%%clarray_profile takes a variable's name or nothing, not {name!r}")
        source = shell.transform_cell(cell)
        filename = shell.compile.cache(source)  # so that tracebacks show the cell's lines
        tree = shell.transform_ast(shell.compile.ast_parse(source, filename))
        ends_in_value = tree.body and isinstance(tree.body[-1], ast.Expr)
        last = tree.body.pop().value if ends_in_value else ast.parse("None", mode="eval").body
        statements, expression = shell.compile(tree, filename, "exec"), ast.Expression(last)
        with control.profile() as profile:
            exec(statements, shell.user_global_ns, shell.user_ns)
            value = eval(shell.compile(expression, filename, "eval"), shell.user_global_ns, shell.user_ns)
            parts = value if isinstance(value, tuple | list) else [value]
            control.evaluate(*(part for part in parts if isinstance(part, Handle)))
            control.synchronize()
        if name:
            shell.user_ns[name] = profile
        if value is not None and not source.rstrip().endswith(";"):
            importlib.import_module("IPython.display").display(value)
        return profile

    shell.register_magic_function(clarray_profile, "cell")
