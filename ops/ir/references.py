"""Whether anything else refers to an object. No other module reads reference counts.

What counting itself adds differs between versions of Python, so it is measured at import. A stray reference only makes
an object look shared, which costs a copy or some storage and never changes a value.
"""

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

Key = TypeVar("Key")

# The count of each item of a list. It is `LISTED` for one that only that list holds.
counts: "partial[Iterator[int]]" = partial(map, sys.getrefcount)
LISTED = next(counts([object()]))


def is_only_at(holder: object, name: str) -> bool:
    """Whether this attribute is the only reference to its value."""
    return sys.getrefcount(getattr(holder, name)) <= _AT


def is_only_in(holder: Mapping[Key, Any], key: Key) -> bool:
    """Whether this entry is the only reference to its value."""
    return sys.getrefcount(holder[key]) <= _IN


_OBJECT, _DICTIONARY = SimpleNamespace(value=object()), {0: object()}
_AT, _IN = sys.getrefcount(_OBJECT.value), sys.getrefcount(_DICTIONARY[0])


def beyond_one_name(self: object) -> int:
    """For a method to call: how many references its object has beyond the one variable through which it was called."""
    return sys.getrefcount(self) - _NAMED


class _Probe:
    def count(self) -> int:
        return beyond_one_name(self)


def _count_in_a_method() -> int:
    probe = _Probe()
    return probe.count()


_NAMED = 0
_NAMED = _count_in_a_method()
