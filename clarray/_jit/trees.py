"""Nested tuples, lists and dicts, taken apart into leaves and put together again."""

from collections.abc import Iterator
from typing import Any


def flatten(value: Any, leaves: list[Any]) -> Any:
    """Append the leaves, and return the form around them, which is hashable."""
    kind = type(value)
    if kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return (kind, None, *[flatten(item, leaves) for item in value])
    if kind is dict:
        return (kind, tuple(value), *[flatten(item, leaves) for item in value.values()])
    leaves.append(value)
    return None


def containers(value: Any) -> Iterator[Any]:
    """The lists, tuples and dicts of a tree, outermost first."""
    if type(value) in (list, dict) or isinstance(value, tuple):
        yield value
        for item in value.values() if type(value) is dict else value:
            yield from containers(item)


def rebuild(form: Any, leaves: Iterator[Any]) -> Any:
    if form is None:
        return next(leaves)
    kind, keys, *parts = form
    items = [rebuild(part, leaves) for part in parts]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(items) if kind is tuple or kind is list else kind._make(items)
