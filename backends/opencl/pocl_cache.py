"""PoCL offers no device at all where it cannot write to its cache."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from clarray.backends import folders


def provide() -> None:
    """Lend PoCL a temporary folder if its usual one is read-only or full. Call it before devices are listed."""
    if os.name != "posix" or "POCL_CACHE_DIR" in os.environ:
        return
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    usual = caches / "pocl/kcache"
    if not _is_writable(usual if os.path.exists(usual) else caches):
        with suppress(OSError):
            os.environ["POCL_CACHE_DIR"] = lent = tempfile.mkdtemp(prefix="clarray-pocl-")
            atexit.register(shutil.rmtree, lent, ignore_errors=True)


def _is_writable(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(buffering=0, dir=folders.make_private(folder)) as probe:
            return probe.write(b"\0") == 1
    except OSError:
        return False
