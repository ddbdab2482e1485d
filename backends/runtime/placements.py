"""Giving values a placement, and finding the backend that works there."""

from collections.abc import Iterable
from contextvars import ContextVar

from clarray.backends.base import Backend
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import selection
from clarray.ops.ir.node import Node
from clarray.ops.ir.placement import Placement
from clarray.ops.ir.primitives import Reshape, View

ON_HOST = Placement(INTERPRETER)  # of arrays that were made with device="numpy"

in_use: set[Placement] = set()  # the placements that arrays have had

# Where the result of the running call will live, if that is known. Host data and temporaries go straight there.
destination: ContextVar[Placement | None] = ContextVar("clarray_destination", default=None)


def has_others(placement: Placement | None) -> bool:
    """Whether arrays have lived anywhere but there."""
    return len(in_use) > (placement in in_use)


def named(device: object) -> Placement | None:
    """The placement that a `device=` argument names. The interpreter is none while it is the default."""
    backend = selection.backend_named(device)
    return backend.placement or (None if backend is selection.current_backend() else ON_HOST)


def backend_at(placement: Placement | None) -> Backend:
    """What does work of this placement. The interpreter, while it is the default, does all."""
    default = selection.current_backend()
    if placement is default.placement or default.placement is None:
        return default
    if placement is None or placement.loose is placement:
        placement = destination.get() or placement
    backend: Backend = default if placement is None or placement.firm is default.placement else placement.backend
    return backend


def backend_of(*nodes: Node) -> Backend:
    """What would do an operation on these values."""
    return backend_at(common(nodes))


def common(nodes: Iterable[Node]) -> Placement | None:
    """The placement of a result of all these."""
    placement = None
    for node in nodes:
        placement = node.placement if placement is None else placement.meet(node.placement)
    return placement


def keep(node: Node, placement: Placement | None) -> None:
    """For a value that is written to an array of this placement."""
    if placement is not None:
        settle(node, placement.meet(node.placement))


def settle(node: Node, placement: Placement | None) -> None:
    """Give this placement to a value that has no firm one. Views of views skip a node, so its base gets it too."""
    if placement is None:
        return
    in_use.add(placement.firm)
    while node.placement is None or node.placement.loose is node.placement:
        node.placement = placement
        if type(node.op) not in (View, Reshape) or not (inputs := node.inputs):
            return
        node = inputs[0]
