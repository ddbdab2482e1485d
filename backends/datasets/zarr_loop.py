"""Zarr does all its work on one event loop, and it is there that `zarr_array[...] = array` asks for the values.

A source that needed that loop would then wait for ever. So stores that can work on any loop are read on one of ours.
"""

import os
import sys
import threading
from functools import lru_cache
from typing import Any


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
