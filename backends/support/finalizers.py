"""Noticing that an object has gone, without running Python code.

Python discards what a `__del__` or a weak reference's callback raises, and Ctrl-C can be raised in any Python code.
So a finalizer only calls a built-in method, such as a deque's `append`, and the deque's owner does the work later.
"""

from functools import partial


class Finalizer(partial[object]):
    """`Finalizer(builtin, *arguments)` makes that call when it goes. Keep it in the object to be watched."""

    __slots__ = ()
    __del__ = partial.__call__

    def cancel(self) -> None:
        self.__setstate__((int, (), None, None))  # type: ignore[attr-defined]
