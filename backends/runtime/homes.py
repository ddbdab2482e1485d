"""Giving values a home, and finding the backend that works there."""

from collections.abc import Iterable
from contextvars import ContextVar

from clarray.backends.base import Backend
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import selection
from clarray.ops.ir.home import Home
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import Reshape, View

ON_HOST = Home(INTERPRETER)  # of arrays that were made with device="numpy"

inhabited: set[Home] = set()  # the homes that arrays have had

# Where the result of the running call will live, if that is known. Host data and temporaries go straight there.
destination: ContextVar[Home | None] = ContextVar("clarray_destination", default=None)


def has_others(home: Home | None) -> bool:
    """Whether arrays have lived anywhere but there."""
    return len(inhabited) > (home in inhabited)


def named(device: object) -> Home | None:
    """The home that a `device=` argument names. The interpreter is none while it is the default."""
    backend = selection.backend_named(device)
    return backend.home or (None if backend is selection.current_backend() else ON_HOST)


def backend_at(home: Home | None) -> Backend:
    """What does work of this home. The interpreter, while it is the default, does all."""
    default = selection.current_backend()
    if home is default.home or default.home is None:
        return default
    if home is None or home.loose is home:
        home = destination.get() or home
    backend: Backend = default if home is None or home.firm is default.home else home.backend
    return backend


def backend_of(*nodes: Node) -> Backend:
    """What would do an operation on these values."""
    return backend_at(common(nodes))


def common(nodes: Iterable[Node]) -> Home | None:
    """The home of a result of all these."""
    home = None
    for node in nodes:
        home = node.home if home is None else home.meet(node.home)
    return home


def keep(node: Node, home: Home | None) -> None:
    """For a value that is written to an array of this home."""
    if home is not None:
        settle(node, home.meet(node.home))


def settle(node: Node, home: Home | None) -> None:
    """Give this home to a value that has no firm one. Views of views skip a node, so its base gets it too."""
    if home is None:
        return
    inhabited.add(home.firm)
    while node.home is None or node.home.loose is node.home:
        node.home = home
        if type(node.op) not in (View, Reshape) or not (inputs := node.inputs):
            return
        node = inputs[0]
