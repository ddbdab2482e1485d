"""Rewriting IPython's cells, and the magic `%%clarray_accel_profile`."""

import ast
import itertools
from typing import Any

from clarray.accel import importing, report, rewriting, sites


class _Grouping(ast.NodeTransformer):
    """IPython compiles each statement alone. Neighbours go under one `if True`, so that a region can span them."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def visit_Module(self, node: ast.Module) -> ast.Module:
        if self._shell.ast_node_interactivity != "last_expr":  # other statements show their values too
            return node
        shown = node.body[-1:] if node.body and isinstance(node.body[-1], ast.Expr) else []
        body: list[ast.stmt] = []
        for can_join, group in itertools.groupby(node.body[: len(node.body) - len(shown)], rewriting.can_be_region):
            run = list(group)
            joined = ast.copy_location(ast.If(ast.Constant(True), run, []), run[0])
            joined.end_lineno, joined.end_col_offset = run[-1].end_lineno, run[-1].end_col_offset
            body += [joined] if can_join and len(run) > 1 else run
        node.body = body + shown
        return node


def load(shell: Any) -> None:
    plain = type(shell.compile)

    def compile_cell(self: Any, source: Any, filename: str, *args: Any, **kwargs: Any) -> Any:
        def compile_plain(tree: Any) -> Any:
            return plain.__call__(self, tree, filename, *args, **kwargs)

        if isinstance(source, ast.Module | ast.Interactive | ast.Expression):
            return rewriting.compile_tree(source, filename, compile_plain)
        return compile_plain(source)

    def clarray_accel_profile(line: str, cell: str) -> report.Report:
        """Run the cell, and report by source line what ran on the device and what in NumPy, and why."""
        from clarray._display.magic import _Code

        sites.clear_tallies()
        value = (code := _Code(shell, cell)).run(shell.user_global_ns, shell.user_ns)
        if value is not None and not code.is_quiet:
            shell.display_pub.publish(*shell.display_formatter.format(value))
        return report.Report()

    shell.compile.__class__ = type(plain.__name__, (plain,), {"__call__": compile_cell})
    shell.ast_transformers.append(_Grouping(shell))
    shell.register_magic_function(clarray_accel_profile, "cell")
    importing.install(())
    sites.settings.is_on = True


def unload(shell: Any) -> None:
    shell.compile.__class__ = type(shell.compile).__base__
    shell.ast_transformers[:] = [each for each in shell.ast_transformers if not isinstance(each, _Grouping)]
    importing.uninstall()
    sites.settings.is_on = False
