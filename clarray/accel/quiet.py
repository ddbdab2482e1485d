"""Handling the warnings of one thread. `catch_warnings` acts on all, and makes warnings show a second time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_is_inside = ContextVar("clarray_accel_warnings", default=False)
is_accels_work = _is_inside.get  # and not the script's


class _MatchingInside(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_inside.get()


class _AnyWarningInside(Warning, metaclass=_MatchingInside):
    pass


@contextmanager
def warnings_as(action: str) -> Iterator[None]:
    """Within the block, this thread's warnings get the action "error" or "ignore"."""
    filters: Any = warnings.filters
    entry = (action, None, _AnyWarningInside, None, 0)
    filters.insert(0, entry)
    token = _is_inside.set(True)
    try:
        yield
    finally:
        _is_inside.reset(token)
        with suppress(ValueError):  # the program may have reset the filters meanwhile
            filters.remove(entry)
