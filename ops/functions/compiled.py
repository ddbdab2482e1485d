"""Elementwise operations that come from a user's function."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clarray.ops.ir.dtypes import BOOL, DType, HostArray
from clarray.ops.ir.elementwise import Map


@dataclass(frozen=True, eq=False)
class Compiled(Map):
    """Unlike the table's operations, one of these may raise or never end on an element that it was not given."""

    uses: tuple[Map, ...] = ()  # operations whose helpers its definitions call
    inner_types: tuple[DType, ...] = ()
    definitions: tuple[str, ...] = ()  # C functions, callees first

    @cached_property
    def masked(self) -> "Compiled":
        """This operation with a mask as one more operand. Where that is false it does not run, and gives zero."""

        def on_host(*inputs: HostArray) -> HostArray:
            *arrays, mask = np.broadcast_arrays(*inputs)
            result = np.zeros(mask.shape, self.dtype)
            result[mask] = self.function(*(each[mask] for each in arrays))
            return result

        code = f"{{{len(self.operands)}}} ? ({self.code}) : 0"
        return replace(self, function=on_host, operands=(*self.operands, BOOL), code=code)
