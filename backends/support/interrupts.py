"""Holding Ctrl-C back until a moment at which every value and all books on memory are whole."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at several times the cost
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from types import FrameType
from typing import Any

_POLL_SECONDS = 0.05


class _Hold:
    """Within it, SIGINT is delivered by `poll` or at the end. It nests, and needs the runtime's lock."""

    def __init__(self) -> None:
        self.depth = 0
        self._handler: Callable[[int, FrameType | None], Any] | None = None
        self.has_arrived = False

    def __enter__(self) -> None:
        if not self.depth and callable(handler := _signal.getsignal(_signal.SIGINT)):
            try:
                _signal.signal(_signal.SIGINT, self._note)
                self._handler = handler
            except ValueError:  # only the main thread gets signals
                pass
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if not self.depth and (handler := self._handler) is not None:
            self._handler = None
            _signal.signal(_signal.SIGINT, handler)
            if self.has_arrived:
                self.has_arrived = False
                handler(_signal.SIGINT, None)

    def _note(self, *_: object) -> None:
        self.has_arrived = True

    def poll(self) -> None:
        """Say that work may stop here."""
        if self.has_arrived and self._handler is not None:
            self.has_arrived = False
            self._handler(_signal.SIGINT, None)


held = _Hold()


def wait_for(future: Future[Any], meanwhile: Callable[[], None] = lambda: None, has_lock: bool = True) -> None:
    """Wait until another thread has done this, at a moment at which work may stop."""
    while not future.done():
        if has_lock:  # or a Ctrl-C that is held back is another thread's
            held.poll()
        meanwhile()
        with suppress(TimeoutError):
            future.exception(_POLL_SECONDS)
