"""Which device a value belongs to. Work runs at the placement of its operands, so they must agree."""

from typing import Any


class Placement:
    """A device, as nodes know it. Its `loose` twin marks host data, which gives way to any other operand."""

    __slots__ = ("backend", "firm", "loose")

    def __init__(self, backend: Any, firm: "Placement | None" = None) -> None:
        self.backend = backend
        self.firm: Placement = firm or self
        self.loose: Placement = self if firm else Placement(backend, self)

    def meet(self, other: "Placement | None") -> "Placement":
        """The placement of a result that has operands from both."""
        if other is None or other is self or other.loose is other:
            return self
        if self.loose is self:
            return other
        one, another = self.backend.info, other.backend.info
        raise ValueError(
            f"the operands are on different devices, {one} and {another}: copy one with "
            "`x.to_device(y.device)`, or make it there with `device=`"
        )
