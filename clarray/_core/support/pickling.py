"""Pickling decorated functions."""

import sys
from typing import Any

import cloudpickle


def by_name(decorated: Any) -> str | None:
    """The name under which another process can import this object, if there is one."""
    module = sys.modules.get(decorated.__module__)
    name: str = getattr(decorated, "__qualname__", "")
    is_importable = module is not None and module.__name__ != "__main__" and getattr(module, name, None) is decorated
    return name if is_importable else None


class ByValue:
    """Unpickles as the object itself, even where plain pickle would store only a function's name."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> Any:
        return cloudpickle.loads, (cloudpickle.dumps(self._value),)
