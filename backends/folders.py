"""The folders that clarray writes to."""

from pathlib import Path

import platformdirs

from clarray.backends import options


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
