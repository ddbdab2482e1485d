"""What PoCL keeps in its cache, and where. It reads both from the environment."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from clarray.backends.support import folders


def provide() -> None:
    """Call it before devices are listed."""
    # Or PoCL would compile each kernel a second time, for a work-group size that our kernels state anyway.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    if os.name == "posix" and "POCL_CACHE_DIR" not in os.environ:
        _lend_a_folder_if_needed()


def _lend_a_folder_if_needed() -> None:
    """PoCL offers no device at all where its usual folder is read-only."""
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
