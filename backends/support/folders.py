"""The folders that clarray writes to."""

import os
from pathlib import Path

import platformdirs

from clarray.backends.support import options


def cache_folder() -> Path:
    return options.current().cache_dir or platformdirs.user_cache_path("clarray")


def spill_folder() -> Path:
    # Not the temporary folder: that is often held in memory.
    return options.current().spill_dir or cache_folder() / "spill"


def make_private(folder: Path) -> Path:
    """Create `folder` and its missing parents for this user alone."""
    for step in (*reversed(folder.parents), folder):
        if not step.is_dir():
            step.mkdir(mode=0o700, exist_ok=True)
    return folder


def read_own(path: Path) -> bytes:
    """The content of a file that nobody but this user could have written."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
            raise PermissionError(f"{path} is not this user's alone")
        return file.read()
