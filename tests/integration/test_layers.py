"""Imports run one way: among the three top folders, and among the folders inside `ops` and `backends`."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

from support import ROOT


def sources(top):
    paths = (path.resolve().relative_to(ROOT.resolve()) for path in (ROOT / top).rglob("*.py"))
    return [path for path in paths if path.parts[0] == top]


def imported_by(path):
    """Dotted names, also those that a function imports."""
    for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)


def folder_of(name):
    path = Path(*name.split(".")[1:])
    return next(each for each in (path, *path.parents) if (ROOT / each / "__init__.py").exists())


def test_the_top_folders_import_one_way():
    allowed = {"ops": ("clarray.ops",), "backends": ("clarray.ops", "clarray.backends"), "clarray": ("clarray",)}
    for top, prefixes in allowed.items():
        for path in sources(top):
            for name in imported_by(path):
                assert not name.startswith("clarray") or name.startswith(prefixes), (path, name)
                assert not name.startswith("pyopencl") or path.is_relative_to("backends/opencl"), path


def test_inner_folders_form_no_cycle():
    layers = TopologicalSorter()
    for path in sources("ops") + sources("backends"):
        below = {folder_of(name) for name in imported_by(path) if name.startswith("clarray.")}
        layers.add(path.parent, *below - {path.parent})
    order = list(layers.static_order())  # this names the folders of a cycle
    assert order.index(Path("ops/ir")) < order.index(Path("ops/schedule")) < order.index(Path("backends/runtime"))
