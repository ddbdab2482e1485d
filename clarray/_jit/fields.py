"""Which attributes of the objects among a function's arguments count as arguments themselves."""

from typing import Any

from clarray._core.array import Array
from clarray._jit.arguments import Arguments, fields_of, key_for
from clarray._jit.guards import Guards


def _state(value: Any) -> Any:
    return (id(value), id(value._root._value)) if type(value) is Array else key_for(value)


class Fields:
    """A guard costs less than an argument does, so attributes are taken only once one has been seen to change."""

    def __init__(self) -> None:
        self.names: frozenset[str] = frozenset()
        self._is_allowed = True
        self._seen: dict[tuple[int, str], Any] = {}

    def choose_again(self, arguments: Arguments, guards: Guards) -> bool:
        """Look at a call that is traced, before or after it. Gives whether `names` has changed."""
        if arguments.fields and (arguments.shares_memory_with(guards.arrays, []) or not guards.named_attributes):
            self.names, self._is_allowed = frozenset(), False  # the code can reach them in another way too
            return True
        wanted = guards.named_attributes - self.names if self._is_allowed else set()
        before, self._seen = self._seen, {}
        for place, leaf in enumerate(arguments.leaves):
            self._seen |= {(place, name): _state(vars(leaf)[name]) for name in wanted.intersection(fields_of(leaf))}
        if all(before.get(key, state) == state for key, state in self._seen.items()):
            return False
        self.names |= {name for _, name in self._seen}
        return True
