"""Eight truth values to a byte, and back, along the last axis."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clarray.ops.ir.dtypes import HostArray, Shape
from clarray.ops.ir.primitives import CustomCall

UINT8 = np.dtype(np.uint8)


@dataclass(frozen=True, slots=True)
class Bits(CustomCall):
    """If it `packs`, elements of one byte give a bit each, which says whether they are nonzero. Or else the reverse."""

    name = "bits"
    packs: bool
    order: Literal["big", "little"]

    def shape_for(self, shape: Shape) -> Shape:
        return (*shape[:-1], (shape[-1] + 7) // 8 if self.packs else 8 * shape[-1])

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        (source,) = inputs
        if self.packs:
            return (np.packbits(source, -1, bitorder=self.order),)
        return (np.unpackbits(source, -1, bitorder=self.order),)
