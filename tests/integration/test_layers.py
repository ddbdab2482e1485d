"""Imports run one way: among the top folders, the folders inside `ops`, `backends` and `_core`, and all modules."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import networkx
from support import ROOT


def sources(top):
    paths = (path.resolve().relative_to(ROOT.resolve()) for path in (ROOT / top).rglob("*.py"))
    return [path for path in paths if path.parts[0] == top]


def names_in(node):
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{each.name}" for each in node.names)


def imported_by(path):
    """Dotted names, also those that a function imports."""
    for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
        yield from names_in(node)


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


def test_the_folders_of_the_core_are_layers():
    layers = ["support", "values", "interop", "indexing", "array", "ufuncs"]
    for path in sources("clarray"):
        if path.parts[1] == "_core" and len(path.parts) > 3:
            used = {name.split(".")[2] for name in imported_by(path) if name.startswith("clarray._core.")}
            assert used <= set(layers[: layers.index(path.parts[2]) + 1]), path


def module_of(path):
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")


def graph_of_clarray():
    """Which modules each imports when it is loaded. A name that is no module counts as the module that has it."""
    paths = {module_of(path): path for path in sources("clarray")}
    graph = networkx.DiGraph()
    for module, path in paths.items():
        for statement in ast.parse((ROOT / path).read_text(encoding="utf-8")).body:
            for name in names_in(statement):
                graph.add_edge(module, name if name in paths else name.rpartition(".")[0])
    return graph.subgraph(paths)


def test_only_programs_on_top_of_the_package_import_all_of_it():
    importers = graph_of_clarray().predecessors("clarray")
    assert [
        each for each in importers if not each.startswith(("clarray._cli", "clarray.accel", "clarray.distributed"))
    ] == []


def test_the_modules_of_clarray_form_no_cycle():
    cycles = [each for each in networkx.strongly_connected_components(graph_of_clarray()) if len(each) > 1]
    # `Array` has the operators as methods, and they make arrays.
    assert cycles in ([], [{"clarray._core.array", "clarray._core.array.operators"}])
