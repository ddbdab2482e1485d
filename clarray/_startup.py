"""Starting a script under `clarray.accel` without the half second that the package takes to import.

Python imports `clarray` on its way to the command. That one time the package stays bare, and the command then
discards it, so that whoever imports clarray next gets all of it.
"""

import importlib
import os
import sys
from types import ModuleType

_was_asked = False
_is_bare = False
_discarded: ModuleType | None = None


def _runs_a_script() -> bool:
    program, *arguments = sys.argv or [""]
    if program == "-m":  # Python is still looking for the module
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
        return program == "clarray.accel" or (program == "clarray" and arguments[:1] == ["run"])
    return os.path.basename(program) in ("clarray", "clarray.exe") and arguments[:1] == ["run"]


def stays_bare() -> bool:
    """Whether the import of `clarray` that is under way should define nothing."""
    global _was_asked, _is_bare
    _is_bare = not _was_asked and _runs_a_script()
    _was_asked = True
    return _is_bare


def discard_bare_package() -> None:
    global _discarded
    if _is_bare:
        _discarded = sys.modules.pop("clarray", None)


def import_alone(name: str) -> ModuleType:
    """Import a module of accel's. Its `from package import module` statements would import `clarray` too."""
    if "clarray" in sys.modules or _discarded is None:
        return importlib.import_module(name)
    sys.modules["clarray"] = _discarded
    try:
        return importlib.import_module(name)
    finally:
        del sys.modules["clarray"]
