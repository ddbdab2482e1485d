"""A progress bar for work that takes long."""

import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from clarray.backends.support import options

Item = TypeVar("Item")

QUIET_SECONDS = 2.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def tracked(items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yield `items`, with a bar once they have taken a while, if someone is there to see it."""
    wanted = options.current().progress
    if not (_is_watched() if wanted is None else wanted):
        yield from items
        return
    bar: Any = None
    start = time.monotonic()
    try:
        for done, item in enumerate(items, 1):
            yield item
            if bar is not None:
                bar.update()
            elif time.monotonic() - start >= QUIET_SECONDS:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # a notebook without widgets gets a text bar, which will do
                    from tqdm.auto import tqdm

                bar = tqdm(total=total, initial=done, desc=label[:40], unit="block", leave=False)
    finally:
        if bar is not None:
            bar.close()
