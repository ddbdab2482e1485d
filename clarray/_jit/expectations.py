"""Quick tests of whether values outside a function are still what they were."""

from collections.abc import Callable
from operator import call, is_
from typing import Any

from clarray.ops.ir.live import is_same


class Expectations:
    def __init__(self) -> None:
        self._reads: list[Callable[[], Any]] = []
        self._expected: list[Any] = []

    def __len__(self) -> int:
        return len(self._reads)

    def add(self, read: Callable[[], Any]) -> Any:
        """Expect `read` to keep giving what it gives now, which is returned."""
        self._expected.append(value := read())
        self._reads.append(read)
        return value

    def add_items(self, read: Callable[[], list[Any]]) -> list[Any]:
        """Likewise for a function that makes a new list each time."""
        items = read()

        def is_unchanged() -> bool:
            found = read()
            return len(found) == len(items) and (all(map(is_, found, items)) or all(map(is_same, found, items)))

        self._expect_true(is_unchanged)
        return items

    def add_equal(self, read: Callable[[], Any]) -> None:
        """Likewise for a function whose results are to be compared with `==`."""
        expected = read()
        self._expect_true(lambda: read() == expected)

    def _expect_true(self, test: Callable[[], bool]) -> None:
        self._expected.append(True)
        self._reads.append(test)

    def hold(self) -> bool:
        # The first test runs no Python code, and nearly always decides.
        reads, expected = self._reads, self._expected
        return all(map(is_, map(call, reads), expected)) or all(map(is_same, map(call, reads), expected))
