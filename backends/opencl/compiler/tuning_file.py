"""What `clarray tune` found, by device and driver. Any trouble with the file costs the tuning and nothing else."""

import json
import os
import tempfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from clarray.backends.opencl.compiler import binaries
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.support import folders

FORMAT = 1


def _identity(traits: Traits) -> dict[str, str]:
    return {"name": traits.name, "platform": traits.platform, "driver": traits.driver}


def path_for(traits: Traits) -> Path:
    """The name holds the format, so that releases which share a folder leave each other's files alone."""
    return folders.cache_folder() / "tuning" / f"{binaries.key_of(*_identity(traits).values())[:16]}-v{FORMAT}.json"


def results(traits: Traits) -> Mapping[str, Any]:
    """The stored entries by name, read once. What is in an entry is not checked."""
    return _read_once(path_for(traits), traits)


def _read(path: Path, traits: Traits) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else {}
        is_ours = content["format"] == FORMAT and content["device"] == _identity(traits)
        return dict(content["results"].items()) if is_ours else {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}


_read_once = lru_cache(maxsize=16)(_read)


def store(traits: Traits, name: str, entry: Mapping[str, Any]) -> None:
    """Set one entry. A reader sees the old file or the new one, whenever the writer dies."""
    path = path_for(traits)
    content = {"format": FORMAT, "device": _identity(traits), "results": _read(path, traits) | {name: entry}}
    handle, partial = tempfile.mkstemp(dir=folders.make_private(path.parent), prefix=path.stem, suffix=".part")
    try:
        with os.fdopen(handle, "w") as file:
            file.write(json.dumps(content, indent=2) + "\n")
            file.flush()
            os.fsync(handle)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    _read_once.cache_clear()


def forget(traits: Traits) -> None:
    """Delete this device's results and journals."""
    path = path_for(traits)
    for each in path.parent.glob(f"{path.stem}*"):
        each.unlink(missing_ok=True)
    _read_once.cache_clear()
