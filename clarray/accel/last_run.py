"""What earlier scripts have learnt of the device. It is read before clarray is imported, and may save that import."""

import hashlib
import json
import os
import platform
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

from clarray.accel import costs, sites


def _cache_folder() -> Path:
    return Path(os.environ.get("CLARRAY_CACHE_DIR") or platformdirs.user_cache_dir("clarray")).expanduser()


def _path() -> Path:
    """Machines may share the folder."""
    device = platform.node(), sites.settings.device or os.environ.get("CLARRAY_DEVICE")
    return _cache_folder() / f"accel-{hashlib.sha256(repr(device).encode()).hexdigest()[:16]}.json"


def has_used_a_device() -> bool:
    return os.path.isdir(_cache_folder() / "kernels")


def had_a_gpu() -> bool:
    return os.path.exists(_path().with_suffix(".gpu"))


def keep_kind(is_gpu: bool) -> None:
    with suppress(OSError):
        (Path.touch if is_gpu else Path.unlink)(_path().with_suffix(".gpu"))


def rates() -> costs.Rates:
    """Those of an ideal device, with the measured ones that are still valid."""
    found = costs.Rates()
    with suppress(OSError, ValueError):
        for unit, (expires, on_host, on_device) in json.loads(_path().read_bytes()).items():
            if time.time() < expires:
                found.host[unit], found.device[unit], found.measured[unit] = on_host, on_device, expires
    return found


def keep(new: costs.Rates) -> None:
    """A file that is half written counts as none."""
    both = {
        unit: (expires, each.host[unit], each.device[unit])
        for each in (rates(), new)
        for unit, expires in each.measured.items()
    }
    with suppress(OSError):
        _path().write_text(json.dumps(both), encoding="utf-8")
