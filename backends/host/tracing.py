"""How `jit` hears of all that the runtime does for a call that it traces."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Protocol

from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.node import Node
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.ir.tiling import Box
from clarray.ops.schedule.steps import Schedule


class Tracer(Protocol):
    def note_schedule(self, schedule: Schedule, nodes: list[Node], compares_scalars: bool) -> None:
        """It is about to run for these traced nodes. With `compares_scalars`, it holds only for their values."""

    def note_call(self, op: CustomCall, inputs: Sequence[Node], results: Sequence[Node]) -> None:
        """A custom call has run outside any schedule."""

    def note_read(self, node: Node, box: Box, values: HostArray) -> None:
        """This part of a value has come to the host."""

    def refuse(self, reason: str) -> None:
        """The call does something that a replay could not repeat."""


tracer: ContextVar[Tracer | None] = ContextVar("clarray_tracer", default=None)
