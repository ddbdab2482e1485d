"""Zarr does all its work on one event loop, and it is there that `zarr_array[...] = array` asks for the values.

A source that needed that loop would then wait for ever. So stores that can work on any loop are read on one of ours.
"""

import os
import sys
import threading
from concurrent.futures import Future
from functools import lru_cache
from typing import Any

PATIENCE_SECONDS = 30.0


@lru_cache(maxsize=1)
def _own_loop(pid: int) -> Any:
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="clarray-zarr", daemon=True).start()
    return loop


def read(array: Any, index: tuple[slice, ...]) -> Any:
    import asyncio

    twin = sys.modules["zarr"].AsyncArray(array.metadata, array.store_path)
    return asyncio.run_coroutine_threadsafe(twin.getitem(index), _own_loop(os.getpid())).result()


def check(name: str, answer: Future[Any]) -> None:
    """For a source that has long given no answer."""
    import asyncio

    if (zarr_sync := sys.modules.get("zarr.core.sync")) is None:
        return
    try:
        zarr_sync.sync(asyncio.sleep(0), timeout=PATIENCE_SECONDS)
    except (TimeoutError, zarr_sync.SyncError):
        if answer.done():  # it was only slow
            return
        raise RuntimeError(
            f"{name} cannot be read while Zarr waits for the result: "
            "write clarray.store(array, target) in place of target[...] = array"
        ) from None
