"""Run a NumPy script, with its heavy parts on the device.

The script needs no edits, and gives the output that it gives under `python`.
"""

import argparse
import atexit
import builtins
import io
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from clarray._startup import discard_bare_package, import_alone
from clarray.accel import importing, rewriting, sites


def _parser(name: str) -> argparse.ArgumentParser:
    usage = "%(prog)s [options] (script.py | -m module) [arguments ...]"
    parser = argparse.ArgumentParser(name, usage, __doc__, allow_abbrev=False)
    parser.add_argument("--profile", action="store_true", help="report what ran where, and why, by source line")
    parser.add_argument("--device", help="gpu, cpu, an index, or part of a name")
    parser.add_argument(
        "--include", action="append", default=[], metavar="PACKAGE", help="treat an installed package as your own code"
    )
    parser.add_argument("--force", action="store_true", help="use the device even where that is slower, as a test")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script, and its arguments")
    return parser


def main(arguments: Sequence[str], name: str) -> int:
    parser = _parser(name)
    given = parser.parse_args(arguments)
    # argparse hands what follows a `--` to the last argument.
    words = [*(given.module or ()), *given.script]
    if words[:1] == ["--"]:
        del words[0]
    if not words:
        parser.error("name a script, or a module after -m")
    if given.module is None and not os.path.exists(words[0]):
        parser.error(f"there is no file {words[0]!r}")
    discard_bare_package()
    sites.settings.device, sites.settings.is_forced = given.device, given.force
    if given.profile:
        atexit.register(_print_report, os.getpid())
    importing.install([*given.include, *([] if given.module is None else [words[0].partition(".")[0]])])
    sys.argv = words
    sys.modules["__main__"] = module = ModuleType("__main__")
    vars(module).update(__builtins__=builtins, __annotations__={})
    try:
        _run_script(words[0], module) if given.module is None else _run_module(words[0])
    except SystemExit:
        raise
    except BaseException:
        _hide_own_frames()
        raise
    return 0


def _look_first_in(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _run_script(name: str, module: ModuleType) -> None:
    path = os.path.join(os.getcwd(), name)
    if os.path.isdir(path) or path.endswith((".zip", ".pyz")):
        sys.path[: not sys.flags.safe_path] = [path]
        runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        return
    _look_first_in(os.path.dirname(os.path.realpath(path)))
    vars(module).update(__file__=path, __loader__=SourceFileLoader("__main__", path))
    if sys.version_info < (3, 15):
        vars(module).update(__cached__=None)
    with io.open_code(path) as file:
        source = file.read()
    exec(rewriting.compile_source(source, path), vars(module))


def _run_module(name: str) -> None:
    _look_first_in(os.getcwd())
    sys.argv[0] = "-m"
    # This is what `python -m` calls. `run_module` would take `__main__` away again before threads and `atexit` end.
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]


def _hide_own_frames() -> None:
    """Python itself reports the exception and chooses the exit status. Its report is to show the user's frames."""
    report = sys.excepthook

    def without_own_frames(kind: type[BaseException], error: BaseException, entry: TracebackType | None) -> None:
        entries: list[TracebackType] = []
        while entry is not None:
            if entry.tb_frame.f_globals is globals():  # all frames so far led to the script
                entries.clear()
            elif not entry.tb_frame.f_globals.get("__name__", "").startswith("clarray.accel."):
                entries.append(entry)
            entry = entry.tb_next
        for each in reversed(entries):
            entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
        sys.excepthook = report
        report(kind, error.with_traceback(entry), entry)

    sys.excepthook = without_own_frames


def _print_report(process: int) -> None:
    if os.getpid() == process:
        print(import_alone("clarray.accel.report").Report(), file=sys.stderr)
