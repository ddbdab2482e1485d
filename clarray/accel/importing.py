"""Rewriting the user's modules as they are imported. Installed libraries are left alone unless they are named."""

import os
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from clarray.accel import definitions, quiet, rewriting

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Python's cache of bytecode is neither read nor written."""
        return rewriting.compile_source(self.get_data(self.path), self.path)


class _Finder:
    def __init__(self, included: Iterable[str]) -> None:
        self._included = tuple(f"{name}." for name in included)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in definitions.COMPILERS:  # a library may hand it the user's functions
            definitions.show_plain_code_to_readers()
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and self._is_users(name, spec.origin):
            if not quiet.is_accels_work():  # what clarray imports is a library, wherever it lies
                spec.loader = _Loader(name, spec.origin)
            elif name in sys.stdlib_module_names:  # importing it would run the user's code
                raise ImportError(f"{spec.origin} hides Python's own module {name}")
        return spec

    def _is_users(self, name: str, path: str) -> bool:
        if name.partition(".")[0] in ("clarray", "numpy"):
            return False
        is_installed = path.startswith(_STANDARD_LIBRARY) or not _LIBRARY_FOLDERS.isdisjoint(path.split(os.sep))
        return not is_installed or f"{name}.".startswith(self._included)


def install(included: Iterable[str]) -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(included))


def uninstall() -> None:
    sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, _Finder)]
