"""Nested tuples, lists and dicts, taken apart into leaves and put together again."""

from collections.abc import Iterator
from typing import Any

_BASES = (tuple, list, dict)


def is_container(value: Any) -> bool:
    kind = type(value)
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_make")
    return kind in _BASES or (is_named_tuple and not getattr(value, "__dict__", None))


def flatten(tree: Any, leaves: list[Any]) -> Any:
    """Append the leaves of a container, and return the form around them, which is hashable."""
    kind = type(tree)
    form = [kind, tuple(tree) if kind is dict else None]
    for item in tree.values() if kind is dict else tree:
        if issubclass(type(item), _BASES) and is_container(item):
            form.append(flatten(item, leaves))
        else:
            leaves.append(item)
            form.append(None)
    return tuple(form)


def containers(value: Any) -> Iterator[Any]:
    """The lists, tuples and dicts of a tree, outermost first."""
    if is_container(value):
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
    return kind(items) if kind is tuple or kind is list else tuple.__new__(kind, items)
