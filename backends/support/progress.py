"""Telling the user of work that takes long."""

import math
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from clarray.backends.support import options

Item = TypeVar("Item")

QUIET_SECONDS = 2.0
_PAUSE_SECONDS = 10.0  # that end a spell of waiting


def _is_wanted() -> bool:
    if (wanted := options.current().progress) is not None:
        return wanted
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Notice:
    """A line that is shown once in a spell of waiting, when its waits add up to a while."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._counted_to, self._waited, self._is_shown = -math.inf, 0.0, False

    def begin_wait(self) -> None:
        now = time.monotonic()
        if now > self._counted_to + _PAUSE_SECONDS:
            self._waited, self._is_shown = 0.0, False
        self._counted_to = now

    def update(self) -> None:
        """Call it now and then during a wait, and at its end."""
        now = time.monotonic()
        self._counted_to, self._waited = now, self._waited + now - self._counted_to
        if self._waited >= QUIET_SECONDS and not self._is_shown and _is_wanted() and sys.stderr is not None:
            self._is_shown = True
            print(self._text, file=sys.stderr, flush=True)


def tracked(items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yield `items`, with a bar once they have taken a while, if someone is there to see it."""
    if not _is_wanted():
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
