"""Which function runs each routine."""

import importlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from clarray.backends.opencl.storage import TiledStorage
from clarray.ops.primitives import Routine

# Takes the device, the routine, and an `Operand` for each input. It must leave its inputs unchanged.
Implementation = Callable[..., Sequence[TiledStorage]]
Function = TypeVar("Function", bound=Implementation)

_implementations: dict[type[Routine], Implementation] = {}


def implements(routine: type[Routine]) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _implementations[routine] = function
        return function

    return register


def implementation_of(routine: Routine) -> Implementation:
    """A routine of `ops/<name>.py` is implemented in `routines/<name>.py`, or in a module that it imports."""
    kind = type(routine)
    if kind not in _implementations:
        importlib.import_module(f"{__package__}.{kind.__module__.rpartition('.')[2]}")
    return _implementations[kind]
