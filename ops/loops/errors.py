"""Why a region is not compiled."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clarray.ops.loops.operands import Place


class UnsupportedError(TypeError):
    """Python that cannot be compiled. The message has the line."""

    __module__ = "clarray"


class RerunError(Exception):
    """A kernel has come to where Python would raise, or would need more than the kernel's types."""


class DeclinedError(Exception):
    """The region holds an operation that runs as part of the graph, and not inside a kernel."""

    def __init__(self, what: str, place: "Place") -> None:
        super().__init__(what, place)
        self.what, self.place = what, place
